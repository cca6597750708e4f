"""Counts that vary more than Poisson counts do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.parameters import Family
from elmark._core.search import Features
from elmark._data.frames import Frames
from elmark.distributions._features import standardised
from elmark.distributions._gamma import shape_for
from elmark.distributions._links import Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.distributions._univariate import (
    LEAST_PROBABILITY,
    LEAST_SPREAD,
    Univariate,
    weight_or_nan,
)

_MOST_SIZE = 1e5  # times 1 + mean; the variance is then a Poisson count's to five digits
_MOST_GROWTH = 4  # a poor start would leap to large values, from which the steps are small


def _odds_for(share: Doubles) -> Doubles:
    """Solve ``log1p(y) / y = share`` by Newton's method, which descends from an upper bound."""
    odds = 1 / (share * share) - 1
    for _ in range(4):
        odds -= (np.log1p(odds) - share * odds) / (1 / (1 + odds) - share)
    return odds


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(Univariate):
    """Counts with a ``mean`` and a ``size``; their variance is ``mean + mean**2 / size``."""

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "mean": Constraint.POSITIVE,
        "size": Constraint.POSITIVE,
    }
    _family: ClassVar[Family] = Family["NEGATIVE_BINOMIAL"]
    _blank: ClassVar[Mapping[str, float]] = {"mean": 1.0, "size": 1.0}

    @property
    def has_closed_form(self) -> bool:
        return False

    def _estimate(self, batch: Parameters, sums: Doubles) -> Parameters:
        """Take the longer of two steps of EM for the size, neither of which can lose.

        One sees a count as Poisson with a gamma rate, and is quick where the mean is above the
        size. The other sees a Poisson sum of logarithmic counts, and is quick elsewhere.
        """
        (mean, harmonic), size = sums[1:] / weight_or_nan(sums[0]), batch["size"]
        gap = np.log(mean + size) - digamma(size) - harmonic
        by_rates = shape_for(np.maximum(gap, LEAST_SPREAD))
        by_sums = mean / _odds_for(np.minimum(size * harmonic / mean, 1 - 1e-9))
        is_longer = np.abs(np.log(by_sums / size)) > np.abs(np.log(by_rates / size))
        most = np.clip(_MOST_SIZE * (1 + mean), size, _MOST_GROWTH * size)
        return {
            "mean": np.maximum(mean, LEAST_PROBABILITY),
            "size": np.minimum(np.where(is_longer, by_sums, by_rates), most),
        }

    def _gradient(self, batch: Parameters, sums: Doubles) -> Parameters:
        (weight, total, harmonics), mean, size = sums, batch["mean"], batch["size"]
        by_mean = (total - weight * mean) * size / (size + mean)
        by_size = size * (harmonics - weight * np.log1p(mean / size)) - by_mean
        return {"mean": by_mean, "size": by_size}

    def features(self, frames: Doubles) -> Features:
        return Features(standardised(np.log1p(frames)))

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        size = parameters["size"][states]
        return rng.poisson(rng.gamma(size, parameters["mean"][states] / size))

    def moments(self, parameters: Parameters) -> Moments:
        mean = parameters["mean"]
        return mean, mean + mean**2 / parameters["size"]

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        from scipy.stats import nbinom

        size = parameters["size"]
        return Tails.of_counts(nbinom(size, size / (size + parameters["mean"])), frames)
