"""``precision="int8"``: exact sums of rounded neurons, through every interface."""

import pickle

import numpy as np
import pytest
from elm_reference import KINDS, hidden, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_friedman1

import elmark


def network(inputs=4, outputs=2, kinds=("sigm", "tanh"), count=70, kind=elmark.ELM, **options):
    model = kind(inputs, outputs, **{"precision": "int8", "random_state": 0} | options)
    for name in kinds:
        model.add_neurons(count, name)
    return model


def test_sums_are_exact_in_any_order(backend, rng):
    X, T = regression(rng, 5003)
    whole, parts = network(norm=0), network(norm=0)
    whole.add_data(X, T)
    for rows in np.split(rng.permutation(5003), [1, 1000]):
        parts.add_data(X[rows], T[rows])
    H = whole.project(X).astype(float)
    assert_array_equal(whole.nnet.HH, H.T @ H)
    assert_array_equal(parts.nnet.HH, H.T @ H)
    assert_allclose(whole.nnet.HT, H.T @ T, atol=1e-2)


def test_only_sigm_and_tanh_are_rounded(accelerator, rng):
    X, T = regression(rng, 900)
    model = network(kinds=[*KINDS, "relu"], count=4, accelerator=accelerator, norm=0)
    H, exact = model.project(X).astype(float), hidden(model, X)
    steps = np.repeat([{"sigm": 256, "tanh": 128}.get(k[1], 0) for k in model.nnet.neurons], 4)
    assert_allclose(H[:, steps == 0], exact[:, steps == 0], rtol=1e-4, atol=1e-5)
    assert_array_equal(H * steps, np.rint(H * steps))
    assert np.abs(H * steps - np.minimum(exact * steps, steps - 1))[:, steps > 0].max() < 0.501
    model.train(X, T)
    assert_allclose(model.nnet.HH, H.T @ H, rtol=1e-4, atol=1e-2)
    assert_allclose(model.predict(X), H @ model.nnet.B, atol=1e-3)


@pytest.mark.parametrize("levels", [1, 3, 3000])
def test_weights(levels, rng):
    X, T = regression(rng, 3000)
    weights = np.r_[rng.integers(0, levels, 2990) + (levels == 1), np.ones(10)] / 4
    weights[:5] += levels == 3
    model = network(norm=0)
    model.nnet.add_batch(X, T, weights)
    H = model.project(X).astype(float)
    assert_allclose(model.nnet.HH, H.T * weights @ H, atol=1e-6 * weights.sum())
    assert_allclose(model.nnet.HT, H.T * weights @ T, atol=1e-6 * weights.sum())


@pytest.mark.parametrize("flags", [("c",), ("wc",), ("c", "LOO", "OP")])
def test_classification_keeps_its_accuracy(flags):
    X, y = load_digits(return_X_y=True)
    errors = []
    for precision in ("double", "int8"):
        model = network(64, 10, ["sigm"], 300, precision=precision)
        model.train(X[::2] / 16, np.eye(10)[y[::2]], *flags)
        errors.append(np.mean(model.predict(X[1::2] / 16).argmax(axis=1) != y[1::2]))
    assert errors[1] < errors[0] + 0.01


def test_files_and_pickles_keep_the_rounding(rng, tmp_path):
    X, T = regression(rng)
    model, path = network(), tmp_path / "model"
    model.train(X, T)
    model.save(path)
    other = elmark.ELM(4, 2)
    other.load(path)
    for loaded in (other, elmark.load(path), pickle.loads(pickle.dumps(model))):
        assert loaded.precision is np.int8
        assert_array_equal(loaded.predict(X), model.predict(X))
    plain = network(precision="double")
    plain.train(X, T)
    plain.save(path)
    model.load(path)
    assert_array_equal(model.predict(X), plain.predict(X))


def test_hdf5_files_and_dask(rng, tmp_path):
    pytest.importorskip("h5py")
    da = pytest.importorskip("dask.array")
    X, T = regression(rng, 1000)
    local, lazy, stored = network(), network(), network(kind=elmark.HPELM)
    local.train(X, T)
    lazy.train(da.from_array(X, 333), da.from_array(T, 333))
    x, t, y = (str(tmp_path / name) for name in "xty")
    elmark.make_hdf5(X, x)
    elmark.make_hdf5(T, t)
    stored.train(x, t)
    stored.predict(x, y)
    for model in (lazy, stored):
        assert_array_equal(model.nnet.HH, local.nnet.HH)
    assert stored.error(t, y) == pytest.approx(local.error(T, local.predict(X)), rel=1e-3)
    sent = pickle.loads(pickle.dumps(local.nnet.layer))  # as a cluster's workers get it
    assert_array_equal(sent.hidden(X), local.project(X))


@pytest.mark.parametrize("kind", [elmark.ELMRegressor, elmark.ELMClassifier])
def test_estimators(kind):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    y = y > 14 if kind is elmark.ELMClassifier else y
    scores = []
    for precision in ("single", "int8"):
        model = kind(300, precision=precision, random_state=0).fit(X[:1000], y[:1000])
        loaded = pickle.loads(pickle.dumps(model))
        assert_array_equal(loaded.predict(X), model.predict(X))
        scores.append(loaded.partial_fit(X[1000:2000], y[1000:2000]).score(X[2000:], y[2000:]))
    assert scores[1] == pytest.approx(scores[0], abs=0.01)
