"""Ranks neurons by multiresponse sparse regression (Similä and Tikka 2005)."""

import numpy as np

from elmark._core.native import check, lib, pointer
from elmark.elm._checks import Array, Precision
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._least_squares import noise_level


def sparse_regression_order(sums: Gram, count: int, precision: Precision) -> Array:
    """Return the first `count` neurons to enter, each scaled to unit length."""
    lengths = np.sqrt(np.maximum(sums.hh.diagonal(), 0))
    scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-125)
    hh, th = (np.multiply(array, scale, order="C") for array in sums)
    hh *= scale[:, None]
    order, least_pivot = np.empty(min(count, len(hh)), np.int64), noise_level(precision, len(hh))
    sizes = len(hh), len(th), least_pivot, len(order)
    check(lib.elmark_elm_rank(pointer(hh), pointer(th), *sizes, pointer(order)))
    return order
