import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from elmark import hmm


def chain(model, **parameters):
    model.startprob_, model.transmat_ = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.3, 0.7]])
    for name, values in parameters.items():
        setattr(model, f"{name}_", np.array(values, float))
    return model


def gaussian(**settings):
    return chain(hmm.GaussianHMM(2, **settings), means=[[0], [3]], covars=[[1], [4]])


def true_models():
    inputs = np.random.default_rng(1).normal(size=(20000, 1))
    logistic = gaussian(transitions="logistic")
    logistic.transition_coef_ = np.array([[[0], [2.0]], [[-2.0], [0]]])
    mixture = {
        "weights": [[0.2, 0.8]] * 2,
        "means": [[[0], [3]], [[1], [9]]],
        "covars": np.ones((2, 2, 1)),
    }
    slopes = {"intercept": [[0], [2]], "coef": [[[1]], [[-3]]], "covars": [[1], [2]]}
    return {
        "gaussian": (gaussian(), None),
        "stages": (gaussian(n_stages=[3, 2]), None),
        "logistic": (logistic, inputs),
        "mixture": (chain(hmm.GMMHMM(2, n_mix=2), **mixture), None),
        "regression": (chain(hmm.RegressionHMM(2, "diag"), **slopes), inputs),
        "poisson": (chain(hmm.PoissonHMM(2), lambdas=[[0.2, 9], [3, 1]]), None),
        "categorical": (
            chain(hmm.CategoricalHMM(2), emissionprob=[[0.9, 0.1, 0], [0.1, 0.3, 0.6]]),
            None,
        ),
        "multinomial": (
            chain(hmm.MultinomialHMM(2, n_trials=4), emissionprob=[[0.9, 0.1], [0.3, 0.7]]),
            None,
        ),
    }


@pytest.mark.parametrize("name", true_models())
def test_those_of_a_true_model_are_independent_and_standard_normal(name):
    model, inputs = true_models()[name]
    X = model.sample(20000, random_state=0, inputs=inputs)[0]
    for column in model.residuals(X, inputs=inputs, random_state=1).T:
        assert stats.kstest(column, "norm").pvalue > 0.001
        assert abs(np.corrcoef(column[1:], column[:-1])[0, 1]) < 0.025


def test_each_follows_from_the_frames_before_it_in_its_sequence():
    model = gaussian()
    X = model.sample(3000, random_state=0)[0]
    X[5] = np.nan
    predicted = np.roll(model.filter(X, [1000, 2000]), 1, axis=0) @ model.transmat_
    predicted[[0, 1000]] = model.startprob_
    expected = stats.norm.ppf((predicted * stats.norm.cdf(X, [0, 3], [1, 2])).sum(axis=1))
    assert_allclose(model.residuals(X, [1000, 2000])[:, 0], expected, atol=1e-9)


def test_far_tails_keep_their_digits():
    model = chain(hmm.GaussianHMM(2), means=[[0], [0]], covars=[[1], [1]])
    X = np.array([[-500], [-9], [9], [40], [500]], float)
    assert_allclose(model.residuals(X), X, rtol=1e-9)
    counts = chain(hmm.PoissonHMM(2), lambdas=[[2000], [2000]]).residuals(
        [[0], [9000]], random_state=0
    )
    assert_allclose(counts[:, 0], [-63.2, 114.3], atol=0.2)
