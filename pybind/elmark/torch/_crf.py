"""A linear-chain conditional random field (Lafferty, McCallum and Pereira 2001)."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from elmark.torch._host import needs_gradient, on_host, refuse_second_derivatives
from elmark.torch._operators import graph_gradient, graph_viterbi
from elmark.torch._partition import EachSequence


class _Total(torch.autograd.Function):
    """The sum of the log-likelihoods, whose gradient comes from the same pass."""

    @staticmethod
    def forward(ctx: Any, *arguments: Tensor | None) -> Tensor:
        losses, *gradients = graph_gradient(*arguments, None, None)
        ctx.save_for_backward(*gradients)
        total: Tensor = -losses.sum()
        return total

    @staticmethod
    def backward(ctx: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        factor = -factor
        return *[gradient * factor for gradient in ctx.saved_tensors], *[None] * 4


def _marked(name: str, places: Iterable[Any], *shape: int) -> Tensor | None:
    """Return a mask on the host with True at each place, or None if there is none."""
    mask = torch.zeros(shape, dtype=torch.bool, device="cpu")
    places = list(places)
    for place in places:
        tags = list(place) if len(shape) == 2 else [place]
        is_mask = any("bool" in str(getattr(tag, "dtype", type(tag))) for tag in tags)
        if is_mask or len(tags) != len(shape) or not all(0 <= tag < shape[0] for tag in tags):
            wanted = "pairs of tags" if len(shape) == 2 else "tags"
            raise ValueError(f"{name} must list {wanted} from 0 to {shape[0] - 1}, not {place}")
        mask[tuple(map(operator.index, tags))] = True
    return mask if places else None


class CRF(nn.Module):
    """A conditional random field over tags, with the interface and the state dict of pytorch-crf.

    Emissions are (T, B, num_tags), or with `batch_first` (B, T, num_tags); tags and masks have
    their first two dimensions. Positions where the mask is 0 are left out, wherever they are, and
    neither their emissions nor their tags are read.

    Parameters
    ----------
    num_tags : int
    batch_first : bool
    forbidden_transitions : iterable of (tag, next tag), optional
    forbidden_starts, forbidden_ends : iterable of tags, optional
        What is forbidden has probability zero, in training and in decoding.

    Attributes
    ----------
    start_transitions, end_transitions : (num_tags,) parameters
    transitions : (num_tags, num_tags) parameter
        The log weight of a step from the row's tag to the column's.
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        forbidden_transitions: Iterable[tuple[int, int]] = (),
        forbidden_starts: Iterable[int] = (),
        forbidden_ends: Iterable[int] = (),
    ) -> None:
        if num_tags < 1:
            raise ValueError(f"num_tags must be at least 1, not {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        # Not buffers: they stay on the host, and out of the state dict.
        self._forbidden = (
            _marked("forbidden_starts", forbidden_starts, num_tags),
            _marked("forbidden_transitions", forbidden_transitions, num_tags, num_tags),
            _marked("forbidden_ends", forbidden_ends, num_tags),
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every weight uniformly from -0.1 to 0.1."""
        for weights in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(weights, -0.1, 0.1)

    def extra_repr(self) -> str:
        """Return the settings that ``repr`` shows."""
        return f"num_tags={self.num_tags}"

    def _arguments(
        self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None = None
    ) -> tuple[Tensor | None, ...]:
        """Return what the graph operators take."""
        if emissions.ndim != 3 or emissions.shape[2] != self.num_tags:
            raise ValueError(
                f"emissions must have three dimensions, the last of size {self.num_tags}, "
                f"not the shape {tuple(emissions.shape)}"
            )
        by_position = []
        for name, given in (("mask", mask), ("tags", tags)):
            if given is not None and given.shape != emissions.shape[:2]:
                raise ValueError(
                    f"{name} must have shape {tuple(emissions.shape[:2])} to match the emissions, "
                    f"not {tuple(given.shape)}"
                )
            by_position.append(None if given is None else self._batch_first(given.cpu()))
        parameters = self.start_transitions, self.transitions, self.end_transitions
        weights = [
            on_host(values) if never is None else on_host(values).masked_fill(never, -math.inf)
            for values, never in zip(parameters, self._forbidden, strict=True)
        ]
        return self._batch_first(on_host(emissions)), *weights, None, None, *by_position

    def _batch_first(self, tensor: Tensor) -> Tensor:
        return tensor if self.batch_first else tensor.transpose(0, 1)

    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Return the log-likelihood of the tags; its negative is the loss.

        `reduction` is "none" for one value a sequence, "sum", "mean" over the sequences, or
        "token_mean" over the positions. Tags that are forbidden are a ValueError.
        """
        if reduction not in ("none", "sum", "mean", "token_mean"):
            raise ValueError(
                f"reduction must be 'none', 'sum', 'mean' or 'token_mean', not {reduction!r}"
            )
        arguments = self._arguments(emissions, mask, tags)
        result: Tensor
        if reduction != "none" and needs_gradient(*arguments[:4]):
            result = _Total.apply(*arguments)  # type: ignore[no-untyped-call]
        else:
            result = -EachSequence.apply(*arguments)  # type: ignore[no-untyped-call]
            result = result if reduction == "none" else result.sum()
        result = result.to(emissions.device)
        if reduction == "mean":
            return result / emissions.shape[0 if self.batch_first else 1]
        if reduction == "token_mean":
            return result / (tags.numel() if mask is None else mask.count_nonzero())
        return result

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return each sequence's most probable tags, one for each position that is not masked."""
        with torch.no_grad():
            paths = graph_viterbi(*self._arguments(emissions, mask))
        return [path[path >= 0].tolist() for path in paths.numpy()]

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return P(tag at each position), shaped like the emissions and 0 where masked.

        The result has no gradient.
        """
        with torch.no_grad():
            probabilities = graph_gradient(*self._arguments(emissions, mask), None, None)[1]
        return self._batch_first(probabilities).to(emissions.device)
