"""Finds wild targets: values that neither the tail of the others nor the features account for.

A target is suspect if it lies beyond a gap that a Pareto tail would not leave, with the tail's
index from the trimmed Hill estimator (Bhattacharya, Kallitsis and Stoev 2019). Suspects are set
aside while the Gram matrix is summed, and those that other rows predict are then taken back.
"""

from typing import NamedTuple

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark.elm._checks import Array
from elmark.elm.estimators._features import FeatureLayer
from elmark.elm.estimators._samples import Batch, Coding, dense
from elmark.elm.estimators._subsample import Subsample, distinct_rows
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import SILENT
from elmark.elm.solvers._least_squares import factors

_MOST_WILD = 0.05  # of the rows; more are a part of the distribution
_LEAST_TAIL = 10  # values that estimate the index
_LEAST_GAP = 3  # as a ratio of distances from the median
_SURPRISE = 4  # a Pareto tail leaves a gap that counts with the probability exp(-4)
# The shares of a suspect's distance that the ordinary rows, or the other suspects, must predict.
_BY_ORDINARY, _BY_SUSPECTS = 0.5, 0.15


class Screen(NamedTuple):
    """The bounds beyond which each target is suspect, and the number of samples dropped so far."""

    bounds: Array
    """NaN where too few values are known."""
    dropped: float = 0

    @classmethod
    def open(cls, outputs: int) -> "Screen":
        """Return one that suspects nothing."""
        return cls(np.full((2, outputs), np.nan))

    def is_outside(self, y: Array) -> Array:
        """Tell of each value whether it is suspect."""
        return np.asarray((y < self.bounds[0]) | (y > self.bounds[1]))

    def for_rows(self, subsample: Subsample) -> "Screen":
        """Take bounds from new rows, where there are none or where most of the rows have moved."""
        y = subsample.batch.y
        if len(y) <= _LEAST_TAIL:
            return self
        bounds, thinning = self.bounds.copy(), distinct_rows(subsample.hashes) / len(y)
        for j in np.flatnonzero(np.isnan(bounds[0]) | (self.is_outside(y).mean(axis=0) > 0.5)):
            bounds[:, j] = _hull(bounds[:, j], _tail_bounds(y[:, j], thinning))
        return self._replace(bounds=bounds)

    def widened(self, accepted: Array, offset: Array) -> "Screen":
        """Keep the bounds a gap away from accepted targets, so that they follow a drift."""
        reach = _LEAST_GAP * np.abs(accepted - offset).max(axis=0, initial=0)
        low, high = self.bounds
        bounds = [np.minimum(low, offset - reach), np.maximum(high, offset + reach)]
        return self._replace(bounds=np.array(bounds))

    def split(self, batch: Batch) -> tuple[Batch, Subsample | None]:
        """Return the batch with its suspects tamed and weightless, and a subsample of those."""
        is_suspect: Array = self.is_outside(batch.y).sum(axis=1) > 0
        if not is_suspect.any():
            return batch, None
        suspects = Subsample.of(Coding(), batch.taken(np.flatnonzero(is_suspect)))
        return self.without(batch, is_suspect), suspects if suspects.rows else None

    def without(self, batch: Batch, is_dropped: Array) -> Batch:
        """Return the batch with some rows weightless, and their targets within the bounds."""
        tamed = np.fmin(np.fmax(batch.y, self.bounds[0]), self.bounds[1])
        return Batch(
            batch.X, np.where(is_dropped[:, None], tamed, batch.y), batch.counts * ~is_dropped
        )

    def wild_rows(self, suspects: Batch, layer: FeatureLayer, gram: Gram, offset: Array) -> Array:
        """Tell which suspects to drop. `gram` has the sums of the ordinary rows.

        They are left out of a fit of all rows, a tier at a time from the outermost, until the fit
        predicts a tier.
        """
        X, y, counts = suspects
        is_wild, total = np.zeros(len(y), bool), gram.hh[0, 0] + counts.sum()
        if self.dropped and self.dropped + counts.sum() > 2 * _MOST_WILD * total:
            return is_wild  # a stream has moved for good
        X, T = dense(X[:, layer.columns]), y - offset
        hh = layer.extended(SILENT, None, X, T * 0, counts).merged(gram).hh
        ridge = np.median(counts) * (np.arange(len(hh)) > 0)
        factor = next(factors(layer.algebra, hh, ridge, layer.precision)).lower
        q, z = (layer.algebra.substitute(factor, rows) for rows in (layer.hidden(X), gram.th))
        leverages = (np.einsum("ij,ij->i", q, q) * counts)[:, None]
        unit = np.where(np.isnan(self.bounds[0]), np.inf, self.bounds[1] - self.bounds[0])
        excess = T * self.is_outside(y) / unit
        sizes = np.abs(excess).max(axis=1)
        while not is_wild.all():
            largest = sizes[~is_wild].max()
            tier = ~is_wild & (sizes >= largest / _LEAST_GAP)
            known = T * ~is_wild[:, None]
            with one_blas_thread():
                by_ordinary = q[tier] @ z.T
                by_suspects = q[tier] @ (q.T * counts @ known) - (leverages * known)[tier]
            support = by_ordinary / _BY_ORDINARY + by_suspects / _BY_SUSPECTS
            support /= np.maximum(1 - leverages[tier], 1e-9)
            if (counts[tier, None] * excess[tier] / largest * (support - T[tier]) / unit).sum() > 0:
                break
            is_wild |= tier
        return is_wild


def _hull(*bounds: Array) -> Array:
    return np.array([np.fmin.reduce(bounds)[0], np.fmax.reduce(bounds)[1]])


def _tail_bounds(values: Array, thinning: float) -> Array:
    """Return bounds at the innermost gap, or else beyond the tail. One in `thinning` is given."""
    median = np.median(values)
    distances = np.abs(values - median)
    logs = np.log(np.sort(distances[distances > 0])[::-1])
    tail = max(_LEAST_TAIL, int(2 * len(logs) ** 0.5))
    if len(logs) <= tail:
        return np.full(2, np.nan)
    trims = np.arange(min(int(_MOST_WILD * len(logs)) + 2, len(logs) - tail))
    sums = np.cumsum(np.r_[0, logs])
    index = (sums[trims + 1 + tail] - sums[trims + 1]) / tail - logs[trims + tail]
    limits = logs[trims] + np.maximum(index * (_SURPRISE + np.log(thinning)), np.log(_LEAST_GAP))
    trim = np.flatnonzero(np.r_[True, logs[trims[:-1]] > limits[1:]])[-1]
    return np.asarray(median + np.exp(min(limits[trim], 700)) * np.array([-1, 1]))
