"""Connectionist temporal classification (Graves et al. 2006): its loss, and forced alignment."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from elmark import align
from elmark._core import alignment
from elmark._core.arrays import Doubles
from elmark.torch._host import (
    integers_on_host,
    needs_gradient,
    on_host,
    operator,
    refuse_second_derivatives,
)

_Lengths = Tensor | Sequence[int] | int
_NORMALISED = 1e-3  # how far from 1 the probabilities of a frame may sum


def _unnormalised_gradient(log_probs: Tensor, losses: Doubles, arguments: Any) -> Tensor:
    """Return minus the posteriors, which is the gradient of scores that need not sum to 1."""
    counted = (np.arange(len(log_probs))[:, None] < arguments[1]) & np.isfinite(losses)
    normalised = log_probs.log_softmax(2).where(torch.from_numpy(counted[..., None]), -torch.inf)
    gradient = alignment.ctc_loss(normalised.numpy(force=True), *arguments)[1]
    return torch.from_numpy(gradient).sub_(normalised.exp())


@np.errstate(all="ignore")
def _reduced_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    reduction: str,
    zero_infinity: bool,
    with_gradient: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the loss, the gradient of each sequence's own loss, and that one's weight in it."""
    scores, sizes = log_probs.numpy(force=True), target_lengths.numpy(force=True)
    arguments = targets.numpy(force=True), input_lengths.numpy(force=True), sizes, blank
    losses, slopes = alignment.ctc_loss(scores, *arguments, with_gradient)
    gradient = log_probs.new_empty(0) if slopes is None else torch.from_numpy(slopes)
    # PyTorch's gradient, exp(log_probs) - posteriors, has a term that log_softmax cancels. It sums
    # to 0 in a normalised frame; for other scores that term is an error, and is taken out.
    if with_gradient and not abs(gradient.sum(2).numpy()).max(initial=0) < _NORMALISED:
        gradient = _unnormalised_gradient(log_probs, losses, arguments)
    if zero_infinity:
        losses[losses == np.inf] = 0
    weights = (
        1 / (np.maximum(sizes, 1.0) * len(sizes)) if reduction == "mean" else np.ones(len(sizes))
    )
    is_undefined = reduction == "mean" and not len(sizes)
    loss = losses if reduction == "none" else np.nan if is_undefined else losses @ weights
    loss, weights = np.array(loss, scores.dtype), weights.astype(scores.dtype)
    return torch.from_numpy(loss), gradient, torch.from_numpy(weights)


def _empty_loss(log_probs: Tensor, *others: Any) -> tuple[Tensor, Tensor, Tensor]:
    (*_, reduction, _, with_gradient), each = others, log_probs.shape[1:2]
    shapes = each if reduction == "none" else (), log_probs.shape if with_gradient else (0,), each
    return cast(tuple[Tensor, Tensor, Tensor], tuple(map(log_probs.new_empty, shapes)))


@np.errstate(all="ignore")
def _scale(gradient: Tensor, weights: Tensor, factors: Tensor) -> Tensor:
    """NumPy asks for huge pages, and so fills a large result several times sooner than PyTorch."""
    each = weights.numpy(force=True) * factors.numpy(force=True)
    return torch.from_numpy(gradient.numpy(force=True) * each[:, None])


_ctc_loss = operator(
    "ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, "
    "int blank, str reduction, bool zero_infinity, bool with_gradient) -> (Tensor, Tensor, Tensor)",
    _reduced_loss,
    _empty_loss,
)
_scaled = operator(
    "scaled_by_sequence(Tensor gradient, Tensor weights, Tensor factors) -> Tensor",
    _scale,
    lambda gradient, *_: torch.empty_like(gradient),
)


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        results: tuple[Tensor, Tensor, Tensor] = _ctc_loss(*arguments, True)
        ctx.save_for_backward(*results[1:])
        return results[0]

    @staticmethod
    def backward(ctx: Any, factors: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        return _scaled(*ctx.saved_tensors, factors), *[None] * 6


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
    reduction = "sum" if reduction == "none" and log_probs.ndim == 2 else reduction
    arguments = labels, frames, sizes, blank, reduction, zero_infinity
    loss: Tensor
    if needs_gradient(scores):
        loss = _Loss.apply(scores, *arguments)  # type: ignore[no-untyped-call]
    else:
        loss = _ctc_loss(scores.detach(), *arguments, False)[0]
    return loss if log_probs.is_cpu else loss.to(log_probs.device)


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
