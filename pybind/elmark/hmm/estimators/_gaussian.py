"""States that emit from one normal distribution each."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.parameters import MATRIX_TYPES, covariance_shape
from elmark._io.schema import fields
from elmark.distributions import _covariance
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._protocol import Distribution
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import CHAIN, BaseHMM
from elmark.hmm.estimators._chain_attributes import attribute
from elmark.hmm.estimators._normal import NormalHMM


class GaussianHMM(NormalHMM):
    """A hidden Markov model with Gaussian emissions.

    `BaseHMM` describes the other parameters. The letters of `means_` and `covars_` are "m" and "c".

    Parameters
    ----------
    covariance_type : {"diag", "full", "spherical", "tied"}
        Each state has a variance per feature, a matrix or one variance; or all share a matrix.
    min_covar : float, optional
        The least variance. By default it follows the grid that the data lie on, and the number of
        frames in a state.
    means_prior, means_weight : float or array
        A normal prior: its mean, and its weight in frames.
    covars_prior, covars_weight : float or array, optional
        An inverse gamma or inverse Wishart prior. The first is added to the scatter. What the
        second exceeds 1 by, or n_features for matrices, is added to the number of frames.

    Attributes
    ----------
    means_ : (n_components, n_features) array
    """

    _ATTRIBUTES = CHAIN | {"m": "means_", "c": "_covars_"}
    _FAMILY_SETTINGS: ClassVar[tuple[str, ...]] = ("covariance_type",)
    _FIELDS = BaseHMM._FIELDS | fields("means_", covars="_covars_")

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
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

    @property
    def covars_(self) -> Doubles:
        """The covariance matrices, of shape (n_components, n_features, n_features).

        They may be set in that shape, or as (n_components,) for "spherical", (n_components,
        n_features) for "diag" and (n_features, n_features) for "tied".
        """
        kind, compact = self._family_options()["covariance_type"], attribute(self, "_covars_")
        return _covariance.as_matrices(compact, kind, self.n_components, self.n_features or 1)

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        kind = self._family_options()["covariance_type"]
        self._covars_ = _compact(doubles(covars, "covars_"), kind, self.n_components)

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        covars = attributes.get("_covars_", ())
        if attributes.get("covariance_type") == "spherical" and np.ndim(covars) == 2:
            attributes["_covars_"] = covars[:, 0].copy()  # hmmlearn repeats them for each feature
        return super()._from_version_1(attributes)

    def _emissions(self) -> Distribution:
        return Gaussian(**self._family_options())

    def _priors(self, n_features: int) -> dict[str, Doubles]:
        means_shape = self.n_components, n_features
        return self._means_priors(means_shape, means_shape) | self._scatter_priors(n_features)

    def _scatter_priors(self, n_features: int) -> dict[str, Doubles]:
        if not self._has_covariance_prior():
            return {}
        kind, scatter, weight = self.covariance_type, np.zeros(()), np.zeros(())
        shape = covariance_shape(kind, (self.n_components, n_features))
        if self.covars_prior is not None:
            if kind == "spherical" and np.ndim(self.covars_prior) == 2:
                scatter = _settings.prior(self.covars_prior, "covars_prior", (*shape, n_features))
                scatter = scatter.mean(axis=1)
            else:
                scatter = _settings.prior(self.covars_prior, "covars_prior", shape)
        if self.covars_weight is not None:
            per_state = shape[:1] if kind != "tied" else ()
            weight = _settings.amounts(self.covars_weight, "covars_weight", per_state)
            weight = weight.reshape(per_state + (1,) * (len(shape) - len(per_state)))
        weight = np.maximum(weight - (n_features if kind in MATRIX_TYPES else 1), 0)
        return self._covariance_priors(scatter, weight, shape, n_features)


def _compact(covars: Doubles, kind: str, n_states: int) -> Doubles:
    """Return a copy of covariances in the compact shape, if no information is lost."""
    if kind == "tied" and covars.ndim == 2 and covars.shape[0] == covars.shape[1]:
        return covars.copy()
    if covars.shape[:1] == (n_states,) and covars.size == n_states:
        covars = covars.reshape(n_states, 1, 1)
    is_matrices = covars.ndim == 3 and covars.shape[1] == covars.shape[2]
    is_variances = covars.ndim == 2 and kind not in MATRIX_TYPES
    if not (is_matrices or is_variances) or len(covars) != n_states or not covars.size:
        raise ValueError(
            f"covars_ of shape {covars.shape} do not fit {n_states} states of covariance_type "
            f"{kind!r}; (n_components, n_features, n_features) fits every type"
        )
    if is_matrices and kind not in MATRIX_TYPES:
        diagonals = covars.diagonal(axis1=1, axis2=2)
        if np.count_nonzero(covars) != np.count_nonzero(diagonals):
            raise ValueError(f"covars_ must be diagonal for covariance_type {kind!r}")
        covars = diagonals
    if kind in ("diag", "full"):
        return covars.copy()
    compact = covars[0] if kind == "tied" else covars[:, 0]
    if not np.array_equal(_covariance.expand(compact, kind, covars.shape[:2]), covars, True):
        what = "state" if kind == "tied" else "feature"
        raise ValueError(f"covars_ must be the same for every {what} for covariance_type {kind!r}")
    return compact.copy()
