"""Successive halving (Jamieson and Talwalkar 2016) of short runs of EM (Biernacki et al. 2003)."""

import numpy as np

from elmark.distributions._part import Parameters
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._steps import Steps

# In nats: far above rounding error, so that a change of units cannot reorder equal fits.
TIE = 1e-2
_STEPS_PER_ROUND, _ROUNDS_PER_HALVING = 3, 2
_STEPS_OF_HOPE = 20


def best_of(steps: Steps, batch: Parameters) -> Parameters:
    """Return the batch of one that the best candidate has become.

    A candidate also leaves once it would not catch up with the best in many steps like its latest.
    """
    if (n_left := len(batch["startprob"])) == 1:
        return batch
    em, n_rounds = EM(steps, batch, TIE), 0
    while n_left > 1:
        for _ in range(_STEPS_PER_ROUND):
            em.step()
        n_rounds += 1
        scores = np.subtract(em.log_prob, steps.model.emissions.spurious_gain(em.batch, em.counts))
        scores = np.minimum(scores, scores.max() - TIE / 2)  # the first of equals wins
        order = (-scores).argsort(kind="stable")
        stays = scores + _STEPS_OF_HOPE * np.array(em.gain) > scores.max() + TIE
        stays[order[0]] = True
        if n_rounds % _ROUNDS_PER_HALVING == 0:
            stays[order[(n_left + 1) // 2 :]] = False
        if not stays.all():
            em.keep(stays.nonzero()[0].tolist())
            n_left = len(em.gain)
    return em.batch
