"""Values that are 0 or 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._core.search import Features
from elmark._data.frames import Frames
from elmark.distributions._features import of_symbols
from elmark.distributions._links import Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_PROBABILITY,
    Univariate,
    weight_or_nan,
)


@dataclass(frozen=True, kw_only=True)
class Bernoulli(Univariate):
    """1 with a ``probability``, and otherwise 0."""

    constraints: ClassVar[Mapping[str, Constraint]] = {"probability": Constraint.PROBABILITY}
    frames_per_clue: ClassVar[int] = 4
    _family: ClassVar[Family] = Family["BERNOULLI"]
    _blank: ClassVar[Mapping[str, float]] = {"probability": 0.5}

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        zeros, ones = sums
        share = ones / weight_or_nan(zeros + ones)
        return {"probability": share.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)}

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        zeros, ones = sums
        return {"probability": ones - batch["probability"] * (zeros + ones)}

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        probabilities = parameters["probability"][states]
        return (rng.random(probabilities.shape) < probabilities).astype(np.int64)

    def moments(self, parameters: Parameters) -> Moments:
        probability = parameters["probability"]
        return probability, probability * (1 - probability)

    @np.errstate(divide="ignore")
    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        one, zero = np.log(parameters["probability"]), np.log1p(-parameters["probability"])
        is_one = frames[:, None] == 1
        below, above = np.where(is_one, zero, -np.inf), np.where(is_one, -np.inf, one)
        return Tails(below, np.where(is_one, one, zero), above)

    def features(self, frames: Doubles) -> Features:
        return of_symbols(frames)
