"""Forced and monotonic alignment, on NumPy arrays.

Scores are read in place, whatever their strides, and may be -inf. float32 selects single precision.
The search is exact: it has no beam. A target that cannot fit in its frames is a ValueError.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from elmark._core import alignment
from elmark._core.arrays import IntArray, real_array
from elmark._core.sequences import whole_numbers

__all__ = ["Span", "forced", "monotonic", "spans"]


class Span(NamedTuple):
    """The frames from `start` up to `end` that one label of a target takes."""

    token: int
    start: int
    end: int
    score: float
    """The confidence: the mean over those frames of the label's probability."""


def _frames(log_probs: ArrayLike) -> NDArray[Any]:
    frames = real_array(log_probs, "log_probs")
    if frames.ndim != 2:
        raise ValueError(f"log_probs must have shape (frames, classes), not {frames.shape}")
    return frames


def forced(log_probs: ArrayLike, targets: ArrayLike, blank: int = 0) -> tuple[float, IntArray]:
    """Return ``(score, labels)``: the best CTC alignment of a transcript, and each frame's class.

    Parameters
    ----------
    log_probs : (T, C) array
        The log probability of each class in each frame. The score is their sum along the path.
    targets : (L,) array of int
        The transcript, without blanks. It needs a frame for each label, and one more between
        equal neighbours.
    blank : int
        The class of the blank.
    """
    return alignment.ctc_align(_frames(log_probs), whole_numbers(targets, "targets"), blank)


def spans(log_probs: ArrayLike, targets: ArrayLike, blank: int = 0) -> list[Span]:
    """Return a `Span` for each label of `targets`, in the alignment that `forced` finds."""
    frames = _frames(log_probs)
    labels = forced(frames, targets, blank)[1]
    changes = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    starts, ends = changes[:-1], changes[1:]
    probabilities = np.exp(frames[np.arange(len(labels)), labels], dtype=np.float64)
    means = np.add.reduceat(probabilities, starts) / (ends - starts)
    kept = labels[starts] != blank
    fields = (column[kept].tolist() for column in (labels[starts], starts, ends, means))
    return list(map(Span, *fields))


def monotonic(
    scores: ArrayLike, lengths: ArrayLike | None = None, token_lengths: ArrayLike | None = None
) -> tuple[Any, IntArray]:
    """Return ``(score, tokens)``: the best path through the tokens in order, a token a frame.

    This is the monotonic alignment search of Glow-TTS: every token takes at least one frame.

    Parameters
    ----------
    scores : (T, N) or (B, T, N) array
        The log-likelihood of each frame under each of N tokens. A batch gives B scores, and
        (B, T) tokens with -1 in the padding.
    lengths, token_lengths : (B,) array of int, optional
        How many frames and tokens of a padded batch each sequence has.
    """
    array = real_array(scores, "scores")
    if array.ndim == 3:
        return alignment.monotonic_align(array, lengths, token_lengths)
    if array.ndim != 2:
        raise ValueError(
            "scores must have shape (frames, tokens) or (sequences, frames, tokens), "
            f"not {array.shape}"
        )
    if lengths is not None or token_lengths is not None:
        raise ValueError("lengths are for a batch of shape (sequences, frames, tokens)")
    best, path = alignment.monotonic_align(array[None], None, None)
    return float(best[0]), path[0]
