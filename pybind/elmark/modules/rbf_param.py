"""Radial neurons that suit some data."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from elmark._data import hdf5
from elmark._data.rows import real_rows, taken
from elmark.elm import _checks
from elmark.elm._checks import Array

_PAIRS_PER_NEURON = 10


def rbf_param(data: Any, k: int, kind: str = "sqeuclidean") -> tuple[Array, Array]:
    """Return `W` and `B` for `k` radial neurons: random samples, and typical distances.

    `data` is a matrix or an HDF5 file. Distances are in the 1-norm if `kind` has "l1" in it, in the
    maximum norm if it has "inf", and else squared. ``np.random.seed`` governs the draws.
    """
    k = _checks.as_count(k, "k")
    with ExitStack() as files:
        rows = real_rows(
            files.enter_context(hdf5.opened(data)) if hdf5.is_path(data) else data, "data"
        )
        if rows.ndim != 2 or len(rows) < 2:
            raise ValueError(
                f"data must be a matrix of two samples or more, not of shape {rows.shape}"
            )
        first = np.random.randint(len(rows), size=_PAIRS_PER_NEURON * k)
        second = (first + np.random.randint(1, len(rows), size=len(first))) % len(rows)
        ends = np.asarray(taken(rows, np.stack([first, second])), np.float64)
    order = 1 if "l1" in kind else np.inf if "inf" in kind else 2
    distances = np.linalg.norm(ends[0] - ends[1], order, axis=1) ** (2 if order == 2 else 1)
    mean, spread = distances.mean(), distances.std()
    if not mean > 0:
        raise ValueError("data must have finite samples that differ")
    # The lower end is open, so that every width is positive.
    return ends[0, :k].T, mean + spread - np.random.uniform(0, spread + min(spread, mean), k)
