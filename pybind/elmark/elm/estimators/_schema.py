"""An estimator's `Training` as the plain values of a model file, and back."""

from typing import Any

import numpy as np

from elmark.elm.estimators._evidence import Statistics
from elmark.elm.estimators._features import FeatureLayer, Features
from elmark.elm.estimators._inputs import Inputs
from elmark.elm.estimators._samples import Batch
from elmark.elm.estimators._subsample import Subsample
from elmark.elm.estimators._training import Stream, Training
from elmark.elm.solvers._gram import Gram


def stored(training: Training) -> dict[str, Any]:
    """Return the field "training"."""
    features, statistics = training.layer.features, training.statistics
    assert statistics
    return {
        "activation": features.kind,
        "inputs": features.inputs._asdict(),  # by their names in elmark.h
        "linear_biases": features.linear_biases,
        "weights": features.weights,
        "biases": features.biases,
        "offset": training.offset,
        "hh": statistics.gram.hh,
        "th": statistics.gram.th,
        "squares": statistics.squares,
        "hashes": training.hashes,
        "unhashed": training.unhashed,
        "stream": training.stream and _stored_stream(training.stream),
    }


def _stored_stream(stream: Stream) -> dict[str, Any]:
    (_, (X, y, counts), gram_counts, total, rows), ends = stream
    subsample = {"X": X, "y": y, "counts": counts, "gram_counts": gram_counts}
    return subsample | {"total": total, "rows": rows, "ends": ends}


def restored(field: dict[str, Any]) -> Training:
    """Undo `stored`."""
    inputs, hashes, stream = Inputs(**field["inputs"]), field["hashes"], None
    neurons = field["linear_biases"], field["weights"], field["biases"]
    if kept := field["stream"]:
        batch = Batch(kept["X"], kept["y"], kept["counts"])
        subsample = Subsample(hashes, batch, kept["gram_counts"], kept["total"], kept["rows"])
        stream = Stream(subsample, kept["ends"])
    layer = FeatureLayer(Features(field["activation"], inputs, *neurons))
    statistics = Statistics(Gram(field["hh"], field["th"]), field["squares"])
    return Training(layer, field["offset"], statistics, hashes, field["unhashed"], stream)


def from_version_1(features: Any, offset: Any, evidence: Any) -> dict[str, Any]:
    """Return the field "training". Version 1 had no clipping, no linear terms and no hashes."""
    (kind, origin, scale, weights, biases), (hh, th, squares, samples) = features, evidence
    return {
        "activation": kind,
        "inputs": Inputs.unclipped(origin, scale)._asdict(),
        "linear_biases": np.empty(0),
        "weights": weights,
        "biases": biases,
        "offset": offset,
        "hh": hh,
        "th": th,
        "squares": squares,
        "hashes": np.empty(0, np.uint64),
        "unhashed": samples,
        "stream": None,
    }
