"""The long-run distribution of a Markov chain."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from elmark._core.arrays import Doubles
from elmark._core.engine import Engine
from elmark._core.parameters import Emissions


def long_run_shares(startprob: Doubles, transmat: Any, holding_times: Any) -> Doubles:
    """Return the share of time spent in each state, if a step in it takes its holding time.

    `startprob` matters only where the chain can be trapped in more than one set of states.
    """
    Engine(startprob, transmat, Emissions())  # refuses what is no distribution
    moves = scipy.sparse.csr_array(transmat, dtype=np.float64)
    moves = moves - scipy.sparse.diags_array(moves.diagonal())
    moves.eliminate_zeros()
    # Summing the ways out keeps the digits that 1 - P(stay) loses in a sticky chain.
    flows = (moves - scipy.sparse.diags_array(moves.sum(axis=1))).tocsr()
    _, group = connected_components(moves, connection="strong")
    sources, targets = moves.nonzero()
    transient = np.isin(group, group[sources[group[sources] != group[targets]]])

    arrivals = startprob
    if transient.any():
        visits = spsolve(-flows[transient][:, transient].T, startprob[transient])
        arrivals = startprob + np.atleast_1d(visits) @ moves[transient]
    shares = np.zeros(len(group))
    for trap in np.unique(group[~transient]):
        members = group == trap
        times = _balance(flows[members][:, members]) * holding_times[members]
        shares[members] = arrivals[members].sum() * times / times.sum()
    return shares / float(shares.sum())


def _balance(flows: Any) -> Doubles:
    """Solve ``p @ flows = 0`` with one equation replaced by ``sum(p) = 1``."""
    size = flows.shape[0]
    system = scipy.sparse.vstack([flows.T[:-1], scipy.sparse.csc_array(np.ones((1, size)))])
    shares: Doubles = spsolve(system.tocsc(), np.eye(1, size, size - 1)[0])
    return shares.clip(min=0)
