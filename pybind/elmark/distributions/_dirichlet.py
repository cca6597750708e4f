"""Dirichlet posteriors over rows of probabilities, for variational Bayes."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import Emissions, Family
from elmark.distributions._categorical import Categorical
from elmark.distributions._part import Parameters


def expected_logs(concentrations: Doubles) -> Doubles:
    """Return the expected logarithm of each probability."""
    totals = np.add.reduce(concentrations, -1, keepdims=True)
    return np.asarray(digamma(concentrations) - digamma(totals))


def divergence(posterior: Doubles, prior: Doubles) -> float:
    """Return the Kullback-Leibler divergence from the prior, summed over all rows."""
    totals = gammaln(np.add.reduce(posterior, -1)) - gammaln(np.add.reduce(prior, -1))
    entries = gammaln(prior) - gammaln(posterior) + (posterior - prior) * expected_logs(posterior)
    return float(totals.sum() + entries.sum())


@dataclass(frozen=True, kw_only=True)
class DirichletCategorical(Categorical):
    """The parameter "emissionprob" holds the concentrations of the posterior."""

    prior: Any

    constraints: ClassVar[Mapping[str, Constraint]] = {"emissionprob": Constraint.POSITIVE}

    def to_core(self, parameters: Parameters) -> Emissions:
        logs = expected_logs(parameters["emissionprob"])
        return Emissions(
            Family.CATEGORICAL, np.exp(logs - self.log_constants(parameters)[..., None])
        )

    def log_constants(self, parameters: Parameters) -> Doubles:
        """Return what each state's expected log density has beside the density of `to_core`."""
        return np.asarray(np.logaddexp.reduce(expected_logs(parameters["emissionprob"]), -1))

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return {"emissionprob": self.prior + counts.first}

    def divergence(self, parameters: Parameters) -> float:
        """Return the Kullback-Leibler divergence of one model's posterior from the prior."""
        return divergence(parameters["emissionprob"], self.prior)
