"""An estimator's `Training` as the plain values of a model file, and back."""

from typing import Any

import numpy as np

from elmark.elm.estimators._drift import Drift
from elmark.elm.estimators._evidence import Statistics
from elmark.elm.estimators._features import FeatureLayer, Features
from elmark.elm.estimators._inputs import Inputs
from elmark.elm.estimators._outliers import Screen
from elmark.elm.estimators._training import Training
from elmark.elm.solvers._gram import Gram


def stored(training: Training) -> dict[str, Any]:
    """Return the field "training", which holds no rows."""
    features, statistics = training.layer.features, training.statistics
    assert statistics
    return {
        "activation": features.kind,
        "inputs": features.inputs._asdict(),  # by their names in elmark.h
        "linear_biases": features.linear_biases,
        "weights": features.weights,
        "biases": features.biases,
        "rounds": features.rounds,
        "offset": training.offset,
        "hh": statistics.gram.hh,
        "th": statistics.gram.th,
        "squares": statistics.squares,
        "hashes": training.hashes,
        "unhashed": training.unhashed,
        "target_bounds": training.screen.bounds,
        "dropped": training.screen.dropped,
        "drift": training.drift and training.drift._asdict(),
    }


def restored(field: dict[str, Any]) -> Training:
    """Undo `stored`."""
    neurons = field["linear_biases"], field["weights"], field["biases"], field["rounds"]
    return Training(
        FeatureLayer(Features(field["activation"], Inputs(**field["inputs"]), *neurons)),
        field["offset"],
        Statistics(Gram(field["hh"], field["th"]), field["squares"]),
        field["hashes"],
        field["unhashed"],
        Screen(field["target_bounds"], field["dropped"]),
        field["drift"] and Drift(**field["drift"]),
    )


def from_version_1(features: Any, offset: Any, evidence: Any) -> dict[str, Any]:
    """Return the field "training". Version 1 had no clipping, no linear terms and no hashes."""
    (kind, origin, scale, weights, biases), (hh, th, squares, samples) = features, evidence
    return {
        "activation": kind,
        "inputs": Inputs.unclipped(origin, scale)._asdict(),
        "linear_biases": np.empty(0),
        "weights": weights,
        "biases": biases,
        "rounds": False,
        "offset": offset,
        "hh": hh,
        "th": th,
        "squares": squares,
        "hashes": np.empty(0, np.uint64),
        "unhashed": samples,
        "target_bounds": Screen.open(len(offset)).bounds,
        "dropped": 0,
        "drift": None,
    }
