"""`Normal` with covariates, lags, shared parameters and Hamilton's form."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from table_models import path_scores, preset

from elmark import distributions as dist
from elmark import hmm
from summaries.checks import assert_gradient

FORMS = {
    "shared mean": (dist.Normal(shared="intercept"), "a"),
    "shared variance": (dist.Normal(shared="variance"), "ab"),
    "regression": (dist.Normal(["u", "v"]), "a"),
    "through zero": (dist.Normal(["u"], lags=1, intercept=False), "a"),
    "shared intercept": (dist.Normal(["u"], lags=1, shared="intercept"), "a"),
    "shared slopes": (dist.Normal(["u"], lags=2, shared=["covariates", "lags"]), "ab"),
    "vector": (dist.Normal(lags=2, shared="variance"), "ab"),
    "hamilton": (dist.Normal(lags=3, about_mean=True, shared=["lags", "variance"]), "a"),
    "hamilton, all free": (dist.Normal(["u"], lags=2, about_mean=True), "ab"),
    "hamilton, no mean": (dist.Normal(["u"], 1, False, "lags", True), "a"),
}
forms = pytest.mark.parametrize(("family", "outputs"), FORMS.values(), ids=FORMS)


def noise(n_rows, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 4)), columns=list("abuv"))


@forms
def test_inference_agrees_with_enumeration(family, outputs, backend):
    model, table = preset(family, outputs), noise(7)
    paths, scores = path_scores(model, table)
    assert_allclose(model.score(table), logsumexp(scores), rtol=1e-11)
    assert_allclose(model.predict_proba(table)[1], softmax(scores) @ paths, atol=1e-11)
    best, order = model.decode(table), np.argsort(-scores)
    assert_allclose(best[0], scores.max())
    assert_array_equal(best[1], paths[order[0]])
    assert_array_equal(model.decode(table, algorithm="map")[1], softmax(scores) @ paths > 0.5)
    assert_allclose(model.best_paths(table, 5)[0], scores[order[:5]])
    known = [-1, 1, -1, -1, 0, -1, 1]
    agrees = ((paths == known) | np.equal(known, -1)).all(axis=1)
    assert_allclose(model.score(table, states=known), logsumexp(scores[agrees]))


@forms
def test_a_fit_is_a_maximum_near_the_truth(family, outputs):
    truth = preset(family, outputs)
    table, _ = truth.sample(inputs=noise(1500))
    model = hmm.HMM(2, truth.emissions, random_state=0, tol=1e-9).fit(table)
    score, (own,) = model.score(table), model.emissions_.values()
    assert 0 < score - truth.score(table) < 25
    assert np.diff(model.monitor_.history).min(initial=0) > -1e-7
    for values in own.values():
        kept = values.copy()
        direction = np.random.default_rng(0).normal(size=values.shape) * 1e-3
        direction = kept * direction[:, :1, :1] if values is own["covars"] else direction
        for sign in (1, -1):
            values[...] = kept + sign * direction
            assert model.score(table) < score + 1e-7
        values[...] = kept


@forms
@pytest.mark.parametrize("on_transitions", [(), ["v"]], ids=["fixed", "logistic"])
def test_forecasts_are_the_moments_of_simulations(family, outputs, on_transitions):
    model = preset(family, outputs, groups="run", transition_covariates=on_transitions)
    model.transition_coef_ = [[[0], [1.5]], [[-1], [0]]]
    past, future, count = noise(6).assign(run=0), noise(4, 2)[["u", "v"]], 1500
    forecast = model.forecast(past, n_steps=4, future_inputs=future)
    runs = future.iloc[np.tile(range(4), count)].assign(run=np.arange(count).repeat(4))
    table, states = model.sample(inputs=runs, after=past)
    draws = table[list(outputs)].to_numpy().reshape(count, 4, -1)
    assert (abs(draws.mean(0) - forecast.mean[0]) < 4 * np.sqrt(forecast.variance[0] / count)).all()
    assert_allclose(draws.var(0), forecast.variance[0], rtol=0.2)
    assert_allclose(
        states.to_numpy().reshape(count, 4).mean(0), forecast.states[0, :, 1], atol=0.05
    )


@pytest.mark.parametrize("about_mean", [False, True])
def test_a_forecast_of_two_steps_integrates_the_density(about_mean):
    model, past = preset(dist.Normal(lags=2, about_mean=about_mean), "a", groups="run"), noise(5)
    grid = np.linspace(-14, 14, 113)
    pairs = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1).reshape(-1, 2)
    runs = np.hstack([np.tile(past["a"], (len(pairs), 1)), pairs])
    table = {"a": runs.ravel(), "run": np.arange(len(runs)).repeat(7)}
    weights = softmax(model.score_sequences(table))
    forecast = model.forecast(past.assign(run=0), n_steps=2)
    assert_allclose(forecast.mean[0, :, 0], mean := weights @ pairs, atol=1e-8)
    assert_allclose(forecast.variance[0, :, 0], weights @ (pairs - mean) ** 2, atol=1e-7)


@forms
def test_a_stream_filters_as_the_whole_does(family, outputs):
    model, table = preset(family, outputs), noise(12)
    stream = model.stream(lag=12)
    for _ in range(2):
        pieces = table.iloc[0], table.iloc[1].to_dict(), table.iloc[2:3], table.iloc[3:]
        filtered = np.vstack([stream.push(piece).filtered for piece in pieces])
        assert_allclose(filtered, model.filter(table), atol=1e-12)
        assert_allclose(stream.log_prob, model.score(table))
        assert_array_equal(stream.finish(), model.predict(table))


@pytest.mark.parametrize("name", ["regression", "shared slopes", "hamilton", "hamilton, all free"])
def test_units_do_not_matter(name):
    truth = preset(*FORMS[name])
    table, _ = truth.sample(inputs=noise(400))
    moved = table * [1e-9, 1e7, 1e5, 1] + [1e-4, -1e12, 1e10, 0]
    model = hmm.HMM(2, truth.emissions, random_state=0)
    expected = copy.copy(model).fit(table).predict_proba(table)
    assert_allclose(model.fit(moved).predict_proba(moved), expected, atol=0.01)


def test_lags_stay_within_their_sequence():
    model, table = preset(*FORMS["hamilton"], groups="g"), noise(20)
    table["g"] = [0, 1] * 9 + [2, 2]
    each = [model.score(rows) for _, rows in table.groupby("g")]
    assert_allclose(model.score_sequences(table), each, atol=1e-12)
    assert each[2] == pytest.approx(0)


def test_a_gap_is_conditioned_on_as_the_first_rows_are():
    model, table = preset(dist.Normal(["u"], lags=2), "a"), noise(12)
    model.transmat_ = [model.startprob_] * 2
    table.loc[5, "a"] = table.loc[[0, 5, 7], "u"] = np.nan
    assert_allclose(model.score(table), model.score(table[:5]) + model.score(table[6:]))
    n_parameters = 1 + 2 + 2 * 5
    assert_allclose(model.bic(table), -2 * model.score(table) + n_parameters * np.log(7))


def test_hamiltons_form_mixes_with_other_families():
    emissions = {"a": FORMS["hamilton"][0], "n": dist.Poisson(), "b": dist.Normal(["u"])}
    truth = preset(*FORMS["hamilton"])
    table, states = truth.sample(inputs=noise(900))
    table["n"] = np.random.default_rng(0).poisson(2 + 5 * states)
    table["b"] += table["u"] * states
    model = hmm.HMM(2, emissions, random_state=0).fit(table)
    order = np.argsort(model.emissions_["n"]["lambdas"])
    assert_allclose(model.emissions_["n"]["lambdas"][order], [2, 7], atol=0.4)
    assert_allclose(model.emissions_["b"]["coef"][order, 0], [0, 1], atol=0.2)
    assert model.forecast(table, future_inputs={"u": 0}).mean.shape == (1, 3)
    assert list(model.sample(inputs={"u": [0, 1]})[0]) == ["u", "a", "n", "b"]


def test_known_states_fit_hamiltons_form():
    truth = preset(*FORMS["hamilton"])
    table, states = truth.sample(inputs=noise(2000))
    model = hmm.HMM(2, truth.emissions, random_state=0).fit(table, states=states)
    for name, values in truth.emissions_["a",].items():
        assert_allclose(model.emissions_["a",][name], values, atol=0.15)


@pytest.mark.parametrize("about_mean", [False, True])
def test_a_simulation_begins_where_its_state_settles(about_mean):
    model = hmm.HMM(2, {"y": dist.Normal(lags=2, about_mean=about_mean)})
    model.startprob_, model.transmat_ = [1, 0], np.eye(2)
    level = {"means": [0, 1000]} if about_mean else {"intercept": [0, 100]}
    model.emissions_ = {"y": level | {"lags": [[0.5, 0.4]] * 2, "covars": [1e-12] * 2}}
    assert_allclose(model.sample(5, currstate=1)[0]["y"], 1000)


def test_it_is_the_regression_of_the_arrays_class():
    table, _ = preset(*FORMS["regression"]).sample(inputs=noise(500))
    arrays = hmm.RegressionHMM(2, random_state=0, tol=1e-9).fit(
        table["a"], inputs=table[["u", "v"]]
    )
    model = hmm.HMM(2, {"a": FORMS["regression"][0]}, random_state=0, tol=1e-9).fit(table)
    assert_allclose(model.aic(table), arrays.aic(table["a"], inputs=table[["u", "v"]]), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": -1}, "lags must be"),
        ({"shared": ["mean"]}, "shared has 'mean'"),
        ({"covariates": ["a"]}, "'a' is named twice"),
        ({"shared": ["intercept", "variance"]}, "share all parameters"),
        ({"lags": 40, "about_mean": True}, r"2\*\*41 histories"),
        ({"lags": 60}, "only missing"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        hmm.HMM(2, {"a": dist.Normal(**settings)}).fit(noise(50))


@forms
@pytest.mark.parametrize("on_transitions", [(), ["v"]], ids=["fixed", "logistic"])
def test_the_gradient_is_exact(family, outputs, on_transitions):
    model = preset(family, outputs, transition_covariates=on_transitions, start="stationary")
    model.transition_coef_ = [[[0], [1.5]], [[-1], [0]]]
    assert_gradient(model, noise(40) + 1)


@forms
def test_residuals_of_the_truth_are_standard_normal(family, outputs):
    model = preset(family, outputs)
    residuals = model.residuals(model.sample(inputs=noise(3000))[0])
    assert residuals[: family.lags].isna().all(axis=None)
    assert_allclose(residuals.agg(["mean", "std"]).T, [[0, 1]] * len(outputs), atol=0.07)
    assert abs(residuals["a"].autocorr()) < 0.07
