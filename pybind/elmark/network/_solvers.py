"""The two ways to minimise a loss. Both change the parameters in place and return its history."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from elmark.network._activations import Batch
from elmark.network._adam import Adam

Objective: TypeAlias = Callable[[Any], tuple[float, Batch]]
"""Rows of the data -> their mean loss and its gradient, at the current parameters."""

BLOCK_ROWS = 4096
_FEWEST_EPOCHS, _FEWEST_STEPS, _LBFGS_ITERATIONS = 10, 2000, 500


def minibatches(
    objective: Objective,
    parameters: Batch,
    n_samples: int,
    n_epochs: int | None,
    *,
    batch_size: int,
    learning_rate: float,
    rng: np.random.RandomState,
    verbose: bool,
) -> list[float]:
    """Run Adam on shuffled batches."""
    n_batches = math.ceil(n_samples / batch_size)
    n_epochs = n_epochs or max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / n_batches))
    optimiser, history = Adam(parameters, n_epochs * n_batches, learning_rate), []
    for _ in tqdm(range(n_epochs), unit="epoch", disable=not verbose):
        total = 0.0
        for rows in np.array_split(rng.permutation(n_samples), n_batches):
            loss, gradient = objective(rows)
            optimiser.step(gradient)
            total += loss * len(rows)
        history.append(total / n_samples)
    return history


def lbfgs(
    objective: Objective, parameters: Batch, n_samples: int, max_iter: int | None, *, verbose: bool
) -> list[float]:
    """Run scipy's L-BFGS on all rows, a block at a time."""
    from scipy.optimize import minimize

    def evaluate(point: Batch) -> tuple[float, Batch]:
        parameters[:] = point
        total, total_gradient = 0.0, np.zeros(len(point))
        for start in range(0, n_samples, BLOCK_ROWS):
            end = min(start + BLOCK_ROWS, n_samples)
            loss, gradient = objective(slice(start, end))
            total += loss * (end - start)
            total_gradient += gradient * (end - start)
        return total / n_samples, total_gradient / n_samples

    def record(intermediate_result: Any) -> None:
        history.append(float(intermediate_result.fun))
        bar.update()

    history: list[float] = []
    max_iter = max_iter or _LBFGS_ITERATIONS
    with tqdm(total=max_iter, disable=not verbose) as bar:
        result = minimize(
            evaluate,
            parameters.astype(np.float64),
            jac=True,
            method="L-BFGS-B",
            callback=record,
            options={"maxiter": max_iter, "maxfun": sys.maxsize},
        )
    parameters[:] = result.x
    return history or [float(result.fun)]
