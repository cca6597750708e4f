"""Data on which a start that favours persistent states, or few candidates, ends far too low."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from elmark import distributions as dist
from elmark import hmm
from elmark.hmm.fit._steps import Steps
from hmm_models import agreement, random_model, unfitted, with_parameters


@pytest.mark.parametrize(("n", "best_known"), [(3, -20_591.2), (4, -16_584.9), (5, -13_876.4)])
def test_life_courses(data_dir, n, best_known):
    x = pd.factorize(pd.read_csv(data_dir / "tables/biofam.csv.gz")["state"], sort=True)[0]
    clips = x.reshape(2000, 16, 1)
    scores = [hmm.CategoricalHMM(n, random_state=s).fit(clips).score(clips) for s in range(10)]
    assert sum(score > best_known - 100 for score in scores) >= 9


Z = np.tile(np.repeat([0, 1, 2], 40), 5)
FULL = hmm.GaussianHMM(3, "full")
UNTIDY = {
    "nearly collinear": (FULL, lambda X, r: np.c_[X, r.normal(X[:, 0], 0.1)]),
    "a column twice": (FULL, lambda X, r: np.c_[X, X[:, 0]]),
    "a column twice, tied": (hmm.GaussianHMM(3, "tied"), lambda X, r: np.c_[X, X[:, 0]]),
    "a sum of the others": (FULL, lambda X, r: np.c_[X, X.sum(axis=1)]),
    "distant states": (FULL, lambda X, r: X + 1e4 * Z[:, None] ** 4),
    "quiet and loud states": (hmm.GaussianHMM(3), lambda X, r: r.normal(0, 100.0**Z)),
    "lags that hide the level": (hmm.HMM(3, dist.Normal(lags=2)), lambda X, r: X[:, :1]),
    "shared lags": (hmm.HMM(3, dist.Normal(lags=2, shared=["lags"])), lambda X, r: X[:, :1]),
    "one count of many": (
        hmm.PoissonHMM(3),
        lambda X, r: np.c_[r.poisson(1 + 20 * Z**2), r.poisson(500, (len(Z), 260))],
    ),
}


@pytest.mark.parametrize(("model", "make"), UNTIDY.values(), ids=UNTIDY)
def test_a_default_fit_is_as_good_as_one_from_the_true_states(model, make):
    losses = []
    for seed in range(6):
        rng, fresh = np.random.default_rng(seed), clone(model).set_params(random_state=0)
        X = make(rng.normal(6.0 * Z[:, None], size=(len(Z), 3)), rng)
        losses.append(clone(fresh).fit(X, states=Z).score(X) - fresh.fit(X).score(X))
    assert max(losses) < 10, np.round(losses)


@pytest.mark.parametrize("wild", [1e3, 1e6, 1e9, 1e30])
def test_one_wild_value_takes_one_state(wild):
    rng = np.random.default_rng(0)
    x = rng.normal(3.0 * rng.integers(3, size=40).repeat(20))
    x[100] = wild
    for seed in range(4):
        means = hmm.GaussianHMM(4, random_state=seed).fit(x).means_.ravel()
        assert_allclose(np.sort(means), [0, 3, 6, wild], atol=0.2)


@pytest.mark.parametrize("fill", [-9999, 1e20, 9.96921e36, -3.4028235e38])
@pytest.mark.parametrize("n_fills", [1, 12])
@pytest.mark.parametrize(
    "model",
    [
        hmm.GaussianHMM(3),
        hmm.GaussianHMM(3, "full"),
        hmm.GaussianHMM(3, "tied"),
        hmm.GMMHMM(2, n_mix=2),
    ],
    ids=["diag", "full", "tied", "mixture"],
)
def test_a_fill_value_leaves_the_other_states_alone(model, n_fills, fill):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        states = rng.integers(2, size=30).repeat(20)
        X = rng.normal([5, 0] * states[:, None], size=(600, 2))
        rows = rng.choice(600, n_fills, replace=False)
        X[rows, 0] = fill
        found = clone(model).set_params(random_state=seed).fit(X).predict(X)
        assert adjusted_rand_score(np.delete(states, rows), np.delete(found, rows)) > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_states_that_swap(seed):
    truth = with_parameters(
        hmm.CategoricalHMM(2),
        startprob=[0.5, 0.5],
        transmat=[[0.05, 0.95], [0.95, 0.05]],
        emissionprob=np.random.default_rng(14).dirichlet(np.full(40, 0.3), 2),
    )
    x = truth.sample(1500, 0)[0]
    assert hmm.CategoricalHMM(2, random_state=seed).fit(x).score(x) >= truth.score(x)


@pytest.mark.parametrize("seed", range(6))
def test_absolute_returns_on_their_first_lag(data_dir, seed):
    y = pd.read_csv(data_dir / "tables/areturns.csv")["areturns"].to_numpy()
    model = hmm.RegressionHMM(2, random_state=seed).fit(y[1:], inputs=y[:-1])
    assert model.score(y[1:], inputs=y[:-1]) == pytest.approx(-745.540, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_collinear_regressors_fit_as_one_does(seed):
    rng, states = np.random.default_rng(seed), np.arange(1000) // 100 % 2
    u = 5 + rng.normal(0, 0.02, 1000).cumsum()
    y = np.where(states, 0.2 + u, 1.05 * u - 0.1) + rng.normal(0, 0.005, 1000)
    alone, twice = (
        hmm.RegressionHMM(2, random_state=0).fit(y, inputs=U) for U in (u, np.c_[u, 2 * u])
    )
    assert twice.score(y, inputs=np.c_[u, 2 * u]) == pytest.approx(
        alone.score(y, inputs=u), abs=0.01
    )
    assert agreement(alone.predict(y, inputs=u), states) > 0.97


@pytest.mark.slow
def test_a_huge_model_takes_no_steps_but_those_of_em(monkeypatch):
    rng, states = np.random.default_rng(0), np.arange(6000) // 100 % 3
    X, calls, expect = rng.normal(rng.normal(size=(3, 1000))[states]), [], Steps.expect
    monkeypatch.setattr(Steps, "expect", lambda *both: calls.append(1) or expect(*both))
    model = hmm.GaussianHMM(3, "tied", random_state=0).fit(X)
    assert agreement(model.predict(X), states) == 1
    assert len(calls) <= 2 * model.monitor_.iter


@pytest.mark.parametrize("family", ["categorical", "poisson", "gaussian-full"])
def test_seeds_that_find_one_optimum_number_its_states_alike(family):
    X = random_model(family).sample(900, 0)[0]
    first, *others = (unfitted(family, random_state=seed).fit(X) for seed in range(4))
    for other in others:
        assert_allclose(other.transmat_, first.transmat_, atol=2e-3)


@pytest.mark.parametrize("seed", range(10))
def test_sparse_known_states_name_overlapping_regimes(seed):
    rng = np.random.default_rng(seed)
    states = rng.integers(3, size=6000).repeat(5)
    known = np.where(np.arange(len(states)) % 300, -1, states)
    model = hmm.GaussianHMM(3, random_state=seed).fit(rng.normal(1.5 * states), states=known)
    assert_allclose(model.means_[:, 0], [0, 1.5, 3], atol=0.2)


def test_an_alphabet_longer_than_the_data():
    rng = np.random.default_rng(0)
    states = np.tile([0, 1], 10).repeat(20)
    symbols = np.array([[7.0, 900], [40, 4999]])[states, rng.integers(2, size=len(states))]
    symbols[::17] = np.nan
    model = hmm.CategoricalHMM(2, random_state=0).fit(symbols)
    assert_allclose(model.emissionprob_[[0, 0, 1, 1], [7, 900, 40, 4999]], 0.5, atol=0.1)
