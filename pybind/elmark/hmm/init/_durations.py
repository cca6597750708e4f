"""The start of a semi-Markov model: the plain HMM's, with durations of the same means."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np

from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks
from elmark.distributions._part import Parameters, as_batch, take
from elmark.distributions._protocol import Distribution
from elmark.hmm._model import Model
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.init._search import initialise
from elmark.hmm.init._subsample import in_memory
from elmark.hmm.transitions._semi_markov import SemiMarkov
from elmark.hmm.transitions._start import Start

_LEAST_GAIN, _MOST_STEPS = 0.1, 30
# Of each step that the transitions allow. A subsample may lack one, and EM would never revive it.
_LEAST_SHARE = 1e-3


def initialise_with_durations(
    model: Model, given: Parameters, due: Set[str], *arguments: Any, **options: Any
) -> Parameters:
    """Return what `initialise` does, also for semi-Markov transitions."""
    transitions = model.transitions
    if not isinstance(transitions, SemiMarkov):
        return initialise(model, given, due, *arguments, **options)
    names = frozenset(transitions.duration_names)
    plain = replace(model, transitions=transitions.unstaged, learned=model.learned - names)
    found = initialise(plain, transitions.to_unstaged(given), due - names, *arguments, **options)
    return found | transitions.from_unstaged(found) if "transmat" in due else found


def durations_under(prepared: Prepared, transitions: SemiMarkov, data: Sequences) -> Parameters:
    """Return durations that suit emissions which are given, by fitting a plain chain to them."""
    engine, evidence = prepared.on(in_memory(data) if isinstance(data, Blocks) else data)
    if prepared.evidence is None:
        evidence = evidence.replaced(frames=engine.log_likelihoods(evidence))
    n, learned = prepared.model.n_states, frozenset({"transmat"})
    plain = Model(n, Start(), transitions.unstaged, Distribution(), np.dtype(np.float64), learned)
    own = replace(transitions, pattern=prepared.model.transitions.pattern)
    steps = own.to_unstaged(prepared.parameters)["transmat"]
    steps = (steps + np.eye(n)) / 2
    chain = {"startprob": np.full(n, 1 / n), "transmat": steps}
    em = EM(Steps(plain, evidence), as_batch(chain), _LEAST_GAIN)
    for _ in em.run(ConvergenceMonitor(_LEAST_GAIN, _MOST_STEPS)):
        pass
    fitted = take(em.batch, 0)["transmat"]
    found = transitions.from_matrix(fitted + _LEAST_SHARE * (steps - fitted))
    return {name: found[name] for name in transitions.duration_names}
