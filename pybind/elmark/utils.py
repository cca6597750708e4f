"""The array helpers of ``hmmlearn.utils``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from elmark.distributions._covariance import as_matrices

__all__ = ["fill_covars", "log_normalize", "normalize"]


def normalize(a: NDArray[Any], axis: int | None = None) -> None:
    """Scale an array in place to sum to 1, in all or along an axis. All zeros stay as they are."""
    totals = a.sum(axis, keepdims=True)
    a /= np.where(totals == 0, 1, totals)


def log_normalize(a: NDArray[Any], axis: int | None = None) -> None:
    """Shift logarithms in place so that their exponentials sum to 1. A lone one becomes 0."""
    if axis is not None and a.shape[axis] == 1:
        a[...] = 0
        return
    with np.errstate(under="ignore"):
        a -= logsumexp(a, axis, keepdims=True)


def fill_covars(
    covars: Any, covariance_type: str = "full", n_components: int = 1, n_features: int = 1
) -> NDArray[Any]:
    """Return a matrix for each state, from covariances in the compact shape of their type."""
    compact = np.ravel(covars) if covariance_type == "spherical" else np.asarray(covars)
    return as_matrices(compact, covariance_type, n_components, n_features)
