"""Guesses at a model's parameters, each of which EM can try out on an excerpt of the data."""

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import uniform_filter1d

from elmark._engine import Doubles, Engine, Path
from elmark.hmm._distributions import has_zeros
from elmark.hmm._em import iterate
from elmark.hmm._excerpt import Excerpt
from elmark.hmm._kmeans import cluster, sums_by_label
from elmark.hmm._monitor import ConvergenceMonitor

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

_TOL_PER_FRAME, _TOL_PER_PARAMETER = 1e-5, 1e-4
_STEPS_TO_SET_A_PACE, _LOOK_AHEAD = 3, 20
# The share of the guess in a trial's result. EM would never revive what an excerpt has led it
# to set to zero, and seldom a step between states that it has made very rare.
_GUESS_SHARE, _GUESS_SHARE_OF_STEPS = 1e-3, 0.2


class Trial:
    """One guess, on a copy of the model that EM improves."""

    def __init__(self, model: "BuiltinHMM", excerpt: Excerpt, guess: dict[str, Doubles]) -> None:
        self._guess, self._data = guess, excerpt.data
        self._model = model = copy.copy(model)
        # Stages are added to the winner, as a window may cut one short.
        model.n_stages, model.training = None, "baum-welch"
        if excerpt.is_cut:
            model.params = model.params.replace("s", "")
            model._start_chain("s")
        model._assign(guess)
        model._transitions().complete(model)
        n_parameters = sum(value.size for value in guess.values())
        tol = max(_TOL_PER_FRAME * len(excerpt.data), _TOL_PER_PARAMETER * n_parameters)
        self._monitor = ConvergenceMonitor(tol, 0)
        self.merit = -np.inf

    def advance(self, n_steps: int, to_beat: float = -np.inf) -> None:
        """Go on until `n_steps` are done in all, or the gains have become small.

        Give up once the latest pace would take too long to bring the merit `to_beat`.
        """
        monitor = self._monitor
        if monitor.converged:
            return
        monitor.n_iter, stats = n_steps, None
        for stats in iterate(self._model, self._data, monitor):  # noqa: B007
            if monitor.iter >= _STEPS_TO_SET_A_PACE:
                *_, previous, latest = monitor.history
                if latest + (latest - previous) * _LOOK_AHEAD < to_beat:
                    break
        if stats is not None:
            self.merit = monitor.history[-1] - self._model._unearned_log_prob(stats)

    def parameters(self) -> dict[str, Doubles]:
        """Return the parameters reached, by letter, of those that were guessed."""
        reached = {}
        for code, guess in self._guess.items():
            value = getattr(self._model, self._model._PARAMETERS[code])
            share = _GUESS_SHARE_OF_STEPS if code == "t" else _GUESS_SHARE
            reached[code] = value + share * (guess - value)
        return reached

    def engine(self) -> Engine:
        """Return the model with `parameters`, for inference on any of the data."""
        model = copy.copy(self._model)
        model._assign(self.parameters())
        return model._engine(model._emissions())


class Guesser:
    """Turns divisions of an excerpt into states into guesses at the parameters that are `due`."""

    def __init__(
        self, model: "BuiltinHMM", excerpt: Excerpt, due: Sequence[str], rng: np.random.Generator
    ) -> None:
        self.model, self.excerpt, self.rng, self._due = model, excerpt, rng, due
        self._views = model._views(_filled(excerpt.data.frames), rng)
        self.has_mixtures = model._n_clusters() > model.n_components
        self._known = excerpt.data.labels
        self._is_ordered = "t" not in due and has_zeros(model.transmat_)

    @property
    def can_regroup(self) -> bool:
        """Whether there are states to merge and split, which only their emissions set apart."""
        return self.model.n_components > 2 and self._known is None and not self._is_ordered

    def points(self, view: int, width: int) -> Doubles:
        """Return a view of the frames, averaged over time to bring out what noise hides."""
        span = 1 + (width - 1) * self.model._FRAMES_PER_CLUE
        return uniform_filter1d(self._views[view], span, axis=0)

    def points_by_visit(self, view: int, states: Path) -> Doubles:
        """Return a view of the frames, averaged over each stay in a state."""
        visits = np.cumsum(np.diff(states, prepend=states[0]) != 0)
        sizes = np.bincount(visits)
        means = sums_by_label(self._views[view], visits, len(sizes)) / sizes[:, None]
        return np.asarray(means[visits])

    def clusterings(self, recipes: Sequence[tuple[int, int, bool]]) -> Iterator[Trial]:
        """Yield a trial for each view, width and choice of broad emissions."""
        n = self.model.n_components
        if self._is_ordered and self._known is None:
            # Equal segments suit a chain that has an order, as a left-to-right one does.
            yield self.trial((self.excerpt.progress * n).astype(np.int64), broad=True)
        for view, width, broad in recipes:
            states = cluster(self.points(view, width), n, self.rng, self._known)
            if self._known is None:
                times = self.excerpt.progress if self._is_ordered else self.excerpt.rows
                states = _in_order_of_time(states, times, n)
            yield self.trial(states, broad=broad and self._known is None)

    def neutral(self) -> Trial:
        """Return a trial that treats all states alike, for when their emissions are given."""
        frames, n = self.excerpt.data.frames, self.model.n_components
        guess = self.model._guess_emissions(
            frames, np.arange(len(frames)) % n, self.rng, broad=True
        )
        return Trial(
            self.model, self.excerpt, {code: guess[code] for code in guess.keys() & self._due}
        )

    def trial(self, states: Path, *, broad: bool = False) -> Trial:
        """Return the trial that starts from a state for each frame."""
        n = self.model.n_components
        guess = self.model._guess_emissions(self.excerpt.data.frames, states, self.rng, broad=broad)
        guess["s"] = np.full(n, 1 / n)
        if "t" in self._due:
            counts = count_steps(states, n)
            # Every step gets some room, in a measure that leaves a sticky state sticky.
            counts += (1 + 0.2 * (counts.sum(axis=1) - counts.diagonal())[:, None]) / n
            guess["t"] = counts / counts.sum(axis=1, keepdims=True)
        return Trial(self.model, self.excerpt, {code: guess[code] for code in self._due})


def count_steps(states: Path, n_states: int) -> Doubles:
    """Return how often each state follows each other."""
    counts = np.bincount(states[:-1] * n_states + states[1:], minlength=n_states**2)
    return counts.reshape(n_states, n_states).astype(np.float64)


def _filled(frames: Doubles) -> Doubles:
    """Give each missing value the one before it, lest the gaps form a cluster of their own."""
    is_seen = frames == frames
    rows = np.where(is_seen, np.arange(len(frames))[:, None], is_seen.argmax(axis=0))
    return np.take_along_axis(frames, np.maximum.accumulate(rows, axis=0), axis=0)


def _in_order_of_time(states: Path, times: np.ndarray, n_states: int) -> Path:
    """Renumber states by when they occur, which neither the seed nor the units change."""
    sizes = np.bincount(states, minlength=n_states)
    middles = np.full(n_states, np.inf)
    np.divide(np.bincount(states, times, n_states), sizes, out=middles, where=sizes > 0)
    return middles.argsort(kind="stable").argsort()[states]
