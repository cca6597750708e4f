"""Finds where a song repeats itself. The chords recur there, and the melody and the noise less."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from elmark.chords._tracks import Track, window_means

_MOST_REPEATS, _STEPS_PER_REPEAT = 16, 30
_OWN_STEPS = 4  # a passage this near is the same one, not a repeat
_SHARPNESS = 7
_SEARCH_STEPS, _BLOCK_STEPS = 2000, 256  # these keep the cost linear in the length
_TAKEN = -9


class Repeats:
    """For every stride-th frame, the others whose passage between `edges` sounds most alike."""

    def __init__(self, frames: Track, edges: NDArray[np.integer], stride: int) -> None:
        passages = _passages(frames, edges, stride)
        n = len(passages)
        count = min(n // _STEPS_PER_REPEAT + 1, _MOST_REPEATS)
        found = [_nearest(passages, start, count) for start in range(0, n, _BLOCK_STEPS)]
        steps, likeness = map(np.vstack, zip(*found, strict=True))
        weights = np.exp(_SHARPNESS * (likeness - likeness[:, :1]))
        weights /= weights.sum(axis=1, keepdims=True)
        self._weights = sparse.csr_array(
            (weights.ravel(), steps.ravel(), count * np.arange(n + 1)), shape=(n, n)
        )

    def mean(self, values: Track) -> Track:
        """Return, for each step, the mean of `values` over its repeats."""
        return np.asarray(self._weights @ values.reshape(len(values), -1)).reshape(values.shape)


def _passages(frames: Track, edges: NDArray[np.integer], stride: int) -> Track:
    """Return a unit vector per step, in which near and long windows count most."""
    windows = window_means(frames, edges, stride)
    windows -= windows.mean(axis=1, keepdims=True)
    distances = np.abs(edges[1:] + edges[:-1] - edges[0] - edges[-1]) / 2
    shares = np.sqrt(np.diff(edges) / (1 + distances / 8), dtype=np.float32).repeat(frames.shape[2])
    windows *= shares / (np.sqrt(np.einsum("tpc,tpc->tc", windows, windows))[:, None] + 0.3)
    vectors = windows.reshape(len(windows), -1)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6))


def _nearest(passages: Track, start: int, count: int) -> tuple[NDArray[np.intp], Track]:
    """Return, for a block of steps, the best matches and their cosines, no two adjacent."""
    first, end = max(start - _SEARCH_STEPS, 0), start + _BLOCK_STEPS
    table = passages[start:end] @ passages[first : end + _SEARCH_STEPS].T
    rows = np.arange(len(table))
    steps, likeness = np.empty((count, len(rows)), np.intp), np.empty((count, len(rows)), "f")
    taken, radius = rows + start - first, _OWN_STEPS
    for rank in range(count):
        near = taken[:, None] + np.arange(-radius, radius + 1)
        table[rows[:, None], near.clip(0, table.shape[1] - 1)] = _TAKEN
        taken, radius = table.argmax(axis=1), 1
        steps[rank], likeness[rank] = taken + first, table[rows, taken]
    return steps.T, likeness.T
