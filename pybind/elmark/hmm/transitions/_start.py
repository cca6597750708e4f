"""The distribution of a sequence's first state."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, estimate_distributions
from elmark._core.parameters import Chain, Logistic
from elmark._core.stationary import stationary, stationary_gradient
from elmark.distributions._links import Link, Reported
from elmark.distributions._part import Mask, Parameters, Part
from elmark.hmm.transitions._fixed import Score, Transitions

# No step of EM shrinks a transition by more than this on account of a stationary start.
_LEAST_SHARE = 0.1
_LEAST_STEPS = 1e-6  # from a state, below which its row is not estimated


@dataclass(frozen=True, kw_only=True)
class Start(Part):
    """A free distribution, with an optional Dirichlet prior."""

    prior: Doubles | None = None

    constraints: ClassVar[Mapping[str, Constraint]] = {"startprob": Constraint.SIMPLEX}

    @property
    def has_prior(self) -> bool:
        return self.prior is not None

    def probabilities(self, parameters: Parameters) -> Doubles:
        """Return the distribution, for one model or a batch; under covariates, at their origin."""
        return parameters["startprob"]

    def chain(self, transitions: Transitions, parameters: Parameters) -> Chain:
        """Return the chain that the core runs, for one model or a batch."""
        return transitions.to_core(self.probabilities(parameters), parameters)

    def update_transitions(
        self,
        part: Transitions,
        batch: Parameters,
        counts: Counts,
        learned: Set[str],
        score: Score | None,
    ) -> Parameters:
        """Run the M-step of the transitions, on which a start may depend."""
        return part.update(batch, counts, learned, score)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return {"startprob": estimate_distributions(batch["startprob"], counts.start, self.prior)}

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        """Stay: with few sequences the start runs to a corner, and cannot come back."""
        return {}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return {"startprob": counts.start}

    def reported(self, batch: Parameters) -> list[Reported]:
        return [Reported("start", batch["startprob"], Link.LOGIT)]


@dataclass(frozen=True, kw_only=True)
class StationaryStart(Start):
    """The stationary distribution of the transitions; with covariates, of a sequence's first.

    It has no parameters, and ignores "startprob". The core handles the case of covariates, whose
    counts of steps then include what `gradient` gives for a fixed matrix.
    """

    constraints: ClassVar[Mapping[str, Constraint]] = {}

    @property
    def has_closed_form(self) -> bool:
        return False

    def probabilities(self, parameters: Parameters) -> Doubles:
        return stationary(parameters["transmat"])[0]

    def chain(self, transitions: Transitions, parameters: Parameters) -> Chain:
        chain = super().chain(transitions, parameters)
        if type(chain.transmat) is Logistic:
            return chain._replace(transmat=chain.transmat._replace(stationary=True))
        return chain

    def update_transitions(
        self,
        part: Transitions,
        batch: Parameters,
        counts: Counts,
        learned: Set[str],
        score: Score | None,
    ) -> Parameters:
        """Count the start's gradient as steps: the one-step-late EM of Green (1990).

        Its fixed points are those of the exact likelihood. It may overshoot, so `score` decides.
        """
        if not part.takes_inputs:
            steps = counts.transitions
            least = np.minimum(steps, batch["transmat"] * np.add.reduce(steps, -1, keepdims=True))
            starts = _unmet_starts(batch["transmat"], steps, counts.start)
            steps = steps + stationary_gradient(batch["transmat"], starts)
            counts = counts._replace(transitions=np.maximum(steps, _LEAST_SHARE * least))
        updated = part.update(batch, counts, learned, score)
        if score is None or score(updated) >= counts.log_prob[0]:
            return updated
        return {name: batch[name] for name in learned}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        """Return what the start adds to the gradient of the transitions."""
        return {"transmat": stationary_gradient(batch["transmat"], counts.start)}

    def reported(self, batch: Parameters) -> list[Reported]:
        return []


def _unmet_starts(matrices: Doubles, steps: Doubles, starts: Doubles) -> Doubles:
    """Take from the counts of first states what the step itself will meet, to first order.

    This makes it one of Fisher scoring. Without it, a panel with many starts and few switches
    overshoots by far.
    """
    if (n_sequences := starts[0].sum()) < 1.5:
        return starts
    shares, identity = stationary(matrices)[0][:, None], np.eye(starts.shape[-1])
    fundamental = np.linalg.pinv(identity - matrices + shares)
    totals = steps.sum(axis=-1)[:, None]
    per_step = np.divide(shares, totals, out=np.zeros(shares.shape), where=totals > _LEAST_STEPS)
    drift = (per_step @ steps - (per_step * totals) @ matrices) @ fundamental
    weights, transposed = per_step * shares, matrices.swapaxes(1, 2)
    spread = identity * (weights @ matrices) - (transposed * weights) @ matrices
    response = identity * shares + n_sequences * fundamental.swapaxes(1, 2) @ spread @ fundamental
    unmet = (starts[:, None] - n_sequences * drift) @ np.linalg.pinv(response, hermitian=True)
    return np.asarray(unmet * shares)[:, 0]
