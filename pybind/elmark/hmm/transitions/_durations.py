"""The families of durations: 1 plus a Poisson or negative binomial count, and a table."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.counts import Counts
from elmark._core.durations import log_probabilities
from elmark._core.fitting import Constraint, extrapolate
from elmark._core.parameters import DurationKind, Durations, shaped
from elmark.distributions._links import Free, Link, Reported
from elmark.distributions._part import Mask, Parameters
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._semi_markov import SemiMarkov, seen_durations

# Of a central difference in the logarithm of a parameter.
_DIFFERENCE = 1e-4
# Without a `max_duration`, a table has at most so many hazards.
_LONGEST_TABLE = 1024
_SHARE_REACHED = 0.01
# A table starts as a negative binomial. From a geometric, EM is slow to shed false short segments.
_FIRST_SHAPE = 4


@dataclass(frozen=True, kw_only=True)
class PoissonDurations(SemiMarkov):
    """The parameter "duration_means" is (N,): the means before any `max_duration` applies."""

    kind: ClassVar[DurationKind] = DurationKind.POISSON
    constraints: ClassVar[Mapping[str, Constraint]] = {
        **Transitions.constraints,
        "duration_means": Constraint.POSITIVE,
    }

    def durations(self, parameters: Parameters) -> Durations:
        values = np.stack([parameters[name] for name in self.duration_names], axis=-1)
        return Durations(self.kind, values, self.max_duration or 0, self.n_counted)

    def from_core(self, values: Doubles) -> Parameters:
        return {name: values[..., k].copy() for k, name in enumerate(self.duration_names)}

    def with_means(self, means: Doubles) -> Parameters:
        return {"duration_means": means}

    def checked(self, parameters: Mapping[str, Any], n_states: int) -> Parameters:
        return {name: shaped(values, name, (n_states,)) for name, values in parameters.items()}

    @np.errstate(under="ignore")
    def holding_times(self, n_states: int, parameters: Parameters) -> Doubles:
        if self.max_duration is None:
            return parameters["duration_means"]
        lasts = log_probabilities(self.durations(parameters), self.max_duration)[1]
        means: Doubles = np.exp(lasts).sum(axis=-1)
        return means

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ahead = super().extrapolate(before, now, moves, learned, counts)
        excess = before["duration_means"] - 1, now["duration_means"] - 1
        return ahead | {"duration_means": 1 + extrapolate(Constraint.POSITIVE, *excess, moves)}

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        ties = np.where(self.never_left(parameters), -1, np.arange(len(parameters["startprob"])))
        own = dict.fromkeys(self.duration_names, Free(Link.LOG, ties=ties))
        return super().freedom(parameters) | own

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        """Take differences of the M-step's objective, since censoring leaves no closed form."""
        seen = np.stack(seen_durations(counts))

        def objective(name: str, change: float) -> Any:
            least = 1 if name == "duration_means" else 0
            moved = batch | {name: least + (batch[name] - least) * math.exp(change)}
            logs = np.stack(log_probabilities(self.durations(moved), seen.shape[-1]))
            return (seen * np.where(seen > 0, logs, 0)).sum(axis=(0, -1))

        slopes = {
            name: (objective(name, _DIFFERENCE) - objective(name, -_DIFFERENCE)) / (2 * _DIFFERENCE)
            for name in self.duration_names
        }
        means = batch["duration_means"]
        slopes["duration_means"] *= means / np.where(means > 1, means - 1, np.inf)
        return super().gradient(batch, counts) | slopes


@dataclass(frozen=True, kw_only=True)
class NegativeBinomialDurations(PoissonDurations):
    """The parameter "duration_shapes" is (N,): 1 is geometric, and a large one nearly Poisson."""

    kind: ClassVar[DurationKind] = DurationKind.NEGATIVE_BINOMIAL
    constraints: ClassVar[Mapping[str, Constraint]] = {
        **PoissonDurations.constraints,
        "duration_shapes": Constraint.POSITIVE,
    }

    def with_means(self, means: Doubles) -> Parameters:
        return {"duration_means": means, "duration_shapes": np.ones_like(means)}

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ends = before["duration_shapes"], now["duration_shapes"]
        shapes = extrapolate(Constraint.POSITIVE, *ends, moves)
        return super().extrapolate(before, now, moves, learned, counts) | {
            "duration_shapes": shapes
        }

    def reported(self, batch: Parameters) -> list[Reported]:
        shapes = Reported("duration_shape", batch["duration_shapes"], Link.LOG, ("state",))
        return [*super().reported(batch), shapes]


@dataclass(frozen=True, kw_only=True)
class DurationTable(SemiMarkov):
    """The (N, D) "duration_hazards" are P(duration = d | duration >= d); the last holds on."""

    kind: ClassVar[DurationKind] = DurationKind.TABLE
    constraints: ClassVar[Mapping[str, Constraint]] = {
        **Transitions.constraints,
        "duration_hazards": Constraint.POSITIVE,
    }

    def durations(self, parameters: Parameters) -> Durations:
        hazards = parameters["duration_hazards"]
        if self.max_duration is not None:
            ages = np.minimum(np.arange(self.max_duration), hazards.shape[-1] - 1)
            hazards = hazards.take(ages, axis=-1)
            hazards[..., -1] = 1
        return Durations(self.kind, hazards, hazards.shape[-1], self.n_counted)

    def from_core(self, values: Doubles) -> Parameters:
        return {"duration_hazards": values}

    def with_means(self, means: Doubles) -> Parameters:
        """Reach as far as the longest of the segments that the longest sequence would have."""
        n_frames = max(self.longest_sequence, 1)
        reach = np.max(means * np.log(_LONGEST_TABLE + n_frames / means))
        width = self.max_duration or min(math.ceil(reach), n_frames, _LONGEST_TABLE)
        first = np.stack([means, np.full_like(means, _FIRST_SHAPE)], axis=-1)
        ends, lasts = log_probabilities(Durations(DurationKind.NEGATIVE_BINOMIAL, first), width)
        hazards = np.exp(ends - lasts)
        return self.from_core(self.durations({"duration_hazards": hazards}).parameters)

    def checked(self, parameters: Mapping[str, Any], n_states: int) -> Parameters:
        hazards = doubles(parameters["duration_hazards"], "duration_hazards")
        if hazards.ndim != 2 or len(hazards) != n_states or not hazards.size:
            raise ValueError(
                f"duration_hazards must have shape ({n_states}, n_durations), not {hazards.shape}"
            )
        return {"duration_hazards": hazards}

    def without_limit(self, parameters: Parameters) -> Parameters:
        hazards = parameters["duration_hazards"].copy()
        if hazards.shape[-1] == self.max_duration:
            hazards[:, -1] = 1 / self.holding_times(len(hazards), parameters)
        return parameters | {"duration_hazards": hazards}

    @np.errstate(under="ignore")
    def holding_times(self, n_states: int, parameters: Parameters) -> Doubles:
        table = self.durations(parameters)
        lasts = np.exp(log_probabilities(table, table.max_duration)[1])
        means: Doubles = lasts[..., :-1].sum(axis=-1) + lasts[..., -1] / table.parameters[..., -1]
        return means

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        """Count the hazards that segments reach, and so the data decide."""
        hazards = self.durations(parameters).parameters[~self.never_left(parameters)]
        with np.errstate(under="ignore"):
            is_reached = np.roll(np.cumprod(1 - hazards, axis=1), 1, axis=1) > _SHARE_REACHED
        is_reached[:, 0] = True
        n_open = int(np.count_nonzero(is_reached & (hazards > 0) & (hazards < 1)))
        return super().n_free(parameters, supports) | {"duration_hazards": n_open}

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        """Move each state's hazards as one: few of them have data enough for an error."""
        hazards = parameters["duration_hazards"]
        is_held = self.never_left(parameters)[:, None] | (hazards == 0) | (hazards == 1)
        ties = np.where(is_held, -1, np.arange(len(hazards))[:, None])
        return super().freedom(parameters) | {"duration_hazards": Free(Link.LOGIT, ties=ties)}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        ended, censored = seen_durations(counts)
        hazards = batch["duration_hazards"]
        at_risk = np.flip(np.flip(ended + censored, -1).cumsum(axis=-1), -1) - censored
        ages = np.minimum(np.arange(ended.shape[-1]), hazards.shape[-1] - 1)
        slopes = np.zeros_like(hazards)
        np.add.at(slopes.T, ages, (ended - at_risk * hazards[..., ages]).T)
        return super().gradient(batch, counts) | {"duration_hazards": slopes}


FAMILIES: Mapping[str, type[SemiMarkov]] = {
    "poisson": PoissonDurations,
    "negative-binomial": NegativeBinomialDurations,
    "table": DurationTable,
}


@np.errstate(under="ignore")
def duration_probabilities(transitions: Transitions, parameters: Parameters, count: int) -> Doubles:
    """Return P(duration = d) for each state of one model of any kind, and d from 1 to `count`."""
    if transitions.takes_inputs:
        raise ValueError("the durations depend on the inputs, as the transitions do")
    if isinstance(transitions, SemiMarkov):
        ends = np.exp(log_probabilities(transitions.durations(parameters), count)[0])
        return np.where(transitions.never_left(parameters)[:, None], 0, ends)
    from scipy.stats import nbinom

    leave = 1 - transitions.as_matrix(parameters["transmat"]).diagonal()[:, None]
    n_stages = transitions.holding_times(len(leave), parameters)[:, None]
    return np.where(leave > 0, nbinom.pmf(np.arange(1, count + 1) - n_stages, n_stages, leave), 0)
