"""What `ELMRegressor` and `ELMClassifier` share: a ridge fit of real targets, batch by batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from elmark import _model_file
from elmark._arrays import real_array
from elmark.elm import _checks
from elmark.elm._checks import Array
from elmark.elm._engine import SILENT
from elmark.elm._features import Features, draw_features
from elmark.elm._least_squares import solved
from elmark.elm._neurons import KINDS, random_source
from elmark.elm._penalty import Evidence, best_penalty, ridge_vector
from elmark.elm._sums import Sums


class Batch(NamedTuple):
    """Samples with real targets. `counts` says how many samples each row stands for."""

    X: Array
    T: Array
    weights: Array
    counts: Array


class ELMEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of the two estimators, which document the parameters."""

    n_neurons: int
    activation: str
    alpha: float | str
    precision: object
    random_state: Any

    def save(self, path: _model_file.FilePath) -> None:
        """Write the estimator to a file that `elmark.load` opens."""
        _model_file.save(self, path)

    def export_c(self, path: _model_file.FilePath, name: str) -> None:
        """Write the estimator as a C header, whose identifiers begin with `name`."""
        from elmark.export._elm import export_estimator

        check_is_fitted(self)
        export_estimator(self, path, name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_layer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.__sklearn_is_fitted__():
            self._prepare_layer()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "alpha_")

    def _prepare_layer(self) -> None:
        features = Features(*self._features)
        self._layer = features.layer(_checks.as_precision(features.weights.dtype))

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
        if isinstance(X, np.ma.MaskedArray):
            X = real_array(X, "X")  # scikit-learn would drop the mask
        y = tuple(real_array(v, "y") if np.ma.is_masked(v) else v for v in y)
        return validate_data(self, X, *y, ensure_all_finite=False, **options)

    @staticmethod
    def _sample_counts(sample_weight: object, samples: int) -> Array:
        if sample_weight is None:
            return np.ones(samples)
        values = real_array(sample_weight, "sample_weight")
        return _checks.as_weights(
            np.full(samples, values) if values.ndim == 0 else values, "sample_weight", samples
        )

    def _start(self, batch: Batch) -> None:
        """Draw the neurons, and forget earlier batches."""
        if self.activation not in KINDS:
            raise ValueError(f"activation must be one of {KINDS}, not {self.activation!r}")
        if not batch.weights.any():
            raise ValueError("every sample has the weight zero")
        _checks.require_in_range(np.float64, X=batch.X)
        count, random = (
            _checks.as_count(self.n_neurons, "n_neurons"),
            random_source(self.random_state),
        )
        precision = _checks.as_precision(self.precision)
        features = draw_features(batch.X, batch.counts, self.activation, count, precision, random)
        self._features: tuple[Any, ...] = tuple(features)
        self._prepare_layer()
        # Targets are summed about this, so that a large mean costs no digits.
        self._offset = np.average(batch.T, axis=0, weights=batch.weights)
        self._evidence: tuple[Any, ...] = ()

    def _learn(self, batch: Batch, is_first: bool) -> Array:
        """Add a batch and solve. Return the Cholesky factor of the penalised H'H."""
        is_automatic = isinstance(self.alpha, str) and self.alpha == "auto"
        alpha = 0 if is_automatic else _checks.as_nonnegative(self.alpha, "alpha, unless 'auto',")
        _checks.require_in_range(np.float64, y=batch.T)
        if is_first:
            self._start(batch)
        else:
            self._follow_features(batch)
        evidence, layer = self._with_batch(batch), self._layer
        self._evidence = (*evidence.sums, evidence.squares, evidence.samples)
        self.alpha_ = best_penalty(evidence, layer.precision) if is_automatic else alpha
        ridge = ridge_vector(self.alpha_, layer.size)
        factor, beta = solved(layer.algebra, evidence.sums, ridge, layer.precision)
        self._beta = beta.astype(layer.precision)
        return np.asarray(factor.lower)

    def _follow_features(self, batch: Batch) -> None:
        known = Features(*self._features)
        if (features := known.with_new_variation(batch.X, batch.weights)) is not known:
            self._features = tuple(features)
            self._prepare_layer()

    def _with_batch(self, batch: Batch) -> Evidence:
        T = batch.T - self._offset
        weights = None if (batch.weights == 1).all() else batch.weights
        sums = self._layer.sums(batch.X, T, weights, SILENT)
        squares = np.einsum("i,ij,ij->j", batch.weights, T, T)
        # Weights that were normalised still stand for at least a sample each.
        samples = float(max(batch.counts.sum(), np.count_nonzero(batch.counts)))
        if not self._evidence:
            return Evidence(sums, squares, samples)
        hh, th, earlier_squares, earlier_samples = self._evidence
        sums.add(Sums(hh, th))
        return Evidence(sums, squares + earlier_squares, samples + earlier_samples)

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        return np.asarray(self._layer.apply(X, self._beta, SILENT) + self._offset)

    @property
    def coef_(self) -> Array:
        """The output weights, of shape (outputs, neurons)."""
        return np.asarray(self._beta[:, 1:])

    @property
    def intercept_(self) -> Array:
        """The constant of each output."""
        return np.asarray(self._beta[:, 0] + self._offset)
