"""A mixture of normal distributions a state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.clustering import on_grid, subdivide
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._data.frames import Frames
from elmark.distributions import _covariance
from elmark.distributions._categorical import draw
from elmark.distributions._features import centred
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._links import Link, Reported, Tails
from elmark.distributions._part import Parameters, as_batch
from elmark.distributions._protocol import Moments, Shapes

_BLOCK_VALUES = 1 << 14


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(Gaussian):
    """With "tied", the Gaussians of one state share a matrix."""

    n_mix: int = 1

    constraints: ClassVar[Mapping[str, Constraint]] = {
        **Gaussian.constraints,
        "weights": Constraint.SIMPLEX,
    }
    _core_names: ClassVar[Mapping[str, str]] = {**Gaussian._core_names, "weights": "weights"}

    def _means_shape(self, n_states: int, n_features: Any) -> tuple[Any, ...]:
        return n_states, self.n_mix, n_features

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        return super().shapes(n_states, n_features) | {"weights": (n_states, self.n_mix)}

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        gaussians = states * self.n_mix + draw(parameters["weights"], states, rng)
        return super().sample(parameters, gaussians, rng)

    def moments(self, parameters: Parameters) -> Moments:
        return mixture_moments(parameters["weights"], *super().moments(parameters))

    @np.errstate(divide="ignore", invalid="ignore")
    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        each, shares = super().cdf(parameters, frames[:, None]), parameters["weights"][..., None]
        below, above = (
            np.logaddexp.reduce(tail + np.log(shares), axis=2) for tail in (each.below, each.above)
        )
        return Tails(below, None, above)

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return super().gradient(batch, counts) | {"weights": counts.weights}

    def reported(self, batch: Parameters) -> list[Reported]:
        axes = "state", range(self.n_mix)
        return [
            Reported("weight", batch["weights"], Link.LOGIT, axes, self.n_mix > 1),
            Reported("mean", batch["means"], Link.IDENTITY, (*axes, "feature")),
            *_covariance.reported(batch["covars"], self.covariance_type, axes),
        ]

    def tolerance(self, n_frames: int, n_states: int, n_values: int) -> float:
        """Overlapping Gaussians trade frames for hundreds of steps, and gain next to nothing.

        Stop at a small share of what the score of such a model varies by through fitting noise.
        """
        if self.n_mix == 1:
            return super().tolerance(n_frames, n_states, n_values)
        return max(1e-5 * n_frames, 0.02 * math.sqrt(n_values))

    def n_clusters(self, n_states: int) -> int:
        return n_states * self.n_mix

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        weights = np.full((n_states, self.n_mix), 1 / self.n_mix)
        return super().neutral(frames, n_states) | {"weights": weights}

    def from_labels(
        self,
        frames: Doubles,
        labels: IntArray,
        n_states: int,
        blend: float,
        rng: np.random.Generator,
    ) -> Parameters:
        """Cluster the frames of each state into its Gaussians, unless they have shares."""
        gaussians = labels
        if labels.ndim == 2:
            points = on_grid(centred(frames) / self.floors.scales)
            gaussians = np.stack(
                [subdivide(points, row, self.n_mix, rng, shaped=True) for row in labels]
            )
        single = Gaussian(covariance_type=self.covariance_type, floors=self.floors)
        sums = single._label_statistics(frames, gaussians, self.n_clusters(n_states), blend)[1]
        shape = len(labels), n_states, self.n_mix
        counts = Counts._make(s if s is None else s.reshape(shape + s.shape[2:]) for s in sums)
        # A pseudo-count keeps an empty Gaussian in play.
        smoothed = replace(self, priors={"weights_prior": np.full(shape[1:], 2.0)})
        batch = as_batch(self.neutral(frames, n_states), len(labels))
        return smoothed.update(batch, counts, self.constraints.keys())


def mixture_moments(weights: Doubles, means: Doubles, variances: Doubles) -> Moments:
    """Return the mean and variance, (..., D), of mixtures of K parts with (..., K) weights."""
    mean = np.einsum("...k,...kd->...d", weights, means)
    variance = np.zeros(mean.shape)
    count = 1 + _BLOCK_VALUES // max(mean.size, 1)
    for first in range(0, weights.shape[-1], count):
        some = slice(first, first + count)
        squares = variances[..., some, :] + (means[..., some, :] - mean[..., None, :]) ** 2
        variance += np.einsum("...k,...kd->...d", weights[..., some], squares)
    return mean, variance
