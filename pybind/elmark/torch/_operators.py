"""A graph's recursions as operators on CPU tensors.

Scores are (T, C) or (B, T, C). `frames` is None, the (B,) lengths, or a (B, T) mask of the frames
that count. `edges` is None, or the (2, K) sources and targets of the K `transitions`.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from elmark._core.graph import Batch, GraphEngine, Weights, is_time_major
from elmark.torch._host import operator

_ARGUMENTS = (
    "Tensor scores, Tensor start, Tensor transitions, Tensor? end, Tensor? edges, "
    "Tensor? columns, Tensor? frames, Tensor? path"
)


class _Problem:
    """The operators' arguments, as the core takes them. Only a mask with gaps forces a copy."""

    def __init__(self, *tensors: Tensor | None) -> None:
        arrays: list[Any] = [None if t is None else t.numpy(force=True) for t in tensors]
        self.scores, start, transitions, end, edges, columns, lengths, self.path = arrays
        self._mask = None
        scores = self.scores
        if lengths is not None and lengths.ndim == 2:
            mask = lengths.astype(bool, copy=False)
            lengths = mask.sum(1)
            if (mask[:, 1:] > mask[:, :-1]).any():
                self._mask, scores = mask, scores[mask]
                self.path = None if self.path is None else self.path[mask]
        self.batch = batch = Batch(scores, lengths)
        self._lengths = lengths
        transitions = transitions if edges is None else (*edges, transitions)
        weights = Weights(start, transitions, end, columns)
        self.engine = GraphEngine(weights, batch.dtype, batch.n_columns)

    def keep(self, wanted: NDArray[np.bool]) -> None:
        """Make every other sequence empty, in a problem that has no mask."""
        n_frames = self.scores.shape[-2]
        lengths = np.full(len(wanted), n_frames) if self._lengths is None else self._lengths
        kept = np.where(wanted, lengths, 0).astype(np.int64)
        if self.scores.ndim == 3:
            self.batch = Batch(self.scores, kept)
        else:
            self._mask = wanted.repeat(lengths.astype(np.int64))
            self.batch = Batch(self.scores[self._mask], kept)

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values.astype(self.batch.dtype, copy=False))

    def by_frame(self, values: NDArray[Any], filler: int) -> Tensor:
        if self._mask is None:
            return torch.from_numpy(values)
        padded, _ = Batch(self.scores).output(values.dtype, *values.shape[1:])
        padded[...] = filler
        padded[self._mask] = values
        return torch.from_numpy(padded)


def _empty_by_frame(scores: Tensor, dtype: torch.dtype, *columns: int) -> Tensor:
    if scores.ndim == 3 and is_time_major(scores.shape, scores.stride()):
        shape = scores.shape[1], scores.shape[0], *columns
        return scores.new_empty(shape, dtype=dtype).transpose(0, 1)
    return scores.new_empty((*scores.shape[:-1], *columns), dtype=dtype)


def _values(*tensors: Any) -> Tensor:
    problem = _Problem(*tensors)
    return problem.tensor(problem.engine.values(problem.batch, problem.path))


def _empty_values(scores: Tensor, *others: Any) -> Tensor:
    frames = others[5]
    count = scores.shape[0] if scores.ndim == 3 else 1 if frames is None else frames.shape[0]
    return scores.new_empty(count)


def _gradient(*tensors: Any) -> tuple[Tensor, ...]:
    problem, (known, given) = _Problem(*tensors[:-2]), tensors[-2:]
    factors = None if given is None else given.numpy(force=True).astype(np.float64, order="C")
    if known is not None and not (possible := known.numpy(force=True) > -np.inf).all():
        problem.keep(possible)
    *sums, scores = problem.engine.gradient(problem.batch, problem.path, factors)
    values, *weights = map(problem.tensor, sums)
    return values, problem.by_frame(scores, 0), *weights


def _empty_gradient(scores: Tensor, start: Tensor, *others: Any) -> tuple[Tensor, ...]:
    return (
        _empty_values(scores, start, *others),
        _empty_by_frame(scores, scores.dtype, scores.shape[-1]),
        *(scores.new_empty(like.shape) for like in (start, others[0], start)),
    )


def _viterbi(*tensors: Any) -> Tensor:
    problem = _Problem(*tensors)
    return problem.by_frame(problem.engine.viterbi(problem.batch)[1], -1)


graph_values = operator(f"graph_values({_ARGUMENTS}) -> Tensor", _values, _empty_values)
"""Each sequence's log Z, less the weight of its `path` if there is one."""

graph_gradient = operator(
    f"graph_gradient({_ARGUMENTS}, Tensor? values, Tensor? factors)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _gradient,
    _empty_gradient,
)
"""Those values, and the gradient of their weighted sum by scores, start, transitions and end.

Sequences whose `values` are known to be -inf are left out.
"""

graph_viterbi = operator(
    f"graph_viterbi({_ARGUMENTS}) -> Tensor",
    _viterbi,
    lambda scores, *_: _empty_by_frame(scores, torch.int64),
)
"""The best path's state at each frame that counts, and -1 at the others."""
