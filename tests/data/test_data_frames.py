"""One rule for missing values and one check of column names, in every estimator."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark import hmm
from elmark._core.arrays import real_array

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

Y = np.repeat([0, 1] * 3, 20)
X = np.random.default_rng(0).normal(Y[:, None] * [4, 0, -2] + [0, 9, 3])
NAMES = np.array(["rest", "move"], object)[Y]
MARKS = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), np.ma.masked]
LIBRARIES = pytest.mark.parametrize("table_of", [pd.DataFrame, pl.DataFrame, pa.table])
FITS = {
    "hmm": lambda X, y=None: hmm.GaussianHMM(2, random_state=0).fit(X, states=y),
    "hybrid": lambda X, y=Y: elmark.HybridHMM(elmark.ELMClassifier(9, random_state=0)).fit(X, y),
    "network": lambda X, y=Y: elmark.NeuralNet(3, max_iter=2, random_state=0).fit(X, y),
    "classifier": lambda X, y=Y: elmark.ELMClassifier(9, random_state=0).fit(X, y),
    "regressor": lambda X, y=Y: elmark.ELMRegressor(9, random_state=0).fit(X, y),
}


@pytest.fixture(params=FITS)
def fit(request):
    return FITS[request.param]


def objects(items):
    return np.fromiter(items, object, len(items))


@pytest.mark.parametrize("mark", MARKS, ids=repr)
def test_every_mark_is_nan_in_features(mark):
    items = [1, mark, 3]
    for values in (items, objects(items), pd.Series(objects(items)), [objects(items)]):
        assert_array_equal(real_array(values, "X").ravel(), [1, np.nan, 3])


@pytest.mark.parametrize(
    "table",
    [
        *(
            pd.DataFrame({"a": pd.Series([1, None, 0], dtype=dtype), "b": [4, 5, 6]})
            for dtype in ("category", "Int8", "Float32", "boolean", "int64[pyarrow]", object)
        ),
        pd.DataFrame([[1, 4], [pd.NA, 5], [0, 6]], columns=["a", "a"]),
        pl.DataFrame({"a": [True, None, False], "b": [4, 5, 6]}),
        pl.LazyFrame({"a": pl.Series([1, None, 0]).cast(pl.Decimal(5, 1)), "b": [4, 5, 6]}),
        pa.table({"a": pa.array([1, None, 0]).dictionary_encode(), "b": [4, 5, 6]}),
        pa.record_batch({"a": [1, None, 0], "b": [4, 5, 6]}),
        [np.array([1, 4]), np.ma.array([7, 5], mask=[1, 0]), [0, 6]],
    ],
)
def test_nulls_beside_integers(table):
    model, expected = FITS["hmm"](X[:, :2]), np.array([[1, 4], [np.nan, 5], [0, 6]])
    assert model.score(table) == model.score(expected)


def with_gaps(mark):
    return [mark if row % 7 == 0 else name for row, name in enumerate(NAMES)]


GAPPED = [
    *(form(with_gaps(mark)) for mark in MARKS for form in (list, objects)),
    *(pd.Series(with_gaps(None), dtype=dtype) for dtype in ("string", "category")),
    pd.Categorical(with_gaps(None)),
    pd.DataFrame({"y": with_gaps(None)}),
    pl.Series(with_gaps(None), dtype=pl.Categorical),
    pa.array(with_gaps(None)),
    np.ma.array(NAMES.astype(str), mask=np.arange(len(Y)) % 7 == 0),
]


@pytest.mark.parametrize("y", GAPPED)
def test_a_missing_label_is_unknown_in_a_sequence(y):
    assert list(FITS["hmm"](X, y).state_labels_) == ["move", "rest"]
    assert list(FITS["hybrid"](X, y).classes_) == ["move", "rest"]


@pytest.mark.parametrize("name", ["network", "classifier"])
def test_a_missing_label_is_named_where_each_row_needs_one(name):
    for y in GAPPED:
        with pytest.raises(ValueError, match=r"y\[0(, 0)?\] is missing"):
            FITS[name](X, y)


@LIBRARIES
def test_tables_give_what_arrays_do(table_of, fit):
    table = table_of({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]})
    assert_allclose(fit(table).predict(table), fit(X).predict(X), atol=1e-6)


@LIBRARIES
@pytest.mark.parametrize("values", [["1", "x"], np.array(["2020-01-01", "NaT"], "M8[ns]")])
def test_a_column_without_numbers_is_named(values, table_of, fit):
    with pytest.raises(ValueError, match=r"column 'note' of X .* such as '(x|2020)"):
        fit(table_of({"a": X[:, 0], "note": np.tile(values, 60)}))


@pytest.mark.parametrize(
    "names",
    [
        list("abc"),
        range(3),
        [7, 8, 9],
        ["a", 1, 2.5],
        pd.MultiIndex.from_product([["a"], [1, 2, 3]]),
    ],
)
def test_other_columns_are_refused(names, fit, tmp_path):
    table = pd.DataFrame(X, columns=names)
    fit(table).save(tmp_path / "model")
    model, single = elmark.load(tmp_path / "model"), fit(table.iloc[:, [1]])
    assert_allclose(model.predict(table), model.predict(X))
    for fitted, data in [
        (model, table.iloc[:, ::-1]),
        (model, table.iloc[5, ::-1]),
        (model, [table.iloc[5], table.iloc[6, ::-1]]),
        (single, table.iloc[:, [0]]),
        (single, table.iloc[:, 0]),
    ]:
        with pytest.raises(ValueError, match="X has the columns"):
            fitted.predict(data)


def test_rows_series_and_unnamed_tables_that_agree():
    table = pd.DataFrame(X, columns=list("abc"))
    model, single = FITS["hmm"](table), FITS["hmm"](table["a"])
    assert model.score(table.iloc[5]) == model.score(pd.Series(X[5])) == model.score(X[5:6])
    assert model.score(pd.DataFrame(X)) == model.score(X)
    for row in (table[["a"]].iloc[5], table["a"][5:6], pl.Series(X[5:6, 0])):
        assert single.score(row) == single.score(X[5:6, :1])
    with pytest.raises(ValueError, match="X has the columns"):
        single.score(table["b"])


def test_arrays_need_no_table_library():
    code = "import sys, elmark; elmark.ELM(1, 1); print({'narwhals', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
