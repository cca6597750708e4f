"""Unconstrained coordinates for what a model learns. They are free of units, and 0 at one model.

Points, and gradients by them, are (K, P) for a batch of K models.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from elmark._core.arrays import Doubles
from elmark.distributions._links import Free, Link
from elmark.distributions._part import Mask, Parameters
from elmark.hmm._model import Model

Function = Callable[[Any], Any]

_FARTHEST = 600.0  # stands for the logarithm of 0
_SMALL = 0.01  # a probability


class Maps(NamedTuple):
    """What a link does with single values."""

    link: Function
    inverse: Function
    rate: Function
    """The derivative of the inverse, as a function of the value."""
    ends_at_one: bool = False


_IDENTITY = Maps(np.asarray, np.asarray, np.ones_like)
_LOGIT = Maps(logit, expit, lambda p: p * (1 - p), True)
LINKS = {
    Link.IDENTITY: _IDENTITY,
    Link.LOG: Maps(np.log, np.exp, np.asarray),
    Link.LOGIT: _LOGIT,
    Link.SIMPLEX: _LOGIT,
    Link.COVARIANCE: _IDENTITY,
    Link.CORRELATION: Maps(np.arctanh, np.tanh, lambda r: 1 - r * r, True),
    Link.DURATION: Maps(lambda d: np.log(d - 1), lambda x: 1 + np.exp(x), lambda d: d - 1, True),
}


class _Values:
    """Each value, or each set of tied ones, moves in its link. One at an end of its range stays."""

    def __init__(self, values: Doubles, free: Free) -> None:
        (self._link, self._inverse), self._shape = LINKS[free.link][:2], values.shape
        self._centre = self._link(values).ravel()
        self._cells = self._firsts = self._owners = np.flatnonzero(np.isfinite(self._centre))
        if free.ties is None:
            self._firsts = self._owners = np.arange(len(self._cells))
        else:
            ties = np.broadcast_to(free.ties, values.shape).ravel()[self._cells]
            order = ties.argsort(kind="stable")[np.count_nonzero(ties < 0) :]
            self._cells = self._cells[order]
            _, self._firsts, self._owners = np.unique(ties[order], True, True)
        self._leaders = self._cells[self._firsts]
        self._units = (np.zeros(values.shape) + free.unit).ravel()[self._leaders]
        self.size = len(self._leaders)
        is_extreme = abs(self._centre[self._leaders]) > -logit(_SMALL)
        self.may_be_at_an_end = is_extreme if free.link is Link.LOGIT else free.link is Link.LOG

    def values(self, points: Doubles) -> Any:
        linked = self._centre[None].repeat(len(points), 0)
        linked[:, self._cells] += (points * self._units)[:, self._owners]
        return self._inverse(linked).reshape(-1, *self._shape)

    def points(self, values: Doubles) -> Any:
        linked = self._link(values.reshape(len(values), -1)[:, self._leaders])
        changes = (linked - self._centre[self._leaders]) / self._units
        return np.nan_to_num(changes, posinf=_FARTHEST, neginf=-_FARTHEST)

    def gradient(self, points: Doubles, values: Doubles, by_values: Doubles) -> Any:
        each = by_values.reshape(len(points), -1)[:, self._cells]
        return np.add.reduceat(each, self._firsts, 1) * self._units


class _Distributions:
    """Log odds against the largest entry of each row. Zeros stay."""

    def __init__(self, values: Doubles, free: Free) -> None:
        self._shape, self._centre, cells = values.shape, values.ravel(), np.arange(values.size)
        is_dense = free.row_starts is None
        self._starts = cells[:: values.shape[-1]] if is_dense else free.row_starts[:-1]
        self._rows = self._starts.searchsorted(cells, "right") - 1
        is_largest = self._centre == np.maximum.reduceat(self._centre, self._starts)[self._rows]
        references = np.maximum.reduceat(cells * is_largest, self._starts)[self._rows]
        self._cells = np.flatnonzero((self._centre > 0) & (cells != references))
        self._references, self.size = references[self._cells], len(self._cells)
        self.may_be_at_an_end = self._centre[self._cells] < _SMALL

    def _totals(self, flat: Doubles) -> Any:
        return np.add.reduceat(flat, self._starts, 1)[:, self._rows]

    def values(self, points: Doubles) -> Any:
        odds = self._centre[None].repeat(len(points), 0)
        odds[:, self._cells] *= np.exp(points)
        return (odds / self._totals(odds)).reshape(-1, *self._shape)

    def points(self, values: Doubles) -> Any:
        factors = values.reshape(len(values), -1) / self._centre
        changes = np.log(factors[:, self._cells] / factors[:, self._references])
        return changes.clip(-_FARTHEST, _FARTHEST)

    def gradient(self, points: Doubles, values: Doubles, by_values: Doubles) -> Any:
        counts = by_values.reshape(len(points), -1)
        return (counts - self._totals(counts) * values.reshape(counts.shape))[:, self._cells]


class _Covariances:
    """The log-Cholesky coordinates (Pinheiro and Bates 1996) of each matrix, once whitened."""

    may_be_at_an_end = False

    def __init__(self, values: Doubles, free: Free) -> None:
        self._roots = np.linalg.cholesky(values)
        self._lower = np.broadcast_to(np.tri(values.shape[-1], dtype=bool), values.shape)
        self._is_diagonal = np.eye(values.shape[-1], dtype=bool)
        self.size = np.count_nonzero(self._lower)

    def _factors(self, points: Doubles) -> Any:
        factors = np.zeros((len(points), *self._lower.shape))
        factors[:, self._lower] = points
        return np.exp(factors, out=factors, where=self._is_diagonal)

    def values(self, points: Doubles) -> Any:
        roots = self._roots @ self._factors(points)
        return roots @ roots.swapaxes(-1, -2)

    def points(self, values: Doubles) -> Any:
        factors = np.linalg.solve(self._roots, np.linalg.cholesky(values))
        return np.log(factors, out=factors, where=self._is_diagonal)[:, self._lower]

    def gradient(self, points: Doubles, values: Doubles, by_values: Doubles) -> Any:
        factors = self._factors(points)
        by_factors = 2 * self._roots.swapaxes(-1, -2) @ by_values @ self._roots @ factors
        return (by_factors * np.where(self._is_diagonal, factors, 1))[:, self._lower]


_KINDS: dict[Link, Any] = {Link.SIMPLEX: _Distributions, Link.COVARIANCE: _Covariances}


class Coordinates:
    """Use it with NumPy's floating-point warnings off, as values may lie at the ends of ranges."""

    def __init__(self, model: Model, parameters: Parameters) -> None:
        self._centre, self.size, freedom = parameters, 0, model.freedom(parameters)
        self._blocks: list[tuple[str, Any, slice]] = []
        for name, free in freedom.items():
            block = _KINDS.get(free.link, _Values)(parameters[name], free)
            if block.size:
                self._blocks.append((name, block, slice(self.size, self.size + block.size)))
                self.size += block.size
        # Slopes turn about a point in the data, or they would be all but tied to the intercepts.
        self._pivots = [
            (name, *free.pivot)
            for name, free in freedom.items()
            if free.pivot
            and free.pivot[0] in freedom
            and freedom[free.pivot[0]].ties is None
            and parameters[free.pivot[0]].size >= np.prod(parameters[name].shape[:-1])
        ]

    def may_be_at_an_end(self) -> Mask:
        """Tell for each coordinate whether its value may be all but at an end of its range."""
        flags = np.empty(self.size, bool)
        for _, block, own in self._blocks:
            flags[own] = block.may_be_at_an_end
        return flags

    def _pivoted(self, batch: Parameters, sign: int) -> Parameters:
        batch = dict(batch)
        for slopes, intercepts, origin in self._pivots:
            lift = (batch[slopes] - self._centre[slopes]) @ origin
            batch[intercepts] = batch[intercepts] + sign * lift
        return batch

    def batch(self, points: Doubles) -> Parameters:
        """Return the model at each point."""
        moved = {name: block.values(points[:, own]) for name, block, own in self._blocks}
        batch = {
            name: moved[name] if name in moved else values[None].repeat(len(points), 0)
            for name, values in self._centre.items()
        }
        return self._pivoted(batch, -1)

    def points(self, batch: Parameters) -> Doubles:
        """Undo `batch`."""
        batch = self._pivoted(batch, 1)
        return np.concatenate([block.points(batch[name]) for name, block, _ in self._blocks], 1)

    def gradient(self, points: Doubles, batch: Parameters, by_values: Parameters) -> Doubles:
        """Turn what `Model.gradient` gives for the `batch` at `points` into that by coordinates."""
        by_values = dict(by_values)
        for slopes, intercepts, origin in self._pivots:
            lifts, shape = by_values[intercepts], by_values[slopes].shape
            shared = tuple(axis for axis, size in enumerate(shape[:-1]) if size == 1)
            by_values[slopes] = (
                by_values[slopes] - lifts.sum(shared, keepdims=True)[..., None] * origin
            )
        each = [
            block.gradient(points[:, own], batch[name], by_values[name])
            for name, block, own in self._blocks
        ]
        return np.concatenate(each, 1) if each else points
