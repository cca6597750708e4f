"""Chooses how many neurons to keep, and which.

The Cholesky factor of the first m ranked neurons is a corner of that of all. So one factor scores
every size: each neuron adds one term to every prediction, and one to every leverage.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elmark._data.rows import Rows, summed
from elmark.elm._checks import Array
from elmark.elm.selection._ranking import sparse_regression_order
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import Layer, Pace, Scoring
from elmark.elm.solvers._least_squares import factors
from elmark.elm.solvers._losses import Task

_SIZE_PENALTY = 0.01  # the share of the least error that the largest model must gain to be kept


class Selection(NamedTuple):
    """The sums of all neurons, those to keep, and the error of each size from 1 on."""

    sums: Gram
    neurons: Array
    error_curve: Array
    test_error: float | None = None


class _NestedModels(NamedTuple):
    hidden: Callable[[Array], Any]
    factor: Any
    z: Any


@dataclass(frozen=True)
class Selector:
    """Selects among the first `largest` neurons of `order`; without one, of the sparse ranking."""

    layer: Layer
    task: Task
    ridge: float
    pace: Pace
    order: Array | None
    largest: int

    def by_validation(self, X: Rows, T: Rows, Xv: Rows, Tv: Rows) -> Selection:
        """Score on a validation set."""
        sums = self._sums(X, T)
        order = self._rank(sums)
        curve = self._errors(self._nest(sums, order), Xv, Tv)
        return Selection(sums, order[: _best_size(curve)], curve)

    def by_leaving_one_out(self, X: Rows, T: Rows) -> Selection:
        """Score each sample by the model that is fitted to all others."""
        sums = self._sums(X, T)
        order = self._rank(sums)
        curve = self._errors(self._nest(sums, order), X, T, leave_out=True)
        return Selection(sums, order[: _best_size(curve)], curve)

    def by_cross_validation(self, X: Rows, T: Rows, k: int) -> Selection:
        """Deal the samples into k parts. Each round validates on one, and tests on the next."""
        total = self._sums(X, T)
        parts = [(X[i::k], T[i::k]) for i in range(k)]
        curve, test_curve = np.zeros((2, self.largest))
        first = following = self._sums(*parts[0])
        for i in range(k):
            held_out, following = following, self._sums(*parts[i + 1]) if i + 1 < k else first
            training = Gram(total.hh - held_out.hh, total.th - held_out.th)
            training.add(following, -1)
            models = self._nest(training, self._rank(training), total)
            curve += self._errors(models, *parts[i]) / k
            test_curve += self._errors(models, *parts[(i + 1) % k]) / k
        size = _best_size(curve)
        return Selection(total, self._rank(total)[:size], curve, float(test_curve[size - 1]))

    def _sums(self, X: Rows, T: Rows) -> Gram:
        return self.layer.sums(X, T, self.task.training_weights(T), self.pace)

    def _rank(self, sums: Gram) -> Array:
        if self.order is not None:
            return self.order[: self.largest]
        on_host = Gram(*map(self.layer.algebra.to_numpy, sums))
        return sparse_regression_order(on_host, self.largest, self.layer.precision)

    def _nest(self, sums: Gram, order: Array, whole: Gram | None = None) -> _NestedModels:
        algebra = self.layer.algebra
        order = algebra.xp.asarray(order)
        hh, th = sums.take(algebra.xp, order)
        diagonal = (whole or sums).hh.diagonal()[order]
        factor = next(factors(algebra, hh, self.ridge, self.layer.precision, diagonal)).lower
        return _NestedModels(self.layer.in_order(order), factor, algebra.substitute(factor, th))

    def _errors(self, models: _NestedModels, X: Rows, T: Rows, leave_out: bool = False) -> Array:
        score = partial(self._block_errors, models, self.pace.within(X, T), leave_out)
        return summed(score, np.add, (X, T, self.task.loss_weights(T)), steps=self.pace.steps)

    def _block_errors(
        self,
        models: _NestedModels,
        pace: Pace,
        leave_out: bool,
        X: Array,
        T: Array,
        loss_weights: Array,
    ) -> Array:
        algebra = self.layer.algebra
        weights = self.task.training_weights(T) if leave_out else np.zeros(len(T))
        if weights is None:
            weights = np.ones(len(T))
        errors = np.zeros(self.largest)
        for rows in pace.steps(len(X)):
            H = models.hidden(X[rows])
            q, targets = algebra.substitute(models.factor, H), T[rows].astype(np.float64)
            errors += algebra.error_curve(
                Scoring(self.task.loss, q, models.z, targets, loss_weights[rows], weights[rows])
            )
        return errors


def _best_size(curve: Array) -> int:
    penalties = np.linspace(0, _SIZE_PENALTY * curve.min(), len(curve) + 1)[1:]
    return int((curve + penalties).argmin()) + 1
