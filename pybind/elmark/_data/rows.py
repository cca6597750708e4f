"""Sums and maps over the rows of arrays, whether those are in memory, in a file or in Dask.

Each function takes arrays with equally many rows, among which None and ranges may stand, and calls
what it is given on blocks that are in memory. Arrays that are all in memory are one block.
"""

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from elmark._core.arrays import real_array
from elmark._core.errors import rows_numbered
from elmark._core.tables import is_instance
from elmark._data import stored
from elmark._data.stored import Stored

Rows: TypeAlias = Any
"""An ndarray, a `Stored` or a Dask array."""
Steps: TypeAlias = Callable[[int, int], Iterable[slice]]
Total = TypeVar("Total")

_PLAIN_TYPES = frozenset((np.ndarray, type(None), range))
_FILE_ARRAYS = (("h5py", "Dataset"), ("tables", "Leaf"))


def is_dask(value: object) -> bool:
    """Tell whether `value` is a Dask array."""
    return type(value) is not np.ndarray and is_instance(value, "dask.array", "Array")


def is_large(value: object) -> bool:
    """Tell whether `value` is an array that is not in memory, and whose rows have one shape."""
    if type(value) in _PLAIN_TYPES:
        return False
    if any(is_instance(value, *kind) for kind in _FILE_ARRAYS):
        return not _is_ragged(value)
    return isinstance(value, Stored) or is_dask(value)


def _is_ragged(dataset: Any) -> bool:
    """Tell whether each item is an array of its own length, which h5py notes on the dtype."""
    if is_instance(dataset, "tables", "VLArray"):
        return True
    return isinstance((dataset.dtype.metadata or {}).get("vlen"), np.dtype)


def unpacked(values: Any) -> Any:
    """Return a list of the items, if `values` is an array whose items are arrays."""
    if is_instance(values, "tables", "VLArray"):
        with stored.turn_of(values):
            return values.read()
    if getattr(values, "ndim", None) != 1 or getattr(values, "dtype", None) != np.object_:
        return values
    values = values.compute() if hasattr(values, "dask") else values
    first = next(iter(values), 0)
    return list(values) if isinstance(first, list | tuple) or np.ndim(first) else values


def any_large(arrays: Sequence[object]) -> bool:
    """Tell whether any of `arrays` is not in memory."""
    return not _PLAIN_TYPES.issuperset(map(type, arrays)) and any(map(is_large, arrays))


def large_rows(values: Any) -> Rows:
    """Return what `is_large` as `Rows` whose number is known."""
    if not is_dask(values):
        return values if isinstance(values, Stored) else Stored.of(values)
    if hasattr(values, "expr"):
        raise ValueError(
            "Dask arrays made with the experimental setting array.query-planning are not "
            "supported; turn it off before dask.array is imported"
        )
    return values.copy().compute_chunk_sizes() if math.isnan(values.size) else values


def real_rows(values: object, name: str) -> Rows:
    """Do what `real_array` does, but leave an array that is not in memory where it is."""
    if not is_large(values):
        return real_array(values, name)
    rows = large_rows(values)
    if rows.dtype != object:
        real_array(np.empty(0, rows.dtype), name)
    if is_dask(rows):
        # Any chunk may be masked, whatever the array says of itself, so all need room for NaN.
        dtype = np.float64 if rows.dtype == object else np.result_type(rows.dtype, np.float32)
        meta = np.empty((0,) * rows.ndim, dtype)
        return rows.map_blocks(_real_chunk, name, dtype, meta=meta)
    if rows.dtype == object:
        return derived(partial(real_array, name=name), [rows], rows.shape[1:], np.float64)
    return rows


def _real_chunk(chunk: Any, name: str, dtype: DTypeLike) -> Any:
    return np.asarray(real_array(chunk, name), dtype)


def reshaped(rows: Rows, row_shape: tuple[int, ...]) -> Rows:
    """Return the same rows, each in another shape."""
    return derived(lambda some: some.reshape(len(some), *row_shape), [rows], row_shape, rows.dtype)


def concatenated(parts: Sequence[Rows]) -> Rows:
    """Return the rows of one part after another."""
    if any(map(is_dask, parts)):
        return sys.modules["dask.array"].concatenate(parts)
    bounds = [0, *itertools.accumulate(map(len, parts))]
    dtype = np.result_type(*{part.dtype for part in parts})
    return stored.joined(
        lambda i, rows: np.asarray(parts[i][rows]), bounds, parts[0].shape[1:], dtype
    )


def flattened(rows: Rows) -> Rows:
    """Return what `large_rows` gave, with its first two axes made into one."""
    count, length, *row_shape = rows.shape
    if is_dask(rows):
        return rows.reshape(count * length, *row_shape)
    if stored.block_rows([rows]) == 1:
        bounds = range(0, count * length + 1, length)
        return stored.joined(lambda *at: rows.source[at], bounds, tuple(row_shape), rows.dtype)

    def fetch(i: int, some: slice) -> Any:
        first, last = some.start // length, -(-some.stop // length)
        values = np.asarray(rows[i * step + first : i * step + last]).reshape(-1, *row_shape)
        return values[some.start - first * length : some.stop - first * length : some.step]

    step = stored.block_rows([rows])  # short items are read many at a time
    starts = [*range(0, count * length, step * length or 1), count * length]
    return stored.joined(fetch, starts, tuple(row_shape), rows.dtype)


def taken(rows: Rows, indices: Any) -> Any:
    """Return ``rows[indices]`` in memory, for indices that mostly come in runs."""
    if not is_large(rows):
        # `take` is several times as fast on short rows, but would first copy a strided array.
        return rows.take(indices, 0) if rows.flags.c_contiguous else rows[indices]
    wanted, places = np.unique(indices, return_inverse=True)
    places = places.reshape(np.shape(indices))
    if is_dask(rows):
        from elmark._data import dask_graphs

        return dask_graphs.taken(rows, wanted)[places]
    runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
    return np.concatenate([np.asarray(rows[run[0] : run[-1] + 1]) for run in runs])[places]


def block_bounds(arrays: Sequence[Rows], result_bytes: int = 0) -> list[int]:
    """Return the row at which each block starts, and last the number of rows."""
    if any(map(is_dask, arrays)):
        from elmark._data import dask_graphs

        return dask_graphs.row_bounds(arrays)
    count = len(arrays[0])
    return [*range(0, count, stored.block_rows(arrays, result_bytes)), count]


def rows_at_once(rows: Rows) -> int:
    """Return how many rows to fetch into this process, so that few are computed twice."""
    if not is_large(rows):
        return len(rows) or 1
    return int(max(stored.block_rows([rows]), rows.chunksize[0] if is_dask(rows) else 0))


def even_steps(count: int, size: int) -> Iterator[slice]:
    """Yield slices of `size` rows that cover `count`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def blocks(
    arrays: Sequence[Rows], result_bytes: int = 0, steps: Steps = even_steps
) -> "closing[Any]":
    """Return a context with an iterator of (rows, their blocks), which reads one step ahead."""
    slices = steps(len(arrays[0]), stored.block_rows(arrays, result_bytes))
    return closing(stored.ahead(partial(stored.read, arrays), slices))


def summed(
    summarise: Callable[..., Total],
    merge: Callable[[Total, Total], Total],
    arrays: Sequence[Rows],
    *,
    extend: Callable[..., Total] | None = None,
    result_bytes: int = 0,
    steps: Steps = even_steps,
) -> Total:
    """Return what ``summarise(*arrays)`` would.

    `merge` joins two summaries and changes neither, as Dask may use one again. Where one process
    reads all blocks, ``extend(total, *blocks)`` takes its place if given, and may change `total`.
    """
    if not any_large(arrays):
        return summarise(*arrays)
    if not len(arrays[0]):
        return summarise(*(None if a is None else np.asarray(a) for a in arrays))
    if any(map(is_dask, arrays)):
        from elmark._data import dask_graphs

        total: Total = dask_graphs.summed(summarise, merge, arrays)
        return total
    totals: list[Total] = []
    numbers = stored.numbers_of(arrays[0])
    with blocks(arrays, result_bytes, steps) as parts:
        for rows, part in parts:
            with rows_numbered(numbers[rows]):
                if not totals:
                    totals.append(summarise(*part))
                elif extend:
                    totals[0] = extend(totals[0], *part)
                else:
                    totals[0] = merge(totals[0], summarise(*part))
    return totals[0]


def derived(
    function: Callable[..., Any],
    arrays: Sequence[Rows],
    row_shape: tuple[int, ...],
    dtype: DTypeLike,
) -> Rows:
    """Return the rows that `function` makes of those of `arrays`, in memory only if they are."""
    if not any_large(arrays):
        return function(*arrays)
    if not any(map(is_dask, arrays)):
        return stored.derived(function, arrays, row_shape, np.dtype(dtype))
    from elmark._data import dask_graphs

    return dask_graphs.derived(function, arrays, row_shape, np.dtype(dtype))


def mapped(
    function: Callable[..., Any],
    rows: Rows,
    row_shape: tuple[int, ...],
    dtype: DTypeLike,
    *,
    out: Any = None,
    result_bytes: int = 0,
    steps: Steps = even_steps,
) -> Rows:
    """Return ``function(rows)``: lazily for a Dask array, else in memory. Or write it to `out`."""
    if out is None and not isinstance(rows, Stored):
        return derived(function, [rows], row_shape, dtype)
    if is_dask(rows):
        result = derived(function, [rows], row_shape, dtype)
        for some in even_steps(len(rows), rows_at_once(result)):
            out[some] = result[some].compute()
        return out
    out = np.empty((len(rows), *row_shape), dtype) if out is None else out
    result_bytes += math.prod(row_shape) * np.dtype(dtype).itemsize
    with blocks([rows], result_bytes, steps) as parts:
        for some, part in parts:
            with rows_numbered(stored.numbers_of(rows)[some]):
                values = function(*part)
            with stored.turn_of(out):
                out[some] = values
    return out
