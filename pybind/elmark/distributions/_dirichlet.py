"""Dirichlet posteriors over rows of probabilities, for variational Bayes."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

from elmark._core.arrays import Doubles
from elmark._core.conjugate import dirichlet_divergence, dirichlet_shares
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import Emissions, Family
from elmark.distributions._categorical import Categorical
from elmark.distributions._part import Parameters


@dataclass(frozen=True, kw_only=True)
class DirichletCategorical(Categorical):
    """The parameter "emissionprob" holds the concentrations of the posterior."""

    prior: Any

    constraints: ClassVar[Mapping[str, Constraint]] = {"emissionprob": Constraint.POSITIVE}

    def to_core(self, parameters: Parameters) -> Emissions:
        return Emissions(Family.CATEGORICAL, dirichlet_shares(parameters["emissionprob"])[0])

    def log_constants(self, parameters: Parameters) -> Doubles:
        """Return what each state's expected log density has beside the density of `to_core`."""
        return dirichlet_shares(parameters["emissionprob"])[1]

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return {"emissionprob": self.prior + counts.first}

    def divergence(self, parameters: Parameters) -> float:
        """Return the Kullback-Leibler divergence of one model's posterior from the prior."""
        return dirichlet_divergence(parameters["emissionprob"], self.prior)
