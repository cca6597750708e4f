"""An order of states that depends on the fitted model alone, and not on the way to it."""

from typing import Any

import numpy as np

from elmark._core.arrays import IntArray
from elmark._core.sequences import Sequences
from elmark.distributions._part import Parameters
from elmark.hmm._model import Model

_N_ROWS = 64
_TIE = 1e-3  # of a probability: above what two runs of EM differ by


@np.errstate(all="ignore")
def low_to_high(model: Model, parameters: Parameters, data: Sequences) -> IntArray:
    """Return the states by how often a draw from each would exceed an observed value.

    That is free of units and serves any family. Later outputs break the ties of the first.
    """
    try:
        keys = _exceedances(model, parameters, data)
    except NotImplementedError:  # a family without a distribution function
        each = (parameters[name] for name in model.emissions.constraints)
        keys = np.hstack([v.reshape(len(v), -1) for v in each if len(v) == model.n_states])
        keys = keys / np.ptp(keys, axis=0)
    ordered = np.sort(keys, axis=0)
    is_step = np.diff(ordered, axis=0) > _TIE
    ranks = (is_step & (keys[:, None] >= ordered[1:])).sum(axis=1)
    return np.lexsort([*keys.T[::-1], *ranks.T[::-1]])


def _exceedances(model: Model, parameters: Parameters, data: Sequences) -> Any:
    frames = np.asarray(data.frames[:: -(-len(data) // _N_ROWS)], np.float64)
    tails = model.emissions.cdf(parameters, frames)
    is_seen = ~np.isnan(model.emissions.outputs(frames))[:, None]
    chances = np.exp(tails.above) + (0 if tails.at is None else np.exp(tails.at) / 2)
    by_emitter = np.where(is_seen, chances, 0).mean(axis=0)
    # The emitters of one state are consecutive.
    return by_emitter.reshape(model.n_states, -1, by_emitter.shape[1]).mean(axis=1)
