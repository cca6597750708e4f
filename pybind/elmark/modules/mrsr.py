"""The ranking behind the flag "OP", for any regressors."""

import numpy as np

from elmark._core.arrays import real_array
from elmark.elm import _checks
from elmark.elm._checks import Array
from elmark.elm.selection._ranking import sparse_regression_order
from elmark.elm.solvers._gram import Gram


def mrsr(X: object, T: object, kmax: int) -> Array:
    """Return the first `kmax` columns of X to enter a multiresponse sparse regression of T."""
    regressors, targets = (
        real_array(values, name).astype(np.float64) for values, name in ((X, "X"), (T, "T"))
    )
    _checks.require_same_length(X=regressors, T=targets)
    _checks.require_in_range(np.float64, X=regressors, T=targets)
    sums = Gram(regressors.T @ regressors, targets.reshape(len(targets), -1).T @ regressors)
    return sparse_regression_order(sums, _checks.as_count(kmax, "kmax"), np.float64)
