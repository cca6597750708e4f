"""The distribution of the states and frames that follow a sequence."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from elmark._engine import Doubles, Engine, doubles
from elmark._sequences import Sequences
from elmark.hmm._data import Frames
from elmark.hmm._model import Model


class Forecast(NamedTuple):
    """The distribution of each coming step. With several sequences, a first axis counts them."""

    states: Doubles
    """(n_steps, n_components): the probability of each state."""
    mean: Doubles | None
    """(n_steps, n_features): the expected frame; for symbols, the probability of each."""
    variance: Doubles | None
    """(n_steps, n_features): the variance of each feature."""


def coming_states(
    model: Model, engine: Engine, data: Sequences, n_steps: int, future: Frames | None
) -> Doubles:
    """Return (n_sequences, n_steps, N) probabilities. `future` has n_steps rows per sequence."""
    stages, kind, n = model._stages(), model._transitions(), model.n_components
    chain = (model.startprob_, model.transmat_) if stages is None else stages.chain
    matrices: Iterable[Any]
    if kind.takes_inputs and future is not None:
        every = kind.matrices(model, model._transition_inputs(future), "future_inputs")
        matrices = every.reshape(data.n_sequences, n_steps, n, n).swapaxes(0, 1)
    else:
        is_sparse = hasattr(chain[1], "tocsr")
        matrices = [chain[1] if is_sparse else doubles(chain[1], "transmat_")] * n_steps

    belief = np.tile(doubles(chain[0], "startprob_"), (data.n_sequences, 1))
    started = data.lengths > 0
    belief[started] = np.exp(engine.forward(data)[1][data.lengths.cumsum()[started] - 1])
    states = np.empty((data.n_sequences, n_steps, n))
    for step, matrix in enumerate(matrices):
        moved = belief @ matrix if matrix.ndim == 2 else np.einsum("si,sij->sj", belief, matrix)
        belief = moved if step else np.where(started[:, None], moved, belief)
        by_state = belief if stages is None else np.add.reduceat(belief, stages.first, axis=1)
        states[:, step] = by_state / by_state.sum(axis=1, keepdims=True)
    return states


def mixture_moments(
    weights: Doubles, means: Doubles, variances: Doubles
) -> tuple[Doubles, Doubles]:
    """Return the mean and variance, (..., D), of mixtures of K parts with (..., K) weights."""
    mean = np.einsum("...k,...kd->...d", weights, means)
    variance = np.zeros_like(mean)
    for k in range(weights.shape[-1]):
        variance += weights[..., k, None] * (variances[..., k, :] + (means[..., k, :] - mean) ** 2)
    return mean, variance
