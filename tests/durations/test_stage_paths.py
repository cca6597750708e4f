"""With `n_stages`, the best path is the most probable sequence of states."""

import numpy as np
import pytest
import scipy.sparse
from semi_markov import every_path, share_right, three_regimes

from elmark import hmm


def staged(rng, n_stages, n_tables=0):
    kind = "table" if n_tables else "fixed"
    model = hmm.GaussianHMM(3, n_stages=n_stages, transitions=kind)
    model.startprob_ = rng.dirichlet(np.ones(3))
    model.transmat_ = rng.dirichlet(np.ones(3), (n_tables, 3) if n_tables else 3)
    model.means_, model.covars_ = np.arange(3.0)[:, None], np.ones((3, 1))
    return model


def assert_best_of_all(model, X, inputs=None):
    paths = every_path(3, len(X))
    every = None if inputs is None else np.tile(inputs, len(paths))
    scores = model.score_sequences(
        np.tile(X, (len(paths), 1)), [len(X)] * len(paths), states=paths.ravel(), inputs=every
    )
    log_prob, path = model.decode(X, inputs=inputs)
    assert log_prob == pytest.approx(scores.max(), rel=1e-12)
    np.testing.assert_array_equal(path, paths[scores.argmax()])


@pytest.mark.parametrize("n_tables", [0, 2])
@pytest.mark.parametrize("n_stages", [2, [3, 1, 2]])
@pytest.mark.parametrize("seed", range(6))
def test_enumeration(seed, n_stages, n_tables):
    rng = np.random.default_rng(seed)
    inputs = rng.integers(n_tables, size=8) if n_tables else None
    assert_best_of_all(staged(rng, n_stages, n_tables), rng.normal(1, 2, (8, 1)), inputs)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, lambda matrix: [matrix]])
@pytest.mark.parametrize("seed", range(4))
def test_states_that_never_stay_or_never_leave_and_rough_sums(form, seed):
    rng = np.random.default_rng(seed)
    matrix = form([[0, 0.6, 0.4], [0.2, 0.50003, 0.3], [0, 0, 1]])
    has_tables = isinstance(matrix, list)
    model = staged(rng, 2, int(has_tables))
    model.transmat_ = matrix
    assert_best_of_all(model, rng.normal(1, 1.5, (8, 1)), np.zeros(8, int) if has_tables else None)


def test_long_paths_agree_between_a_matrix_and_equal_tables():
    rng, (X, _) = np.random.default_rng(0), three_regimes(0, 3000)
    fixed, tables = staged(rng, [4, 6, 9]), staged(rng, [4, 6, 9], 2)
    fixed.transmat_ = 0.1 + 0.7 * np.eye(3)
    tables.startprob_, tables.transmat_ = fixed.startprob_, [fixed.transmat_] * 2
    log_prob, path = fixed.decode(X, [1000, 2000])
    assert log_prob == pytest.approx(fixed.score(X, [1000, 2000], states=path), rel=1e-12)
    found = tables.decode(X, [1000, 2000], inputs=rng.integers(2, size=3000))
    assert found[0] == pytest.approx(log_prob, rel=1e-12)
    np.testing.assert_array_equal(found[1], path)


def test_stages_are_right_on_94_percent_of_frames():
    """That is the mean: samples vary by 0.7%, even under the model that knows the truth."""
    known = hmm.GaussianHMM(3, n_stages=10)
    known.startprob_, leave = np.full(3, 1 / 3), 10 / np.array([[16], [31], [46]])
    known.transmat_ = np.where(np.eye(3), 1 - leave, leave / 2)
    known.means_, known.covars_ = np.arange(3.0)[:, None], np.ones((3, 1))
    shares = []
    for X, truth in map(three_regimes, range(40)):
        fits = [hmm.GaussianHMM(3, n_stages=r, random_state=0).fit(X) for r in (None, 10)]
        shares.append([share_right(m.means_, m.predict(X), truth) for m in (*fits, known)])
    plain, fitted, at_best = np.transpose(shares)
    assert fitted.mean() >= max(0.94, at_best.mean() - 0.001)
    assert (fitted > plain).all()


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 60), marks=pytest.mark.slow)])
def test_viterbi_training_never_falls(seeds):
    for seed in seeds:
        X = three_regimes(seed, 600)[0]
        model = hmm.GaussianHMM(3, n_stages=3, training="viterbi", random_state=seed).fit(X)
        history = np.array(model.monitor_.history)
        assert np.diff(history).min() > -1e-9
        assert history[-1] == pytest.approx(model.decode(X)[0], abs=1e-3)
