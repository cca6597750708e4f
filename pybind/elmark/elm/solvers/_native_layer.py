"""Hidden layers on the C core."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark._core.native import (
    NULL,
    CData,
    check,
    double_pointer,
    element_type,
    lib,
    maker,
    matrix,
    new,
    own,
    pointer,
    readable,
)
from elmark._data.rows import even_steps
from elmark.elm._checks import Array, Precision, require_in_range
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import Layer, Pace
from elmark.elm.solvers._native_algebra import NativeAlgebra, view
from elmark.elm.solvers._neurons import Neurons

_STEP_FLOPS = 2 * 10**11  # a few seconds at most, between reports of progress
_STEP_UNIT = 4608  # whole blocks of rows
_LEAST_EQUAL = 256  # rows that repay a pass of their own over the Gram matrix
_COPIED_VALUES = 1 << 22
_new_sums = maker("elmark_sums *")


class NativeLayer(Layer):
    """Projects, activates and sums in one pass, with no use for batches.

    `inputs` has an array for each field of ``elmark_input``. Without it, the neurons see X itself.
    """

    def __init__(
        self,
        groups: Sequence[Neurons],
        precision: Precision,
        rounds: bool,
        inputs: Sequence[Array] | None = None,
    ) -> None:
        super().__init__(groups, precision, NativeAlgebra(), rounds)
        row_flops = self.size * (self.size + 2 * len(groups[0].W))
        self._step_rows = (_STEP_FLOPS // row_flops // _STEP_UNIT + 1) * _STEP_UNIT
        self._type = element_type(np.dtype(precision))
        fields = [
            (_kind(group), matrix(group.W), pointer(group.B.astype(np.float64))) for group in groups
        ]
        handle = new("elmark_elm **")
        c_groups = new("elmark_neurons[]", fields)
        neurons = (lib.ELMARK_INT8 if rounds else self._type, c_groups, len(groups))
        self._x_precision = precision if inputs is None else np.float64
        if inputs is None:
            check(lib.elmark_elm_create(*neurons, NULL, NULL, handle))
        else:
            c_inputs = new("elmark_input[]", list(zip(*(a.tolist() for a in inputs), strict=True)))
            columns = int(inputs[0].max()) + 1
            check(lib.elmark_elm_create_with_inputs(*neurons, c_inputs, columns, handle))
        self._handle = own(handle[0], lib.elmark_elm_destroy)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.groups, self.precision, self.rounds)

    def hidden(self, X: Array) -> Array:
        X, H = readable(X), np.empty((len(X), self.size), self.precision)
        self._check(lib.elmark_elm_project(self._handle, view(X), pointer(H)), X)
        return H

    def in_order(self, neurons: Array) -> Callable[[Array], Array]:
        if len(self.groups) > 1:
            return super().in_order(neurons)
        _, func, W, B = self.groups[0]  # moving the weights once spares moving all of H
        group = Neurons(len(neurons), func, W.take(neurons, axis=1), B[neurons])
        return type(self)([group], self.precision, self.rounds).hidden

    def apply(self, X: Array, beta: Array | None, pace: Pace) -> Array:
        if beta is None:
            return self.hidden(X)
        X, Y = readable(X), np.empty((len(X), len(beta)), self.precision)
        beta = np.ascontiguousarray(beta, self.precision)
        if beta.shape[1:] != (self.size,):
            raise ValueError(
                f"there are {self.size} neurons, and output weights for another number"
            )
        status = lib.elmark_elm_predict(self._handle, view(X), pointer(beta), len(beta), pointer(Y))
        self._check(status, X)
        return Y

    def _check(self, status: int, X: Array) -> None:
        try:
            check(status)
        except ValueError:
            require_in_range(self._x_precision, X=X)  # whose error holds the row as data
            raise

    def _training_rows(self, pace: Pace) -> int:
        return self._step_rows

    def _add_to(self, sums: Gram, X: Array, T: Array, weights: Array | None) -> None:
        if not self.rounds or weights is None:
            self._accumulate(sums, X, T, weights)
            return
        for rows in _of_equal_weight(weights, X.shape[1] + T.shape[1]):
            self._accumulate(sums, X[rows], T[rows], weights[rows])

    def _accumulate(self, sums: Gram, X: Array, T: Array, weights: Array | None) -> None:
        X, T = readable(X), readable(T)
        check(
            lib.elmark_elm_accumulate(
                self._handle, view(X), view(T), pointer(weights), _c_sums(sums)
            )
        )


class UfuncLayer(NativeLayer):
    """A layer with functions that C cannot call: they are applied to each batch of H."""

    apply = Layer.apply
    _training_rows = Layer._training_rows

    def hidden(self, X: Array) -> Array:
        H, start = super().hidden(X), 0
        for number, func, _, _ in self.groups:
            if isinstance(func, np.ufunc):
                self._apply_ufunc(func, H[:, start : start + number])
            start += number
        return H

    def _output(self, H: Array, beta: Array) -> Array:
        with one_blas_thread():
            return np.asarray(H @ beta.T)

    def _add_to(self, sums: Gram, X: Array, T: Array, weights: Array | None) -> None:
        H, T = self.hidden(X), readable(T)
        check(
            lib.elmark_gram_update(self._type, 1, view(H), view(T), pointer(weights), _c_sums(sums))
        )


def _of_equal_weight(weights: Array, columns: int) -> Iterator[Array]:
    """Yield sets of rows. Those that share a weight, as a class does, can be summed as integers."""
    for step in even_steps(len(weights), max(_COPIED_VALUES // columns, _STEP_UNIT)):
        _, levels, counts = np.unique(weights[step], return_inverse=True, return_counts=True)
        for level in np.flatnonzero(counts >= _LEAST_EQUAL):
            yield step.start + np.flatnonzero(levels == level)
        yield step.start + np.flatnonzero(counts[levels] < _LEAST_EQUAL)


def _kind(group: Neurons) -> int:
    name = "lin" if isinstance(group.func, np.ufunc) else group.func
    return int(getattr(lib, f"ELMARK_{name.upper()}"))


def _c_sums(sums: Gram) -> CData:
    return _new_sums((double_pointer(sums.hh), len(sums.hh), double_pointer(sums.th)))
