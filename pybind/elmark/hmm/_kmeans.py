"""k-means for the few thousand points that a start is drawn from, and sums over its clusters.

A search calls it dozens of times, often with some clusters given, and on data with fewer distinct
points than clusters; scikit-learn's costs milliseconds a call and warns of the last.
"""

from typing import NamedTuple

import numpy as np

from elmark._engine import Doubles, Path, Reals
from elmark._native import check, lib, pointer

# Centres are found from a sample of this many points for each, which EM then makes up for.
_POINTS_PER_CENTRE, _LEAST_SAMPLE = 128, 512
_MOST_SPARE = 256
# Rounded to this fraction of their spread, points no longer carry the rounding of their units.
_GRID = 2.0**12


class GroupMoments(NamedTuple):
    """Each has a row for every group and a column for every feature."""

    seen: Doubles
    """The number of values that are not missing."""
    means: Doubles
    scatter: Doubles
    """The sum of squared deviations from the mean."""


def group_moments(values: Reals, labels: Path, n_labels: int) -> GroupMoments:
    """Return the moments of the rows that have each label."""
    values = np.ascontiguousarray(values, np.float64)
    moments = GroupMoments(*np.empty((3, n_labels, values.shape[1])))
    rows = pointer(values), *values.shape, pointer(labels)
    check(lib.elmark_group_moments(*rows, n_labels, *map(pointer, moments)))
    return moments


def sums_by_label(values: Reals, labels: Path, n_labels: int) -> Doubles:
    """Return the sum of the rows that have each label, without what is missing."""
    seen, means, _ = group_moments(values, labels, n_labels)
    return seen * means


def cluster(points: Doubles, k: int, rng: np.random.Generator, known: Path | None = None) -> Path:
    """Return a label below k for each point. Those that are not negative in `known` are kept."""
    return _labels(points, k, rng, None, known)


def subdivide(points: Doubles, groups: Path, k: int, rng: np.random.Generator) -> Path:
    """Return ``k * groups`` plus the cluster of each point within its group."""
    return _labels(points, k, rng, groups, None)


def _labels(
    points: Doubles, k: int, rng: np.random.Generator, groups: Path | None, known: Path | None
) -> Path:
    rounded = np.rint(points * _GRID).astype(np.float32, order="C")
    labels = np.empty(len(points), np.int64)
    task = {
        "points": pointer(rounded),
        "n_points": len(points),
        "width": points.shape[1],
        "n_clusters": k,
        "n_spare": min(k, _MOST_SPARE) if known is None else 0,
        "n_steps": 10,
        "sample_size": max(_POINTS_PER_CENTRE * k, _LEAST_SAMPLE) if known is None else len(points),
        "seed": rng.bit_generator.random_raw(),
        "n_groups": 1 if groups is None else int(groups.max()) + 1,
        "groups": pointer(groups),
        "known": pointer(known),
    }
    check(lib.elmark_cluster([task], pointer(labels)))
    return labels
