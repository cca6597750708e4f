"""The distribution of a sequence's first state."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import ClassVar

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, estimate_distributions
from elmark.distributions._part import Mask, Parameters, Part


@dataclass(frozen=True, kw_only=True)
class Start(Part):
    """A free distribution, with an optional Dirichlet prior."""

    prior: Doubles | None = None

    constraints: ClassVar[Mapping[str, Constraint]] = {"startprob": Constraint.SIMPLEX}

    @property
    def has_prior(self) -> bool:
        return self.prior is not None

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return {"startprob": estimate_distributions(batch["startprob"], counts.start, self.prior)}

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        """Stay: with few sequences the start runs to a corner, and cannot come back."""
        return {}
