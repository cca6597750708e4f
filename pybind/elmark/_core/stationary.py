"""The stationary distribution of a transition matrix, or of each of a batch."""

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.native import check, double_pointer, lib, pointer


def stationary(matrices: Doubles) -> tuple[Doubles, bool]:
    """Return a stationary distribution of each matrix, and whether none has another."""
    return _solve(matrices, None, None)


def stationary_gradient(matrices: Doubles, counts: Doubles) -> Doubles:
    """Return the gradient of ``sum(counts * log(stationary))`` by the logits of each row."""
    gradients = np.empty(matrices.shape)
    _solve(matrices, doubles(counts, "counts").reshape(matrices.shape[:-1]), gradients)
    return gradients


def _solve(
    matrices: Doubles, counts: Doubles | None, gradients: Doubles | None
) -> tuple[Doubles, bool]:
    matrices, n = doubles(matrices, "transmat"), matrices.shape[-1]
    assert matrices.shape[-2] == n
    shares = np.empty(matrices.shape[:-1])
    arrays = double_pointer(matrices), pointer(counts), double_pointer(shares), pointer(gradients)
    return shares, bool(check(lib.elmark_stationary(shares.size // n, n, *arrays)))
