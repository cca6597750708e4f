"""The four covariance types, and the floors that keep them positive definite.

Means have the shape (..., D), with one or two leading axes. Covariances are *compact* as a model
stores them, or *expanded* to (..., D) variances or (..., D, D) matrices, one for each mean.
"""

from contextlib import nullcontext

import numpy as np

from elmark._blas import one_blas_thread
from elmark._engine import Doubles
from elmark.hmm._data import Frames

TYPES = ("spherical", "diag", "tied", "full")
MATRIX_TYPES = ("tied", "full")

# The default floor, as a share of the square of a feature's scale.
RELATIVE_FLOOR = 1e-8
_SCALE_SAMPLE = 256
# No BLAS starts threads for a matrix of this order, and limiting them costs more than it does.
_LARGEST_UNTHREADED = 8


def compact_shape(kind: str, means_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape in which covariances are stored."""
    if kind == "tied":
        return means_shape[:-2] + means_shape[-1:] * 2
    if kind == "full":
        return means_shape + means_shape[-1:]
    return means_shape if kind == "diag" else means_shape[:-1]


def expand(compact: Doubles, kind: str, means_shape: tuple[int, ...]) -> Doubles:
    """Return one covariance for each mean."""
    if kind == "spherical":
        return compact[..., None].repeat(means_shape[-1], axis=-1)
    if kind == "tied":
        return compact[..., None, :, :].repeat(means_shape[-2], axis=-3)
    return compact


def pool(scatter: Doubles, exposure: Doubles, kind: str) -> tuple[Doubles, Doubles]:
    """Return expanded scatter in the compact shape, and the weights that broadcast against it.

    `exposure` is the weight behind each feature, (..., D), or behind all, (..., 1).
    """
    if kind == "spherical":
        return scatter.mean(axis=-1), exposure.mean(axis=-1)
    if kind == "tied":
        return scatter.sum(axis=-3), exposure.sum(axis=-2)[..., None]
    return scatter, exposure if kind == "diag" else exposure[..., None]


def product(left: Doubles, right: Doubles, kind: str) -> Doubles:
    """Return the symmetric product of two vectors, in the expanded shape."""
    if kind not in MATRIX_TYPES:
        return left * right
    outer = left[..., :, None] * right[..., None, :]
    return (outer + outer.swapaxes(-1, -2)) / 2


def explained(shift: Doubles, first: Doubles, exposure: Doubles, kind: str) -> Doubles:
    """Return what second moments lose when the point that they are taken about moves by `shift`."""
    return product(shift, first + first - exposure * shift, kind)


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
    gaps.sort(axis=0)
    # Ties sort first and missing values last, so two rows show whether there are any.
    if len(gaps) and np.count_nonzero(np.minimum(gaps[0], gaps[-1]) > 0) == gaps.shape[1]:
        return _spacing(gaps)
    scales = np.empty(frames.shape[1])
    for column, spacings in enumerate(gaps.T):
        if len(spacings := spacings[spacings > 0]):
            scales[column] = _spacing(spacings)
            continue
        values = frames[:, column]
        span = float(np.fmax.reduce(values)) - float(np.fmin.reduce(values))
        scales[column] = span if span > 0 else 1.0
    return scales


def _spacing(gaps: Doubles) -> Doubles:
    """Return the span of as many gaps as there are, if each were their lower quartile."""
    # Values that crowd towards a point, as tiny probabilities do, must not shrink it to 0.
    return np.asarray(np.maximum(gaps[len(gaps) // 4] * len(gaps), 1e-9 * gaps[-1]))


def floor_matrices(matrices: Doubles, floors: Doubles, conditioning: float) -> Doubles:
    """Return the most likely matrices that exceed ``diag(floors)`` in every direction.

    The floors rise to the share `conditioning` of each diagonal, so that all can be factorised.
    """
    floors = np.maximum(floors, conditioning * matrices.diagonal(axis1=-2, axis2=-1))
    roots = np.sqrt(floors)
    units = roots[..., :, None] * roots[..., None, :]
    whitened = matrices / units
    with one_blas_thread() if len(roots.T) > _LARGEST_UNTHREADED else nullcontext():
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
