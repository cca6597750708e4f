"""The distribution of the states and frames that follow a sequence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.engine import Engine
from elmark._core.parameters import Emissions, Sparse
from elmark._core.sequences import Sequences
from elmark._data.blocks import loaded
from elmark._data.frames import Frames
from elmark.distributions._mixture import mixture_moments
from elmark.distributions._protocol import Moments
from elmark.hmm.inference._duration_limit import warn_if_limit_binds
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.transitions._semi_markov import SemiMarkov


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
    states = outlook_of(prepared, data, n_steps, future).states()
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


def last_beliefs(prepared: Prepared, data: Sequences) -> Doubles:
    """Return the distribution of the core's state at the end of each sequence that has frames."""
    (engine, evidence), lengths = prepared.on(data), data.lengths
    logs = engine.forward(evidence)[1][lengths.cumsum()[lengths > 0] - 1]
    return np.asarray(np.exp(logs), np.float64)


class Outlook:
    """The coming steps of the chain that the core runs, for each of S sequences."""

    def __init__(
        self, prepared: Prepared, data: Sequences, n_steps: int, future: Frames | None
    ) -> None:
        model, transitions = prepared.model, prepared.model.transitions
        self._start, steps, self._ties, _ = model.chain(prepared.parameters)
        self._n_states, n = model.n_states, len(self._start)
        self._matrices: Sequence[Any]
        if transitions.takes_inputs:
            rows: Any = transitions.core_inputs(future)
            every = transitions.core_matrices(prepared.parameters, rows, "future_inputs")
            self._matrices = list(every.reshape(data.n_sequences, n_steps, n, n).swapaxes(0, 1))
        else:
            self._matrices = [steps.to_scipy() if type(steps) is Sparse else steps] * n_steps
        self._started = data.lengths > 0
        self._belief = np.zeros((data.n_sequences, n))
        self._belief[self._started] = last_beliefs(prepared, data)

    def _advanced(self, step: int, values: Doubles) -> Doubles:
        """Carry (S, M, n) values, each an expectation times a state's indicator, over one step."""
        matrix: Doubles = self._matrices[step]
        if matrix.ndim == 2:
            values = (values.reshape(-1, values.shape[2]) @ matrix).reshape(values.shape)
        else:
            values = values @ matrix
        if not step:
            values[~self._started, 0] = self._start
        return values

    def states(self) -> Doubles:
        """Return (S, n_steps, N) probabilities."""
        belief: Doubles = self._belief[:, None]
        states = np.zeros((len(belief), len(self._matrices), self._n_states))
        for step in range(len(self._matrices)):
            belief = self._advanced(step, belief)
            if self._ties is None:
                states[:, step] = belief[:, 0]
            else:
                np.add.at(states[:, step].T, self._ties, belief[:, 0].T)
        states /= np.add.reduce(states, 2, keepdims=True)
        return states

    def autoregression(self, means: Doubles, lags: Doubles, covars: Doubles) -> Moments:
        """Return the exact (S, n_steps, D) moments of a switching autoregression.

        `means` (S, n_steps, E, D) are each emitter's if all coming outputs were 0. `lags` are
        (E, D, p * D). The second moments of 1 and the last p outputs, jointly with each state,
        follow a linear recursion (Krolzig 1997).
        """
        if len(lags) != len(self._start):
            means, lags, covars = means[:, :, self._ties], lags[self._ties], covars[self._ties]
        (count, n_steps, n, d), width = means.shape, lags.shape[2]
        size, new = 1 + max(width, d), slice(1, 1 + d)
        companion = np.zeros((count, n, size, size))
        companion[..., 0, 0], companion[..., new, 1 : 1 + width] = 1, lags
        companion[..., 1 + d :, 1:] = np.eye(size - 1 - d, size - 1)
        # Each output is taken less its forecast, so that its variance keeps its digits.
        recent, products = np.zeros((count, width)), np.zeros((count, size * size, n))
        products[:, 0] = self._belief
        mean, variance = np.empty((2, count, n_steps, d))
        for step in range(n_steps):
            joint = self._advanced(step, products).swapaxes(1, 2).reshape(companion.shape)
            shares = joint[..., 0, 0]
            levels = means[:, step] + np.einsum("ndk,sk->snd", lags, recent)
            mean[:, step] = np.einsum("sn,snd->sd", shares, levels)
            mean[:, step] += np.einsum("ndk,snk->sd", lags, joint[..., 0, 1 : 1 + width])
            companion[..., new, 0] = levels - mean[:, step, None]
            joint = companion @ joint @ companion.swapaxes(2, 3)
            joint[..., new, new] += shares[..., None, None] * covars
            variance[:, step] = np.einsum("sndd->sd", joint[..., new, new])
            recent = np.hstack([mean[:, step], recent])[:, :width]
            products = joint.reshape(count, n, -1).swapaxes(1, 2)
        return mean, variance


class _SegmentOutlook(Outlook):
    """With durations a state's age matters, so the filter runs on through missing frames."""

    def __init__(self, prepared: Prepared, data: Sequences, n_steps: int) -> None:
        engine, evidence = prepared.on(loaded(data))
        table = engine.log_likelihoods(evidence) if prepared.evidence is None else evidence.frames
        padded = np.insert(table, data.lengths.cumsum().repeat(n_steps), 0, axis=0)
        start, steps, _, durations = prepared.model.chain(prepared.parameters)
        chain, lengths = Engine(start, steps, Emissions(), durations=durations), data.lengths
        coming = (lengths + n_steps).cumsum()[:, None] + np.arange(-n_steps, 0)
        self._states = chain.filter(Sequences(padded, lengths + n_steps))[1][coming]

    def states(self) -> Doubles:
        return np.asarray(self._states, np.float64)

    def autoregression(self, means: Doubles, lags: Doubles, covars: Doubles) -> Moments:
        if lags.size:
            raise NotImplementedError("forecast cannot serve a model with durations and lags")
        mean = np.einsum("stn,stnd->std", self._states, means)
        spreads = covars.diagonal(axis1=1, axis2=2) + (means - mean[:, :, None]) ** 2
        return mean, np.einsum("stn,stnd->std", self._states, spreads)


def outlook_of(prepared: Prepared, data: Sequences, n_steps: int, future: Frames | None) -> Outlook:
    """Return the coming steps of any kind of chain."""
    if not isinstance(prepared.model.transitions, SemiMarkov):
        return Outlook(prepared, data, n_steps, future)
    warn_if_limit_binds(prepared, data)
    return _SegmentOutlook(prepared, data, n_steps)
