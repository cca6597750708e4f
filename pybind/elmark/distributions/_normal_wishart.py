"""Normal-Wishart posteriors over Gaussians, for variational Bayes (Bishop 2006, section 10.2).

A state's precision is Wishart with "dof" degrees of freedom and the inverse scale matrix "scale",
which has the compact shape of a covariance. Its mean is normal about "means", with "beta" times
that precision.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, floored
from elmark._core.parameters import MATRIX_TYPES, Emissions, Family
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

    def _halves(self, dof: Doubles) -> Doubles:
        return (dof[..., None] - np.arange(self.prior["means"].shape[-1])) / 2

    def log_constants(self, parameters: Parameters) -> Doubles:
        """Return what each state's expected log density has beside the density of `to_core`.

        As in hmmlearn, the expectation lacks the term -D log(2 pi) / 2.
        """
        dof, width = parameters["dof"], parameters["means"].shape[-1]
        own = np.add.reduce(digamma(self._halves(dof)), -1) + width * np.log(4 * math.pi / dof)
        return np.asarray((_spread(own, parameters["beta"]) - width / parameters["beta"]) / 2)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        prior, kind = self.prior, self.covariance_type
        centres = batch["means"] if counts.centres is None else counts.centres
        weights, strength = counts.weights[..., None], prior["beta"][:, None]
        pull = counts.first + strength * (prior["means"] - centres)
        means = centres + pull / (weights + strength) if "means" in learned else batch["means"]
        estimates = {"means": means, "beta": prior["beta"] + counts.weights}
        if "scale" in learned:
            shift, offset = means - centres, means - prior["means"]
            scatter = counts.second + self._outer(strength * offset, offset)
            scatter += self._outer(weights * shift - 2 * counts.first, shift)
            n_frames = counts.weights.sum(axis=1) if kind == "tied" else counts.weights
            pooled = scatter.sum(axis=1) if kind == "tied" else scatter
            dof = estimates["dof"] = prior["dof"] + n_frames
            scale = prior["scale"] + (pooled.mean(axis=-1) if kind == "spherical" else pooled)
            estimates["scale"] = self._floored(estimates | {"scale": scale}) * _spread(dof, scale)
        return {name: estimates[name] for name in learned}

    def _outer(self, x: Doubles, y: Doubles) -> Doubles:
        """Return the symmetric product of vectors, or its diagonal."""
        if self.covariance_type not in MATRIX_TYPES:
            return x * y
        product = x[..., :, None] * y[..., None, :]
        return (product + product.mT) / 2

    def _floored(self, batch: Parameters) -> Doubles:
        return floored(self.to_core(batch), self.floors)

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ahead = Part.extrapolate(self, before, now, moves, learned, counts)
        if "scale" in learned:
            # No posterior has fewer degrees of freedom than its prior.
            dof = ahead["dof"] = np.maximum(ahead["dof"], self.prior["dof"])
            ahead["scale"] = self._floored(now | ahead) * _spread(dof, ahead["scale"])
        return ahead

    def spurious_gain(self, batch: Parameters, counts: Counts) -> float:
        return 0.0

    def divergence(self, parameters: Parameters) -> float:
        """Return the Kullback-Leibler divergence of one model's posterior from the prior."""
        prior, width = self.prior, parameters["means"].shape[-1]
        scale, dof, offset = (
            parameters["scale"],
            parameters["dof"],
            parameters["means"] - prior["means"],
        )
        if self.covariance_type in MATRIX_TYPES:
            inverse = np.linalg.inv(scale)
            distances = np.einsum("...ij,...i,...j->...", inverse, offset, offset)
            ratios = inverse @ prior["scale"]
            trace, log_ratio = ratios.trace(axis1=-2, axis2=-1), np.linalg.slogdet(ratios)[1]
        else:
            scale = _spread(scale, offset)
            distances = np.add.reduce(offset * offset / scale, -1)
            ratios = np.broadcast_to(_spread(prior["scale"], offset) / scale, offset.shape)
            trace, log_ratio = np.add.reduce(ratios, -1), np.add.reduce(np.log(ratios), -1)
        share = prior["beta"] / parameters["beta"]
        of_means = width * (share - 1 - np.log(share)) + prior["beta"] * dof * distances
        halves, prior_halves = self._halves(dof), self._halves(prior["dof"])
        gammas = gammaln(prior_halves) - gammaln(halves) + (halves - prior_halves) * digamma(halves)
        of_precisions = dof * (trace - width) - prior["dof"] * log_ratio
        return float((of_means.sum() + of_precisions.sum()) / 2 + gammas.sum())
