"""States that emit from a mixture of normal distributions each."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.engine import Emissions, Family
from elmark._core.parameters import MATRIX_TYPES
from elmark._data.frames import Frames
from elmark.hmm import _covariance, _settings
from elmark.hmm._categorical import CategoricalHMM
from elmark.hmm._cluster import on_grid, quantise, subdivide
from elmark.hmm._distributions import draw
from elmark.hmm._forecast import mixture_moments
from elmark.hmm._model import CHAIN
from elmark.hmm._normal import CovariancePrior, NormalHMM
from elmark.hmm._views import centred, standardised

_CELLS_PER_GAUSSIAN, _MOST_CELLS = 2, 512


class GMMHMM(NormalHMM):
    """A hidden Markov model with Gaussian mixture emissions.

    `BaseHMM` and `GaussianHMM` describe the other parameters. The letters of `means_`, `covars_`
    and `weights_` are "m", "c" and "w".

    Parameters
    ----------
    n_mix : int
        The number of Gaussians in each state.
    weights_prior : float or array
        The concentration of a Dirichlet prior.
    covars_prior, covars_weight : float or array, optional
        The shape and scale of an inverse gamma prior for "spherical" and "diag". The scale matrix
        and degrees of freedom of an inverse Wishart prior for "tied" and "full".
    covariance_type : {"diag", "full", "spherical", "tied"}
        With "tied", the Gaussians of one state share a matrix.

    Attributes
    ----------
    weights_ : (n_components, n_mix) array
    means_ : (n_components, n_mix, n_features) array
    covars_ : array
        Shaped like `weights_` for "spherical" and like `means_` for "diag"; (n_components, n_mix,
        n_features, n_features) for "full"; (n_components, n_features, n_features) for "tied".
    """

    n_mix: int
    weights_prior: Any
    weights_: Any
    covars_: Any

    _PARAMETERS = CHAIN | {"m": "means_", "c": "covars_", "w": "weights_"}
    _KEY_AXES = 3
    _ENGINE_READS = (*NormalHMM._ENGINE_READS, "n_mix")
    _DISTRIBUTIONS = (*CHAIN.values(), "weights_")

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        transitions: str = "fixed",
        n_init: int = 1,
        training: str = "baum-welch",
        n_stages: int | Sequence[int] | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    def _leading_shape(self) -> tuple[int, ...]:
        return (self.n_components, _settings.at_least(self.n_mix, "n_mix", 1))

    def _weights(self) -> Doubles:
        return _settings.shaped(self.weights_, "weights_", self._leading_shape())

    def _emissions(self) -> Emissions:
        means, kind = self._means(), self.covariance_type
        covariances = self._compact_covariances(means)
        return Emissions(Family.GAUSSIAN, means, covariances, self._weights(), covariance_type=kind)

    def _default_tol(self, n_frames: int) -> float:
        """Overlapping Gaussians trade frames for hundreds of steps, and gain next to nothing.

        Stop at a small share of what the score of such a model varies by through fitting noise.
        """
        if self.n_mix == 1:
            return super()._default_tol(n_frames)
        return max(1e-5 * n_frames, 0.02 * math.sqrt(self._size()))

    def _merit_margin(self) -> float:
        """Allow two standard deviations of what surplus Gaussians gain by fitting noise.

        Rival starts differ in a few states.
        """
        n_surplus = min(self.n_components, 3) * (self.n_mix - 1) * (2 * len(self._scales) + 1)
        return super()._merit_margin() + math.sqrt(2 * n_surplus)

    def _sketch(
        self, frames: Doubles, rng: np.random.Generator
    ) -> tuple[CategoricalHMM, Frames] | None:
        """Cut the space into cells: a state is the cells that occur together."""
        if self.n_mix == 1:
            return None
        count = min(_CELLS_PER_GAUSSIAN * self._n_clusters(), _MOST_CELLS)
        cells = quantise(on_grid(standardised(frames)), count, rng)[:, None]
        if (is_missing := np.isnan(frames)).any():
            cells = np.where(is_missing.all(axis=1, keepdims=True), np.nan, cells)
        sketch = CategoricalHMM(self.n_components, n_features=count, precision="single")
        sketch._survey(cells)
        return sketch, cells

    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        points = on_grid(centred(frames) / self._scales)
        labels = subdivide(points, states, self.n_mix, rng, shaped=True)
        sizes = np.bincount(labels, minlength=self._n_clusters()).reshape(-1, self.n_mix) + 1
        weights = sizes / sizes.sum(axis=1, keepdims=True)
        return self._guess_gaussians(frames, labels, broad=broad) | {"w": weights}

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        prior = _settings.concentrations(self.weights_prior, "weights_prior", self._leading_shape())
        return super()._emission_rules(emissions) | prior

    def _means_strength(self, shape: tuple[int, ...]) -> Doubles:
        return _settings.prior(self.means_weight, "means_weight", shape[:-1])[..., None]

    def _covariance_prior(self, shape: tuple[int, ...], n_features: int) -> CovariancePrior:
        """Count the normal prior of each mean as one frame too, as the joint mode does."""
        kind, first, second = self.covariance_type, self.covars_prior, self.covars_weight
        scatter = weight = np.zeros(())
        if kind in MATRIX_TYPES:
            if first is not None:
                scatter = _settings.prior(first, "covars_prior", shape)
            if second is not None:
                freedom = _settings.prior(second, "covars_weight", shape[:-2])[..., None, None]
                weight = freedom + n_features + 1 + (self.n_mix if kind == "tied" else 1)
            return CovariancePrior(scatter, weight)
        n_sharing = n_features if kind == "spherical" else 1
        if second is not None:
            scatter = 2 * _settings.prior(second, "covars_weight", shape) / n_sharing
        if first is not None:
            weight = 1 + 2 * (_settings.prior(first, "covars_prior", shape) + 1) / n_sharing
        return CovariancePrior(scatter, weight)

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        return self._sample_gaussians(states * self.n_mix + draw(self._weights(), states, rng), rng)

    def _emission_moments(self) -> tuple[Doubles, Doubles]:
        means, covariances = self._gaussians()
        variances = _covariance.variances(covariances, self.covariance_type)
        return mixture_moments(self._weights(), means, variances)

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        return super()._get_n_fit_scalars_per_param() | {"w": self._n_free("weights_")}
