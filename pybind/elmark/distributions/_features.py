"""Features of frames in which those of one state may lie close together."""

import math
from collections.abc import Iterator

import numpy as np

from elmark._core.arrays import Doubles, IntArray

_MOST_SYMBOLS = 512
_RARE_COUNT = 5  # the neighbours of a symbol that is seen less often say little of it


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


def count_pairs(first: IntArray, second: IntArray, n_labels: int) -> Doubles:
    """Return how often each label in `first` goes with each in `second`."""
    counts = np.bincount(first * n_labels + second, minlength=n_labels**2)
    return counts.reshape(n_labels, n_labels).astype(np.float64)


def by_company(symbols: IntArray, width: int, reaches: tuple[int, ...]) -> Iterator[Doubles]:
    """Yield, for each reach, points for which symbols with the same neighbours lie together.

    They are the leading `width` axes of a correspondence analysis of the pairs of symbols that are
    within reach of each other. The rarest symbols share one point.
    """
    sizes = np.bincount(symbols)
    count = min(len(sizes), 3 * math.isqrt(len(symbols)), _MOST_SYMBOLS)
    if count < len(sizes):
        symbols = np.minimum(np.argsort(-sizes, kind="stable").argsort(), count - 1)[symbols]
        sizes = np.bincount(symbols, minlength=count)
    roots, by_chance = np.sqrt(sizes + _RARE_COUNT), sizes[:, None] * (sizes / len(symbols))
    for reach in reaches:
        lags = range(1, reach + 1)
        pairs = sum(count_pairs(symbols[:-lag], symbols[lag:], count) for lag in lags)
        scaled = (pairs - reach * by_chance) / (roots[:, None] * roots)
        squares, axes = np.linalg.eigh(scaled @ scaled.T + scaled.T @ scaled)
        strengths = np.sqrt(squares[-width:].clip(min=0) / max(squares[-1], 1e-280) * len(symbols))
        yield (axes[:, -width:] * strengths / roots[:, None]).take(symbols, axis=0)
