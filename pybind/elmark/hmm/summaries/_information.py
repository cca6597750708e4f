"""Standard errors from the observed information, for any smooth function of the parameters.

The information is the difference quotient of the exact gradient, from one batch of E-steps. The
same batch gives each function's derivatives, for the delta method.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.blas import one_blas_thread
from elmark._core.counts import Counts
from elmark.distributions._links import Link
from elmark.distributions._part import Mask, Parameters, take
from elmark.hmm.fit._coordinates import LINKS, Coordinates
from elmark.hmm.fit._steps import Steps

MAX_PARAMETERS = 2000

_STEP = 1e-6
_QUOTIENT_ERROR = 1e-5  # relative; from rounding, and from the length of the step
_LEAST_INFORMATION = 1e-4  # a standard error of 100 in a coordinate
_WIDEST_LOG_ERROR = 2.5  # beyond it, an interval spans more than four powers of ten
_LEAK = 0.05  # the share of a value's derivative that may lie along coordinates at a bound


class Estimates(NamedTuple):
    """Values with their errors. Where a note says why there is none, the error is NaN."""

    values: Doubles
    standard_errors: Doubles
    intervals: Doubles
    notes: Any


class Information:
    """Use it with NumPy's floating-point warnings off.

    Attributes
    ----------
    batch : the model, and then one that has moved a little along each coordinate
    log_likelihood : of the model
    shortfall : about what a Newton step would add to that
    """

    def __init__(self, steps: Steps, parameters: Parameters) -> None:
        self._coordinates = coordinates = Coordinates(steps.model, parameters)
        if (size := coordinates.size) > MAX_PARAMETERS:
            raise ValueError(
                f"standard errors take at most {MAX_PARAMETERS:,} free parameters, not {size:,}"
            )
        points = _STEP * np.eye(size + 1, size, -1)
        self.batch = coordinates.batch(points)
        counts, by_values = steps.gradient(self.batch)
        if not np.isfinite(counts.log_prob).all():
            steps.expect(take(self.batch, [0]))  # alone, it says which row is to blame
            raise ValueError("the likelihood has no derivatives at these parameters")
        self.log_likelihood = float(counts.log_prob[0])
        gradients = coordinates.gradient(points, self.batch, by_values)
        quotients = (gradients[0] - gradients[1:]) / _STEP
        matrix, gradient = (quotients + quotients.T) / 2, gradients[0]
        self._is_held = self._at_bounds(steps, counts, gradient, matrix.diagonal())
        with one_blas_thread():
            self._decompose(matrix, gradient)

    def _at_bounds(self, steps: Steps, counts: Counts, slope: Doubles, curvature: Doubles) -> Mask:
        """Find the coordinates that have met a floor or a cap, or run to an end of a range."""
        size, may_end = abs(slope), self._coordinates.may_be_at_an_end()
        # Near an end the score is a constant less an exponential, whose derivatives are all equal.
        is_held: Mask = may_end & (size < 0.1) & (abs(size - abs(curvature)) <= 0.25 * size)
        is_pushed = size > 0.1 * np.sqrt(np.maximum(curvature, 1))
        is_weak = may_end & ~is_held & (size > 1e-7) & (curvature < 1e-3 * curvature.max(initial=0))
        if (is_pushed | is_weak).any():
            ends = self._coordinates.points(steps.model.update(self.batch, counts))
            # At a floor the M-step does not follow the gradient; at a cap it also undoes a nudge.
            is_held |= is_pushed & (abs(ends[0]) < 0.02 * size / np.maximum(curvature, size))
            is_held |= is_weak & (abs(ends.diagonal(-1)) < 1e-6 * _STEP)
        return is_held

    def _decompose(self, matrix: Doubles, gradient: Doubles) -> None:
        """Split the other coordinates' space into what the data determine and what they do not.

        A ridge that bends has a false curvature, of about the size of the gradient that is left.
        """
        free = np.flatnonzero(~self._is_held)
        matrix, gradient = matrix[free[:, None], free], gradient[free]
        noise = _LEAST_INFORMATION + _QUOTIENT_ERROR * abs(matrix.diagonal()) + 2 * abs(gradient)
        scales = noise**-0.5
        values, vectors = np.linalg.eigh(scales[:, None] * matrix * scales)
        directions, is_known = np.zeros((len(self._is_held), len(free))), values > 1
        directions[free] = scales[:, None] * vectors
        self._root = directions[:, is_known] / np.sqrt(values[is_known])
        self._ridges = directions[:, ~is_known] / np.sqrt(np.maximum(values[~is_known], 0.01))
        self.shortfall = float(np.square(gradient @ self._root[free]).sum() / 2)

    def estimates(self, values: Doubles, links: list[Link], level: float) -> Estimates:
        """Take the values of n functions at `batch`, (K, n), and the link of each."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        kinds, linked = np.array([link.value for link in links]), np.empty(values.shape)
        groups = [(LINKS[link], kinds == link.value) for link in set(links)]
        rates, is_edge = np.empty(len(links)), np.zeros(len(links), bool)
        for maps, own in groups:
            linked[:, own], rates[own] = maps.link(values[:, own]), maps.rate(values[0, own])
            # So near to an end other than 0, a value has lost the digits that a difference needs.
            is_edge[own] = maps.ends_at_one and abs(abs(values[0, own]) - 1) < 1e-9
        is_edge |= ~np.isfinite(linked).all(axis=0)
        slopes = np.where(is_edge, 0, linked[1:] - linked[0]) / _STEP
        with one_blas_thread():
            parts = slopes, slopes[self._is_held], self._ridges.T @ slopes, self._root.T @ slopes
        total, held, lost, variances = (np.square(part).sum(axis=0) for part in parts)
        notes = np.full(len(links), "", object)
        is_loose = (kinds == Link.LOG.value) & (variances > _WIDEST_LOG_ERROR**2)
        notes[is_loose | (lost > variances)] = "not identified"
        notes[total == 0] = "fixed"
        notes[is_edge | (held > _LEAK**2 * total)] = "boundary"
        errors = np.where(notes == "", np.sqrt(variances), np.nan)
        reach = NormalDist().inv_cdf((1 + level) / 2)
        intervals = linked[0, :, None] + errors[:, None] * [-reach, reach]
        for maps, own in groups:
            intervals[own] = maps.inverse(intervals[own])
        return Estimates(values[0], errors * rates, intervals, notes)
