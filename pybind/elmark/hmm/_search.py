"""The search for a good optimum on one excerpt.

A first guess that leaves no doubt is taken. Otherwise more guesses race, and split-and-merge moves
mend the winner, for as long as the size of the fit warrants.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from elmark._core.arrays import IntArray
from elmark.hmm._doubt import are_lasting, leave_only_noise
from elmark.hmm._guesses import Guesser
from elmark.hmm._regroup import regrouped, remixed
from elmark.hmm._trial import Trial

# The heats end early once this many guesses have arrived at the best merit.
_ENOUGH_AGREE = 3
_HEAT_STEPS, _N_FINALISTS = 7, 2
_MOST_MOVES = 16
# Patience is counted in steps of EM on the excerpt.
_STEPS_PER_GUESS, _LEAST_PATIENCE = 4, 12
# Work is counted in products of two numbers: that of a step which costs less than the Python around
# a guess, and that of a search which nobody notices.
_SMALL_STEP, _SMALL_SEARCH = 1e6, 2e8


def best_trial(guesser: Guesser, *seeded: Trial) -> Trial:
    """Return the best trial found, which may be one of those `seeded`."""
    if (sketcher := guesser.sketcher()) is None:
        return _search(guesser, chain(seeded, guesser.clusterings()))[0]
    sketch, sure_path = _search(sketcher, sketcher.clusterings())
    path = sketch.drawn_path(sketcher.rng) if sure_path is None else sure_path
    first, is_small = guesser.trial(guesser.in_order(path)), _step_work(guesser) < _SMALL_STEP
    is_final = is_small and guesser.excerpt.is_whole and not guesser.model._has_correlations()
    if is_final and sure_path is not None:
        return first
    guess = first.parameters()
    first.advance()
    patience = _patience(guesser, first)
    # A few frames may be too few to show which cells go together, but enough to cluster.
    n_clusterings = _ENOUGH_AGREE if is_small and sure_path is None else 0
    others = chain(seeded, islice(guesser.clusterings(), n_clusterings))
    moves = _all_moves if sure_path is None else remixed
    winner = _mended(guesser, _race(guesser, first, others, patience), moves, patience)
    # A doubt that has come to nothing leaves no trace in the fit.
    return guesser.trial_of(guess) if is_final and winner is first else winner


def _search(guesser: Guesser, guesses: Iterator[Trial]) -> tuple[Trial, IntArray | None]:
    """Return the best trial, and states that were drawn from it if they leave no doubt."""
    winner = first = next(guesses)
    first.advance()
    if (path := _sure_path(guesser, first)) is not None:
        return first, path
    patience = _patience(guesser, first)
    # With many states every guess has flaws, and time is better spent on mending one.
    if not first.holds_steps:
        winner = _race(guesser, first, guesses, patience)
    if winner is not first and (path := _sure_path(guesser, winner)) is not None:
        return winner, path
    mended = _mended(guesser, winner, _all_moves, patience)
    return mended, None if mended is winner else _sure_path(guesser, mended)


def _sure_path(guesser: Guesser, trial: Trial) -> IntArray | None:
    n, views = guesser.model.n_components, range(1 if guesser.model._FRAMES_ARE_SYMBOLS else 2)
    path = trial.drawn_path(guesser.rng)
    is_sure = are_lasting(path, n) and all(
        leave_only_noise(guesser.points(view), path, n) for view in views
    )
    return path if is_sure else None


def _step_work(guesser: Guesser) -> int:
    (n_frames, width), model = guesser.excerpt.data.frames.shape, guesser.model
    return int(n_frames * (model.n_components**2 + model._n_clusters() * (width + 16)))


def _patience(guesser: Guesser, first: Trial) -> float:
    """Return how long to go on in vain: while it is cheap, or costs less than EM on all data."""
    whole_fit = first.n_steps / guesser.excerpt.share
    # A few frames, or weak ones, do not tell one optimum from another.
    worthwhile = len(guesser.excerpt.data) / guesser.model._FRAMES_PER_CLUE**2
    return _LEAST_PATIENCE + min(_SMALL_SEARCH / _step_work(guesser) + whole_fit, worthwhile)


def _race(guesser: Guesser, first: Trial, others: Iterable[Trial], patience: float) -> Trial:
    """Give the others a few steps each, and their leaders more."""
    field, best, margin = [first], first.merit, guesser.model._merit_margin()
    for trial in others:
        trial.advance(_HEAT_STEPS, best - margin)
        field.append(trial)
        best = max(best, trial.merit)
        patience -= _STEPS_PER_GUESS + trial.n_steps
        if patience < 0 or sum(trial.merit >= best - margin for trial in field) >= _ENOUGH_AGREE:
            break
    finalists = _leaders(field[1:], _N_FINALISTS, margin)
    for trial in finalists:
        trial.advance(to_beat=best - margin)
        best = max(best, trial.merit)
    return _leaders([first, *finalists], 1, margin)[0]


def _leaders(field: list[Trial], count: int, margin: float) -> list[Trial]:
    """Return the best trials, in their order of entry, which also breaks near ties."""
    behind = list(field)
    for _ in range(min(count, len(field))):
        best = max(trial.merit for trial in behind)
        behind.remove(next(trial for trial in behind if trial.merit >= best - margin))
    return [trial for trial in field if trial not in behind]


def _all_moves(guesser: Guesser, winner: Trial) -> Iterator[Trial]:
    return chain(remixed(guesser, winner), regrouped(guesser, winner))


def _mended(
    guesser: Guesser,
    winner: Trial,
    moves: Callable[[Guesser, Trial], Iterator[Trial]],
    patience: float,
) -> Trial:
    """Return the trial at which `moves` stop helping."""
    # Less than a nat is the same optimum, a little further converged.
    margin = max(1, guesser.model._merit_margin())
    noise = math.sqrt(winner.model._size() / 2)  # in what so many parameters gain by chance
    for _ in range(_MOST_MOVES):
        for rival in moves(guesser, winner):
            rival.advance(to_beat=winner.merit + margin)
            gain = rival.merit - winner.merit
            patience -= 0 if gain > noise else _STEPS_PER_GUESS + rival.n_steps
            winner = rival if gain > margin else winner
            if patience < 0:
                return winner
            if gain > margin:
                break
        else:
            break
    return winner
