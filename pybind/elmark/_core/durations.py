"""The distributions of a semi-Markov chain's durations, for one model or a batch."""

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.native import check, double_pointer, lib
from elmark._core.parameters import Durations

MAX_DURATION: int = lib.ELMARK_MAX_DURATION


def _arguments(durations: Durations) -> tuple[object, ...]:
    values = doubles(durations.parameters, "the durations")
    n_rows = values.size // values.shape[-1]
    return durations.kind, durations.max_duration, n_rows, double_pointer(values)


def log_probabilities(durations: Durations, count: int) -> tuple[Doubles, Doubles]:
    """Return log P(duration = d) and log P(duration >= d) of each state, for d up to `count`."""
    ends, lasts = np.empty((2, *durations.parameters.shape[:-1], count))
    outputs = double_pointer(ends), double_pointer(lasts)
    check(lib.elmark_duration_probabilities(*_arguments(durations), count, *outputs))
    return ends, lasts


def estimate(durations: Durations, counts: Doubles) -> Doubles:
    """Return the M-step's parameters, from `Counts.durations`."""
    assert counts.shape[:-1] == (*durations.parameters.shape[:-1], 2)
    result, seen = np.empty(durations.parameters.shape), doubles(counts, "counts")
    arrays = double_pointer(seen), seen.shape[-1], double_pointer(result)
    check(lib.elmark_estimate_durations(*_arguments(durations), *arrays))
    return result
