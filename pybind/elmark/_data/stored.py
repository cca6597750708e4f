"""Arrays that lie in a file, and their reading in blocks."""

import bisect
import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from elmark._core.errors import rows_numbered
from elmark._core.tables import is_instance
from elmark._data.hdf5 import read_rows, require_sources

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_BYTES = 16 << 20
_LARGEST_BLOCK = 4  # times the usual, to unpack each compressed chunk only once
_pytables_lock = threading.Lock()


@dataclass(frozen=True)
class Stored:
    """Rows that are not in memory. A slice is another `Stored`; ``np.asarray`` reads them."""

    fetch: Callable[[slice], NDArray[Any]]
    rows: range
    """What to ask of `fetch`."""
    numbers: range
    """What error messages call those rows."""
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int = 1
    source: Any = None
    """The array that `of` was given."""

    @classmethod
    def of(cls, source: Any) -> "Stored":
        """Return a view of an array of h5py, PyTables or NumPy."""
        if not source.shape:
            raise ValueError(f"{source} holds a single value or none, and no rows")
        rows, *row_shape = map(int, source.shape)
        chunk = getattr(source, "chunks", None) or getattr(source, "chunkshape", None) or (1,)
        layout = tuple(row_shape), np.dtype(source.dtype), int(chunk[0])
        if is_h5py := is_instance(source, "h5py", "Dataset"):
            require_sources(source)
        fetch = partial(read_rows if is_h5py else _read_in_turn, source)
        return cls(fetch, range(rows), range(rows), *layout, source)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.row_shape)

    @property
    def ndim(self) -> int:
        return 1 + len(self.row_shape)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: slice | tuple[Any, ...]) -> "Stored":
        if isinstance(index, slice):
            return replace(self, rows=self.rows[index], numbers=self.numbers[index])
        within = (slice(None), *index[1:])
        row_shape = np.empty((0, *self.row_shape))[within].shape[1:]
        return derived(lambda rows: rows[within], [self[index[0]]], row_shape, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        rows = self.rows or range(0)
        return np.asarray(self.fetch(slice(rows.start, rows.stop, rows.step)), dtype)


def turn_of(array: Any) -> AbstractContextManager[Any]:
    """Return what to hold while using an array: PyTables, unlike h5py, has no lock of its own."""
    return _pytables_lock if type(array).__module__.startswith("tables.") else nullcontext()


def _read_in_turn(source: Any, rows: Any) -> Any:
    with turn_of(source):
        return source[rows]


def numbers_of(array: Any) -> range:
    """Return what error messages call the rows of an array."""
    return array.numbers if isinstance(array, Stored) else range(len(array))


def read(arrays: Iterable[Any], rows: slice) -> list[Any]:
    """Return some rows of each array, in memory. None stays None, and a range a range."""
    parts = (None if array is None else array[rows] for array in arrays)
    return [part if isinstance(part, range | None) else np.asanyarray(part) for part in parts]


def derived(
    function: Callable[..., NDArray[Any]],
    arrays: Sequence[Any],
    row_shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> Stored:
    """Return rows that `function` makes of those of `arrays` whenever they are read."""
    leader = next(array for array in arrays if isinstance(array, Stored))

    def fetch(rows: slice) -> NDArray[Any]:
        blocks = read(arrays, rows)
        with rows_numbered(leader.numbers[rows]):
            return function(*blocks)

    return Stored(fetch, range(len(leader)), leader.numbers, row_shape, dtype, leader.chunk_rows)


def joined(
    fetch: Callable[[int, slice], NDArray[Any]],
    bounds: Sequence[int],
    row_shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> Stored:
    """Return the rows of several parts, one after another. ``fetch(i, rows)`` reads from part i."""

    def fetch_all(some: slice) -> NDArray[Any]:
        rows = range(bounds[-1])[some]
        result, done = np.empty((len(rows), *row_shape), dtype), 0
        while done < len(rows):
            i = bisect.bisect(bounds, rows[done]) - 1
            end = min(rows.stop, bounds[i + 1])
            piece = fetch(i, slice(rows[done] - bounds[i], end - bounds[i], rows.step))
            result[done : done + len(piece)] = piece
            done += len(piece)
        return result

    return Stored(fetch_all, range(bounds[-1]), range(bounds[-1]), row_shape, dtype)


def block_rows(arrays: Iterable[Any], result_bytes: int = 0) -> int:
    """Return how many rows to take at once, if each also gives `result_bytes`."""
    present = [array for array in arrays if hasattr(array, "dtype")]
    row_bytes = result_bytes + sum(math.prod(a.shape[1:]) * a.dtype.itemsize for a in present)
    rows = max(1, BLOCK_BYTES // max(row_bytes, 8))
    chunk = max((getattr(array, "chunk_rows", 1) for array in present), default=1)
    return max(rows // chunk, 1) * chunk if chunk <= _LARGEST_BLOCK * rows else rows


def ahead(
    load: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[tuple[Item, Result], None, None]:
    """Yield each item with what `load` gives for it, while another thread loads the next."""
    with ThreadPoolExecutor(1, "elmark reader") as reader:
        remaining = iter(items)
        for item in itertools.islice(remaining, 1):
            loaded = load(item)
            for following in remaining:
                future = reader.submit(load, following)
                yield item, loaded
                item, loaded = following, future.result()
            yield item, loaded
