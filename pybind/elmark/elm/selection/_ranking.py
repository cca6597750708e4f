"""Ranks neurons by multiresponse sparse regression (Similä and Tikka 2005).

The fit moves towards the least-squares fit of the neurons chosen so far, until another neuron is as
correlated with the residual as they are, summed over the outputs. That neuron is next. With one
output this is least-angle regression. Only the sums are needed, not the samples.
"""

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark.elm._checks import Array, Precision
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._least_squares import noise_level
from elmark.elm.solvers._native_algebra import subtract_gram

_PENDING_COLUMNS = 128


class _GrowingFactor:
    """The Cholesky factor of a Gram matrix, a column at a time in any order."""

    def __init__(self, hh: Array) -> None:
        self._rest = hh  # less the columns that are no longer pending
        self._pending = np.empty((_PENDING_COLUMNS, len(hh)))
        self._count = 0

    def add(self, j: int, least_pivot: float) -> Array | None:
        """Return the column of neuron j, or None if those so far already span that neuron."""
        if self._count == _PENDING_COLUMNS:
            subtract_gram(self._rest, self._pending)
            self._count = 0
        pending = self._pending[: self._count]
        column = np.concatenate([self._rest[j, :j], self._rest[j:, j]]) - pending[:, j] @ pending
        if column[j] <= least_pivot:
            return None
        self._pending[self._count] = column = column / np.sqrt(column[j])
        self._count += 1
        return np.asarray(column)


def sparse_regression_order(sums: Gram, count: int, precision: Precision) -> Array:
    """Return the first `count` neurons to enter, each scaled to unit length."""
    lengths = np.sqrt(np.maximum(sums.hh.diagonal(), 0))
    scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-125)
    factor = _GrowingFactor(sums.hh * scale * scale[:, None])
    least_pivot = noise_level(precision, len(scale))
    # Correlations with the residual: of the present fit, and of the least-squares one.
    present = sums.th * scale
    goal = present.copy()
    waiting = np.ones(len(scale))
    order: list[int] = []
    spanned: list[int] = []
    with one_blas_thread():
        while len(order) < count and waiting.any():
            strengths = np.abs(present).sum(axis=0)
            j = int(np.where(waiting, strengths, -1).argmax())
            column = factor.add(j, least_pivot)
            if column is not None:
                goal -= goal[:, j, None] / column[j] * column
            (spanned if column is None else order).append(j)
            waiting[j] = 0
            if column is not None:
                level = strengths[j]
            elif not order:
                continue
            present *= waiting
            goal *= waiting
            remaining = _remaining_step(present, goal, level)
            present = goal + remaining * (present - goal)
            level *= remaining
    return np.array((order + spanned)[:count])


def _remaining_step(present: Array, goal: Array, level: float) -> float:
    """Return the share of the way to `goal` that is left when a waiting neuron catches up.

    With a share u left, the chosen neurons have the strength ``u * level``. The lead of the
    strongest waiting one is convex and piecewise linear in u, so Newton's method ends on its root.
    """
    change = present - goal
    remaining, correlations = 0.0, goal
    while True:
        j = np.abs(correlations).sum(axis=0).argmax()
        signs = np.sign(correlations[:, j])
        slope = level - signs @ change[:, j]
        root = signs @ goal[:, j] / slope if slope > 0 else 1.0
        if not remaining < root < 1:
            return 1.0 if root >= 1 else remaining
        remaining = float(root)
        correlations = goal + remaining * change
