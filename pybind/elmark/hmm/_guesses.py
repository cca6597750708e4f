"""Turns divisions of an excerpt into states into guesses at a model's parameters."""

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import uniform_filter1d

from elmark._core.arrays import Doubles, IntArray
from elmark._core.sequences import Sequences
from elmark.hmm._cluster import Points, cluster, count_steps, group_moments, on_grid
from elmark.hmm._distributions import has_zeros
from elmark.hmm._excerpt import Excerpt
from elmark.hmm._trial import Trial
from elmark.hmm._views import Approach

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

_MANY_STATES, _FRAMES_PER_TRANSITION = 24, 8
_SHARE_OF_VISIT = 0.7
_LEAST_PERSISTENCE = 0.05  # the correlation of a frame with the next


class Guesser:
    """Makes trials of the parameters whose letters are `due`."""

    _is_sketch = False

    def __init__(
        self, model: "BuiltinHMM", excerpt: Excerpt, due: Sequence[str], rng: np.random.Generator
    ) -> None:
        self.model, self.rng, self._due = model, rng, due
        self.has_mixtures = model._n_clusters() > model.n_components
        self._further_views, self._views = model._views(excerpt.data.frames), list[Points]()
        self._known = excerpt.data.labels
        self._is_ordered = "t" not in due and has_zeros(model.transmat_)
        self.excerpt = excerpt if self._is_ordered else excerpt.in_pieces(model._FRAMES_PER_CLUE)

    @property
    def can_regroup(self) -> bool:
        """Whether there are states to merge and split, which only their emissions set apart."""
        return self.model.n_components > 2 and self._known is None and not self._is_ordered

    def sketcher(self) -> "Guesser | None":
        """Return the guesser of a model with the same states that is cheaper to search."""
        data = self.excerpt.data
        if self._is_ordered or (sketch := self.model._sketch(data.frames, self.rng)) is None:
            return None
        model, frames = sketch
        excerpt = self.excerpt._replace(data=Sequences(frames, data.lengths, data.labels))
        # With its own random numbers, the length of its search does not change later guesses.
        sketcher = Guesser(
            model,
            excerpt,
            list(model._PARAMETERS),
            np.random.default_rng(self.rng.bit_generator.random_raw()),
        )
        sketcher._is_sketch = True
        return sketcher

    def points(self, view: int, span: int = 1) -> Points:
        """Return a view of the frames, averaged over time to bring out what noise hides."""
        n_lacking = max(view + 1 - len(self._views), 0)
        self._views += map(on_grid, islice(self._further_views, n_lacking))
        points = self._views[min(view, len(self._views) - 1)]
        return points if span == 1 else uniform_filter1d(points, span, axis=0)

    def points_by_visit(self, view: int, states: IntArray) -> Points:
        """Return a view of the frames, averaged over each stay in a state."""
        visits = np.cumsum(np.diff(states, prepend=states[0]) != 0)
        means = group_moments(self.points(view), visits, visits[-1] + 1).means
        return means.astype(np.float32).take(visits, axis=0)

    def clusterings(self, approaches: Sequence[Approach] = ()) -> Iterator[Trial]:
        """Yield a trial for each approach; by default, for the family's."""
        n = self.model.n_components
        if self._is_ordered and self._known is None:
            # Equal segments suit a chain that has an order, as a left-to-right one does.
            yield self.trial((self.excerpt.progress * n).astype(np.int64), broad=True)
        for view, span, shaped, broad in approaches or self.model._APPROACHES:
            points = self.points(view, span or round(_SHARE_OF_VISIT / (1 - self._stay())))
            states = cluster(points, n, self.rng, self._known, shaped=shaped)
            states = states if self._is_sketch else self.in_order(states)
            yield self.trial(states, broad=broad and self._known is None)

    def in_order(self, states: IntArray) -> IntArray:
        """Renumber unlabelled states by when they occur, which neither seed nor units change."""
        if self._known is not None:
            return states
        times = self.excerpt.progress if self._is_ordered else self.excerpt.rows
        n = self.model.n_components
        sizes, middles = np.bincount(states, minlength=n), np.full(n, np.inf)
        np.divide(np.bincount(states, times, n), sizes, out=middles, where=sizes > 0)
        return middles.argsort(kind="stable").argsort()[states]

    def neutral(self) -> Trial:
        """Return a trial that treats all states alike, for when their emissions are given."""
        frames, n = self.excerpt.data.frames, self.model.n_components
        guess = self.model._guess_emissions(
            frames, np.arange(len(frames)) % n, self.rng, broad=True
        )
        guess = {code: guess[code] for code in guess.keys() & self._due}
        return Trial(self.model, self.excerpt, guess)

    def fitted(self, groups: IntArray, n_groups: int) -> "BuiltinHMM":
        """Return a model with a state for each group, of which only the emissions are set."""
        model = self.model._twin()
        model.n_components = n_groups
        model._assign(
            model._guess_emissions(self.excerpt.data.frames, groups, self.rng, broad=False)
        )
        return model

    def trial(self, states: IntArray, *, broad: bool = False) -> Trial:
        """Return the trial that starts from a state for each frame."""
        n = self.model.n_components
        guess = self.model._guess_emissions(self.excerpt.data.frames, states, self.rng, broad=broad)
        guess["s"] = np.full(n, 1 / n)
        if "t" in self._due:
            guess["t"] = _counted_steps(states, n) if self._held_steps is None else self._held_steps
        return self.trial_of({code: guess[code] for code in self._due})

    def trial_of(self, guess: dict[str, Doubles]) -> Trial:
        """Return the trial that starts from these parameters, by letter."""
        return Trial(self.model, self.excerpt, guess, holds_steps=self._held_steps is not None)

    @functools.cached_property
    def _held_steps(self) -> Doubles | None:
        """A matrix that only stays or jumps, if that serves the trials better than their own.

        Many transitions would learn a guess by heart, and cost most of each step.
        """
        n, n_frames = self.model.n_components, len(self.excerpt.data)
        if "t" not in self._due or n < _MANY_STATES or n * n * _FRAMES_PER_TRANSITION < n_frames:
            return None
        stay = self._stay()
        return np.asarray(stay * np.eye(n) + (1 - stay) / n) if stay else None

    def _stay(self) -> float:
        """Return about how likely a state is to last, by how fast frames cease to be alike."""
        values = self.points(0).astype(np.float64)
        same, near, far = (np.vdot(values[lag:], values[: -lag or None]) for lag in (0, 1, 4))
        if not near > _LEAST_PERSISTENCE * same:
            return 0
        return min(max(math.cbrt(far / near), 0.5), 0.95)


def _counted_steps(states: IntArray, n_states: int) -> Doubles:
    counts = count_steps(states, n_states)
    # Every step gets some room, in a measure that leaves a sticky state sticky.
    counts += (1 + 0.2 * (counts.sum(axis=1) - counts.diagonal())[:, None]) / n_states
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
