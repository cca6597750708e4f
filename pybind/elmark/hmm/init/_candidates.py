"""Turns partitions of the frames into models."""

from collections.abc import Set

import numpy as np
from scipy.optimize import linear_sum_assignment

from elmark._core.arrays import Doubles, IntArray
from elmark._core.clustering import Labels
from elmark._core.fitting import Constraint
from elmark.distributions._part import Parameters, as_batch
from elmark.hmm._model import Model
from elmark.hmm.init._subsample import Subsample

# Each state also takes this share of all frames, so that an empty one is like the data.
_BLEND = 0.01
_VALUES_AT_ONCE = 1 << 21  # Ctrl-C is heard between operations on so many


class Candidates:
    """Makes batches in which the parameters that are `due` vary, and the others are `given`.

    Attributes
    ----------
    is_ordered : whether the given chain forbids some steps, as a left-to-right one does
    size : the number of values in the emissions of one model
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
        self._neutral = model.emissions.neutral(subsample.data.frames, model.n_states)
        self.size = sum(values.size for values in self._neutral.values())
        self.is_ordered = "transmat" not in due and (
            model.transitions.pattern is not None or not given["transmat"].all()
        )

    def of(self, partitions: Labels, blend: float = _BLEND) -> Parameters:
        """Return the batch that one M-step makes of each partition, with a share `blend`."""
        model, n, count = self._model, self._model.n_states, len(partitions)
        frames, labels = self._subsample.data.frames, partitions.astype(np.int64)
        if self.is_ordered or self._subsample.data.labels is not None:
            labels = np.stack([self._named(row) for row in labels])
        made = model.emissions.from_labels(frames, labels, n, np.full(count, blend), self._rng)
        made = self.off_the_edges(made) | {"startprob": np.full((count, n), 1 / n)}
        if "transmat" in self._due:
            made |= model.transitions.from_matrix(_counted(labels, n))
        return as_batch(self._given, count) | {name: made[name] for name in self._due}

    def off_the_edges(self, batch: Parameters) -> Parameters:
        """Give the emissions one neutral frame, in place: EM never revives a probability of 0."""
        share = 1 / (len(self._subsample.data) + 1)
        for name in self._neutral.keys() & self._due:
            values, neutral = batch[name], self._neutral[name]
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


def _counted(labels: IntArray, n: int) -> Doubles:
    """Return the transition matrix of each partition."""
    counts = np.stack([np.bincount(row[:-1] * n + row[1:], minlength=n * n) for row in labels])
    counts = counts.reshape(-1, n, n)
    # Every step gets some room, in a measure that leaves a sticky state sticky.
    departures = counts.sum(axis=2) - counts.diagonal(axis1=1, axis2=2)
    steps = counts + (1 + 0.2 * departures[..., None]) / n
    return np.asarray(steps / steps.sum(axis=2, keepdims=True))
