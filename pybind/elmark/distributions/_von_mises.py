"""Angles, such as the turns between an animal's steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import i0e, i1e

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._core.search import Features
from elmark._data.frames import Frames
from elmark.distributions._features import centred, filled
from elmark.distributions._links import Free, Link, Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_SPREAD,
    SMALLEST,
    Continuous,
    weight_or_nan,
)

_ON_THE_CUT = 1e-6  # pi, as text files round it
_LEAST_TAIL = 1e-16  # a tail is the difference of two numbers near 1


def _concentration_for(length: Doubles) -> Doubles:
    """Solve ``I1(kappa) / I0(kappa) = length``, by Newton's method from Banerjee et al. (2005)."""
    kappa = length + length / (1 - length * length)
    for _ in range(3):  # the start is good to 7%
        ratio = i1e(kappa) / i0e(kappa)
        # The small term stops the steps where the slope is rounding error, and the start exact.
        kappa += (length - ratio) / ((1 + 1e-15) - ratio * (ratio + 1 / kappa))
    return kappa


@dataclass(frozen=True, kw_only=True)
class VonMises(Continuous):
    """Angles in radians, about a ``mean``. At a ``concentration`` of 0 they are uniform."""

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "mean": Constraint.REAL,
        "concentration": Constraint.POSITIVE,
    }
    _family: ClassVar[Family] = Family["VON_MISES"]
    _blank: ClassVar[Mapping[str, float]] = {"mean": 0.0, "concentration": 0.1}

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        cosine, sine = sums[1:] / weight_or_nan(sums[0])
        length = np.minimum(np.hypot(cosine, sine) + SMALLEST, 1 - LEAST_SPREAD / 2)
        found = {"mean": np.arctan2(sine, cosine), "concentration": _concentration_for(length)}
        return self._floored(found, batch, sums[0])

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        kappa, turned = (
            batch["concentration"],
            (sums[1] + 1j * sums[2]) * np.exp(-1j * batch["mean"]),
        )
        by_kappa = turned.real - sums[0] * i1e(kappa) / i0e(kappa)
        return {"mean": kappa * turned.imag, "concentration": kappa * by_kappa}

    def _spread(self, batch: Parameters) -> Doubles:
        return 1 / batch["concentration"]

    def _widened(self, batch: Parameters, factor: Doubles) -> Parameters:
        return {"concentration": batch["concentration"] / factor}

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        unit = 1 / np.sqrt(1 + parameters["concentration"])
        return super().freedom(parameters) | {"mean": Free(Link.IDENTITY, unit)}

    def features(self, frames: Doubles) -> Features:
        """Give points on circles, which rotating the data only turns."""
        points = np.exp(1j * filled(frames))
        noise = np.abs(np.diff(points, axis=0)).sum(axis=0) / len(points)
        points /= np.where(noise > 0, noise, 1)
        return Features(centred(np.hstack([points.real, points.imag])))

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        return rng.vonmises(parameters["mean"][states], parameters["concentration"][states])

    def moments(self, parameters: Parameters) -> Moments:
        """Return those of the cosines and then of the sines, since means of angles do not mix."""
        mean, kappa = parameters["mean"], np.maximum(parameters["concentration"], 1e-100)
        length = i1e(kappa) / i0e(kappa)
        means = np.hstack([length * np.cos(mean), length * np.sin(mean)])
        double_cosine = (1 - 2 * length / kappa) * np.cos(2 * mean)
        return means, (np.hstack([1 + double_cosine, 1 - double_cosine]) / 2 - means**2).clip(min=0)

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        """Cut the circle at pi. An angle on the cut is at both ends, and has no tails."""
        from scipy.stats import vonmises

        kappa = np.maximum(parameters["concentration"], SMALLEST)
        angles = np.remainder(np.nan_to_num(frames) + np.pi, 2 * np.pi) - np.pi
        ends = np.vstack([np.full(frames.shape[1], -np.pi), angles])
        totals = np.asarray(vonmises.cdf(ends[:, None], kappa, parameters["mean"]))
        below = np.where(np.pi - abs(angles[:, None]) < _ON_THE_CUT, np.nan, totals[1:] - totals[0])
        return Tails(
            np.log(below.clip(_LEAST_TAIL, 1)), None, np.log((1 - below).clip(_LEAST_TAIL, 1))
        )
