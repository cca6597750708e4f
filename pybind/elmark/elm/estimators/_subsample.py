"""A subsample of the distinct rows: those of the lowest hashes (a bottom-k sketch).

It is the same in any order of the rows and any division into blocks, and a row that comes twice
is the same to it as a row of weight 2.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from elmark._data.rows import even_steps
from elmark.elm._checks import Array, require_in_range
from elmark.elm.estimators._samples import Batch, Coding, Matrix, dense, require_valid

CAPACITY = 4096
_CACHED_VALUES = 1 << 15
_MOSTLY_DISTINCT = 0.8
_MOST_LEVELS = 10  # of a column that is taken for a category


class Subsample(NamedTuple):
    """Up to `CAPACITY` distinct rows of positive weight, by rising hash."""

    hashes: Array
    batch: Batch
    total: float
    """The counts of all rows, in the subsample or not."""
    rows: int
    """The number of those rows."""

    @classmethod
    def of(cls, coding: Coding, batch: Batch) -> "Subsample":
        """Check a batch, and draw from it."""
        require_valid(batch.X)
        require_in_range(np.float64, y=batch.y)
        eligible = np.flatnonzero(coding.weights(batch))
        hashes = _mixed(_hashed(batch.X, 1) + _hashed(batch.y, 1 + batch.X.shape[1]))[eligible]
        drawn = _lowest(hashes, eligible, batch)
        return cls(*drawn, float(batch.counts[eligible].sum()), len(eligible))

    def merged(self, other: "Subsample") -> "Subsample":
        """Draw from the rows of both."""
        parts, y, counts = zip(self.batch, other.batch, strict=True)
        is_sparse = any(map(sparse.issparse, parts))
        X = sparse.vstack([*map(sparse.csr_array, parts)], "csr") if is_sparse else np.vstack(parts)
        drawn = _lowest(
            np.concatenate([self.hashes, other.hashes]),
            np.arange(len(self.hashes) + len(other.hashes)),
            Batch(X, np.concatenate(y), np.concatenate(counts)),
        )
        return Subsample(*drawn, self.total + other.total, self.rows + other.rows)

    @property
    def is_complete(self) -> bool:
        """Whether it has every row."""
        return len(self.hashes) < CAPACITY

    @property
    def size(self) -> int:
        """The number of distinct rows if it has them all, and otherwise that of all rows."""
        return len(self.hashes) if self.is_complete else self.rows

    def standing_for_all(self) -> Batch:
        """Return its rows, with counts that make up for those which it lacks."""
        counts = self.batch.counts
        if self.is_complete:
            return self.batch
        return self.batch._replace(counts=counts * (self.total / counts.sum()))

    def independent_counts(self, columns: Array) -> Array:
        """Return how many of each row's repeats are samples in their own right, at least 1.

        In a table of a few categories, rows recur by chance. Repeats beyond what independent
        columns would give are copies or weights.
        """
        X, y, counts = self.batch
        expected = np.full(len(counts), counts.sum())
        for column in (-1, *columns):
            if not (expected[counts > 1] > 1).any():
                break
            for values in y.T if column < 0 else dense(X[:, [column]]).T:
                _, level, sizes = np.unique(values, return_inverse=True, return_counts=True)
                expected *= (sizes[level] - (len(sizes) > _MOST_LEVELS)) / len(counts)
        return np.asarray(np.minimum(expected, counts).clip(min=1))


def lowest_hashes(hashes: Array) -> Array:
    """Return up to `CAPACITY` of the distinct hashes, from the lowest."""
    ordered = np.sort(hashes)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])[:CAPACITY].copy()


def distinct_rows(hashes: Array) -> float:
    """Return the number of rows behind `lowest_hashes`; from `CAPACITY` on, within about 2%."""
    return len(hashes) if len(hashes) < CAPACITY else (CAPACITY - 1) * 2.0**64 / float(hashes[-1])


def merged_repeats(X: Array, T: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return rows with the same sums. Where many of X repeat, those are one, of mean target."""
    _, first, group = np.unique(_hashed(X, 1), return_index=True, return_inverse=True)
    if len(first) > _MOSTLY_DISTINCT * len(X) or (X[first][group] != X).any():
        return X, T, weights
    totals = np.bincount(group, weights)
    shares = weights / np.where(totals > 0, totals, 1)[group]
    return X[first], sparse.csr_array((shares, (group, np.arange(len(X))))) @ T, totals


def _lowest(hashes: Array, rows: Array, batch: Batch) -> tuple[Array, Batch]:
    """Return the lowest hashes of these rows, one row for each, and the counts of its repeats."""
    is_low = hashes <= lowest_hashes(hashes).max(initial=0)
    rows = rows[is_low]
    kept, first, group = np.unique(hashes[is_low], return_index=True, return_inverse=True)
    X, y, _ = batch.taken(rows[first])
    return kept, Batch(X, y, np.bincount(group, batch.counts[rows]))


def _hashed(matrix: Matrix, first_key: int) -> Array:
    """Return a sum of each row's bits times odd keys. Zeros add nothing, so sparse rows agree."""
    keys = _mixed(first_key + np.arange(matrix.shape[1], dtype=np.uint64)) | np.uint64(1)
    if not isinstance(matrix, np.ndarray):
        parts = (_bits(matrix.data), matrix.indices, matrix.indptr)
        return np.asarray(sparse.csr_array(parts, matrix.shape) @ keys)
    hashes = np.empty(len(matrix), np.uint64)
    for rows in even_steps(len(matrix), _CACHED_VALUES // len(keys) + 1):
        hashes[rows] = np.einsum("ij,j->i", _bits(matrix[rows]), keys)
    return hashes


def _bits(values: Array) -> Array:
    bits: Array = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
    bits ^= bits >> np.uint64(32)  # round numbers differ in their high bits alone
    return bits


def _mixed(values: Array) -> Array:
    for shift in (32, 29, 32):
        values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        values ^= values >> np.uint64(shift)
    return values
