"""Values with heavy tails."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, zeta

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._core.search import Features
from elmark._data.frames import Frames
from elmark.distributions._features import filled, standardised
from elmark.distributions._links import Free, Link, Tails
from elmark.distributions._part import Mask, Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_SPREAD,
    SMALLEST,
    Continuous,
    weight_or_nan,
)

_DF_RANGE = 0.2, 1e5
_MOST_GROWTH = 4  # a poor start would leap to large values, from which the steps are small


def _gap_at(df: Doubles) -> Doubles:
    return np.asarray(digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(1 / df))


def _df_for(gap: Doubles) -> Doubles:
    """Solve ``_gap_at(df) = gap`` by Newton's method, in logs, from ``1 / (df (df + 1/2))``."""
    df = np.sqrt(1 / gap + 1 / 16) - 1 / 4
    for _ in range(3):
        value = _gap_at(df)
        slope = df * (zeta(2, (df + 1) / 2) - zeta(2, df / 2)) / 2 + 1 / (df + 1)
        df *= (gap / value) ** (value / slope)
    return df


@dataclass(frozen=True, kw_only=True)
class StudentT(Continuous):
    """Values about a ``location``, on a ``scale``, whose tails are heavier the lower ``df`` is."""

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "location": Constraint.REAL,
        "scale": Constraint.POSITIVE,
        "df": Constraint.POSITIVE,
    }
    _family: ClassVar[Family] = Family["STUDENT_T"]
    _blank: ClassVar[Mapping[str, float]] = {"location": 0.0, "scale": 1.0, "df": 4.0}
    _is_unitless: ClassVar[bool] = False

    @property
    def has_closed_form(self) -> bool:
        return False

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        """Take a step of parameter-expanded EM (Liu, Rubin and Wu 1998), for df too."""
        far, pull, log_near = sums[1:] / weight_or_nan(sums[0])
        df, near = batch["df"], weight_or_nan(1 - far)
        shift = pull / near
        square = df * self._spread(batch) * far / near
        variance = np.maximum(square - shift * shift, LEAST_SPREAD * square + SMALLEST)
        best = {"location": batch["location"] + shift, "scale": np.sqrt(variance)}
        found = self._floored(best, batch, sums[0])
        gap = (np.log1p(-far) - log_near).clip(_DF_RANGE[1] ** -2, 10)
        new_df = np.minimum(_df_for(gap), _MOST_GROWTH * df).clip(*_DF_RANGE)
        # The step of df is only sure to gain beside the best scale.
        return found | {"df": np.where(found["scale"] == best["scale"], new_df, df)}

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        (weight, far, pull, log_near), df = sums, batch["df"]
        by_scale = (df + 1) * far - weight
        by_df = weight * (digamma((df + 1) / 2) - digamma(df / 2)) + log_near
        return {
            "location": (1 + 1 / df) * pull / self._spread(batch),
            "scale": by_scale,
            "df": (df * by_df + by_scale) / 2,
        }

    def _spread(self, batch: Parameters) -> Doubles:
        return np.square(batch["scale"])

    def _widened(self, batch: Parameters, factor: Doubles) -> Parameters:
        return {"scale": batch["scale"] * np.sqrt(factor)}

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ahead = super().extrapolate(before, now, moves, learned, counts)
        return ahead | ({"df": ahead["df"].clip(*_DF_RANGE)} if "df" in learned else {})

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        return super().freedom(parameters) | {"location": Free(Link.IDENTITY, parameters["scale"])}

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        """Take medians, which the outliers that this family is for do not move."""
        result = super().neutral(frames[:0], n_states)
        if len(frames):
            values = filled(frames)
            result["location"][:] = centre = np.median(values, axis=0)
            deviation = 1.5 * np.median(np.abs(values - centre), axis=0)
            result["scale"][:] = np.maximum(deviation, np.sqrt(self.squared_scales + SMALLEST))
        return result

    def features(self, frames: Doubles) -> Features:
        """Draw the outermost values in, lest each of them get a cluster."""
        bounds = np.quantile(filled(frames), [0.02, 0.98], axis=0)
        return Features(standardised(frames.clip(*bounds)))

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        noise = rng.standard_t(parameters["df"][states])
        return parameters["location"][states] + parameters["scale"][states] * noise

    @np.errstate(divide="ignore")
    def moments(self, parameters: Parameters) -> Moments:
        """Give the location for a mean that does not exist. Up to a df of 2 the variance is inf."""
        df = parameters["df"]
        return parameters["location"], self._spread(parameters) * df / (df - 2).clip(min=0)

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        from scipy.stats import t

        frozen = t(parameters["df"], parameters["location"], parameters["scale"])
        return Tails.of(frozen, frames[:, None])
