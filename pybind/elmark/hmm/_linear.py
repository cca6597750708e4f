"""The normal equations of regressions whose inputs may be constant or collinear."""

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.native import check, double_pointer, element_type, lib
from elmark._core.parameters import copied


def pseudo_inverse(matrices: Doubles, squares: Doubles, dtype: np.dtype[np.generic]) -> Doubles:
    """Invert positive semidefinite matrices, leaving out the directions that the data do not fix.

    `squares` are the sums of squares, taken in `dtype`, that each row came from.
    """
    inverses, n = copied(matrices, "matrices"), matrices.shape[-1]
    squares = doubles(np.broadcast_to(squares, matrices.shape[:-1]), "squares")
    arrays = double_pointer(inverses), double_pointer(squares)
    check(lib.elmark_pseudo_inverses(squares.size // max(n, 1), n, *arrays, element_type(dtype)))
    return inverses
