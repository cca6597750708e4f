"""The normal equations of regressions whose inputs may be constant or collinear."""

import numpy as np

from elmark._blas import one_blas_thread
from elmark._engine import Doubles

# By precision: a direction with a smaller share of the sums of squares may be rounding error.
RESOLUTION = {"double": 1e-12, "single": 1e-5}


def pseudo_inverse(matrices: Doubles, squares: Doubles, precision: str) -> Doubles:
    """Invert positive semidefinite matrices, leaving out the directions that the data do not fix.

    `squares` are the sums of squares that each row came from, so that units do not matter.
    """
    is_seen = squares > 1e-280
    scales = is_seen / np.sqrt(np.where(is_seen, squares, 1))
    with one_blas_thread():
        values, vectors = np.linalg.eigh(matrices * scales[..., :, None] * scales[..., None, :])
        vectors *= scales[..., :, None]
        kept = np.where(values > RESOLUTION[precision], values, np.inf)
        inverse: Doubles = (vectors / kept[..., None, :]) @ vectors.mT
    return inverse
