"""The estimators' training samples, wherever they lie."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from elmark._data.rows import Rows, Total, summed
from elmark.elm._checks import Array, as_weights


class Batch(NamedTuple):
    """Samples in memory, with real targets. `counts` says how many each row stands for."""

    X: Array
    T: Array
    weights: Array
    counts: Array


def sample_counts(sample_weight: Array | None, samples: int) -> Array:
    """Return how many samples each row of a block stands for."""
    if sample_weight is None:
        return np.ones(samples)
    return as_weights(sample_weight, "sample_weight", samples)


class Samples(NamedTuple):
    """Rows as the user gave them. `encode` turns y and counts into targets and weights."""

    X: Rows
    y: Rows
    sample_weight: Rows | None
    encode: Callable[[Array, Array], tuple[Array, Array]]

    def summed(
        self,
        extend: Callable[[Total | None, Batch, range], Total],
        merge: Callable[[Total, Total], Total],
    ) -> Total:
        """Add up ``extend(total or None, batch, its rows)``; see `elmark._data.rows.summed`."""
        encode = self.encode  # the functions below travel, and the rows must not go with them

        def add(total: Any, X: Array, y: Array, weights: Array | None, rows: range) -> Total:
            counts = sample_counts(weights, len(X))
            return extend(total, Batch(X, *encode(y, counts), counts), rows)

        arrays = (self.X, self.y, self.sample_weight, range(len(self.X)))
        return summed(lambda *blocks: add(None, *blocks), merge, arrays, extend=add)

    def summary(
        self, summarise: Callable[[Batch], Total], merge: Callable[[Total, Total], Total]
    ) -> Total:
        """Merge the summaries of all batches."""

        def extend(total: Total | None, batch: Batch, _: range) -> Total:
            return summarise(batch) if total is None else merge(total, summarise(batch))

        return self.summed(extend, merge)


class Draw(NamedTuple):
    """Up to `size` samples of positive weight, the same however the rows are divided.

    Each row's number gives it a ticket, and the lowest tickets win. They are scrambled, as periodic
    labels could match a stride.
    """

    size: int
    tickets: Array
    batch: Batch

    @classmethod
    def of(cls, size: int, batch: Batch, rows: range) -> "Draw":
        """Draw from a batch."""
        eligible = np.flatnonzero(batch.weights) if size else np.empty(0, np.intp)
        tickets = (eligible + rows.start).astype(np.uint64)
        for shift in (32, 29):
            tickets *= np.uint64(0x9E3779B97F4A7C15)
            tickets ^= tickets >> np.uint64(shift)
        winners = _lowest(tickets, size)
        return cls(size, tickets[winners], Batch(*(array[eligible[winners]] for array in batch)))

    def merged(self, other: "Draw") -> "Draw":
        """Draw from the rows of both."""
        tickets = np.concatenate([self.tickets, other.tickets])
        winners = _lowest(tickets, self.size)
        both = map(np.concatenate, zip(self.batch, other.batch, strict=True))
        return Draw(self.size, tickets[winners], Batch(*(array[winners] for array in both)))


def _lowest(tickets: Array, count: int) -> Array:
    """Return the positions of the lowest tickets, in rising order."""
    if len(tickets) <= count:
        return np.arange(len(tickets))
    return np.sort(tickets.argpartition(count)[:count])
