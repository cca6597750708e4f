"""Proportions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln, digamma, logit, zeta

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._data.frames import Frames
from elmark.distributions._links import Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_SPREAD,
    SMALLEST,
    Continuous,
    weight_or_nan,
)

_MOST_STEPS = 60  # each may quarter a parameter; near the solution two or three are taken
_LARGEST = 1 - np.finfo(np.float64).epsneg


def _solve(logs: Doubles) -> Doubles:
    """Return a and b from the means of log(x) and log(1 - x), by Newton's method (Minka 2000).

    The start takes ``digamma(a)`` for ``log(a - 1/2)``.
    """
    geometric = np.exp(logs)
    gap = -np.expm1(logs.max(axis=0)) - geometric.min(axis=0)
    least_gap = LEAST_SPREAD * geometric.prod(axis=0)
    is_resolved = gap > np.maximum(1e5 * least_gap, 1e-15 * geometric.min(axis=0))
    pair = 0.5 + geometric / (2 * np.maximum(gap, least_gap))
    for _ in range(_MOST_STEPS):
        total = pair[0] + pair[1]
        slopes, curvatures = logs + digamma(total) - digamma(pair), zeta(2, pair)
        shared = (slopes / curvatures).sum(0) / (1 / zeta(2, total) - (1 / curvatures).sum(0))
        change = np.where(is_resolved, (slopes + shared) / curvatures / pair, 0)
        pair *= 1 + change / np.maximum(-change.min(axis=0) * 4 / 3, 1)
        if not np.count_nonzero(np.abs(change) > 1e-5):
            break
    return np.asarray(pair)


@dataclass(frozen=True, kw_only=True)
class Beta(Continuous):
    """Values strictly between 0 and 1, with the shapes ``a`` and ``b`` and the mean a / (a + b)."""

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "a": Constraint.POSITIVE,
        "b": Constraint.POSITIVE,
    }
    _family: ClassVar[Family] = Family["BETA"]
    _blank: ClassVar[Mapping[str, float]] = {"a": 1.0, "b": 1.0}

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        logs = sums[1:] / weight_or_nan(sums[0])
        best = dict(zip("ab", _solve(logs), strict=True))
        if (found := self._floored(best, batch, sums[0])) is best:
            return best
        # On a floor the mean is only near the best, and the previous values may be better.
        new, old = (
            p["a"] * logs[0] + p["b"] * logs[1] - betaln(p["a"], p["b"]) for p in (found, batch)
        )
        return {name: np.where(new > old, values, np.nan) for name, values in found.items()}

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        both = digamma(batch["a"] + batch["b"])
        pairs = zip("ab", sums[1:], strict=True)
        return {k: batch[k] * (logs + sums[0] * (both - digamma(batch[k]))) for k, logs in pairs}

    def _stabilised(self, frames: Doubles) -> Doubles:
        return np.asarray(logit(frames))

    def _spread(self, batch: Parameters) -> Doubles:
        return 1 / batch["a"] + 1 / batch["b"]

    def _rounding_spread(self, batch: Parameters) -> Any:
        odds = batch["a"] / batch["b"]
        return self.rounding * np.square(2 + odds + 1 / odds)

    def _widened(self, batch: Parameters, factor: Doubles) -> Parameters:
        return {name: batch[name] / factor for name in "ab"}

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        return rng.beta(parameters["a"][states], parameters["b"][states]).clip(SMALLEST, _LARGEST)

    def moments(self, parameters: Parameters) -> Moments:
        a, b = parameters["a"], parameters["b"]
        return a / (a + b), a * b / np.square(a + b) / (a + b + 1)

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        from scipy.stats import beta

        return Tails.of(beta(parameters["a"], parameters["b"]), frames[:, None])
