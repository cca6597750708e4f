"""One pass of a batch through the layers, and back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark.network._activations import Activation, Batch


def n_parameters(sizes: Sequence[int]) -> int:
    """Return the number of weights and biases between layers of these sizes."""
    return sum((n_in + 1) * n_out for n_in, n_out in pairwise(sizes))


def layers_of(parameters: Batch, sizes: Sequence[int]) -> list[tuple[Batch, Batch]]:
    """Return each layer's weights and biases as views of one flat vector."""
    layers, start = [], 0
    for n_in, n_out in pairwise(sizes):
        table = parameters[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
        layers.append((table[:-1], table[-1]))
        start += table.size
    return layers


class Trace:
    """What `NeuralNet.trace` computed, kept for back-propagation.

    It is valid until the network's parameters change.

    Attributes
    ----------
    outputs : (n_samples, n_outputs) array
    logits : (n_samples, n_outputs) array
        The outputs before their activation.
    """

    @one_blas_thread()
    def __init__(
        self,
        parameters: Batch,
        sizes: Sequence[int],
        activations: Sequence[Activation],
        inputs: Batch,
        input_scale: Batch | float = 1.0,
    ) -> None:
        self._parameters, self._sizes, self._activations = parameters, sizes, activations
        self._layers = layers_of(parameters, sizes)
        self._input_scale = input_scale
        self._signals, self._sums = [inputs], []
        for (weights, biases), activation in zip(self._layers, activations, strict=True):
            sums = self._signals[-1] @ weights
            sums += biases
            self._sums.append(sums)
            self._signals.append(activation.apply(sums))
        self.logits, self.outputs = self._sums[-1], self._signals[-1]

    @one_blas_thread()
    def backward(self, gradient: Any, *, at_logits: bool = False) -> Batch:
        """Turn a criterion's gradient at the outputs into its gradient at `parameters_`."""
        result = np.empty_like(self._parameters)
        deltas, slots = self._deltas(gradient, at_logits), layers_of(result, self._sizes)
        for (weights, biases), signal, delta in zip(slots, self._signals, deltas, strict=False):
            np.matmul(signal.T, delta, out=weights)
            delta.sum(axis=0, out=biases)
        return result

    @one_blas_thread()
    def input_gradient(self, gradient: Any, *, at_logits: bool = False) -> Batch:
        """Turn a criterion's gradient at the outputs into its gradient at the inputs."""
        first = self._deltas(gradient, at_logits)[0]
        return np.asarray(first @ self._layers[0][0].T / self._input_scale)

    def _deltas(self, gradient: Any, at_logits: bool) -> list[Batch]:
        """Return the gradient at each layer's sums."""
        delta = np.asarray(gradient, self._parameters.dtype)
        if delta.shape != self.outputs.shape:
            raise ValueError(f"gradient must have shape {self.outputs.shape}, not {delta.shape}")
        if not at_logits:
            delta = self._activations[-1].pull_back(self.logits, self.outputs, delta)
        deltas = [delta]
        for layer in reversed(range(len(self._layers) - 1)):
            delta = self._activations[layer].pull_back(
                self._sums[layer], self._signals[layer + 1], delta @ self._layers[layer + 1][0].T
            )
            deltas.append(delta)
        return deltas[::-1]
