"""Hamilton's (1989) chain, whose states are the histories that distributions/_histories.py numbers.

A sequence starts as if its first state had always held. No frame depends on that fiction, since a
model with lags conditions on as many rows as a history looks back.
"""

from dataclasses import dataclass

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.engine import Engine
from elmark._core.native import lib
from elmark._core.parameters import Chain, Emissions, Logistic, Sparse
from elmark._data.frames import Frames
from elmark.distributions._histories import histories, pooled
from elmark.distributions._part import Parameters
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._logistic import LogisticTransitions

MAX_HISTORIES = 4096


@dataclass(frozen=True, kw_only=True)
class Histories(Transitions):
    """Its parameters, counts, paths and posteriors are those of the present state."""

    depth: int

    def _cells(self, n: int) -> tuple[IntArray, IntArray]:
        """Return each history, and the one that each next state makes of it."""
        every = np.arange(n ** (self.depth + 1))[:, None]
        return every, np.arange(n) * n**self.depth + every // n

    def _dense(self, values: Doubles, forbidden: float) -> Doubles:
        """Spread (..., N, N) over the pairs of histories."""
        present = histories(n := values.shape[-1], self.depth)[0]
        spread = np.full((*values.shape[:-2], len(present), len(present)), forbidden)
        spread[..., *self._cells(n)] = values[..., present, :]
        return spread

    def to_core(self, startprob: Doubles, parameters: Parameters) -> Chain:
        chain, n = super().to_core(startprob, parameters), startprob.shape[-1]
        steps, states = chain.transmat, histories(n, self.depth)
        if startprob.ndim == 1:  # an error should name a position in the user's matrix
            Engine(startprob, steps, Emissions())
        start = startprob.take(states[0], axis=-1) * (states == states[0]).all(axis=0)
        if type(steps) is Logistic:
            weights = self._dense(np.moveaxis(steps.entries, -1, 0), 0.0)
            weights[0] = self._dense(steps.entries[..., 0], -np.inf)
            steps = steps._replace(entries=np.ascontiguousarray(np.moveaxis(weights, 0, -1)))
        else:
            entries = steps.take(states[0], axis=-2).reshape(*start.shape[:-1], -1)
            columns = self._cells(n)[1].astype(np.intc).ravel()
            steps = Sparse(entries, columns, np.arange(states.shape[1] + 1) * n)
        return Chain(start, steps, states[0].astype(np.intc))

    def core_matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        return self._dense(self.matrices(parameters, inputs, name), 0.0)

    def fold(self, batch: Parameters, counts: Counts) -> Counts:
        n = batch["transmat"].shape[-1]

        def folded(sums: Doubles | None) -> Doubles | None:
            if sums is None:
                return None
            is_sparse = sums.ndim == 2
            return pooled(
                sums.reshape(len(sums), -1, n) if is_sparse else sums[:, *self._cells(n)], n
            )

        return counts._replace(
            start=pooled(counts.start, n),
            transitions=folded(counts.transitions),
            curvature=folded(counts.curvature),
        )


@dataclass(frozen=True, kw_only=True)
class LogisticHistories(Histories, LogisticTransitions):
    """The same, where covariates govern each step."""

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return super().gradient(batch, self.fold(batch, counts))


def transitions_over(n_states: int, depth: int, *, is_logistic: bool) -> Transitions:
    """Return the transitions for emissions that look back on `depth` earlier states."""
    if not depth:
        return LogisticTransitions() if is_logistic else Transitions()
    limit = lib.ELMARK_MAX_LOGISTIC_SIZE if is_logistic else MAX_HISTORIES
    if n_states ** min(depth + 1, 64) > limit:
        raise ValueError(
            f"about_mean=True with {n_states} states and {depth} lags has {n_states}**{depth + 1} "
            f"histories, but the limit is {limit:,}; use fewer, or about_mean=False"
        )
    return (LogisticHistories if is_logistic else Histories)(depth=depth)
