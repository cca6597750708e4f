"""The four covariance types, and the floors that keep them positive definite.

Means have the shape (..., D), with one or two leading axes. Covariances are *compact* as a model
stores them, or *expanded* to (..., D) variances or (..., D, D) matrices, one for each mean.
"""

import numpy as np

from elmark._blas import one_blas_thread
from elmark._engine import Doubles
from elmark.hmm._data import Frames

TYPES = ("spherical", "diag", "tied", "full")
MATRIX_TYPES = ("tied", "full")

# The default floor, as a share of the square of a feature's scale.
RELATIVE_FLOOR = 1e-8
_SCALE_SAMPLE = 256


def compact_shape(kind: str, means_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape in which covariances are stored."""
    if kind == "tied":
        return means_shape[:-2] + means_shape[-1:] * 2
    return {"spherical": means_shape[:-1], "diag": means_shape}.get(
        kind, means_shape + means_shape[-1:]
    )


def expand(compact: Doubles, kind: str, means_shape: tuple[int, ...]) -> Doubles:
    """Return one covariance for each mean."""
    if kind == "spherical":
        return compact[..., None].repeat(means_shape[-1], axis=-1)
    if kind == "tied":
        return compact[..., None, :, :].repeat(means_shape[-2], axis=-3)
    return compact


def pool(scatter: Doubles, weights: Doubles, kind: str) -> tuple[Doubles, Doubles]:
    """Return expanded scatter in the compact shape, and the weights that broadcast against it."""
    if kind == "spherical":
        return scatter.mean(axis=-1), weights
    if kind == "tied":
        return scatter.sum(axis=-3), weights.sum(axis=-1)[..., None, None]
    return scatter, weights[..., None] if kind == "diag" else weights[..., None, None]


def product(left: Doubles, right: Doubles, kind: str) -> Doubles:
    """Return the symmetric product of two vectors, in the expanded shape."""
    if kind not in MATRIX_TYPES:
        return left * right
    outer = left[..., :, None] * right[..., None, :]
    return (outer + outer.swapaxes(-1, -2)) / 2


def variances(expanded: Doubles, kind: str) -> Doubles:
    """Return the diagonals."""
    return expanded.diagonal(axis1=-2, axis2=-1) if kind in MATRIX_TYPES else expanded


def feature_scales(frames: Frames) -> Doubles:
    """Return about the standard deviation that each feature has within a state.

    It comes from the spacing of sorted values, which neither outliers nor distant levels widen.
    """
    sample = frames[:: -(-len(frames) // _SCALE_SAMPLE)].astype(np.float64)
    sample.sort(axis=0)
    with np.errstate(invalid="ignore"):  # the core reports infinities
        gaps = sample[1:] - sample[:-1]
    is_gap = gaps > 0
    n_gaps = is_gap.sum(axis=0)
    scales = np.zeros(frames.shape[1])
    if len(gaps):
        # Values that crowd towards a point, as tiny probabilities do, must not shrink it to 0.
        least = 1e-9 * gaps.sum(axis=0, where=is_gap)
        gaps[~is_gap] = np.inf
        gaps.sort(axis=0)
        quartile = gaps[n_gaps // 4, np.arange(len(scales))]
        np.multiply(quartile, n_gaps, out=scales, where=n_gaps > 0)
        np.maximum(scales, least, out=scales)
    for column in np.flatnonzero(n_gaps == 0):
        values = frames[:, column]
        span = float(np.fmax.reduce(values)) - float(np.fmin.reduce(values))
        scales[column] = span if span > 0 else 1.0
    return scales


def floor_matrices(matrices: Doubles, floors: Doubles, conditioning: float) -> Doubles:
    """Return the most likely matrices that exceed ``diag(floors)`` in every direction.

    The floors rise to the share `conditioning` of each diagonal, so that all can be factorised.
    """
    floors = np.maximum(floors, conditioning * matrices.diagonal(axis1=-2, axis2=-1))
    roots = np.sqrt(floors)
    units = roots[..., :, None] * roots[..., None, :]
    whitened = matrices / units
    with one_blas_thread():
        try:
            np.linalg.cholesky(whitened - np.eye(matrices.shape[-1]))
        except np.linalg.LinAlgError:
            values, vectors = np.linalg.eigh(whitened)
            lift: Doubles = (vectors * np.maximum(1 - values, 0)[..., None, :]) @ vectors.mT
            matrices = matrices + units * (lift + lift.mT) / 2
    return matrices


def log_spreads(expanded: Doubles, scales: Doubles, kind: str) -> Doubles:
    """Return the log variance along each principal axis, in units of `scales`."""
    if kind not in MATRIX_TYPES:
        values = expanded / np.square(scales.min() if kind == "spherical" else scales)
    else:
        with one_blas_thread():
            values = np.linalg.eigvalsh(expanded / np.outer(scales, scales))
    spreads: Doubles = np.log(np.maximum(values, RELATIVE_FLOOR))
    return spreads
