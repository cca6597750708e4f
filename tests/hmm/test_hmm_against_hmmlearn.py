"""The same parameters give hmmlearn's answers."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from hmm_models import COVARIANCE_TYPES, FAMILIES, assert_same_parameters, random_model

theirs = pytest.importorskip("hmmlearn.hmm")

LENGTHS = [120, 1, 79, 100]
CHAIN_PRIORS = {"startprob_prior": np.array([2, 1, 3.5]), "transmat_prior": np.eye(3) * 4 + 0.8}


def priors(family):
    name, _, kind = family.partition("-")
    is_matrix = kind in ("tied", "full")
    normal = {"min_covar": 1e-3, "means_prior": np.arange(4.0), "means_weight": 2.0}
    return (
        CHAIN_PRIORS
        | {
            "categorical": {"emissionprob_prior": np.array([1.5, 2, 1, 3])},
            "multinomial": {},
            "poisson": {"lambdas_prior": 30.0, "lambdas_weight": 10.0},
            "gaussian": normal
            | {"covars_prior": np.eye(4) + 0.2 if is_matrix else 0.7, "covars_weight": 7.0},
            "gmm": normal
            | {"covars_prior": np.eye(4) + 0.2 if is_matrix else 0.7, "covars_weight": 3.0}
            | {"weights_prior": [2.0, 3.0]},
        }[name]
    )


def pair(family, **settings):
    X = random_model(family, seed=1).sample(sum(LENGTHS), 0)[0]
    return X, *(random_model(family, 1, module, n_iter=1, **settings) for module in (hmm, theirs))


def stepped(X, ours, other):
    other.fit(X, LENGTHS)
    if isinstance(other, theirs.GaussianHMM) and other.covariance_type == "spherical":
        # After a step, hmmlearn's covars_ has a matrix for each state and feature.
        other.covars_ = other._covars_.reshape(3, -1)[:, 0]
    return ours.fit(X, LENGTHS), other


@pytest.mark.parametrize("family", FAMILIES)
def test_inference_agrees(family):
    X, ours, other = pair(family)
    for method in ("score_samples", "decode"):
        results = zip(
            getattr(ours, method)(X, LENGTHS), getattr(other, method)(X, LENGTHS), strict=True
        )
        for result, expected in results:
            assert_allclose(result, expected, rtol=1e-10, atol=1e-10, strict=True)
    assert_array_equal(ours.decode(X, LENGTHS, "map")[1], other.decode(X, LENGTHS, "map")[1])
    assert_allclose(ours._compute_log_likelihood(X), other._compute_log_likelihood(X), rtol=1e-9)
    assert_allclose(ours.get_stationary_distribution(), other.get_stationary_distribution())


@pytest.mark.parametrize("family", FAMILIES)
def test_information_criteria_agree(family):
    X, ours, other = pair(family)
    other.score(X)
    uncounted_weights = 2 if family.startswith("gmm") else 0
    assert ours.aic(X) == pytest.approx(other.aic(X) + 2 * uncounted_weights)
    assert ours.bic(X) == pytest.approx(other.bic(X) + np.log(len(X)) * uncounted_weights)


@pytest.mark.parametrize("family", [name for name in FAMILIES if not name.startswith("gmm")])
@pytest.mark.parametrize("frozen", ["", "st", "m", "c"])
def test_one_step_agrees(family, frozen):
    X, ours, other = pair(family, **priors(family))
    ours.params = other.params = "".join(code for code in ours.params if code not in frozen)
    if frozen == "m" and "c" in ours.params:
        # hmmlearn gathers the weights that covariances need only if it updates the means.
        other._needs_sufficient_statistics_for_mean = lambda: True
    assert_same_parameters(*stepped(X, ours, other), rtol=1e-9, atol=1e-12)
    assert list(ours.monitor_.history) == pytest.approx(list(other.monitor_.history))


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
@pytest.mark.parametrize("params", ["stmw", "stcw"])
def test_one_mixture_step_agrees(kind, params):
    """With means and covariances together, hmmlearn measures scatter from the old means."""
    X, ours, other = pair(f"gmm-{kind}", params=params, **priors(f"gmm-{kind}"))
    assert_same_parameters(*stepped(X, ours, other), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["Categorical", "Gaussian", "GMM", "Multinomial", "Poisson", "Base"]
)
def test_constructors_take_the_same_arguments_in_the_same_order(name):
    ours, other = (
        inspect.signature(getattr(module, f"{name}HMM")).parameters for module in (hmm, theirs)
    )
    assert list(ours)[: len(other)] == list(other)
    assert all(ours[key].kind == other[key].kind for key in other)
