"""Each library numbers its own long text columns, and all must agree."""

import numpy as np
import pytest

from elmark._data import long_table
from elmark._data.long_table import LongTable

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
LEVELS = ["unused", "", "a", "b", "é"]
FORMS = {
    "dict": lambda rows: {"x": np.array(rows, object)},
    "object": lambda rows: pd.DataFrame({"x": rows}, dtype=object),
    "string": lambda rows: pd.DataFrame({"x": rows}, dtype="string"),
    "arrow string": lambda rows: pd.DataFrame({"x": rows}, dtype=pd.ArrowDtype(pa.string())),
    "category": lambda rows: pd.DataFrame({"x": pd.Categorical(rows, LEVELS)}),
    "polars": lambda rows: pl.DataFrame({"x": rows}, {"x": pl.String}),
    "polars categorical": lambda rows: pl.DataFrame({"x": rows}, {"x": pl.Categorical}),
    "polars enum": lambda rows: pl.DataFrame({"x": rows}, {"x": pl.Enum(LEVELS)}),
    "pyarrow": lambda rows: pa.table({"x": pa.chunked_array([rows[:2], rows[2:]], pa.string())}),
    "pyarrow coded": lambda rows: pa.table({"x": pa.array(rows, pa.string()).dictionary_encode()}),
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(autouse=True, params=[0, 100], ids=["as if long", "short"])
def _long_text(request, monkeypatch):
    monkeypatch.setattr(long_table, "_LONG_TEXT", request.param)


@forms
@pytest.mark.parametrize(
    ("rows", "found", "codes"),
    [
        ([None, "b", "é", "b", None, "", "a"], ["b", "é", "", "a"], [-1, 0, 1, 0, -1, 2, 3]),
        ([None, None], [], [-1, -1]),
        ([], [], []),
    ],
)
def test_values_are_numbered_as_they_first_appear(form, rows, found, codes):
    result = LongTable(form(rows)).factorized("x")
    assert (result[0], result[1].tolist()) == (found, codes)


@forms
def test_groups(form):
    table = LongTable(form(["b", "b", "a", "b", "é"]))
    table.group_by("x")
    assert table.group_names == ["b", "a", "é"]
    assert (table.lengths.tolist(), table.order.tolist()) == ([3, 1, 1], [0, 1, 3, 2, 4])
    with pytest.raises(ValueError, match="row 2 of X: column 'x' is missing"):
        LongTable(form(["b", "b", None])).group_by("x")
