"""The four covariance types.

Means have the shape (..., D). Covariances are *compact* as a model stores them, or *expanded* to
(..., D) variances or (..., D, D) matrices, one for each mean.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.parameters import MATRIX_TYPES, covariance_shape
from elmark.distributions._links import Link, Reported

TYPES = ("spherical", "diag", "tied", "full")


def expand(compact: Doubles, kind: str, means_shape: tuple[int, ...]) -> Doubles:
    """Return one covariance for each mean."""
    if kind == "spherical":
        return compact[..., None].repeat(means_shape[-1], axis=-1)
    if kind == "tied":
        return compact[..., None, :, :].repeat(means_shape[-2], axis=-3)
    return compact


def as_matrices(compact: Doubles, kind: str, n_states: int, n_features: int) -> Doubles:
    """Return a matrix for each state."""
    expanded = expand(compact, kind, (n_states, n_features))
    return expanded if kind in MATRIX_TYPES else expanded[:, :, None] * np.eye(expanded.shape[1])


def variances(compact: Doubles, kind: str, means_shape: tuple[int, ...]) -> Doubles:
    """Return the variance of each feature, in the shape of the means."""
    if kind == "spherical":
        return expand(compact, kind, means_shape)
    values = compact.diagonal(axis1=-2, axis2=-1) if kind in MATRIX_TYPES else compact
    return np.broadcast_to(values[..., None, :], means_shape) if kind == "tied" else values


def uncorrelated(feature_variances: Doubles, kind: str, means_shape: tuple[int, ...]) -> Doubles:
    """Return compact covariances that all have these variances."""
    compact = np.empty(covariance_shape(kind, means_shape))
    if kind in MATRIX_TYPES:
        compact[...] = np.diag(feature_variances)
    else:
        compact[...] = feature_variances.mean() if kind == "spherical" else feature_variances
    return compact


def gradient(
    compact: Doubles, kind: str, weights: Doubles, products: Doubles, squares: Doubles
) -> tuple[Doubles, Doubles]:
    """Return the gradient by R coefficients of each mean, and by the covariances in their link.

    `products` are the (..., D, R) sums of residuals times regressors. `squares` are those of
    residuals times residuals, shaped like the expanded covariances.
    """
    covariances = expand(compact, kind, products.shape[:-1])
    if kind in MATRIX_TYPES:
        precisions = np.linalg.inv(covariances)
        each = precisions @ (squares - weights[..., None, None] * covariances) @ precisions / 2
        return precisions @ products, each.sum(axis=-3) if kind == "tied" else each
    each = (squares / covariances - weights[..., None]) / 2
    return products / covariances[..., None], each.sum(axis=-1) if kind == "spherical" else each


def reported(compact: Doubles, kind: str, axes: Sequence[Any]) -> list[Reported]:
    """Return standard deviations and correlations. `axes` are those of the means, but the last."""
    if kind not in MATRIX_TYPES:
        return [Reported("sd", np.sqrt(compact), Link.LOG, (*axes, "feature"))]
    axes = (*(axes[:-1] if kind == "tied" else axes), "feature", "feature")
    deviations = np.sqrt(compact.diagonal(axis1=-2, axis2=-1))
    correlations = compact / (deviations[..., None] * deviations[..., None, :])
    pairs = ~np.tri(compact.shape[-1], dtype=bool)
    return [
        Reported("sd", deviations, Link.LOG, axes),
        Reported("correlation", correlations, Link.CORRELATION, axes, pairs),
    ]
