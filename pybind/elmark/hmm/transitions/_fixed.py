"""One matrix for every step, and what a model needs of any kind of transitions."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, estimate_distributions, extrapolate
from elmark._core.parameters import Chain, Sparse
from elmark._core.sequences import Sequences
from elmark._core.stationary import stationary
from elmark._data.frames import Frames
from elmark._data.rows import Rows
from elmark.distributions._links import Free, Link, Reported
from elmark.distributions._part import Mask, Parameters, Part

Score: TypeAlias = Callable[[Parameters], float]
"""The log-likelihood of a batch of one model, with some of its parameters replaced."""


@dataclass(frozen=True, kw_only=True)
class Transitions(Part):
    """The parameter "transmat" is (N, N), or the stored entries of a sparse matrix."""

    prior: Doubles | None = None
    """The concentrations of a Dirichlet prior, shaped like "transmat"."""
    pattern: Sparse | None = None

    constraints: ClassVar[Mapping[str, Constraint]] = {"transmat": Constraint.SIMPLEX}

    @property
    def has_prior(self) -> bool:
        return self.prior is not None

    @property
    def takes_inputs(self) -> bool:
        return False

    @property
    def duration_names(self) -> list[str]:
        """The parameters that have a row for each state, and not a value for each step."""
        return []

    @property
    def _row_starts(self) -> Any:
        return self.pattern and self.pattern.row_starts

    # Inference.

    def to_core(self, startprob: Doubles, parameters: Parameters) -> Chain:
        """Return the chain of one model or of a batch."""
        entries = parameters["transmat"]
        return Chain(startprob, self.pattern._replace(entries=entries) if self.pattern else entries)

    def core_inputs(self, inputs: Rows) -> Rows | None:
        """Return the columns of the inputs that the steps depend on, if any."""
        return None

    def matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        """Return the transition matrix for each row of `core_inputs`."""
        raise ValueError(f"{name} has no effect on fixed transitions; they are transmat_")

    def core_matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        """Return `matrices` between the states of the chain that the core runs."""
        return self.matrices(parameters, inputs, name)

    def holding_times(self, n_states: int, parameters: Parameters) -> Doubles:
        """Return how many frames a step of `matrices` takes in each state, on average."""
        return np.ones(n_states)

    def as_matrix(self, values: Doubles, like: Any = None) -> Any:
        """Return values that are shaped like "transmat" as users see it, and as `like` is."""
        return self.pattern._replace(entries=values).to_scipy(like) if self.pattern else values

    def entries_of(self, matrix: Any) -> Doubles:
        """Undo `as_matrix`, for a matrix of any format."""
        if self.pattern:
            rows = np.arange(len(self._row_starts) - 1).repeat(np.diff(self._row_starts))
            matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else matrix
            matrix = np.ravel(matrix[rows, self.pattern.columns])
        return np.ascontiguousarray(matrix, np.float64)

    # Fitting.

    def for_data(self, data: Sequences, dtype: np.dtype[Any]) -> Self:
        """Check the inputs, and return the part with what a fit needs to know of them all."""
        return self

    @property
    def unstaged(self) -> "Transitions":
        """The same transitions with geometric durations."""
        return self

    def from_matrix(self, matrix: Doubles) -> Parameters:
        """Return parameters that step about as a matrix does, or as each of a batch."""
        return {"transmat": matrix}

    def from_unstaged(self, parameters: Parameters) -> Parameters:
        """Return parameters that step about as those of `unstaged` do."""
        return parameters

    def fold(self, batch: Parameters, counts: Counts) -> Counts:
        """Turn the counts of the core's chain into those of the parameters."""
        return counts

    def steps(self, counts: Counts) -> Any:
        """Return the expected numbers of steps, shaped like "transmat"."""
        return counts.transitions

    def with_steps(self, counts: Counts, steps: Doubles) -> tuple["Transitions", Counts]:
        """Return the part and the counts whose M-step goes by other `steps`, for one model."""
        return self, counts._replace(transitions=steps)

    def update(
        self, batch: Parameters, counts: Counts, learned: Set[str], score: Score | None = None
    ) -> Parameters:
        """Return the M-step's estimates. One that has no closed form may try out steps."""
        previous, steps = batch["transmat"], counts.transitions
        return {"transmat": estimate_distributions(previous, steps, self.prior, self._row_starts)}

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ends = before["transmat"], now["transmat"]
        return {"transmat": extrapolate(Constraint.SIMPLEX, *ends, moves, self._row_starts)}

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        if self.pattern:
            return {"transmat": supports["transmat"] - (len(self._row_starts) - 1)}
        return super().n_free(parameters, supports)

    # Standard errors.

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        return {"transmat": Free(Link.SIMPLEX, row_starts=self._row_starts)}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        """Go by the counts of the core's chain, before `fold`."""
        return {"transmat": self.fold(batch, counts).transitions}

    def reported(self, batch: Parameters) -> list[Reported]:
        entries = batch["transmat"]
        if self.pattern:
            rows = np.arange(len(self._row_starts) - 1).repeat(np.diff(self._row_starts))
            cells = list(zip(rows.tolist(), self.pattern.columns.tolist(), strict=True))
            return [Reported("transition", entries, Link.LOGIT, [[f"{i}, {j}" for i, j in cells]])]
        if entries.ndim == 4:
            axes = range(entries.shape[1]), "state", "state"
            return [Reported("transition", entries, Link.LOGIT, axes)]
        steps = Reported("transition", entries, Link.LOGIT, ("state", "state"))
        return [steps, *self._long_run(batch)]

    @np.errstate(divide="ignore", over="ignore")
    def _long_run(self, batch: Parameters) -> list[Reported]:
        """Return the mean duration of each state, and its share of time if that is unique."""
        n = (matrices := batch["transmat"]).shape[-1]
        times, (shares, is_unique) = self.holding_times(n, batch), stationary(matrices)
        durations, shares = times / np.add.reduce(matrices * (1 - np.eye(n)), -1), shares * times
        return [
            Reported("duration", durations, Link.DURATION),
            Reported("share", shares / shares.sum(-1, keepdims=True), Link.LOGIT, shown=is_unique),
        ]
