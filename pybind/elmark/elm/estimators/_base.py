"""What `ELMRegressor` and `ELMClassifier` share: their arguments, their state and their outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from elmark._core.errors import rows_numbered
from elmark._data.rows import Rows, is_large, large_rows, mapped, real_rows
from elmark._data.validation import validated
from elmark._io import model_file
from elmark._io.export.elm import SUMMARY, Classes, add_estimator
from elmark._io.export.header import Header
from elmark._io.schema import Saved, fields
from elmark.elm import _checks
from elmark.elm._checks import Array
from elmark.elm.estimators import _schema
from elmark.elm.estimators._features import FeatureLayer
from elmark.elm.estimators._fitting import Fit, fitted, streamed
from elmark.elm.estimators._leave_one_out import Penalties
from elmark.elm.estimators._samples import Coding, Matrix, Samples, require_valid
from elmark.elm.estimators._training import Settings, Training
from elmark.elm.solvers._layer import SILENT
from elmark.elm.solvers._neurons import KINDS, random_source

_FEW_ROWS = 256


class ELMEstimator(Saved, BaseEstimator):  # type: ignore[misc]
    """The base of the two estimators, which document the parameters."""

    n_neurons: int | str
    activation: str
    alpha: float | str
    precision: object
    random_state: Any
    _training: Training

    _FIELDS = fields(
        "n_features_in_",
        "feature_names_in_",
        "alpha_",
        "linear_alpha_",
        beta="_beta",
        training="_training",
    )

    def save(self, path: model_file.FilePath) -> None:
        """Write the estimator to a file that `elmark.load` opens."""
        model_file.save(self, path)

    def export_c(self, path: model_file.FilePath, name: str) -> None:
        """Write the estimator as a C header, whose identifiers begin with `name`."""
        check_is_fitted(self)
        header = Header(name, SUMMARY)
        self._add_to(header)
        header.write(path)

    def _add_to(self, header: Header) -> None:
        layer = self._training.layer
        add_estimator(
            header,
            groups=layer.groups,
            inputs=layer.features.inputs,
            n_columns=self.n_features_in_,
            beta=self._beta,
            rounds=layer.rounds,
            offsets=self._training.offset,
            feature_names=getattr(self, "feature_names_in_", None),
            classes=self._exported_classes(),
        )

    def _exported_classes(self) -> Classes | None:
        return None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            state["fields"]["training"] = _schema.stored(self._training)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._training = _schema.restored(vars(self)["_training"])

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        if "alpha_" in attributes:
            parts = map(attributes.pop, ("_features", "_offset", "_evidence"))
            attributes["_training"] = _schema.from_version_1(*parts)
            attributes["linear_alpha_"] = attributes["alpha_"]
        return super()._from_version_1(attributes)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "alpha_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @contextmanager
    def _transaction(self, restart: bool) -> Iterator[bool]:
        """Yield whether the batch is the first. If the block fails, nothing has changed."""
        before = dict(vars(self))
        try:
            yield restart or not self.__sklearn_is_fitted__()
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _validated(self, X: Any, *y: Any, **options: Any) -> Any:
        if is_large(X):
            X = real_rows(X, "X")
            if X.ndim != 2 or not len(X):
                raise ValueError(f"X must have the shape (samples, features), not {X.shape}")
            validated(self, np.zeros((1, X.shape[1])), **options)
            return X
        if sparse.issparse(X):
            X = sparse.csr_array(cast(Any, X))
            if not X.has_canonical_format:  # entries that repeat would change a row's hash
                X = X.copy()
                X.sum_duplicates()
        return validated(self, X, *y, accept_sparse=True, ensure_all_finite=False, **options)

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, multi_output: bool = False
    ) -> tuple[Rows, Rows, Rows | None]:
        """Return the arguments of `fit` with their shapes checked."""
        if is_large(X) or is_large(y):
            X, y = (
                self._validated(X, reset=reset),
                large_rows(y) if is_large(y) else np.asanyarray(y),
            )
            if y.ndim not in (1, 2) or (not multi_output and y.shape[1:] not in ((), (1,))):
                raise ValueError(f"y must have a value for each sample, not the shape {y.shape}")
            if sparse.issparse(X):  # its rows are all in memory, and so there is room for y
                y = np.asarray(y)
            _checks.require_same_length(X=range(X.shape[0]), y=y)
        else:
            options = dict.fromkeys(("multi_output", "y_numeric"), multi_output)
            X, y = self._validated(X, y, reset=reset, **options)
        if sample_weight is not None:
            sample_weight = real_rows(sample_weight, "sample_weight")
            if sample_weight.ndim == 0:
                sample_weight = np.full(len(y), sample_weight)
            if (shape := sample_weight.shape) not in ((len(y),), (len(y), 1)):
                raise ValueError(f"sample_weight must have the shape {(len(y),)}, not {shape}")
            if sparse.issparse(X):
                sample_weight = np.asarray(sample_weight)
        return X, y, sample_weight

    def _settings(self) -> Settings:
        if self.activation not in KINDS:
            raise ValueError(f"activation must be one of {KINDS}, not {self.activation!r}")

        def unless_auto(check: Callable[[Any, str], Any], name: str) -> Any:
            value = getattr(self, name)
            is_auto = isinstance(value, str) and value == "auto"
            return None if is_auto else check(value, f"{name}, unless 'auto',")

        return Settings(
            unless_auto(_checks.as_count, "n_neurons"),
            self.activation,
            unless_auto(_checks.as_nonnegative, "alpha"),
            _checks.as_precision(self.precision),
            _checks.is_int8(self.precision),
            random_source(self.random_state),
            bool(getattr(self, "drop_outliers", False)),
        )

    def _learn(self, samples: Samples, coding: Coding, is_first: bool, is_stream: bool) -> None:
        """Add samples and solve."""
        if is_stream:
            earlier = None
            if not is_first:
                earlier = self._training, Penalties(self.alpha_, self.linear_alpha_)
            fit = streamed(earlier, samples, coding, self._settings())
        else:
            fit = fitted(samples, coding, self._settings())
        self._training, self._beta = fit.training, fit.beta.astype(fit.training.layer.precision)
        self.alpha_: float = fit.penalties.neurons
        self.linear_alpha_: float = fit.penalties.linear
        self._calibrate(fit)

    def _calibrate(self, fit: Fit) -> None:
        """Learn from the outputs that some samples would get if each were left out."""

    def _predictor(self, finish: Callable[[Array], Array]) -> Callable[[Matrix], Array]:
        """Return a function of a block of X, which holds no more than it needs of the model."""
        return partial(_predicted, self._training.layer, self._beta, self._training.offset, finish)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _outputs(self, X: Any, finish: Callable[[Array], Array]) -> Rows:
        """Return what `finish` makes of the real outputs."""
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.size > 0
        if not is_plain or X.shape[1:] != (self.n_features_in_,) or self._has_names():
            X = self._validated(X, reset=False)  # takes far longer than a row's prediction
        if not is_large(X):
            return self._predictor(finish)(X)
        example = finish(self._training.offset[None])
        return mapped(self._predictor(finish), X, example.shape[1:], example.dtype)

    def _has_names(self) -> bool:
        return "feature_names_in_" in vars(self)

    @property
    def n_neurons_(self) -> int:
        """The number of neurons in use."""
        self._require_fit()
        return len(self._training.layer.features.biases)

    @property
    def coef_(self) -> Array:
        """The output weights of the neurons, of shape (outputs, neurons)."""
        return np.asarray(self._beta[:, -self.n_neurons_ :])

    @property
    def linear_coef_(self) -> Array:
        """The slope of each output's linear term in each feature, of shape (outputs, features)."""
        inputs, beta = self._training.layer.features.inputs, self._beta[:, 1 : -self.n_neurons_]
        terms, slopes = beta.shape[1], np.zeros((len(beta), self.n_features_in_))
        slopes[:, inputs.column[:terms]] = beta * inputs.scale[:terms]
        return slopes

    @property
    def intercept_(self) -> Array:
        """The constant of each output."""
        return np.asarray(self._beta[:, 0] + self._training.offset)


def _predicted(
    layer: FeatureLayer, beta: Array, offset: Array, finish: Callable[[Array], Array], X: Matrix
) -> Array:
    """Return what `finish` makes of the outputs, of which only a block exists at a time."""
    if not layer.takes_whole(X):
        require_valid(X)
    elif len(X) <= _FEW_ROWS:
        return finish(layer.apply(X, beta, SILENT) + offset)
    example = finish(offset[None])
    result = np.empty((X.shape[0], *example.shape[1:]), example.dtype)
    for rows, part in layer.parts(X, len(offset)):
        with rows_numbered(rows.start):
            result[rows] = finish(layer.apply(part, beta, SILENT) + offset)
    return result
