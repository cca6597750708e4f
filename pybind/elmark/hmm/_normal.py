"""What the Gaussian and the Gaussian mixture family share."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.blas import one_blas_thread
from elmark._core.engine import Emissions, Family
from elmark._core.parameters import MATRIX_TYPES, covariance_shape
from elmark._core.trainer import floored
from elmark._data.frames import Frames, rows_by_label
from elmark.hmm import _covariance, _settings
from elmark.hmm._builtin import BuiltinHMM
from elmark.hmm._cluster import group_moments
from elmark.hmm._covariance import RELATIVE_FLOOR
from elmark.hmm._transitions import Statistics
from elmark.hmm._views import standardised

_LARGEST_SCALE = {"double": 1e140, "single": 1e15}
# A variance that is on the floor, or rests on few frames, is credited as if it were at least
# this share of the squared scale.
_CREDIBLE_VARIANCE = 1e-1
_FEW_FRAMES = 10


class CovariancePrior(NamedTuple):
    """What a prior adds to the compact scatter, and to the weight that it is divided by."""

    scatter: Any
    weight: Any


class NormalHMM(BuiltinHMM):
    """A model whose frames come from normal distributions, one for each vector in `means_`."""

    covariance_type: str
    min_covar: float | None
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any
    means_: Any

    _KEY = "m"
    _ENGINE_READS = (*BuiltinHMM._ENGINE_READS, "covariance_type")

    def score_gradient(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Reals:
        """Return the derivative of `score` by each value of X, of shape (n_samples, n_features)."""
        if self._has_own_likelihood():
            raise TypeError(f"{type(self).__name__} has its own likelihood, and so no gradient")
        engine, data = self._prepare(X, lengths, states, inputs)
        return engine.gradient(data)[1][:, -self.n_features :]

    @abstractmethod
    def _leading_shape(self) -> tuple[int, ...]:
        """Return the shape of `means_` without its last axis."""

    @abstractmethod
    def _covariance_prior(self, shape: tuple[int, ...], n_features: int) -> CovariancePrior:
        """Read `covars_prior` and `covars_weight` for covariances of a compact shape."""

    def _kind(self) -> str:
        return _settings.one_of(self.covariance_type, "covariance_type", _covariance.TYPES)

    def _check_settings(self) -> None:
        super()._check_settings()
        self._kind()

    def _arrays(self) -> dict[str, Any]:
        arrays = super()._arrays()
        arrays["scales"] = self._scales
        return arrays

    def _means(self) -> Doubles:
        name = self._PARAMETERS["m"]
        return _settings.shaped(getattr(self, name), name, (*self._leading_shape(), None))

    def _compact_covariances(self, means: Doubles) -> Doubles:
        shape = covariance_shape(self._kind(), means.shape)
        return _settings.shaped(getattr(self, self._PARAMETERS["c"]), "covars_", shape)

    def _gaussians(self) -> tuple[Doubles, Doubles]:
        """Return the means and the expanded covariances."""
        means = self._means()
        compact = self._compact_covariances(means)
        return means, _covariance.expand(compact, self.covariance_type, means.shape)

    def _n_clusters(self) -> int:
        return math.prod(self._leading_shape())

    def _has_correlations(self) -> bool:
        return self.covariance_type in MATRIX_TYPES and len(self._scales) > 1

    def _survey(self, frames: Frames) -> None:
        self._scales = _covariance.feature_scales(frames)

    def _neutral_emissions(self, frames: Frames) -> Emissions:
        limit = _settings.chosen(self.precision, "precision", _LARGEST_SCALE)
        for column in np.flatnonzero((self._scales > limit) | (self._scales < 1 / limit)):
            if math.isfinite(scale := self._scales[column]):  # scoring locates an infinity
                raise ValueError(
                    f"column {column} of X varies on a scale of {scale:.0e}, whose square "
                    f"{self.precision} precision cannot hold; rescale it"
                )
        shape = (1, 1, frames.shape[1])
        return Emissions(Family.GAUSSIAN, np.zeros(shape), np.ones(shape))

    def _views(self, frames: Doubles) -> Iterator[Doubles]:
        """Offer the values, and their sizes for states that differ in spread alone."""
        yield (values := standardised(frames))
        yield np.sqrt(np.abs(values - np.median(values, axis=0)))

    def _guess_gaussians(
        self, frames: Doubles, labels: IntArray, *, broad: bool
    ) -> dict[str, Doubles]:
        """Return means and covariances for frames that are labelled with their Gaussian."""
        kind, leading = self.covariance_type, self._leading_shape()
        count, width = self._n_clusters(), frames.shape[1]
        seen, means, scatter = group_moments(frames, labels, count)
        sizes, n_seen = np.bincount(labels, minlength=count), np.maximum(seen.sum(axis=0), 1)
        origin = (seen * means).sum(axis=0) / n_seen
        means = np.where(seen, means, origin)

        # Each is drawn towards uncorrelated features with the variance within or across all,
        # which stands in for missing values too.
        pull = sizes * broad + 1 + width * (kind == "full")
        shared = (scatter + seen * np.square(means - origin) if broad else scatter).sum(0) / n_seen
        borrowed = ((pull + sizes)[:, None] - seen) * shared
        if kind in MATRIX_TYPES:
            scatter = borrowed[:, :, None] * np.eye(width)
            residuals = frames - means.take(labels, axis=0)
            residuals[np.isnan(residuals)] = 0
            for label, rows in rows_by_label(labels):
                own = residuals.take(rows, axis=0)
                scatter[label] += own.T @ own
        else:
            scatter += borrowed
        scatter, weights = _covariance.pool(
            scatter.reshape(leading + scatter.shape[1:]), (sizes + pull).reshape(*leading, 1), kind
        )
        return {"m": means.reshape(*leading, width), "c": self._floor(scatter / weights)}

    def _floor_rules(self) -> dict[str, Any]:
        least = 0 if self.min_covar is None else _settings.number(self.min_covar, "min_covar", 0)
        return {"scales": self._scales, "min_variance": least}

    def _floor(self, compact: Doubles) -> Doubles:
        return floored(compact, self.covariance_type, self._floor_rules(), self._dtype())

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        means: Any = emissions.means
        rules = self._covariance_rules()
        if not _settings.is_default(self.means_weight, 0):
            rules["means_prior"] = _settings.prior(self.means_prior, "means_prior", means.shape)
            rules["means_weight"] = np.broadcast_to(self._means_strength(means.shape), means.shape)
        return rules

    def _covariance_rules(self) -> dict[str, Any]:
        rules = self._floor_rules()
        if "c" in self.params and (self.covars_prior is not None or self.covars_weight is not None):
            kind, width = self.covariance_type, len(self._scales)
            shape = covariance_shape(kind, (*self._leading_shape(), width))
            scatter, weight = self._covariance_prior(shape, width)
            # The core sums over the features that share a variance, where a prior has their mean.
            n_sharing = width if kind == "spherical" else 1
            each = (*shape[:-2], 1, 1) if kind in MATRIX_TYPES else shape
            rules["covariances_prior"] = np.broadcast_to(n_sharing * scatter, shape)
            rules["covariances_weight"] = np.broadcast_to(n_sharing * weight, each)
        return rules

    def _means_strength(self, shape: tuple[int, ...]) -> Doubles:
        return _settings.prior(self.means_weight, "means_weight", shape)

    def _unearned_log_prob(self, stats: Statistics) -> float:
        if self.min_covar or stats["emitter_weights"] is None or "c" not in self.params:
            return 0.0
        spreads = _covariance.log_spreads(self._gaussians()[1], self._scales, self.covariance_type)
        spreads, weights = spreads.reshape(self._n_clusters(), -1), stats["emitter_weights"].ravel()
        n_fitted = spreads.shape[1] if self.covariance_type == "full" else 1
        is_thin = (weights < _FEW_FRAMES + n_fitted) & (self.covariance_type != "tied")
        is_suspect = is_thin[:, None] | (spreads < math.log(2 * RELATIVE_FLOOR))
        excess = np.maximum(math.log(_CREDIBLE_VARIANCE) - spreads, 0)
        return float(weights @ (excess * is_suspect).sum(axis=1)) / 2

    def _sample_gaussians(self, labels: IntArray, rng: np.random.Generator) -> Frames:
        """Return a draw from each of the Gaussians that `labels` count off."""
        means, covariances = self._gaussians()
        width = means.shape[-1]
        noise = rng.standard_normal((len(labels), width))
        if self.covariance_type in MATRIX_TYPES:
            with one_blas_thread():
                factors = np.linalg.cholesky(covariances.reshape(-1, width, width))
                for label, rows in rows_by_label(labels):
                    noise[rows] = noise[rows] @ factors[label].T
        else:
            noise *= np.sqrt(covariances).reshape(-1, width)[labels]
        noise += means.reshape(-1, width)[labels]
        return noise

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        means = self._means()
        n_covariances, width = self._compact_covariances(means).size, means.shape[-1]
        if self.covariance_type in MATRIX_TYPES:
            n_covariances = n_covariances // width * (width + 1) // 2
        return super()._get_n_fit_scalars_per_param() | {"m": means.size, "c": n_covariances}
