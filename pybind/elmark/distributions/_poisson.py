"""Independent counts, each with its own rate."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, reestimate
from elmark._core.native import element_type
from elmark._core.parameters import Emissions, Family
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark.distributions._features import filled, of_counts
from elmark.distributions._links import Link, Reported, Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Distribution, Moments, Shapes
from elmark.distributions._public import Public


@dataclass(frozen=True, kw_only=True)
class Poisson(Public, Distribution):
    """Counts whose variance is their mean, ``lambdas``."""

    # Its priors are a number of events and the frames that they were seen in.

    dtype: np.dtype[Any] | type = field(default=np.float64, repr=False, compare=False)
    """The precision of the E-step."""

    constraints: ClassVar[Mapping[str, Constraint]] = {"lambdas": Constraint.POSITIVE}

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        return {"lambdas": (n_states, n_features)}

    def to_core(self, parameters: Parameters) -> Emissions:
        return Emissions(Family.POISSON, parameters["lambdas"])

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        return rng.poisson(parameters["lambdas"][states])

    def moments(self, parameters: Parameters) -> Moments:
        return parameters["lambdas"], parameters["lambdas"]

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        from scipy.stats import poisson

        return Tails.of_counts(poisson(parameters["lambdas"]), frames)

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return {"lambdas": counts.first - counts.weights[..., None] * batch["lambdas"]}

    def reported(self, batch: Parameters) -> list[Reported]:
        return [Reported("rate", batch["lambdas"], Link.LOG)]

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        return replace(self, dtype=dtype)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        # The core shares a prior among all the emitters of a batch.
        priors = {name: len(counts.weights) * prior for name, prior in self.priors.items()}
        options = {"precision": element_type(np.dtype(self.dtype))}
        rates = reestimate(self.to_core(batch), counts, ["means"], priors, options)["means"]
        return {"lambdas": rates}

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        overall = (filled(frames).sum(axis=0) + 1) / (len(frames) + 1)
        return {"lambdas": overall[None].repeat(n_states, 0)}

    def features(self, frames: Doubles) -> Features:
        return of_counts(frames)
