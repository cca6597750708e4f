"""Task graphs over the chunks of Dask arrays. The chunks stay where they are.

Tasks are pure, and all that they need is in the graph, so Dask repeats those of a lost worker.
"""

import bisect
import itertools
import math
import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from elmark._core import runtime
from elmark._core.blas import OneThread, one_blas_thread
from elmark._core.errors import rows_numbered
from elmark._data.stored import read

_FAN_IN = 4
# Dask runs a task for each core already.
_one_pool_thread = OneThread(lambda: [runtime])


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with _one_pool_thread(), one_blas_thread():
        return function(*arguments)


def _on_rows(function: Callable[..., Any], rows: range, *blocks: Any) -> Any:
    with rows_numbered(rows):
        return function(*blocks)


def _merge_all(merge: Callable[[Any, Any], Any], total: Any, *parts: Any) -> Any:
    for part in parts:
        total = merge(total, part)
    return total


def _joined(*pieces: Any) -> Any:
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)


class Graph:
    """Tasks in the making. Methods that add tasks return references to their results."""

    def __init__(self) -> None:
        self._name = f"elmark-{uuid.uuid4().hex}"
        self._tasks: dict[Any, Any] = {}
        self._arrays: list[Any] = []

    def _key(self, kind: str) -> tuple[str, int]:
        return f"{kind}-{self._name}", len(self._tasks)

    def constant(self, value: object) -> Any:
        """Add a value that travels once to each worker that needs it."""
        key = self._key("model")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Any, *arguments: Any, name: str | None = None) -> Any:
        """Add a call, whose function and arguments may be references."""
        key = self._key(name or function.__name__.strip("_"))
        self._tasks[key] = Task(key, _on_one_thread, function, *arguments)
        return TaskRef(key)

    def blocks(self, array: Any, spans: Sequence[slice]) -> list[Any]:
        """Return some spans of the rows of any array, as arguments for `call`."""
        if not isinstance(array, dask.array.Array):
            return [read([array], span)[0] for span in spans]
        self._arrays.append(array := _in_whole_rows(array))
        bounds, zeros = [0, *itertools.accumulate(array.chunks[0])], [0] * (array.ndim - 1)

        def block(span: slice) -> Any:
            first = min(bisect.bisect(bounds, span.start), len(bounds) - 1) - 1
            pieces = [
                (TaskRef((array.name, i, *zeros)), slice(max(span.start - at, 0), span.stop - at))
                for i in range(first, max(bisect.bisect_left(bounds, span.stop), first + 1))
                for at in [bounds[i]]
            ]
            if len(pieces) == 1:
                return Task(None, operator.getitem, *pieces[0])
            # Cut in tasks of their own, so that the pieces travel and not their chunks.
            return Task(None, _joined, *(self.call(operator.getitem, *piece) for piece in pieces))

        return list(map(block, spans))

    def total(self, merge: Callable[[Any, Any], Any], parts: Sequence[Any]) -> Any:
        """Merge in a tree, whose shape depends on the number of parts alone."""
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [self.call(_merge_all, merge, *group) for group in groups]
        return parts[0]

    def _with_arrays(self, name: str, tasks: dict[Any, Any]) -> Any:
        return HighLevelGraph.from_collections(name, self._tasks | tasks, self._arrays)

    def compute(self, result: Any) -> Any:
        """Run what `result` needs, on the scheduler in force, and return it."""
        graph = self._with_arrays(self._name, {})
        return Delayed(result.key, graph, layer=self._name).compute()

    def number(self, result: Any) -> Any:
        """Return a float as a lazy array of no dimensions."""
        name = f"elmark-{uuid.uuid4().hex}"
        graph = self._with_arrays(name, {(name,): Task((name,), np.float64, result)})
        return dask.array.Array(graph, name, (), meta=np.empty(()))

    def array(
        self,
        blocks: Sequence[Any],
        bounds: Sequence[int],
        row_shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        """Return a lazy array of these blocks of rows."""
        name, zeros = f"elmark-{uuid.uuid4().hex}", [0] * len(row_shape)
        keys = [(name, i, *zeros) for i in range(len(blocks))]
        tasks = {
            key: Task(key, np.asanyarray, part) for key, part in zip(keys, blocks, strict=True)
        }
        chunks = (tuple(np.diff(bounds).tolist()), *((size,) for size in row_shape))
        meta = np.empty((0, *zeros), dtype)
        return dask.array.Array(self._with_arrays(name, tasks), name, chunks, meta=meta)


def _in_whole_rows(array: Any) -> Any:
    """Return an array whose chunks span all columns, and are no larger than before."""
    if array.npartitions == array.numblocks[0]:
        return array
    rows = max(1, math.prod(array.chunksize) // max(1, math.prod(array.shape[1:])))
    return array.rechunk((rows, *array.shape[1:]), method="tasks")


def row_bounds(arrays: Sequence[Any]) -> list[int]:
    """Return where the chunks of the first Dask array start and end, once they hold whole rows."""
    leader = _in_whole_rows(next(array for array in arrays if isinstance(array, dask.array.Array)))
    return [0, *itertools.accumulate(list(filter(None, leader.chunks[0])) or [0])]


def _each_block(
    graph: Graph, function: Callable[..., Any], arrays: Sequence[Any], bounds: Sequence[int]
) -> list[Any]:
    shared, rows = graph.constant(function), itertools.starmap(range, itertools.pairwise(bounds))
    spans = list(itertools.starmap(slice, itertools.pairwise(bounds)))
    blocks = (graph.blocks(array, spans) for array in arrays)
    return [graph.call(_on_rows, shared, *part) for part in zip(rows, *blocks, strict=True)]


def summed(
    summarise: Callable[..., Any], merge: Callable[[Any, Any], Any], arrays: Sequence[Any]
) -> Any:
    """Summarise each chunk where it lies, and return the merged summaries."""
    graph = Graph()
    return graph.compute(
        graph.total(merge, _each_block(graph, summarise, arrays, row_bounds(arrays)))
    )


def derived(
    function: Callable[..., Any],
    arrays: Sequence[Any],
    row_shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> Any:
    """Return the lazy array of what `function` makes of each chunk."""
    graph, bounds = Graph(), row_bounds(arrays)
    return graph.array(_each_block(graph, function, arrays, bounds), bounds, row_shape, dtype)


def taken(array: Any, indices: Any) -> Any:
    """Return the rows at some rising indices. Only the chunks that hold them are computed."""
    graph, bounds = Graph(), row_bounds([array])
    wanted = np.split(indices, indices.searchsorted(bounds[1:-1]))
    spans = [slice(int(rows[0]), int(rows[-1]) + 1) for rows in wanted if len(rows)]
    parts = zip(graph.blocks(array, spans), filter(len, wanted), strict=True)
    pieces = [graph.call(operator.getitem, block, rows - rows[0]) for block, rows in parts]
    return graph.compute(graph.call(_joined, *pieces))
