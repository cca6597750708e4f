"""Tracks: arrays of shape (time, 12 pitch classes, channels).

Transposing a song only rotates the middle axis.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Track: TypeAlias = NDArray[np.float32]

_ROTATIONS = (np.arange(12)[:, None] + np.arange(12)) % 12


def window_means(track: Track, edges: ArrayLike, stride: int = 1) -> Track:
    """Return, as more channels, the means between successive offsets from every stride-th time.

    A window is cut at the song's ends; one that lies wholly outside is the frame at that end.
    """
    bounds = np.asarray(edges)[:, None] + np.arange(0, len(track), stride)
    starts, ends = bounds[:-1].clip(0, len(track) - 1), bounds[1:].clip(1, len(track))
    sums = np.zeros((len(track) + 1, *track.shape[1:]))
    np.cumsum(track, axis=0, out=sums[1:])
    means = np.empty((bounds.shape[1], 12, len(starts), track.shape[2]), np.float32)
    for window, (start, end) in enumerate(zip(starts, ends, strict=True)):
        total = (sums[end] - sums[start]) / (end - start)[:, None, None]
        for channel in range(track.shape[2]):  # NumPy is slow on a last axis this short
            means[:, :, window, channel] = total[..., channel]
    return means.reshape(len(means), 12, -1)


def from_each_root(track: Track) -> Track:
    """Return 12 rows per time: the track as it is heard from each root."""
    return np.take(track, _ROTATIONS, axis=1).reshape(12 * len(track), -1)
