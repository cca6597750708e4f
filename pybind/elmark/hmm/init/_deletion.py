"""Delete moves for variational Bayes (Hughes, Stephenson and Sudderth 2015).

The bound is highest with needless states empty, but its steps seldom empty one that shares a regime
with another. So each state in turn is put back to its prior, and stays so if the bound then rises.
"""

from collections.abc import Set

import numpy as np

from elmark.distributions._part import Parameters, as_batch, take
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._steps import Steps

_MOST_STEPS = 20
_LEAST_GAIN = 0.1  # in nats


def without_needless_states(
    steps: Steps, posteriors: Parameters, priors: Parameters, shared: Set[str]
) -> Parameters:
    """Return posteriors of a higher bound. Their first axis counts states, unless `shared`."""
    bound, best = _climb(steps, posteriors, -np.inf)
    for state in _arrivals(best, priors).argsort(kind="stable")[:-1]:
        if _arrivals(best, priors)[state] < 1:
            continue
        emptied = {name: np.array(values) for name, values in best.items()}
        if "emissionprob" in best:  # or the others could never take symbols that they lack
            arrivals = _arrivals(best, priors)
            left = (best["emissionprob"] - priors["emissionprob"])[state]
            emptied["emissionprob"] += np.outer(arrivals / arrivals.sum(), left)
        for name in emptied.keys() - shared:
            emptied[name][state] = priors[name][state]
        emptied["transmat"][:, state] = priors["transmat"][:, state]
        rival_bound, rival = _climb(steps, emptied, bound)
        if rival_bound > bound + _LEAST_GAIN:
            bound, best = rival_bound, rival
    return best


def _arrivals(posteriors: Parameters, priors: Parameters) -> np.ndarray:
    return np.asarray((posteriors["transmat"] - priors["transmat"]).sum(axis=0))


def _climb(steps: Steps, posteriors: Parameters, to_beat: float) -> tuple[float, Parameters]:
    """Take steps until they gain little, or too little to reach `to_beat` in time."""
    em = EM(steps, as_batch(posteriors), _LEAST_GAIN)
    for left in range(_MOST_STEPS, 0, -1):
        if em.step() and em.gain[0] < max(_LEAST_GAIN, (to_beat - em.log_prob[0]) / left):
            break
    return float(em.log_prob[0]), take(em.batch, 0)
