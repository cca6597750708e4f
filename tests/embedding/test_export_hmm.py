import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

from elmark import IOHMM, hmm

ROWS = 300
rng = np.random.default_rng(0)
STATES = rng.integers(3, size=ROWS // 10).repeat(10)
REALS = rng.normal(STATES[:, None] * [1, -1], 0.7) + 1e6
SYMBOLS = rng.binomial(4, (STATES[:, None] + 1) / 4)
COUNTS = rng.poisson(1 + STATES[:, None] * [2, 1])
COVARIATES = rng.normal(50, 3, (ROWS, 2))
TRIALS = np.hstack([SYMBOLS, 4 - SYMBOLS])


@pytest.fixture
def assert_same_in_c(build, tmp_path):
    def check(model, X, frames=None, **given):
        model.export_c(tmp_path / "model.h", "model")
        columns = [X if frames is None else frames]
        if model.transitions != "fixed":
            columns.append(given["inputs"])
        sizes = [f"-DROWS={ROWS}", f"-DINPUTS={sum(a.size for a in columns[1:]) // ROWS}"]
        program = build(Path(__file__).with_name("run_hmm.c"), *sizes)
        output = subprocess.check_output(
            [program], input=b"".join(a.astype(float).tobytes() for a in columns)
        )
        log_prob, path = model.decode(X, **given)
        assert len(set(path)) > 1
        assert np.frombuffer(output[:16]).tolist() == [model.score(X, **given), log_prob]
        np.testing.assert_array_equal(np.frombuffer(output[16:], np.int64), path)

    return check


@pytest.mark.parametrize(
    ("family", "settings", "X"),
    [
        (hmm.CategoricalHMM, {}, SYMBOLS),
        (hmm.PoissonHMM, {}, COUNTS),
        (hmm.MultinomialHMM, {}, TRIALS),
        (hmm.GaussianHMM, {"covariance_type": "spherical"}, REALS),
        (hmm.GaussianHMM, {"covariance_type": "tied"}, REALS),
        (hmm.GaussianHMM, {"precision": "single"}, REALS),
        (hmm.GaussianHMM, {"n_stages": [2, 1, 3]}, REALS),
        (hmm.GaussianHMM, {"durations": "negative-binomial", "max_duration": 900}, REALS),
        (hmm.PoissonHMM, {"durations": "table"}, COUNTS),
        (hmm.GMMHMM, {"n_mix": 2, "covariance_type": "full"}, REALS),
    ],
)
def test_c_gives_the_same_bits(assert_same_in_c, family, settings, X):
    assert_same_in_c(family(3, n_iter=5, random_state=0, **settings).fit(X), X)


def test_a_header_names_the_parts_that_the_model_computes_with(assert_same_in_c, tmp_path):
    def parts(model):
        assert_same_in_c(model, REALS)
        return re.findall(r"elmark_part_(\w+)", (tmp_path / "model.h").read_text())

    model = hmm.GaussianHMM(3, precision="single").fit(REALS, states=STATES)
    assert parts(model) == ["recursion32", "gaussian32"]
    model.transmat_ = np.eye(3) * (1 - 3e-9) + 1e-9  # mixes too slowly for single precision
    assert parts(model) == ["recursion64", "gaussian64"]


def test_sparse_transitions_and_missing_values(assert_same_in_c):
    model = hmm.GaussianHMM(3).fit(REALS, states=STATES)
    model.transmat_ = scipy.sparse.csr_array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0, 0.7]])
    assert_same_in_c(model, np.where(COUNTS == 2, np.nan, REALS))


def test_table_transitions(assert_same_in_c):
    model = hmm.PoissonHMM(3, transitions="table", n_iter=5, random_state=0)
    assert_same_in_c(model.fit(COUNTS, inputs=SYMBOLS), COUNTS, inputs=SYMBOLS)


def test_logistic_transitions_with_a_forbidden_step(assert_same_in_c):
    model = hmm.GaussianHMM(3, transitions="logistic").fit(REALS, states=STATES, inputs=COVARIATES)
    model.transmat_[0] = [0.9, 0.1, 0]
    assert_same_in_c(model, REALS, inputs=COVARIATES)


def test_a_regression_takes_regressors_then_outputs(assert_same_in_c):
    X = REALS + COVARIATES * STATES[:, None]
    model = hmm.RegressionHMM(3).fit(X, states=STATES, inputs=COVARIATES)
    assert_same_in_c(model, X, np.hstack([COVARIATES, X]), inputs=COVARIATES)


def test_an_iohmm_takes_its_labels_along(run_source, tmp_path):
    model = IOHMM.init(["wait", 7], [("a", 0), None, "é"], ["dark", "lit"], random_state=0)
    model.export_c(tmp_path / "lamp.h", "lamp")
    output = run_source("""
        #include <stdio.h>
        #include "lamp.h"
        int main(void) {
            int8_t xs[] = {0, 1, 0}, ys[] = {1, 1, 0};
            elmark_sequences data = {.frames = {ys, ELMARK_INT8, 3, 1, 0, 0},
                                     .inputs = {xs, ELMARK_INT8, 3, 1, 0, 0}};
            elmark_hmm *hmm;
            double log_prob;
            int64_t path[3];
            if (lamp_create(&hmm) || elmark_hmm_viterbi(hmm, &data, &log_prob, path))
                return 1;
            for (int t = 0; t < 3; t++)
                printf("%s|%s|%s|", lamp_input_labels[xs[t]], lamp_output_labels[ys[t]],
                       lamp_labels[path[t]]);
            printf("%.17g", log_prob);
        }""")
    xs, ys = ["wait", 7, "wait"], ["lit", "lit", "dark"]
    path, log_prob = model.viterbi(xs, ys)
    steps = "".join(f"{x}|{y}|{state}|" for x, y, state in zip(xs, ys, path, strict=True))
    assert output.decode() == f"{steps}{log_prob:.17g}"


def test_a_model_without_parameters_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        hmm.GaussianHMM(2).export_c(tmp_path / "model.h", "model")


@pytest.mark.parametrize("base", [hmm.BaseHMM, hmm.GaussianHMM])
def test_a_likelihood_in_python_is_refused(tmp_path, base):
    class Laplace(base):
        def _compute_log_likelihood(self, X):
            return -abs(X - self.means_.T)

    model = Laplace(1)
    model.startprob_, model.transmat_ = np.ones(1), np.ones((1, 1))
    model.means_, model.covars_ = np.zeros((1, 1)), np.ones((1, 1))
    with pytest.raises(TypeError, match="Laplace computes its likelihoods in Python"):
        model.export_c(tmp_path / "model.h", "model")
    assert not list(tmp_path.iterdir())
