"""Chooses the ridge penalty from the Gram matrix alone, for a fit that has kept no rows.

The penalty under which the targets are most probable (the evidence) is a safe start, but smooths
too much where there is little noise. From there, generalised cross-validation lowers it for as long
as that clearly helps. The first neuron is the constant one, which has no penalty.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from elmark.elm._checks import Array, Precision
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._least_squares import factors, noise_level
from elmark.elm.solvers._native_algebra import NativeAlgebra

# Candidates, relative to the mean diagonal of H'H.
_CANDIDATES = 10 ** np.arange(-13, 3.1, 0.5)
_NOISE_MARGIN = 30
# With a neuron for every sample, repeated samples look like proof that there is no noise.
_LEAST_WHEN_INTERPOLATING = 1e-5
_CLEAR_GAIN = 0.002  # in the logarithm of the error


class Statistics(NamedTuple):
    """The sufficient statistics of a ridge fit: H'H, T'H and each output's sum of squares."""

    gram: Gram
    squares: Array

    def merged(self, other: "Statistics") -> "Statistics":
        """Return those of the samples of both, and change neither."""
        return Statistics(self.gram.merged(other.gram), self.squares + other.squares)


def least_penalty(precision: Precision, neurons: int) -> float:
    """Return the least penalty that rounding does not blur, relative to the diagonal of H'H."""
    return _NOISE_MARGIN * noise_level(precision, neurons)


def best_penalty(
    statistics: Statistics, samples: float, ridge: Array, precision: Precision
) -> float:
    """Return the best factor for `ridge`, to half a decade. Each trial is one factorisation."""
    (hh, th), squares = statistics
    algebra, neurons = NativeAlgebra(), len(hh)
    noise = noise_level(precision, neurons)
    least = max(least_penalty(precision, neurons), _LEAST_WHEN_INTERPOLATING * (neurons >= samples))
    penalties = _CANDIDATES[least <= _CANDIDATES] * hh.diagonal().mean()
    if not (squares > 0).any() or samples <= 1:
        return float(penalties[-1])

    @functools.cache
    def trial(index: int) -> Array:
        """Return the mean log of the penalised squared errors, and log det(I + H'H / penalty)."""
        penalty = penalties[index]
        factor = next(factors(algebra, hh, penalty * ridge, precision)).lower
        unexplained = squares - (algebra.substitute(factor, th) ** 2).sum(axis=1)
        misfit = np.log(np.maximum(unexplained, noise * squares)[squares > 0]).mean()
        return np.array([misfit, np.log(factor.diagonal()[1:] ** 2 / (penalty * ridge[1:])).sum()])

    def validation_error(index: int) -> float:
        """Return the log of the score between two candidates, or NaN where it is unreliable.

        Slopes in the log of the penalty give its share of the misfit, and the degrees of freedom.
        """
        lower, upper = trial(index), trial(index + 1)
        penalty_share, slope = (upper - lower) / np.log(penalties[1] / penalties[0])
        leverage = (1 - slope) / samples
        if leverage > 0.5 or penalty_share >= 1:
            return np.nan
        return float((lower + upper)[0] / 2 + np.log((1 - penalty_share) / (1 - leverage) ** 2))

    best = minimum(lambda i: (samples - 1) * trial(i)[0] + trial(i)[1], len(penalties))
    while 0 < best < len(penalties) - 1:
        if not validation_error(best - 1) < validation_error(best) - _CLEAR_GAIN:
            break
        best -= 1
    return float(penalties[best])


def minimum(cost: Callable[[int], float], count: int) -> int:
    """Return where a function of range(count) that falls and then rises is least."""
    low, high, best = -1, count, count // 2
    while high - low > 2:
        gap = max(high - best, low - best, key=abs)
        trial = best + (round(0.382 * gap) or gap // abs(gap))
        if cost(trial) < cost(best):
            best, trial = trial, best
        low, high = (trial, high) if trial < best else (low, trial)
    return best
