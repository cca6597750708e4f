"""Positive values with a skew, such as the lengths of an animal's steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import digamma, gammainc, gammaincc, zeta

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._core.search import Features
from elmark._data.frames import Frames
from elmark.distributions._links import Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_PROBABILITY,
    LEAST_SPREAD,
    SMALLEST,
    Continuous,
    weight_or_nan,
)

_PARAMETERS = {"mean": Constraint.POSITIVE, "shape": Constraint.POSITIVE}
_WITH_ZEROS = _PARAMETERS | {"zero_mass": Constraint.PROBABILITY}


def shape_for(gap: Doubles) -> Doubles:
    """Solve ``log(shape) - digamma(shape) = gap``, by the start and the steps of Minka (2002)."""
    less = gap - 3
    inverse = 12 * gap / (np.sqrt(less * less + 24 * gap) - less)
    for _ in range(2):  # the start is good to 1.5%
        shape = 1 / inverse
        inverse *= 1 + (np.log(shape) - digamma(shape) - gap) / (1 - shape * zeta(2, shape))
    return np.asarray(1 / inverse)


@dataclass(frozen=True)
class Gamma(Continuous):
    """Positive values with a ``mean`` and a ``shape``; their variance is ``mean**2 / shape``.

    With `zero_mass`, a value is exactly zero with a probability of that name, and the mean and the
    shape are those of the other values.
    """

    zero_mass: bool = False

    _blank: ClassVar[Mapping[str, float]] = {"mean": 1.0, "shape": 1.0, "zero_mass": 0.5}

    def __post_init__(self) -> None:
        if not isinstance(self.zero_mass, bool | np.bool_):
            raise TypeError(f"zero_mass must be True or False, not {self.zero_mass!r}")

    @property
    def constraints(self) -> Mapping[str, Constraint]:  # type: ignore[override]
        return _WITH_ZEROS if self.zero_mass else _PARAMETERS

    @property
    def _family(self) -> Family:  # type: ignore[override]
        return Family["GAMMA_WITH_ZEROS"] if self.zero_mass else Family["GAMMA"]

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        mean, mean_log = sums[1:3] / weight_or_nan(sums[0])
        shape = shape_for(np.maximum(np.log(mean) - mean_log, LEAST_SPREAD / 2))
        found = self._floored({"mean": mean, "shape": shape}, batch, sums[0])
        if self.zero_mass:
            share = sums[3] / weight_or_nan(sums[0] + sums[3])
            found["zero_mass"] = share.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return found

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        (weight, total, logs), mean, shape = sums[:3], batch["mean"], batch["shape"]
        excess = total / mean - weight
        by_shape = weight * (np.log(shape) - digamma(shape) - np.log(mean)) + logs - excess
        result = {"mean": shape * excess, "shape": shape * by_shape}
        if self.zero_mass:
            result["zero_mass"] = sums[3] - batch["zero_mass"] * (weight + sums[3])
        return result

    def _stabilised(self, frames: Doubles) -> Doubles:
        return np.log(np.where(frames > 0, frames, np.nan))

    def _spread(self, batch: Parameters) -> Doubles:
        return 1 / batch["shape"]

    def _rounding_spread(self, batch: Parameters) -> Any:
        return self.rounding / np.square(batch["mean"])

    def _widened(self, batch: Parameters, factor: Doubles) -> Parameters:
        return {"shape": batch["shape"] / factor}

    def features(self, frames: Doubles) -> Features:
        """Offer zeros as symbols, lest a state of the surrogate settle on them."""
        if not (is_zero := frames == 0).any():
            return super().features(frames)
        positive = super().features(np.where(is_zero, np.nan, frames))
        return positive._replace(symbols=is_zero.astype(np.int64))

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        shape = parameters["shape"][states]
        frames = np.maximum(rng.gamma(shape, parameters["mean"][states] / shape), SMALLEST)
        if self.zero_mass:
            frames[rng.random(frames.shape) < parameters["zero_mass"][states]] = 0
        return frames

    def moments(self, parameters: Parameters) -> Moments:
        zeros, positive = parameters.get("zero_mass", 0.0), parameters["mean"]
        mean = (1 - zeros) * positive
        return mean, mean * positive * (zeros + 1 / parameters["shape"])

    @np.errstate(divide="ignore", under="ignore")
    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        shape, values = parameters["shape"], frames[:, None]
        scaled = np.maximum(values, 0) * (shape / parameters["mean"])
        tails = Tails(np.log(gammainc(shape, scaled)), None, np.log(gammaincc(shape, scaled)))
        if not self.zero_mass:
            return tails
        zero, other = np.log(parameters["zero_mass"]), np.log1p(-parameters["zero_mass"])
        is_zero = ~(values > 0)
        below = np.logaddexp(zero, other + np.where(is_zero, 0, tails.below))
        at = np.where(is_zero, zero, -np.inf)
        return Tails(np.where(is_zero, -np.inf, below), at, other + tails.above)
