"""Arrays whose rows are probability distributions: estimating, counting and sampling them."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from elmark._engine import Doubles, Path, doubles
from elmark.hmm import _settings
from elmark.hmm._data import rows_by_label

MAX_TABLE_SIZE = 2**28
# A smaller total is made of denormal numbers, which have too few digits to normalise.
_SMALLEST_TOTAL = 1e-290


def reestimate(
    previous: Any, counts: Any, prior: object = None, name: str = "", *, keep_zeros: bool = False
) -> Any:
    """Return the mode of each row's Dirichlet posterior. A row without counts stays as it was.

    `previous` and `counts` are both dense or both sparse; `name` is that of the prior.
    """
    has_prior = not _settings.is_default(prior, 1)
    if not isinstance(counts, np.ndarray):
        return _reestimate_sparse(previous, counts, prior if has_prior else 1.0, name)
    if has_prior:
        counts = np.maximum(counts + (_settings.prior(prior, name, counts.shape) - 1), 0)
        if keep_zeros:
            counts[doubles(previous, name) == 0] = 0
    return quotient(counts, np.add.reduce(counts, -1, keepdims=True), _SMALLEST_TOTAL, previous)


def quotient(sums: Doubles, weights: Doubles, least: float, otherwise: Any) -> Doubles:
    """Return ``sums / weights``, and `otherwise` where a weight is not above `least`."""
    if weights.item(weights.argmin()) > least:  # argmin costs a fraction of min on small arrays
        return sums / weights
    is_used = weights > least
    return np.where(is_used, sums / np.where(is_used, weights, 1), otherwise)


def _reestimate_sparse(previous: Any, counts: Any, prior: object, name: str) -> Any:
    result = previous.tocsr().astype(np.float64)
    result.sum_duplicates()
    result.eliminate_zeros()
    rows, columns = result.nonzero()
    pseudo_counts = _settings.prior(prior, name, result.shape)[rows, columns] - 1
    values = np.maximum(scipy.sparse.csr_array(counts)[rows, columns] + pseudo_counts, 0)
    totals = np.bincount(rows, values)[rows]
    np.divide(values, totals, out=result.data, where=totals > _SMALLEST_TOTAL)
    return result


def support_size(distributions: Any) -> int:
    """Return the number of entries that are not zero."""
    is_sparse = hasattr(distributions, "count_nonzero")
    return int(distributions.count_nonzero() if is_sparse else np.count_nonzero(distributions))


def has_zeros(distributions: Any) -> bool:
    """Tell whether any outcome is ruled out."""
    return support_size(distributions) < math.prod(np.shape(distributions))


def shrunk_frequencies(counts: Doubles, *, broad: bool, rng: np.random.Generator) -> Doubles:
    """Return each row's frequencies, drawn towards those of all rows so that none is zero."""
    overall = counts.sum(axis=0) + 1 / counts.shape[1]
    # Unequal pseudo-counts tell apart rows whose counts are the same.
    jittered = overall / overall.sum() * rng.uniform(0.9, 1.1, counts.shape)
    blended = counts + (1 + (1.0 if broad else 0.1) * counts.sum(axis=1, keepdims=True)) * jittered
    frequencies: Doubles = blended / blended.sum(axis=1, keepdims=True)
    return frequencies


def draw(distributions: Doubles, rows: Path, rng: np.random.Generator) -> Path:
    """Return one draw from each of ``distributions[rows]``."""
    cumulative = distributions.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    uniforms = rng.random(len(rows))
    draws = np.empty(len(rows), dtype=np.int64)
    for row, where in rows_by_label(rows):
        draws[where] = cumulative[row].searchsorted(uniforms[where], side="right")
    return draws
