"""Turns partitions of the frames into models."""

from collections.abc import Set
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from elmark._core.arrays import Doubles, IntArray
from elmark._core.fitting import Constraint
from elmark._core.search import Optima
from elmark.distributions._part import Parameters, as_batch
from elmark.hmm._model import Model
from elmark.hmm.init._subsample import Subsample

# Each state also takes this share of all frames, so that an empty one is like the data.
_BLEND = 0.01
_PSEUDO_COUNT = 0.01  # of each step
_VALUES_AT_ONCE = 1 << 21  # Ctrl-C is heard between operations on so many


class Candidates:
    """Makes batches in which the parameters that are `due` vary, and the others are `given`.

    Attributes
    ----------
    is_ordered : whether the given chain forbids some steps, as a left-to-right one does
    """

    def __init__(
        self,
        model: Model,
        given: Parameters,
        due: Set[str],
        subsample: Subsample,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._given, self._due = model, given, due
        self._subsample, self._rng = subsample, rng
        self.is_ordered = "transmat" not in due and (
            model.transitions.pattern is not None or not given["transmat"].all()
        )
        self._is_named = self.is_ordered or subsample.data.labels is not None

    def of(self, partitions: IntArray, blend: float = _BLEND) -> Parameters:
        """Return the batch that one M-step makes of each partition, with a share `blend`."""
        if self._is_named:
            partitions = np.stack([self._named(row) for row in partitions])
        n = self._model.n_states
        pairs = [np.bincount(row[:-1] * n + row[1:], minlength=n * n) for row in partitions]
        counts = np.stack(pairs).reshape(-1, n, n)
        # Every step gets some room, in a measure that leaves a sticky state sticky.
        departures = counts.sum(axis=2) - counts.diagonal(axis1=1, axis2=2)
        steps = counts + (1 + 0.2 * departures[..., None]) / n
        return self.off_the_edges(self._made(partitions, steps, blend))

    def near(self, optima: Optima) -> Parameters:
        """Return the batch that one M-step makes of the optima of a surrogate."""
        if self._is_named:
            return self.of(optima.states.argmax(axis=2))
        return self._made(optima.posteriors, optima.steps + _PSEUDO_COUNT, 0.0)

    def _made(self, labels: Any, steps: Doubles, blend: float) -> Parameters:
        model, n, count = self._model, self._model.n_states, len(labels)
        frames = self._subsample.data.frames
        made = model.emissions.from_labels(frames, labels, n, blend, self._rng)
        made["startprob"] = np.full((count, n), 1 / n)
        if "transmat" in self._due:
            made |= model.transitions.from_matrix(steps / steps.sum(axis=2, keepdims=True))
        return as_batch(self._given, count) | {name: made[name] for name in self._due}

    def off_the_edges(self, batch: Parameters) -> Parameters:
        """Give the emissions one neutral frame, in place: EM never revives a probability of 0."""
        share = 1 / (len(self._subsample.data) + 1)
        neutrals = self._model.emissions.neutral(self._subsample.data.frames, self._model.n_states)
        for name in neutrals.keys() & self._due:
            values, neutral = batch[name], neutrals[name]
            constraint = self._model.emissions.constraints[name]
            if constraint is Constraint.POSITIVE:
                np.copyto(values, share * neutral, where=values == 0)
            elif constraint is not Constraint.REAL:
                n_rows = max(1, _VALUES_AT_ONCE // values[:, 0].size)
                for rows in (slice(at, at + n_rows) for at in range(0, len(neutral), n_rows)):
                    values[:, rows] += share * (neutral[rows] - values[:, rows])
        return batch

    def _named(self, labels: IntArray) -> IntArray:
        """Renumber a partition to suit the known states, or else the order of the chain."""
        n, known = self._model.n_states, self._subsample.data.labels
        if known is not None and (known >= 0).any():
            shared = np.bincount((labels * n + known)[known >= 0], minlength=n * n).reshape(n, n)
            names = linear_sum_assignment(shared, maximize=True)[1]
            return np.where(known >= 0, known, names[labels])
        times = np.bincount(labels, self._subsample.progress, n) + 1e-9
        middles = times / (np.bincount(labels, minlength=n) + 1e-9)
        return np.asarray(middles.argsort(kind="stable").argsort()[labels])
