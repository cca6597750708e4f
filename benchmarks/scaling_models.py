"""The models that the scaling benchmarks fit."""

from typing import Any

import numpy as np

import elmark


def network(inputs: int, neurons: int) -> Any:
    """Return an untrained ELM."""
    model = elmark.HPELM(inputs, 1, norm=1, tprint=None, random_state=0)
    model.add_neurons(neurons, "sigm")
    return model


def chain(states: int, features: int, **settings: Any) -> Any:
    """Return a Gaussian HMM with parameters, from which `fit` starts."""
    model = elmark.hmm.GaussianHMM(states, init_params="", tol=0, **settings)
    model.startprob_ = np.full(states, 1 / states)
    model.transmat_ = 0.9 * np.eye(states) + 0.1 / states
    model.means_ = np.random.default_rng(0).normal(0, 4 / features**0.5, (states, features))
    model.covars_ = np.ones((states, features))
    return model
