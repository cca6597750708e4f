"""Split-and-merge moves, which take EM out of its commonest poor optimum.

There, two states share one regime while another covers two. No small step mends that, so the
first two are merged and the freed state takes half of the third.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.engine import Engine
from elmark._core.sequences import Sequences
from elmark.hmm._cluster import count_steps, group_moments, subdivide
from elmark.hmm._guesses import Guesser
from elmark.hmm._model import CHAIN
from elmark.hmm._trial import Trial

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

# The view and span by which states are split, and whether into Gaussians. None is the whole of each
# visit, which shows a mixture's state where single frames do not.
_SPLITS = ((0, None, False), (0, 1, False), (0, 1, True), (1, 3, False))
_MIXTURE_SPLITS = _SPLITS[:2]
# Estimates come from one path, and are as rough as that is uncertain. A move may be expected to
# lose so many nats for each frame, and so many times the path's surprise.
_LEAST_ALLOWANCE, _SURPRISES_ALLOWED = 0.05, 2
_PARTNERS = 3
_BLOCK_FRAMES = 4096


class Moves:
    """The ways to regroup a path, ranked by their estimated gain in log-likelihood."""

    def __init__(self, guesser: Guesser, states: IntArray) -> None:
        n = guesser.model.n_components
        self._guesser, self._states = guesser, states
        self._sizes = np.bincount(states, minlength=n)
        self._frames = guesser.excerpt.data.frames
        fits = _fits(guesser.fitted(states, n), self._frames, states)
        self._own = np.diagonal(fits)
        # The loss of a merge; exact for two normal distributions of the same variance.
        handed_over = np.maximum(self._own[:, None] - fits, 1e-9)
        losses = handed_over * handed_over.T / (handed_over + handed_over.T)
        if guesser.has_mixtures:
            # With Gaussians to spare, a mixture holds both states and only has to choose.
            losses = np.minimum(losses, -_log_prob_of_choices(self._sizes[:, None], self._sizes))
        np.fill_diagonal(losses, np.inf)
        first = np.arange(n)[:, None]
        second = losses.argsort(axis=1, kind="stable")[:, : min(_PARTNERS, n - 1)]
        steps = count_steps(states, n)
        self._losses = np.full((n, n), np.inf)
        pairs = np.minimum(first, second), np.maximum(first, second)
        self._losses[pairs] = losses[pairs] + _gain_of_chain(steps, *pairs)

    def best(self, halves: IntArray, allowance: float) -> IntArray | None:
        """Return the path after the best move, and every other that is expected to gain.

        `halves` is twice the state of each frame, or one more. Return None if the first move is
        expected to lose more than `allowance` for each frame that it merges.
        """
        n, gains = len(self._sizes), self._gains(halves)
        states, losses, n_made = self._states.copy(), self._losses.copy(), 0
        while True:
            kept, freed = divmod(losses.argmin(), n)
            others = gains.copy()
            others[[kept, freed]] = -np.inf
            divided = others.argmax()
            slack = 0 if n_made else allowance * (self._sizes[kept] + self._sizes[freed])
            if not others[divided] + slack > losses[kept, freed]:
                return states if n_made else None
            states[self._states == freed] = kept
            states[halves == 2 * divided + 1] = freed
            moved = [kept, freed, divided]
            gains[moved], losses[moved], losses[:, moved] = -np.inf, np.inf, np.inf
            n_made += 1

    def _gains(self, halves: IntArray) -> Doubles:
        """Return the better of two bounds: by the path of the halves, and by their mixture."""
        n = len(self._sizes)
        sizes = np.bincount(halves, minlength=2 * n) + 0.5
        log_weights = np.log(sizes / (self._sizes.repeat(2) + 1))
        sums = np.zeros((n, 2))
        for logs, own in _log_likelihoods(
            self._guesser.fitted(halves, 2 * n), self._frames, halves
        ):
            rows = np.arange(len(own))
            chosen, other = logs[rows, own], logs[rows, own ^ 1]
            mixed = np.logaddexp(chosen + log_weights[own], other + log_weights[own ^ 1])
            sums += group_moments(np.column_stack([chosen, mixed]), own // 2, n).sums
        first = np.arange(0, 2 * n, 2)
        sums[:, 0] += _gain_of_chain(count_steps(halves, 2 * n), first, first + 1)
        return np.asarray(sums.max(axis=1) - self._own)


def regrouped(guesser: Guesser, trial: Trial) -> Iterator[Trial]:
    """Yield trials in which states are merged and split, for each way to split that promises."""
    if not guesser.can_regroup:
        return
    log_prob, path = trial.best_path()
    moves = Moves(guesser, path)
    allowance = _LEAST_ALLOWANCE + _SURPRISES_ALLOWED * max(trial.merit - log_prob, 0) / len(path)
    for view, span, shaped in _MIXTURE_SPLITS if guesser.has_mixtures else _SPLITS:
        points = guesser.points(view, span) if span else guesser.points_by_visit(view, path)
        halves = subdivide(points, path, 2, guesser.rng, shaped=shaped)
        if (states := moves.best(halves, allowance)) is not None:
            yield guesser.trial(states)


def remixed(guesser: Guesser, trial: Trial) -> Iterator[Trial]:
    """Yield a trial with new mixtures for those states whose frames they fit better, if any.

    They are guessed better now that fewer stray frames are among a state's own.
    """
    if not guesser.has_mixtures:
        return
    states = trial.best_path()[1]
    if guesser.model._has_correlations():
        # Clusters know nothing of those, so only EM can tell whether they are better.
        yield guesser.trial(states)
        return
    frames, n = guesser.excerpt.data.frames, guesser.model.n_components
    fresh = guesser.fitted(states, n)
    new, old = (_fits(model, frames, states).diagonal() for model in (fresh, trial.model))
    if not (is_better := new > old + 1).any():
        return
    guess = trial.parameters()
    for code in guess.keys() - CHAIN:
        guess[code][is_better] = getattr(fresh, fresh._PARAMETERS[code])[is_better]
    yield guesser.trial_of(guess)


def _fits(model: "BuiltinHMM", frames: Doubles, states: IntArray) -> Doubles:
    """Return the log-likelihood of the frames of state i under the emissions of state j."""
    blocks, n = _log_likelihoods(model, frames, states), model.n_components
    return np.asarray(sum(group_moments(logs, own, n).sums for logs, own in blocks))


def _log_likelihoods(
    model: "BuiltinHMM", frames: Doubles, states: IntArray
) -> Iterator[tuple[Reals, IntArray]]:
    """Yield those of the frames in each state, and their own `states`, block by block."""
    uniform = np.full((model.n_components,) * 2, 1 / model.n_components)
    engine = Engine(uniform[0], uniform, model._emissions())
    for start in range(0, len(frames), _BLOCK_FRAMES):
        rows = slice(start, start + _BLOCK_FRAMES)
        yield engine.log_likelihoods(Sequences(frames[rows])), states[rows]


def _gain_of_chain(steps: Doubles, first: IntArray, second: IntArray) -> Doubles:
    """Return how much likelier a path is with each pair of states apart than as one.

    It must say which of the two comes next, but each has its own steps to other states.
    """
    arriving = _log_prob_of_choices(steps.T[first], steps.T[second]).sum(axis=-1)
    leaving = _log_prob_of_choices(steps[first], steps[second]).sum(axis=-1)
    sizes = steps.sum(axis=1)
    gain = arriving + leaving - _log_prob_of_choices(sizes[first], sizes[second])
    # Steps between the two are in both sums, but as one state they are a single count.
    inner = np.array([[steps[a, b] for b in (first, second)] for a in (first, second)])
    gain -= _log_prob_of_choices(*inner).sum(axis=0)
    return np.asarray(gain + _log_prob_of_choices(*inner.sum(axis=1)))


def _log_prob_of_choices(first: np.ndarray, second: np.ndarray) -> Doubles:
    """Return the log probability of a series of choices between two things, from their counts."""
    both = first + second
    return np.asarray(xlogy(first, first) + xlogy(second, second) - xlogy(both, both))
