"""Labelled sequences of frames, and the windows of context around them."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import real_array
from elmark._core.sequences import offsets_of
from elmark._data import labels as _labels
from elmark._data.frames import read_frames

Array: TypeAlias = NDArray[Any]

_BLOCK_VALUES = 1 << 22


def shifts_of(context: Any) -> Array:
    """Return the offsets of the frames in a window."""
    if isinstance(context, Integral):
        shifts: Array = np.arange(-int(context), int(context) + 1)
    else:
        shifts = real_array(context, "context")
    if shifts.ndim != 1 or shifts.dtype.kind != "i" or not len(shifts):
        raise ValueError(f"context must be a count from 0 or a list of offsets, not {context}")
    return shifts


class Frames:
    """Frames in any form that `elmark.hmm` takes, each seen with its neighbours at `context`."""

    def __init__(self, X: Any, lengths: Any, context: Any, width: int | None = None) -> None:
        self.values, sizes = read_frames(X, lengths, width)
        n_frames = len(self.values)
        self.bounds = offsets_of([n_frames] if sizes is None else sizes, n_frames)
        self.lengths = np.diff(self.bounds)
        self._shifts = shifts_of(context)

    def __len__(self) -> int:
        return len(self.values)

    def windows(self, rows: Array) -> Array:
        """Return the frames around each of `rows` side by side, repeating a sequence's ends."""
        sequence = self.bounds.searchsorted(rows, side="right")[:, None]
        neighbours = rows[:, None] + self._shifts
        neighbours = neighbours.clip(self.bounds[sequence - 1], self.bounds[sequence] - 1)
        windows: Array = self.values[neighbours]
        return windows.reshape(len(rows), len(self._shifts) * self.values.shape[1])

    def blocks(self) -> Iterator[Array]:
        """Yield the windows of all frames, in pieces of bounded size."""
        step = max(1, _BLOCK_VALUES // (len(self._shifts) * self.values.shape[1]))
        for start in range(0, len(self), step):
            yield self.windows(np.arange(start, min(start + step, len(self))))


def context_windows(X: Any, context: Any, lengths: Any = None) -> Array:
    """Return each frame beside its neighbours, never those of another sequence.

    `context` is the number of frames on each side, or a list of offsets such as [-4, 0, 4].
    """
    frames = Frames(X, lengths, context)
    return frames.windows(np.arange(len(frames)))


def find_classes(y: Any, fewest: int = 2) -> Array:
    """Return the sorted labels in `y`, but for -1, None and NaN, which mean unknown."""
    found = [
        label
        for label in dict.fromkeys(_labels.read_states(y).tolist())
        if not _labels._is_unknown(label)
    ]
    if len(found) < fewest:
        raise ValueError(
            f"y needs {fewest} or more labels besides -1, None and NaN; it has {found}"
        )
    classes = _labels.label_array(found, len(found))
    try:
        return np.sort(classes)
    except TypeError:  # labels of several types keep their order of appearance
        return classes


def encode(y: Any, classes: Array, n_frames: int) -> NDArray[np.int64]:
    """Return the index in `classes` of each frame's label, or -1 where it is unknown."""
    labels = _labels.read_states(y)
    if len(labels) != n_frames:
        raise ValueError(f"there are {len(labels)} labels for {n_frames} frames")
    return _labels.encode(labels, classes, len(classes))


def count_chain(
    states: Array, frames: Frames, n_states: int, pseudocount: float
) -> tuple[Array, Array]:
    """Return start and transition probabilities from the known states within each sequence."""
    if not pseudocount >= 0:
        raise ValueError(f"pseudocount must be at least 0, not {pseudocount}")
    firsts = frames.bounds[:-1][frames.lengths > 0]
    previous = np.roll(states, 1)
    previous[firsts] = n_states  # the start is counted as one more row
    known = (previous >= 0) & (states >= 0)
    counts = np.full((n_states + 1, n_states), float(pseudocount))
    np.add.at(counts, (previous[known], states[known]), 1)
    counts[~counts.any(axis=1)] = 1
    table = counts / counts.sum(axis=1, keepdims=True)
    return table[-1], table[:-1]
