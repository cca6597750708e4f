"""The minibatch optimiser."""

import math

import numpy as np

from elmark.network._activations import Batch

_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.99, 1e-8
_WARM_UP_SHARE = 0.03


class Adam:
    """Adam, which changes `parameters` in place to lower a criterion.

    The step size rises to `learning_rate` and then falls linearly to zero at `n_steps`, so the
    last parameters are settled ones. Each step also shrinks them by `weight_decay` times its size.
    """

    def __init__(
        self,
        parameters: Batch,
        n_steps: int,
        learning_rate: float = 0.003,
        weight_decay: float = 0.0,
    ) -> None:
        self._parameters, self._n_steps = parameters, n_steps
        self._learning_rate, self._weight_decay = learning_rate, weight_decay
        self._mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)
        self._n_done = 0

    def step(self, gradient: Batch) -> None:
        """Take one step against `gradient`."""
        if self._n_done >= self._n_steps:
            raise ValueError(f"all {self._n_steps} steps have been taken")
        rate = self._learning_rate * (1 - self._n_done / self._n_steps)
        self._n_done += 1
        rate *= min(1, self._n_done / (_WARM_UP_SHARE * self._n_steps))
        # The moments of an idle unit would decay into denormal numbers, which are slow.
        gradient = gradient + _EPSILON**2
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _SQUARE_MOMENTUM) * (gradient * gradient - self._square)
        unbias = math.sqrt(1 - _SQUARE_MOMENTUM**self._n_done) / (1 - _MOMENTUM**self._n_done)
        self._parameters *= 1 - rate * self._weight_decay
        self._parameters -= rate * unbias * self._mean / (np.sqrt(self._square) + _EPSILON)
