"""The solution of the normal equations, at any rank, from one Cholesky factor.

Rounding leaves H'H with eigenvalues of either sign where the true ones are tiny or zero. So a floor
just above that noise is added to the diagonal, and its effect is then taken out again: directions
well above the floor get their exact solution and those beneath it none, as from a pseudo-inverse.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elmark.elm._checks import Precision
from elmark.elm.solvers._gram import Gram, largest, lower_copy
from elmark.elm.solvers._layer import Algebra

# Relative error of an entry of H'H. In single precision, errors average out over blocks of samples.
_ENTRY_NOISE = {np.float64: 16 * 2.0**-52, np.float32: 2.0**-23 / 2}
_FLOOR_GROWTH = 8
# Neurons within this factor of the strongest share one floor, so the solution has the least norm.
# Weaker ones get lower floors, so the scale of one neuron does not drown another.
_SHARED_FLOOR_RANGE = 100

# Where H'H has the eigenvalue e, let s = floor / (e + floor). The floored solution is 1 - s times
# the exact one. This polynomial in s is 1 / (1 - s) to fourth order at 0, and 0 to that order at 1.
_CORRECTION = np.convolve([1, -4, 6, -4, 1], [1, 5, 15, 35]).tolist()
_LARGEST_S = 1.25  # beyond it, noise has nearly cancelled the floor
_NEGLIGIBLE = 1e-4  # the terms after one this small change less than rounding has


class Factor(NamedTuple):
    """The lower Cholesky factor of H'H with the ridge and `floor` added to its diagonal."""

    lower: Any
    floor: Any


def noise_level(precision: Precision, neurons: int) -> float:
    """Return the expected error in the eigenvalues of H'H, relative to its diagonal."""
    return float(_ENTRY_NOISE[precision] * neurons**0.5)


def _floor_scale(xp: Any, diagonal: Any) -> Any:
    """Return what the floor of each neuron is in proportion to."""
    strongest = largest(diagonal)
    scale = xp.minimum(_SHARED_FLOOR_RANGE * diagonal, strongest)
    if not float(scale[scale.argmin()]) > 1e-250:
        scale = xp.where(scale > 1e-250, scale, strongest if strongest > 1e-250 else 1.0)
    return scale


def factors(
    algebra: Algebra, hh: Any, ridge: Any, precision: Precision, diagonal: Any = None
) -> Iterator[Factor]:
    """Yield factors of ``hh + diag(ridge)``, from the lowest floor that allows one upwards.

    If `hh` is a difference, `diagonal` is that of the larger sum, which sets its noise.
    """
    xp = algebra.xp
    scale = _floor_scale(xp, hh.diagonal() if diagonal is None else diagonal)
    level = noise_level(precision, len(hh))
    while level < 0.01:
        floor, matrix = level * scale, lower_copy(xp, hh)
        matrix_diagonal = matrix.ravel()[:: len(hh) + 1]
        matrix_diagonal += ridge + floor
        if (lower := algebra.cholesky(matrix)) is not None:
            yield Factor(lower, floor)
        level *= _FLOOR_GROWTH
    raise ValueError("HH is not positive semi-definite, so it is no Gram matrix")


def solved(algebra: Algebra, sums: Gram, ridge: Any, precision: Precision) -> tuple[Factor, Any]:
    """Return a factor, and the outputs-by-neurons weights of least penalised squared error."""
    for factor in factors(algebra, sums.hh, ridge, precision):
        if (beta := _solution(algebra, factor, sums.th)) is not None:
            break
    return factor, beta


def _solution(algebra: Algebra, factor: Factor, th: Any) -> Any:
    """Return the output weights without the effect of the floor; None if it is too low for that."""
    beta = algebra.solve(factor.lower, th)
    term = algebra.solve(factor.lower, beta * factor.floor)
    # The usual case, seen at little cost.
    if largest(abs(term) - _NEGLIGIBLE / 100 * abs(beta)) <= 0:
        return beta + term
    gain = factor.floor**0.5
    unit = algebra.xp.maximum(abs(beta * gain).max(axis=1, keepdims=True), np.finfo(float).tiny)
    length = ((beta * gain / unit) ** 2).sum(axis=1)
    for order, coefficient in enumerate(_CORRECTION[1:]):
        term = algebra.solve(factor.lower, term * factor.floor) if order else term
        previous, length = length, ((term * gain / unit) ** 2).sum(axis=1)
        if (length > _LARGEST_S**2 * previous).any():
            return None
        if (length <= _NEGLIGIBLE**2).all():
            return beta + term
        beta = beta + coefficient * term
    return beta
