"""Extreme learning machines as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from elmark._arrays import real_array
from elmark.elm._calibration import best_sharpness, probabilities
from elmark.elm._checks import Array, as_weights
from elmark.elm._engine import SILENT
from elmark.elm._estimator_base import Batch, ELMEstimator

_CALIBRATION_SAMPLES = 2000


class ELMRegressor(MultiOutputMixin, RegressorMixin, ELMEstimator):  # type: ignore[misc]
    """Ridge regression, with an intercept, on random neurons. Features need no scaling.

    Parameters
    ----------
    n_neurons : int
        Training takes time in proportion to its square.
    activation : {"tanh", "sigm", "lin", "rbf_l1", "rbf_l2", "rbf_linf"}
    alpha : float or "auto"
        The ridge penalty. "auto" chooses it from the training data.
    precision : {"double", "single"}
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    alpha_ : float
        The penalty in use.
    """

    def __init__(
        self,
        n_neurons: int = 500,
        *,
        activation: str = "tanh",
        alpha: float | str = "auto",
        precision: object = "double",
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.alpha = alpha
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target or several. A weight of 2 counts a sample twice."""
        return self._fit(X, y, sample_weight, restart=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these samples and all earlier ones. The first batch sets the features' scales."""
        return self._fit(X, y, sample_weight, restart=False)

    def _fit(self, X: Any, y: Any, sample_weight: Any, restart: bool) -> Self:
        with self._transaction(restart) as is_first:
            X, y = self._validated(X, y, reset=is_first, multi_output=True, y_numeric=True)
            T = real_array(y, "y").reshape(len(X), -1).astype(np.float64)
            if is_first:
                self._is_vector = y.ndim == 1
            elif T.shape[1] != len(self._offset):
                raise ValueError(f"y has {T.shape[1]} columns, and had {len(self._offset)} before")
            counts = self._sample_counts(sample_weight, len(X))
            self._learn(Batch(X, T, counts, counts), is_first)
        return self

    def predict(self, X: Any) -> Array:
        """Return the targets, in as many dimensions as `y` had."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_vector else outputs


class ELMClassifier(ClassifierMixin, ELMEstimator):  # type: ignore[misc]
    """`ELMRegressor` on one-hot targets, with labels of any type and calibrated probabilities.

    Parameters
    ----------
    n_neurons, activation, alpha, precision, random_state
        As for `ELMRegressor`.
    class_weight : dict or "balanced", optional
        A weight for each label, or weights that make all classes count alike.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    alpha_ : float
        The penalty in use.
    """

    def __init__(
        self,
        n_neurons: int = 500,
        *,
        activation: str = "tanh",
        alpha: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        precision: object = "double",
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.alpha = alpha
        self.class_weight = class_weight
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to labelled samples. A weight of 2 counts a sample twice."""
        return self._fit(X, y, None, sample_weight, restart=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Fit to these samples and all earlier ones.

        The first call lists all `classes`, and its batch sets the features' scales.
        """
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all samples at once; give a dict")
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._fit(X, y, classes, sample_weight, restart=False)

    def _fit(self, X: Any, y: Any, classes: Any, sample_weight: Any, restart: bool) -> Self:
        with self._transaction(restart) as is_first:
            X, y = self._validated(X, y, reset=is_first)
            check_classification_targets(y)
            if is_first:
                self.classes_ = np.unique(y if classes is None else classes)
                self._sharpness, self._calibrated_samples = 1.0, 0
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError(f"classes differs from that of the first call, {self.classes_}")
            codes, counts = self._codes(y), self._sample_counts(sample_weight, len(X))
            T = np.equal.outer(codes, np.arange(len(self.classes_))).astype(np.float64)
            batch = Batch(X, T, counts * self._class_weights(codes, counts)[codes], counts)
            self._calibrate(batch, self._learn(batch, is_first))
        return self

    def _codes(self, y: Array) -> Array:
        known = np.isin(y, self.classes_)
        if not known.all():
            index = known.argmin()
            raise ValueError(f"y[{index}] is {y[index]}, which is not in {self.classes_}")
        return np.searchsorted(self.classes_, y)

    def _class_weights(self, codes: Array, counts: Array) -> Array:
        if self.class_weight == "balanced":
            totals = np.bincount(codes, counts)
            share = totals.sum() / max(1, np.count_nonzero(totals))
            return np.asarray(share / np.where(totals > 0, totals, np.inf))
        given = {} if self.class_weight is None else self.class_weight
        if not isinstance(given, Mapping):
            raise ValueError(f"class_weight must be a dict or 'balanced', not {given!r}")
        labels = self.classes_.tolist()
        # A fold may lack a class. Only with an unweighted class too does that suggest a slip.
        if (unknown := given.keys() - labels) and set(labels) - given.keys():
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
        return as_weights([given.get(label, 1) for label in labels], "class_weight", len(labels))

    def _calibrate(self, batch: Batch, factor: Array) -> None:
        """Fit the softmax to the scores that some samples would get if each were left out."""
        rows = np.flatnonzero(batch.weights)
        if len(rows) == 0:
            return
        if len(rows) > _CALIBRATION_SAMPLES:  # not at a stride, which periodic labels could match
            rows = np.random.default_rng(0).choice(rows, _CALIBRATION_SAMPLES, replace=False)
        X, T, weights, counts = (array[rows] for array in batch)
        q = self._layer.algebra.substitute(factor, self._layer.hidden(X))
        leverages = np.einsum("ij,ij->i", q, q) * weights / np.maximum(counts, 1)
        residuals = T - self._offset - self._layer.apply(X, self._beta, SILENT)
        scores = T - residuals / np.maximum(1 - leverages, 1e-12)[:, None]
        self._calibrated_samples += len(rows)
        share = len(rows) / self._calibrated_samples
        self._sharpness *= (best_sharpness(scores, T, weights) / self._sharpness) ** share

    def decision_function(self, X: Any) -> Array:
        """Return each class's score; with two classes, how far the second leads the first."""
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the label with the highest score."""
        best = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, in the order of `classes_`."""
        return probabilities(self._outputs(X), self._sharpness)
