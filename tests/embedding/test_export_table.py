import subprocess
from pathlib import Path

import numpy as np

from elmark import distributions as dist
from elmark import hmm


def test_c_runs_hamiltons_form_beside_a_category(build, tmp_path):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=20).repeat(10)
    y, symbols = rng.normal(3 * states), (rng.random(200) < 0.2 + 0.6 * states).astype(int)
    table = {"y": y, "key": np.array(["a", "b"])[symbols]}
    families = {"y": dist.Normal(lags=1, about_mean=True), "key": dist.Categorical()}
    model = hmm.HMM(2, families, random_state=0).fit(table)
    model.export_c(tmp_path / "model.h", "model")
    assert '"y lag 1"' in (tmp_path / "model.h").read_text()
    frames = np.column_stack([np.roll(y, 1), np.r_[np.nan, y[1:]], symbols])
    program = build(Path(__file__).with_name("run_hmm.c"), "-DROWS=200", "-DINPUTS=0")
    output = subprocess.check_output([program], input=frames.tobytes())
    log_prob, path = model.decode(table)
    np.testing.assert_allclose(np.frombuffer(output[:16]), [model.score(table), log_prob])
    np.testing.assert_array_equal(np.frombuffer(output[16:], np.int64), path)
