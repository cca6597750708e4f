"""Turns what users hold into arrays, or says why it cannot."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.int64]

_DOUBLE = np.dtype(np.float64)


def real_array(values: object, name: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers, without a copy where it already is one.

    Masked entries and None become NaN. `name` is what error messages call the argument.
    """
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, np.nan, real_array(values.data, name))
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            # pandas has its own marker for missing values, which only it converts.
            to_numpy = getattr(values, "to_numpy", None) if hasattr(values, "isna") else None
            array = (to_numpy(na_value=np.nan) if to_numpy else array).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not values of type {array.dtype}")
    return array


def doubles(values: Any, name: str) -> Doubles:
    """Return parameters as a C-ordered array of float64."""
    if type(values) is np.ndarray and values.dtype == _DOUBLE and values.flags.carray:
        return values
    array = np.asarray(real_array(values, name), dtype=np.float64, order="C")
    return array if array.flags.aligned else array.copy()


def position(name: str, index: Any) -> str:
    """Return an element's name as it is written in Python, such as ``X[3, 0]``."""
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


def require_finite(array: NDArray[Any], name: str) -> None:
    """Raise a ValueError that names the first NaN or infinity, if there is one."""
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), array.shape)
        raise ValueError(f"{position(name, index)} is {array[index]}; it must be finite")
