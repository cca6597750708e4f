"""What the network sees of a song."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark.chords._repeats import Repeats
from elmark.chords._tracks import Track, window_means

STRIDE = 4
"""Frames per step. The network runs once a step."""

# Windows in frames. They centre on -2, where Billboard's chroma changes with its labels.
_CONTEXT = np.array([-200, -64, -36, -22, -14, -9, -5, -2, 1, 5, 10, 18, 32, 60, 196])
_NOW = np.array([-4, 0])
_BAR = np.array([-18, -10, -6, -2, 2, 6, 14])
_PHRASE = np.array([-98, -66, -42, -26, -16, -8, -2, 4, 12, 22, 38, 62, 94])
_CONTEXT_OF_REPEATS = np.array([-5, -2, 0, 1, 3, 6])  # in steps
_TYPICAL_VALUE = 0.7

N_CHANNELS = 2 * (len(_CONTEXT) + 2 * (len(_CONTEXT_OF_REPEATS) - 1))


def checked_chroma(chroma: Any) -> NDArray[np.float64]:
    """Return `chroma` as a (frames, 24) array, or say what is wrong with it."""
    values = np.ma.filled(np.ma.asarray(chroma, np.float64), np.nan)
    if values.ndim != 2 or values.shape[1] != 24:
        raise ValueError(
            f"chroma must have shape (frames, 24), bass then treble from A, not {values.shape}"
        )
    is_valid = np.isfinite(values) & (values >= 0)
    if not is_valid.all():
        frame, column = np.argwhere(~is_valid)[0]
        raise ValueError(
            f"chroma[{frame}, {column}] is {values[frame, column]}; it must be finite and >= 0"
        )
    return np.asarray(values)


class Song:
    """A song's chroma, at a level that does not depend on its units, and its repeats."""

    def __init__(self, chroma: NDArray[np.float64]) -> None:
        level = chroma[chroma.any(axis=1)].mean() if chroma.any() else 1.0
        roots = np.sqrt(chroma / level).reshape(-1, 2, 12).transpose(0, 2, 1)
        self._frames = np.ascontiguousarray(roots, np.float32)
        self.bars = Repeats(self._frames, _BAR, STRIDE)
        self.phrases = Repeats(self._frames, _PHRASE, STRIDE)

    def features(self) -> Track:
        """Return the chroma around each step, around its repeats, and in the whole song."""
        now = window_means(self._frames, _NOW, STRIDE)
        tracks = [
            window_means(self._frames, _CONTEXT, STRIDE),
            window_means(self.bars.mean(now), _CONTEXT_OF_REPEATS),
            window_means(self.phrases.mean(now), _CONTEXT_OF_REPEATS),
            np.broadcast_to(now.mean(axis=0), now.shape),
        ]
        return np.asarray(np.concatenate(tracks, axis=2) - _TYPICAL_VALUE)


def features(chroma: Any) -> Track:
    """Return the (steps, 12, channels) description of a song, for a classifier of your own."""
    return Song(checked_chroma(chroma)).features()
