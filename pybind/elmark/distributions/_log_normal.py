"""Positive values whose logarithm is normal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._data.frames import Frames
from elmark.distributions._links import Free, Link, Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_SPREAD,
    Continuous,
    weight_or_nan,
)


@dataclass(frozen=True, kw_only=True)
class LogNormal(Continuous):
    """Positive values whose logarithm has the mean ``meanlog`` and the deviation ``sdlog``."""

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "meanlog": Constraint.REAL,
        "sdlog": Constraint.POSITIVE,
    }
    _family: ClassVar[Family] = Family["LOG_NORMAL"]
    _blank: ClassVar[Mapping[str, float]] = {"meanlog": 0.0, "sdlog": 1.0}

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        mean, square = sums[1:] / weight_or_nan(sums[0])
        deviation = np.sqrt(np.maximum(square - mean * mean, LEAST_SPREAD))
        return self._floored({"meanlog": mean, "sdlog": deviation}, batch, sums[0])

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        (weight, logs, squares), mean, variance = sums, batch["meanlog"], self._spread(batch)
        excess = logs - weight * mean
        scatter = squares - mean * (logs + excess)
        return {"meanlog": excess / variance, "sdlog": scatter / variance - weight}

    def _stabilised(self, frames: Doubles) -> Doubles:
        return np.log(frames)

    def _spread(self, batch: Parameters) -> Doubles:
        return np.square(batch["sdlog"])

    def _rounding_spread(self, batch: Parameters) -> Any:
        return self.rounding * np.exp(-2 * batch["meanlog"])

    def _widened(self, batch: Parameters, factor: Doubles) -> Parameters:
        return {"sdlog": batch["sdlog"] * np.sqrt(factor)}

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        return super().freedom(parameters) | {"meanlog": Free(Link.IDENTITY, parameters["sdlog"])}

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        return rng.lognormal(parameters["meanlog"][states], parameters["sdlog"][states])

    def moments(self, parameters: Parameters) -> Moments:
        mean = np.exp(parameters["meanlog"] + self._spread(parameters) / 2)
        return mean, mean**2 * np.expm1(self._spread(parameters))

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        scores = (np.log(frames)[:, None] - parameters["meanlog"]) / parameters["sdlog"]
        return Tails(log_ndtr(scores), None, log_ndtr(-scores))
