"""Clusters the few thousand points that a start is drawn from, in space and in time.

A search does so dozens of times, often with some clusters given, and on data with fewer distinct
points than clusters; scikit-learn's k-means costs milliseconds a call and warns of the last.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray
from elmark._core.native import check, lib, pointer

Points: TypeAlias = NDArray[np.float32]
Labels: TypeAlias = NDArray[np.integer[Any]]

# Clusters are found from a sample of this many points for each, which EM then makes up for.
_POINTS_PER_CLUSTER, _LEAST_SAMPLE = 128, 512
_POINTS_PER_CELL = 64
_MOST_SPARE = 256
_STEPS, _CELL_STEPS = 8, 5
GRID = 2.0**12


def on_grid(values: Doubles) -> Points:
    """Round values of about unit spread, which then no longer carry the rounding of their units."""
    return np.rint(values * GRID).astype(np.float32, order="C")


def cluster(
    points: Points, k: int, rng: np.random.Generator, known: IntArray | None = None, *, shaped: bool
) -> IntArray:
    """Return a label below k for each point, from Gaussians if `shaped` and else by k-means.

    Labels that are not negative in `known` are kept.
    """
    if known is not None:
        return _labels(points, k, rng, known=pointer(known), n_spare=0, sample_size=len(points))
    return _labels(points, k, rng, rule=lib.ELMARK_LIKELIEST if shaped else lib.ELMARK_NEAREST)


def subdivide(
    points: Points, groups: IntArray, k: int, rng: np.random.Generator, *, shaped: bool
) -> IntArray:
    """Return ``k * groups`` plus the cluster of each point within its group.

    If `shaped`, it is drawn from Gaussians, so that those which overlap get their full spread.
    """
    settings = {"groups": pointer(groups), "n_groups": groups.max() + 1}
    if shaped:
        settings |= {"rule": lib.ELMARK_DRAWN, "n_spare": min(2 * k - 2, _MOST_SPARE)}
    return _labels(points, k, rng, sample_size=2 * _POINTS_PER_CLUSTER * k, **settings)


def quantise(points: Points, k: int, rng: np.random.Generator) -> IntArray:
    """Return which of k cells each point is in. They need not be the best."""
    settings = {"n_spare": 0, "n_steps": _CELL_STEPS, "sample_size": _POINTS_PER_CELL * k}
    return _labels(points, k, rng, rule=lib.ELMARK_LIKELIEST, **settings)


def _labels(points: Points, k: int, rng: np.random.Generator, **settings: Any) -> IntArray:
    labels = np.empty(len(points), np.int64)
    task = {
        "points": pointer(points),
        "n_points": len(points),
        "width": points.shape[1],
        "n_clusters": k,
        "n_spare": min(k, _MOST_SPARE),
        "n_steps": _STEPS,
        "sample_size": max(_POINTS_PER_CLUSTER * k, _LEAST_SAMPLE),
        "seed": rng.bit_generator.random_raw(),
        "n_groups": 1,
    }
    check(lib.elmark_cluster([task | settings], pointer(labels)))
    return labels
