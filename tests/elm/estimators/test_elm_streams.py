"""`partial_fit` on streams that drift, with models that are saved along the way."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

import elmark
from elmark import ELMClassifier, ELMRegressor

r = np.random.default_rng


def drifting(t):
    X = np.c_[np.sin(t / 40), np.cos(t / 55)]
    return X, np.sin(3 * X[:, 0]) * X[:, 1]


def streamed(model, X, y, first, step):
    model.fit(X[:first], y[:first])
    for t in range(first, len(y), step):
        model.partial_fit(X[t : t + step], y[t : t + step])
    return model


def test_a_drifting_stream_a_row_at_a_time():
    X, y = drifting(np.arange(600))
    model = ELMRegressor(60, random_state=0)
    for t in range(600):
        model.partial_fit(X[t : t + 1], y[t : t + 1])
    assert model.score(X, y) > 0.95
    assert_allclose(
        model.predict(X), ELMRegressor(60, random_state=0).fit(X, y).predict(X), atol=1e-4
    )


def test_a_drifting_stream_that_is_pickled_after_each_row():
    X, y = drifting(np.arange(600))
    model = ELMRegressor(60, random_state=0)
    for t in range(600):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[t : t + 1], y[t : t + 1])))
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize(("first", "step"), [(10, 10), (30, 600), (200, 20)])
@pytest.mark.parametrize("options", [{}, {"precision": "single"}, {"activation": "rbf_l2"}])
def test_a_drift_after_fit(first, step, options):
    X, y = drifting(np.arange(600))
    model = streamed(ELMRegressor(60, random_state=0, **options), X, y, first, step)
    assert model.score(X, y) > 0.98


def test_a_stream_that_drifts_for_long(tmp_path):
    X, y = drifting(np.arange(60_000) / 100)
    X[:, 0] = np.exp(3 * X[:, 0])
    model, noisy = ELMRegressor(150, random_state=0), y + 0.1 * r(0).normal(size=len(y))
    for rows in np.split(np.arange(len(y)), 30):
        model.partial_fit(X[rows], noisy[rows]).save(tmp_path / "model")
        model = elmark.load(tmp_path / "model")
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
def test_a_table_that_is_sorted_by_a_skewed_feature(kind):
    X, y = make_friedman1(5000, noise=1, random_state=0)
    X[:, 0], y = np.exp(5 * X[:, 0]), y > 14 if kind is ELMClassifier else y
    order, model = X[:4000, 0].argsort(), kind(200, random_state=0)
    whole = model.fit(X[:4000], y[:4000]).score(X[4000:], y[4000:])
    assert streamed(model, X[order], y[order], 400, 400).score(X[4000:], y[4000:]) > whole - 0.04


def test_outliers_are_no_drift():
    X, y = make_friedman1(1400, noise=1, random_state=0)
    model = ELMRegressor(60, random_state=0)
    clean = streamed(model, X[:400], y[:400], 300, 1).score(X[400:], y[400:])
    X[310, 3] = y[320] = y[330] = 9999
    assert streamed(model, X[:400], y[:400], 300, 1).score(X[400:], y[400:]) > clean - 0.03
    assert model.n_outliers_ == 2


def test_a_stuck_sensor_is_no_drift():
    X, y = make_friedman1(2400, noise=1, random_state=0)
    X[1000:1400, 0], model = 9999, ELMRegressor(200, random_state=0)
    whole = model.fit(X[:1400], y[:1400]).score(X[1400:], y[1400:])
    assert streamed(model, X[:1400], y[:1400], 1000, 100).score(X[1400:], y[1400:]) > whole - 0.02


@pytest.mark.parametrize(("step", "lost"), [(1, 12), (50, 0)])
def test_targets_that_move_for_good_are_followed(step, lost):
    X = r(0).normal(size=(300, 2))
    y = X[:, 0] + 1000 * (np.arange(300) >= 100)
    model = streamed(ELMRegressor(20, random_state=0), X, y, 100, step)
    assert model.n_outliers_ <= lost
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_saved_model_holds_no_rows(first, tmp_path):
    X, y = make_friedman1(200, random_state=0)
    model = getattr(ELMRegressor(20), first)(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    model.save(tmp_path / "model")
    for saved in (pickle.dumps(model), (tmp_path / "model").read_bytes()):
        assert not any(value.tobytes() in saved for value in np.c_[X, y].flat)
