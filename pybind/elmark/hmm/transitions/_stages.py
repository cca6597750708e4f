"""Negative binomial durations: each state becomes a row of stages that share its emissions.

Every stage of state i repeats with probability ``transmat[i, i]``. Otherwise it hands over to the
next stage, or, if it is the last, to the first stage of another state as `transmat` says.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from elmark._core.arrays import Doubles, IntArray, doubles
from elmark._core.counts import Counts
from elmark._core.engine import Engine
from elmark._core.parameters import Chain, DurationKind, Durations, Emissions, Sparse, checked_chain
from elmark._core.sequences import whole_numbers
from elmark._data.frames import Frames
from elmark._data.rows import Rows
from elmark.distributions._part import MAX_TABLE_SIZE, Parameters, take
from elmark.hmm.transitions._fixed import Transitions

MAX_STAGES = 1_000_000
# Up to this many stages, a dense matrix costs less to build than a sparse one.
_MOST_DENSE_STAGES = 64


def stage_counts(n_stages: object, n_states: int) -> IntArray:
    """Return the number of stages of each state."""
    counts = whole_numbers(np.atleast_1d(np.asarray(n_stages)), "n_stages")
    if len(counts) not in (1, n_states) or counts.min() < 1:
        raise ValueError(f"n_stages must be one positive integer or {n_states}, not {n_stages!r}")
    counts = np.broadcast_to(counts, n_states)
    if counts.sum(dtype=np.float64) > MAX_STAGES:
        raise ValueError(f"n_stages must come to at most {MAX_STAGES:,} stages in all")
    return counts


@dataclass(frozen=True, kw_only=True)
class Staged(Transitions):
    """The parameters and their M-step are those of `base`, on counts that `fold` gathers."""

    base: Transitions
    n_stages: IntArray

    @classmethod
    def of(cls, base: Transitions, n_stages: IntArray) -> Self:
        """Return `base` with so many stages in each state."""
        return cls(base=base, n_stages=n_stages, prior=base.prior, pattern=base.pattern)

    @property
    def takes_inputs(self) -> bool:
        return self.base.takes_inputs

    @property
    def unstaged(self) -> Transitions:
        return self.base

    def _unrolled(self, startprob: Doubles, parameters: Parameters) -> "_Unrolled":
        return _Unrolled(startprob, self.as_matrix(parameters["transmat"]), self.n_stages)

    def to_core(self, startprob: Doubles, parameters: Parameters) -> Chain:
        if startprob.ndim == 1:
            chain = self._unrolled(startprob, parameters).chain
            is_plain = len(chain.startprob) == len(startprob)
            return chain if is_plain else chain._replace(durations=Durations(DurationKind.STAGES))
        chains = [self.to_core(start, take(parameters, k)) for k, start in enumerate(startprob)]
        steps, entries = chains[0].transmat, np.stack([chain.entries for chain in chains])
        steps = steps._replace(entries=entries) if type(steps) is Sparse else entries
        return Chain(np.stack([c.startprob for c in chains]), steps, chains[0].emitter_of_state)

    def core_inputs(self, inputs: Rows) -> Rows | None:
        return self.base.core_inputs(inputs)

    def matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        return self.base.matrices(parameters, inputs, name)

    def core_matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        tables = self.to_core(parameters["startprob"], parameters).transmat
        return self.base.matrices({"transmat": tables}, inputs, name)

    def holding_times(self, n_states: int, parameters: Parameters) -> Doubles:
        return self.n_stages.astype(np.float64)

    def from_matrix(self, matrix: Doubles) -> Parameters:
        return self.from_unstaged(self.base.from_matrix(matrix))

    def from_unstaged(self, parameters: Parameters) -> Parameters:
        """Give each state about the mean duration that it has without stages."""
        transmat, states = parameters["transmat"], np.arange(len(self.n_stages))
        stay = transmat.diagonal(axis1=-2, axis2=-1)
        leave = np.minimum((1 - stay) * self.n_stages, np.maximum(1 - stay, 0.9))
        result = transmat * np.divide(leave, 1 - stay, out=leave.copy(), where=stay < 1)[..., None]
        result[..., states, states] = 1 - leave
        return {"transmat": result}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return {"transmat": self.fold(batch, counts, as_expected=True).transitions}

    def fold(self, batch: Parameters, counts: Counts, *, as_expected: bool = False) -> Counts:
        first = self.n_stages.cumsum() - self.n_stages
        steps = counts.transitions
        if steps is not None:
            models = (
                self._unrolled(start, take(batch, k)) for k, start in enumerate(batch["startprob"])
            )
            steps = np.stack(
                [
                    self.entries_of(m.fold(s, as_expected))
                    for m, s in zip(models, steps, strict=True)
                ]
            )
        return counts._replace(start=counts.start.take(first, axis=1), transitions=steps)


class _Unrolled:
    """The chain of all stages, and the way back from its counts to those of the states.

    Tables are treated as one tall matrix, in which each has a block of rows.
    """

    def __init__(self, startprob: Doubles, transmat: Any, counts: IntArray) -> None:
        # An error should name a position in the user's matrix, not in the unrolled one.
        Engine(startprob, transmat, Emissions())
        self._is_dense, self._shape = not hasattr(transmat, "tocsr"), np.shape(transmat)
        n, last = len(counts), counts.cumsum() - 1
        self.first = last - counts + 1
        self.state_of_stage = np.arange(n).repeat(counts)
        size = len(self.state_of_stage)
        n_tables = self._shape[0] if len(self._shape) == 3 else 1
        if len(self._shape) == 3 and n_tables * size**2 > MAX_TABLE_SIZE // 4:
            raise ValueError(
                f"{n_tables:,} tables for {size:,} stages would have more than "
                f"{MAX_TABLE_SIZE // 4:,} entries; use fewer n_stages"
            )
        self._n_rows = n_tables * n

        rows, columns, values = _entries(transmat, n)
        is_exit = rows % n != columns
        self._from, self._to, self._exits = rows[is_exit], columns[is_exit], values[is_exit]
        stay = np.bincount(rows, values * ~is_exit, self._n_rows)
        leave = np.bincount(self._from, self._exits, self._n_rows)
        every = np.arange(n_tables * size)
        self._row_of = np.arange(self._n_rows).repeat(np.tile(counts, n_tables))
        inner = (self._row_of[:-1] == self._row_of[1:]).nonzero()[0]
        self._advancing = self._row_of[inner]
        self._cells = (
            np.concatenate([self._from // n * size + last[self._from % n], inner, every]),
            np.concatenate([self.first[self._to], inner % size + 1, every % size]),
        )
        values = np.concatenate([self._exits, leave[self._advancing], stay[self._row_of]])
        start = np.zeros(size)
        start[self.first] = startprob
        is_dense = len(self._shape) == 3 or size <= _MOST_DENSE_STAGES
        steps = _matrix(values, self._cells, (*self._shape[:-2], size, size), is_dense)
        self.chain = checked_chain(start, steps, self.state_of_stage)

    def fold(self, stage_counts: Any, as_expected: bool) -> Any:
        """Return counts between states whose normalised rows maximise the likelihood.

        Or, `as_expected`, those that are its gradient.
        """
        if type(pattern := self.chain.transmat) is Sparse:
            steps = pattern._replace(entries=stage_counts).to_scipy()[self._cells]
        else:
            steps = stage_counts.reshape(-1, len(self.state_of_stage))[self._cells]
        exits, stays = steps[: len(self._exits)], steps[-len(self._row_of) :]
        advances = steps[len(exits) : -len(stays)]
        # An advance says that the stage was left but not where to, so it is shared as exits are.
        n_exits = np.bincount(self._from, exits, self._n_rows)
        shares = np.where((n_exits[self._from] > 0) & (not as_expected), exits, self._exits)
        shares = shares / np.bincount(self._from, shares, self._n_rows)[self._from]
        n_advances = np.bincount(self._advancing, advances, self._n_rows)
        left = exits + shares * n_advances[self._from]
        values = np.concatenate([left, np.bincount(self._row_of, stays)])
        every = np.arange(self._n_rows)
        cells = np.append(self._from, every), np.append(self._to, every % len(self.first))
        return _matrix(values, cells, self._shape, self._is_dense)


def _entries(transmat: Any, n_columns: int) -> tuple[IntArray, IntArray, Doubles]:
    """Return the rows, columns and values of the entries that are not zero."""
    if hasattr(transmat, "tocsr"):
        rows, columns, values = map(np.asarray, scipy.sparse.find(transmat))
        return rows.astype(np.int64), columns.astype(np.int64), values.astype(np.float64)
    tall = doubles(transmat, "transmat_").reshape(-1, n_columns)
    cells: Any = tall.nonzero()
    return cells[0], cells[1], tall[cells]


def _matrix(values: Any, cells: tuple[IntArray, IntArray], shape: Any, is_dense: bool) -> Any:
    if not is_dense:
        return scipy.sparse.csr_array((values, cells), shape)
    matrix = np.zeros(shape)
    matrix.reshape(-1, shape[-1])[cells] = values
    return matrix
