"""Simulations from true models of each family: gradients, residuals, order and coverage."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_gradient
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from elmark import distributions as dist
from elmark import hmm

NORMAL = {"means": [0, 2.5], "covars": [1, 0.5]}
HAMILTON = dist.Normal(lags=2, about_mean=True, shared=["lags", "variance"])
HAMILTONS = {"means": [0, 3], "lags": [0.4, -0.2], "covars": 1}
DRIVEN = {"transition_covariates": ["u"]}
# Each has the family, its parameters with the lower state first, and settings of the model.
TRUTHS = {
    "normal": (dist.Normal(), NORMAL, {}),
    "covariates": (dist.Normal(), NORMAL, DRIVEN),
    "regression": (
        dist.Normal(covariates=["u"], lags=1),
        {"intercept": [0, 3], "coef": [[1], [-0.5]], "lags": [[0.2], [0.4]], "covars": [1, 0.5]},
        {},
    ),
    "hamilton": (HAMILTON, HAMILTONS, {}),
    "hamilton with covariates": (HAMILTON, HAMILTONS, DRIVEN),
    "student": (dist.StudentT(), {"location": [0, 4], "scale": [1, 0.7], "df": [3, 4]}, {}),
    "log-normal": (dist.LogNormal(), {"meanlog": [0, 2], "sdlog": [0.8, 0.5]}, {}),
    "gamma": (
        dist.Gamma(zero_mass=True),
        {"mean": [0.4, 3], "shape": [1, 3], "zero_mass": [0.2, 0.05]},
        {},
    ),
    "beta": (dist.Beta(), {"a": [1, 6], "b": [4, 2]}, {}),
    "von mises": (dist.VonMises(), {"mean": [-1, 1], "concentration": [2, 5]}, {}),
    "bernoulli": (dist.Bernoulli(), {"probability": [0.1, 0.85]}, {}),
    "poisson": (dist.Poisson(), {"lambdas": [1, 5]}, {}),
    "negative binomial": (dist.NegativeBinomial(), {"mean": [2, 15], "size": [2, 4]}, {}),
    "categorical": (dist.Categorical(), {"emissionprob": [[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]]}, {}),
}
each_truth = pytest.mark.parametrize("name", TRUTHS)


def true_model(name):
    family, parameters, settings = TRUTHS[name]
    model = hmm.HMM(2, {"y": family}, start="stationary", random_state=0, **settings)
    model.transmat_, model.emissions_ = np.array([[0.95, 0.05], [0.1, 0.9]]), {"y": parameters}
    if settings:
        model.transition_coef_ = np.array([[[0], [0.8]], [[-0.5], [0]]])
    return model


def simulated(model, size, seed):
    rng = np.random.default_rng(seed)
    return model.sample(inputs=pd.DataFrame({"u": rng.normal(size=size)}), random_state=rng)[0]


@each_truth
def test_gradient(name):
    model = true_model(name)
    assert_gradient(model, simulated(model, 300, 0), [100, 200])


@each_truth
def test_residuals_are_standard_normal(name):
    model = true_model(name)
    values = model.residuals(simulated(model, 5000, 0), random_state=1)["y"].dropna()
    assert len(values) >= 4998
    assert stats.kstest(values, "norm").pvalue > 0.001
    assert abs(values.autocorr()) < 0.045


@each_truth
def test_every_seed_gives_one_table_from_low_to_high(name):
    truth = true_model(name)
    table = simulated(truth, 6000, 0)
    fits = (clone(truth).set_params(random_state=seed).fit(table) for seed in range(3))
    first, *others = (model.summary(table) for model in fits)
    errors = first.standard_errors
    assert (abs(first.estimates - truth.summary(table).estimates) < 4 * errors).all()
    for other in others:
        assert_allclose(other.estimates / errors, first.estimates / errors, atol=0.1)


def test_later_responses_break_ties():
    rng = np.random.default_rng(0)
    marks = np.array([[0, 0.9], [0.9, 0.5], [0, 0.1]])[np.tile(np.arange(3).repeat(50), 20)]
    X = (rng.random(marks.shape) < marks).astype(int)
    for seed in range(3):
        model = hmm.HMM(3, dist.Bernoulli(), random_state=seed).fit(X)
        assert_allclose(model.emissions_[1]["probability"], [0.1, 0.9, 0.5], atol=0.05)


@pytest.mark.slow
@each_truth
def test_intervals_cover_the_truth(name):
    truth, hits = true_model(name), []
    known = truth.summary(simulated(truth, 1500, 0)).to_frame().estimate
    if TRUTHS[name][2]:  # these hold at each sample's own median
        known = known[~known.index.str.contains("duration|share")]
    for seed in range(400):
        table = simulated(truth, 1500, seed)
        found = clone(truth).fit(table).summary(table).to_frame().loc[known.index]
        hits.append((found.lower < known) & (known < found.upper))
    coverage = pd.DataFrame(hits).mean()
    print(f"{name}: {coverage.mean():.3f}, rows {coverage.min():.3f} to {coverage.max():.3f}")
    assert 0.92 <= coverage.mean() <= 0.98
    # One row's coverage has a standard error of 0.011, and there are over a hundred in all.
    assert coverage.between(0.9, 0.99).all(), coverage


def test_an_angle_on_the_cut_has_no_residual():
    angles = np.append(np.random.default_rng(0).vonmises(3, 1, 200), [np.pi, -3.1415927])
    model = hmm.HMM(1, dist.VonMises()).fit(angles[:, None])
    residuals = model.residuals(angles[:, None])[:, 0]
    assert np.isnan(residuals[200:]).all()
    assert abs(residuals[:200]).max() < 4
