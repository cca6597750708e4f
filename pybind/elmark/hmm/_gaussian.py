"""States that emit from one normal distribution each."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray, doubles
from elmark._core.engine import Emissions, Family
from elmark._core.parameters import MATRIX_TYPES
from elmark._data.frames import Frames
from elmark.hmm import _covariance, _settings
from elmark.hmm._model import CHAIN
from elmark.hmm._normal import CovariancePrior, NormalHMM


class GaussianHMM(NormalHMM):
    """A hidden Markov model with Gaussian emissions.

    `BaseHMM` describes the other parameters. The letters of `means_` and `covars_` are "m" and "c".

    Parameters
    ----------
    covariance_type : {"diag", "full", "spherical", "tied"}
        Each state has a variance per feature, a matrix or one variance; or all share a matrix.
    min_covar : float, optional
        The least variance. The default is 1e-8 of each feature's typical variance.
    means_prior, means_weight : float or array
        A normal prior: its mean, and its weight in frames.
    covars_prior, covars_weight : float or array, optional
        An inverse gamma or inverse Wishart prior. The first is added to the scatter. What the
        second exceeds 1 by, or n_features for matrices, is added to the number of frames.

    Attributes
    ----------
    means_ : (n_components, n_features) array
    """

    _PARAMETERS = CHAIN | {"m": "means_", "c": "_covars_"}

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
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    @property
    def covars_(self) -> Doubles:
        """The covariance matrices, of shape (n_components, n_features, n_features).

        They may be set in that shape, or as (n_components,) for "spherical", (n_components,
        n_features) for "diag" and (n_features, n_features) for "tied".
        """
        self._require(["_covars_"])
        kind, compact = self._kind(), self._covars_
        width = (self.n_features or 1) if kind == "spherical" else compact.shape[-1]
        expanded = _covariance.expand(compact, kind, (self.n_components, width))
        return expanded if kind in MATRIX_TYPES else expanded[:, :, None] * np.eye(width)

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        self._covars_ = _compact(doubles(covars, "covars_"), self._kind(), self.n_components)

    def _leading_shape(self) -> tuple[int, ...]:
        return (self.n_components,)

    def _emissions(self) -> Emissions:
        means = self._means()
        covariances = self._compact_covariances(means)
        return Emissions(Family.GAUSSIAN, means, covariances, covariance_type=self.covariance_type)

    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        return self._guess_gaussians(frames, states, broad=broad)

    def _covariance_prior(self, shape: tuple[int, ...], n_features: int) -> CovariancePrior:
        kind = self.covariance_type
        scatter = weight = np.zeros(())
        if self.covars_prior is not None:
            if kind == "spherical" and np.ndim(self.covars_prior) == 2:
                scatter = _settings.prior(self.covars_prior, "covars_prior", (*shape, n_features))
                scatter = scatter.mean(axis=1)
            else:
                scatter = _settings.prior(self.covars_prior, "covars_prior", shape)
        if self.covars_weight is not None:
            per_state = shape[:1] if kind != "tied" else ()
            weight = _settings.prior(self.covars_weight, "covars_weight", per_state)
            weight = weight.reshape(per_state + (1,) * (len(shape) - len(per_state)))
        return CovariancePrior(
            scatter, np.maximum(weight - (n_features if kind in MATRIX_TYPES else 1), 0)
        )

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        return self._sample_gaussians(states, rng)

    def _emission_moments(self) -> tuple[Doubles, Doubles]:
        means, covariances = self._gaussians()
        return means, _covariance.variances(covariances, self.covariance_type)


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
