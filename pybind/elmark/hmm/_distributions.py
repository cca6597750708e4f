"""Arrays whose rows are probability distributions: counting, guessing and sampling them."""

import math
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._data.frames import rows_by_label

MAX_TABLE_SIZE = 2**28


def support_size(distributions: Any) -> int:
    """Return the number of entries that are not zero."""
    is_sparse = hasattr(distributions, "count_nonzero")
    return int(distributions.count_nonzero() if is_sparse else np.count_nonzero(distributions))


def has_zeros(distributions: Any) -> bool:
    """Tell whether any outcome is ruled out."""
    if type(distributions) is np.ndarray:
        return bool(np.count_nonzero(distributions) < distributions.size)
    return support_size(distributions) < math.prod(np.shape(distributions))


def shrunk_frequencies(counts: Doubles, *, broad: bool, rng: np.random.Generator) -> Doubles:
    """Return each row's frequencies, drawn towards those of all rows so that none is zero."""
    overall = counts.sum(axis=0) + 1 / counts.shape[1]
    # Unequal pseudo-counts tell apart rows whose counts are the same.
    jittered = overall / overall.sum() * rng.uniform(0.9, 1.1, counts.shape)
    blended = counts + (1 + (1.0 if broad else 0.1) * counts.sum(axis=1, keepdims=True)) * jittered
    frequencies: Doubles = blended / blended.sum(axis=1, keepdims=True)
    return frequencies


def draw(distributions: Doubles, rows: IntArray, rng: np.random.Generator) -> IntArray:
    """Return one draw from each of ``distributions[rows]``."""
    cumulative = distributions.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    uniforms = rng.random(len(rows))
    draws = np.empty(len(rows), dtype=np.int64)
    for row, where in rows_by_label(rows):
        draws[where] = cumulative[row].searchsorted(uniforms[where], side="right")
    return draws
