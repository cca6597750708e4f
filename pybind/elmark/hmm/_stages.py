"""Negative binomial durations: each state becomes a row of stages that share its emissions.

Every stage of state i repeats with probability ``transmat[i, i]``. Otherwise it hands over to the
next stage, or, if it is the last, to the first stage of another state as `transmat` says.
"""

from typing import Any

import numpy as np
import scipy.sparse

from elmark._engine import Doubles, Emissions, Engine, Path, doubles
from elmark._sequences import whole_numbers

MAX_STAGES = 1_000_000


def stage_counts(n_stages: object, n_states: int) -> Path:
    """Return the number of stages of each state."""
    counts = whole_numbers(np.atleast_1d(np.asarray(n_stages)), "n_stages")
    if len(counts) not in (1, n_states) or counts.min() < 1:
        raise ValueError(f"n_stages must be one positive integer or {n_states}, not {n_stages!r}")
    counts = np.broadcast_to(counts, n_states)
    if counts.sum(dtype=np.float64) > MAX_STAGES:
        raise ValueError(f"n_stages must come to at most {MAX_STAGES:,} stages in all")
    return counts


def per_stage(transmat: Doubles, counts: Path) -> Doubles:
    """Return stage transitions that give each state about the mean duration it has without."""
    stay = transmat.diagonal()
    leave = np.minimum((1 - stay) * counts, np.maximum(1 - stay, 0.9))
    result = transmat * np.divide(leave, 1 - stay, out=leave.copy(), where=stay < 1)[:, None]
    np.fill_diagonal(result, 1 - leave)
    return result


def unrolled(
    startprob: Doubles, transmat: Any, counts: Path | None
) -> tuple[Any, Any, Path | None]:
    """Return the start, the transitions and the ties between states of the chain that C runs."""
    if counts is None:
        return startprob, transmat, None
    stages = Stages(startprob, transmat, counts)
    return *stages.chain, stages.state_of_stage


class Stages:
    """The chain of all stages, and the way back from its counts to those of the states."""

    def __init__(self, startprob: Doubles, transmat: Any, counts: Path) -> None:
        # An error should name a position in the user's matrix, not in the unrolled one.
        Engine(startprob, transmat, Emissions())
        self._is_dense = not scipy.sparse.issparse(transmat)
        entries = scipy.sparse.coo_array(
            doubles(transmat, "transmat_") if self._is_dense else transmat.tocsr()
        )
        last = counts.cumsum() - 1
        self.first = last - counts + 1
        self.state_of_stage = np.repeat(np.arange(len(counts)), counts)
        start = np.zeros(len(self.state_of_stage))
        start[self.first] = startprob

        is_exit = (entries.row != entries.col) & (entries.data != 0)
        self._from, self._to = entries.row[is_exit], entries.col[is_exit]
        self._exits = entries.data[is_exit].astype(np.float64)
        leave = np.bincount(self._from, self._exits, len(counts))
        every = np.arange(len(start))
        inner = self._inner = np.delete(every, last)
        self._cells = (
            np.concatenate([last[self._from], inner, every]),
            np.concatenate([self.first[self._to], inner + 1, every]),
        )
        stay = entries.diagonal()[self.state_of_stage]
        values = np.concatenate([self._exits, leave[self.state_of_stage[inner]], stay])
        self.chain = start, scipy.sparse.csr_array((values, self._cells), (len(every), len(every)))

    def fold(self, stage_counts: Any) -> Any:
        """Return counts between states whose normalised rows maximise the likelihood."""
        n_states = len(self.first)
        exits, advances, stays = np.split(
            stage_counts[self._cells], np.cumsum([len(self._exits), len(self._inner)])
        )
        # An advance says that the stage was left but not where to, so it is shared as exits are.
        n_exits = np.bincount(self._from, exits, n_states)
        shares = np.where(n_exits[self._from] > 0, exits, self._exits)
        shares = shares / np.bincount(self._from, shares, n_states)[self._from]
        n_left = n_exits + np.bincount(self.state_of_stage[self._inner], advances, n_states)
        values = np.concatenate([shares * n_left[self._from], stays])
        rows = np.concatenate([self._from, self.state_of_stage])
        columns = np.concatenate([self._to, self.state_of_stage])
        counts = scipy.sparse.csr_array((values, (rows, columns)), (n_states, n_states))
        return counts.toarray() if self._is_dense else counts
