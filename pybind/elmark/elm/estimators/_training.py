"""A ridge fit of real targets on random features, which later samples can extend."""

from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from elmark._data.spread import Spread
from elmark.elm._checks import Array, Precision
from elmark.elm.estimators._drift import Drift
from elmark.elm.estimators._evidence import Statistics
from elmark.elm.estimators._features import FeatureLayer, draw_features
from elmark.elm.estimators._inputs import fit_scaling, motion_from
from elmark.elm.estimators._outliers import Screen
from elmark.elm.estimators._samples import Batch, Coding, Samples
from elmark.elm.estimators._subsample import Subsample, lowest_hashes, merged_repeats
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import SILENT

_WORTH_MERGING = 500  # neurons, from which a row costs far more to sum than to hash
_LINEAR_TERMS = (1024, 4096)  # the bounds of their limit, which is the number of rows


class Settings(NamedTuple):
    """An estimator's checked parameters. None stands for "auto"."""

    n_neurons: int | None
    activation: str
    alpha: float | None
    precision: Precision
    rounds: bool
    random: Any
    drops_outliers: bool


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
    screen: Screen
    drift: Drift | None
    """None if the scaling stays, as in models of version 1."""
    kept: Subsample | None = None
    """All rows of a stream that is still short. They are never saved."""


class Sums(NamedTuple):
    """The statistics of the ordinary rows, and the rows whose targets are suspect."""

    statistics: Statistics
    suspects: Subsample | None

    def merged(self, other: "Sums") -> "Sums":
        """Return those of both."""
        return Sums(
            self.statistics.merged(other.statistics), _joined(self.suspects, other.suspects)
        )


def _joined(first: Subsample | None, second: Subsample | None) -> Subsample | None:
    return first.merged(second) if first and second else first or second


def started(subsample: Subsample, coding: Coding, settings: Settings, neurons: int) -> Training:
    """Scale the features and draw the neurons."""
    if not subsample.rows:
        raise ValueError("every sample has the weight zero")
    batch = subsample.batch
    if coding.class_weights is None:
        screen = Screen.open(batch.y.shape[1])
        screen = screen.for_rows(subsample) if settings.drops_outliers else screen
        batch, _ = screen.split(batch)
        offset = Spread.of(batch.y, batch.counts).mean
    else:
        shares = np.bincount(batch.y[:, 0], coding.weights(batch), len(coding.class_weights))
        screen, offset = Screen.open(1), shares / shares.sum()
    scaling = fit_scaling(batch, coding, most_linear_terms(subsample))
    layer = FeatureLayer(
        draw_features(
            scaling,
            settings.activation,
            neurons,
            settings.precision,
            settings.rounds,
            settings.random,
        )
    )
    drift = Drift.at_rest(scaling.mean, scaling.variance, subsample.total)
    return Training(layer, offset, None, subsample.hashes, 0, screen, drift)


def most_linear_terms(subsample: Subsample) -> int:
    """Return the limit on the linear terms."""
    return int(np.clip(subsample.size, *_LINEAR_TERMS))


def continued(
    training: Training, samples: Samples, subsample: Subsample, settings: Settings
) -> Training:
    """Prepare for later samples, of which this is a subsample."""
    layer, statistics = _with_new_variation(training.layer, samples), training.statistics
    assert statistics
    if drift := training.drift:
        drift, layer, statistics = drift.followed(layer, statistics, subsample.standing_for_all())
    screen = training.screen
    if settings.drops_outliers:
        screen = screen.for_rows(subsample)
    else:
        screen = screen._replace(bounds=screen.bounds * np.nan)
    hashes = lowest_hashes(np.concatenate([training.hashes, subsample.hashes]))
    return training._replace(
        layer=layer, statistics=statistics, hashes=hashes, screen=screen, drift=drift
    )


def extended(
    training: Training, samples: Samples, kept: Batch | None, subsample: Subsample, coding: Coding
) -> tuple[Training, Subsample]:
    """Add samples and `kept` rows. In the subsample of both, dropped rows come back weightless."""
    layer, offset, screen = training.layer, training.offset, training.screen
    if not training.statistics and not subsample.is_complete:
        layer = _with_new_variation(layer, samples)
    gather = partial(_screened, layer, coding, offset, screen)
    sums = samples.summed(gather, Sums.merged)
    statistics, suspects = gather(sums, kept) if kept else sums
    if training.statistics:
        statistics = statistics.merged(training.statistics)
    if suspects:
        batch = suspects.standing_for_all()
        is_wild = screen.wild_rows(batch, layer, statistics.gram, offset)
        statistics = _gathered(layer, coding, offset, statistics, screen.without(batch, is_wild))
        is_dropped = np.isin(subsample.hashes, suspects.hashes[is_wild])
        subsample = subsample._replace(batch=screen.without(subsample.batch, is_dropped))
        screen = screen._replace(dropped=screen.dropped + float(batch.counts[is_wild].sum()))
    if training.statistics and coding.class_weights is None:
        screen = screen.widened(subsample.batch.y[subsample.batch.counts > 0], offset)
    layer.without_overflow(statistics.gram)
    return training._replace(layer=layer, statistics=statistics, screen=screen), subsample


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


def _screened(
    layer: FeatureLayer,
    coding: Coding,
    offset: Array,
    screen: Screen,
    total: Sums | None,
    batch: Batch,
) -> Sums:
    statistics, earlier = total or (None, None)
    ordinary, suspects = screen.split(batch)
    return Sums(_gathered(layer, coding, offset, statistics, ordinary), _joined(earlier, suspects))


def _gathered(
    layer: FeatureLayer, coding: Coding, offset: Array, total: Statistics | None, batch: Batch
) -> Statistics:
    gram, squares = total or (None, np.zeros(len(offset)))
    for rows, X in layer.parts(batch.X, len(offset)):
        part = Batch(X, batch.y[rows], batch.counts[rows])
        T, weights = coding.targets(part), coding.weights(part)
        T -= offset
        squares = squares + np.einsum("i,ij,ij->j", weights, T, T)
        if layer.size >= _WORTH_MERGING:
            X, T, weights = merged_repeats(X, T, weights)
        gram = layer.extended(SILENT, gram, X, T, None if (weights == 1).all() else weights)
    return Statistics(gram or Gram.zeros(np, layer.size, len(offset)), squares)
