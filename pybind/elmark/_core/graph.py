"""A weighted graph prepared in C, and batches of scores for it.

N counts states, B sequences, T frames and C columns of scores; elmark.h defines each result.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from elmark._core.arrays import Doubles, IntArray, Reals, doubles, real_array
from elmark._core.native import (
    NULL,
    check,
    double_pointer,
    element_type,
    integer_pointer,
    lib,
    maker,
    matrix,
    own,
    pointer,
    readable,
)
from elmark._core.runtime import require_memory
from elmark._core.sequences import whole_numbers

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_new_chain, _new_batch = maker("elmark_chain *"), maker("elmark_batch *")
_new_handle = maker("elmark_hmm **")


class GraphCounts(NamedTuple):
    """Each sequence's log Z, and the derivatives of their sum by each log weight and score.

    A derivative is the expected number of times that the paths use that weight.
    """

    log_partition: Doubles
    start: Doubles
    transitions: Doubles
    """(N, N), or one value for each edge, in the order given."""
    end: Doubles
    scores: Reals
    """Shaped like the scores: P(the state at t reads that column), and 0 in the padding."""


def is_time_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Tell whether a (B, T, C) array lies in memory as (T, B, C), as its results then do."""
    return shape[0] > 1 and shape[1] > 1 and strides[1] > strides[0]


class Batch:
    """Scores of shape (T, C), divided by `lengths`, or (B, T, C), padded beyond `lengths`."""

    def __init__(self, scores: object, lengths: object = None) -> None:
        array = real_array(scores, "scores")
        if array.ndim not in (2, 3):
            raise ValueError(
                "scores must have shape (frames, columns) or (sequences, frames, columns), "
                f"not {array.shape}"
            )
        self._lengths = sizes = None if lengths is None else whole_numbers(lengths, "lengths")
        if array.ndim == 2:
            layout, count = lib.ELMARK_PACKED, 1 if sizes is None else len(sizes)
        else:
            swapped, count = is_time_major(array.shape, array.strides), len(array)
            layout = lib.ELMARK_TIME_MAJOR if swapped else lib.ELMARK_BATCH_MAJOR
            if sizes is not None and len(sizes) != count:
                raise ValueError(f"there are {len(sizes)} lengths for {count} sequences")
        self._swapped = layout == lib.ELMARK_TIME_MAJOR
        array = self._swap(array)
        self._shape = shape = array.shape[:-1]
        self.n_sequences, self.n_columns = count, array.shape[-1]
        if array.ndim == 3:
            array = array.reshape(shape[0] * shape[1], self.n_columns)
        self._rows = rows = readable(array)
        self.dtype = _SINGLE if rows.dtype == _SINGLE else _DOUBLE
        self.struct = _new_batch(
            (matrix(rows), layout, count, NULL if sizes is None else integer_pointer(sizes))
        )

    def _swap(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.swapaxes(0, 1) if self._swapped else array

    def output(self, dtype: DTypeLike, *columns: int) -> tuple[NDArray[Any], Any]:
        """Return an array with a row for each frame, and the pointer by which C fills it."""
        array = np.empty((*self._shape, *columns), dtype)
        return self._swap(array), pointer(array)

    def rows_of(self, path: NDArray[Any]) -> IntArray:
        """Return one whole number for each frame, in the order of the scores' rows."""
        return whole_numbers(self._swap(path).ravel(), "the path")


def _indices(values: object, name: str, limit: int) -> IntArray:
    indices = whole_numbers(values, name)
    outside = (indices < 0) | (indices >= limit)
    if outside.any():
        at = outside.argmax()
        raise ValueError(f"{name}[{at}] is {indices[at]}; it must be from 0 to {limit - 1}")
    return indices


class Weights:
    """A graph's log weights, as `trellis.Graph` takes them. Shapes are checked here, values in C.

    Dense arrays of float64 are not copied.
    """

    edge_order: NDArray[np.intp] | None = None
    """For each stored transition, its place among the edges as given."""

    def __init__(
        self, start: object, transitions: object, end: object = None, columns: object = None
    ) -> None:
        self.start = doubles(start, "start")
        if self.start.ndim != 1:
            raise ValueError(f"start must be one-dimensional, not of shape {self.start.shape}")
        n = self.n_states = self.n_columns = len(self.start)
        self.row_starts: IntArray | None = None
        self.targets: NDArray[np.intc] | None = None
        if isinstance(transitions, tuple) and len(transitions) == 3:
            self._sort_edges(*transitions)
        elif hasattr(transitions, "tocsr"):
            raise ValueError(
                "the zeros of a sparse matrix could be weights of 0 or forbidden steps; "
                "give transitions as a tuple (sources, targets, weights)"
            )
        else:
            self.transitions = doubles(transitions, "transitions")
            if self.transitions.shape != (n, n):
                raise ValueError(
                    f"transitions must have shape {n, n} to match start, not "
                    f"{self.transitions.shape}, or be a tuple (sources, targets, weights)"
                )
        self.end = None if end is None else doubles(end, "end")
        self.columns = None
        if columns is not None:
            self.columns = _indices(columns, "columns", lib.ELMARK_MAX_STATES).astype(np.intc)
            self.n_columns = int(self.columns.max(initial=0)) + 1
        for name, values in (("end", self.end), ("columns", self.columns)):
            if values is not None and values.shape != (n,):
                raise ValueError(
                    f"{name} must have shape {(n,)} to match start, not {values.shape}"
                )

    def _sort_edges(self, sources: object, targets: object, weights: object) -> None:
        n = self.n_states
        rows, columns = _indices(sources, "sources", n), _indices(targets, "targets", n)
        values = doubles(weights, "weights")
        if not rows.shape == columns.shape == values.shape:
            raise ValueError(
                "sources, targets and weights must have one value for each edge, not the shapes "
                f"{rows.shape}, {columns.shape} and {values.shape}"
            )
        keys = rows * n + columns
        self.edge_order = order = keys.argsort(kind="stable")
        keys = keys[order]
        if (repeated := keys[1:] == keys[:-1]).any():
            source, target = divmod(int(keys[repeated.argmax()]), n)
            raise ValueError(f"the edge from {source} to {target} is listed more than once")
        self.row_starts = keys.searchsorted(np.arange(n + 1) * n).astype(np.int64)
        self.targets, self.transitions = columns[order].astype(np.intc), values[order]


class GraphEngine:
    """A checked copy of the weights, for scores of one precision and one number of columns."""

    def __init__(self, weights: Weights, dtype: np.dtype[Any], n_columns: int) -> None:
        needed = weights.n_columns
        if n_columns < needed or (n_columns > needed and weights.columns is None):
            raise ValueError(f"scores has {n_columns} columns, but the graph reads {needed}")
        self._weights = weights
        chain = _new_chain(
            {
                "n_states": weights.n_states,
                "startprob": double_pointer(weights.start),
                "transmat": double_pointer(weights.transitions),
                "row_starts": pointer(weights.row_starts),
                "columns": pointer(weights.targets),
                "emitter_of_state": pointer(weights.columns),
                "kind": lib.ELMARK_LOG_WEIGHTS,
                "end": pointer(weights.end),
            }
        )
        emissions, handle = [(lib.ELMARK_LOG_LIKELIHOODS, n_columns)], _new_handle()
        check(lib.elmark_hmm_create(chain, emissions, element_type(dtype), handle))
        self._handle = own(handle[0], lib.elmark_hmm_destroy)

    def _run(self, function: Any, batch: Batch, *outputs: Any) -> Doubles:
        values = np.empty(batch.n_sequences)
        check(function(self._handle, batch.struct, double_pointer(values), *outputs))
        return values

    def log_partition(self, batch: Batch) -> Doubles:
        """Return each sequence's log Z, which may be -inf."""
        return self._run(lib.elmark_graph_log_partition, batch)

    def viterbi(self, batch: Batch) -> tuple[Doubles, IntArray]:
        """Return the weight of each sequence's best path, and the states."""
        path, address = batch.output(np.int64)
        return self._run(lib.elmark_graph_viterbi, batch, address), path

    def posteriors(self, batch: Batch) -> tuple[Doubles, Reals]:
        """Return each sequence's log Z, and P(state at t)."""
        n = self._weights.n_states
        bytes_needed = batch.struct.scores.rows * n * batch.dtype.itemsize
        require_memory(bytes_needed, "a value per frame and state")
        posteriors, address = batch.output(batch.dtype, n)
        return self._run(lib.elmark_graph_posteriors, batch, address), posteriors

    def values(self, batch: Batch, path: NDArray[Any] | None = None) -> Doubles:
        """Return each sequence's log Z, less the weight of its `path` if there is one."""
        if path is None:
            return self.log_partition(batch)
        return self._run(lib.elmark_graph_path_loss, batch, pointer(batch.rows_of(path)), NULL)

    def gradient(
        self, batch: Batch, path: NDArray[Any] | None = None, factors: Doubles | None = None
    ) -> GraphCounts:
        """Return the `values`, and the gradient of their sum, each times its factor."""
        weights = self._weights
        start, end = np.empty(weights.n_states), np.empty(weights.n_states)
        transitions = np.empty(weights.transitions.shape)
        scores, address = batch.output(batch.dtype, batch.n_columns)
        gradient = [(pointer(factors), *map(double_pointer, (start, transitions, end)), address)]
        if path is None:
            values = self._run(lib.elmark_graph_expected_counts, batch, gradient)
        else:
            rows = pointer(batch.rows_of(path))
            values = self._run(lib.elmark_graph_path_loss, batch, rows, gradient)
        if weights.edge_order is not None:
            transitions[weights.edge_order] = transitions.copy()
        return GraphCounts(values, start, transitions, end, scores)
