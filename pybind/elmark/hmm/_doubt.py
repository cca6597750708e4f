"""Tests whether a model's states account for all the persistence in the frames.

Given states that are drawn from the posterior of the right model, frames are independent. A state
that covers two lasting regimes leaves residuals that resemble those before them.
"""

import math

import numpy as np

from elmark._core.arrays import IntArray
from elmark._core.native import check, lib, pointer
from elmark.hmm._cluster import Points

# The test is blind to regimes that pass quickly, and a state that holds such passes quickly too.
_LEAST_STAY = 0.7
_SPANS = (1, 8, 64)


def are_lasting(states: IntArray, n_states: int) -> bool:
    """Tell whether every state occurs, and mostly follows itself."""
    stays = np.bincount(states[1:], states[1:] == states[:-1], n_states)
    return bool((stays > _LEAST_STAY * np.bincount(states, minlength=n_states)).all())


def leave_only_noise(points: Points, states: IntArray, n_states: int) -> bool:
    """Tell whether no state's residuals go with the latest few more than chance explains."""
    errors = np.empty((n_states, len(_SPANS)))
    groups, spans = (pointer(states), n_states), (_SPANS, len(_SPANS))
    check(
        lib.elmark_residual_persistence(
            pointer(points), *points.shape, *groups, *spans, pointer(errors)
        )
    )
    limit = 1 + math.sqrt(2 * math.log(errors.size))
    return bool(errors.max() < limit and errors[:, 0].min() > -limit)
