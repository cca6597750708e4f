"""Normal-Wishart posteriors over Gaussians, for variational Bayes (Bishop 2006, section 10.2).

A state's precision is Wishart with "dof" degrees of freedom and the inverse scale matrix "scale",
which has the compact shape of a covariance. Its mean is normal about "means", with "beta" times
that precision.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from elmark._core import conjugate
from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, floored
from elmark._core.parameters import Emissions, Family
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._part import Mask, Parameters, Part


def covariances(scale: Doubles, dof: Doubles) -> Doubles:
    """Return the inverse of the expected precision."""
    return scale / _spread(dof, scale)


def _spread(values: Doubles, like: Doubles) -> Doubles:
    """Add last axes, so that values for each state broadcast against an array."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


@dataclass(frozen=True, kw_only=True)
class NormalWishart(Gaussian):
    """`prior` has the same four arrays as the posterior."""

    prior: Any

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "means": Constraint.REAL,
        "beta": Constraint.POSITIVE,
        "dof": Constraint.POSITIVE,
        "scale": Constraint.REAL,
    }

    def to_core(self, parameters: Parameters) -> Emissions:
        means, covars = parameters["means"], covariances(parameters["scale"], parameters["dof"])
        return Emissions(Family.GAUSSIAN, means, covars, covariance_type=self.covariance_type)

    def log_constants(self, parameters: Parameters) -> Doubles:
        """Return what each state's expected log density has beside the density of `to_core`."""
        return conjugate.normal_wishart_constants(parameters, self.covariance_type)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        given = self.prior, self.covariance_type, counts, self.floors
        found = conjugate.normal_wishart_update(batch, *given, keeps_means="means" not in learned)
        return {name: found[name] for name in learned}

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ahead = Part.extrapolate(self, before, now, moves, learned, counts)
        if "scale" in learned:
            # No posterior has fewer degrees of freedom than its prior.
            dof = ahead["dof"] = np.maximum(ahead["dof"], self.prior["dof"])
            covars = floored(self.to_core(now | ahead), self.floors)
            ahead["scale"] = covars * _spread(dof, covars)
        return ahead

    def spurious_gain(self, batch: Parameters, counts: Counts) -> float:
        return 0.0

    def divergence(self, parameters: Parameters) -> float:
        """Return the Kullback-Leibler divergence of one model's posterior from the prior."""
        return conjugate.normal_wishart_divergence(parameters, self.prior, self.covariance_type)
