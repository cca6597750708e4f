"""Variational Bayes (MacKay 1997; Beal 2003): EM on posteriors, which raises a lower bound.

The E-step is the usual one, under weights that are the exponentials of expected logarithms and so
sum to less than 1. The M-step adds its statistics to the priors.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from elmark._core.conjugate import dirichlet_divergence, dirichlet_logs
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import Chain, LogWeights
from elmark.distributions._part import Parameters, Part
from elmark.hmm._model import Model
from elmark.hmm.fit._steps import Steps
from elmark.hmm.transitions._fixed import Score, Transitions
from elmark.hmm.transitions._start import Start


@dataclass(frozen=True, kw_only=True)
class DirichletStart(Start):
    """The parameter "startprob" holds the concentrations of the posterior."""

    concentrations: Any

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return {"startprob": self.concentrations + counts.start}

    def divergence(self, parameters: Parameters) -> float:
        return dirichlet_divergence(parameters["startprob"], self.concentrations)


@dataclass(frozen=True, kw_only=True)
class DirichletTransitions(Transitions):
    """The parameter "transmat" holds the concentrations of the posterior."""

    concentrations: Any

    constraints: ClassVar[Mapping[str, Constraint]] = {"transmat": Constraint.POSITIVE}
    extrapolate = Part.extrapolate

    def update(
        self, batch: Parameters, counts: Counts, learned: Set[str], score: Score | None = None
    ) -> Parameters:
        return {"transmat": self.concentrations + counts.transitions}

    def divergence(self, parameters: Parameters) -> float:
        return dirichlet_divergence(parameters["transmat"], self.concentrations)


class VariationalModel(Model):
    """Each part has a `divergence`, and the emissions `log_constants`."""

    def freedom(self, parameters: Parameters) -> NoReturn:
        raise NotImplementedError("the lower bound has no gradient")

    def chain(self, parameters: Parameters) -> Chain:
        """Let each step into a state carry the constant of that state's emissions."""
        emissions: Any = self.emissions
        constants = emissions.log_constants(parameters)
        steps = LogWeights(dirichlet_logs(parameters["transmat"], constants))
        return Chain(dirichlet_logs(parameters["startprob"], constants), steps)


class VariationalSteps(Steps):
    """Their score is the evidence lower bound, for a batch of one."""

    def _divergence(self, batch: Parameters) -> float:
        parts: Any = self.model.parts
        return float(sum([part.divergence(batch) for part in parts]))

    def expect(self, batch: Parameters) -> Counts:
        counts = super().expect(batch)
        counts.log_prob[0] -= self._divergence(batch)
        return counts

    def score(self, batch: Parameters) -> float:
        return super().score(batch) - self._divergence(batch)
