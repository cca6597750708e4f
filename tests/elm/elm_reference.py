"""The formulas of the ELM, as plainly as NumPy can say them, and small problems."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

import elmark

KINDS = elmark.ELM.flist
METRICS = {"rbf_l1": "cityblock", "rbf_l2": "euclidean", "rbf_linf": "chebyshev"}


def activations(X, func, W, B):
    X, W, B = (np.asarray(array, np.float64) for array in (X, W, B))
    if func in METRICS:
        return np.exp(-(cdist(X, W.T, METRICS[func]) ** 2) / B)
    named = {"lin": np.positive, "sigm": lambda z: expit(-z), "tanh": np.tanh}
    return (named | {"relu": lambda z: z.clip(0)}).get(func, func)(X @ W + B)


def hidden(model, X):
    return np.hstack([activations(X, func, W, B) for _, func, W, B in model.nnet.neurons])


def ridge(H, T, norm, weights=None):
    weighted = H if weights is None else H * weights[:, None]
    return np.linalg.solve(weighted.T @ H + norm * np.eye(H.shape[1]), weighted.T @ T)


def machine(inputs, outputs, neurons=20, kind="sigm", **options):
    model = elmark.ELM(inputs, outputs, **{"random_state": 1} | options)
    model.add_neurons(neurons, kind)
    return model


def regression(rng, samples=200, inputs=4, outputs=2):
    X = rng.standard_normal((samples, inputs))
    T = np.sin(X @ rng.standard_normal((inputs, outputs)) / np.sqrt(inputs))
    return X, T + 0.1 * rng.standard_normal(T.shape)


def classification(rng, samples=150, inputs=4, shares=(0.6, 0.3, 0.1)):
    labels = rng.choice(len(shares), samples, p=shares)
    centres = rng.standard_normal((len(shares), inputs))
    return centres[labels] + rng.standard_normal((samples, inputs)), np.eye(len(shares))[labels]
