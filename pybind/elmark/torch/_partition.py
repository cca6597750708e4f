"""The log partition function of a graph, for autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from elmark.torch._host import integers_on_host, on_host, refuse_second_derivatives
from elmark.torch._operators import graph_gradient, graph_values

_Gradients = tuple[Tensor | None, ...]


class EachSequence(torch.autograd.Function):
    """`graph_values`. The backward pass waits for each sequence's factor, and then counts."""

    @staticmethod
    def forward(ctx: Any, *arguments: Tensor | None) -> Tensor:
        values: Tensor = graph_values(*arguments)
        ctx.save_for_backward(*arguments, values.clone())  # the caller may change them in place
        return values

    @staticmethod
    def backward(ctx: Any, factors: Tensor) -> _Gradients:
        refuse_second_derivatives()
        arguments = ctx.saved_tensors
        _, scores, start, transitions, end = graph_gradient(*arguments, factors)
        return scores, start, transitions, None if arguments[3] is None else end, *[None] * 4


def log_partition(
    scores: Tensor,
    start: Tensor,
    transitions: Tensor | tuple[Tensor, Tensor, Tensor],
    end: Tensor | None = None,
    columns: Tensor | Sequence[int] | None = None,
    *,
    lengths: Tensor | Sequence[int] | None = None,
) -> Tensor:
    """Return log Z of each sequence, differentiable by the scores and by every weight.

    The arguments are those of `elmark.trellis.Graph` and of its `log_partition`: `scores` is
    (B, T, C), padded beyond `lengths`, or (T, C), divided by them. A sequence with no path gives
    -inf, and adds nothing to the gradient.
    """
    edges = None
    if isinstance(transitions, tuple):
        edges = torch.stack([integers_on_host(states) for states in transitions[:2]])
        transitions = transitions[2]
    sizes = None if lengths is None else integers_on_host(lengths)
    if sizes is not None and sizes.ndim != 1:
        raise ValueError(f"lengths must be one-dimensional, not of shape {tuple(sizes.shape)}")
    values: Tensor = EachSequence.apply(  # type: ignore[no-untyped-call]
        on_host(scores),
        on_host(start),
        on_host(transitions),
        None if end is None else on_host(end),
        edges,
        None if columns is None else integers_on_host(columns),
        sizes,
        None,
    )
    return values.to(scores.device)
