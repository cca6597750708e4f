"""Finds the parameters that EM starts from.

Guesses of several kinds race on a bounded excerpt of the data: each takes a few steps of EM, and
the leaders take more. Split-and-merge moves improve the winner, which goes on to the whole data.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from elmark._blas import one_blas_thread
from elmark._engine import Engine, Path
from elmark._sequences import Sequences
from elmark.hmm import _settings
from elmark.hmm._block_engine import suited
from elmark.hmm._data import count_observed
from elmark.hmm._em import MERIT_MARGIN
from elmark.hmm._excerpt import Windows
from elmark.hmm._guesses import Guesser, Trial
from elmark.hmm._regroup import Moves
from elmark.large._rows import summed, taken

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

# The size of an excerpt, in frames and in values.
_USUAL_FRAMES, _USUAL_VALUES = 4096, 1 << 19
_FRAMES_PER_CLUSTER = 64
_MOST_VALUES = 1 << 24
# With more states than this, each step of a search would cost seconds.
_MOST_STATES_SEARCHED = 256

# Which view of the frames is clustered, the width it is averaged over, and whether to start broad.
_RECIPES = (
    (0, 1, True),
    (0, 5, False),
    (-1, 7, False),
    (0, 1, False),
    (0, 31, False),
    (-1, 3, False),
    (-1, 1, False),
)
# The heats end early once this many guesses have arrived at the best merit.
_ENOUGH_AGREE = 3
_MANY_STATES = 16
_HEAT_STEPS, _N_FINALISTS, _FINAL_STEPS = 6, 2, 30
# The view and width by which states are split, one for each failure in a row that is allowed.
# None is the whole of each visit, which shows a mixture's state where single frames do not.
_SPLITS = ((0, 1), (-1, 3), (0, None), (0, 1))
_MIXTURE_SPLITS = ((0, None), (-1, None), (0, 1))
_MOST_MOVES = 16


def initialise(model: "BuiltinHMM", data: Sequences, due: Sequence[str], *, search: bool) -> None:
    """Set the parameters whose letters are `due`; without `search`, to the first guess."""
    n_clusters = model._n_clusters()
    name = "n_components" if n_clusters == model.n_components else "n_components * n_mix"
    _settings.require_initialisable(n_clusters, name)
    # Scoring checks every value, and an error then names its position in the whole of X.
    frames = type(data)(data.frames)
    suited(Engine([1], [[1]], model._neutral_emissions(data.frames)), frames).score(frames)
    outputs = model._outputs(data.frames)
    if np.isnan(taken(outputs, 0)).all() and not count_observed(outputs):
        raise ValueError("X has only missing values")
    rng = _settings.generator(model.random_state)
    windows = Windows(data, _budget(model, data.frames.shape[1]), model._FRAMES_PER_CLUE)

    is_supervised = data.labels is not None and summed(np.min, min, [data.labels]) >= 0
    is_open = model._KEY in due and n_clusters > 1 and not is_supervised
    winner = None
    with one_blas_thread():
        if search and is_open and model.n_iter and model.n_components <= _MOST_STATES_SEARCHED:
            try:
                winner = _search(model, windows, due, rng)
            except ValueError:
                # Labels may rule out every path. The fit then says where in X, not in an excerpt.
                if data.labels is None:
                    raise
        if winner is None:
            guesser = Guesser(model, windows.excerpt(windows.spread(rng)), due, rng)
            winner = next(guesser.clusterings(_RECIPES)) if model._KEY in due else guesser.neutral()
    start = winner.parameters()
    model._start_chain(due, start.pop("t", None))
    start.pop("s", None)
    model._assign(start)
    model._transitions().complete(model)


def _budget(model: "BuiltinHMM", width: int) -> int:
    """Return the number of frames in an excerpt."""
    n_clusters = model._n_clusters()
    wanted = max(min(_USUAL_FRAMES, _USUAL_VALUES // width), _FRAMES_PER_CLUSTER * n_clusters)
    affordable = max(_MOST_VALUES // (width + n_clusters), 2 * n_clusters)
    return min(wanted * model._FRAMES_PER_CLUE, affordable)


def _search(
    model: "BuiltinHMM", windows: Windows, due: Sequence[str], rng: np.random.Generator
) -> Trial:
    """Race on an excerpt, and widen it if the winner shows that it has missed a regime."""
    chosen = windows.spread(rng)
    winner = _race(Guesser(model, windows.excerpt(chosen), due, rng))
    if len(chosen) == len(windows.lengths):
        return winner
    whole = windows.all()
    scores = suited(winner.engine(), whole).score_sequences(whole)
    missed = windows.unlike(chosen, scores)
    if not len(missed):
        return winner
    guesser = Guesser(model, windows.excerpt(np.union1d(chosen, missed)), due, rng)
    rival = _race(guesser, guesser.trial(winner.engine().viterbi(guesser.excerpt.data)[1]))
    gain = suited(rival.engine(), whole).score(whole) - scores.sum()
    return rival if gain > MERIT_MARGIN else winner


def _race(guesser: Guesser, *seeded: Trial) -> Trial:
    model = guesser.model
    field, best, margin = [], -math.inf, model._merit_margin()
    # With many states every guess has flaws, and time is better spent on mending one.
    is_large = model.n_components >= _MANY_STATES * model._FRAMES_PER_CLUE and guesser.can_regroup
    recipes = _RECIPES[:_ENOUGH_AGREE] if is_large else _RECIPES
    for trial in itertools.chain(seeded, guesser.clusterings(recipes)):
        trial.advance(_HEAT_STEPS, best - margin)
        field.append(trial)
        best = max(best, trial.merit)
        if sum(trial.merit >= best - margin for trial in field) >= _ENOUGH_AGREE:
            break
    # Where frames are weak clues, a few steps say less of which guess will end best.
    field = _leaders(field, _N_FINALISTS + (model._FRAMES_PER_CLUE > 1), margin)
    for trial in field:
        trial.advance(_FINAL_STEPS, best - margin)
    winner = _leaders(field, 1, margin)[0]
    return _mended(guesser, winner)


def _leaders(field: list[Trial], count: int, margin: float) -> list[Trial]:
    """Return the best trials, in their order of entry, which also breaks near ties."""
    behind = list(field)
    for _ in range(count):
        best = max(trial.merit for trial in behind)
        behind.remove(next(trial for trial in behind if trial.merit >= best - margin))
    return [trial for trial in field if trial not in behind]


def _mended(guesser: Guesser, winner: Trial) -> Trial:
    """Return the trial at which changes to the winner's path stop helping."""
    # Less than a nat is the same optimum, a little further converged.
    margin = max(1, guesser.model._merit_margin())
    for _ in range(_MOST_MOVES):
        for states in _proposals(guesser, winner):
            rival = guesser.trial(states)
            rival.advance(_FINAL_STEPS, winner.merit + margin)
            if rival.merit > winner.merit + margin:
                winner = rival
                break
        else:
            break
    return winner


def _proposals(guesser: Guesser, winner: Trial) -> Iterator[Path]:
    path = winner.engine().viterbi(guesser.excerpt.data)[1]
    if guesser.has_mixtures:
        yield path  # Mixtures are guessed better now that no stray frames are among their own.
    if guesser.can_regroup:
        moves = Moves(guesser, path)
        splits = _MIXTURE_SPLITS if guesser.has_mixtures else _SPLITS
        for n_failures, (view, width) in enumerate(splits):
            points = guesser.points(view, width) if width else guesser.points_by_visit(view, path)
            states = moves.best(points, several=not n_failures, skip=n_failures // 3)
            if states is not None:
                yield states
            elif n_failures:
                return
