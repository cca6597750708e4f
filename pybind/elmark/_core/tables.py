"""Takes the values out of data frames and series, and says which values are missing.

This is the one rule: None, NaN, NaT, pandas' NA, a masked entry and a null are missing.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CAN_BE_NAN = (float, np.floating, np.datetime64, np.timedelta64)
_NEVER_MISSING = frozenset((bool, int, str))


def is_instance(value: object, module: str, name: str) -> bool:
    """Tell without importing the module, which has been imported if `value` is its."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_missing(value: Any) -> bool:
    """Tell whether a single value is a mark for none."""
    if isinstance(value, _CAN_BE_NAN):
        return bool(value != value)
    if value is None or value is np.ma.masked:
        return True
    if is_instance(value, "pyarrow", "Scalar"):
        return not value.is_valid
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def missing_in(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where an array of any dtype is missing."""
    values, mask = np.ma.getdata(array), np.ma.getmaskarray(array)
    if values.dtype.kind in "fmM":
        return np.asarray(mask | (values != values))
    if values.dtype.kind == "T" and hasattr(values.dtype, "na_object"):
        values = values.astype(object)
    if values.dtype != object or _NEVER_MISSING.issuperset(map(type, values.flat)):
        return mask
    marks = np.fromiter(map(is_missing, values.flat), bool, values.size)
    return np.asarray(mask | marks.reshape(mask.shape))


def is_table(value: object) -> bool:
    """Tell whether `value` is a data frame, of pandas, polars, pyarrow or the like."""
    return hasattr(type(value), "columns") and not isinstance(value, np.ndarray)


def is_series(value: object) -> bool:
    """Tell whether `value` is one column of such a library."""
    if type(value) is np.ndarray:
        return False
    kinds = ("pandas", "Series"), ("polars", "Series"), ("dask.dataframe", "Series")
    arrow = ("pyarrow", "ChunkedArray"), ("pyarrow", "Array")
    return any(is_instance(value, *kind) for kind in (*kinds, *arrow))


def names_of(table: Any) -> list[Any]:
    """Return the names of a data frame's columns. Those of pandas need not be text or distinct."""
    return list(table.columns if hasattr(table, "iloc") else _wrapped(table).collect_schema())


def columns_of(values: Any) -> Iterator[NDArray[Any]]:
    """Yield each column of a data frame, or a series, masked where it is null.

    A lazy one is computed.
    """
    if hasattr(values, "dask"):
        values = values.compute()
    if is_table(values) and hasattr(values, "iloc"):
        values = values.set_axis(range(values.shape[1]), axis=1)  # narwhals needs distinct names
    table = _wrapped(values)
    table = table.collect() if hasattr(table, "collect") else table
    for column in table.iter_columns() if is_table(values) else [table]:
        if not column.null_count():
            yield column.to_numpy()
            continue
        # Without their nulls, integers and categories keep their type.
        is_null, present = column.is_null().to_numpy(), column.drop_nulls().to_numpy()
        array = np.zeros(len(column), present.dtype)
        array[~is_null] = present
        yield np.ma.masked_array(array, is_null)


def _wrapped(values: Any) -> Any:
    import narwhals.stable.v2 as narwhals  # only those who bring a table pay for the import

    if is_instance(values, "pyarrow", "Array"):
        values = sys.modules["pyarrow"].chunked_array([values])
    elif is_instance(values, "pyarrow", "RecordBatch"):
        values = sys.modules["pyarrow"].table(values)
    return narwhals.from_native(values, allow_series=True)
