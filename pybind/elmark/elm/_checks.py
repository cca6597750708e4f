"""Checks of arguments and data, with messages that say what is wrong and where."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import error_at, real_array
from elmark._data.rows import Rows, real_rows, reshaped, summed

Array: TypeAlias = NDArray[Any]
Precision: TypeAlias = type[np.float32] | type[np.float64]

# As in the C library: sums of products of such values cannot overflow.
LARGEST_VALUE = {np.float32: 1e15, np.float64: 1e150}
_INT8 = ("int8", "8")
_PRECISIONS: dict[str, Precision] = {
    **dict.fromkeys(("single", "32", "float32", *_INT8), np.float32),
    **dict.fromkeys(("double", "64", "float64", "float"), np.float64),
}
_NUMBERS = (float, int, np.integer, np.floating)
_SCANNED_VALUES = 1 << 20


def _precision_name(value: object) -> str:
    return str(getattr(value, "__name__", value)).lower()


def as_precision(value: object) -> Precision:
    """Return the type of the arithmetic that a name, a number of bits or a dtype stands for."""
    if (name := _precision_name(value)) not in _PRECISIONS:
        raise ValueError(f"precision must be 'double', 'single' or 'int8', not {value!r}")
    return _PRECISIONS[name]


def is_int8(precision: object) -> bool:
    """Tell whether a precision rounds sigm and tanh neurons. Its arithmetic is in single."""
    return _precision_name(precision) in _INT8


def as_count(value: Any, name: str, least: int = 1) -> int:
    """Return an integer of at least `least`. A float will do if it is whole, as 1e4 is."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    if (whole or isinstance(value, int | np.integer)) and value >= least:
        return operator.index(int(value))
    raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


def as_nonnegative(value: Any, name: str) -> float:
    """Return a finite number that is not negative."""
    if isinstance(value, _NUMBERS) and 0 <= value < np.inf:
        return float(value)
    raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")


def as_samples(values: object, name: str, columns: int) -> Rows:
    """Return samples as rows, without copying or loading an array. A vector is one column."""
    is_plain = type(values) is np.ndarray and values.dtype.kind == "f"
    array: Rows = values if is_plain else real_rows(values, name)
    if array.ndim == 1 and columns == 1:
        return reshaped(array, (1,))
    if array.ndim != 2 or array.shape[1] != columns:
        raise ValueError(f"{name} must have the shape (samples, {columns}), not {array.shape}")
    return array


def require_samples(array: Rows, name: str, least: int) -> None:
    """Raise a ValueError unless the array has `least` rows or more."""
    if len(array) < least:
        raise ValueError(f"{name} has {len(array)} samples, and needs at least {least}")


def require_same_length(**arrays: Rows) -> None:
    """Raise a ValueError unless the arrays have equally many rows."""
    if len({len(array) for array in arrays.values()}) > 1:
        counts = " and ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"the numbers of samples differ: {counts}")


def as_shape(values: object, name: str, shape: tuple[int, ...]) -> Array:
    """Return an array of that shape. A column will do for a vector, and the reverse."""
    array = real_array(values, name)
    if shape not in (array.shape, (*array.shape, 1)) and array.shape != (*shape, 1):
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array.reshape(shape)


def as_weights(values: object, name: str, count: int) -> Array:
    """Return `count` finite weights, none negative."""
    weights = np.array(as_shape(values, name, (count,)), np.float64)
    require_in_range(np.float64, **{name: weights})
    if (weights < 0).any():
        index = weights.argmin()
        raise error_at(name, (index,), f"is {weights[index]}; it must not be negative")
    return weights


def require_rows_in_range(precision: Precision, /, **arrays: Rows) -> None:
    """Do what `require_in_range` does, wherever the arrays lie."""

    def check(*blocks: Array) -> None:
        require_in_range(precision, **dict(zip(arrays, blocks, strict=True)))

    summed(check, lambda *_: None, list(arrays.values()))


def require_in_range(precision: Precision, /, **arrays: Array) -> None:
    """Raise a ValueError that names the first value which is not finite, or is too large."""
    limit = np.float64(LARGEST_VALUE[precision])
    for name, array in arrays.items():
        if not array.size or -limit <= array.min() <= array.max() <= limit:
            continue
        step = max(1, _SCANNED_VALUES * len(array) // max(array.size, 1))
        for start in range(0, len(array), step):
            in_range = np.abs(array[start : start + step]) <= limit
            if in_range.all():
                continue
            row, *rest = np.unravel_index(in_range.argmin(), in_range.shape)
            index = (start + row, *rest)
            value = array[index]
            rule = f"within ±{limit:g} in {precision.__name__}" if np.isfinite(value) else "finite"
            shown = "NaN" if np.isnan(value) else value
            raise error_at(name, index, f"is {shown}; it must be {rule}") from None
