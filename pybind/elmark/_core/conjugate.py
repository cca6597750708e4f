"""The posteriors of variational Bayes, for one model or a batch of one. Values are not checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Floors
from elmark._core.native import NULL, check, double_pointer, lib, maker
from elmark._core.parameters import MATRIX_TYPES

NormalWishartArrays = Mapping[str, Doubles]
"""Has "means", "beta", "dof" and "scale", in C order and in the shapes of one covariance type."""

_NAMES = "means", "beta", "dof", "scale"
_double = maker("double *")


def _rows(concentrations: Doubles) -> tuple[Any, ...]:
    width = concentrations.shape[-1]
    return concentrations.size // width, width, double_pointer(concentrations)


def dirichlet_logs(concentrations: Doubles, offsets: Doubles) -> Doubles:
    """Return the expected logarithm of each probability, plus the offset of its column."""
    assert offsets.size == concentrations.shape[-1]
    logs = np.empty(concentrations.shape)
    arrays = double_pointer(offsets), double_pointer(logs)
    check(lib.elmark_dirichlet_logs(*_rows(concentrations), *arrays))
    return logs


def dirichlet_shares(concentrations: Doubles) -> tuple[Doubles, Doubles]:
    """Return the exponentials of the expected logarithms over their row's sum, and its log."""
    shares, log_totals = np.empty(concentrations.shape), np.empty(concentrations.shape[:-1])
    arrays = double_pointer(shares), double_pointer(log_totals)
    check(lib.elmark_dirichlet_shares(*_rows(concentrations), *arrays))
    return shares, log_totals


def dirichlet_divergence(posterior: Doubles, prior: Doubles) -> float:
    """Return the Kullback-Leibler divergence from the prior, summed over all rows."""
    assert posterior.size == prior.size
    result = _double()
    check(lib.elmark_dirichlet_divergence(*_rows(posterior), double_pointer(prior), result))
    return float(result[0])


def _described(arrays: NormalWishartArrays, kind: str) -> list[tuple[Any, ...]]:
    n, width = arrays["beta"].size, arrays["means"].shape[-1]
    n_tied = width if kind == "spherical" else n if kind == "tied" else 0
    pointers = [double_pointer(arrays[name]) for name in _NAMES]
    return [(n, width, kind in MATRIX_TYPES, n_tied, *pointers)]


def normal_wishart_constants(posterior: NormalWishartArrays, kind: str) -> Doubles:
    """Return what ``elmark_normal_wishart_constants`` defines."""
    constants = np.empty(posterior["beta"].shape)
    lib.elmark_normal_wishart_constants(_described(posterior, kind), double_pointer(constants))
    return constants


def normal_wishart_divergence(
    posterior: NormalWishartArrays, prior: NormalWishartArrays, kind: str
) -> float:
    """Return the Kullback-Leibler divergence from the prior, summed over all states."""
    result, both = _double(), (_described(posterior, kind), _described(prior, kind))
    check(lib.elmark_normal_wishart_divergence(*both, result))
    return float(result[0])


def normal_wishart_update(
    previous: NormalWishartArrays,
    prior: NormalWishartArrays,
    kind: str,
    counts: Counts,
    floors: Floors,
    *,
    keeps_means: bool,
) -> dict[str, Doubles]:
    """Return the posterior after the `counts` that `previous` has led to."""
    posterior = {name: np.empty(previous[name].shape) for name in _NAMES}
    means = double_pointer(previous["means"])
    centres = means if counts.centres is None else double_pointer(counts.centres)
    given = [counts.fields()], centres, means if keeps_means else NULL, [floors.fields()]
    described = _described(posterior, kind)
    check(lib.elmark_normal_wishart_update(_described(prior, kind), *given, described))
    return posterior
