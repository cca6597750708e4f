"""Connectionist temporal classification (Graves et al. 2006): its loss, and forced alignment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elmark import align
from elmark._core import alignment
from elmark.torch._host import (
    integers_on_host,
    needs_gradient,
    on_host,
    operator,
    refuse_second_derivatives,
)

_Lengths = Tensor | Sequence[int] | int
_NORMALISED = 1e-3  # how far from 1 the probabilities of a frame may sum


def _losses(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    with_gradient: bool,
) -> tuple[Tensor, Tensor]:
    labels, frames, sizes = (t.numpy(force=True) for t in (targets, input_lengths, target_lengths))

    def run(scores: Tensor) -> tuple[Tensor, Tensor]:
        array = scores.numpy(force=True)
        losses, gradient = alignment.ctc_loss(array, labels, frames, sizes, blank, with_gradient)
        return (
            torch.from_numpy(losses).to(scores.dtype),
            scores.new_empty(0) if gradient is None else torch.from_numpy(gradient).contiguous(),
        )

    # PyTorch's gradient, exp(log_probs) - posteriors, has a term that log_softmax cancels. It sums
    # to 0 in a normalised frame; for other scores that term is an error, and is taken out.
    losses, gradient = run(log_probs)
    if with_gradient and not (gradient.sum(2).abs() < _NORMALISED).all():
        counted = (torch.arange(len(log_probs))[:, None] < input_lengths) & losses.isfinite()
        normalised = log_probs.log_softmax(2).where(counted[..., None], -torch.inf)
        gradient = run(normalised)[1].sub_(normalised.exp())
    return losses, gradient


def _empty_losses(log_probs: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    gradient = log_probs.new_empty(log_probs.shape if others[-1] else 0)
    return log_probs.new_empty(log_probs.shape[1]), gradient


_ctc_loss = operator(
    "ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, "
    "int blank, bool with_gradient) -> (Tensor, Tensor)",
    _losses,
    _empty_losses,
)


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        results: tuple[Tensor, Tensor] = _ctc_loss(*arguments, True)
        ctx.save_for_backward(results[1])
        return results[0]

    @staticmethod
    def backward(ctx: Any, factors: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        return ctx.saved_tensors[0] * factors[:, None], *[None] * 4


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: _Lengths,
    target_lengths: _Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Return the CTC loss, from the arguments of ``torch.nn.functional.ctc_loss``.

    Parameters
    ----------
    log_probs : (T, B, C) tensor, or (T, C) for one sequence
    targets : (B, S) tensor, padded, or all the targets joined in one dimension
    input_lengths, target_lengths : (B,) whole numbers
    blank : int
    reduction : "mean", "sum" or "none"
        "mean" first divides each loss by the length of its target.
    zero_infinity : bool
        Counts a target that cannot fit in its frames as 0, not inf. Its gradient is 0 either way.
    """
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', not {reduction!r}")
    if log_probs.ndim not in (2, 3):
        raise ValueError(
            "log_probs must have shape (frames, sequences, classes) or (frames, classes), "
            f"not {tuple(log_probs.shape)}"
        )
    scores, labels = on_host(log_probs), targets.cpu()
    if log_probs.ndim == 2:
        scores, labels = scores[:, None], labels.reshape(1, labels.numel())
    frames, sizes = (integers_on_host(n).reshape(-1) for n in (input_lengths, target_lengths))
    losses: Tensor
    if needs_gradient(scores):
        losses = _Loss.apply(scores, labels, frames, sizes, blank)  # type: ignore[no-untyped-call]
    else:
        losses = _ctc_loss(scores.detach(), labels, frames, sizes, blank, False)[0]
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "mean":
        losses = (losses / sizes.clamp(min=1)).mean()
    elif reduction == "sum" or log_probs.ndim == 2:
        losses = losses.sum()
    return losses.to(log_probs.device)


def _lengths(given: Tensor | None, name: str, padded: Tensor) -> list[int]:
    count, most = padded.shape[:2]
    lengths = [most] * count if given is None else given.reshape(-1).tolist()
    if len(lengths) != count or not all(type(n) is int and 0 <= n <= most for n in lengths):
        raise ValueError(f"{name} must be {count} whole numbers from 0 to {most}, not {lengths}")
    return lengths


def _labels(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | None,
    target_lengths: Tensor | None,
    blank: int,
) -> Tensor:
    scores, transcripts = log_probs.numpy(force=True), targets.numpy(force=True)
    frames = _lengths(input_lengths, "input_lengths", log_probs)
    sizes = _lengths(target_lengths, "target_lengths", targets)
    labels = np.full(scores.shape[:2], -1, np.int64)
    for k, (n_frames, size) in enumerate(zip(frames, sizes, strict=True)):
        try:
            _, path = align.forced(scores[k, :n_frames], transcripts[k, :size], blank)
        except ValueError as error:
            raise ValueError(f"in sequence {k} of the batch: {error}") from error
        labels[k, :n_frames] = path
    return torch.from_numpy(labels)


_forced_align = operator(
    "forced_align(Tensor log_probs, Tensor targets, Tensor? input_lengths, "
    "Tensor? target_lengths, int blank) -> Tensor",
    _labels,
    lambda log_probs, *_: log_probs.new_empty(log_probs.shape[:2], dtype=torch.int64),
)


def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """Return each frame's label and its log probability, as torchaudio's ``forced_align`` does.

    `log_probs` is (B, T, C) and `targets` is (B, S), for any B. Both results are (B, T), with the
    blank and 0 in the padding. A target that cannot fit in its frames is a ValueError.
    """
    if log_probs.ndim != 3 or targets.ndim != 2 or len(log_probs) != len(targets):
        raise ValueError(
            "log_probs must have shape (sequences, frames, classes) and targets (sequences, "
            f"labels), not {tuple(log_probs.shape)} and {tuple(targets.shape)}"
        )
    lengths = (None if n is None else integers_on_host(n) for n in (input_lengths, target_lengths))
    labels = _forced_align(on_host(log_probs.detach()), targets.cpu(), *lengths, blank)
    labels = labels.to(log_probs.device)
    is_padding = labels < 0
    labels = labels.masked_fill(is_padding, blank)
    scores = log_probs.gather(2, labels[..., None])[..., 0].masked_fill(is_padding, 0)
    return labels.to(targets.dtype), scores
