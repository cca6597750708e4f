"""Diverse ways to share the frames of a subsample among the states. Each is a row of labels.

Clusters go by where frames lie. Paths go by their order as well: the frames are quantised into
cells, and the core fits a vector of discrete HMMs to those for about the cost of one real model.
"""

from functools import cached_property

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.clustering import (
    MOST_DISCRETE_STATES,
    Labels,
    Points,
    cluster,
    discrete_paths,
    on_grid,
    quantise,
    subdivide,
)
from elmark.distributions._features import commonest, filled
from elmark.hmm._model import Model
from elmark.hmm.init._subsample import Subsample

LEAST_GAIN = 1.0  # in nats; less is the same optimum, a little further converged
# A group of discrete HMMs is fitted for so many frames a state, since EM on those costs as much.
_PATHS_PER_GROUP, _FRAMES_PER_GROUP, _MOST_GROUPS = 16, 1500, 4
_MOST_GROUPED = 70_000  # frames of all groups, whose paths are held
_STEPS_FROM_RANDOM, _STEPS_FROM_PATHS = 14, 8
_CELLS_PER_STATE, _CELLS_PER_CLUSTER, _FEWEST_CELLS, _MOST_CELLS = 3, 2, 8, 512
# A path may still win under the real family if it trails by this much: in all, and for each frame.
_LAG, _LAG_PER_FRAME, _ROUGH_LAGS = 3, 0.01, 3
# Partitions are alike if they differ in this share of a state's frames, on so many for each.
_ALIKE, _FRAMES_COMPARED = 0.2, 64
_FEWEST_FRAMES = 16  # for each state; on fewer, a search would fit noise
_FEW_STATES = 5
_RUN = 16  # frames that a random persistent partition keeps together


class Partitions:
    """Makes them from the features that the family offers."""

    def __init__(self, model: Model, subsample: Subsample, rng: np.random.Generator) -> None:
        self._emissions, self._n = model.emissions, model.n_states
        self._subsample, self._data, self._rng = subsample, subsample.data, rng
        self.has_paths = 1 < self._n <= MOST_DISCRETE_STATES
        self.are_few = len(self._data) < _FEWEST_FRAMES * self._n
        self.has_clusters = not self._emissions.frames_are_symbols
        self.has_mixtures = self._emissions.n_clusters(self._n) > self._n
        # Cells do not tell how many Gaussians a state would need, nor many states apart.
        self.are_rough = self.has_mixtures or (self.has_clusters and self._n > _FEW_STATES)
        n_groups = int(len(self._data) / subsample.share) // (_FRAMES_PER_GROUP * self._n)
        self.n_paths = _PATHS_PER_GROUP * max(
            min(n_groups, _MOST_GROUPED // len(self._data), _MOST_GROUPS), 1
        )

    @cached_property
    def _points(self) -> Points:
        return on_grid(self._emissions.features(self._data.frames))

    @cached_property
    def _cells(self) -> IntArray:
        if not self.has_clusters:
            symbols = filled(self._data.frames)[:, 0].astype(np.int64)
            return symbols if symbols.max() < _MOST_CELLS else commonest(symbols, _MOST_CELLS)
        n_clusters = self._emissions.n_clusters(self._n)
        count = max(_CELLS_PER_STATE * self._n, _CELLS_PER_CLUSTER * n_clusters, _FEWEST_CELLS)
        return quantise(self._points, min(count, _MOST_CELLS), self._rng)

    def segments(self) -> IntArray:
        """Cut each sequence into equal parts, which suits a left-to-right chain."""
        return (self._subsample.progress * self._n).astype(np.int64)

    def clusters(self) -> IntArray:
        """Cluster the frames, and keep the states that are known."""
        points, known = self._points, self._data.labels
        if known is not None or not self.are_few:
            return cluster(points, self._n, self._rng, known, shaped=True)
        # Lest a few odd frames become a state: k-means on smoothed frames, in units of the root
        # mean square successive difference, which rare spikes raise as much as they do distances.
        noise = np.sqrt(np.square(np.diff(points, axis=0, prepend=points[:1])).mean(axis=0))
        smooth = _smoothed(_smoothed(points / noise.clip(min=1)))
        return cluster(on_grid(smooth), self._n, self._rng, shaped=False)

    def paths(self, starts: int | Labels | None = None) -> Labels:
        """Return the promising paths of discrete HMMs, the best first.

        They start at random or from some paths, and must then beat the first of those.
        """
        is_random = starts is None or isinstance(starts, int)
        scores, paths = discrete_paths(
            self._cells,
            np.asarray(self._data.offsets),
            self._n,
            self.n_paths if starts is None else starts,
            _STEPS_FROM_RANDOM if is_random else _STEPS_FROM_PATHS,
            self._rng,
        )
        lag = _LAG + _LAG_PER_FRAME * len(self._data)
        if self.are_rough:
            least = scores.max() - _ROUGH_LAGS * lag
        else:
            least = max(scores.max() - lag, -np.inf if is_random else scores[0] + LEAST_GAIN)
        order = (-scores).argsort(kind="stable")
        return np.asarray(paths[order[scores[order] >= least]])

    def random(self, count: int) -> IntArray:
        """Give states at random, by turns to cells and to runs of frames."""
        units = self._cells, np.arange(len(self._data)) // _RUN
        dealt = (self._rng.permutation(unit.max() + 1)[unit] for unit in (units * count)[:count])
        return np.asarray(np.stack([*dealt]) % self._n)

    def halves(self, path: IntArray) -> list[IntArray]:
        """Return ways to split every state of a path, as 0 or 1 for each frame."""
        by_cell = self._rng.integers(2, size=self._cells.max() + 1)[self._cells]
        by_run = np.arange(len(path)) // _RUN % 2
        if not self.has_clusters:
            return [by_cell, by_run]
        by_place = subdivide(self._points, path, 2, self._rng, shaped=False) % 2
        return [by_place, by_cell, by_place, by_run]


def _smoothed(values: Doubles) -> Doubles:
    """Average each row with its nearer neighbour (the symmetric nearest neighbour filter).

    A running mean would put rows between two regimes, and they would form a cluster.
    """
    padded = np.pad(values, ((1, 1), (0, 0)), "reflect")
    gaps = np.square(np.diff(padded, axis=0)).sum(axis=1, keepdims=True)
    return np.asarray(values + np.where(gaps[:-1] < gaps[1:], padded[:-2], padded[2:])) / 2


def first_alike(labels: Labels, n_states: int) -> IntArray:
    """Return for each partition the first that is like it, however their states are numbered."""
    some = labels[:, :: 1 | labels.shape[1] // (_FRAMES_COMPARED * n_states)]
    members = some[:, None] == np.arange(n_states, dtype=some.dtype)[:, None]
    rows = members.reshape(-1, some.shape[1]).astype(np.float32)
    shared = (rows @ rows.T).reshape(members.shape[:2] * 2).max(axis=1).sum(axis=-1)
    is_alike = np.minimum(shared, shared.T) >= (1 - _ALIKE / n_states) * some.shape[1]
    return np.asarray(is_alike.argmax(axis=1))


def distinct(labels: Labels, n_states: int) -> Labels:
    """Return the partitions that are unlike all before them."""
    return labels.compress(first_alike(labels, n_states) == np.arange(len(labels)), axis=0)
