"""The estimators' training samples, wherever they lie."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from elmark._core.errors import rows_numbered
from elmark._data.rows import Rows, Total, even_steps, summed
from elmark.elm._checks import Array, as_weights, require_in_range

Matrix: TypeAlias = Any
"""An ndarray, or a sparse array in CSR form."""

_BLOCK_VALUES = 1 << 21


class Batch(NamedTuple):
    """Samples in memory. y has real targets, or a column of class indices."""

    X: Matrix
    y: Array
    counts: Array
    """How many samples each row stands for."""

    def taken(self, rows: Array | slice) -> "Batch":
        """Return some of the rows."""
        return Batch(self.X[rows], self.y[rows], self.counts[rows])


class Coding(NamedTuple):
    """Makes targets and weights of a batch: one-hot if there are `class_weights`."""

    class_weights: Array | None = None

    def targets(self, batch: Batch) -> Array:
        """Return a new array, with a column for each output."""
        if self.class_weights is None:
            return batch.y.copy()
        return np.asarray(batch.y == np.arange(len(self.class_weights)), np.float64)

    def weights(self, batch: Batch) -> Array:
        """Return the weight of each row in the fit."""
        if self.class_weights is None:
            return batch.counts
        return np.asarray(batch.counts * self.class_weights[batch.y[:, 0]])


def sample_counts(sample_weight: Array | None, samples: int) -> Array:
    """Return how many samples each row of a block stands for."""
    if sample_weight is None:
        return np.ones(samples)
    return as_weights(sample_weight, "sample_weight", samples)


def dense(X: Matrix) -> Array:
    """Return a matrix as an ndarray."""
    values: Array = X if isinstance(X, np.ndarray) else X.toarray()
    return values


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Yield slices of the rows, each of which has a bounded number of values."""
    return even_steps(rows, _BLOCK_VALUES // width + 1)


def require_valid(X: Matrix) -> None:
    """Raise a ValueError that names the first value which is not finite, or is too large."""
    is_dense = not sparse.issparse(X)
    try:
        require_in_range(np.float64, X=X if is_dense else X.data)
    except ValueError:
        for rows in () if is_dense else blocks(*X.shape):
            with rows_numbered(rows.start):
                require_in_range(np.float64, X=dense(X[rows]))
        raise


class Samples(NamedTuple):
    """Rows as the user gave them. `read` turns a block of y into that of a `Batch`."""

    X: Rows
    y: Rows
    sample_weight: Rows | None
    read: Callable[[Array], Array]

    def summed(
        self,
        extend: Callable[[Total | None, Batch], Total],
        merge: Callable[[Total, Total], Total],
    ) -> Total:
        """Add up ``extend(total or None, batch)``; see `elmark._data.rows.summed`."""
        read = self.read  # the functions below travel, and the rows must not go with them

        def add(total: Any, X: Matrix, y: Array, weights: Array | None) -> Total:
            return extend(total, Batch(X, read(y), sample_counts(weights, len(y))))

        arrays = (self.X, self.y, self.sample_weight)
        return summed(lambda *blocks: add(None, *blocks), merge, arrays, extend=add)

    def summary(
        self, summarise: Callable[[Batch], Total], merge: Callable[[Total, Total], Total]
    ) -> Total:
        """Merge the summaries of all batches."""

        def extend(total: Total | None, batch: Batch) -> Total:
            return summarise(batch) if total is None else merge(total, summarise(batch))

        return self.summed(extend, merge)
