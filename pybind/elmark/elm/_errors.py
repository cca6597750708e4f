"""How predictions are scored in each kind of task."""

from typing import Any, NamedTuple

import numpy as np

from elmark.elm._checks import Array
from elmark.elm._engine import Loss

_LOSSES: dict[str | None, Loss] = {
    None: "squared_error",
    "c": "wrong_class",
    "wc": "wrong_class",
    "ml": "wrong_labels",
}


def losses(loss: Loss, T: Any, Y: Any) -> Any:
    """Return the loss of each sample. Outputs run along the last axis."""
    if loss == "wrong_class":
        return T.argmax(axis=-1) != Y.argmax(axis=-1)
    return ((T > 0.5) != (Y > 0.5) if loss == "wrong_labels" else (Y - T) ** 2).sum(axis=-1)


def class_counts(T: Array) -> Array:
    """Return the number of samples in each class."""
    return np.bincount(T.argmax(axis=1), minlength=T.shape[1])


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

    def training_weights(self, T: Array) -> Array | None:
        """Return the weight of each sample in the fit, or None if all have 1."""
        return None if self.class_weights is None else self.class_weights[T.argmax(axis=1)]

    def loss_weights(self, T: Array) -> Array:
        """Return the weights with which the samples' losses add up to the error."""
        if self.class_weights is None:
            return np.full(len(T), 1 / (len(T) if self.loss == "wrong_class" else T.size))
        shares = self.class_weights / self.class_weights.sum()
        return np.asarray((shares / np.maximum(class_counts(T), 1))[T.argmax(axis=1)])

    def error(self, T: Array, Y: Array) -> float:
        """Return the mean squared error, or the rate of mistakes."""
        each = losses(self.loss, T, np.asarray(Y, np.float64))
        if self.class_weights is None:
            return float(each.mean() / (1 if self.loss == "wrong_class" else T.shape[1]))
        return float((each * self.loss_weights(T)).sum())

    def confusion(self, T: Array, Y: Array) -> Array:
        """Return how many samples of class i are given class j, at [i, j]."""
        if self.loss == "wrong_labels":
            return np.asarray((T > 0.5).T.astype(np.float64) @ (Y > 0.5))
        classes = T.shape[1]
        pairs = T.argmax(axis=1) * classes + Y.argmax(axis=1)
        return np.bincount(pairs, minlength=classes**2).reshape(classes, -1).astype(np.float64)
