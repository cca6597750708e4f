"""k-means for the few thousand points that a start is drawn from.

A search calls it dozens of times, often with some clusters given, and on data with fewer distinct
points than clusters; scikit-learn's costs milliseconds a call and warns of the last. Inside,
arrays have a first axis of groups, which are clustered side by side.
"""

import numpy as np

from elmark._engine import Doubles, Path, Reals
from elmark.hmm._data import label_order

_MOST_ITERATIONS = 10
_SEED_TRIALS = 12
# Centres are found from a sample of this many points for each, which EM then makes up for.
_POINTS_PER_CENTRE, _LEAST_SAMPLE = 64, 2048
_GRID = 2.0**12


def sums_by_label(values: Reals, labels: Path, n_labels: int) -> Doubles:
    """Return the sum of the rows that have each label."""
    width = values.shape[1]
    cells = (labels * width)[:, None] + np.arange(width)
    sums = np.bincount(cells.ravel(), values.ravel(), n_labels * width)
    return sums.reshape(n_labels, width).astype(np.float64, copy=False)


def cluster(points: Doubles, k: int, rng: np.random.Generator, known: Path | None = None) -> Path:
    """Return a label below k for each point. Those that are not negative in `known` are kept."""
    points, centres = _on_grid(points), np.zeros((1, k, points.shape[1]))
    size = max(_POINTS_PER_CENTRE * k, _LEAST_SAMPLE) if known is None else len(points)
    rows = _samples(points, np.zeros(len(points), np.int64), size)
    placed = np.zeros(k, dtype=bool)
    if known is not None:
        placed = _move_to_means(centres, points[None], known[None])[0]
    _settle(centres, placed, points[rows], rng, None if known is None else known[rows])
    labels = _nearest(points[None], centres)[0]
    return labels if known is None else np.where(known >= 0, known, labels)


def subdivide(points: Doubles, groups: Path, k: int, rng: np.random.Generator) -> Path:
    """Return ``k * groups`` plus the cluster of each point within its group."""
    points = _on_grid(points)
    present = (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
    sample = points[_samples(points, present, _POINTS_PER_CENTRE * max(k, 4))]
    centres = np.zeros((len(sample), k, points.shape[1]))
    _settle(centres, np.zeros(k, dtype=bool), sample, rng)
    lengths = _squares(centres)
    distances = [
        lengths[present, index] - 2 * np.einsum("nd,nd->n", points, centres[present, index])
        for index in range(k)
    ]
    labels: Path = k * groups + np.argmin(distances, axis=0)
    return labels


def _on_grid(points: Doubles) -> Doubles:
    """Round points of about unit spread, which then no longer carry the rounding of their units."""
    return np.rint(points * _GRID)


def _samples(points: Doubles, groups: Path, size: int) -> Path:
    """Return equally many rows of each group, spread evenly over the lengths of its points.

    So the order of the points does not matter. A small group repeats its rows.
    """
    order, counts = _squares(points).argsort(), np.bincount(groups)[:, None]
    order = order[label_order(groups[order], len(counts))]
    size = min(size, counts.max())
    ranks = (2 * np.arange(size) + 1) * counts // (2 * size)
    rows: Path = order[counts.cumsum(axis=0) - counts + ranks]
    return rows


def _settle(
    centres: Doubles,
    placed: np.ndarray,
    points: Doubles,
    rng: np.random.Generator,
    known: Path | None = None,
) -> None:
    """Seed the centres that are not placed, and run Lloyd's algorithm."""
    _seed(centres, placed, points, rng)
    labels = np.full(points.shape[:2], -1)
    for _ in range(_MOST_ITERATIONS):
        previous, labels = labels, _nearest(points, centres)
        if known is not None:
            labels = np.where(known >= 0, known, labels)
        if np.count_nonzero(labels != previous) <= labels.size // 50:
            break
        _move_to_means(centres, points, labels)


def _move_to_means(centres: Doubles, points: Doubles, labels: Path) -> np.ndarray:
    """Move each centre that has points to their mean, and return which those are."""
    members = (labels[:, None] == np.arange(centres.shape[1])[:, None]).astype(np.float64)
    sizes = members.sum(axis=2, keepdims=True)
    np.divide(members @ points, sizes, out=centres, where=sizes > 0)
    return np.asarray(sizes[..., 0] > 0)


def _squares(points: Doubles) -> Doubles:
    return np.asarray(np.einsum("...d,...d->...", points, points))


def _distances(points: Doubles, centres: Doubles) -> Doubles:
    """Return squared distances, less the squared length of each point."""
    distances = points @ (-2 * centres).mT
    distances += _squares(centres)[:, None]
    return distances


def _nearest(points: Doubles, centres: Doubles) -> Path:
    return np.asarray(_distances(points, centres).argmin(axis=2))


def _seed(centres: Doubles, placed: np.ndarray, points: Doubles, rng: np.random.Generator) -> None:
    """Place the other centres by greedy k-means++ (Arthur and Vassilvitskii 2007).

    All groups share the random numbers, so that their numbering does not matter.
    """
    lengths, each = _squares(points), np.arange(len(points))
    if not placed.any():
        centres[:, 0], placed[0] = points[:, int(rng.random() * points.shape[1])], True
    nearest = np.maximum(_distances(points, centres[:, placed]).min(axis=2) + lengths, 0)
    n_trials = min(_SEED_TRIALS, 4 + len(placed))
    for index in np.flatnonzero(~placed):
        cumulative = nearest.cumsum(axis=1)[:, None]
        trials = (cumulative >= rng.random((n_trials, 1)) * cumulative[..., -1:]).argmax(axis=2)
        outcomes = -2 * points[each[:, None], trials] @ points.mT
        outcomes += lengths[each[:, None], trials, None]
        outcomes += lengths[:, None]
        np.minimum(outcomes, nearest[:, None], out=outcomes)
        best = outcomes.sum(axis=2).argmin(axis=1)
        centres[:, index] = points[each, trials[each, best]]
        nearest = np.maximum(outcomes[each, best], 0)
