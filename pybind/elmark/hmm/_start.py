"""Finds the parameters that EM starts from, on a bounded excerpt of the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark._core.engine import Engine
from elmark._core.sequences import Sequences
from elmark._data.frames import count_observed
from elmark._data.rows import summed, taken
from elmark.hmm import _settings
from elmark.hmm._block_engine import suited
from elmark.hmm._em import MERIT_MARGIN
from elmark.hmm._excerpt import Windows
from elmark.hmm._guesses import Guesser
from elmark.hmm._search import best_trial
from elmark.hmm._trial import Trial
from elmark.hmm._views import Approach

if TYPE_CHECKING:
    from elmark.hmm._builtin import BuiltinHMM

# The size of an excerpt, in frames and in values.
_USUAL_FRAMES, _USUAL_VALUES = 4096, 1 << 19
# With many clusters it is the data over this number, within a range of frames for each.
_LEAST_SAVING, _FRAMES_PER_CLUSTER = 3, (128, 256)
_MOST_VALUES = 1 << 24
# With more states than this, each step of a search would cost seconds.
_MOST_STATES_SEARCHED = 256
# The guess that does least harm where it cannot be tried out.
_SAFE = (Approach(0, broad=True),)


def initialise(model: "BuiltinHMM", data: Sequences, due: Sequence[str], *, search: bool) -> None:
    """Set the parameters whose letters are `due`; without `search`, to one guess."""
    n_clusters = model._n_clusters()
    name = "n_components" if n_clusters == model.n_components else "n_components * n_mix"
    _settings.require_initialisable(n_clusters, name)
    # Scoring checks every value, and an error then names its position in the whole of X.
    frames, neutral = type(data)(data.frames), model._neutral_emissions(data.frames)
    suited(Engine(np.ones(1), np.ones((1, 1)), neutral), frames).score(frames)
    outputs = model._outputs(data.frames)
    if np.isnan(taken(outputs, 0)).all() and not count_observed(outputs):
        raise ValueError("X has only missing values")
    rng = _settings.generator(model.random_state)
    budget = _budget(model, len(data), data.frames.shape[1], np.asarray(neutral.means).size)
    windows = Windows(data, budget, model._FRAMES_PER_CLUE)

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
            winner = next(guesser.clusterings(_SAFE)) if model._KEY in due else guesser.neutral()
    start = winner.parameters()
    model._start_chain(due, start.pop("t", None))
    start.pop("s", None)
    model._assign(start)
    model._transitions().complete(model)


def _budget(model: "BuiltinHMM", n_frames: int, width: int, n_means: int) -> int:
    """Return the number of frames in an excerpt, if each cluster has `n_means` to estimate."""
    n_clusters, (fewest, most) = model._n_clusters(), _FRAMES_PER_CLUSTER
    wanted = max(
        min(_USUAL_FRAMES, _USUAL_VALUES // width),
        min(max(n_frames // _LEAST_SAVING, fewest * n_clusters), most * n_clusters),
        n_clusters * n_means // width,
    )
    affordable = max(_MOST_VALUES // (width + n_clusters), 2 * n_clusters)
    return min(wanted * model._FRAMES_PER_CLUE, affordable)


def _search(
    model: "BuiltinHMM", windows: Windows, due: Sequence[str], rng: np.random.Generator
) -> Trial:
    """Search on an excerpt, and widen it if the winner shows that it has missed a regime."""
    chosen = windows.spread(rng)
    winner = best_trial(Guesser(model, windows.excerpt(chosen), due, rng))
    if len(chosen) == len(windows.lengths):
        return winner
    whole = windows.all()
    scores = suited(winner.engine(), whole).score_sequences(whole)
    missed = windows.unlike(chosen, scores)
    if not len(missed):
        return winner
    guesser = Guesser(model, windows.excerpt(np.union1d(chosen, missed)), due, rng)
    rival = best_trial(guesser, guesser.trial(winner.engine().viterbi(guesser.excerpt.data)[1]))
    gain = suited(rival.engine(), whole).score(whole) - scores.sum()
    return rival if gain > MERIT_MARGIN else winner
