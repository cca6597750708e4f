"""Durations in `hmm.HMM`."""

import numpy as np
import pytest
from semi_markov import FAMILIES, three_regimes

import elmark
from elmark import distributions as dist
from elmark import hmm

X, TRUTH = three_regimes(1, 4000)
rng = np.random.default_rng(0)
TABLE = {
    "level": np.where(rng.random(4000) < 0.05, np.nan, X[:, 0]),
    "size": rng.gamma(3, 1 + TRUTH),
    "z": rng.normal(size=4000),
    "id": np.arange(4000) // 1000,
}
EMISSIONS = {"level": dist.Normal(covariates=["z"]), "size": dist.Gamma()}


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_summary_forecast_and_file(family, tmp_path):
    model = hmm.HMM(3, EMISSIONS, groups="id", durations=family, random_state=0).fit(TABLE)
    order = model.emissions_["size"]["mean"].argsort()
    assert np.mean(order.argsort()[model.predict(TABLE)] == TRUTH) > 0.95
    summary = model.summary(TABLE)
    rows = [list(summary.names).index(f"duration[{state}]") for state in order]
    np.testing.assert_allclose(summary.estimates[rows], [16, 31, 46], atol=3)

    coming = {"z": np.ones(3)}
    forecast = model.forecast(TABLE, n_steps=3, future_inputs=coming)
    means = model.emissions_["size"]["mean"]
    np.testing.assert_allclose(forecast.mean[..., 1], forecast.states @ means)
    assert len(model.sample(inputs=coming)[1]) == 3
    model.save(tmp_path / "model.elmark")
    assert elmark.load(tmp_path / "model.elmark").score(TABLE) == model.score(TABLE)
    assert not model.__getstate__()["extra"]


def test_the_fit_is_that_of_the_plain_estimator():
    model = hmm.HMM(3, durations="poisson", random_state=0).fit(X)
    other = hmm.GaussianHMM(3, durations="poisson", random_state=0).fit(X)
    assert model.aic(X) == pytest.approx(other.aic(X), abs=0.1)
    np.testing.assert_allclose(np.sort(model.duration_means_), np.sort(other.duration_means_), 1e-3)


def test_a_plain_fit_is_a_warm_start():
    model = hmm.HMM(3, warm_start=True, random_state=0).fit(X)
    model.set_params(durations="poisson").fit(X)
    np.testing.assert_allclose(np.sort(model.duration_means_), [16, 31, 46], rtol=0.1)
    score = model.score(X)
    assert model.fit(X).monitor_.history[0] == pytest.approx(score)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"transition_covariates": ["z"]}, "transition_covariates"),
        ({"start": "stationary"}, "start='stationary'"),
        ({"emissions": {"size": dist.Normal(lags=1, about_mean=True)}}, "about_mean"),
    ],
)
def test_settings_that_exclude_durations(settings, name):
    with pytest.raises(ValueError, match=f"durations cannot be combined with {name}"):
        hmm.HMM(2, durations="poisson", **{"emissions": EMISSIONS} | settings).fit(TABLE)


def test_methods_that_cannot_serve_say_so():
    model = hmm.HMM(3, {"size": dist.Normal(lags=1)}, durations="poisson", n_iter=2).fit(TABLE)
    for name, call in (
        ("stream", model.stream),
        ("forecast", lambda: model.forecast(TABLE)),
        ("sample", lambda: model.sample(5, after=TABLE)),
        ("best_paths", lambda: model.best_paths(TABLE, 2)),
    ):
        with pytest.raises(NotImplementedError, match=f"{name}.* cannot serve"):
            call()
