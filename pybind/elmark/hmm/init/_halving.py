"""Successive halving: a few steps of EM for every candidate, then more for the better half."""

from dataclasses import replace

import numpy as np

from elmark.distributions._part import Parameters, take
from elmark.hmm._model import Model
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._steps import Steps
from elmark.hmm.init._subsample import Subsample

_STEPS_PER_ROUND = 6
# In nats: far above rounding error, so that a change of units cannot reorder equal fits.
TIE = 1e-2


def best_of(model: Model, batch: Parameters, subsample: Subsample) -> tuple[int, Parameters]:
    """Return the index of the best candidate, and the parameters that it has reached."""
    if subsample.is_cut or subsample.data.n_sequences == 1:
        model = replace(model, learned=model.learned - {"startprob"})
    em, left = EM(Steps(model, subsample.data), batch, TIE), np.arange(len(batch["startprob"]))
    while len(left) > 1:
        for _ in range(_STEPS_PER_ROUND):
            em.step()
        scores = em.log_prob - model.emissions.spurious_gain(em.batch, em.counts)
        scores = np.minimum(scores, scores.max() - TIE)  # the first of equals wins
        better = np.sort(np.argsort(-scores, kind="stable")[: len(left) // 2])
        em.keep(better)
        left = left[better]
    return int(left[0]), take(em.batch, 0)
