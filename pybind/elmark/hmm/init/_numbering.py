"""Numbers the states by when they occur, so that seeds which find one optimum give one model."""

import numpy as np

from elmark._core.arrays import IntArray, Reals
from elmark.distributions._part import Parameters
from elmark.hmm._model import Model


def order_in_time(posteriors: Reals, rows: IntArray) -> IntArray:
    """Return the states by the mean row of their frames, and those without frames last."""
    weights = posteriors.astype(np.float64, copy=False) + 1e-300
    is_unused = (sizes := np.ones(len(rows)) @ weights) < 0.5
    return np.lexsort(((rows @ weights) / sizes, is_unused))


def reordered(model: Model, parameters: Parameters, order: IntArray) -> Parameters:
    """Return the same model with state ``order[i]`` as state i."""
    n, result = model.n_states, dict(parameters)
    shapes, larger = (model.emissions.shapes(count, None) for count in (n, n + 1))
    for name, shape in shapes.items():
        if shape[:1] != larger[name][:1]:
            result[name] = np.empty(parameters[name].shape)
            for state, old in enumerate(order.tolist()):  # Ctrl-C is heard between them
                result[name][state] = parameters[name][old]
    result["startprob"] = parameters["startprob"][order]
    for name in model.transitions.constraints:
        axis = -2 if name == "transmat" else 0
        result[name] = parameters[name].take(order, axis)
        if name not in model.transitions.duration_names:
            result[name] = result[name].take(order, axis + 1)
    return result
