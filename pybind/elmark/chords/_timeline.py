"""Converts between labelled stretches of time and frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FRAME_SECONDS = 2048 / 44100
"""The time between two frames of chroma."""


class Segment(NamedTuple):
    """A chord and when it sounds, in seconds."""

    start: float
    end: float
    label: str


def frame_labels(segments: Sequence[tuple[float, float, str]], n_frames: int) -> NDArray[np.str_]:
    """Return the label at the middle of each frame, and "X" where there is none."""
    middles = (np.arange(n_frames) + 0.5) * FRAME_SECONDS
    owners = np.full(n_frames, -1)
    for index, (start, end, _) in enumerate(segments):
        owners[middles.searchsorted(start) : middles.searchsorted(end)] = index
    return np.take([*(label for *_, label in segments), "X"], owners)


def segments_of(labels: Sequence[str] | NDArray[np.str_]) -> list[Segment]:
    """Return the runs in one label per frame."""
    names = np.asarray(labels)
    if not len(names):
        return []
    starts = [0, *(np.flatnonzero(names[1:] != names[:-1]) + 1).tolist()]
    return [
        Segment(start * FRAME_SECONDS, end * FRAME_SECONDS, str(names[start]))
        for start, end in zip(starts, [*starts[1:], len(names)], strict=True)
    ]
