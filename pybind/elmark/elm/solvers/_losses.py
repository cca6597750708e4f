"""How predictions are scored in each kind of task."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elmark._core.native import check, double_pointer, lib, matrix, readable
from elmark._data.rows import Rows, derived, summed
from elmark.elm._checks import Array, require_in_range
from elmark.elm.solvers._layer import Loss

_LOSSES: dict[str | None, Loss] = {
    None: "squared_error",
    "c": "wrong_class",
    "wc": "wrong_class",
    "ml": "wrong_labels",
}
_CODES = {task: getattr(lib, f"ELMARK_{loss.upper()}") for task, loss in _LOSSES.items()}


def losses(loss: Loss, T: Any, Y: Any) -> Any:
    """Return the loss of each sample. Outputs run along the last axis."""
    if loss == "wrong_class":
        return T.argmax(axis=-1) != Y.argmax(axis=-1)
    return ((T > 0.5) != (Y > 0.5) if loss == "wrong_labels" else (Y - T) ** 2).sum(axis=-1)


def class_counts(T: Rows) -> Array:
    """Return the number of samples in each class."""
    return summed(lambda T: np.bincount(T.argmax(axis=1), minlength=T.shape[1]), np.add, [T])


def _of_class(values: Array, T: Array) -> Array:
    return np.asarray(values[T.argmax(axis=1)])


def balanced_weights(counts: Array) -> Array:
    """Return the inverse share of each class. An absent one counts as a class of average size."""
    typical = counts.sum() / np.count_nonzero(counts)
    return np.asarray(counts.sum() / np.where(counts > 0, counts, typical))


class Task(NamedTuple):
    """Regression (None) or a kind of classification, with the class weights of "wc"."""

    classification: str | None
    class_weights: Array | None

    @property
    def loss(self) -> Loss:
        """What each sample is scored by."""
        return _LOSSES[self.classification]

    def training_weights(self, T: Rows) -> Rows | None:
        """Return the weight of each sample in the fit, or None if all have 1."""
        if self.class_weights is None:
            return None
        return derived(partial(_of_class, self.class_weights), [T], (), np.float64)

    def loss_weights(self, T: Rows) -> Rows:
        """Return the weights with which the samples' losses add up to the error."""
        if self.classification == "wc":
            return derived(partial(_of_class, self._shares(class_counts(T))), [T], (), np.float64)
        share = 1 / (len(T) if self.loss == "wrong_class" else T.size)
        return derived(lambda T: np.full(len(T), share), [T], (), np.float64)

    def _shares(self, counts: Array) -> Array:
        """Return the part that one sample of each class has in the error of "wc"."""
        weights = balanced_weights(counts) if self.class_weights is None else self.class_weights
        return np.asarray(weights / weights.sum() / np.maximum(counts, 1))

    def loss_sum(self, T: Array, Y: Array) -> Array:
        """Return the summed losses and their number; in "wc", for each class. Both add up."""
        T, Y, by_class = readable(T), readable(Y), self.classification == "wc"
        loss_sum = np.empty((2, T.shape[1]) if by_class else 2)
        code = _CODES[self.classification]
        result = double_pointer(loss_sum)
        try:
            check(lib.elmark_elm_tally(code, [matrix(T)], [matrix(Y)], by_class, result))
        except ValueError:
            require_in_range(np.float64, T=T, Y=Y)  # whose error holds the row as data
            raise
        return loss_sum

    def error(self, loss_sum: Array) -> float:
        """Return the mean squared error, or the rate of mistakes."""
        total, count = loss_sum[0], loss_sum[1]
        error: float = total @ self._shares(count) if loss_sum.ndim > 1 else total / count
        return error

    def confusion(self, T: Array, Y: Array) -> Array:
        """Return how many samples of class i are given class j, at [i, j]."""
        require_in_range(np.float64, T=T, Y=Y)
        if self.loss == "wrong_labels":
            return np.asarray((T > 0.5).T.astype(np.float64) @ (Y > 0.5))
        classes = T.shape[1]
        pairs = T.argmax(axis=1) * classes + Y.argmax(axis=1)
        return np.bincount(pairs, minlength=classes**2).reshape(classes, -1).astype(np.float64)
