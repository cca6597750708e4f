"""A hidden Markov model is a start, transitions and emissions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from elmark._core.counts import Counts
from elmark._core.parameters import Chain
from elmark._core.sequences import Sequences
from elmark.distributions._links import Free
from elmark.distributions._part import Mask, Parameters, Part
from elmark.distributions._protocol import Distribution
from elmark.hmm.transitions._fixed import Score, Transitions
from elmark.hmm.transitions._start import Start


@dataclass(frozen=True)
class Model:
    """The parts of a model. Their parameters are passed beside it, as `_part.py` describes."""

    n_states: int
    start: Start
    transitions: Transitions
    emissions: Distribution
    dtype: np.dtype[Any]
    """The precision of the arithmetic."""
    learned: frozenset[str] = frozenset()
    """The parameters that EM estimates."""

    @property
    def takes_inputs(self) -> bool:
        return self.transitions.takes_inputs or self.emissions.takes_inputs

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.start, self.emissions, self.transitions

    @cached_property
    def learners(self) -> list[tuple[Part, frozenset[str]]]:
        """The parts that have something to learn, each with the names of that."""
        pairs = ((part, self.learned.intersection(part.constraints)) for part in self.parts)
        return [(part, names) for part, names in pairs if names]

    @cached_property
    def has_closed_form(self) -> bool:
        """Whether the M-step of every part has."""
        return all(part.has_closed_form for part in self.parts)

    def learns(self, part: Part) -> bool:
        """Tell whether EM estimates any parameter of one of the parts."""
        return not self.learned.isdisjoint(part.constraints)

    def chain(self, parameters: Parameters) -> Chain:
        """Return the chain that the core runs, for one model or a batch."""
        return self.start.chain(self.transitions, parameters)

    def arrange(self, data: Sequences) -> Sequences:
        """Give each part its share of the inputs."""
        if data.inputs is None:
            return data
        frames = self.emissions.core_frames(data.frames, data.inputs)
        return data.replaced(frames=frames, inputs=self.transitions.core_inputs(data.inputs))

    def update(self, batch: Parameters, counts: Counts, score: Score | None = None) -> Parameters:
        """Run the M-step. With a `score`, a part may try out steps of one model."""
        updated = dict(batch)
        trial = score and (lambda changes: score(updated | changes))
        for part, names in self.learners:
            if part is self.transitions:
                updated |= self.start.update_transitions(
                    self.transitions, batch, counts, names, trial
                )
            else:
                updated |= part.update(batch, counts, names)
        return updated

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, counts: Counts
    ) -> Parameters:
        """Repeat the step from `before` to `now`, for each model of a batch that `moves`."""
        ahead = dict(now)
        for part, names in self.learners:
            ahead |= part.extrapolate(before, now, moves, names, counts)
        return ahead

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        """Say how each parameter that is learned may change."""
        return {
            name: free
            for part, names in self.learners
            for name, free in part.freedom(parameters).items()
            if name in names
        }

    def gradient(self, batch: Parameters, core_counts: Counts) -> Parameters:
        """Return that of the log-likelihood by what is learned, as `Part.gradient` describes."""
        counts = self.transitions.fold(batch, core_counts)
        total = self.start.gradient(batch, counts)
        for part, _ in self.learners:
            if part is not self.start:
                own = part.gradient(batch, core_counts if part is self.transitions else counts)
                total |= {name: values + total.get(name, 0) for name, values in own.items()}
        return total

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        """Count the free values in each parameter."""
        return {k: n for part in self.parts for k, n in part.n_free(parameters, supports).items()}

    def tolerance(self, parameters: Parameters, n_frames: int) -> float:
        """Return the gain at which EM stops by default."""
        n_values = sum(parameters[name].size for name in self.emissions.constraints)
        return self.emissions.tolerance(n_frames, self.n_states, n_values)
