"""The network as a scikit-learn estimator."""

import copy
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from elmark._core.blas import one_blas_thread
from elmark._core.runtime import require_memory
from elmark._data.validation import complete_targets, validated
from elmark._io import model_file
from elmark._io.schema import Saved, fields
from elmark.network import _solvers
from elmark.network._activations import Batch, activation
from elmark.network._losses import Loss, loss_function
from elmark.network._trace import Trace, layers_of, n_parameters

_DTYPES = {"double": np.float64, "single": np.float32}
_FLOATS = [np.float64, np.float32]
_COPIES_IN_TRAINING = 4  # at least: the parameters, their gradient, and two of the optimiser's


class NeuralNet(Saved, BaseEstimator):  # type: ignore[misc]
    """A feed-forward network: a classifier if its outputs are one softmax, else a regressor.

    `fit` standardises the inputs, and the targets of identity outputs, so units do not matter.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
    activation : {"relu", "tanh", "sigmoid", "arctan", "identity", "softmax"}, or one per layer
    output_activation : str
        One of the same.
    partitions : sequence of int, optional
        The sizes of consecutive groups of outputs, each with a softmax of its own.
    loss : {"cross_entropy", "kl", "squared_error"}, optional
        By default cross-entropy for softmax and sigmoid outputs, else half the squared error.
        "kl" is the cross-entropy less the entropy of the targets.
    solver : {"adam", "lbfgs"}
    alpha : float
        `fit` adds ``alpha / 2`` times the sum of the squared weights to the mean loss.
    max_iter : int, optional
        Adam's epochs: by default 10, or enough for 2,000 steps. L-BFGS takes at most 500 steps.
    batch_size, learning_rate : int, float
        For `Adam`.
    precision : {"double", "single"}
    random_state : int or RandomState, optional
    verbose : bool
        Shows a progress bar.

    Attributes
    ----------
    parameters_ : array
        All weights and biases in one vector, of which `coefs_` and `intercepts_` are views.
    layer_sizes_ : list of int
        From the inputs to the outputs.
    offset_, scale_ : array or None
        The first layer sees ``(X - offset_) / scale_``.
    classes_ : array
        A classifier's label for each output.
    loss_curve_ : list of float
        The penalised mean loss of each of the `n_iter_` iterations.
    """

    _FIELDS = fields(
        *("layer_sizes_", "parameters_", "offset_", "scale_", "classes_"),
        *("n_features_in_", "feature_names_in_", "loss_curve_", "n_iter_"),
        names="_names",
        flat_outputs="_flat_outputs",
    )

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str | Sequence[str] = "relu",
        output_activation: str = "softmax",
        *,
        partitions: Sequence[int] | None = None,
        loss: str | None = None,
        solver: str = "adam",
        alpha: float = 1e-4,
        max_iter: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        precision: str = "double",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.output_activation = output_activation
        self.partitions = partitions
        self.loss = loss
        self.solver = solver
        self.alpha = alpha
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.precision = precision
        self.random_state = random_state
        self.verbose = verbose

    def _is_classifier(self) -> bool:
        return self.output_activation == "softmax" and self.partitions is None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._is_classifier():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        return tags

    @property
    def coefs_(self) -> list[Batch]:
        """Each layer's weights, of shape (inputs, outputs)."""
        return [weights for weights, _ in layers_of(self.parameters_, self.layer_sizes_)]

    @property
    def intercepts_(self) -> list[Batch]:
        """Each layer's biases."""
        return [biases for _, biases in layers_of(self.parameters_, self.layer_sizes_)]

    def initialize(self, n_features: int, n_outputs: int) -> Self:
        """Draw random weights, for a training loop of your own. Inputs are taken as they come."""
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        sizes = [n_features, *hidden, n_outputs]
        for size in sizes:
            check_scalar(size, "a layer's size", Integral, min_val=1)
        self._names = self._activation_names(len(hidden), n_outputs)
        if self.precision not in _DTYPES:
            raise ValueError(f"precision must be 'double' or 'single', not {self.precision!r}")
        n_bytes = n_parameters(sizes) * np.dtype(_DTYPES[self.precision]).itemsize
        require_memory(_COPIES_IN_TRAINING * n_bytes, f"training layers of the sizes {sizes}")
        self.layer_sizes_, self.n_features_in_ = sizes, n_features
        self.offset_: Batch | None = None
        self.scale_: Batch | None = None
        self.parameters_: Batch = np.zeros(n_parameters(sizes), _DTYPES[self.precision])
        rng = check_random_state(self.random_state)
        for weights, name in zip(self.coefs_, self._names, strict=True):
            variance = (2 if name == "relu" else 1) / len(weights)
            weights[:] = rng.normal(0, math.sqrt(variance), weights.shape)
        self._flat_outputs = False
        if self._is_classifier():
            self.classes_: Batch = np.arange(n_outputs)
        return self

    def _activation_names(self, n_hidden: int, n_outputs: int) -> list[str]:
        hidden = self.activation
        names = [hidden] * n_hidden if isinstance(hidden, str) else list(hidden)
        if len(names) != n_hidden:
            raise ValueError(f"there are {len(names)} activations for {n_hidden} hidden layers")
        names.append(self.output_activation)
        for name in names:
            activation(name)
        if self.partitions is not None:
            if self.output_activation != "softmax":
                raise ValueError("partitions need output_activation='softmax'")
            if sum(self.partitions) != n_outputs or min(self.partitions) < 1:
                raise ValueError(f"partitions must be positive and sum to the {n_outputs} outputs")
        return names

    def fit(self, X: Any, y: Any) -> Self:
        """Train on labels, or on a table of target outputs. After an error nothing has changed."""
        draft = copy.copy(self)
        draft._fit(X, y)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, y: Any) -> None:
        self._check_training_settings()
        X, y = validated(self, X, y, dtype=_FLOATS, multi_output=True)
        if self._is_classifier() and y.shape[1:] in ((), (1,)):
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
            classes, targets = np.unique(y, return_inverse=True)
            self.initialize(X.shape[1], len(classes))
            self.classes_ = classes
        else:
            targets = check_array(y.reshape(len(y), -1), dtype=np.float64, input_name="y")
            self.initialize(X.shape[1], targets.shape[1])
            self._flat_outputs = y.ndim == 1
        self.offset_, self.scale_ = _location_and_spread(X)
        if self.output_activation != "identity":
            self._minimise(X, targets)
            return
        # One unit for all targets leaves their shares of the loss as they were.
        centre = targets.mean(axis=0)
        unit = np.std(targets - centre) or 1.0
        self._minimise(X, (targets - centre) / unit)
        self.coefs_[-1] *= unit
        self.intercepts_[-1][:] = self.intercepts_[-1] * unit + centre

    def _check_training_settings(self) -> None:
        if self.solver not in ("adam", "lbfgs"):
            raise ValueError(f"solver must be 'adam' or 'lbfgs', not {self.solver!r}")
        check_scalar(self.alpha, "alpha", Real, min_val=0)
        check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        check_scalar(
            self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither"
        )
        if self.max_iter is not None:
            check_scalar(self.max_iter, "max_iter", Integral, min_val=1)

    def _loss(self, targets: Batch) -> Loss:
        are_probabilities = self.output_activation in ("softmax", "sigmoid")
        name = self.loss or ("cross_entropy" if are_probabilities else "squared_error")
        loss = loss_function(name, self.output_activation, self.partitions)
        if are_probabilities and targets.ndim == 2 and not 0 <= targets.min() <= targets.max() <= 1:
            raise ValueError(
                f"targets of {self.output_activation} outputs must be from 0 to 1; "
                "for regression, set output_activation='identity'"
            )
        return loss

    @one_blas_thread()
    def _minimise(self, X: Batch, targets: Batch) -> None:
        loss, parameters = self._loss(targets), self.parameters_
        penalties = np.zeros_like(parameters)
        for weights, _ in layers_of(penalties, self.layer_sizes_):
            weights[:] = self.alpha

        def objective(rows: Any) -> tuple[float, Batch]:
            wanted = targets[rows]
            if wanted.ndim == 1:
                wanted = wanted[:, None] == np.arange(self.layer_sizes_[-1])
            value, gradient = loss(self._trace(X[rows]), wanted.astype(parameters.dtype))
            shrinkage = penalties * parameters
            penalty = float(shrinkage @ parameters) / 2
            return value / len(wanted) + penalty, gradient / len(wanted) + shrinkage

        if self.solver == "lbfgs":
            curve = _solvers.lbfgs(
                objective, parameters, len(X), self.max_iter, verbose=self.verbose
            )
        else:
            curve = _solvers.minibatches(
                objective,
                parameters,
                len(X),
                self.max_iter,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                rng=check_random_state(self.random_state),
                verbose=self.verbose,
            )
        if not np.isfinite(parameters).all():
            raise ValueError("training diverged; lower learning_rate")
        self.loss_curve_, self.n_iter_ = curve, len(curve)

    def _checked(self, X: Any) -> Batch:
        check_is_fitted(self, "parameters_")
        return np.asarray(validated(self, X, dtype=_FLOATS, reset=False))

    def _trace(self, X: Batch) -> Trace:
        *hidden, last = self._names
        activations = [*map(activation, hidden), activation(last, self.partitions)]
        scale = 1.0 if self.scale_ is None else self.scale_
        inputs = X if self.offset_ is None else (X - self.offset_) / scale
        inputs = inputs.astype(self.parameters_.dtype, copy=False)
        return Trace(self.parameters_, self.layer_sizes_, activations, inputs, scale)

    def trace(self, X: Any) -> Trace:
        """Run a batch forward, and return a `Trace` that can back-propagate any gradient."""
        return self._trace(self._checked(X))

    def forward(self, X: Any, *, logits: bool = False) -> Batch:
        """Return the (n_samples, n_outputs) outputs, or their values before the activation."""
        X = self._checked(X)
        outputs = np.empty((len(X), self.layer_sizes_[-1]), self.parameters_.dtype)
        for start in range(0, len(X), _solvers.BLOCK_ROWS):
            rows = slice(start, start + _solvers.BLOCK_ROWS)
            trace = self._trace(X[rows])
            outputs[rows] = trace.logits if logits else trace.outputs
        return outputs

    def predict(self, X: Any) -> Batch:
        """Return a classifier's labels, or a regressor's outputs."""
        outputs = self.forward(X)
        if self._is_classifier():
            return np.asarray(self.classes_[outputs.argmax(axis=1)])
        return outputs[:, 0] if self._flat_outputs else outputs

    @available_if(_is_classifier)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Batch:
        """Return the probability of each of `classes_`."""
        return self.forward(X)

    def score(self, X: Any, y: Any) -> float:
        """Return a classifier's accuracy, or a regressor's R²."""
        y = complete_targets(y)
        if not self._is_classifier():
            return float(r2_score(y, self.predict(X)))
        is_table = np.shape(y)[1:] not in ((), (1,))
        return float(accuracy_score(np.argmax(y, axis=1) if is_table else y, self.predict(X)))

    def save(self, path: model_file.FilePath) -> None:
        """Write a file that `elmark.load` reads."""
        model_file.save(self, path)


def _location_and_spread(X: Batch) -> tuple[Batch, Batch]:
    """Return each column's mean and standard deviation, or 1 for a constant."""
    mean = X.mean(axis=0, dtype=np.float64)
    blocks = np.array_split(X, math.ceil(len(X) / _solvers.BLOCK_ROWS))
    spread = np.sqrt(sum(((block - mean) ** 2).sum(axis=0) for block in blocks) / len(X))
    return mean.astype(X.dtype), np.where(np.ptp(X, axis=0) > 0, spread, 1).astype(X.dtype)
