"""The exact gradient of each part, against differences of the score."""

import numpy as np
import pytest
import scipy.sparse
from checks import assert_gradient

from elmark import hmm

KINDS = ["spherical", "diag", "tied", "full"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def levels(rng, gaps=False):
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)) + np.repeat([0, 3, 0], 100)[:, None]
    return np.where(gaps & (rng.random(X.shape) < 0.2), np.nan, X)


def check(model, X, lengths=None, **data):
    model.set_params(random_state=0, n_iter=2).fit(X, lengths, **data)
    assert_gradient(model, X, lengths, **data)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_mix", [None, 2])
def test_gaussians(rng, kind, n_mix, gaps):
    model = hmm.GMMHMM(2, n_mix=n_mix) if n_mix else hmm.GaussianHMM(2)
    check(model.set_params(covariance_type=kind), levels(rng, gaps), [150, 100, 50])


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_regression(rng, kind, gaps):
    inputs = rng.normal([2000, 0], [3, 1e-6], (300, 2))
    check(hmm.RegressionHMM(2, kind), levels(rng, gaps), inputs=inputs)


def test_counts_and_symbols(rng):
    counts = rng.poisson(np.repeat([[1, 5], [6, 2]], 100, axis=0)).astype(float)
    check(hmm.MultinomialHMM(2), counts)
    counts[::7, 0] = np.nan
    check(hmm.PoissonHMM(2), counts)
    check(hmm.CategoricalHMM(2), counts[:, :1])


@pytest.mark.parametrize(
    "settings",
    [
        {"transitions": "logistic"},
        {"transitions": "table"},
        {"transitions": "table", "n_stages": 2},
        {"n_stages": [1, 3, 2]},
        {"params": "tm"},
    ],
    ids=str,
)
def test_transitions(rng, settings):
    inputs = {"logistic": rng.normal(5, 3, (300, 2)), "table": rng.integers(2, size=300)}
    check(
        hmm.GaussianHMM(3, **settings), levels(rng), inputs=inputs.get(settings.get("transitions"))
    )


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_forbidden_steps(rng, form):
    model = hmm.GaussianHMM(3, init_params="smc")
    model.transmat_ = form([[0.9, 0.1, 0], [0, 0.9, 0.1], [0.1, 0, 0.9]])
    check(model, levels(rng))


def test_known_states(rng):
    states = np.full(300, -1)
    states[[5, 150, 250]] = 0, 1, 0
    check(hmm.GaussianHMM(2), levels(rng), states=states)
