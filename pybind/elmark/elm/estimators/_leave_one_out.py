"""Chooses the penalties of the neurons and of the linear terms by leave-one-out error (PRESS).

A row is left out with its weight and its copies, so that neither passes for evidence. Up to
`_MOST_ROWS` distinct rows are all left out in turn. Of more, some give the ratio of left-out error
to training error, and the Gram matrix gives the training error of all.
"""

import bisect
import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark.elm._checks import Array
from elmark.elm.estimators._evidence import Statistics, least_penalty, minimum
from elmark.elm.estimators._features import FeatureLayer
from elmark.elm.estimators._samples import Coding, dense
from elmark.elm.estimators._subsample import Subsample
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._least_squares import factors, noise_level

_MOST_ROWS = 1024
_TALL = 8  # rows for each neuron, from which the penalty matters less and half as many rows do
_FEW_ROWS = 0.8  # for each neuron
_CANDIDATES = 10 ** np.arange(-13, 3.1, 0.5)  # times the total weight
_STABLE = 2e-5  # likewise; a penalty that leaves the solve well conditioned
_GREATEST_GAIN = 1e9  # of a left-out residual; beyond it, rounding hides 1 - leverage
_CLEAR_GAIN = 0.002  # in the logarithm of the error
_MOVES = ((2, 0), (-2, 0), (0, 3), (0, -3))  # among the candidates, for neurons and linear terms


class Penalties(NamedTuple):
    """The ridge penalties of the neurons and of the linear terms."""

    neurons: float
    linear: float

    def ridge(self, is_linear: Array) -> Array:
        """Return what they add to the diagonal of H'H. The constant has none."""
        return np.concatenate([[0], np.where(is_linear, self.linear, self.neurons)])


class LeaveOneOut:
    """Rows of a subsample that is part of `statistics`, and their errors if each were left out."""

    def __init__(
        self,
        layer: FeatureLayer,
        statistics: Statistics,
        subsample: Subsample,
        coding: Coding,
        offset: Array,
    ) -> None:
        self._layer, self._statistics = layer, statistics
        self._is_pooled = coding.class_weights is not None
        X = dense(subsample.batch.X[:, layer.columns])
        self._is_exact = subsample.is_complete and len(X) <= _MOST_ROWS
        is_tall = not subsample.is_complete and subsample.rows > _TALL * layer.size
        rows, shares = _stratified(layer, X, subsample.batch.y, _MOST_ROWS // (2 if is_tall else 1))
        batch = subsample.batch.taken(rows)
        self._hidden, self._is_linear = layer.hidden(X[rows]), layer.features.is_linear
        # The noise of a few very heavy rows must not decide.
        counts = np.minimum(batch.counts, np.quantile(batch.counts, 0.99)) * shares
        self.targets = coding.targets(batch)
        self.weights = coding.weights(batch._replace(counts=counts))
        self._gram_weights = coding.weights(batch)
        self._centred = self.targets - offset
        left_out = subsample.batch.counts / subsample.independent_counts(layer.columns)
        self._left_out = coding.weights(batch._replace(counts=left_out[rows]))

    def _residuals(self, factor: Array, beta: Array) -> tuple[Array, Array]:
        """Return the training residuals, and by what leaving each row out multiplies them."""
        q = self._layer.algebra.substitute(factor, self._hidden)
        leverages = np.einsum("ij,ij->i", q, q) * self._left_out
        with one_blas_thread():
            residuals = self._centred - self._hidden @ beta.T
        return residuals, 1 / np.maximum(1 - leverages, 1 / _GREATEST_GAIN)

    def outputs(self, factor: Array, beta: Array) -> Array:
        """Return what each row would get from a fit without it."""
        residuals, gains = self._residuals(factor, beta)
        return np.asarray(self.targets - residuals * gains[:, None])

    def _log_error(self, penalties: Penalties) -> float:
        layer, ((hh, th), squares) = self._layer, self._statistics
        ridge = penalties.ridge(self._is_linear)
        factor, floor = next(factors(layer.algebra, hh, ridge, layer.precision))
        beta = layer.algebra.solve(factor, th)
        residuals, gains = self._residuals(factor, beta)
        if gains.max() > _GREATEST_GAIN / 2:
            return np.inf
        weights = self.weights * [gains**2, np.ones_like(gains)]
        errors = np.vstack([
            np.einsum("ki,ij->kj", weights, residuals**2),
            squares - (beta * (th + beta * (ridge + floor))).sum(axis=1),
            squares,
        ])  # fmt: skip
        # Classes share one scale. Real targets each have their own, and the logarithm removes it.
        errors = errors.sum(axis=1, keepdims=True) if self._is_pooled else errors[:, squares > 0]
        left_out, trained, trained_all, total = np.maximum(errors, np.finfo(float).tiny)
        if self._is_exact:
            return float(np.log(left_out).mean())
        trained_all = np.maximum(trained_all, noise_level(layer.precision, len(hh)) * total)
        return float((np.log(left_out / trained) + np.log(trained_all)).mean())

    def _in_row_space(self) -> "LeaveOneOut":
        """Return the same problem with a neuron for each row, if those are far fewer.

        A ridge fit depends on the neurons only through their kernel matrix, and so any factor of
        that can take their place.
        """
        layer, first = self._layer, 1 + int(self._is_linear.sum())
        if not self._is_exact or len(self._hidden) > _FEW_ROWS * (layer.size - first):
            return self
        neurons = self._hidden[:, first:].astype(np.float64)
        kernel = next(factors(layer.algebra, neurons @ neurons.T, 0, np.float64))
        reduced = copy.copy(self)
        reduced._hidden = H = np.hstack([self._hidden[:, :first], np.tril(kernel.lower)])
        reduced._is_linear = self._is_linear[: H.shape[1] - 1]
        weighted = H * self._gram_weights[:, None]
        gram = Gram(weighted.T @ H, self._centred.T @ weighted)
        reduced._statistics = self._statistics._replace(gram=gram)
        return reduced

    def best_penalties(self, start: Penalties | None) -> Penalties:
        """Search one penalty for both by golden section, and then each by compass search.

        A `start`, from a fit with fewer neurons, leaves only the neurons' penalty to search.
        """
        with one_blas_thread():
            return self._best_penalties(self._in_row_space()._log_error, start)

    def _best_penalties(
        self, log_error: Callable[[Penalties], float], start: Penalties | None
    ) -> Penalties:
        (hh, _), squares = self._statistics
        least = least_penalty(self._layer.precision, len(hh)) * hh.diagonal().mean()
        candidates = [float(c) for c in _CANDIDATES * hh[0, 0] if c >= least]
        if not (squares > 0).any() or len(self.weights) < 2:
            return Penalties(candidates[-1], candidates[-1])

        @functools.cache
        def error(i: int, j: int) -> float:
            if not (0 <= i < len(candidates) and 0 <= j < len(candidates)):
                return np.inf
            return log_error(Penalties(candidates[i], candidates[j]))

        # Towards no penalty the error levels off. A search that starts there finds no slope, and
        # a fit that ends there is wild on rows beyond those that were left out.
        stable = int(np.searchsorted(candidates, _STABLE * hh[0, 0]))
        if start:
            i, j = (int(np.abs(np.log(np.divide(candidates, p))).argmin()) for p in start)
            i = max(i, stable)
        else:  # rounding noise must not settle a tie, as where the linear terms leave no error
            i = j = minimum(lambda k: error(k, k) + 1e-6 * k, len(candidates))
        previous = None
        while previous != (i, j):
            previous = i, j
            for di, dj in _MOVES[: 2 if start else None]:
                while error(i + di, j + dj) < error(i, j) - _CLEAR_GAIN:
                    i, j = i + di, j + dj
        if not start and min(i, j) < stable:
            raised = [(max(i, k), max(j, k)) for k in range(min(i, j), stable + 1)]
            limit = error(i, j) + _CLEAR_GAIN
            i, j = raised[bisect.bisect(raised, False, 1, key=lambda ij: error(*ij) > limit) - 1]
        return Penalties(candidates[i], candidates[j])


def _stratified(layer: FeatureLayer, X: Array, y: Array, count: int) -> tuple[Array, Array]:
    """Return up to `count` rows, and how many each stands for.

    The outermost rows, whose leverage is high, are all taken, and the rest at even steps.
    """
    if len(X) <= count:
        return np.arange(len(X)), np.ones(len(X))
    features = layer.features
    probe = features._replace(weights=features.weights[:, :1], biases=features.biases[:1])
    H = FeatureLayer(probe).hidden(X)
    order = np.lexsort([y[:, 0], -np.einsum("ij,ij->i", H, H)])  # unlike hashes, free of units
    outer = count // 4
    step = (len(X) - outer) / (count - outer)
    inner = outer + ((np.arange(count - outer) + 0.5) * step).astype(np.intp)
    return order[np.r_[:outer, inner]], np.repeat([1, step], [outer, count - outer])
