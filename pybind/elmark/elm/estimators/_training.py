"""A ridge fit of real targets on random features, which later samples can extend."""

from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from elmark._data.spread import Spread
from elmark.elm._checks import Array, Precision
from elmark.elm.estimators._evidence import Statistics, best_penalty
from elmark.elm.estimators._features import FeatureLayer, draw_features
from elmark.elm.estimators._inputs import fit_scaling, motion_from
from elmark.elm.estimators._leave_one_out import LeaveOneOut, Penalties
from elmark.elm.estimators._samples import Batch, Coding, Samples, dense
from elmark.elm.estimators._subsample import Subsample, distinct_rows, lowest_hashes
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import SILENT
from elmark.elm.solvers._least_squares import solved

_LINEAR_TERMS = (1024, 4096)  # the bounds of their limit, which is the number of rows
_DRIFTED_SHARE = 1 / 3


class Settings(NamedTuple):
    """An estimator's checked parameters. None stands for "auto"."""

    n_neurons: int | None
    activation: str
    alpha: float | None
    precision: Precision
    random: Any


class Stream(NamedTuple):
    """What lets `partial_fit` scale the features again."""

    subsample: Subsample
    ends: Array
    """The least and greatest value of each column in use, when it was last scaled."""

    def has_drifted(self, subsample: Subsample, columns: Array) -> bool:
        """Tell whether much of a later subsample lies outside those ends, in any column."""
        X = dense(subsample.batch.X[:, columns])
        is_outside = (self.ends[0] > X) | (self.ends[1] < X)
        return bool(is_outside.mean(axis=0).max() > _DRIFTED_SHARE)


class Training(NamedTuple):
    """A layer, and what is known of the samples so far."""

    layer: FeatureLayer
    offset: Array
    """Targets are summed about this, so that a large mean costs no digits."""
    statistics: Statistics | None
    hashes: Array
    """Those of a `Subsample`, which count the distinct rows."""
    unhashed: float
    """The number of samples that came without hashes."""
    stream: Stream | None


class Solution(NamedTuple):
    """Output weights, with their penalties and the Cholesky factor of the penalised H'H."""

    penalties: Penalties
    factor: Array
    beta: Array


def extended(
    training: Training | None,
    samples: Samples,
    coding: Coding,
    settings: Settings,
    is_stream: bool,
) -> tuple[Training, Subsample]:
    """Add samples. Also return a subsample: of all so far, or of these if no rows were kept."""
    subsample = samples.summary(partial(Subsample.of, coding), Subsample.merged)
    earlier = None
    if training and (stream := training.stream):
        new, subsample = subsample, stream.subsample.merged(subsample)
        if stream.subsample.is_complete or stream.has_drifted(subsample, training.layer.columns):
            kept = stream.subsample.standing_for_all()
            earlier, subsample = kept.batch._replace(counts=kept.gram_counts), kept.merged(new)
            training = None
    training = training or _started(subsample, coding, settings, is_stream)
    layer = training.layer
    if training.statistics or not subsample.is_complete:
        layer = _with_new_variation(layer, samples)
    gather = partial(_gathered, layer, coding, training.offset)
    statistics = samples.summed(gather, Statistics.merged)
    if earlier:
        statistics = gather(statistics, earlier)
    layer.without_overflow(statistics.gram)
    if training.statistics:
        statistics = statistics.merged(training.statistics)
    return training._replace(
        layer=layer,
        statistics=statistics,
        hashes=lowest_hashes(np.concatenate([training.hashes, subsample.hashes])),
        stream=training.stream and training.stream._replace(subsample=subsample),
    ), subsample


def _started(subsample: Subsample, coding: Coding, settings: Settings, is_stream: bool) -> Training:
    """Scale the features and draw the neurons."""
    batch = subsample.batch
    if not subsample.rows:
        raise ValueError("every sample has the weight zero")
    rows = len(batch.y) if subsample.is_complete else subsample.rows
    count = settings.n_neurons or _neuron_count(rows, batch.X.shape[1])
    scaling = fit_scaling(batch, coding, int(np.clip(rows, *_LINEAR_TERMS)))
    layer = FeatureLayer(
        draw_features(scaling, settings.activation, count, settings.precision, settings.random)
    )
    stream = None
    if is_stream:
        X = dense(batch.X[:, layer.columns])
        stream = Stream(subsample, np.array([X.min(axis=0), X.max(axis=0)], np.float64))
    if coding.class_weights is None:
        offset = Spread.of(batch.y, batch.counts).mean
    else:
        shares = np.bincount(batch.y[:, 0], coding.weights(batch), len(coding.class_weights))
        offset = shares / shares.sum()
    return Training(layer, offset, None, subsample.hashes, 0, stream)


def _neuron_count(rows: int, columns: int) -> int:
    """Return what "auto" stands for. Beyond 1,200, only a wide table repays the time."""
    count = max(min(10 * rows**0.5, 1200), min(5 * columns, rows / 10))
    return int(np.clip(round(count, -2), 500, 4000))


def _with_new_variation(layer: FeatureLayer, samples: Samples) -> FeatureLayer:
    """Scale the columns that have been constant so far, if they vary in these samples."""
    known = layer.features.inputs
    if not (is_idle := known.scale == 0).any():
        return layer
    motion = samples.summary(
        partial(motion_from, known.column[is_idle], known.origin[is_idle]), add
    )
    inputs = known.with_new_variation(motion)
    return layer if inputs is known else FeatureLayer(layer.features._replace(inputs=inputs))


def _gathered(
    layer: FeatureLayer, coding: Coding, offset: Array, total: Statistics | None, batch: Batch
) -> Statistics:
    gram, squares = total or (None, np.zeros(len(offset)))
    for rows, X in layer.parts(batch.X, len(offset)):
        part = Batch(X, batch.y[rows], batch.counts[rows])
        T, weights = coding.targets(part), coding.weights(part)
        T -= offset
        gram = layer.extended(SILENT, gram, X, T, None if (weights == 1).all() else weights)
        squares = squares + np.einsum("i,ij,ij->j", weights, T, T)
    return Statistics(gram or Gram.zeros(np, layer.size, len(offset)), squares)


def solution(
    training: Training, alpha: float | None, validation: LeaveOneOut | None, before: Penalties
) -> Solution:
    """Solve. Without rows to leave out, "auto" scales the penalties `before` by the evidence."""
    layer, statistics, is_linear = (
        training.layer,
        training.statistics,
        training.layer.features.is_linear,
    )
    assert statistics
    if alpha is not None:
        penalties = Penalties(alpha, alpha)
    elif validation:
        penalties = validation.best_penalties()
    else:
        ratio = before.linear / before.neurons if before.neurons else 1
        samples = training.unhashed + distinct_rows(training.hashes)
        best = best_penalty(
            statistics, samples, Penalties(1, ratio).ridge(is_linear), layer.precision
        )
        penalties = Penalties(best, best * ratio)
    factor, beta = solved(
        layer.algebra, statistics.gram, penalties.ridge(is_linear), layer.precision
    )
    return Solution(penalties, factor.lower, beta)
