"""`ELM` on every solver: its arguments, its solutions, and what it refuses."""

import copy
import pickle
import sys

import numpy as np
import pytest
from elm_reference import KINDS, classification, hidden, machine, regression, ridge
from numpy.testing import assert_allclose, assert_array_equal

import elmark


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-10), ("single", 2e-3)])
@pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), [np.sin], [*KINDS, np.cos]])
def test_training_is_ridge_regression(kinds, precision, tolerance, accelerator, rng):
    X, T = regression(rng)
    model = elmark.ELM(
        4, 2, batch=64, accelerator=accelerator, precision=precision, norm=0.1, random_state=0
    )
    for kind in kinds:
        model.add_neurons(9, kind)
    assert model.train(X, T) is None
    H, Y = hidden(model, X), model.predict(X)
    assert (type(Y), Y.dtype) == (np.ndarray, model.precision)
    assert_allclose(model.project(X), H, atol=tolerance / 100)
    assert_allclose(Y, H @ ridge(H, T, 0.1), atol=tolerance)
    assert model.predict(X[:0]).shape == (0, 2)


def test_many_neurons(accelerator, rng):
    X, T = regression(rng, 900, 30)
    model = machine(30, 2, 600, accelerator=accelerator, norm=0.1)
    model.train(X, T)
    assert_allclose(model.nnet.B, ridge(hidden(model, X), T, 0.1), atol=1e-9)


def by_train(model, X, T):
    model.train(X, T)


def by_batches(model, X, T):
    for rows in np.array_split(np.arange(len(X)), 7):
        model.add_data(X[rows], T[rows])
    model.nnet.solve()


def by_matrices(model, X, T):
    model.add_data(X, T)
    HH, HT = model.nnet.get_corr()
    model.nnet.reset()
    model.nnet.set_corr(HH, HT)
    model.nnet.solve()


def by_solve_corr(model, X, T):
    model.add_data(X, T)
    model.nnet.set_B(model.nnet.solve_corr(*model.nnet.get_corr()))


@pytest.mark.parametrize("route", [by_train, by_batches, by_matrices, by_solve_corr])
class TestRankDeficient:
    @pytest.mark.parametrize("seed", range(4))
    def test_sine(self, seed, route, accelerator):
        x = np.linspace(-1, 1, 500)
        model = machine(1, 1, 40, accelerator=accelerator, random_state=seed)
        route(model, x, np.sin(3 * x))
        assert model.error(np.sin(3 * x), model.predict(x)) < 1e-8

    def test_duplicate_neurons_share_their_weight(self, route, accelerator, rng):
        X, T = regression(rng)
        model = machine(4, 2, 10, accelerator=accelerator, norm=0)
        half = np.linalg.lstsq(hidden(model, X), T)[0] / 2
        model.add_neurons(*model.nnet.neurons[0])
        route(model, X, T)
        assert_allclose(model.nnet.B, np.vstack([half, half]), atol=1e-4)

    def test_more_neurons_than_samples_give_the_least_norm(self, route, accelerator, rng):
        X, T = regression(rng, 30, 8)
        model = machine(8, 2, 300, accelerator=accelerator)
        route(model, X, T)
        assert_allclose(model.predict(X), T, atol=1e-9)
        assert_allclose(model.nnet.B, np.linalg.lstsq(hidden(model, X), T)[0], atol=1e-4)


def test_neurons_of_very_different_scale(accelerator, rng):
    X = rng.standard_normal((50, 4)) * [1e9, 1, 1e-9, 0]
    model = machine(4, 1, 4, "lin", accelerator=accelerator, norm=0)
    model.train(X, X @ [1e-9, 2, 3e9, 0])
    assert_allclose(model.nnet.B[:, 0], [1e-9, 2, 3e9, 0], rtol=1e-9)


def test_constructor_weights_survive_training(accelerator, rng):
    X, T = classification(rng)
    w = np.array([1, 5, 20.0])
    model = machine(4, 3, classification="wc", w=w, norm=0.1, accelerator=accelerator)
    model.train(X, T)
    assert (model.classification, model.wc.tolist()) == ("wc", w.tolist())
    assert_allclose(model.nnet.B, ridge(hidden(model, X), T, 0.1, T @ w), atol=1e-9)


def test_automatic_weights_wait_for_every_class(accelerator, rng):
    X, T = classification(rng)
    order = T.argmax(axis=1).argsort()
    whole, chunked = (
        machine(4, 3, classification="wc", norm=0.1, accelerator=accelerator) for _ in "12"
    )
    whole.train(*classification(rng, shares=(0.1, 0.1, 0.8)))
    whole.train(X, T)
    by_batches(chunked, X[order], T[order])
    assert_allclose([whole.wc, chunked.wc], [len(T) / T.sum(axis=0)] * 2)
    assert_allclose(chunked.nnet.B, whole.nnet.B, atol=1e-9)


def test_training_with_an_absent_class(rng):
    X, T = classification(rng, shares=(0.5, 0, 0.5))
    model = machine(4, 3)
    model.train(X, T, "wc", "LOO")
    assert 0 <= model.error(T, model.predict(X)) < 0.3


def test_data_add_to_those_of_train_until_reset(rng):
    X, T = regression(rng)
    model = machine(4, 2)
    model.train(X[:50], T[:50])
    model.add_data(X[50:], T[50:])
    model.norm = 2
    model.nnet.solve()
    assert_allclose(model.nnet.B, ridge(hidden(model, X), T, 2), atol=1e-12)
    model.nnet.reset()
    assert model.nnet.get_corr() == (None, None)
    with pytest.raises(ValueError, match="no training data"):
        model.nnet.solve()


@pytest.mark.parametrize("precision", ["Single", 32, "32", np.float32, np.dtype("f4")])
def test_lenient_arguments(precision, rng):
    X, T = regression(rng, outputs=1)
    model = elmark.ELM(np.int64(4), np.int8(1), precision=precision, batch=1e3, accelerator="Basic")
    model.add_neurons(np.int32(30), "tanh")
    model.add_neurons(1, "lin", [[1], [0], [0], [0]], [[0]])
    model.train(X.tolist(), T.ravel().tolist(), "loo", "Op", "R", kmax=np.int64(12), batch=50)
    assert (model.precision, model.batch, len(model.error_curve)) == (np.float32, 50, 12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": 0}, "inputs"),
        ({"outputs": 2.5}, "outputs"),
        ({"classification": "x"}, "classification"),
        ({"classification": "wc", "outputs": 1}, "output for each class"),
        ({"w": [1, 2, 3]}, r"w must have the shape \(2,\)"),
        ({"w": [1, -2]}, r"w\[1\] is -2"),
        ({"batch": 0}, "batch"),
        ({"accelerator": "TPU"}, "accelerator"),
        ({"precision": "half"}, "precision"),
        ({"norm": np.nan}, "norm"),
    ],
)
def test_bad_constructor_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        elmark.ELM(**{"inputs": 2, "outputs": 2} | options)


def spoilt(array, value):
    array = array.copy()
    array[150, 1] = value
    return array


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, T: m.train(X, T, "LOOCV"), "unknown flag 'LOOCV'"),
        (lambda m, X, T: m.train(X, T, "OP"), "add V, CV or LOO"),
        (lambda m, X, T: m.train(X, T, "V", "LOO"), "only one"),
        (lambda m, X, T: m.train(X, T, "c", "ml"), "only one"),
        (lambda m, X, T: m.train(X, T, "V", Xv=X), "Tv"),
        (lambda m, X, T: m.train(X, T, "CV", k=2), "at least 3"),
        (lambda m, X, T: m.train(X[:4], T[:4], "CV", k=5), "at least 5"),
        (lambda m, X, T: m.train(X[:0], T[:0]), "0 samples"),
        (lambda m, X, T: m.train(X, T[1:]), "X has 200 and T has 199"),
        (lambda m, X, T: m.train(X[:, 1:], T), r"\(samples, 4\), not \(200, 3\)"),
        (lambda m, X, T: m.train(spoilt(X, np.nan), T, "c"), r"X\[150, 1\] is NaN"),
        (lambda m, X, T: m.train(X, spoilt(T, np.inf), "wc", "LOO"), r"T\[150, 1\] is inf"),
        (lambda m, X, T: m.train(X, T, "V", Xv=X, Tv=spoilt(T, np.nan)), r"Tv\[150, 1\]"),
        (lambda m, X, T: m.add_data(spoilt(X, -np.inf), T), r"X\[150, 1\] is -inf"),
        (lambda m, X, T: m.add_data(X, spoilt(T, 1e200)), r"T\[150, 1\] is 1e\+200"),
        (lambda m, X, T: m.add_data(spoilt(X, 1e149), T), "overflow"),
        (lambda m, X, T: m.add_data(np.ma.masked_equal(spoilt(X, 7), 7), T), r"X\[150, 1\]"),
        (lambda m, X, T: m.add_data(X.astype(str), T), "real numbers"),
        (lambda m, X, T: m.predict(spoilt(X, np.nan)), r"X\[150, 1\] is NaN"),
        (lambda m, X, T: m.error(T, spoilt(T, np.nan)), r"Y\[150, 1\] is NaN"),
        (lambda m, X, T: m.confusion(T, T), "classification"),
        (lambda m, X, T: m.add_neurons(3, "cosine"), "func"),
        (lambda m, X, T: m.add_neurons(3, np.add), "one argument"),
        (lambda m, X, T: m.add_neurons(3, "sigm", np.ones((3, 4))), r"W must .* \(4, 3\)"),
        (lambda m, X, T: m.add_neurons(2, "rbf_l1", B=[1, 0]), r"B\[1\] is 0"),
        (lambda m, X, T: m.nnet.set_B(np.ones((3, 2))), "shape"),
        (lambda m, X, T: m.nnet.solve_corr(np.diag([1, -1]), np.eye(2)), "semi-definite"),
    ],
)
def test_a_refused_call_changes_nothing(call, message, accelerator, rng):
    X, T = regression(rng)
    model = machine(4, 2, accelerator=accelerator, batch=64)
    model.add_neurons(2, "lin")
    model.train(X, T)

    def state():
        return copy.deepcopy((model.nnet.get_corr(), model.nnet.B, model.classification, model.wc))

    before = state()
    with pytest.raises(ValueError, match=message):
        call(model, X, T)
    np.testing.assert_equal(state(), before)


def test_a_ufunc_outside_its_domain_is_refused(accelerator, rng):
    with pytest.raises(ValueError, match="log neurons give NaN"):
        machine(4, 2, kind=np.log, accelerator=accelerator).train(*regression(rng))


def test_calls_out_of_order(rng):
    X, T = regression(rng)
    with pytest.raises(ValueError, match="no neurons"):
        elmark.ELM(4, 2).train(X, T)
    with pytest.raises(ValueError, match="not trained"):
        machine(4, 2).predict(X)
    with pytest.warns(UserWarning, match="kmax has no effect"):
        machine(4, 2).train(X, T, kmax=3)


def test_edits_of_the_network_take_effect(rng):
    X, T = regression(rng)
    model = machine(4, 2)
    model.train(X, T)
    number, _, W, B = model.nnet.neurons[0]
    with pytest.raises(ValueError, match="read-only"):
        W[0] = 0
    model.nnet.neurons[0] = (number, "tanh", 2 * W, B)
    model.nnet.B[0] = 0
    assert_allclose(model.predict(X), np.tanh(X @ (2 * W) + B) @ model.nnet.B, atol=1e-12)


def test_random_state_ignores_the_global_seed(rng):
    X, T = regression(rng)
    results = []
    for seed in (1, 2):
        np.random.seed(seed)
        model = machine(4, 2, 60, random_state=np.random.default_rng(5))
        model.train(X, T, "LOO")
        results.append(model.predict(X))
    assert_array_equal(*results)


def test_pickle_and_files(accelerator, rng, tmp_path):
    X, T = classification(rng)
    model = machine(4, 3, classification="wc", w=[1, 2, 3], accelerator=accelerator, norm=0.5)
    model.add_neurons(5, np.sin)
    model.train(X, T, "LOO")
    Y = model.predict(X)
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.predict(X), Y)
    assert_array_equal(twin.nnet.HH, model.nnet.HH)

    model.save(tmp_path / "model")
    loaded = elmark.load(tmp_path / "model")
    np.testing.assert_equal(
        loaded._values() | {"random_state": 0},
        model._values() | {"accelerator": None, "data": None, "random_state": 0},
    )
    host = elmark.ELM(1, 1, precision="single", batch=7, accelerator=accelerator)
    host.load(tmp_path / "model")
    assert (host.precision, host.batch, host.accelerator) == (np.float32, 7, accelerator)
    assert (host.classification, host.wc.tolist(), host.norm) == ("wc", [1, 2, 3], 0.5)
    assert_allclose(host.predict(X), Y, atol=1e-4)


def test_progress_is_reported_only_after_tprint(capsys, rng):
    X, T = regression(rng)
    machine(4, 2, batch=50).train(X, T, "LOO")
    assert capsys.readouterr() == ("", "")
    machine(4, 2, batch=50, tprint=0).train(X, T, "LOO")
    assert "150/200" in capsys.readouterr().err


def test_gpu_never_falls_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"elmark\[gpu\]"):
        elmark.ELM(1, 1, accelerator="GPU")
