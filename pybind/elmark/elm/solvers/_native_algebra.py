"""Linear algebra from the C core, and from LAPACK on one thread for the back substitution.

So it is threaded, stops on Ctrl-C, and gives the same bits for any number of threads.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from elmark._core.blas import one_blas_thread
from elmark._core.native import NULL, CData, check, lib, maker, matrix, new, pointer, readable
from elmark.elm._checks import Array
from elmark.elm.solvers._layer import Scoring

# No LAPACK shares out systems this small, and limiting its threads takes longer than they do.
_SMALL_SIZE, _FEW_ROWS = 64, 8
_SOLVE_WORK = 10**9  # multiply-adds in one LAPACK call, which cannot be interrupted
_new_matrix = maker("elmark_matrix *")


def view(array: Array) -> CData:
    """Return an ``elmark_matrix`` over a `readable` array, which the caller keeps alive."""
    return _new_matrix(matrix(array))


def subtract_gram(square: Array, rows: Array) -> None:
    """Subtract ``rows.T @ rows`` from the lower triangle of `square`."""
    sums = new("elmark_sums *", (pointer(square), len(square), NULL))
    check(lib.elmark_gram_update(lib.ELMARK_FLOAT64, -1, view(rows), NULL, NULL, sums))


class NativeAlgebra:
    """The `Algebra` of the default solver."""

    xp: Any = np

    def to_numpy(self, array: Array) -> Array:
        return array

    def cholesky(self, square: Array) -> Array | None:
        is_definite = new("int *")
        check(lib.elmark_factor(pointer(square), len(square), is_definite))
        return square if is_definite[0] else None

    def substitute(self, factor: Array, rows: Array) -> Array:
        rows, result = readable(rows), np.empty(rows.shape)
        check(lib.elmark_forward_substitute(pointer(factor), view(rows), pointer(result)))
        return result

    def solve(self, factor: Array, rows: Array) -> Array:
        if len(factor) < _SMALL_SIZE and len(rows) < _FEW_ROWS:
            solution: Array = lapack.dpotrs(factor.T, rows.T)[0].T
            return solution
        result = np.empty(rows.shape)
        step = max(1, _SOLVE_WORK // factor.size)
        with one_blas_thread():
            for start in range(0, len(rows), step):
                some = slice(start, start + step)
                result[some] = lapack.dpotrs(factor.T, rows[some].T)[0].T
        return result

    def error_curve(self, scoring: Scoring) -> Array:
        arrays = [pointer(np.ascontiguousarray(array, np.float64)) for array in scoring[1:]]
        loss = getattr(lib, f"ELMARK_{scoring.loss.upper()}")
        fields = new("elmark_scoring *", (loss, *scoring.q.shape, len(scoring.z), *arrays))
        errors = np.empty(scoring.q.shape[1])
        check(lib.elmark_elm_error_curve(fields, pointer(errors)))
        return errors
