"""The posterior-weighted sums over frames that emissions are estimated from."""

from typing import Any, NamedTuple

import numpy as np

from elmark._engine import Counts, Doubles, Emissions

# A state with less weight than this, in frames, keeps its emission parameters.
LEAST_WEIGHT = 1e-10
# By precision: the share of the imputed values that stays in, to outweigh what rounding leaves of
# them. Any share gives a valid step of EM, with the same fixed points.
_IMPUTED_SHARE = {"double": 1e-8, "single": 1e-3}


class Moments(NamedTuple):
    """Sums for each state, or each Gaussian of a mixture."""

    weights: Doubles
    exposure: Doubles
    """The weight behind each feature's sums; with a last axis of 1 if it is `weights` for all."""
    first: Doubles
    second: Any
    centres: Any
    """What the sums of Gaussians are taken about."""


def observed_moments(counts: Counts, emissions: Emissions, precision: str) -> Moments:
    """Return the moments without the expectations of missing features, which make EM crawl."""
    weights, first, second = counts.weights, counts.first, counts.second
    assert weights is not None
    assert first is not None
    centres = emissions.means if emissions.centres is None else emissions.centres
    if counts.missing is None or not np.count_nonzero(counts.missing):
        return Moments(weights, weights[..., None], first, second, centres)
    imputed = counts.missing * (1 - _IMPUTED_SHARE[precision])
    values: Any = emissions.means
    if second is None:
        first = np.maximum(first - imputed * values, 0)
    else:
        values = values - centres
        first = first - imputed * values
        second = second - imputed * (values**2 + emissions.covariances)
    return Moments(weights, weights[..., None] - imputed, first, second, centres)
