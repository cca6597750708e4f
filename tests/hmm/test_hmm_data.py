"""Data in the forms that users hold it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from hmm_models import (
    FAMILIES,
    agreement,
    assert_same_parameters,
    cat,
    gauss,
    random_model,
    two_level,
    unfitted,
)
from memory import peak_bytes

X = np.random.default_rng(0).integers(0, 9, (60, 4)).astype(float)
LENGTHS = [20, 0, 15, 25]
PARTS = np.split(X, np.cumsum(LENGTHS)[:-1])
COLUMNS = list("abcd")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    copy[:] = array
    return copy


FORMS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "rows": list,
    "data frame": lambda X: pd.DataFrame(X, columns=COLUMNS),
    "nullable data frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32"}),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "unmasked": np.ma.array,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in (">f8", ">i2", "f2", "f4", "g", "i1", "u8", "O")
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", ["gaussian-full", "poisson"])
def test_every_form_gives_the_same_fit(family, form):
    plain, other = (unfitted(family, n_states=2, random_state=0, n_iter=3) for _ in range(2))
    assert_same_parameters(plain.fit(X), other.fit(FORMS[form](X)))
    assert plain.score(FORMS[form](X), LENGTHS) == plain.score(X, LENGTHS)


def test_a_memory_map_is_read_in_place(tmp_path):
    x = gauss().sample(1_000_000, 0)[0].astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = hmm.GaussianHMM(2, random_state=0)
    assert peak_bytes(lambda: model.fit(mapped).score(mapped)) < x.nbytes / 2
    assert model.score(mapped) == model.score(x.astype(float))


@pytest.mark.parametrize(
    "sequences",
    [
        PARTS,
        [part.tolist() for part in PARTS],
        [pd.DataFrame(part) for part in PARTS],
        np.array(PARTS, dtype=object),
        pd.Series(PARTS),
    ],
)
def test_a_list_of_sequences(sequences):
    model = random_model("gaussian-diag")
    assert_array_equal(model.score_sequences(sequences), model.score_sequences(X, LENGTHS))
    assert_array_equal(model.predict(sequences), model.predict(X, LENGTHS))


def test_sequences_of_equal_length():
    model = random_model("gaussian-diag")
    assert model.score(X.reshape(3, 20, 4)) == model.score(X, [20] * 3)
    assert gauss().score(list(X.T)) == gauss().score(X.T.ravel(), [60] * 4)
    assert cat().score([[0, 1, 1], [1, 0, 0]]) == cat().score([0, 1, 1, 1, 0, 0], [3, 3])


def test_series_of_different_lengths():
    x = two_level()
    model = hmm.GaussianHMM(2, random_state=0)
    assert_same_parameters(
        model.fit([x[:150], x[150:]]),
        unfitted("gaussian-diag", n_states=2, random_state=0).fit(x, [150, 50]),
    )


def test_sequences_take_no_lengths():
    for sequences in (PARTS, X.reshape(3, 20, 4)):
        with pytest.raises(ValueError, match="omit lengths"):
            random_model("poisson").score(sequences, LENGTHS)


def test_a_single_frame():
    model = random_model("gaussian-diag")
    assert model.score(X[0]) == model.score(X[:1])
    assert gauss().score(1.5) == gauss().score([[1.5]])
    assert hmm.GaussianHMM().fit([[1.0, 2.0]]).means_.tolist() == [[1, 2]]


def test_no_frames():
    assert gauss().score([]) == 0
    assert random_model("poisson").predict_proba(np.empty((0, 4))).shape == (0, 3)
    with pytest.raises(ValueError, match="no frames"):
        gauss().fit([])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros(8), r"8 values.*\(n_samples, 4\)"),
        (np.zeros((4, 9)), "9 columns.*each row is one frame"),
        ([[1, 2, 3, 4], [1, 2, 3]], r"X\[1\] has 3 values"),
        ([np.zeros((2, 4)), np.zeros((2, 3))], r"X\[1\] has 3 columns"),
        ([[1, 2, 3, 4], 5], "mixes"),
        (np.zeros((1, 1, 1, 4)), "must have shape"),
        ([list("abcd")], "real numbers"),
        (np.zeros((2, 4), complex), "real numbers"),
    ],
)
def test_a_wrong_shape_or_type_is_explained(data, message):
    with pytest.raises(ValueError, match=message):
        random_model("gaussian-diag").score(data)


def test_an_ambiguous_list_is_refused_with_both_readings():
    with pytest.raises(ValueError, match=r"4 series or 4 frames.*np\.stack.*lengths"):
        hmm.GaussianHMM(2).fit(list(X.T))


def test_columns_in_another_order_are_refused():
    table = pd.DataFrame(X, columns=COLUMNS)
    model = hmm.GaussianHMM(2, random_state=0).fit(table)
    for data in (table[COLUMNS[::-1]], [table, table[COLUMNS[::-1]]]):
        with pytest.raises(ValueError, match=r"needs \['a', 'b', 'c', 'd'\]"):
            model.score(data)
        with pytest.raises(ValueError, match="columns"):
            hmm.GaussianHMM(2).fit([table, table[COLUMNS[::-1]]])
    assert model.fit(table[["d", "a"]]).n_features == 2


def test_every_mark_of_a_missing_value_means_the_same():
    model, holes = random_model("gaussian-full"), X == 3
    masked = np.ma.array(X.astype(int), mask=holes)
    expected = model.score(np.where(holes, np.nan, X))
    assert expected > model.score(X)
    for data in (
        masked,
        masked.tolist(),
        list(masked),
        [masked],
        pd.DataFrame(X).astype("Int64").mask(holes),
    ):
        assert model.score(data) == expected


def test_a_missing_feature_is_marginalised():
    model, reduced = random_model("gaussian-full"), random_model("gaussian-full")
    reduced.means_, reduced.covars_ = model.means_[:, 1:], model.covars_[:, 1:, 1:]
    assert model.score(X * [np.nan, 1, 1, 1]) == pytest.approx(reduced.score(X[:, 1:]))


@pytest.mark.parametrize("family", FAMILIES)
def test_fitting_with_missing_values(family):
    truth, rng = random_model(family), np.random.default_rng(0)
    data, states = truth.sample(1500, 0)
    data = data.astype(float)
    data[rng.random(len(data)) < 0.1] = np.nan
    if family != "multinomial":
        data[rng.random(data.shape) < 0.1] = np.nan
    model = unfitted(family, random_state=0).fit(data)
    assert np.diff(model.monitor_.history).min() > -1e-8
    assert model.score(data) > truth.score(data)
    assert agreement(model.predict(data), states) > np.mean(truth.predict(data) == states) - 0.05


def test_missing_values_do_not_shrink_a_variance():
    x = np.random.default_rng(0).normal(size=(400, 2))
    x[::2, 0] = np.nan
    model = hmm.GaussianHMM(tol=1e-12).fit(x)
    assert_allclose(model.covars_[0].diagonal(), np.nanvar(x, axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "bad"),
    [
        ("gaussian-diag", np.inf),
        ("poisson", -1),
        ("poisson", 0.5),
        ("categorical", -1),
        ("categorical", np.inf),
    ],
)
def test_a_bad_value_in_long_training_data_is_located(family, bad):
    data = random_model(family).sample(30_000, 0)[0].astype(float)
    data[23_456, 0] = bad
    with pytest.raises(ValueError, match=r"X\[23456"):
        unfitted(family).fit(data)


def test_huge_symbols_are_refused():
    with pytest.raises(ValueError, match="number them from 0"):
        hmm.CategoricalHMM(2).fit([0, 10**12])


def test_sums_are_checked_against_n_trials():
    counts = np.array([[1, 2], [3, 0], [2, 2]])
    with pytest.raises(ValueError, match=r"X\[2\] sums to 4, but n_trials is 3"):
        hmm.MultinomialHMM(n_trials=3).fit(counts)
    assert hmm.MultinomialHMM().fit(counts[:2]).sample(5)[0].sum(axis=1).tolist() == [3] * 5
    with pytest.raises(ValueError, match="set n_trials"):
        hmm.MultinomialHMM().fit(counts).sample()
