"""The C core against plain formulas, on shapes around every tile, block and slab edge."""

import numpy as np
import pytest
from elm_reference import KINDS, hidden, machine, regression
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark._core import native
from elmark.elm.solvers._native_algebra import NativeAlgebra, view

TOLERANCE = {"double": 1e-13, "single": 2e-5}
precisions = pytest.mark.parametrize("precision", TOLERANCE)


def assert_close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@precisions
@pytest.mark.parametrize(
    ("samples", "inputs", "outputs", "counts"),
    [
        (1, 1, 1, [1]),
        (5, 3, 2, [11, 13, 1, 25, 2, 49]),
        (97, 1030, 4, [0, 50, 0, 0, 3]),
        (203, 130, 1, [0, 0, 2310]),
        (389, 7, 53, [0, 700]),
        (3101, 5, 3, [5, 24, 12, 7, 7, 7]),
    ],
)
def test_sums_and_outputs(samples, inputs, outputs, counts, precision, backend, rng):
    X, T = regression(rng, samples, inputs, outputs)
    X[rng.random(X.shape) < 0.6] = 0
    weights = rng.integers(0, 4, samples) + (np.arange(samples) == 0)
    model = elmark.ELM(inputs, outputs, precision=precision, norm=0, random_state=0)
    for count, kind in zip(counts, KINDS, strict=False):
        if count:
            model.add_neurons(count, kind)
    H, tolerance = hidden(model, X), TOLERANCE[precision]
    assert_close(model.project(X), H, tolerance)

    model.nnet.add_batch(X, T, weights)
    HH, HT = model.nnet.get_corr()
    assert_close(HH, H.T * weights @ H, tolerance)
    assert_close(HT, H.T * weights @ T, tolerance)

    model.nnet.set_B(rng.standard_normal((H.shape[1], outputs)))
    Y = model.predict(X)
    assert Y.dtype == model.precision
    assert_close(Y, H @ model.nnet.B, tolerance)
    assert_array_equal(np.vstack([model.predict(X[i : i + 1]) for i in range(samples)[:9]]), Y[:9])


@precisions
@pytest.mark.parametrize("samples", [48, 49, 50, 800])
def test_no_column_drowns_another_in_the_sums(samples, precision, backend, rng):
    X, T = regression(rng, samples, 300, 3)
    X *= 10 ** rng.uniform(-12, 12, 300)
    X[:, :20] *= rng.random((samples, 20)) < 0.02
    X[:, 20], X[:, 21], X[:, 22] = 0, -7, X[:, 23]
    T *= [1e-20, 1, 1e12]
    model = elmark.ELM(300, 3, precision=precision, norm=0)
    model.add_neurons(300, "lin")
    model.add_data(X, T)
    X, T = (array.astype(model.precision).astype(float) for array in (X, T))
    for actual, right in zip(model.nnet.get_corr(), (X, T), strict=True):
        lengths = np.outer(np.linalg.norm(X, axis=0), np.linalg.norm(right, axis=0))
        assert (abs(actual - X.T @ right) <= 100 * np.finfo(model.precision).eps * lengths).all()
    assert_array_equal(model.nnet.HH[22], model.nnet.HH[23])


@pytest.mark.parametrize("kind", ["sigm", "tanh", "rbf_l2"])
def test_smooth_sorted_samples_leave_an_ill_conditioned_fit_its_digits(kind, backend):
    X = np.linspace(-2, 2, 1000)[:, None]
    model = elmark.ELM(1, 1, random_state=0)
    model.add_neurons(700, kind)
    model.train(X, np.sin(2 * X))
    assert_allclose(model.predict(0.9 * X), np.sin(1.8 * X), rtol=0, atol=2e-6)


def test_many_neurons_that_overflow_are_refused(backend):
    model = elmark.ELM(1, 1)
    model.add_neurons(300, "lin", np.full((1, 300), 1e150), np.zeros(300))
    with pytest.raises(ValueError, match="overflow"):
        model.train(np.full((100, 1), 1e150), np.ones(100))


@precisions
@pytest.mark.parametrize("kind", ["sigm", "tanh", "rbf_l2"])
def test_activations_keep_their_digits_over_the_whole_range(kind, precision, backend):
    model = elmark.ELM(1, 1, precision=precision)
    model.add_neurons(1, kind, [[0 if kind == "rbf_l2" else 1]], [1 if kind == "rbf_l2" else 0])
    sizes = np.concatenate([[0], np.logspace(-30, 14, 500), np.linspace(0, 90, 2000)])
    X = np.concatenate([sizes, -sizes]).astype(model.precision)[:, None]
    exponent = np.minimum(np.abs(X) ** (2 if kind == "rbf_l2" else 1), 800)
    limits, expected = np.finfo(model.precision), hidden(model, X)
    bound = (4 + exponent) * limits.eps * np.abs(expected) + 16 * limits.tiny
    assert (np.abs(model.project(X) - expected) <= bound).all()


@precisions
@pytest.mark.parametrize("bad", [np.nan, -np.inf, 2e150])
def test_a_bad_value_is_found_in_any_lane(bad, precision, backend):
    model = machine(19, 1, precision=precision)
    for row, column in np.ndindex(9, 19):
        X = np.zeros((9, 19))
        X[row, column] = bad
        with pytest.raises(ValueError, match=rf"X\[{row}, {column}\]"):
            model.project(X)


def test_distances_far_from_the_origin(backend, rng):
    X, centres = rng.standard_normal((9, 3)), rng.standard_normal((3, 5))
    near, far = elmark.ELM(3, 1), elmark.ELM(3, 1)
    near.add_neurons(5, "rbf_l2", centres, np.ones(5))
    far.add_neurons(5, "rbf_l2", centres + 1e8, np.ones(5))
    assert_allclose(far.project(X + 1e8), near.project(X), atol=1e-7)


def test_single_precision_keeps_long_sums(accelerator, rng):
    X, T = regression(rng, 400_000, 2, 1)
    model = machine(2, 1, 6, precision="single", accelerator=accelerator, batch=10**6)
    model.add_data(X, T)
    H = hidden(model, X)
    assert_allclose(model.nnet.HH, H.T @ H, rtol=3e-7)


@pytest.mark.parametrize("size", [1, 7, 24, 240, 241, 531])
def test_cholesky_and_substitution(size, backend, rng):
    rows = rng.standard_normal((2 * size + 3, size))
    gram, algebra = rows.T @ rows, NativeAlgebra()
    factor, expected = algebra.cholesky(np.tril(gram)), np.linalg.cholesky(gram)
    assert_close(np.tril(factor), expected, 1e-12)
    assert_close(algebra.substitute(factor, rows) @ expected.T, rows, 1e-12)
    for count in (1, 3, 9, 30, 100):
        assert_close(algebra.solve(factor, rows[:count]) @ gram, rows[:count], 1e-12)
    gram[-1, -1] = 0
    assert algebra.cholesky(gram) is None


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        lambda X: np.ma.masked_array(X),
        lambda X: X.tolist(),
        lambda X: pytest.importorskip("pandas").DataFrame(X),
        *(lambda X, t=t: X.astype(t) for t in (">f8", "f4", "f2", "u1", "i8", "?", "O")),
    ],
)
def test_arrays_as_users_hold_them(form, accelerator, rng):
    X, T = rng.integers(0, 2, (60, 9)).astype(float), rng.integers(0, 2, (60, 2)).astype(float)
    clean, held = (machine(9, 2, accelerator=accelerator) for _ in range(2))
    clean.train(X, T, "LOO")
    held.train(form(X), form(T), "LOO")
    assert_allclose(
        held.predict(form(X)), clean.predict(X), atol=1e-9 if accelerator else 0, rtol=0
    )


def test_c_functions_refuse_bad_arguments():
    lib, new, pointer = native.lib, native.new, native.pointer
    X, hh = np.ones((4, 2)), np.zeros((2, 2))
    handle, sums = new("elmark_elm **"), new("elmark_sums *", (pointer(hh), 2, native.NULL))

    def create(kind=lib.ELMARK_RBF_L1, W=hh, bias=1.0, precision=lib.ELMARK_FLOAT64):
        biases = pointer(np.full(2, bias))
        group = new("elmark_neurons *", (kind, native.matrix(W), biases))
        return lib.elmark_elm_create(precision, group, 1, native.NULL, native.NULL, handle)

    def with_inputs(*fields):
        group = new("elmark_neurons *", (lib.ELMARK_LIN, native.matrix(hh), pointer(hh)))
        inputs = new("elmark_input[]", [fields] * 2)
        return lib.elmark_elm_create_with_inputs(0, group, 1, inputs, 3, handle)

    def update(H=X, weights=None):
        return lib.elmark_gram_update(0, 1, view(H), native.NULL, pointer(weights), sums)

    for call, message in [
        (lambda: create(kind=7), "kind"),
        (lambda: with_inputs(3, 0, 1, 0, 0, 0, 1), "a column that X lacks"),
        (lambda: with_inputs(2, 1, 0, 0, 0, 0, 1), r"inputs\[0\] is out of range"),
        (lambda: create(bias=0.0), r"biases\[0\]"),
        (lambda: create(W=np.diag([1, np.nan])), r"weights\[1, 1\] is NaN"),
        (lambda: create(precision=lib.ELMARK_INT16), "precision"),
        (lambda: update(H=np.ones((4, 3))), "hh_stride"),
        (lambda: update(weights=np.array([1, 1, -1.0, 1])), r"weights\[2\]"),
        (lambda: lib.elmark_elm_project(native.NULL, view(X), pointer(hh)), "NULL"),
    ]:
        with pytest.raises(ValueError, match=message):
            native.check(call())


@pytest.mark.parametrize("task", ["", "c", "wc", "ml"])
@pytest.mark.parametrize(("rows", "outputs"), [(1, 2), (37, 5), (60_001, 3), (3, 2100)])
def test_errors_of_given_outputs(task, rows, outputs, backend, rng):
    T = rng.integers(0, 2, (rows, outputs), dtype=np.int8)  # with ties
    Y = (rng.integers(0, 5, (outputs, rows)) / 4).T
    weights, classes = rng.random(outputs), T.argmax(axis=1)
    is_wrong = classes != Y.argmax(axis=1)
    rates = [is_wrong[classes == c].mean() if c in classes else 0 for c in range(outputs)]
    expected = {
        "": np.mean((T - Y) ** 2),
        "c": is_wrong.mean(),
        "wc": np.average(rates, weights=weights),
        "ml": np.mean((T > 0.5) != (Y > 0.5)),
    }
    model = elmark.ELM(1, outputs, task, weights)
    assert model.error(T, Y) == pytest.approx(expected[task], rel=1e-12)
    Y[-1, -1] = -1e150
    assert np.isfinite(model.error(T, Y))
    for bad in (np.nan, 2e150):
        Y[-1, -1] = bad
        with pytest.raises(ValueError, match=rf"Y\[{rows - 1}, {outputs - 1}\] is"):
            model.error(T, Y)
