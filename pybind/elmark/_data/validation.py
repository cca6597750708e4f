"""scikit-learn's checks of X and y, with elmark's rules for missing values and column names."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, check_X_y

from elmark._core.arrays import error_at, with_nan
from elmark._core.tables import missing_in
from elmark._data.columns import check_columns
from elmark._data.labels import label_values


def validated(estimator: Any, X: Any, *y: Any, reset: bool = True, **options: Any) -> Any:
    """Do what `sklearn.utils.validation.validate_data` does, with the same options.

    A missing value of X becomes NaN, for `ensure_all_finite` to judge. One of y is an error.
    """
    check_columns(estimator, X, reset=reset)
    X, title = with_nan(X, "X"), type(estimator).__name__
    if not y:
        result = X = check_array(X, input_name="X", estimator=estimator, **options)
    elif y[0] is None:
        raise ValueError(
            f"This {title} estimator requires y to be passed, but the target y is None"
        )
    else:
        X, _ = result = check_X_y(X, complete_targets(y[0]), estimator=estimator, **options)
    if reset:
        estimator.n_features_in_ = X.shape[1]
    elif X.shape[1] != getattr(estimator, "n_features_in_", X.shape[1]):
        raise ValueError(
            f"X has {X.shape[1]} features, but {title} is expecting "
            f"{estimator.n_features_in_} features as input"
        )
    return result


def complete_targets(y: Any, name: str = "y") -> NDArray[Any]:
    """Return labels or targets as an array, or name the first that is missing."""
    if hasattr(y, "toarray"):
        y = y.toarray()
    values = label_values(y)
    if (is_missing := missing_in(values)).any():
        index = np.unravel_index(is_missing.argmax(), values.shape)
        raise error_at(name, index, "is missing (NaN); each row needs a target")
    if values.dtype == object and all(isinstance(v, int | float | np.number) for v in values.flat):
        return np.array(values.tolist())
    return values
