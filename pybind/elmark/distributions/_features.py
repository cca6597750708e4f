"""Features of frames in which those of one state may lie close together."""

import numpy as np

from elmark._core.arrays import Doubles, IntArray

_MOST_INDICATORS = 32
_INDICATOR_SIZE = 3.0


def filled(frames: Doubles) -> Doubles:
    """Give each missing value the one before it, lest the gaps form a cluster of their own."""
    if not (is_missing := np.isnan(frames)).any():
        return frames
    rows = np.where(is_missing, is_missing.argmin(axis=0), np.arange(len(frames))[:, None])
    return np.nan_to_num(np.take_along_axis(frames, np.maximum.accumulate(rows, axis=0), axis=0))


def centred(frames: Doubles) -> Doubles:
    """Return each `filled` column less its mean, and 0 for a constant."""
    whole = filled(frames)
    # NumPy is quick along columns. The mean of a constant may be rounded; that of zeros is not.
    values: Doubles = np.subtract(whole, whole[0], order="F")
    values -= values.sum(axis=0) / len(values)
    return values


def standardised(frames: Doubles) -> Doubles:
    """Return features in units of their change between frames, so that slow ones count most.

    One that is often missing counts less, as its values are stale.
    """
    values = centred(frames)
    noise = np.abs(values[1:] - values[:-1]).sum(axis=0) / len(values)
    if (is_missing := np.isnan(frames)).any():
        n_seen = len(frames) - is_missing.sum(axis=0)
        noise *= (n_seen.max() / n_seen.clip(min=1)) ** 1.5
    values /= np.where(noise > 0, noise, 1)
    return values


def commonest(symbols: IntArray, count: int) -> IntArray:
    """Return the rank of each symbol by frequency. The rarest share the last of `count` ranks."""
    _, found, sizes = np.unique(symbols, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(-sizes, kind="stable").argsort(), count - 1)[found]


def indicators(symbols: Doubles) -> Doubles:
    """Return a column for each of the commonest values in a column of symbols."""
    ranks = commonest(filled(symbols)[:, 0].astype(np.int64), _MOST_INDICATORS)
    return _INDICATOR_SIZE * np.eye(ranks.max() + 1)[ranks]
