import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import elmark

ROWS = 100
rng = np.random.default_rng(0)
UNIT = rng.standard_normal((ROWS, 3))
RAW = np.c_[UNIT[:, 0] * 1e-3 + 5, np.exp(2 * UNIT[:, 1]), UNIT[:, 2] * 1e4 + 1e9]
RAW[0, 0] = 9999
TARGETS = np.sin(UNIT[:, :2])


@pytest.fixture
def outputs_in_c(build, tmp_path):
    def run(model, X, *flags):
        model.export_c(tmp_path / "model.h", "model")
        program = build(Path(__file__).with_name("run_elm.c"), f"-DROWS={ROWS}", *flags)
        return np.frombuffer(subprocess.check_output([program], input=X.tobytes()))

    return run


@pytest.mark.parametrize("precision", ["double", "single", "int8"])
def test_every_kind_of_neuron(outputs_in_c, precision):
    model = elmark.ELM(3, 2, precision=precision, random_state=0)
    for kind in (*model.flist, "relu"):
        model.add_neurons(5, kind)
    model.train(UNIT, TARGETS)
    np.testing.assert_array_equal(outputs_in_c(model, UNIT), model.predict(UNIT).ravel())


@pytest.mark.parametrize(
    ("precision", "activation"),
    [("double", "rbf_l2"), ("double", "relu"), ("single", "tanh"), ("int8", "tanh")],
)
def test_a_regressor_takes_raw_features(outputs_in_c, precision, activation):
    model = elmark.ELMRegressor(30, activation=activation, precision=precision, random_state=0)
    model.fit(RAW, TARGETS + 1e9)
    np.testing.assert_array_equal(outputs_in_c(model, RAW), model.predict(RAW).ravel())


def test_a_classifier_gives_labels_and_probabilities(outputs_in_c):
    labels = np.array([-7, 3, 2**40])[UNIT.argmax(axis=1)]
    model = elmark.ELMClassifier(30, random_state=0).fit(RAW, labels)
    scores, rest = np.split(outputs_in_c(model, RAW, "-DCLASSIFIER"), [3 * ROWS])
    np.testing.assert_array_equal(scores, model.decision_function(RAW).ravel())
    np.testing.assert_array_equal(rest[::4], model.predict(RAW))
    np.testing.assert_allclose(rest.reshape(-1, 4)[:, 1:], model.predict_proba(RAW), rtol=1e-12)


def test_a_classifier_links_with_the_library_alone(tmp_path):
    elmark.ELMClassifier(5).fit(RAW, UNIT.argmax(axis=1)).export_c(tmp_path / "model.h", "model")
    source, flags = Path(__file__).with_name("run_elm.c"), ["-DROWS=1", "-DCLASSIFIER"]
    flags += [f"-I{elmark.get_include()}", f"-I{tmp_path}", "-o", tmp_path / "program"]
    assert subprocess.run(["cc", source, *flags, elmark.get_library()]).returncode == 0


def test_columns_that_a_wide_model_leaves_out(outputs_in_c):
    X = np.random.default_rng(1).standard_normal((ROWS, 8300))
    model = elmark.ELMRegressor(2, alpha=1, random_state=0).fit(X, X[:, -1])
    np.testing.assert_array_equal(outputs_in_c(model, X), model.predict(X))


def test_what_c_cannot_run_is_refused(tmp_path):
    path = tmp_path / "model.h"
    with pytest.raises(NotFittedError):
        elmark.ELMRegressor().export_c(path, "model")
    model = elmark.ELM(3, 2)
    model.add_neurons(5, np.sin)
    with pytest.raises(ValueError, match="not trained"):
        model.export_c(path, "model")
    model.train(UNIT, TARGETS)
    with pytest.raises(TypeError, match="sin neurons"):
        model.export_c(path, "model")
    assert not path.exists()
