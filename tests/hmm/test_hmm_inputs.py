"""Transitions that depend on inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone

import elmark
import reference
from elmark import hmm
from hmm_models import START, A, agreement, cat, gauss, random_model, unfitted, with_parameters

TABLES = [A, [[0.1, 0.9], [0.7, 0.3]]]
kinds = pytest.mark.parametrize("kind", ["table", "logistic"])


def driven(kind, n_frames, strength=1.0, **settings):
    """Return a Gaussian model with inputs, and frames, states and inputs drawn from it."""
    rng, model = np.random.default_rng(0), gauss(transitions=kind, **settings)
    if kind == "table":
        model.transmat_, inputs = TABLES, rng.integers(2, size=n_frames)
    else:
        model.transition_coef_ = strength * np.array([[[0, 0], [2, -1]], [[-1, 0.5], [0, 0]]])
        inputs = rng.normal(size=(n_frames, 2))
    return model, *model.sample(n_frames, 0, inputs=inputs), inputs


def fitted(kind, X, inputs, lengths=None, **settings):
    model = hmm.GaussianHMM(2, transitions=kind, random_state=0, **settings)
    return model.fit(X, lengths, inputs=inputs)


def assert_never_falls(model):
    assert np.diff(model.monitor_.history).min() > -1e-8


def test_the_worked_case():
    model = with_parameters(cat(transitions="table"), transmat=TABLES)
    x, inputs = [0, 0, 1, 0, 1], [1, 0, 1, 1, 0]
    assert model.score(x, inputs=inputs) == pytest.approx(-3.092298, abs=1e-6)
    log_prob, path = model.decode(x, inputs=inputs)
    assert log_prob == pytest.approx(-3.680723, abs=1e-6)
    assert_array_equal(path, [0, 0, 1, 0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_the_published_fit_of_response_times(data_dir, seed):
    trials = pd.read_csv(data_dir / "speed.csv")
    payoff = ((trials.Pacc - trials.Pacc.mean()) / trials.Pacc.std()).shift()
    model = hmm.GaussianHMM(2, transitions="logistic", random_state=seed)
    model.fit(trials.rt, inputs=payoff)
    assert model.score(trials.rt, inputs=payoff) == pytest.approx(-44.1995, abs=2e-4)
    assert model.aic(trials.rt, inputs=payoff) == pytest.approx(2 * 44.1995 + 2 * 9, abs=1e-3)


@kinds
def test_every_query_agrees_with_enumeration(kind):
    model, X, _, inputs = driven(kind, 8)
    steps = np.log(model.transition_matrices(inputs)).view(reference.LogSteps)
    loglik = norm.logpdf(X, [0, 3])

    def marginals(n_seen):
        seen = np.where(np.arange(8)[:, None] < n_seen, loglik, 0)
        paths, log_probs = reference.enumerate_paths(START, steps, seen)
        return np.einsum("p,ptn->tn", np.exp(log_probs), np.eye(2)[paths]) / np.exp(log_probs).sum()

    paths, log_probs = reference.enumerate_paths(START, steps, loglik)
    assert model.score(X, inputs=inputs) == pytest.approx(np.logaddexp.reduce(log_probs))
    assert_array_equal(model.predict(X, inputs=inputs), paths[log_probs.argmax()])
    assert_allclose(model.best_paths(X, 5, inputs=inputs)[0], np.sort(log_probs)[:-6:-1])
    assert_allclose(model.predict_proba(X, inputs=inputs), marginals(8))
    log_prob, path = model.decode(X, algorithm="map", inputs=inputs)
    assert log_prob == pytest.approx(reference.path_log_prob(START, steps, loglik, path))
    draws = model.sample_paths(X, n_paths=500, random_state=0, inputs=inputs)
    assert_allclose(draws.mean(axis=0), marginals(8)[:, 1], atol=0.08)

    filtered, stream = [marginals(t + 1)[t] for t in range(8)], model.stream()
    assert_allclose(model.filter(X, inputs=inputs), filtered)
    pushed = [stream.push(x, inputs=u).filtered[0] for x, u in zip(X, inputs, strict=True)]
    assert_allclose(pushed, filtered)
    forecast = model.forecast(X[:5], n_steps=3, inputs=inputs[:5], future_inputs=inputs[5:])
    assert_allclose(forecast.states, marginals(5)[5:])
    both = model.forecast(
        X[:5], [0, 5], n_steps=3, inputs=inputs[:5], future_inputs=[inputs[:3], inputs[5:]]
    )
    assert_allclose(both.states, [marginals(0)[:3], forecast.states])
    shares = model.get_stationary_distribution(inputs[3])
    assert_allclose(shares @ np.exp(np.asarray(steps[3])), shares)


@kinds
def test_a_fit_recovers_the_transitions_and_can_be_saved(kind, tmp_path):
    truth, X, _, inputs = driven(kind, 20_000)
    model = fitted(kind, X, inputs)
    order = model.means_[:, 0].argsort()
    found = model.transition_matrices(inputs[:50])[:, order][:, :, order]
    assert_allclose(found, truth.transition_matrices(inputs[:50]), atol=0.04)
    assert model.monitor_.converged
    assert_never_falls(model)
    model.save(tmp_path / "model")
    assert elmark.load(tmp_path / "model").score(X, inputs=inputs) == model.score(X, inputs=inputs)
    assert clone(model).transitions == kind


@kinds
@pytest.mark.parametrize(
    "family", ["categorical", "multinomial", "poisson", "gaussian-full", "gmm-diag"]
)
def test_every_family_takes_inputs(kind, family):
    truth, inputs = random_model(family, transitions="table"), np.arange(600) // 7 % 2
    truth.transmat_ = [truth.transmat_, np.roll(truth.transmat_, 1, axis=1)]
    X = truth.sample(600, 0, inputs=inputs)[0]
    model = unfitted(family, transitions=kind, random_state=0).fit(X, inputs=inputs)
    assert model.score(X, inputs=inputs) > truth.score(X, inputs=inputs)
    assert_never_falls(model)


@pytest.mark.parametrize(
    "change",
    [
        lambda u: u * [1e-9, 1e9],
        lambda u: u + 1e9,
        lambda u: np.c_[u, np.full(len(u), 0.1), u[:, 0] - 2 * u[:, 1]],
    ],
    ids=["units", "offset", "constant and collinear"],
)
def test_the_form_of_the_covariates_does_not_matter(change):
    _, X, _, inputs = driven("logistic", 1000)
    plain, changed = fitted("logistic", X, inputs), fitted("logistic", X, change(inputs))
    assert_allclose(
        changed.transition_matrices(change(inputs)), plain.transition_matrices(inputs), atol=2e-3
    )


@pytest.mark.parametrize(("strength", "outlier"), [(5, 0), (1, 1e4), (1e4, 0)])
def test_strong_effects_outliers_and_separation_reach_the_optimum(strength, outlier):
    truth, X, _, inputs = driven("logistic", 1000, strength)
    inputs[500, 0] += outlier
    X, states = truth.sample(1000, 0, inputs=inputs)
    for known in (None, states):
        model = hmm.GaussianHMM(2, transitions="logistic", random_state=0)
        model.fit(X, states=known, inputs=inputs)
        scores = [m.score(X, states=known, inputs=inputs) for m in (model, truth)]
        assert scores[0] > scores[1]
        assert np.isfinite(model.transition_coef_).all()
        assert model.monitor_.converged
        assert_never_falls(model)


def test_a_step_from_wild_coefficients_does_not_lose():
    model, X, _, inputs = driven("logistic", 300, n_iter=1, params="t")
    for seed in range(20):
        model.transition_coef_ = np.random.default_rng(seed).normal(0, 10, (2, 2, 2))
        before = model.score(X, inputs=inputs)
        assert model.fit(X, inputs=inputs).score(X, inputs=inputs) > before


@kinds
def test_zeros_of_a_given_matrix_are_kept_for_every_input(kind):
    x, inputs = np.random.default_rng(0).normal(np.repeat([0, 4], 50)), np.arange(100) % 3
    model = hmm.GaussianHMM(2, transitions=kind, init_params="smc", transmat_prior=2)
    model.transmat_ = [[0.5, 0.5], [0, 1]]
    assert not model.fit(x, inputs=inputs).transition_matrices([0, 1, 2])[:, 1, 0].any()
    assert agreement(model.predict(x, inputs=inputs), np.repeat([0, 1], 50)) == 1


@kinds
def test_inputs_as_users_hold_them(kind):
    model, X, _, inputs = driven(kind, 12)
    expected = model.score(X, [6, 6], inputs=inputs)
    unread = inputs.astype(float)
    unread[[0, 6]] = np.nan
    halves = np.split(inputs, 2)
    for form in (inputs.tolist(), pd.DataFrame(inputs), halves, np.stack(halves), unread):
        assert model.score(np.split(X, 2), inputs=form) == expected
    with pytest.raises(ValueError, match=r"inputs\[0\] has 5 rows, but its sequence has 6"):
        model.score(X, [6, 6], inputs=np.split(inputs, [5]))


@kinds
def test_bad_inputs_are_named_and_leave_the_model_as_it_was(kind):
    _, X, _, inputs = driven(kind, 9000)
    model, bad = hmm.GaussianHMM(2, transitions=kind), inputs.astype(float)
    bad[8765] = np.nan
    for given, message in [
        (bad, r"inputs\[8765"),
        (None, "needs inputs"),
        (inputs[1:], "a row for each of the 9000 frames"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, inputs=given)
    assert not hasattr(model, "transmat_")
    with pytest.raises(ValueError, match="no effect unless transitions"):
        gauss().score(X, inputs=inputs)


def test_logistic_transitions_refuse_stages():
    _, X, _, inputs = driven("logistic", 100)
    with pytest.raises(ValueError, match="n_stages=None"):
        fitted("logistic", X, inputs, n_stages=2)


def test_columns_of_inputs_must_keep_their_order():
    _, X, _, inputs = driven("logistic", 100)
    table = pd.DataFrame(inputs, columns=["price", "rain"])
    with pytest.raises(ValueError, match="inputs has the columns"):
        fitted("logistic", X, table).score(X, inputs=table[["rain", "price"]])
