"""Asynchronous ``array_mul`` tasks on the library's thread pool, after the Cell processor's."""

import atexit
import threading

import numpy as np
from numpy.typing import ArrayLike, NDArray

from elmark._core.arrays import real_array, require_finite
from elmark._core.native import check, lib, pointer

__all__ = ["ArrayMul", "array_mul", "join_all"]

# Unjoined tasks, whose arrays C may still be using: all of them, and each thread's own.
_pending: set["ArrayMul"] = set()
_this_thread = threading.local()


class ArrayMul:
    """The future result of `array_mul`."""

    _id = 0  # of no task, until it is submitted

    def __init__(
        self, previous: NDArray[np.float64], columns: NDArray[np.float64], e: NDArray[np.float64]
    ) -> None:
        self._max = np.empty(e.shape)
        self._argmax = np.empty(e.shape, dtype=np.intc)
        self._buffers = [pointer(a) for a in (previous, columns, e, self._max, self._argmax)]
        self._siblings: set[ArrayMul] = vars(_this_thread).setdefault("tasks", set())
        # Registered first, so that an interrupt cannot free the arrays of a running task.
        _pending.add(self)
        self._siblings.add(self)
        self._id = check(lib.elmark_do_array_mul(len(previous), e.size, *self._buffers))

    def result(self) -> tuple[NDArray[np.float64], NDArray[np.intc]]:
        """Wait for the task and return ``(max, argmax)``, each in the shape of ``e_prob``."""
        check(lib.elmark_join_array_mul(self._id))
        self._siblings.discard(self)
        _pending.discard(self)
        if self._argmax.min(initial=0) < 0:
            raise ValueError("delta_prev * a_cols holds NaN or infinity")
        return self._max[()], self._argmax[()]


def array_mul(delta_prev: ArrayLike, a_cols: ArrayLike, e_prob: ArrayLike) -> ArrayMul:
    """Start one Viterbi step, in probabilities, for some columns of a transition matrix.

    For each column ``c`` the result is ``e_prob[c] * max(delta_prev * a_cols[c])`` and the lowest
    index of that maximum. `a_cols` is read in place: leave it unchanged until the task is joined.

    Parameters
    ----------
    delta_prev : (N,) array
    a_cols : (count, N) array, or (N,) for one column
        Each row is one column of the transition matrix.
    e_prob : (count,) array, or a number for one column
    """
    previous = np.array(real_array(delta_prev, "delta_prev"), dtype=np.float64)
    columns = np.ascontiguousarray(real_array(a_cols, "a_cols"), dtype=np.float64)
    emission = np.array(real_array(e_prob, "e_prob"), dtype=np.float64)
    if previous.ndim != 1 or not previous.size:
        raise ValueError(f"delta_prev must be a non-empty vector, not of shape {previous.shape}")
    if columns.ndim > 2 or columns.shape[-1] != len(previous):
        raise ValueError(f"a_cols must have shape (count, {len(previous)}), not {columns.shape}")
    if emission.ndim > 1 or emission.size * len(previous) != columns.size:
        raise ValueError(
            f"e_prob must have one value for each of the {columns.size // len(previous)} "
            f"rows of a_cols, not shape {emission.shape}"
        )
    require_finite(emission, "e_prob")
    return ArrayMul(previous, columns, emission)


def join_all() -> None:
    """Wait for every task that the calling thread submitted."""
    check(lib.elmark_join_all_array_mul())
    own = vars(_this_thread).get("tasks", set())
    _pending.difference_update(own)
    own.clear()


@atexit.register
def _join_every_thread() -> None:
    for task in list(_pending):
        lib.elmark_join_array_mul(task._id)
