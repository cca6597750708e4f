import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

from elmark import ELMClassifier
from elmark.hybrid import HybridHMM

SOURCE = Path(__file__).with_name("run_hybrid.c")
LENGTHS = [300, 1, 0, 199]


def labelled(n_frames, seed, n_classes=3):
    rng = np.random.default_rng(seed)
    states = rng.integers(n_classes, size=n_frames // 10).repeat(10)
    return rng.normal(states[:, None] * [1, -20], [1, 30]), np.array(["up", "down", "idle"])[states]


@pytest.fixture
def run(build, tmp_path):
    def outcome(model, X, **options):
        model.export_c(tmp_path / "model.h", "model")
        offsets = ",".join(map(str, np.cumsum([0, *LENGTHS])))
        program = build(SOURCE, f"-DROWS={len(X)}", f"-DOFFSETS={offsets}", **options)
        return subprocess.run([program], input=X.tobytes(), capture_output=True, check=False)

    return outcome


@pytest.mark.parametrize(
    ("precision", "context", "n_classes"),
    [("double", 2, 3), ("single", [-7, 0, 1], 2), ("int8", 0, 3)],
)
def test_c_gives_the_scores_and_labels_of_python(run, language, precision, context, n_classes):
    classifier = ELMClassifier(30, precision=precision, random_state=0)
    model = HybridHMM(classifier, context=context).fit(*labelled(2000, 0, n_classes))
    X, _ = labelled(sum(LENGTHS), 1, n_classes)
    output = run(model, X, language=language).stdout
    scores = model.emission_scores(X, LENGTHS)
    np.testing.assert_allclose(np.frombuffer(output[: scores.nbytes]), scores.flat, atol=1e-9)
    assert output[scores.nbytes :].decode().split() == model.predict(X, LENGTHS).tolist()


def test_c_names_a_bad_value(run):
    X, y = labelled(sum(LENGTHS), 0)
    model = HybridHMM(ELMClassifier(5, random_state=0), context=1).fit(X, y)
    X[7, 1] = np.nan
    assert b"X[7, 1] is nan" in run(model, X).stderr


def test_only_a_fitted_hybrid_over_an_elm_is_exported(tmp_path):
    with pytest.raises(NotFittedError):
        HybridHMM(ELMClassifier()).export_c(tmp_path / "model.h", "model")
    with pytest.raises(TypeError, match="ELMClassifier, not GaussianNB"):
        HybridHMM(GaussianNB()).fit(*labelled(500, 0)).export_c(tmp_path / "model.h", "model")
    assert not list(tmp_path.iterdir())
