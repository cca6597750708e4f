"""k-means for the few thousand points that a start is drawn from.

A search calls it dozens of times, often with some clusters given, and on data with fewer distinct
points than clusters; scikit-learn's costs milliseconds a call and warns of the last.
"""

import numpy as np

from elmark._engine import Doubles, Path, Reals
from elmark.hmm._data import rows_by_label

_MOST_ITERATIONS = 10
_SEED_TRIALS = 12
_GRID = 2.0**12


def sums_by_label(values: Reals, labels: Path, n_labels: int) -> Doubles:
    """Return the sum of the rows that have each label."""
    width = values.shape[1]
    cells = (labels * width)[:, None] + np.arange(width)
    sums = np.bincount(cells.ravel(), values.ravel(), n_labels * width)
    return sums.reshape(n_labels, width).astype(np.float64, copy=False)


def cluster(points: Doubles, k: int, rng: np.random.Generator, known: Path | None = None) -> Path:
    """Return a label below k for each point. Those that are not negative in `known` are kept."""
    # On a grid, points of about unit spread no longer carry the rounding of the data's units.
    points = np.rint(points * _GRID)
    centres, placed = np.zeros((k, points.shape[1])), np.zeros(k, dtype=bool)
    if known is not None:
        placed = _move_to_means(centres, points[known >= 0], known[known >= 0])
    _seed(centres, placed, points, rng)
    labels = np.full(len(points), -1)
    for _ in range(_MOST_ITERATIONS):
        previous, labels = labels, _distances(points, centres).argmin(axis=1)
        if known is not None:
            labels = np.where(known >= 0, known, labels)
        if np.count_nonzero(labels != previous) <= len(points) // 100:
            break
        _move_to_means(centres, points, labels)
    return labels


def subdivide(points: Doubles, groups: Path, k: int, rng: np.random.Generator) -> Path:
    """Return ``k * groups`` plus the cluster of each point within its group."""
    labels, seed = k * groups, rng.integers(2**63)
    for _, rows in rows_by_label(groups):
        # With one seed for all, the numbering of the groups does not matter.
        labels[rows] += cluster(points[rows], k, np.random.default_rng(seed))
    return labels


def _move_to_means(centres: Doubles, points: Doubles, labels: Path) -> np.ndarray:
    """Move each centre that has points to their mean, and return which those are."""
    sizes = np.bincount(labels, minlength=len(centres))
    sums = sums_by_label(points, labels, len(centres))
    np.divide(sums, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    return sizes > 0


def _distances(points: Doubles, centres: Doubles) -> Doubles:
    """Return squared distances, less the squared length of each point."""
    distances = points @ (-2 * centres.T)
    distances += np.einsum("kd,kd->k", centres, centres)
    return distances


def _seed(centres: Doubles, placed: np.ndarray, points: Doubles, rng: np.random.Generator) -> None:
    """Place the other centres by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    lengths = np.einsum("nd,nd->n", points, points)
    order = lengths.argsort(kind="stable")  # so that the order of the points does not matter
    points, lengths = points[order], lengths[order]
    if not placed.any():
        centres[0], placed[0] = points[int(rng.random() * len(points))], True
    nearest = np.maximum(_distances(points, centres[placed]).min(axis=1) + lengths, 0)
    for index in np.flatnonzero(~placed):
        cumulative = nearest.cumsum()
        trials = cumulative.searchsorted(rng.random(_SEED_TRIALS) * cumulative[-1])
        outcomes = -2 * points[trials] @ points.T + lengths[trials, None] + lengths
        np.clip(outcomes, 0, nearest, out=outcomes)
        best = outcomes.sum(axis=1).argmin()
        centres[index], nearest = points[trials[best]], outcomes[best]
