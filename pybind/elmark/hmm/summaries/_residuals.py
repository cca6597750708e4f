"""One-step-ahead normal pseudo-residuals (Zucchini, MacDonald and Langrock 2016, section 6.2).

A value on which the model puts mass gets a random share of it (Dunn and Smyth 1996), so that the
residuals of a true model are independent and standard normal for every family.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from elmark._core.arrays import Doubles, IntArray
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks, loaded
from elmark.hmm.inference._prepared import Prepared

_BLOCK_VALUES = 1 << 18


def predictions(prepared: Prepared, data: Sequences) -> tuple[Any, Doubles]:
    """Return the frames in memory, and log P(emitter at t | the frames before t)."""
    data = loaded(data) if isinstance(data, Blocks) else data
    engine, evidence = prepared.on(data)
    logs = engine.predictions(evidence)[1].astype(np.float64, copy=False)
    if len(state_of_emitter(prepared, data.frames)) < logs.shape[1]:
        ties: Any = prepared.engine.arguments[3]
        logs = np.logaddexp.reduceat(logs, np.unique(ties, True)[1], axis=1)
    return data.frames, logs - log_sum(logs)[:, None]


def state_of_emitter(prepared: Prepared, frames: Any) -> IntArray:
    """Return the user's state of each emitter. Hamilton's chain has several emitters in each."""
    ties: Any = prepared.engine.arguments[3]
    model, none = prepared.model, np.empty((0, frames.shape[1]))
    count = model.emissions.cdf(prepared.parameters, none).below.shape[1]
    return np.arange(count) if count == model.n_states else ties


def log_sum(logs: Doubles) -> Any:
    """Sum over the second axis."""
    top = np.nan_to_num(logs.max(axis=1), neginf=0)
    return np.log(np.exp(logs - top[:, None]).sum(axis=1)) + top


@np.errstate(all="ignore")
def pseudo_residuals(prepared: Prepared, data: Sequences, rng: np.random.Generator) -> Doubles:
    """Return a column for each output, with NaN where that is missing."""
    (frames, weights), emissions, blocks = predictions(prepared, data), prepared.model.emissions, []
    count = 1 + _BLOCK_VALUES // (weights.shape[1] * frames.shape[1])
    for first in range(0, max(len(frames), 1), count):
        block = np.asarray(frames[(rows := slice(first, first + count))], np.float64)
        tails = emissions.cdf(prepared.parameters, block)
        below, above = (
            log_sum(weights[rows, :, None] + tail) for tail in (tails.below, tails.above)
        )
        if tails.at is not None:
            at, shares = log_sum(weights[rows, :, None] + tails.at), rng.random(below.shape)
            below = np.logaddexp(below, at + np.log(shares))
            above = np.logaddexp(above, at + np.log1p(-shares))
        # Each tail is exact where it is the smaller.
        residuals = ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)
        blocks.append(np.where(np.isnan(emissions.outputs(block)), np.nan, residuals))
    return np.concatenate(blocks)
