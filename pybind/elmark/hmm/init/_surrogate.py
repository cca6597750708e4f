"""Shares the frames of a subsample among the states, by the features that the family offers."""

from functools import cached_property

import numpy as np

from elmark._core import search
from elmark._core.arrays import Doubles, IntArray
from elmark._core.clustering import Points, cluster, on_grid, quantise, subdivide
from elmark._core.search import Features, Optima
from elmark.distributions._features import as_points
from elmark.hmm._model import Model
from elmark.hmm.init._subsample import Subsample

# A group of models is fitted for so many frames a cluster, since EM on those costs as much.
_FRAMES_PER_GROUP, _MOST_GROUPS = 1500, 4
# A step reads a quarter of the subsample, and at least so many frames for each cluster.
_FRAMES_PER_STEP, _CELL_FRAMES_PER_STEP = 150, 400
_FEWEST_ROUNDS, _FRAMES_PER_ROUND = 3, 10  # further rounds need so many frames for each cluster
_MOST_WORK = 4e8  # the products in one step of each round, summed over the rounds
_MOST_POSTERIORS = 1 << 23
# An optimum may still win under the real family if it trails by this much: in all, and a frame.
_LAG, _LAG_PER_FRAME = 3, 0.01
_FEWEST_FRAMES = 16  # for each state; on fewer, a search would fit noise
_MANY_STATES = 6  # from which random seeds seldom come near the best optimum
_CELLS_PER_CLUSTER, _MOST_CELLS, _CELL_PATHS = 2, 512, 3


class Surrogate:
    """Fits HMMs with Gaussian, Poisson and categorical emissions, or merely clusters.

    Attributes
    ----------
    is_possible : whether `optima` can be afforded
    are_few : whether the frames are too few for a search
    """

    def __init__(self, model: Model, subsample: Subsample, rng: np.random.Generator) -> None:
        self._n, self._subsample, self._rng = model.n_states, subsample, rng
        self._n_clusters = model.emissions.n_clusters(self._n)
        self._n_mix, self._clue = self._n_clusters // self._n, model.emissions.frames_per_clue
        self.features = model.emissions.features(subsample.data.frames)
        self._are_symbols = self.features.reals is None and self.features.counts is None
        self._n_posteriors = len(subsample.data) * self._n_clusters
        self._step = self._frames_per_step(_FRAMES_PER_STEP * self._n_clusters * self._clue)
        work = self._step * self._n_clusters * (self._n + self.features.n_products)
        self._frames_per_cluster = int(len(subsample.data) / subsample.share) // self._n_clusters
        useful = min(
            2 * self._n_clusters, _FEWEST_ROUNDS + self._frames_per_cluster // _FRAMES_PER_ROUND
        )
        self._n_rounds = min(int(_MOST_WORK / work) - 1, useful)
        self.is_possible = self._n_rounds >= 0 and search.takes(self._n, self._n_mix)
        self.are_few = len(subsample.data) < _FEWEST_FRAMES * self._n

    def _frames_per_step(self, fewest: int) -> int:
        """Fewer frames make the scores too noisy to rank; over a third of them save too little."""
        n_frames = len(self._subsample.data)
        return max(fewest, n_frames // 4) if 3 * fewest < n_frames else n_frames

    @cached_property
    def _points(self) -> Points:
        return on_grid(as_points(self.features))

    def optima(self, most: int, *, has_lag: bool = True) -> Optima:
        """Return up to `most` distinct optima of the surrogate that are near the best, or any."""
        paths, n_mix = None, self._n_mix
        if n_mix > 1:
            each = (
                subdivide(self._points, row, n_mix, self._rng, shaped=True)
                for row in self.partitions()
            )
            paths = np.stack([*each])
        elif self.features.n_regressors and self.features.reals is not None:
            # Lags take up a shift of the level, so the residuals alone would not show it.
            paths = cluster(on_grid(self.features.reals), self._n, self._rng, shaped=True)[None]
        elif self._n >= _MANY_STATES and not self._are_symbols:
            paths = self.partitions()
        return self._search(
            self.features,
            n_mix,
            paths,
            self._step,
            n_rounds=self._n_rounds,
            n_results=min(most, max(_MOST_POSTERIORS // self._n_posteriors, 1)),
            **({} if has_lag else {"lag": np.inf}),
        )

    def partitions(self) -> IntArray:
        """Return rows of states, found at little cost.

        A state that is a mixture is no cluster, so discrete HMMs group the cells of a quantiser.
        """
        n = self._n
        if self._n_mix == 1 or not search.takes(n, 1):
            return self.clusters()[None]
        n_cells = min(_CELLS_PER_CLUSTER * self._n_clusters, _MOST_CELLS)
        cells = Features(symbols=quantise(self._points, n_cells, self._rng)[:, None])
        settings = {"n_rounds": n * (n >= _MANY_STATES), "n_results": _CELL_PATHS}
        step = self._frames_per_step(_CELL_FRAMES_PER_STEP * n)
        optima = self._search(cells, 1, None, step, **settings)
        return np.asarray(optima.posteriors.argmax(axis=2))

    def _search(
        self, features: Features, n_mix: int, paths: IntArray | None, step: int, **settings: float
    ) -> Optima:
        data = self._subsample.data
        n_groups = self._frames_per_cluster // _FRAMES_PER_GROUP
        usual = {
            "n_models": search.GROUP * min(max(n_groups, 1 + (n_mix > 1)), _MOST_GROUPS),
            "frames_per_step": step,
            "lag": _LAG + _LAG_PER_FRAME * len(data),
        }
        offsets = np.asarray(data.offsets)
        return search.optima(features, offsets, self._n, n_mix, paths, self._rng, usual | settings)

    def segments(self) -> IntArray:
        """Cut each sequence into equal parts, which suits a left-to-right chain."""
        return (self._subsample.progress * self._n).astype(np.int64)

    def clusters(self) -> IntArray:
        """Cluster the frames, and keep the states that are known."""
        points, known = self._points, self._subsample.data.labels
        if known is not None or not self.are_few:
            return cluster(points, self._n, self._rng, known, shaped=True)
        # Lest a few odd frames become a state: k-means on smoothed frames, in units of the root
        # mean square successive difference, which rare spikes raise as much as they do distances.
        noise = np.sqrt(np.square(np.diff(points, axis=0, prepend=points[:1])).mean(axis=0))
        smooth = _smoothed(_smoothed(points / noise.clip(min=1)))
        return cluster(on_grid(smooth), self._n, self._rng, shaped=False)


def _smoothed(values: Doubles) -> Doubles:
    """Average each row with its nearer neighbour (the symmetric nearest neighbour filter).

    A running mean would put rows between two regimes, and they would form a cluster.
    """
    padded = np.pad(values, ((1, 1), (0, 0)), "reflect")
    gaps = np.square(np.diff(padded, axis=0)).sum(axis=1, keepdims=True)
    return np.asarray(values + np.where(gaps[:-1] < gaps[1:], padded[:-2], padded[2:])) / 2
