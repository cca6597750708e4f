"""What the wrappers share: the way to the host, and operators that `torch.compile` can call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("elmark", "DEF")  # type: ignore[no-untyped-call]


def on_host(tensor: Tensor) -> Tensor:
    """Return real values on the CPU, in float64 or else float32: themselves, if they are."""
    if tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64):
        return tensor
    return tensor.to("cpu", torch.float64 if tensor.dtype == torch.float64 else torch.float32)


def integers_on_host(values: Any) -> Tensor:
    """Return a tensor, or a sequence of whole numbers, as a tensor on the CPU."""
    return values.cpu() if isinstance(values, Tensor) else torch.tensor(values, device="cpu")


def operator(schema: str, run: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    """Register `run` for CPU tensors. The compiler traces `shapes`, which gives empty results."""
    name = _LIBRARY.define(schema)  # type: ignore[no-untyped-call]
    _LIBRARY.impl(name, run, "CPU")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"elmark::{name}", shapes, lib=_LIBRARY)
    return getattr(torch.ops.elmark, name).default


def needs_gradient(*tensors: Tensor | None) -> bool:
    """Tell whether autograd will ask for the gradient by any of these."""
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def refuse_second_derivatives() -> None:
    """Stop a backward pass that is being recorded, whose own gradient would be wrong."""
    if torch.is_grad_enabled():
        raise RuntimeError("elmark.torch has no second derivatives, so create_graph must be False")
