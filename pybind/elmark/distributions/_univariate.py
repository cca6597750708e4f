"""What the univariate families of the core share. Each parameter is (N, D): states by columns.

A family gives `_estimate` and `_gradient` from the sums that elmark.h lists for it.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import feature_scales, statistics
from elmark._core.parameters import Emissions, Family
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark.distributions._features import standardised
from elmark.distributions._floors import scales_and_grids
from elmark.distributions._part import Mask, Parameters, as_batch, take
from elmark.distributions._protocol import Distribution, Shapes
from elmark.distributions._public import Public

LEAST_PROBABILITY = 1e-12
"""No estimate calls a value impossible because the training data lack it."""
LEAST_SPREAD = 1e-12
"""A variance on a scale without units that the sums of a fit still resolve."""
SMALLEST = float(np.finfo(np.float64).tiny)

_LEAST_WEIGHT = 1e-10
_SAMPLE = 256
# As shares of the squared scale: the last floor, and what a state on it is credited with.
_COLLAPSED, _CREDIBLE = 1e-8, 0.1


def weight_or_nan(weights: Doubles) -> Doubles:
    """Return NaN where there are no data, so that the estimates there are not used."""
    return np.where(weights > _LEAST_WEIGHT, weights, np.nan)


@dataclass(frozen=True, kw_only=True)
class Univariate(Public, Distribution):
    """Independent columns, each with its own parameters."""

    _family: ClassVar[Family]
    _blank: ClassVar[Mapping[str, float]]
    """Broad values, under which every value of the support is possible."""

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        """Return the estimates from the (S, K, N, D) `sums`, or NaN to keep a value."""
        raise NotImplementedError

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        raise NotImplementedError

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        return dict.fromkeys(self.constraints, (n_states, n_features))

    def to_core(self, parameters: Parameters) -> Emissions:
        arrays = [parameters[name][..., None, :] for name in self.constraints]
        return Emissions(self._family, np.concatenate(arrays, axis=-2))

    @np.errstate(all="ignore")
    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        found = self._estimate(batch, counts.first.transpose(2, 0, 1, 3))
        return {k: np.where(np.isfinite(found[k]), found[k], batch[k]) for k in learned}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return self._gradient(batch, counts.first.transpose(2, 0, 1, 3))

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        one = {name: np.full((1, frames.shape[1]), self._blank[name]) for name in self.constraints}
        if len(frames):
            counts = statistics(self.to_core(one), frames, np.zeros((1, len(frames)), np.int64))
            one = take(self.update(as_batch(one), counts, one.keys()), 0)
        return {name: values.repeat(n_states, 0) for name, values in one.items()}


@dataclass(frozen=True, kw_only=True)
class Continuous(Univariate):
    """A family whose likelihood would grow without bound as a state closes in on one value.

    So it has the floors of a normal distribution's variance, for the *spread*: about the variance
    of the `_stabilised` values. A step takes none below that of rounding to the grid of the data,
    nor, for a state of k frames, below 2^-k of the column's squared scale.
    """

    squared_scales: Any = field(default=0.0, repr=False, compare=False)
    rounding: Any = field(default=0.0, repr=False, compare=False)
    """The variance that rounding gives the values themselves."""

    def _stabilised(self, frames: Doubles) -> Doubles:
        """Return values whose variance within a state does not depend on its mean."""
        return frames

    def _spread(self, batch: Parameters) -> Doubles:
        raise NotImplementedError

    def _rounding_spread(self, batch: Parameters) -> Any:
        return self.rounding

    def _widened(self, batch: Parameters, factor: Doubles) -> Parameters:
        """Return the parameters that change if the spread is multiplied by `factor`."""
        raise NotImplementedError

    def _floored(self, proposed: Parameters, previous: Parameters, weights: Doubles) -> Parameters:
        """Return `proposed` itself, or widened. A floor never asks for more than `previous` has."""
        floor = self.squared_scales * np.maximum(np.exp2(-weights), _COLLAPSED)
        floor, spread = np.maximum(floor, self._rounding_spread(proposed)), self._spread(proposed)
        if not np.count_nonzero(spread < floor):
            return proposed
        factor = np.minimum(floor, self._spread(previous)) / spread
        return proposed | self._widened(proposed, np.maximum(factor, 1))

    @np.errstate(all="ignore")
    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ahead = super().extrapolate(before, now, moves, learned, counts)
        ahead = self._floored(now | ahead, now, counts.first[:, :, 0])
        return {name: ahead[name] for name in learned}

    @np.errstate(all="ignore")
    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        scales, steps, _ = scales_and_grids(data.frames, np.dtype(np.float64))
        sample = np.asarray(data.frames[:: -(-len(data) // _SAMPLE)], np.float64)
        if (stable := self._stabilised(sample)) is not sample:
            scales = feature_scales(np.where(np.isfinite(stable), stable, np.nan))
        return replace(self, squared_scales=scales**2, rounding=steps**2 / 12)

    def spurious_gain(self, batch: Parameters, counts: Counts) -> Doubles | float:
        """Discount a state that has settled on one repeated value."""
        floor = np.maximum(_COLLAPSED * self.squared_scales, LEAST_SPREAD * self._is_unitless)
        is_collapsed = self._spread(batch) <= 2 * floor
        if counts.first is None or not is_collapsed.any():
            return 0.0
        n_collapsed = (counts.first[:, :, 0] * is_collapsed).sum(axis=(1, 2))
        return np.asarray(n_collapsed * math.log(_CREDIBLE / _COLLAPSED) / 2)

    _is_unitless: ClassVar[bool] = True
    """Whether the spread is free of the data's units, and so at least `LEAST_SPREAD`."""

    def features(self, frames: Doubles) -> Features:
        return Features(standardised(self._stabilised(frames)))
