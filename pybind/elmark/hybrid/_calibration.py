"""Finds how far a classifier's scores can be trusted, from frames that it has not seen."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from elmark import trellis
from elmark.hybrid._frames import Array

# Trees and neighbours say "impossible" too readily; such a frame must not veto a whole path.
LEAST_PROBABILITY = 1e-12

_N_STRETCHES, _HELD_OUT_EVERY, _MOST_HELD_OUT = 50, 5, 50_000
_WEIGHTS = 2 ** (-np.arange(11) / 2)  # of equals, the first wins


def held_out(states: Array, known: Array) -> Array:
    """Return rows to calibrate on: long stretches, since neighbours are too alike to test on."""
    stretches = np.array_split(known, _N_STRETCHES)[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY]
    held = np.concatenate([rows[: _MOST_HELD_OUT // len(stretches)] for rows in stretches])
    counts = np.bincount(states[known])
    # The first fit must see every class, and enough of it.
    is_scarce = 2 * np.bincount(states[held], minlength=len(counts)) > counts
    return np.asarray(held[~is_scarce[states[held]]])


def run_lengths(rows: Array, bounds: Array) -> Array:
    """Return the lengths of the runs of consecutive rows of one sequence."""
    is_first = (np.diff(rows, prepend=-2) > 1) | np.isin(rows, bounds)
    return np.diff(np.flatnonzero(is_first), append=len(rows))


def fit_temperature(scores: Array, states: Array) -> tuple[float, Array]:
    """Return T and b such that ``scores / T + b`` best serve as the classes' log-likelihoods.

    log T and b have standard normal priors, so a small or flawless sample changes little.
    """
    truth = np.arange(len(states)), states
    log_shares = np.log(np.bincount(states, minlength=scores.shape[1]) + LEAST_PROBABILITY)

    def loss(point: Array) -> tuple[float, Array]:
        scaled = scores * np.exp(-point[0])
        log_posteriors = log_softmax(scaled + point[1:] + log_shares, axis=1)
        errors = np.exp(log_posteriors)
        errors[truth] -= 1
        gradient = np.append(-(errors * scaled).sum(), errors.sum(axis=0)) + point
        value = point @ point / 2 - log_posteriors[truth].sum()
        return value / len(states), gradient / len(states)

    best = minimize(loss, np.zeros(1 + scores.shape[1]), jac=True, method="L-BFGS-B").x
    return float(np.exp(best[0])), best[1:]


def fit_emission_weight(
    priors: Array, transmat: Array, evidence: Array, lengths: Array, states: Array
) -> float:
    """Return the factor for `evidence` under which Viterbi gets most frames right.

    The likelihood is a poor guide: a few mislabelled stretches pull its best factor far too low.
    """
    paths = (trellis.viterbi(priors, transmat, w * evidence, lengths)[1] for w in _WEIGHTS)
    return float(_WEIGHTS[np.argmax([np.count_nonzero(path == states) for path in paths])])
