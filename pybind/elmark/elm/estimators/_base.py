"""What `ELMRegressor` and `ELMClassifier` share: a ridge fit of real targets, batch by batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import add
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from elmark._core.arrays import real_array
from elmark._data.rows import Rows, is_large, large_rows, mapped, real_rows
from elmark._data.spread import Spread
from elmark._io import model_file
from elmark._io.export.elm import Classes, export_estimator
from elmark.elm import _checks
from elmark.elm._checks import Array
from elmark.elm.estimators._features import Features, Survey, draw_features, motion_from
from elmark.elm.estimators._penalty import Evidence, best_penalty, ridge_vector
from elmark.elm.estimators._samples import Batch, Draw, Samples
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import SILENT, Layer
from elmark.elm.solvers._least_squares import solved
from elmark.elm.solvers._neurons import KINDS, random_source


class _Pass(NamedTuple):
    """What one pass over the samples gathers."""

    sums: Gram
    squares: Array
    samples: Array
    """The sum of the counts, and the number that are not zero."""
    draw: Draw

    def merged(self, other: "_Pass") -> "_Pass":
        return self.with_sums(self.sums.merged(other.sums), other)

    def with_sums(self, sums: Gram, other: "_Pass") -> "_Pass":
        squares, samples = self.squares + other.squares, self.samples + other.samples
        return _Pass(sums, squares, samples, self.draw.merged(other.draw))


def _gather(
    layer: Layer, offset: Array, drawn: int, total: _Pass | None, batch: Batch, rows: range
) -> _Pass:
    _checks.require_in_range(np.float64, y=batch.T)
    T, weights = batch.T - offset, None if (batch.weights == 1).all() else batch.weights
    new = _Pass(
        layer.extended(SILENT, total.sums if total else None, batch.X, T, weights),
        np.einsum("i,ij,ij->j", batch.weights, T, T),
        np.array([batch.counts.sum(), np.count_nonzero(batch.counts)]),
        Draw.of(drawn, batch, rows),
    )
    return total.with_sums(new.sums, new) if total else new


def _survey(batch: Batch) -> tuple[Survey, Spread]:
    _checks.require_in_range(np.float64, y=batch.T, X=batch.X)
    return Survey.of(batch.X, batch.counts), Spread.of(batch.T, batch.weights)


class ELMEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of the two estimators, which document the parameters."""

    n_neurons: int
    activation: str
    alpha: float | str
    precision: object
    random_state: Any
    _DRAWN_SAMPLES: ClassVar[int] = 0
    """How many samples `_learn` returns."""

    def save(self, path: model_file.FilePath) -> None:
        """Write the estimator to a file that `elmark.load` opens."""
        model_file.save(self, path)

    def export_c(self, path: model_file.FilePath, name: str) -> None:
        """Write the estimator as a C header, whose identifiers begin with `name`."""
        check_is_fitted(self)
        features, state = Features(*self._features), vars(self)
        export_estimator(
            path,
            name,
            groups=self._layer.groups,
            origin=features.origin if features.origin.any() else None,
            scale=features.scale,
            beta=self._beta,
            offsets=self._offset,
            feature_names=state.get("feature_names_in_"),
            classes=Classes(self.classes_, self._sharpness) if "classes_" in state else None,
        )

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
        if is_large(X):
            X = real_rows(X, "X")
            if X.ndim != 2 or not len(X):
                raise ValueError(f"X must have the shape (samples, features), not {X.shape}")
            validate_data(self, np.zeros((1, X.shape[1])), **options)
            return X
        if isinstance(X, np.ma.MaskedArray):
            X = real_array(X, "X")  # scikit-learn would drop the mask
        y = tuple(real_array(v, "y") if np.ma.is_masked(v) else v for v in y)
        return validate_data(self, X, *y, ensure_all_finite=False, **options)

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
            _checks.require_same_length(X=X, y=y)
        else:
            options = dict.fromkeys(("multi_output", "y_numeric"), multi_output)
            X, y = self._validated(X, y, reset=reset, **options)
        if sample_weight is not None:
            sample_weight = real_rows(sample_weight, "sample_weight")
            if sample_weight.ndim == 0:
                sample_weight = np.full(len(X), sample_weight)
            if (shape := sample_weight.shape) not in ((len(X),), (len(X), 1)):
                raise ValueError(f"sample_weight must have the shape {(len(X),)}, not {shape}")
        return X, y, sample_weight

    def _start(self, samples: Samples) -> None:
        """Draw the neurons, and forget earlier batches."""
        if self.activation not in KINDS:
            raise ValueError(f"activation must be one of {KINDS}, not {self.activation!r}")
        count, random = (
            _checks.as_count(self.n_neurons, "n_neurons"),
            random_source(self.random_state),
        )
        precision = _checks.as_precision(self.precision)
        survey, targets = samples.summary(
            _survey, lambda a, b: (a[0].merged(b[0]), a[1].merged(b[1]))
        )
        if not targets.weight.any():
            raise ValueError("every sample has the weight zero")
        features = draw_features(survey, self.activation, count, precision, random)
        self._features: tuple[Any, ...] = tuple(features)
        self._prepare_layer()
        # Targets are summed about this, so that a large mean costs no digits.
        self._offset = targets.mean
        self._evidence: tuple[Any, ...] = ()

    def _learn(self, samples: Samples, is_first: bool) -> tuple[Array, Batch]:
        """Add samples and solve. Return the Cholesky factor of the penalised H'H, and a few."""
        is_automatic = isinstance(self.alpha, str) and self.alpha == "auto"
        alpha = 0 if is_automatic else _checks.as_nonnegative(self.alpha, "alpha, unless 'auto',")
        if is_first:
            self._start(samples)
        else:
            self._follow_features(samples)
        layer = self._layer
        new = samples.summed(
            partial(_gather, layer, self._offset, self._DRAWN_SAMPLES), _Pass.merged
        )
        evidence = self._with_earlier(new)
        self._evidence = (*evidence.sums, evidence.squares, evidence.samples)
        self.alpha_ = best_penalty(evidence, layer.precision) if is_automatic else alpha
        ridge = ridge_vector(self.alpha_, layer.size)
        factor, beta = solved(layer.algebra, evidence.sums, ridge, layer.precision)
        self._beta = beta.astype(layer.precision)
        return np.asarray(factor.lower), new.draw.batch

    def _follow_features(self, samples: Samples) -> None:
        known = Features(*self._features)
        idle = np.flatnonzero(known.scale == 0)
        origin = known.origin[idle]
        if not len(idle):
            return
        motion = samples.summary(lambda b: motion_from(origin, b.X[:, idle][b.weights > 0]), add)
        if (features := known.with_new_variation(motion)) is not known:
            self._features = tuple(features)
            self._prepare_layer()

    def _with_earlier(self, new: _Pass) -> Evidence:
        # Weights that were normalised still stand for at least a sample each.
        sums, samples = self._layer.without_overflow(new.sums), float(new.samples.max())
        if not self._evidence:
            return Evidence(sums, new.squares, samples)
        hh, th, earlier_squares, earlier_samples = self._evidence
        sums.add(Gram(hh, th))
        return Evidence(sums, new.squares + earlier_squares, samples + earlier_samples)

    def _predictor(self, finish: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """Return a function of a block of X, which holds no more than it needs of the model."""
        layer, beta, offset = self._layer, self._beta, self._offset
        return lambda X: finish(layer.apply(X, beta, SILENT) + offset)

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
        example = finish(self._offset[None])
        work = 8 * len(self._offset)
        return mapped(
            self._predictor(finish), X, example.shape[1:], example.dtype, result_bytes=work
        )

    def _has_names(self) -> bool:
        return "feature_names_in_" in vars(self)

    @property
    def coef_(self) -> Array:
        """The output weights, of shape (outputs, neurons)."""
        return np.asarray(self._beta[:, 1:])

    @property
    def intercept_(self) -> Array:
        """The constant of each output."""
        return np.asarray(self._beta[:, 0] + self._offset)
