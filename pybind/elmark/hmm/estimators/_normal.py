"""What the estimators with Gaussian emissions share."""

from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, Reals
from elmark._core.parameters import MATRIX_TYPES
from elmark.distributions._covariance import TYPES
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import BaseHMM


class NormalHMM(BaseHMM):
    """The base of `GaussianHMM` and `GMMHMM`."""

    covariance_type: str
    min_covar: float | None
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any
    means_: Any

    def score_gradient(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Reals:
        """Return the derivative of `score` by each value of X, of shape (n_samples, n_features)."""
        prepared = self._prepared()
        if prepared.evidence is not None:
            raise TypeError(f"{type(self).__name__} has its own likelihood, and so no gradient")
        engine, data = prepared.on(self._read(prepared, X, lengths, states, inputs))
        return engine.gradient(data)[1][:, -self.n_features :]

    def _family_options(self) -> dict[str, Any]:
        least = self.min_covar
        return {
            "covariance_type": _settings.one_of(self.covariance_type, "covariance_type", TYPES),
            "min_variance": None if least is None else _settings.number(least, "min_covar", 0),
        }

    def _means_priors(
        self, shape: tuple[int, ...], weight_shape: tuple[int, ...]
    ) -> dict[str, Doubles]:
        if _settings.is_default(self.means_weight, 0):
            return {}
        weight = _settings.amounts(self.means_weight, "means_weight", weight_shape)
        weight = weight.reshape(weight_shape + (1,) * (len(shape) - len(weight_shape)))
        centre = _settings.prior(self.means_prior, "means_prior", shape)
        return {"means_prior": centre, "means_weight": np.broadcast_to(weight, shape)}

    def _has_covariance_prior(self) -> bool:
        return "c" in self.params and not (self.covars_prior is None and self.covars_weight is None)

    def _covariance_priors(
        self, scatter: Any, weight: Any, shape: tuple[int, ...], n_features: int
    ) -> dict[str, Doubles]:
        """Return what a prior adds to covariances of a compact shape, and to their weights."""
        is_matrix = self.covariance_type in MATRIX_TYPES
        scatter = np.broadcast_to(scatter, shape)
        variances = scatter.diagonal(axis1=-2, axis2=-1) if is_matrix else scatter
        if (variances < 0).any() or np.any(weight < 0):
            raise ValueError("covars_prior and covars_weight must not amount to a negative prior")
        # The core sums over the features that share a variance, where a prior has their mean.
        n_sharing = n_features if self.covariance_type == "spherical" else 1
        weights = np.broadcast_to(weight, (*shape[:-2], 1, 1) if is_matrix else shape)
        return {"covariances_prior": n_sharing * scatter, "covariances_weight": n_sharing * weights}
