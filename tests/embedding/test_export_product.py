import subprocess
from pathlib import Path

import numpy as np
import pytest

from elmark import distributions as dist
from elmark import hmm

ROWS = 300


@pytest.mark.parametrize("columns", [range(8), [0]])
def test_c_gives_the_same_bits(build, tmp_path, columns):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=ROWS // 10).repeat(10)
    every = [
        (dist.Gamma(zero_mass=True), rng.gamma(1 + 3 * states) * (rng.random(ROWS) < 0.9)),
        (dist.VonMises(), rng.vonmises(states, 2)),
        (dist.Normal(), rng.normal(states)),
        (dist.Categorical(), rng.binomial(2, 0.3 + 0.3 * states)),
        (dist.StudentT(), states + rng.standard_t(3, ROWS)),
        (dist.Beta(), rng.beta(1 + states, 2)),
        (dist.Bernoulli(), rng.binomial(1, 0.3 + 0.3 * states)),
        (dist.NegativeBinomial(), rng.geometric(0.2 + 0.2 * states)),
    ]
    X = np.column_stack([every[j][1] for j in columns])
    X[rng.random(X.shape) < 0.05] = np.nan
    model = hmm.HMM(2, {j: every[j][0] for j in columns}, n_iter=5, random_state=0).fit(X)
    model.export_c(tmp_path / "model.h", "model")
    source = Path(__file__).with_name("run_hmm.c")
    program = build(source, f"-DROWS={ROWS}", "-DINPUTS=0")
    output = subprocess.check_output([program], input=X.tobytes())
    log_prob, path = model.decode(X)
    assert len(set(path)) > 1
    assert np.frombuffer(output[:16]).tolist() == [model.score(X), log_prob]
    np.testing.assert_array_equal(np.frombuffer(output[16:], np.int64), path)
