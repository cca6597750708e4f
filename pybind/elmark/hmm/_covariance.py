"""The four covariance types, and the scales that their floors go by.

Means have the shape (..., D), with one or two leading axes. Covariances are *compact* as a model
stores them, or *expanded* to (..., D) variances or (..., D, D) matrices, one for each mean.
"""

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.blas import one_blas_thread
from elmark._core.native import check, double_pointer, lib, matrix, readable
from elmark._core.parameters import MATRIX_TYPES
from elmark._data.frames import Frames
from elmark._data.rows import is_large, summed

TYPES = ("spherical", "diag", "tied", "full")

# The core's default floor, as a share of the square of a feature's scale.
RELATIVE_FLOOR = 1e-8
_SCALE_SAMPLE = 256  # the rows, at one stride, that the core takes scales from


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


def variances(expanded: Doubles, kind: str) -> Doubles:
    """Return the diagonals."""
    return expanded.diagonal(axis1=-2, axis2=-1) if kind in MATRIX_TYPES else expanded


def feature_scales(frames: Frames) -> Doubles:
    """Return about the standard deviation that each feature has within a state."""
    if is_large(frames):
        return _scales_of_large(frames)
    frames, scales = readable(frames), np.empty(frames.shape[1])
    check(lib.elmark_feature_scales([matrix(frames)], double_pointer(scales)))
    return scales


def _scales_of_large(frames: Frames) -> Doubles:
    """Fetch what the core would read: a sample, and the ends of a column that is constant in it."""
    sample = np.asarray(frames[:: -(-len(frames) // _SCALE_SAMPLE)])
    scales, (low, high) = feature_scales(sample), _finite_ends(sample)
    if (low < high).all():
        return scales
    ends = summed(_finite_ends, lambda *both: _finite_ends(np.vstack(both)), [frames])
    return np.where(low < high, scales, feature_scales(ends))


def _finite_ends(frames: Frames) -> Doubles:
    is_finite, values = np.isfinite(frames), np.asarray(frames, np.float64)
    low = values.min(axis=0, where=is_finite, initial=np.inf)
    return np.array([low, values.max(axis=0, where=is_finite, initial=-np.inf)])


def log_spreads(expanded: Doubles, scales: Doubles, kind: str) -> Doubles:
    """Return the log variance along each principal axis, in units of `scales`."""
    if kind not in MATRIX_TYPES:
        values = expanded / np.square(scales.min() if kind == "spherical" else scales)
    else:
        with one_blas_thread():
            values = np.linalg.eigvalsh(expanded / np.outer(scales, scales))
    spreads: Doubles = np.log(np.maximum(values, RELATIVE_FLOOR))
    return spreads
