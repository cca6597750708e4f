import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import elmark
from elmark import hmm
from hmm_models import COVARIANCE_TYPES, START, A, agreement, every_path, with_parameters

SLOPES = np.array([[[2, 0]], [[-1, 1]]])


def switching(n_frames, seed=0, **settings):
    """Return a model whose states differ in their slopes alone, and data drawn from it."""
    model = hmm.RegressionHMM(2, **settings)
    with_parameters(
        model, startprob=START, transmat=A, intercept=[[1], [1]], coef=SLOPES, covars=[0.25, 0.25]
    )
    inputs = np.random.default_rng(seed).normal(size=(n_frames, 2))
    return model, *model.sample(n_frames, seed + 100, inputs=inputs), inputs


def test_inference_agrees_with_enumeration():
    model, X, _, inputs = switching(7)
    inputs[2, 1] = np.nan
    means = 1 + inputs @ SLOPES[:, 0].T
    likelihoods = np.nan_to_num(norm.pdf(X, means, 0.5), nan=1)
    paths, joint = every_path(START, A, likelihoods)
    assert model.score(X, inputs=inputs) == pytest.approx(np.log(joint.sum()))
    assert_array_equal(model.predict(X, inputs=inputs), paths[joint.argmax()])
    assert model.bic(X, inputs=inputs) == pytest.approx(-2 * np.log(joint.sum()) + 11 * np.log(6))
    pulls = (model.predict_proba(X, inputs=inputs) * (means - X) / 0.25).sum(axis=1, keepdims=True)
    assert_allclose(model.score_gradient(X, inputs=inputs), np.nan_to_num(pulls))
    forecast = model.forecast(X[:5], n_steps=2, inputs=inputs[:5], future_inputs=inputs[5:])
    assert_allclose(forecast.mean[:, 0], (forecast.states * means[5:]).sum(axis=1))


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_known_states_give_least_squares(kind):
    rng, states = np.random.default_rng(0), np.arange(80) % 2
    inputs, X = rng.normal(5, 1, (80, 3)), rng.normal(size=(80, 2))
    model = hmm.RegressionHMM(2, kind).fit(X, states=states, inputs=inputs)
    variances = []
    for state in (0, 1):
        solution, squares = np.linalg.lstsq(np.c_[np.ones(40), inputs[state::2]], X[state::2])[:2]
        assert_allclose(np.c_[model.intercept_[state], model.coef_[state]], solution.T)
        variances.append(squares / 40)
    axis = {"spherical": 1, "tied": 0}.get(kind, ())
    expected = np.broadcast_to(np.mean(variances, axis, keepdims=True), (2, 2))
    assert_allclose(model.covars_.diagonal(axis1=1, axis2=2), expected)


def test_a_fixed_intercept_gives_least_squares_through_it():
    model, X, states, inputs = switching(60, params="bc", init_params="")
    model.fit(X, states=states, inputs=inputs + 3)
    slopes = np.linalg.lstsq(inputs[states == 0] + 3, X[states == 0] - 1)[0]
    assert_allclose(model.coef_[0], slopes.T)


@pytest.mark.parametrize("seed", range(5))
def test_a_default_fit_finds_states_that_differ_in_slope_alone(seed, tmp_path):
    truth, X, _, inputs = switching(1000, seed)
    model = hmm.RegressionHMM(2, random_state=seed).fit(X, inputs=inputs)
    assert model.score(X, inputs=inputs) > truth.score(X, inputs=inputs)
    assert_allclose(model.coef_[np.argsort(-model.coef_[:, 0, 0])], SLOPES, atol=0.15)
    assert np.diff(model.monitor_.history).min() > -1e-8
    model.save(tmp_path / "model")
    assert elmark.load(tmp_path / "model").score(X, inputs=inputs) == model.score(X, inputs=inputs)


def test_autoregression_by_lagged_inputs():
    rng, states = np.random.default_rng(0), np.arange(1200) // 100 % 2
    x = rng.normal(size=1200)
    for t in range(1, 1200):
        x[t] += (0.9, -0.5)[states[t]] * x[t - 1]
    lagged = np.r_[np.nan, x[:-1]]
    model = hmm.RegressionHMM(2, random_state=0).fit(x, inputs=lagged)
    assert_allclose(np.sort(model.coef_.ravel()), [-0.5, 0.9], atol=0.08)
    assert agreement(model.predict(x, inputs=lagged), states) > 0.95


def test_units_offsets_and_redundant_inputs_do_not_matter():
    _, X, _, inputs = switching(400)
    plain = hmm.RegressionHMM(2, random_state=0).fit(X, inputs=inputs).predict(X, inputs=inputs)
    for outputs, regressors in [
        (X * 1e-6, inputs * [1e9, 1e-9]),
        (X + 1e9, inputs - 1e9),
        (X, np.c_[inputs, np.ones(400), inputs.sum(axis=1)]),
    ]:
        model = hmm.RegressionHMM(2, random_state=0).fit(outputs, inputs=regressors)
        assert agreement(model.predict(outputs, inputs=regressors), plain) == 1


def test_an_exact_line_rests_on_the_floor():
    u = np.arange(50.0)
    model = hmm.RegressionHMM(min_covar=0.1).fit(3 * u + 2, inputs=u)
    assert_allclose(
        [model.coef_.item(), model.intercept_.item(), model.covars_.item()], [3, 2, 0.1]
    )
    assert 0 < hmm.RegressionHMM().fit(3 * u + 2, inputs=u).covars_.item() < 1e-3


@pytest.mark.parametrize("kind", ["table", "logistic"])
def test_frames_and_transitions_take_their_own_columns(kind):
    _, X, states, inputs = switching(300)
    settings = {"transitions": kind, "regressor_columns": [0, 1], "transition_columns": [2]}
    inputs = np.c_[inputs, states]
    model = hmm.RegressionHMM(2, random_state=0, **settings).fit(X, inputs=inputs)
    assert model.coef_.shape == (2, 1, 2)
    assert agreement(model.predict(X, inputs=inputs), states) > 0.99


def test_errors_name_the_users_own_columns():
    model, X, _, inputs = switching(5)
    with pytest.raises(ValueError, match="inputs has 1 columns, but the model takes 2"):
        model.score(X, inputs=inputs[:, 0])
    with pytest.raises(ValueError, match="needs inputs"):
        model.score(X)
    X[3] = np.inf
    with pytest.raises(ValueError, match=r"X\[3, 0\] is inf"):
        model.score(X, inputs=inputs)


def test_a_refit_may_have_other_regressors():
    _, X, _, inputs = switching(100)
    model = hmm.RegressionHMM(2, random_state=0).fit(X, inputs=inputs)
    assert model.fit(X, inputs=inputs[:, 0]).coef_.shape == (2, 1, 1)
