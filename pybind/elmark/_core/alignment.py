"""CTC and monotonic alignment in C. B counts sequences, T frames and C classes or tokens."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray, Reals, real_array
from elmark._core.native import (
    CData,
    check,
    double_pointer,
    integer_pointer,
    lib,
    matrix,
    pointer,
    readable,
)
from elmark._core.sequences import whole_numbers


def _one_each(values: object, name: str, count: int) -> IntArray | None:
    if values is None:
        return None
    numbers = whole_numbers(values, name)
    if len(numbers) != count:
        raise ValueError(f"{name} has {len(numbers)} values for {count} sequences")
    return numbers


class _Padded:
    """An ``elmark_padded`` over a (B, T, C) array, with the arrays that it points to."""

    def __init__(self, scores: NDArray[Any], lengths: object, lengths_name: str) -> None:
        count, n_frames, n_columns = scores.shape
        scores = readable(scores)
        if not any(scores.strides[1:]):  # C would take these for C order
            scores = np.ascontiguousarray(scores)
        self._scores = scores
        self._lengths = _one_each(lengths, lengths_name, count)
        first = scores[0] if count else np.empty((n_frames, n_columns), scores.dtype)
        self.dtype = np.dtype(np.float32 if scores.dtype == np.float32 else np.float64)
        self.struct = [(matrix(first), count, scores.strides[0], pointer(self._lengths))]


def _targets(labels: IntArray, lengths: IntArray, stride: int, blank: int) -> CData:
    if not 0 <= operator.index(blank) < lib.ELMARK_MAX_FEATURES:
        raise ValueError(f"blank is {blank}; it must be one of the classes")
    return [(integer_pointer(labels), integer_pointer(lengths), stride, blank)]


def ctc_loss(
    log_probs: NDArray[Any],
    targets: object,
    input_lengths: object,
    target_lengths: object,
    blank: int = 0,
    gradient: bool = True,
) -> tuple[Doubles, Reals | None]:
    """Return each sequence's loss, and the gradient that ``elmark_ctc_loss`` defines.

    `log_probs` is (T, B, C). `targets` is (B, S), or one-dimensional with the targets end to end.
    """
    if log_probs.ndim != 3:
        raise ValueError(
            f"log_probs must have shape (frames, sequences, classes), not {log_probs.shape}"
        )
    count = log_probs.shape[1]
    batch = _Padded(log_probs.swapaxes(0, 1), input_lengths, "input_lengths")
    sizes = _one_each(target_lengths, "target_lengths", count)
    if sizes is None:
        raise ValueError("target_lengths must be given")
    given = real_array(targets, "targets")
    if given.ndim == 2 and len(given) == count:
        if (longest := sizes.max(initial=0)) > given.shape[1]:
            raise ValueError(f"target_lengths has {longest}, but targets has shape {given.shape}")
    elif given.ndim != 1:
        raise ValueError(f"targets must have one dimension or {count} rows, not {given.shape}")
    elif (total := sum(sizes.tolist())) != len(given):
        raise ValueError(f"target_lengths sum to {total}, but there are {len(given)} targets")
    labels = whole_numbers(given.ravel(), "targets")
    described = _targets(labels, sizes, given.shape[1] if given.ndim == 2 else 0, blank)
    losses = np.empty(count)
    derivatives = np.empty(log_probs.shape, batch.dtype) if gradient else None
    check(
        lib.elmark_ctc_loss(batch.struct, described, double_pointer(losses), pointer(derivatives))
    )
    return losses, derivatives


def _best_paths(
    function: Any, scores: NDArray[Any], lengths: object, targets: CData
) -> tuple[Doubles, IntArray]:
    batch = _Padded(scores, lengths, "lengths")
    best, path = np.empty(len(scores)), np.empty(scores.shape[:2], np.int64)
    check(function(batch.struct, targets, double_pointer(best), integer_pointer(path)))
    return best, path


def ctc_align(log_probs: NDArray[Any], labels: IntArray, blank: int) -> tuple[float, IntArray]:
    """Return the score of the best alignment of (T, C) scores, and the class of each frame."""
    sizes = np.array([len(labels)], np.int64)
    targets = _targets(labels, sizes, 0, blank)
    best, path = _best_paths(lib.elmark_ctc_align, log_probs[None], None, targets)
    return float(best[0]), path[0]


def monotonic_align(
    scores: NDArray[Any], lengths: object, token_lengths: object
) -> tuple[Doubles, IntArray]:
    """Return the score of each best path through (B, T, C) scores, and the token of each frame."""
    n_tokens = _one_each(token_lengths, "token_lengths", len(scores))
    return _best_paths(lib.elmark_monotonic_align, scores, lengths, pointer(n_tokens))
