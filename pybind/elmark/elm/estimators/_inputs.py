"""Robust scaling: how the columns of X become the inputs of the linear terms and the neurons.

Each column is clipped to fences far outside its bulk. For the neurons, a skewed or heavy-tailed
column also goes through the asinh of Johnson's S_U family that makes it most nearly normal.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from elmark._data.rows import even_steps
from elmark._data.spread import Spread
from elmark.elm._checks import LARGEST_VALUE, Array
from elmark.elm.estimators._samples import Batch, Coding, Matrix, blocks, dense

_MOST_COLUMNS = 8192
_LEVELS = ndtr(np.linspace(-2.3, 2.3, 21))  # the bulk runs from 1% to 99%
_CORE = [4, 16]  # 8% and 92%: after the asinh, what lies a range beyond these is an outlier
_FENCE = 2  # ranges of the bulk, beyond each of its ends
_NORMAL_FENCES = (4.2, 11.5)  # where those two rules put them, in deviations of normal values
_LONGEST_TAIL = 20  # in such ranges; what lies further out is an outlier whatever the targets say
# Candidates for the asinh, as two of the levels: its centre, and where it turns logarithmic.
_BENDS = np.array([(0, 1), (0, 3), (0, 6), (0, 10), (10, 13), (10, 16), (10, 7), (10, 4)])
_BENDS = np.vstack([_BENDS, 20 - _BENDS[:4]])
_CLEAR_GAIN = 0.05  # in r² of the normal probability plot
_NEAR_ORIGIN = 4  # scales; a mean within them costs no digits
_CACHED_VALUES = 1 << 18


class Inputs(NamedTuple):
    """The fields of ``elmark_input``, with a value for each input."""

    column: Array
    low: Array
    high: Array
    centre: Array
    width: Array
    origin: Array
    scale: Array

    @classmethod
    def unclipped(cls, origin: Array, scale: Array) -> "Inputs":
        """Return ``(x - origin) * scale`` of each column."""
        zeros = np.zeros(len(origin))
        return cls(
            np.arange(len(zeros)), zeros - np.inf, zeros + np.inf, zeros, zeros, origin, scale
        )

    def scaled(self, X: Array) -> Array:
        """Return the inputs without their clipping, of an X that has a column for each."""
        is_bent, values = self.width > 0, X.copy()
        with np.errstate(over="ignore"):
            values[:, is_bent] = np.arcsinh((X - self.centre)[:, is_bent] / self.width[is_bent])
            return np.asarray((values - self.origin) * self.scale)

    def stretched(self, mean: Array, shift: Array, stretch: Array) -> "Inputs":
        """Return inputs of this `mean`, for samples that have shifted and spread out so much."""
        at = np.flatnonzero(stretch != 1)
        _, low, high, centre, width, origin, scale = fields = [field.copy() for field in self]
        middle = origin[at] + (mean + shift)[at] / scale[at]
        scale[at] /= stretch[at]
        origin[at] = middle - mean[at] / scale[at]
        ends = middle + np.outer([-1, 1], np.where(width > 0, *_NORMAL_FENCES)[at] / scale[at])
        with np.errstate(over="ignore", invalid="ignore"):
            ends = np.where(width[at] > 0, centre[at] + width[at] * np.sinh(ends), ends)
        ends = ends.clip(-LARGEST_VALUE[np.float64], LARGEST_VALUE[np.float64])
        low[at], high[at] = np.minimum(low[at], ends[0]), np.maximum(high[at], ends[1])
        return Inputs(*fields)

    def with_new_variation(self, motion: Array) -> "Inputs":
        """Give a scale to the columns that were constant until samples with this `motion_from`.

        Earlier samples sat at the origin there, so their Gram matrix still holds.
        """
        idle, (totals, counts) = np.flatnonzero(self.scale == 0), motion
        moved = np.isfinite(totals) & (totals > 1e-300)
        if not moved.any():
            return self
        at, distance = idle[moved], totals[moved] / counts[moved]
        low, high, scale = self.low.copy(), self.high.copy(), self.scale.copy()
        low[at], high[at] = self.origin[at] + np.outer([-4, 4], _FENCE * distance)
        scale[at] = 1 / distance
        return self._replace(low=low, high=high, scale=scale)


def motion_from(columns: Array, origin: Array, batch: Batch) -> Array:
    """Return the summed distance of some columns from their origin, and how often it is not 0."""
    motion = np.zeros((2, len(columns)))
    for rows in blocks(len(batch.y), len(columns)):
        distances = np.abs(dense(batch.X[rows][:, columns]) - origin)
        motion += [np.einsum("i,ij->j", batch.counts[rows], d) for d in (distances, distances > 0)]
    return motion


class Scaling(NamedTuple):
    """Inputs, of which the first `n_linear` get linear terms, with their means and variances."""

    inputs: Inputs
    n_linear: int
    feeds_neurons: Array
    mean: Array
    variance: Array


def fit_scaling(batch: Batch, coding: Coding, most_linear: int) -> Scaling:
    """Scale a subsample's columns. Of too many, keep those most correlated with the targets."""
    X, T = batch.X, coding.targets(batch)
    T -= T.mean(axis=0)
    columns, is_linear = np.arange(X.shape[1]), np.ones(X.shape[1], bool)
    if len(columns) > most_linear:  # sure independence screening (Fan and Lv 2008)
        order = np.argsort(-_relevance(X, T), kind="stable")
        is_linear[order[most_linear:]] = False
        columns = np.sort(order[:_MOST_COLUMNS])
    steps = even_steps(len(columns), _CACHED_VALUES // len(T) + 1)
    parts = [_column_inputs(dense(X[:, columns[some]]).astype(np.float64), T) for some in steps]
    straight, bent = np.concatenate(parts, axis=2)
    is_linear, is_shared = is_linear[columns], (straight == bent).all(axis=0)
    is_extra = ~(is_linear & is_shared)
    *fields, mean, variance = np.hstack([straight[:, is_linear], bent[:, is_extra]])
    inputs = Inputs(np.concatenate([columns[is_linear], columns[is_extra]]), *fields)
    feeds_neurons = np.concatenate([is_shared[is_linear], is_extra[is_extra]])
    return Scaling(inputs, int(is_linear.sum()), feeds_neurons, mean, variance)


def _column_inputs(X: Array, T: Array) -> Array:
    """Return the fields and moments of each column: for its linear term, and for the neurons."""
    quantiles, normal_scores = _distinct_quantiles(X)
    bulk, zeros = quantiles[[0, -1]], np.zeros(X.shape[1])
    fences = _fences(bulk)
    straight = _standardised(X, fences, zeros, zeros)
    bent = straight.copy()
    centre, width = _best_bend(quantiles, normal_scores)
    if len(skewed := np.flatnonzero(width)):
        X, bulk, centre, width = X[:, skewed], bulk[:, skewed], centre[skewed], width[skewed]
        core = np.arcsinh((quantiles[_CORE][:, skewed] - centre) / width)
        with np.errstate(over="ignore"):
            wide = centre + width * np.sinh(_fences(core, 1))
        limit = LARGEST_VALUE[np.float64]
        bent[:, skewed] = _standardised(X, wide.clip(-limit, limit), centre, width)
        # A linear term keeps a long tail that the targets follow.
        ends = np.array([X.min(axis=0), X.max(axis=0)])
        is_tail = np.abs(ends - bulk).max(axis=0) < _LONGEST_TAIL * (bulk[1] - bulk[0])
        is_tail &= _relevance(X, T) > _relevance(X.clip(*bulk), T) + 2
        fences = np.where(is_tail, _fences(ends), fences[:, skewed])
        straight[:, skewed] = _standardised(X, fences, zeros[skewed], zeros[skewed])
    return np.array([straight, bent])


def _distinct_quantiles(X: Array) -> tuple[Array, Array]:
    """Return `_LEVELS` of each column's distinct values, and their normal scores.

    Ties would hide all that a mostly constant column says. From four values on, the least and the
    greatest are left out.
    """
    ordered = np.sort(X.T, axis=1)
    is_new = np.ones(ordered.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    counts = is_new.sum(axis=1)
    trim = (counts >= 4).astype(np.intp)
    ranks = (_LEVELS[:, None] * counts).astype(np.intp).clip(trim, counts - 1 - trim)
    return ordered[is_new][counts.cumsum() - counts + ranks], ndtri((ranks + 0.5) / counts)


def _fences(ends: Array, ranges: float = _FENCE) -> Array:
    return np.asarray(ends + np.outer([-ranges, ranges], ends[1] - ends[0]))


def _best_bend(quantiles: Array, normal_scores: Array) -> tuple[Array, Array]:
    """Return the centre and width of each column's asinh, or zeros where none is clearly better."""

    def misfit(values: Array) -> Array:
        a, b = (v - v.mean(axis=-2, keepdims=True) for v in (values, normal_scores))
        r2 = (a * b).sum(axis=-2) ** 2 / ((a * a).sum(axis=-2) * (b * b).sum(axis=-2))
        return np.asarray(np.nan_to_num(1 - r2, nan=1))

    centres = quantiles[_BENDS[:, 0]]
    widths = np.abs(quantiles[_BENDS[:, 1]] - centres)
    with np.errstate(all="ignore"):  # few distinct values give widths of 0
        plain = misfit((quantiles - quantiles[0]) / (quantiles[-1] - quantiles[0]))
        misfits = misfit(np.arcsinh((quantiles - centres[:, None]) / widths[:, None]))
    best = misfits.round(9).argmin(axis=0), np.arange(len(plain))  # rounding must not break ties
    helps = misfits[best] < plain - _CLEAR_GAIN
    return centres[best] * helps, widths[best] * helps


def _standardised(X: Array, fences: Array, centre: Array, width: Array) -> Array:
    """Return the fields of `Inputs` after `column`, and then the input's mean and variance.

    Dividing by the standard deviation would blow up a feature that mostly rests at its least or
    greatest value, as pixels, counts and indicators do. So only the other samples count for it.
    """
    values = X.clip(*fences)
    is_outlier = values != X
    if width.any():
        values = np.arcsinh((values - centre) / width)
    spread = Spread.of(np.where(is_outlier, np.nan, values))
    active = np.minimum(*((values != end).mean(axis=0) for end in (values.min(0), values.max(0))))
    deviation = spread.deviation / np.sqrt(np.where(active > 0, active, np.inf))
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-300)
    # Unless the mean is far away, the neurons move and zeros stay zeros, which the kernels skip.
    origin = np.where((np.abs(spread.mean) * scale > _NEAR_ORIGIN) | (scale == 0), spread.mean, 0)
    mean, variance = (spread.mean - origin) * scale, active * (scale > 0)
    return np.array([*fences, centre, width, origin, scale, mean, variance])


def _relevance(X: Matrix, T: Array) -> Array:
    """Return the rows times the share of centred targets that each column explains: 1 by chance."""
    T = T / (max(T.max(), -T.min()) or 1)
    total, scores = np.einsum("ij,ij->", T, T) / len(T), np.zeros(X.shape[1])
    is_sparse = sparse.issparse(X)
    X = X.tocsc() if is_sparse else X
    for some in blocks(X.shape[1], T.shape[1] + (0 if is_sparse else len(T))):
        part = X[:, some].astype(np.float64)
        if is_sparse:
            products, squares = part.T @ T, (part * part).sum(0) - part.sum(0) ** 2 / len(T)
        else:
            part -= part[0].copy()
            part -= part.mean(axis=0)
            products, squares = np.einsum("ij,ik->jk", part, T), (part * part).sum(0)
        explained = np.einsum("ij,ij->i", products, products)
        np.divide(explained, squares * total, out=scores[some], where=squares * total > 0)
    return scores
