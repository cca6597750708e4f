"""The distribution of the states and frames that follow a sequence."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.parameters import Sparse
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark.distributions._mixture import mixture_moments
from elmark.distributions._protocol import Moments
from elmark.hmm.inference._prepared import Prepared


class Forecast(NamedTuple):
    """The distribution of each coming step. With several sequences, a first axis counts them."""

    states: Doubles
    """(n_steps, n_components): the probability of each state."""
    mean: Doubles | None
    """(n_steps, n_features): the expected frame; for symbols, the probability of each."""
    variance: Doubles | None
    """(n_steps, n_features): the variance of each feature."""


@np.errstate(under="ignore")
def forecast(
    prepared: Prepared,
    data: Sequences,
    n_steps: int,
    future: Frames | None,
    moments: Moments | None,
) -> Forecast:
    """Return what follows each sequence. `future` has `n_steps` rows of inputs for each."""
    emissions, parameters = prepared.model.emissions, prepared.parameters
    states = _coming_states(prepared, data, n_steps, future)
    shape = (n_steps,) if data.offsets is None else states.shape[:2]
    parts: list[Any] = [states.reshape(-1, states.shape[2])]
    if moments is not None:
        means, variances = moments
        if emissions.takes_inputs and future is not None:
            effects: Any = emissions.input_effects(parameters, future, "future_inputs")
            means = means + effects
        parts += mixture_moments(parts[0], means, variances)
    parts = [part.reshape(*shape, part.shape[1]) for part in parts]
    return Forecast(*parts, *[None] * (3 - len(parts)))


def _coming_states(
    prepared: Prepared, data: Sequences, n_steps: int, future: Frames | None
) -> Doubles:
    """Return (n_sequences, n_steps, N) probabilities."""
    model, transitions = prepared.model, prepared.model.transitions
    start, steps, ties = model.chain(prepared.parameters)
    n = len(start)
    matrices: Iterable[Any]
    if transitions.takes_inputs:
        rows: Any = transitions.core_inputs(future)
        every = transitions.core_matrices(prepared.parameters, rows, "future_inputs")
        matrices = every.reshape(data.n_sequences, n_steps, n, n).swapaxes(0, 1)
    else:
        matrices = [steps.to_scipy() if type(steps) is Sparse else steps] * n_steps

    (engine, evidence), lengths = prepared.on(data), data.lengths
    started = lengths > 0
    belief = np.zeros((data.n_sequences, n))
    belief[started] = np.exp(engine.forward(evidence)[1][lengths.cumsum()[started] - 1])
    states = np.zeros((data.n_sequences, n_steps, model.n_states))
    for step, matrix in enumerate(matrices):
        belief = belief @ matrix if matrix.ndim == 2 else np.einsum("si,sij->sj", belief, matrix)
        if not step:
            belief[~started] = start
        if ties is None:
            states[:, step] = belief
        else:
            np.add.at(states[:, step].T, ties, belief.T)
    states /= np.add.reduce(states, 2, keepdims=True)
    return states
