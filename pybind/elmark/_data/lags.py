"""Frames that hold earlier rows of their own sequence, whether in memory, in a file or in Dask."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from elmark._core.arrays import IntArray
from elmark._data.rows import Rows, concatenated, derived, is_large


def with_lags(
    function: Callable[..., Any], rows: Rows, offsets: IntArray, n_lags: int, width: int
) -> Rows:
    """Return the `width` columns of ``function(positions, lagged)``.

    `positions` say how many rows of its sequence precede each row. ``lagged[k]`` holds the rows k
    before, which mean nothing where the position is below k.
    """
    lagged = [rows, *(_shifted(rows, lag) for lag in range(1, n_lags + 1))]
    return derived(partial(_call, function, offsets), [*lagged, range(len(rows))], (width,), float)


def _shifted(rows: Rows, lag: int) -> Rows:
    if lag >= len(rows):
        return rows
    return (concatenated if is_large(rows) else np.concatenate)([rows[:lag], rows[:-lag]])


def _call(function: Callable[..., Any], offsets: IntArray, *arrays: Any) -> Any:
    lagged: Sequence[Any] = arrays[:-1]
    numbers = np.arange(arrays[-1].start, arrays[-1].stop, arrays[-1].step)
    return function(numbers - offsets[offsets.searchsorted(numbers, "right") - 1], lagged)
