"""The distribution of the states and frames that follow a sequence."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.engine import Engine
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark.hmm._model import Model

_BLOCK_VALUES = 1 << 14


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
    stages, kind = model._stages(), model._transitions()
    start, transitions = (model.startprob_, model.transmat_) if stages is None else stages.chain
    n = len(start)
    matrices: Iterable[Any]
    if kind.takes_inputs and future is not None:
        rows = model._transition_inputs(future)
        every = kind.matrices(model, rows, "future_inputs")
        if stages is None:
            matrices = every.reshape(data.n_sequences, n_steps, n, n).swapaxes(0, 1)
        else:
            symbols = rows.astype(np.int64).reshape(data.n_sequences, n_steps)
            matrices = (transitions[step] for step in symbols.T)
    else:
        is_sparse = hasattr(transitions, "tocsr")
        matrices = [transitions if is_sparse else doubles(transitions, "transmat_")] * n_steps

    lengths = data.lengths
    started = lengths > 0
    belief = np.zeros((data.n_sequences, n))
    belief[started] = np.exp(engine.forward(data)[1][lengths.cumsum()[started] - 1])
    states = np.empty((data.n_sequences, n_steps, model.n_components))
    for step, matrix in enumerate(matrices):
        belief = belief @ matrix if matrix.ndim == 2 else np.einsum("si,sij->sj", belief, matrix)
        if not step:
            belief[~started] = start
        states[:, step] = belief if stages is None else np.add.reduceat(belief, stages.first, 1)
    states /= np.add.reduce(states, 2, keepdims=True)
    return states


def mixture_moments(
    weights: Doubles, means: Doubles, variances: Doubles
) -> tuple[Doubles, Doubles]:
    """Return the mean and variance, (..., D), of mixtures of K parts with (..., K) weights."""
    mean = np.einsum("...k,...kd->...d", weights, means)
    variance = np.zeros(mean.shape)
    count = 1 + _BLOCK_VALUES // max(mean.size, 1)
    for first in range(0, weights.shape[-1], count):
        some = slice(first, first + count)
        squares = variances[..., some, :] + (means[..., some, :] - mean[..., None, :]) ** 2
        variance += np.einsum("...k,...kd->...d", weights[..., some], squares)
    return mean, variance
