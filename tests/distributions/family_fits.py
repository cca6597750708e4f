"""Fits of parts, with no estimator in front."""

from dataclasses import replace

import numpy as np

from elmark._core.sequences import Sequences
from elmark.distributions._part import as_batch, take
from elmark.distributions._product import Factor, Product
from elmark.hmm._model import Model
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.init._search import initialise
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._start import Start

CHAIN = {"startprob": np.array([0.5, 0.5]), "transmat": np.array([[0.95, 0.05], [0.1, 0.9]])}


def product(**families):
    pairs = ((k, f if isinstance(f, tuple) else (f, 1)) for k, f in families.items())
    return Product(factors=tuple(Factor(name, *pair) for name, pair in pairs))


def arrays(**parameters):
    """Parameters of one column, from a value for each state."""
    return {name: np.array(values, float)[:, None] for name, values in parameters.items()}


def prefixed(name, parameters):
    return {f"{name}.{k}": values for k, values in parameters.items()}


def model_of(emissions, n_states=2, dtype=np.float64):
    model = Model(n_states, Start(), Transitions(), emissions, np.dtype(dtype))
    return replace(model, learned=frozenset(k for part in model.parts for k in part.constraints))


def steps_on(emissions, frames, n_states=2):
    data = frames if isinstance(frames, Sequences) else Sequences(frames)
    emissions = emissions.for_data(data, n_states, np.dtype(np.float64))
    return Steps(model_of(emissions, n_states), data)


def uniform_chain(n):
    return {"startprob": np.full(n, 1 / n), "transmat": np.full((n, n), 1 / n)}


def log_densities(emissions, parameters, frames, dtype=np.float64):
    n = len(next(iter(parameters.values())))
    prepared = Prepared(model_of(emissions, n, dtype), uniform_chain(n) | parameters)
    engine, evidence = prepared.on(Sequences(frames))
    return engine.log_likelihoods(evidence)


def simulate(emissions, parameters, n_frames, seed=0):
    rng, prepared = np.random.default_rng(seed), Prepared(model_of(emissions), CHAIN | parameters)
    states = prepared.sample_states(rng.random(n_frames), -1, None)
    return emissions.sample(parameters, states, rng), states


def fit(emissions, frames, n_states=2, seed=0):
    """Return the fitted model, ready for inference."""
    steps = steps_on(emissions, frames, n_states)
    model, given, rng = steps.model, uniform_chain(n_states), np.random.default_rng(seed)
    first = initialise(model, given, model.learned, steps.data, rng)
    monitor = ConvergenceMonitor(model.tolerance(first, len(frames)), 500)
    em = EM(steps, as_batch(first), monitor.tol)
    for _ in em.run(monitor):
        pass
    return Prepared(model, take(em.batch, 0))


def path_of(prepared, frames):
    return prepared.viterbi(Sequences(frames))[1]
