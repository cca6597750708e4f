"""Viterbi and forward-backward on any weighted graph."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.graph import Batch, GraphCounts, GraphEngine, Weights
from elmark._core.runtime import backend

__all__ = ["Graph", "GraphCounts"]


class Graph:
    """States and the transitions between them, with log weights that need not be normalised.

    A path has one state for each frame. Its weight is the sum of its start, its transitions, its
    end and the score of each state at its frame; -inf forbids. Z is the sum of exp(weight) over
    all paths, and a path's probability is its share of Z.

    Each method takes `scores` and `lengths`, and returns one value for each sequence first.
    `scores` is (T, C), which `lengths` divides into sequences, or (B, T, C), in which frames beyond
    `lengths` are padding and are not read. float32 selects single precision.

    Parameters
    ----------
    start : (N,) array
    transitions : (N, N) array, or a tuple (sources, targets, weights) that lists each edge once
        ``transitions[i, j]`` weighs a step from state i to state j.
    end : (N,) array, optional
        By default a path may end anywhere, with weight 0.
    columns : (N,) array of int, optional
        The column of scores that each state reads. By default state i reads column i.
    """

    def __init__(
        self,
        start: ArrayLike,
        transitions: ArrayLike | tuple[ArrayLike, ArrayLike, ArrayLike],
        end: ArrayLike | None = None,
        columns: ArrayLike | None = None,
    ) -> None:
        self._weights = copy.deepcopy(Weights(start, transitions, end, columns))
        self._engines: dict[tuple[object, ...], GraphEngine] = {}
        self._engine(np.dtype(np.float64), self._weights.n_columns)  # checks the values

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engines": {}}

    def __repr__(self) -> str:
        return f"<Graph of {self.n_states} states>"

    @property
    def n_states(self) -> int:
        """The number of states, N."""
        return self._weights.n_states

    def _engine(self, dtype: np.dtype[Any], n_columns: int) -> GraphEngine:
        key = dtype, n_columns, backend()
        if key not in self._engines:
            self._engines[key] = GraphEngine(self._weights, dtype, n_columns)
        return self._engines[key]

    def _prepare(self, scores: ArrayLike, lengths: ArrayLike | None) -> tuple[GraphEngine, Batch]:
        batch = Batch(scores, lengths)
        return self._engine(batch.dtype, batch.n_columns), batch

    def log_partition(self, scores: ArrayLike, lengths: ArrayLike | None = None) -> Doubles:
        """Return log Z of each sequence: 0 if it is empty, and -inf if it has no path.

        For the other methods, a sequence with no path is a ValueError that names the frame.
        """
        engine, batch = self._prepare(scores, lengths)
        return engine.log_partition(batch)

    def viterbi(
        self, scores: ArrayLike, lengths: ArrayLike | None = None
    ) -> tuple[Doubles, IntArray]:
        """Return the weight of each best path, and its state at each frame; -1 in the padding."""
        engine, batch = self._prepare(scores, lengths)
        return engine.viterbi(batch)

    def posteriors(
        self, scores: ArrayLike, lengths: ArrayLike | None = None
    ) -> tuple[Doubles, Reals]:
        """Return log Z, and P(state i at t) in an array of shape (T, N) or (B, T, N)."""
        engine, batch = self._prepare(scores, lengths)
        return engine.posteriors(batch)

    def expected_counts(self, scores: ArrayLike, lengths: ArrayLike | None = None) -> GraphCounts:
        """Return log Z, and the gradient of its sum by the start, transitions, end and scores."""
        engine, batch = self._prepare(scores, lengths)
        return engine.gradient(batch)
