"""Small models and data that the tests share, and a reference that enumerates every path."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from elmark import hmm

START = [0.6, 0.4]
A = [[0.9, 0.1], [0.2, 0.8]]
COVARIANCE_TYPES = ["spherical", "diag", "tied", "full"]
FAMILIES = [
    "categorical",
    "multinomial",
    "poisson",
    *(f"{family}-{kind}" for family in ("gaussian", "gmm") for kind in COVARIANCE_TYPES),
]


def with_parameters(model, **parameters):
    for name, value in parameters.items():
        setattr(model, f"{name}_", value)
    return model


def gauss(means=(0, 3), startprob=START, transmat=A, **settings):
    model = hmm.GaussianHMM(len(means), **{"init_params": ""} | settings)
    means, covars = np.reshape(means, (-1, 1)).astype(float), np.ones((len(means), 1))
    return with_parameters(
        model, startprob=startprob, transmat=transmat, means=means, covars=covars
    )


def cat(**settings):
    model = hmm.CategoricalHMM(2, **{"init_params": ""} | settings)
    emissions = [[0.7, 0.3, 0], [0.2, 0.8, 0]]
    return with_parameters(model, startprob=START, transmat=A, emissionprob=emissions)


def two_level(seed=0):
    return np.random.default_rng(seed).normal(np.repeat([0.0, 6.0], 100))


def sticky(n, stay):
    return np.where(np.eye(n, dtype=bool), stay, (1 - stay) / (n - 1))


def unfitted(family, module=hmm, n_states=3, **settings):
    name, _, kind = family.partition("-")
    if kind:
        settings["covariance_type"] = kind
    if name == "gmm":
        return module.GMMHMM(n_states, n_mix=2, **settings)
    if name == "multinomial":
        settings.setdefault("n_trials", 12)
    return getattr(module, f"{name.capitalize()}HMM")(n_states, **settings)


def random_model(family, seed=0, module=hmm, **settings):
    """Return a model of 3 states and 4 features; elmark's and hmmlearn's get the same values."""
    rng = np.random.default_rng(seed)
    name, _, kind = family.partition("-")
    parameters = {
        "startprob": rng.dirichlet([5] * 3),
        "transmat": 0.8 * np.eye(3) + 0.2 * rng.dirichlet([5] * 3, 3),
    }
    if name == "poisson":
        parameters["lambdas"] = rng.uniform(0.5, 12, (3, 4))
    elif not kind:
        parameters["emissionprob"] = 0.6 * np.eye(3, 4) + 0.4 * rng.dirichlet([2] * 4, 3)
    else:
        leading = (3, 2) if name == "gmm" else (3,)
        roots = rng.normal(size=(*leading, 4, 4)) / 2
        full = roots @ roots.mT + np.eye(4) / 2
        parameters["means"] = rng.normal(0, 3, (*leading, 4))
        parameters["covars"] = {
            "spherical": full[..., 0, 0],
            "diag": full.diagonal(axis1=-2, axis2=-1),
            "tied": full[..., 0, :, :],
            "full": full,
        }[kind].copy()
        if name == "gmm":
            parameters["weights"] = rng.dirichlet([9, 9], 3)
    model = unfitted(family, module, **{"init_params": ""} | settings)
    return with_parameters(model, **parameters)


def parameters_of(model):
    names = (
        "startprob_",
        "transmat_",
        "emissionprob_",
        "lambdas_",
        "means_",
        "covars_",
        "weights_",
    )
    return {name: np.array(getattr(model, name)) for name in names if hasattr(model, name)}


def assert_same_parameters(model, other, rtol=0.0, atol=0.0):
    ours, theirs = parameters_of(model), parameters_of(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol, atol, err_msg=name)


def every_path(startprob, transmat, likelihoods):
    """Return each path and its joint probability with the frames."""
    n_frames, n_states = likelihoods.shape
    paths = np.array(list(itertools.product(range(n_states), repeat=n_frames)))
    steps = np.asarray(transmat)[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    emitted = likelihoods[np.arange(n_frames), paths].prod(axis=1)
    return paths, np.asarray(startprob)[paths[:, 0]] * steps * emitted


def agreement(path, truth):
    """Return the share of frames that agree, under the best numbering of the states."""
    shared = np.zeros((max(path) + 1, max(truth) + 1))
    np.add.at(shared, (path, truth), 1)
    return shared[linear_sum_assignment(shared, maximize=True)].sum() / len(truth)
