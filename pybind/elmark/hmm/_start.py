"""Finds the parameters that EM starts from.

Guesses of several kinds race on a bounded excerpt of the data: each takes a few steps of EM, and
the leaders take more. Split-and-merge moves improve the winner, which goes on to the whole data.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from elmark._engine import Engine
from elmark._sequences import Sequences
from elmark.hmm import _settings
from elmark.hmm._blas import one_blas_thread
from elmark.hmm._em import MERIT_MARGIN
from elmark.hmm._excerpt import Windows
from elmark.hmm._guesses import Guesser, Trial
from elmark.hmm._regroup import Moves

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

_LEAST_FRAMES = 4096
_FRAMES_PER_CLUSTER = 64
_MOST_VALUES = 1 << 24
# With more states than this, each step of a search would cost seconds.
_MOST_STATES_SEARCHED = 256

# Which view of the frames is clustered, the width it is averaged over, and whether to start broad.
_RECIPES = (
    (0, 1, True),
    (0, 5, False),
    (-1, 9, False),
    (0, 1, False),
    (0, 31, False),
    (-1, 3, False),
    (-1, 1, False),
)
_ENOUGH_AGREE = 3
_HEAT_STEPS, _N_FINALISTS, _FINAL_STEPS = 6, 2, 30
# The view and width by which states are split, one for each failure in a row that is allowed.
_SPLITS = ((0, 1), (-1, 3), (0, 5), (0, 1))
_MOST_MOVES = 16


def initialise(model: "BuiltinHMM", data: Sequences, due: Sequence[str], *, search: bool) -> None:
    """Set the parameters whose letters are `due`; without `search`, to the first guess."""
    # Scoring checks every value, and an error then names its position in the whole of X.
    Engine([1], [[1]], model._neutral_emissions(data.frames)).score(Sequences(data.frames))
    rng, n_clusters = _settings.generator(model.random_state), model._n_clusters()
    budget = max(_LEAST_FRAMES, _FRAMES_PER_CLUSTER * n_clusters) * model._FRAMES_PER_CLUE
    budget = min(budget, max(_MOST_VALUES // (data.frames.shape[1] + n_clusters), 2 * n_clusters))
    windows = Windows(data, budget, model._FRAMES_PER_CLUE)

    is_supervised = data.labels is not None and data.labels.min() >= 0
    is_open = model._KEY in due and n_clusters > 1 and not is_supervised
    with one_blas_thread():
        if search and is_open and model.n_iter and model.n_components <= _MOST_STATES_SEARCHED:
            winner = _search(model, windows, due, rng)
        else:
            guesser = Guesser(model, windows.excerpt(windows.spread(rng)), due, rng)
            winner = next(guesser.clusterings(_RECIPES))
    start = winner.parameters()
    model._start_chain(due, start.pop("t", None))
    start.pop("s", None)
    model._assign(start)


def _search(
    model: "BuiltinHMM", windows: Windows, due: Sequence[str], rng: np.random.Generator
) -> Trial:
    """Race on an excerpt, and again if the winner shows that it has missed a regime."""
    chosen = windows.spread(rng)
    winner = _race(Guesser(model, windows.excerpt(chosen), due, rng))
    if len(chosen) == len(windows.lengths):
        return winner
    scores = winner.scores(windows.all())
    missed = windows.unlike(chosen, scores)
    if not len(missed):
        return winner
    rival = _race(Guesser(model, windows.excerpt(np.union1d(chosen, missed)), due, rng))
    return rival if rival.scores(windows.all()).sum() > scores.sum() + MERIT_MARGIN else winner


def _race(guesser: Guesser) -> Trial:
    field, margin = [], guesser.model._merit_margin()
    for trial in guesser.clusterings(_RECIPES):
        trial.advance(_HEAT_STEPS)
        field.append(trial)
        best = max(trial.merit for trial in field)
        if sum(trial.merit >= best - margin for trial in field) >= _ENOUGH_AGREE:
            break
    field = _leaders(field, _N_FINALISTS, margin)
    for trial in field:
        trial.advance(_FINAL_STEPS)
    winner = _leaders(field, 1, margin)[0]
    can_regroup = guesser.states_are_alike and guesser.model.n_components > 2
    return _regrouped(guesser, winner) if can_regroup else winner


def _leaders(field: list[Trial], count: int, margin: float) -> list[Trial]:
    """Return the best trials, in their order of entry, which also breaks near ties."""
    behind = list(field)
    for _ in range(count):
        best = max(trial.merit for trial in behind)
        behind.remove(next(trial for trial in behind if trial.merit >= best - margin))
    return [trial for trial in field if trial not in behind]


def _regrouped(guesser: Guesser, winner: Trial) -> Trial:
    """Return the trial at which split-and-merge moves stop helping."""
    # Less than a nat is the same optimum, a little further converged.
    margin = max(1, guesser.model._merit_margin())
    for _ in range(_MOST_MOVES):
        moves = Moves(guesser, winner.path())
        for n_failures, recipe in enumerate(_SPLITS):
            points = guesser.points(*recipe)
            states = moves.best(points, several=not n_failures, skip=n_failures // 3)
            if states is None and n_failures:
                return winner
            if states is not None and _reaches(
                rival := guesser.trial(states), winner.merit + margin
            ):
                winner = rival
                break
        else:
            break
    return winner


def _reaches(trial: Trial, merit: float) -> bool:
    trial.advance(_HEAT_STEPS)
    if trial.may_reach(merit, _FINAL_STEPS):
        trial.advance(_FINAL_STEPS)
    return trial.merit > merit
