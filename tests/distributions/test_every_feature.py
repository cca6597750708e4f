"""One model with a column of every family, through each way of using a model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark import distributions as dist
from elmark import hmm

rng = np.random.default_rng(0)
STATES = rng.integers(2, size=80).repeat(10)
COLUMNS = [
    (dist.StudentT(), STATES + rng.standard_t(4, 800)),
    (dist.LogNormal(), rng.lognormal(STATES / 2)),
    (dist.Gamma(), rng.gamma(2 + STATES)),
    (dist.Gamma(zero_mass=True), rng.gamma(1 + STATES) * (rng.random(800) < 0.8)),
    (dist.Beta(), rng.beta(2 + STATES, 2)),
    (dist.Bernoulli(), rng.binomial(1, 0.3 + 0.3 * STATES)),
    (dist.Poisson(), rng.poisson(2 + STATES)),
    (dist.NegativeBinomial(), rng.negative_binomial(2, 0.3 + 0.2 * STATES)),
    (dist.Normal(), rng.normal(STATES)),
    (dist.VonMises(), rng.vonmises(STATES, 1)),
    (dist.Categorical(), rng.binomial(2, 0.3 + 0.3 * STATES)),
]
FAMILIES = {j: family for j, (family, _) in enumerate(COLUMNS)}
X = np.column_stack([values for _, values in COLUMNS])
X[rng.random(X.shape) < 0.05] = np.nan


def fitted(data, **arguments):
    return hmm.HMM(2, FAMILIES, random_state=0).fit(data, **arguments)


@pytest.fixture(scope="module")
def model():
    return fitted(X)


def test_known_states_give_each_state_its_own_frames():
    means = [np.nanmean(X[state == STATES, 2]) for state in (0, 1)]
    assert_allclose(fitted(X, states=STATES).emissions_[2]["mean"], means)


def test_a_file_gives_the_fit_of_an_array(model, tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        found = fitted(file.create_dataset("x", data=X))
    assert_allclose(found.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_dask_gives_the_fit_of_an_array(model):
    found = fitted(pytest.importorskip("dask.array").from_array(X, (300, -1)))
    assert_allclose(found.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_the_number_of_threads_changes_no_bit(set_threads):
    many, scores = np.tile(X, (20, 1)), []
    for count in (1, 3):
        set_threads(count)
        scores.append(fitted(many).score(many))
    assert scores[0] == scores[1]


def test_a_stream_scores_as_a_whole_sequence(model):
    stream = model.stream()
    for part in np.split(X, [1, 100]):
        stream.push(part)
    assert stream.log_prob == pytest.approx(model.score(X), rel=1e-12)


def test_a_saved_model_gives_the_same_bits(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = elmark.load(tmp_path / "model")
    assert loaded.emissions == FAMILIES
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_distant_forecast_is_the_mean_of_a_long_sample(model):
    frames = np.asarray(model.sample(30_000)[0], float)[:, :9]
    forecast = model.forecast(X, n_steps=200)
    assert_allclose(np.asarray(forecast.mean)[-1, :9], frames.mean(axis=0), 0.05, 0.05)


def test_every_parameter_has_a_standard_error(model):
    summary = model.summary(X)
    is_start = np.char.startswith(np.array(summary.names, str), "start")
    assert np.isfinite(np.asarray(summary.standard_errors)[~is_start]).all()
