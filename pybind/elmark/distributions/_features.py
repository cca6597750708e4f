"""Turns frames into the features that the search for a start sees."""

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.search import MOST_CORRELATED, Features

_MOST_SYMBOLS, _MOST_COUNTS, _MOST_INDICATORS = 512, 256, 32
_LARGEST_COUNT = 1e4  # whose log-likelihood single precision holds
_INDICATOR_SIZE = 3.0
_ROUNDING = 1e-12
_SAMPLE = 64
# A column has a quiet regime if this share of its changes are so many times below their mean.
_QUIET, _SLIGHT = 0.2, 50.0
_WIDEST_NOISE, _REACH = 10.0, 100.0  # in quiet changes; in units of noise, where values are linear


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


def middle(whole: Doubles) -> Doubles:
    """Return about the median of each column. A fill value would leave a mean no digits."""
    ordered = np.sort(whole[:: -(-len(whole) // _SAMPLE)], axis=0)
    return np.asarray((ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2)


def standardised(frames: Doubles) -> Doubles:
    """Return features in units of their change between frames, so that slow ones count most.

    One that is often missing counts less, as its values are stale.
    """
    values = centred(whole := filled(frames))
    changes = np.abs(np.subtract(whole[1:], whole[:-1], order="F"))
    noise = changes.sum(axis=0) / len(values)
    if ((changes < noise / _SLIGHT) & (changes > 0)).sum(axis=0).max() > _QUIET * len(values):
        values, noise = _drawn_in(whole, noise)
    if (is_missing := np.isnan(frames)).any():
        n_seen = len(frames) - is_missing.sum(axis=0)
        noise *= (n_seen.max() / n_seen.clip(min=1)) ** 1.5
    values /= np.where(noise > 0, noise, 1)
    return values


def _drawn_in(frames: Doubles, mean_changes: Doubles) -> tuple[Doubles, Doubles]:
    """Return centred values and their noise, such that huge changes do not hide quiet regimes."""
    values = frames - np.median(frames, axis=0)
    changes = np.abs(np.diff(frames, axis=0))
    least = changes.min(axis=0, initial=np.inf, where=changes > 0)  # rounded values often repeat
    usual = _WIDEST_NOISE * np.maximum(np.quantile(changes, _QUIET, axis=0), least)
    noise = np.minimum(mean_changes, usual)
    reach = _REACH * np.where(noise > 0, noise, 1)
    return reach * np.arcsinh(values / reach), noise


def independent(values: Doubles) -> Doubles:
    """Leave out centred columns that the earlier ones determine, as no state differs in those."""
    scatter = values.T @ values
    ridge = _ROUNDING * (scatter.diagonal() + 1)
    pivots = np.linalg.cholesky(scatter + np.diag(ridge)).diagonal() ** 2
    is_new = pivots > 1000 * ridge
    return values[:, is_new] if is_new.any() else values


def commonest(symbols: IntArray, count: int) -> IntArray:
    """Return the rank of each symbol by frequency. The rarest share the last of `count` ranks."""
    _, found, sizes = np.unique(symbols, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(-sizes, kind="stable").argsort(), count - 1)[found]


def of_symbols(frames: Doubles) -> Features:
    """Return columns of symbols. In a long alphabet, the rarest count as one."""
    whole = filled(frames)
    if (symbols := whole.astype(np.int64)).max() < _MOST_SYMBOLS:
        return Features(symbols=symbols, are_exact=whole is frames)
    return Features(symbols=np.stack([commonest(own, _MOST_SYMBOLS) for own in symbols.T], axis=1))


def of_counts(frames: Doubles) -> Features:
    """Return columns of counts; of many, those that vary most for their size."""
    counts = filled(frames)
    if counts.shape[1] > _MOST_COUNTS:
        dispersions = counts.var(axis=0) / (counts.mean(axis=0) + 1e-9)
        counts = counts[:, (-dispersions).argsort(kind="stable")[:_MOST_COUNTS]]
    if counts.max() > _LARGEST_COUNT:
        return Features(standardised(np.sqrt(counts)))
    return Features(counts=counts, are_exact=counts is frames)


def side_by_side(each: list[Features]) -> Features:
    """Return the features of independent columns. Those of the first regression stay correlated."""
    if len(each) == 1:
        return each[0]
    first = max(each, key=lambda own: (own.n_regressors, own.are_correlated))
    in_order = sorted(each, key=lambda own: own is not first)
    reals = [own.reals[:, own.n_regressors :] for own in in_order if own.reals is not None]
    width = first.n_regressors + sum(own.shape[1] for own in reals)
    is_full = first.are_correlated and width <= MOST_CORRELATED
    if is_full and first.reals is not None:
        reals[0] = first.reals
    counts = [own.counts for own in each if own.counts is not None]
    symbols = [own.symbols for own in each if own.symbols is not None]
    return Features(
        np.hstack(reals) if reals else None,
        np.hstack(counts) if counts else None,
        np.hstack(symbols) if symbols else None,
        is_full,
        first.n_regressors * is_full,
        all(own.are_exact and not own.are_correlated for own in each),
    )


def as_points(features: Features) -> Doubles:
    """Return points of which those of one state lie about 1 apart."""
    reals, counts, symbols = features[:3]
    parts = [] if reals is None else [reals[:, features.n_regressors :]]
    if counts is not None:  # roots have about the same noise at every rate
        parts.append(centred(2 * np.sqrt(counts)))
    for column in () if symbols is None else symbols.T:
        ranks = commonest(column, _MOST_INDICATORS)
        parts.append(_INDICATOR_SIZE * np.eye(ranks.max() + 1)[ranks])
    return np.hstack(parts)
