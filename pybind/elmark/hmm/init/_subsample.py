"""A bounded part of the training data that stands for all of it while a start is sought."""

from typing import NamedTuple

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.sequences import Sequences
from elmark._data.blocks import loaded
from elmark._data.frames import blocks
from elmark._data.rows import taken
from elmark.distributions._features import centred
from elmark.hmm._model import Model
from elmark.hmm.inference._prepared import Prepared

# The size of a subsample, in frames and in values.
_USUAL_FRAMES, _USUAL_VALUES = 4096, 1 << 19
# Rare clusters need the higher number of frames for each, where those are easily held.
_FRAMES_PER_CLUSTER, _EASILY_HELD, _MOST_HELD = (256, 1024), 1 << 22, 1 << 24
_WINDOW, _PIECE = 64, 120
_MOST_WINDOWS = 1 << 19
_VALUES_FOR_HOOKS = 1 << 22
_LONGEST_KEPT_WHOLE = 512
_KNOWN_FRAMES_PER_STATE = 16
_LEAST_DEFICIT = 20.0  # nats


class Subsample(NamedTuple):
    """Windows of the data, as doubles."""

    data: Sequences
    rows: IntArray
    """Where each frame is in the data."""
    progress: Doubles
    """How far each frame is through its own sequence, from 0 to 1."""
    is_cut: bool
    """Whether some window starts in the middle of a sequence."""
    share: float
    """The part of the data that it is."""

    @property
    def is_whole(self) -> bool:
        """Whether it is all of the data."""
        return self.share == 1

    def in_pieces(self) -> "Subsample":
        """Return the same frames with long sequences cut, which the core then runs side by side."""
        data = self.data
        if (lengths := data.lengths).max() < 8 * _PIECE:
            return self
        pieces = np.maximum(lengths // _PIECE, 1)
        whole, n_pieces = lengths.repeat(pieces), pieces.repeat(pieces)
        lengths = whole // n_pieces + (_counting_up(pieces) < whole % n_pieces)
        cut = Sequences(data.frames, lengths, data.labels, data.inputs)
        return self._replace(data=cut, is_cut=True)


class Windows:
    """A division of the data into short sequences and pieces of long ones.

    A subsample has about `budget` frames; `stretch` multiplies the length of a piece.
    """

    def __init__(self, data: Sequences, budget: int, stretch: int) -> None:
        # Longer windows keep the table of them small, and a subsample still takes as many.
        growth = -(-len(data) // (_MOST_WINDOWS * _WINDOW * stretch))
        budget, stretch = budget * growth, stretch * growth
        self.data, self._budget = data, budget
        lengths = data.lengths
        lengths = lengths[lengths > 0]
        self.lengths = self._whole = lengths
        self._starts, self._within = lengths.cumsum() - lengths, np.zeros(len(lengths), np.int64)
        if len(data) > budget:
            is_long = lengths > _LONGEST_KEPT_WHOLE * stretch
            pieces = np.where(is_long, lengths // (_WINDOW * stretch), 1)
            self._whole = lengths.repeat(pieces)
            self._within = _counting_up(pieces) * (_WINDOW * stretch)
            self._starts = self._starts.repeat(pieces) + self._within
            self.lengths = np.diff(self._starts, append=len(data))

    def spread(self, rng: np.random.Generator) -> IntArray:
        """Return windows from all over the data, and some that show each known state."""
        n_windows = len(self.lengths)
        count = -(-n_windows * self._budget // len(self.data))
        if count >= n_windows:
            return np.arange(n_windows)
        chosen = ((np.arange(count) + rng.random(count)) * (n_windows / count)).astype(np.int64)
        if (labels := self.data.labels) is not None:
            chosen = np.append(chosen, self._showing_each_label(labels))
        return np.unique(chosen)

    def _showing_each_label(self, labels: IntArray) -> IntArray:
        """Return the windows of the first few known frames of each state. One may be untypical."""
        rows = states = np.empty(0, np.int64)
        for start, block in blocks(labels[:, None]):
            known = np.flatnonzero(block >= 0)
            rows, states = np.append(rows, start + known), np.append(states, block[known, 0])
            is_early = _counting_up(np.bincount(states)) < _KNOWN_FRAMES_PER_STATE
            early = states.argsort(kind="stable")[is_early]
            rows, states = rows[early], states[early]
        return np.asarray(self._starts.searchsorted(rows, side="right") - 1)

    def scores(self, prepared: Prepared) -> Doubles:
        """Return the log-likelihood of each window of the whole data."""
        data = self.data
        engine, evidence = prepared.on(
            type(data)(data.frames, self.lengths, data.labels, data.inputs)
        )
        return engine.score_sequences(evidence)

    def unlike(self, chosen: IntArray, scores: Doubles) -> IntArray:
        """Return the windows of the lowest scores, if one is far below those of all the chosen."""
        deficits = np.median(scores[chosen] / self.lengths[chosen]) * self.lengths - scores
        # The chosen fit better for having been fitted, so the others set a bar too.
        usual, high = np.quantile(deficits, [0.5, 0.9])
        bar = max(2 * deficits[chosen].max(), usual + 4 * (high - usual))
        count = 1 + len(chosen) // 8 if deficits.max() > bar + _LEAST_DEFICIT else 0
        return np.argsort(-deficits, kind="stable")[:count]

    def informative(self, scores: Doubles, rng: np.random.Generator) -> IntArray:
        """Return `spread` windows, and as many drawn by their deficits (Bachem et al. 2018)."""
        chosen = self.spread(rng)
        deficits = (np.median(scores / self.lengths) * self.lengths - scores).clip(1e-9, 1e9)
        arrivals = rng.exponential(size=len(scores)) / deficits
        return np.union1d(chosen, arrivals.argsort(kind="stable")[: len(chosen)])

    def subsample(self, chosen: IntArray) -> Subsample:
        """Return a copy of the chosen windows, in an order that only their contents decide."""
        first = self._gather(chosen)
        if len(chosen) == 1 or np.isinf(first.data.frames).any():  # which is about to be refused
            return first
        deviations = centred(first.data.frames)
        sizes = np.abs(deviations) @ (1 / np.abs(deviations).mean(axis=0).clip(min=1e-300))
        keys = np.add.reduceat(sizes * (1 + first.progress), np.asarray(first.data.offsets)[:-1])
        return self._gather(chosen[keys.astype(np.float32).argsort(kind="stable")])

    def _gather(self, chosen: IntArray) -> Subsample:
        lengths = self.lengths[chosen]
        steps = _counting_up(lengths)
        rows = self._starts[chosen].repeat(lengths) + steps
        position = self._within[chosen].repeat(lengths) + steps
        labels = None if self.data.labels is None else taken(self.data.labels, rows)
        inputs = None if self.data.inputs is None else taken(self.data.inputs, rows)
        frames = np.ascontiguousarray(taken(self.data.frames, rows), np.float64)
        return Subsample(
            Sequences(frames, lengths, labels, inputs),
            rows,
            position / self._whole[chosen].repeat(lengths),
            bool(self._within.any()),
            len(rows) / len(self.data),
        )


def budget(model: Model, data: Sequences) -> int:
    """Return the number of frames in a subsample."""
    emissions, width = model.emissions, data.frames.shape[1]
    n_clusters, (fewest, most) = emissions.n_clusters(model.n_states), _FRAMES_PER_CLUSTER
    wanted = max(
        min(_USUAL_FRAMES, _USUAL_VALUES // width),
        min(most * n_clusters, _EASILY_HELD // (width + n_clusters)),
        fewest * n_clusters,
    )
    affordable = max(_MOST_HELD // (width + n_clusters), 2 * n_clusters)
    return int(min(wanted * emissions.frames_per_clue, affordable))


def in_memory(data: Sequences) -> Sequences:
    """Return data for a user's `_init`: all of them or, if they are many, windows from all over."""
    if data.frames.size <= _VALUES_FOR_HOOKS:
        return loaded(data)
    windows = Windows(data, max(1, _VALUES_FOR_HOOKS // data.frames.shape[1]), 16)
    return windows._gather(windows.spread(np.random.default_rng(0))).data


def _counting_up(sizes: IntArray) -> IntArray:
    """Return 0 to size - 1 for each of `sizes`, one after another."""
    starts: IntArray = (sizes.cumsum() - sizes).repeat(sizes)
    return np.arange(len(starts)) - starts
