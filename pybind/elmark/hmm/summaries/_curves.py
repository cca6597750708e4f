"""What the pictures of a fit show: densities, autocorrelations, and shares against a covariate."""

from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.sequences import Sequences
from elmark._core.stationary import stationary
from elmark.distributions._links import Link, Tails
from elmark.distributions._multinomial import Multinomial
from elmark.distributions._part import Parameters, take
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.summaries._information import Estimates, Information
from elmark.hmm.summaries._residuals import predictions, state_of_emitter

_N_POINTS = 200
_N_ROWS = 256  # that a density is averaged over, where it depends on other columns


class Densities(NamedTuple):
    """The distribution of one output."""

    observed: Doubles
    is_discrete: bool
    points: Doubles
    by_state: Doubles
    """(n_points, N): each state's density or mass, times its share of the observed values."""


@np.errstate(all="ignore")
def state_densities(prepared: Prepared, data: Sequences, column: int) -> Densities:
    """Return those of an output, over the range of its values."""
    emissions = prepared.model.emissions
    if isinstance(emissions, Multinomial):
        raise NotImplementedError("densities cannot serve multinomial counts, which share a total")
    frames, logs = predictions(prepared, data)
    place = int(emissions.outputs(np.arange(frames.shape[1])[None])[0, column])
    seen = np.flatnonzero(~np.isnan(frames[:, place]))
    if not len(seen):
        raise ValueError("the column has no observed values")
    observed, rows = frames[seen, place].astype(np.float64), seen[:: -(-len(seen) // _N_ROWS)]
    sample = frames[rows].astype(np.float64)
    at = emissions.cdf(prepared.parameters, sample).at
    is_discrete = at is not None and bool(np.isfinite(at[..., column]).any(axis=1).all())

    in_state = state_of_emitter(prepared, frames)[:, None] == np.arange(prepared.model.n_states)
    posteriors = prepared.on(data)[0].posteriors(data)[1]
    weights = np.exp(logs[rows]) + 1e-300
    shares, totals = np.asarray(posteriors)[seen].mean(axis=0), weights.sum(axis=0) @ in_state

    def mass(value: float) -> Any:
        """Return P(Y = value, state) if Y is discrete, and else P(Y <= value, state)."""
        sample[:, place] = value
        tails: Tails = emissions.cdf(prepared.parameters, sample)
        each = np.exp(tails.at) if is_discrete and tails.at is not None else -np.expm1(tails.above)
        return (weights * each[..., column]).sum(axis=0) @ in_state * shares / totals

    points = np.linspace(observed.min(), observed.max(), _N_POINTS + 1)
    if is_discrete:
        points = np.unique(points.round())
        return Densities(observed, True, points, np.array(list(map(mass, points))))
    rises = np.diff(list(map(mass, points)), axis=0)
    rises += shares * (rises < -shares / 2)  # an angle starts again after a full turn
    slopes = rises / np.diff(points)[:, None]
    return Densities(observed, False, (points[1:] + points[:-1]) / 2, slopes)


def autocorrelations(values: Doubles, lengths: IntArray, n_lags: int) -> tuple[Doubles, IntArray]:
    """Return those from lag 1, over the observed pairs within sequences, and their counts."""
    is_seen, sequence = np.isfinite(values), np.arange(len(lengths)).repeat(lengths)
    centred = np.where(is_seen, values - values[is_seen].mean(), 0)
    sums, counts = np.zeros(n_lags), np.zeros(n_lags, np.int64)
    for lag in range(1, n_lags + 1):
        is_pair = is_seen[lag:] & is_seen[:-lag] & (sequence[lag:] == sequence[:-lag])
        sums[lag - 1], counts[lag - 1] = (
            (centred[lag:] * centred[:-lag])[is_pair].sum(),
            is_pair.sum(),
        )
    with np.errstate(invalid="ignore"):
        return sums / (counts * values[is_seen].var()), counts


@np.errstate(all="ignore")
def shares_against(
    steps: Steps, parameters: Parameters, covariate: int, level: float
) -> tuple[Doubles, Estimates]:
    """Return points over a covariate's range, and the stationary distribution at each in turn.

    The other covariates are held at their origin.
    """
    transitions: Any = steps.model.transitions
    lowest, highest = transitions.extremes[:, covariate]
    points = np.linspace(lowest, highest, _N_POINTS // 2)
    inputs = transitions.origin[None].repeat(len(points), 0)
    inputs[:, covariate] = points
    information = Information(steps, parameters)
    models = (take(information.batch, k) for k in range(len(information.batch["transmat"])))
    shares = [
        stationary(transitions.matrices(each, inputs, "inputs"))[0].ravel() for each in models
    ]
    return points, information.estimates(np.array(shares), [Link.LOGIT] * len(shares[0]), level)
