"""Semi-Markov transitions: a state lasts as its durations say, and "transmat" picks the next.

The diagonal of "transmat" is 0, or 1 for a state that is never left.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.durations import estimate
from elmark._core.parameters import Chain, DurationKind, Durations
from elmark._core.sequences import Sequences
from elmark.distributions._part import Mask, Parameters
from elmark.hmm.transitions._fixed import Score, Transitions

# The stay probabilities that durations start from lie within these, as EM would keep 0 or 1.
_STAYS = 1e-3, 1 - 1e-9
# An E-step that meets a longer segment runs again, with more room.
_FIRST_AGES = 8192


@dataclass(frozen=True, kw_only=True)
class SemiMarkov(Transitions):
    """Each family of durations is a subclass, in `_durations.py`."""

    max_duration: int | None = None
    longest_sequence: int = 0
    """Of the data whose segments an E-step will count."""

    kind: ClassVar[DurationKind]

    # What a family states.

    def durations(self, parameters: Parameters) -> Durations:
        """Return those of one model or of a batch, as the core takes them."""
        raise NotImplementedError

    def from_core(self, values: Doubles) -> Parameters:
        """Return the parameters behind `Durations.parameters`."""
        raise NotImplementedError

    def with_means(self, means: Doubles) -> Parameters:
        """Return the durations that a fit starts from, which have these means."""
        raise NotImplementedError

    def checked(self, parameters: Mapping[str, Any], n_states: int) -> Parameters:
        """Return the durations of one model as arrays of their shapes."""
        raise NotImplementedError

    def without_limit(self, parameters: Parameters) -> Parameters:
        """Return the parameters that say the same without `max_duration`."""
        return parameters

    # Inference.

    @property
    def duration_names(self) -> list[str]:
        return [name for name in self.constraints if name != "transmat"]

    def to_core(self, startprob: Doubles, parameters: Parameters) -> Chain:
        return super().to_core(startprob, parameters)._replace(durations=self.durations(parameters))

    def never_left(self, parameters: Parameters) -> Mask:
        """Tell for each state of one model whether it lasts for ever."""
        stays: Doubles = self.as_matrix(parameters["transmat"]).diagonal()
        return stays > 0

    # Fitting.

    @property
    def n_counted(self) -> int:
        return self.longest_sequence and min(self.longest_sequence, _FIRST_AGES) + 1

    def for_data(self, data: Sequences, dtype: np.dtype[Any]) -> Self:
        return replace(self, longest_sequence=int(data.lengths.max(initial=1)))

    @property
    def unstaged(self) -> Transitions:
        return Transitions()

    def to_unstaged(self, parameters: Parameters) -> Parameters:
        """Return one model with the plain matrix that has the same mean durations."""
        jumps = self.as_matrix(parameters["transmat"])
        jumps = jumps.toarray() if self.pattern else jumps
        leave = 1 / self.holding_times(len(jumps), parameters)
        others = {k: v for k, v in parameters.items() if k not in self.constraints}
        return others | {"transmat": jumps * leave[:, None] + np.diag(1 - leave)}

    def from_matrix(self, matrix: Doubles) -> Parameters:
        identity = np.eye(matrix.shape[-1])
        jumps = matrix * (1 - identity)
        leave = jumps.sum(axis=-1, keepdims=True)
        jumps = np.where(leave > 0, jumps / np.where(leave > 0, leave, 1), identity)
        stay = np.where(leave[..., 0] > 0, 1 - leave[..., 0], 0).clip(*_STAYS)
        return {"transmat": jumps} | self.with_means(1 / (1 - stay))

    def from_unstaged(self, parameters: Parameters) -> Parameters:
        return self.from_matrix(parameters["transmat"])

    def update(
        self, batch: Parameters, counts: Counts, learned: Set[str], score: Score | None = None
    ) -> Parameters:
        durations = self.from_core(estimate(self.durations(batch), counts.durations))
        estimates = super().update(batch, counts, learned) | durations
        return {name: estimates[name] for name in learned}

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        is_used = ~self.never_left(parameters)
        sizes = {name: parameters[name][is_used].size for name in self.duration_names}
        return sizes | {"transmat": supports["transmat"] - len(is_used)}


def seen_durations(counts: Counts) -> tuple[Doubles, Doubles]:
    """Return the numbers of segments that ended and that were censored, up to the longest."""
    is_seen = counts.durations.reshape(-1, counts.durations.shape[-1]).any(axis=0)
    seen = counts.durations[..., : is_seen.nonzero()[0].max(initial=0) + 1]
    return seen[..., 0, :], seen[..., 1, :]


def refuse_durations(transitions: Transitions, method: str, others: str) -> None:
    """Raise if a `method` is asked of semi-Markov transitions, which `others` do serve."""
    if isinstance(transitions, SemiMarkov):
        raise NotImplementedError(f"{method} cannot serve a model with durations; {others} can")
