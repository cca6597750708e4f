"""Turns least-squares class scores into probabilities: a softmax with one fitted factor."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from elmark.elm._checks import Array

_SHARPNESS_RANGE = (1e-2, 1e3)


def probabilities(scores: Array, sharpness: float) -> Array:
    """Return a distribution over the classes for each row of scores."""
    return np.asarray(softmax(sharpness * np.asarray(scores, np.float64), axis=1))


def best_sharpness(scores: Array, targets: Array, weights: Array) -> float:
    """Return the factor of greatest likelihood, for scores of samples that the fit did not see.

    As in Platt scaling, the one-hot targets are softened, so that the factor stays finite.
    """
    doubt = 1 / (len(weights) + 2)
    softened = targets * (1 - doubt) + doubt / targets.shape[1]

    def slope(sharpness: float) -> float:
        excess = probabilities(scores, sharpness) - softened
        return float(np.einsum("i,ij,ij->", weights, excess, scores))

    low, high = _SHARPNESS_RANGE
    if slope(low) >= 0:
        return low
    return high if slope(high) <= 0 else float(brentq(slope, low, high))
