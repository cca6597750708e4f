"""States that emit from a mixture of normal distributions each."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.parameters import MATRIX_TYPES, covariance_shape
from elmark._io.schema import fields
from elmark.distributions._mixture import GaussianMixture
from elmark.distributions._protocol import Distribution
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import CHAIN, BaseHMM
from elmark.hmm.estimators._normal import NormalHMM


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

    _ATTRIBUTES = CHAIN | {"m": "means_", "c": "covars_", "w": "weights_"}
    _KEY_AXES = 3
    _FAMILY_SETTINGS = ("covariance_type", "n_mix")
    _FIELDS = BaseHMM._FIELDS | fields("means_", "covars_", "weights_")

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
        durations: str | None = None,
        max_duration: int | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._keep(locals())

    def _emissions(self) -> Distribution:
        n_mix = _settings.at_least(self.n_mix, "n_mix", 1)
        return GaussianMixture(n_mix=n_mix, **self._family_options())

    def _priors(self, n_features: int) -> dict[str, Doubles]:
        leading = self.n_components, self.n_mix
        priors = self._means_priors((*leading, n_features), leading)
        if not _settings.is_default(self.weights_prior, 1):
            priors["weights_prior"] = _settings.amounts(
                self.weights_prior, "weights_prior", leading
            )
        if self._has_covariance_prior():
            shape = covariance_shape(self.covariance_type, (*leading, n_features))
            priors |= self._covariance_priors(
                *self._pseudo_sums(shape, n_features), shape, n_features
            )
        return priors

    def _pseudo_sums(self, shape: tuple[int, ...], n_features: int) -> tuple[Doubles, Doubles]:
        """Count the normal prior of each mean as one frame too, as the joint mode does."""
        kind, first, second = self.covariance_type, self.covars_prior, self.covars_weight
        scatter = weight = np.zeros(())
        if kind in MATRIX_TYPES:
            if first is not None:
                scatter = _settings.prior(first, "covars_prior", shape)
            if second is not None:
                freedom = _settings.prior(second, "covars_weight", shape[:-2])[..., None, None]
                weight = freedom + n_features + 1 + (self.n_mix if kind == "tied" else 1)
            return scatter, weight
        n_sharing = n_features if kind == "spherical" else 1
        if second is not None:
            scatter = 2 * _settings.prior(second, "covars_weight", shape) / n_sharing
        if first is not None:
            weight = 1 + 2 * (_settings.prior(first, "covars_prior", shape) + 1) / n_sharing
        return scatter, weight
