"""Inputs on which rounding errors could grow large."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import problems
from elmark import trellis


def posteriors(*problem):
    return trellis.posteriors(*problem)[1]


@pytest.mark.parametrize("n_states", [3, 6, 20])
@pytest.mark.parametrize(
    ("dtype", "size", "tolerance"),
    [(np.float64, 1e8, 1e-9), (np.float64, 1e12, 1e-9), (np.float32, 1e5, 1e-4)],
)
def test_an_offset_in_each_frame_leaves_posteriors_alone(backend, n_states, dtype, size, tolerance):
    start, transmat, loglik, _ = problems.make(0, n_states, 600, "left_to_right")
    offsets = size * np.random.default_rng(0).normal(size=(600, 1))
    shifted = (loglik + offsets).astype(dtype)
    expected = posteriors(
        start, transmat, shifted - shifted.max(axis=1, keepdims=True).astype(float)
    )
    assert_allclose(posteriors(start, transmat, shifted), expected, rtol=0, atol=tolerance)


def two_states(a, b):
    return np.array([[1 - a, a], [b, 1 - b]])


CHAINS = {
    **{f"stays but for {a}": two_states(a, 3 * a) for a in (1e-9, 1e-7, 1e-5, 2e-4, 6e-4)},
    "alternates": two_states(1 - 1e-7, 1 - 3e-7),
    "left to right": two_states(1e-6, 0),
    "two blocks": np.kron(two_states(1e-7, 3e-7), two_states(0.3, 0.4)),
    "a fork": np.array([[0.1, 0.3, 0.6], [0, 1 - 1e-7, 1e-7], [0, 3e-7, 1 - 3e-7]]),
}


@pytest.mark.parametrize("name", CHAINS)
def test_single_precision_does_not_drift_in_a_slowly_mixing_chain(backend, name):
    n = len(transmat := CHAINS[name])
    start, flat = np.arange(1, n + 1) / (n * (n + 1) / 2), np.zeros((10**6, n), np.float32)
    found = posteriors(start, transmat, flat)
    assert found.dtype == np.float32
    for t in range(999, 10**6, 37_037):
        assert_allclose(found[t], start @ np.linalg.matrix_power(transmat, t), rtol=0, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_slowly_mixing_chain_gives_its_double_results_rounded(backend, form):
    start, transmat = np.full(4, 0.25), form(CHAINS["two blocks"])
    single = np.random.default_rng(0).normal(size=(5000, 4)).astype(np.float32)
    problem, exact = (start, transmat, single), (start, transmat, single.astype(float))
    assert_array_equal(posteriors(*problem), posteriors(*exact).astype(np.float32))
    variables = [(*trellis.forward(*p), trellis.backward(*p)) for p in (problem, exact)]
    for found, expected in zip(*variables, strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
