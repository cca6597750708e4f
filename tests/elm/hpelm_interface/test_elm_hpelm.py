"""A program written for hpelm gives the same results, and its files open."""

import pickle

import numpy as np
import pytest
from elm_reference import KINDS, classification, regression
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark._core.blas import one_blas_thread
from elmark.elm.selection._ranking import sparse_regression_order
from elmark.elm.solvers._gram import Gram


def trained(library, X, T, kinds, *flags, **options):
    np.random.seed(3)
    model = library.ELM(X.shape[1], T.shape[1], norm=0.01, **options)
    for kind in kinds:
        model.add_neurons(14, kind)
    model.train(X, T, *flags)
    return model


@pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), [*KINDS, "sigm"]])
def test_same_seed_same_outputs(kinds, hpelm, backend, rng):
    X, T = regression(rng)
    ours, theirs = (trained(library, X, T, kinds) for library in (elmark, hpelm))
    assert str(ours) == str(theirs)
    for our_group, their_group in zip(ours.nnet.neurons, theirs.nnet.neurons, strict=True):
        np.testing.assert_equal(tuple(our_group), their_group)
    assert_allclose(ours.project(X), theirs.project(X), atol=1e-14)
    assert_allclose(ours.nnet.get_B(), theirs.nnet.get_B(), atol=1e-8)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert_allclose(ours.nnet.get_corr()[0], theirs.nnet.get_corr()[0], atol=1e-11)


@pytest.mark.parametrize("flag", ["r", "c", "wc", "ml"])
def test_errors_and_confusion(flag, hpelm, rng):
    X, T = classification(rng)
    ours, theirs = (trained(library, X, T, ["tanh"], flag) for library in (elmark, hpelm))
    Y = ours.predict(X)
    assert_allclose(Y, theirs.predict(X), atol=1e-10)
    assert ours.error(T, Y) == pytest.approx(theirs.error(T, Y))
    if flag != "r":
        assert_array_equal(ours.confusion(T, Y), theirs.confusion(T, Y))


def test_takes_hpelms_triangular_sums(hpelm, rng):
    X, T = regression(rng)
    ours, theirs = (trained(library, X, T, ["sigm"]) for library in (elmark, hpelm))
    assert_allclose(ours.nnet.solve_corr(theirs.nnet.HH, theirs.nnet.HT), theirs.nnet.B, atol=1e-8)


@pytest.mark.parametrize("outputs", [1, 4])
def test_ranking_is_multiresponse_sparse_regression(outputs, hpelm, rng):
    H = rng.standard_normal((400, 140)) + rng.standard_normal((400, 1))
    T = H @ rng.standard_normal((140, outputs)) + rng.standard_normal((400, outputs))
    order = sparse_regression_order(Gram(np.tril(H.T @ H), T.T @ H), 140, np.float64)
    with one_blas_thread():
        expected = hpelm.modules.mrsr(H / np.linalg.norm(H, axis=0), T, 140)
    assert_array_equal(order, expected)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("flags", [["wc"], ["LOO"]])
def test_loads_what_hpelm_saves(flags, hpelm, rng, tmp_path):
    X, T = classification(rng)
    theirs = trained(hpelm, X, T, KINDS, *flags)
    theirs.save(str(tmp_path / "model"))
    ours = elmark.ELM(1, 1)
    ours.load(tmp_path / "model")
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)
    assert (ours.classification, ours.norm) == (theirs.classification, 0.01)
    np.testing.assert_equal(ours.wc, theirs.wc)


def hpelm_dict(**changes):
    W = np.asfortranarray(np.arange(6.0).reshape(2, 3)).astype(">f4")
    return {
        **{"inputs": 2, "outputs": 1, "Classification": None, "Weights_WC": None},
        **{"neurons": [(3, "lin", W, np.zeros(3))], "norm": np.float32(1), "Beta": np.ones((3, 1))},
    } | changes


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_pickle_protocols_and_truncations(protocol, tmp_path):
    path, model = tmp_path / "model", elmark.ELM(1, 1)
    whole = pickle.dumps(hpelm_dict(), protocol)
    path.write_bytes(whole)
    model.load(path)
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"no model file|truncated"):
            model.load(path)
    assert model.predict([[1, 1]]) == 15


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_admit_only_arrays_and_plain_values(tmp_path):
    path, witness = tmp_path / "model", tmp_path / "witness"
    for data in [
        pickle.dumps(hpelm_dict(norm=Touch(witness))),
        pickle.dumps(hpelm_dict(Beta=np.array([[1], [2], [None]]))),
        pickle.dumps(hpelm_dict(Beta=np.ones((4, 1)))),
        pickle.dumps(hpelm_dict(neurons=[(500, "lin", np.ones((2, 500)), np.ones(500))] * 999)),
        b"\x80\x04Nr\xff\xff\xff\x7f.",
        b"\x80\x04\x8e" + (1 << 50).to_bytes(8, "little"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"no model file|cannot load"):
            elmark.ELM(1, 1).load(path)
    assert not witness.exists()
