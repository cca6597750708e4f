"""Split-and-merge moves (Ueda et al. 2000), which take EM out of its commonest poor optimum.

There, two states share one regime while another covers two. No small step mends that, so the
first two are merged and the freed state takes half of the third.
"""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from elmark._core.arrays import IntArray, Reals
from elmark._core.clustering import Labels


def moves(posteriors: Reals, path: IntArray, halves: list[IntArray], count: int) -> Labels:
    """Return the path after each of `count` moves, which split by each of `halves` in turn."""
    moved = np.empty((count, len(path)), np.uint8)
    choices = islice(cycle(_ranked(posteriors)), count)
    for row, (kept, freed, split), half in zip(moved, choices, cycle(halves), strict=False):
        row[:] = np.where(path == freed, kept, path)
        row[(row == split) & (half > 0)] = freed
    return moved


def _ranked(posteriors: Reals) -> Iterator[tuple[int, int, int]]:
    """Merge first the states whose posteriors overlap most, or are small; split large ones."""
    overlaps = (posteriors.T @ posteriors).astype(np.float64) + 1e-30
    sizes, norms = overlaps.sum(axis=1), np.sqrt(overlaps.diagonal())
    losses = -np.log(overlaps / norms / norms[:, None]) / (1 / sizes + 1 / sizes[:, None])
    largest = (-sizes).argsort().tolist()
    for pair in losses.argsort(axis=None).tolist():
        kept, freed = divmod(pair, len(sizes))
        if kept < freed:
            others = [state for state in largest if state not in (kept, freed)]
            yield from ((kept, freed, split) for split in others or [kept])
