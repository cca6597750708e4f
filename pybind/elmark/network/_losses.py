"""Losses. Each gives its sum over a batch, and the gradient of that sum at the parameters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import entr, log_softmax

from elmark.network._activations import Batch, by_partition, partition_sums
from elmark.network._trace import Trace

Loss: TypeAlias = Callable[[Trace, Batch], tuple[float, Batch]]


def loss_function(name: str, output_activation: str, partitions: Sequence[int] | None) -> Loss:
    """Return the loss of that name for such outputs."""
    if name == "squared_error":
        return _squared_error
    if name not in ("cross_entropy", "kl"):
        raise ValueError(f"loss must be 'squared_error', 'cross_entropy' or 'kl', not {name!r}")
    if output_activation == "softmax":
        return partial(_categorical, partitions, name == "kl")
    if output_activation == "sigmoid":
        return partial(_bernoulli, name == "kl")
    raise ValueError(f"loss={name!r} needs softmax or sigmoid outputs, not {output_activation!r}")


def _squared_error(trace: Trace, targets: Batch) -> tuple[float, Batch]:
    errors = trace.outputs - targets
    return float(np.vdot(errors, errors)) / 2, trace.backward(errors)


# The next two work from the logits, and so stay exact where the outputs saturate.
def _categorical(
    partitions: Sequence[int] | None, relative: bool, trace: Trace, targets: Batch
) -> tuple[float, Batch]:
    value = -float(np.vdot(targets, by_partition(log_softmax, partitions, trace.logits)))
    entropy = entr(targets).sum() if relative else 0
    gradient = trace.outputs * partition_sums(targets, partitions) - targets
    return float(value - entropy), trace.backward(gradient, at_logits=True)


def _bernoulli(relative: bool, trace: Trace, targets: Batch) -> tuple[float, Batch]:
    value = np.logaddexp(0, trace.logits).sum() - np.vdot(targets, trace.logits)
    entropy = (entr(targets) + entr(1 - targets)).sum() if relative else 0
    return float(value - entropy), trace.backward(trace.outputs - targets, at_logits=True)
