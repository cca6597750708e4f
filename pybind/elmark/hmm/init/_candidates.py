"""Diverse starting points: partitions of the frames, under chains of several kinds."""

from collections.abc import Set

import numpy as np
from scipy.ndimage import uniform_filter1d

from elmark._core.arrays import Doubles, IntArray
from elmark._core.clustering import cluster, on_grid
from elmark._core.fitting import Constraint
from elmark.distributions._features import count_pairs
from elmark.distributions._part import Parameters, as_batch
from elmark.hmm._model import Model
from elmark.hmm.init._subsample import Subsample

_N_RANDOM = 12
_RANDOM_BLEND = 0.5


class Candidates:
    """Makes batches in which the parameters that are `due` vary, and the others are `given`."""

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
        self._frames, self._known = subsample.data.frames, subsample.data.labels
        self._views = [on_grid(model.emissions.features(self._frames))]
        self._is_ordered = "transmat" not in due and (
            model.transitions.pattern is not None or not given["transmat"].all()
        )

    def one(self) -> Parameters:
        """Return the candidate that does least harm where it cannot be tried out."""
        if next(iter(self._model.emissions.constraints)) not in self._due:
            labels = np.arange(len(self._frames)) % self._model.n_states
            chain = {name: self._given[name] for name in self._model.transitions.constraints}
            return self._batch([labels], [0.0]) | as_batch(chain)
        return self._batch(
            [self._segments() if self._is_ordered else self._clusters(0, 1)],
            [_RANDOM_BLEND if self._known is None else 1e-3],
        )

    def several(self, *, diverse: bool) -> Parameters:
        """Return clusterings of the frames and of their running means, and random partitions."""
        labels = [self._segments()] * self._is_ordered
        if not diverse or self._known is not None:
            views = range(len(self._views))
            labels += [self._clusters(view, span) for view in views for span in (3, 1, 15)]
        blend = [0.0] * len(labels)
        if self._known is None:
            labels += [self._random() for _ in range(_N_RANDOM)]
        return self._batch(labels, blend + [_RANDOM_BLEND] * (len(labels) - len(blend)))

    def _segments(self) -> IntArray:
        """Cut each sequence into equal parts, which suits a left-to-right chain."""
        if self._known is not None:
            return self._clusters(0, 1)
        return (self._subsample.progress * self._model.n_states).astype(np.int64)

    def _clusters(self, view: int, span: int) -> IntArray:
        points = self._views[view]
        points = points if span == 1 else uniform_filter1d(points, span, axis=0)
        labels = cluster(points, self._model.n_states, self._rng, self._known, shaped=span < 8)
        return labels if self._known is not None else self._in_order(labels)

    def _random(self) -> IntArray:
        """Give each frame to the nearest of some random frames."""
        points = self._views[self._rng.integers(len(self._views))].astype(np.float64)
        seeds = points[self._rng.integers(len(points), size=self._model.n_states)]
        return self._in_order((points @ seeds.T - np.square(seeds).sum(axis=1) / 2).argmax(axis=1))

    def _in_order(self, labels: IntArray) -> IntArray:
        """Renumber states by when they occur, which neither seed nor units change."""
        times = self._subsample.progress if self._is_ordered else self._subsample.rows
        n = self._model.n_states
        sizes, middles = np.bincount(labels, minlength=n), np.full(n, np.inf)
        np.divide(np.bincount(labels, times, n), sizes, out=middles, where=sizes > 0)
        return middles.argsort(kind="stable").argsort()[labels]

    def _batch(self, labels: list[IntArray], blend: list[float]) -> Parameters:
        model, n = self._model, self._model.n_states
        partitions = np.stack(labels), n, np.array(blend), self._rng
        made = model.emissions.from_labels(self._frames, *partitions)
        for name, even in model.emissions.neutral(self._frames, n).items():
            if model.emissions.constraints[name] is Constraint.SIMPLEX:
                made[name] += (even - made[name]) / len(self._frames)
            elif model.emissions.constraints[name] is Constraint.POSITIVE:
                made[name] = np.where(made[name] == 0, even / len(self._frames), made[name])
        made["startprob"] = np.full((len(labels), n), 1 / n)
        if "transmat" in self._due:
            made |= model.transitions.from_matrix(np.stack([_counted(row, n) for row in labels]))
        return as_batch(self._given, len(labels)) | {name: made[name] for name in self._due}


def _counted(labels: IntArray, n_states: int) -> Doubles:
    counts = count_pairs(labels[:-1], labels[1:], n_states)
    # Every step gets some room, in a measure that leaves a sticky state sticky.
    counts += (1 + 0.2 * (counts.sum(axis=1) - counts.diagonal())[:, None]) / n_states
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
