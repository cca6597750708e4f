"""A model with its parameters, ready for inference on data in memory or in blocks."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from elmark._core.engine import Engine
from elmark._core.parameters import Emissions
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks
from elmark.distributions._part import Parameters
from elmark.hmm._model import Model
from elmark.hmm.inference._blocks import BlockEngine


class Prepared:
    """Raises ValueError if the parameters are not valid.

    `evidence` turns frames into log-likelihoods, in place of the model's emissions. Unless it
    `may_cut`, it is given whole sequences. `centres` are those of `Emissions`.
    """

    def __init__(
        self,
        model: Model,
        parameters: Parameters,
        evidence: Callable[[Sequences], Sequences] | None = None,
        *,
        may_cut: bool = True,
        centres: Any = None,
    ) -> None:
        self.model, self.parameters = model, parameters
        self.evidence = evidence or model.emissions.evidence(parameters)
        self.n_columns, self.may_cut = model.emissions.n_columns(parameters), may_cut
        start, steps, ties, durations = model.chain(parameters)
        emissions = Emissions() if evidence else model.emissions.to_core(parameters)
        if centres is not None:
            emissions = emissions._replace(centres=centres)
        self.engine = Engine(start, steps, emissions, ties, model.dtype, durations)

    def on(self, data: Sequences) -> tuple[Engine, Sequences]:
        """Return what runs the model on `data`, and the input to pass it."""
        if isinstance(data, Blocks):
            blocks = BlockEngine(self.engine, self.evidence, self.may_cut)
            return cast(Engine, blocks), data
        return self.engine, data if self.evidence is None else self.evidence(data)

    def score(self, data: Sequences) -> float:
        """Return the log-likelihood."""
        engine, evidence = self.on(data)
        return engine.score(evidence)

    def viterbi(self, data: Sequences) -> tuple[Any, Any]:
        """Return the most probable path, after its joint log probability."""
        engine, evidence = self.on(data)
        return engine.viterbi(evidence)

    def sample_states(self, uniforms: Any, first_state: int, inputs: Any) -> Any:
        """Run the chain for one step per number in [0, 1), from `first_state` unless that is -1."""
        ties = self.engine.arguments[3]
        if ties is None:
            return self.engine.sample_states(uniforms, first_state, inputs)
        first = first_state if first_state < 0 else int(np.argmax(ties == first_state))
        return ties[self.engine.sample_states(uniforms, first, inputs)].astype(np.int64)
