"""Linear algebra from the C core.

It is threaded, stops on Ctrl-C, and gives the same bits for any number of threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from elmark._core.native import (
    CData,
    check,
    double_pointer,
    lib,
    maker,
    matrix,
    new,
    pointer,
    readable,
)
from elmark.elm._checks import Array
from elmark.elm.solvers._layer import Scoring

_new_matrix = maker("elmark_matrix *")


def view(array: Array) -> CData:
    """Return an ``elmark_matrix`` over a `readable` array, which the caller keeps alive."""
    return _new_matrix(matrix(array))


def _substituted(function: Callable[..., int], factor: Array, rows: Array) -> Array:
    rows, result = readable(rows), np.empty(rows.shape)
    check(function(double_pointer(factor), view(rows), double_pointer(result)))
    return result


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
        return _substituted(lib.elmark_forward_substitute, factor, rows)

    def solve(self, factor: Array, rows: Array) -> Array:
        return _substituted(lib.elmark_solve_factored, factor, rows)

    def error_curve(self, scoring: Scoring) -> Array:
        arrays = [pointer(np.ascontiguousarray(array, np.float64)) for array in scoring[1:]]
        loss = getattr(lib, f"ELMARK_{scoring.loss.upper()}")
        fields = new("elmark_scoring *", (loss, *scoring.q.shape, len(scoring.z), *arrays))
        errors = np.empty(scoring.q.shape[1])
        check(lib.elmark_elm_error_curve(fields, pointer(errors)))
        return errors
