"""Emissions with an emitter for each *history*: the present state and the `depth` before it.

Histories are numbered in base N, with the present state as the highest digit.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import Emissions
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark._data.rows import Rows
from elmark.distributions._links import Free, Reported, Tails
from elmark.distributions._part import Mask, Parameters
from elmark.distributions._protocol import Distribution, Moments, Shapes


@lru_cache(maxsize=16)
def histories(n_states: int, depth: int) -> IntArray:
    """Return, in row k, the state of each history k frames ago."""
    return (
        np.arange(n_states ** (depth + 1))
        // n_states ** np.arange(depth, -1, -1)[:, None]
        % n_states
    )


def pooled(sums: Doubles, n_groups: int) -> Doubles:
    """Add up a batch's values for consecutive emitters."""
    return np.ascontiguousarray(sums.reshape(len(sums), n_groups, -1, *sums.shape[2:]).sum(axis=2))


@dataclass(frozen=True, kw_only=True)
class OverHistories(Distribution):
    """A family whose parameters give those of `base` for each history."""

    base: Distribution
    depth: int = 0

    def expanded(self, parameters: Parameters) -> Parameters:
        """Return the parameters of `base`, for one model or a batch."""
        raise NotImplementedError

    def to_core(self, parameters: Parameters) -> Emissions:
        return self.base.to_core(self.expanded(parameters))

    def outputs(self, frames: Rows) -> Rows:
        return self.base.outputs(frames)

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        return self.base.cdf(self.expanded(parameters), frames)

    def features(self, frames: Doubles) -> Features:
        return self.base.features(frames)


@dataclass(frozen=True, kw_only=True)
class Repeated(OverHistories):
    """A family that depends on the present state alone, beside one that looks further back.

    Each parameter has two axes, of which the first counts the states.
    """

    @property
    def constraints(self) -> Mapping[str, Constraint]:  # type: ignore[override]
        return self.base.constraints

    @property
    def has_closed_form(self) -> bool:
        return self.base.has_closed_form

    def expanded(self, parameters: Parameters) -> Parameters:
        return {k: v.repeat(v.shape[-2] ** self.depth, axis=-2) for k, v in parameters.items()}

    def _folded(self, batch: Parameters, counts: Counts) -> Counts:
        n_states = next(iter(batch.values())).shape[1]
        sums = {name: getattr(counts, name) for name in ("weights", "first", "second", "missing")}
        return counts._replace(
            **{name: pooled(each, n_states) for name, each in sums.items() if each is not None}
        )

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        return replace(self, base=self.base.for_data(data, n_states, dtype))

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return self.base.update(batch, self._folded(batch, counts), learned)

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        return self.base.extrapolate(before, now, moves, learned, self._folded(now, counts))

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return self.base.gradient(batch, self._folded(batch, counts))

    def spurious_gain(self, batch: Parameters, counts: Counts) -> Doubles | float:
        return self.base.spurious_gain(batch, self._folded(batch, counts))

    # The rest does not depend on the emitters.

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        return self.base.shapes(n_states, n_features)

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        return self.base.sample(parameters, states, rng)

    def moments(self, parameters: Parameters) -> Moments | None:
        return self.base.moments(parameters)

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        return self.base.n_free(parameters, supports)

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        return self.base.freedom(parameters)

    def reported(self, batch: Parameters) -> list[Reported]:
        return self.base.reported(batch)

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        return self.base.neutral(frames, n_states)

    def from_labels(self, frames: Doubles, *partitions: Any) -> Parameters:
        return self.base.from_labels(frames, *partitions)
