"""The steps of `fit` and `partial_fit`: how many neurons, which penalties, and the solve."""

from functools import partial
from typing import NamedTuple

import numpy as np

from elmark.elm._checks import Array
from elmark.elm.estimators._evidence import best_penalty
from elmark.elm.estimators._leave_one_out import LeaveOneOut, Penalties
from elmark.elm.estimators._samples import Coding, Samples
from elmark.elm.estimators._subsample import Subsample, distinct_rows
from elmark.elm.estimators._training import (
    Settings,
    Training,
    continued,
    extended,
    most_linear_terms,
    started,
)
from elmark.elm.solvers._least_squares import solved

_PILOT_NEURONS = 500
_PILOT_COST = 1 / 3  # of the full Gram matrix, at most
_SATURATED = 0.4  # degrees of freedom for each neuron, from which more neurons help


class Fit(NamedTuple):
    """Output weights, with their penalties and the Cholesky factor of the penalised H'H."""

    training: Training
    penalties: Penalties
    factor: Array
    beta: Array
    validation: LeaveOneOut | None
    is_fresh: bool
    """Whether it began anew, so that `validation` draws on all samples so far."""

    def degrees_of_freedom(self) -> float:
        """Return the effective number of neurons: their share of the trace of the hat matrix."""
        layer = self.training.layer
        count = len(layer.features.biases)
        inverse = layer.algebra.substitute(
            self.factor, np.eye(count, layer.size, layer.size - count)
        )
        return count - self.penalties.neurons * float(np.einsum("ij,ij->", inverse, inverse))


def fitted(samples: Samples, coding: Coding, settings: Settings) -> Fit:
    """Fit to these samples alone.

    The random features that ridge regression needs follow its degrees of freedom (Bach 2017). So
    on a long table, "auto" first tries whether a few will do.
    """
    subsample, start = _subsample(samples, coding), None
    neurons = settings.n_neurons or _neuron_count(subsample)
    terms = min(subsample.batch.X.shape[1], most_linear_terms(subsample))
    is_cheap = (terms + _PILOT_NEURONS) ** 2 < _PILOT_COST * (terms + neurons) ** 2
    if is_cheap and not (settings.n_neurons or subsample.is_complete):
        training = started(subsample, coding, settings, _PILOT_NEURONS)
        pilot = _solved(*extended(training, samples, None, subsample, coding), coding, settings)
        if pilot.degrees_of_freedom() < _SATURATED * _PILOT_NEURONS:
            return pilot
        start = pilot.penalties
    training = started(subsample, coding, settings, neurons)
    return _solved(*extended(training, samples, None, subsample, coding), coding, settings, start)


def streamed(
    earlier: tuple[Training, Penalties] | None, samples: Samples, coding: Coding, settings: Settings
) -> Fit:
    """Fit to these samples and the earlier ones: anew, for as long as their rows are at hand."""
    subsample, kept = _subsample(samples, coding), None
    if earlier and not (kept := earlier[0].kept):
        training = continued(earlier[0], samples, subsample, settings)
        training, subsample = extended(training, samples, None, subsample, coding)
        return _solved(training, subsample, coding, settings, earlier[1], is_fresh=False)
    subsample = kept.merged(subsample) if kept else subsample
    training = started(subsample, coding, settings, settings.n_neurons or _neuron_count(subsample))
    training = training._replace(kept=subsample if subsample.is_complete else None)
    rows = kept.batch if kept else None
    return _solved(*extended(training, samples, rows, subsample, coding), coding, settings)


def _subsample(samples: Samples, coding: Coding) -> Subsample:
    return samples.summary(partial(Subsample.of, coding), Subsample.merged)


def _neuron_count(subsample: Subsample) -> int:
    """Return what "auto" stands for. Beyond 1,200, only a wide table repays the time."""
    rows, columns = subsample.size, subsample.batch.X.shape[1]
    count = max(min(10 * rows**0.5, 1200), min(5 * columns, rows / 10))
    return int(np.clip(round(count, -2), 1000, 4000))


def _solved(
    training: Training,
    subsample: Subsample,
    coding: Coding,
    settings: Settings,
    before: Penalties | None = None,
    is_fresh: bool = True,
) -> Fit:
    """Solve. Without rows to leave out, "auto" scales the penalties `before` by the evidence."""
    layer, statistics, validation = training.layer, training.statistics, None
    assert statistics
    is_linear, chooses = layer.features.is_linear, is_fresh and settings.alpha is None
    if chooses or (subsample.rows and coding.class_weights is not None):
        validation = LeaveOneOut(layer, statistics, subsample, coding, training.offset)
    if settings.alpha is not None:
        penalties = Penalties(settings.alpha, settings.alpha)
    elif validation and is_fresh:
        penalties = validation.best_penalties(before)
    else:
        ratio = before.linear / before.neurons if before and before.neurons else 1
        samples = training.unhashed + distinct_rows(training.hashes)
        ridge = Penalties(1, ratio).ridge(is_linear)
        best = best_penalty(statistics, samples, ridge, layer.precision)
        penalties = Penalties(best, best * ratio)
    factor, beta = solved(
        layer.algebra, statistics.gram, penalties.ridge(is_linear), layer.precision
    )
    return Fit(training, penalties, factor.lower, beta, validation, is_fresh)
