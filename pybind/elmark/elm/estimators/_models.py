"""Extreme learning machines as scikit-learn estimators."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from elmark._core.arrays import error_at, real_array, require_finite
from elmark._data.rows import Rows, is_large, summed
from elmark._data.validation import complete_targets
from elmark._io.export.elm import Classes
from elmark._io.schema import fields
from elmark.elm._checks import Array, as_weights
from elmark.elm.estimators._base import ELMEstimator
from elmark.elm.estimators._calibration import best_sharpness, probabilities
from elmark.elm.estimators._fitting import Fit
from elmark.elm.estimators._samples import Coding, Samples, sample_counts
from elmark.elm.estimators._scores import accuracy, determination


class ELMRegressor(MultiOutputMixin, RegressorMixin, ELMEstimator):  # type: ignore[misc]
    """Ridge regression on random neurons and linear terms. Features need no preprocessing.

    Parameters
    ----------
    n_neurons : int or "auto"
        "auto" follows the data, from 500 to 4,000. Training takes time in proportion
        to its square.
    activation : {"tanh", "sigm", "relu", "lin", "rbf_l1", "rbf_l2", "rbf_linf"}
    alpha : float or "auto"
        The ridge penalty. "auto" chooses one for the neurons and one for the linear terms, by
        leave-one-out error.
    drop_outliers : bool
        Whether to leave out rows with a wild target: one far beyond the tail of the others, which
        the features do not account for.
    precision : {"double", "single", "int8"}
        "int8" is single with sigm and tanh neurons rounded to 8 bits, which train faster.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    alpha_, linear_alpha_ : float
        The penalties in use, on the neurons and on the linear terms.
    n_neurons_ : int
        The number of neurons in use.
    n_outliers_ : float
        The number of samples left out; with `sample_weight`, their total weight.
    """

    _FIELDS = fields(**ELMEstimator._FIELDS, is_vector="_is_vector")

    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        activation: str = "tanh",
        alpha: float | str = "auto",
        drop_outliers: bool = True,
        precision: object = "double",
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.alpha = alpha
        self.drop_outliers = drop_outliers
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target or several. A weight of 2 counts a sample twice."""
        return self._fit(X, y, sample_weight, restart=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these samples and all earlier ones."""
        return self._fit(X, y, sample_weight, restart=False)

    def _fit(self, X: Any, y: Any, sample_weight: Any, restart: bool) -> Self:
        with self._transaction(restart) as is_first:
            samples = self._samples(X, y, sample_weight, is_first)
            if is_first:
                self._is_vector = samples.y.ndim == 1
            self._learn(samples, Coding(), is_first, not restart)
        return self

    def _samples(self, X: Any, y: Any, sample_weight: Any, is_first: bool) -> Samples:
        X, y, sample_weight = self._checked(X, y, sample_weight, is_first, multi_output=True)
        columns = y.shape[1] if y.ndim > 1 else 1
        if not is_first and columns != len(self._training.offset):
            raise ValueError(
                f"y has {columns} columns, and had {len(self._training.offset)} before"
            )
        return Samples(X, y, sample_weight, _real_targets)

    @property
    def n_outliers_(self) -> float:
        """The number of samples that were left out for their wild targets."""
        self._require_fit()
        return self._training.screen.dropped

    def predict(self, X: Any) -> Rows:
        """Return the targets, in as many dimensions as `y` had."""
        self._require_fit()
        return self._outputs(X, (lambda Y: Y[:, 0]) if self._is_vector else np.asarray)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R²."""
        if not is_large(X):
            return float(super().score(X, complete_targets(y), sample_weight))
        self._require_fit()
        return determination(self._samples(X, y, sample_weight, False), self._predictor(np.asarray))


def _real_targets(y: Array) -> Array:
    return real_array(y, "y").reshape(len(y), -1).astype(np.float64)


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
    alpha_, linear_alpha_ : float
        The penalties in use, on the neurons and on the linear terms.
    n_neurons_ : int
        The number of neurons in use.
    """

    _FIELDS = fields(
        "classes_",
        **ELMEstimator._FIELDS,
        sharpness="_sharpness",
        calibrated_samples="_calibrated_samples",
    )

    def __init__(
        self,
        n_neurons: int | str = "auto",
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

        The first call lists all `classes`.
        """
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all samples at once; give a dict")
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._fit(X, y, classes, sample_weight, restart=False)

    def _fit(self, X: Any, y: Any, classes: Any, sample_weight: Any, restart: bool) -> Self:
        with self._transaction(restart) as is_first:
            X, y, sample_weight = self._checked(X, y, sample_weight, is_first)
            if not is_large(y):
                check_classification_targets(y)
            labels, totals = summed(_weights_by_label, _merged_labels, (y, sample_weight))
            if is_large(y):  # thrice, or so many distinct labels would look like a regression
                check_classification_targets(np.tile(labels, 3))
            if is_first:
                self.classes_ = labels if classes is None else np.unique(classes)
                self._sharpness, self._calibrated_samples = 1.0, 0
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError(f"classes differs from that of the first call, {self.classes_}")
            samples = Samples(X, y, sample_weight, partial(_class_indices, self.classes_))
            self._learn(samples, Coding(self._class_weights(totals)), is_first, not restart)
        return self

    def _class_weights(self, totals: Array) -> Array:
        if self.class_weight == "balanced":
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

    def _calibrate(self, fit: Fit) -> None:
        if not (validation := fit.validation):
            return
        scores = validation.outputs(fit.factor, fit.beta)
        self._calibrated_samples = len(scores) + (0 if fit.is_fresh else self._calibrated_samples)
        best = best_sharpness(scores, validation.targets, validation.weights)
        self._sharpness *= (best / self._sharpness) ** (len(scores) / self._calibrated_samples)

    def _exported_classes(self) -> Classes:
        return Classes(self.classes_, self._sharpness)

    def decision_function(self, X: Any) -> Rows:
        """Return each class's score; with two classes, how far the second leads the first."""
        self._require_fit()
        return self._outputs(X, lambda Y: Y[:, 1] - Y[:, 0] if Y.shape[1] == 2 else Y)

    def predict(self, X: Any) -> Rows:
        """Return the label with the highest score."""
        return self._outputs(X, self._labeller())

    def _labeller(self) -> Callable[[Array], Array]:
        self._require_fit()
        classes = self.classes_
        return lambda Y: classes[Y.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Rows:
        """Return the probability of each class, in the order of `classes_`."""
        self._require_fit()
        return self._outputs(X, partial(probabilities, sharpness=self._sharpness))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of right labels."""
        if not is_large(X):
            return float(super().score(X, complete_targets(y), sample_weight))
        labeller, arrays = self._labeller(), self._checked(X, y, sample_weight, False)
        samples = Samples(*arrays, _labels)
        return accuracy(samples, self._predictor(labeller))


def _labels(y: Array) -> Array:
    """Return a block of y as a vector, in which no label is missing."""
    labels = complete_targets(y).ravel()
    if labels.dtype.kind == "f":
        require_finite(labels, "y")
    return labels


def _weights_by_label(y: Array, sample_weight: Array | None) -> tuple[Array, Array]:
    labels, codes = np.unique(_labels(y), return_inverse=True)
    return labels, np.bincount(codes, sample_counts(sample_weight, len(y)))


def _merged_labels(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
    return _weights_by_label(*map(np.concatenate, zip(*parts, strict=True)))


def _class_indices(classes: Array, y: Array) -> Array:
    labels = _labels(y)
    known = np.isin(labels, classes)
    if not known.all():
        index = known.argmin()
        raise error_at("y", (index,), f"is {labels[index]}, which is not in {classes}")
    return np.searchsorted(classes, labels)[:, None]
