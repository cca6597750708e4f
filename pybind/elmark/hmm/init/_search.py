"""The search for a good start, on a bounded subsample of the data."""

from collections.abc import Set
from dataclasses import replace

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.blas import one_blas_thread
from elmark._core.errors import rows_numbered
from elmark._core.sequences import Sequences
from elmark._data.frames import count_observed
from elmark._data.rows import summed
from elmark.distributions._part import Parameters, take
from elmark.hmm._model import Model
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.init._candidates import Candidates
from elmark.hmm.init._halving import best_of
from elmark.hmm.init._subsample import Windows
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._start import Start

# The size of a subsample, in frames and in values.
_USUAL_FRAMES, _USUAL_VALUES = 4096, 1 << 19
# With many clusters it is the data over this number, within a range of frames for each.
_LEAST_SAVING, _FRAMES_PER_CLUSTER = 3, (128, 256)
_MOST_VALUES = 1 << 24
# With more states than this, each step of a search would cost seconds.
_MOST_STATES_SEARCHED = 256
# EM would never revive what a subsample has led it to set to zero.
_SHARE_OF_CANDIDATE = 1e-3


def initialise(
    model: Model,
    given: Parameters,
    due: Set[str],
    data: Sequences,
    rng: np.random.Generator,
    *,
    search: bool = True,
    restart: int = 0,
) -> Parameters:
    """Return the parameters that are `due`, where `given` has the chain and all the others.

    Without `search` they come from one clustering. Later restarts try other candidates.
    """
    # Stages are added to the winner, as a window may cut one short.
    plain = replace(model, transitions=model.transitions.unstaged)
    windows = Windows(data, _budget(model, data), model.emissions.frames_per_clue)
    subsample = windows.subsample(windows.spread(rng))
    with rows_numbered(subsample.rows):
        _require_valid(model, subsample.data.frames)
    outputs = model.emissions.outputs
    if np.isnan(outputs(subsample.data.frames)).all() and not count_observed(outputs(data.frames)):
        raise ValueError("X has only missing values")
    is_supervised = data.labels is not None and summed(np.min, min, [data.labels]) >= 0
    is_key_due = next(iter(model.emissions.constraints)) in due
    is_open = is_key_due and not is_supervised
    is_open &= (
        model.emissions.n_clusters(model.n_states) > 1 and model.n_states <= _MOST_STATES_SEARCHED
    )
    with one_blas_thread():
        candidates = Candidates(plain, given, due, subsample, rng)
        if search and is_open:
            batch = candidates.several(diverse=restart > 0)
            index, found = best_of(plain, batch, subsample)
            first = take(batch, index)
            found = {k: found[k] + _SHARE_OF_CANDIDATE * (first[k] - found[k]) for k in due}
        else:
            found = take(candidates.one(), 0)
    if "transmat" in due and is_key_due:
        found |= model.transitions.from_unstaged(found)
    return {name: found[name] for name in due}


def _require_valid(model: Model, frames: Doubles) -> None:
    """Have the core check the frames, by scoring them under one state that accepts all."""
    emissions = model.emissions
    neutral = emissions.neutral(frames[:0], 1)
    one_state = Model(1, Start(), Transitions(), emissions, np.dtype(np.float64))
    chain = {"startprob": np.ones(1), "transmat": np.ones((1, 1))}
    Prepared(one_state, neutral | chain).score(Sequences(frames))


def _budget(model: Model, data: Sequences) -> int:
    """Return the number of frames in a subsample."""
    emissions, (n_frames, width) = model.emissions, data.frames.shape
    n_clusters, (fewest, most) = emissions.n_clusters(model.n_states), _FRAMES_PER_CLUSTER
    wanted = max(
        min(_USUAL_FRAMES, _USUAL_VALUES // width),
        min(max(n_frames // _LEAST_SAVING, fewest * n_clusters), most * n_clusters),
    )
    affordable = max(_MOST_VALUES // (width + n_clusters), 2 * n_clusters)
    return int(min(wanted * emissions.frames_per_clue, affordable))
