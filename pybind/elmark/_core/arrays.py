"""Turns what users hold into arrays, or says why it cannot."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.errors import RowError
from elmark._core.tables import columns_of, is_instance, is_series, is_table, missing_in, names_of

Doubles: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.int64]

_DOUBLE = np.dtype(np.float64)
_PLAIN_ITEMS = frozenset((bool, int, float, list, tuple, np.ndarray, np.float64, np.int64))


def real_array(values: object, name: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers, without a copy where it already is one.

    Missing values become NaN. `name` is what error messages call the argument.
    """
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    values = with_nan(values, name)
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not values of type {array.dtype}")
    return array


def with_nan(values: Any, name: str) -> Any:
    """Return a table, series, list or array as an array with NaN for each missing value.

    Anything else, such as a sparse matrix, is returned as it is.
    """
    if isinstance(values, list | tuple):
        if not _PLAIN_ITEMS.issuperset(map(type, values)):
            values = [item if np.isscalar(item) else with_nan(item, name) for item in values]
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} must be a dense array of numbers: {error}") from error
    elif not isinstance(values, np.ndarray):
        if is_table(values):
            return _table_values(values, name)
        if is_series(values):
            return real_array(next(columns_of(values)), name)
        if is_instance(values, "dask.array", "Array"):
            values = values.compute()  # converting it would drop any mask
        elif not hasattr(values, "to_numpy"):  # as pandas' indexes and arrays have
            return values
        values = np.asanyarray(values)
    if values.dtype == object:
        return np.where(missing_in(values), np.nan, np.ma.getdata(values))
    if np.ma.is_masked(values):
        return np.where(values.mask, np.nan, real_array(values.data, name))
    return values


def _table_values(table: Any, name: str) -> NDArray[Any]:
    types = set(table.dtypes) if hasattr(table, "iloc") else {None}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in types):
        return np.asarray(table)  # pandas then gives a view where it can
    columns = []
    for title, column in zip(names_of(table), columns_of(table), strict=True):
        try:
            columns.append(real_array(column, name))
        except ValueError as error:
            raise ValueError(
                f"column {title!r} of {name} must hold real numbers, not values such as "
                f"{_non_number(column)!r}; drop it or encode it"
            ) from error
        if columns[-1].ndim != 1:
            raise ValueError(f"column {title!r} of {name} must hold one number in each row")
    return np.array(columns).T if columns else np.empty((0, 0))


def _non_number(column: NDArray[Any]) -> str:
    """Return the first text that is no number, or else the first value."""
    present = [str(value) for value in column[~missing_in(column)]]
    for text in present:
        try:
            float(text)
        except ValueError:
            return text
    return "".join(present[:1])


def doubles(values: Any, name: str) -> Doubles:
    """Return parameters as a C-ordered array of float64."""
    if type(values) is np.ndarray and values.dtype == _DOUBLE and values.flags.carray:
        return values
    array = np.asarray(real_array(values, name), dtype=np.float64, order="C")
    return array if array.flags.aligned else array.copy()


def position(name: str, index: Any) -> str:
    """Return an element's name as it is written in Python, such as ``X[3, 0]``."""
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


def error_at(name: str, index: Any, complaint: str) -> ValueError:
    """Return the error "X[3, 0] complaint", which holds its row as data."""
    if not len(index):
        return ValueError(f"{name} {complaint}")
    return RowError(name, int(index[0]), f"{position(name, ('{row}', *index[1:]))} {complaint}")


def require_finite(array: NDArray[Any], name: str) -> None:
    """Raise a ValueError that names the first NaN or infinity, if there is one."""
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), array.shape)
        raise error_at(name, index, f"is {array[index]}; it must be finite")
