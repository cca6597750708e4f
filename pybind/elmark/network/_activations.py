"""Activation functions on whole batches, with their derivatives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

Batch: TypeAlias = NDArray[Any]


class Activation(NamedTuple):
    """A function of a layer's weighted sums."""

    apply: Callable[[Batch], Batch]
    pull_back: Callable[[Batch, Batch, Batch], Batch]
    """(sums, outputs, gradient at the outputs) -> gradient at the sums."""


_ELEMENTWISE = {
    "identity": Activation(lambda z: z, lambda z, y, g: g),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda z, y, g: g * (z > 0)),
    "sigmoid": Activation(expit, lambda z, y, g: g * y * (1 - y)),
    "tanh": Activation(np.tanh, lambda z, y, g: g * (1 - y * y)),
    "arctan": Activation(np.arctan, lambda z, y, g: g / (1 + z * z)),
}


def activation(name: str, partitions: Sequence[int] | None = None) -> Activation:
    """Return the activation of that name. A softmax is taken within each partition."""
    if name == "softmax":
        return Activation(
            partial(by_partition, softmax, partitions), partial(_softmax_pull_back, partitions)
        )
    if name not in _ELEMENTWISE:
        raise ValueError(f"an activation must be one of {[*_ELEMENTWISE, 'softmax']}, not {name!r}")
    return _ELEMENTWISE[name]


def by_partition(
    function: Callable[..., Batch], partitions: Sequence[int] | None, values: Batch
) -> Batch:
    """Apply ``function(columns, axis=1)`` to each group of columns."""
    if partitions is None:
        return function(values, axis=1)
    groups = np.split(values, np.cumsum(partitions[:-1], dtype=np.intp), axis=1)
    return np.hstack([function(group, axis=1) for group in groups])


def partition_sums(values: Batch, partitions: Sequence[int] | None) -> Batch:
    """Return, for each value, the sum over its row within its partition."""
    sizes = [values.shape[1]] if partitions is None else list(partitions)
    return np.repeat(np.add.reduceat(values, np.cumsum([0, *sizes[:-1]]), axis=1), sizes, axis=1)


def _softmax_pull_back(partitions: Sequence[int] | None, _: Batch, y: Batch, g: Batch) -> Batch:
    return np.asarray(y * (g - partition_sums(y * g, partitions)))
