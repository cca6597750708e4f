"""The estimators' hidden layer: random neurons, sized to the features in whatever units."""

import functools
from typing import Any, NamedTuple

import numpy as np

from elmark._data.rows import even_steps
from elmark._data.spread import Spread
from elmark.elm._checks import Array, Precision
from elmark.elm.solvers._native_layer import NativeLayer
from elmark.elm.solvers._neurons import RADIAL_NORMS, checked_neurons

_CACHED_VALUES = 1 << 16
_NEAR_ORIGIN = 4  # scales; a mean within them costs no digits


class Features(NamedTuple):
    """Neurons of one kind, which see ``(x - origin) * scale``."""

    kind: str
    origin: Array
    scale: Array
    weights: Array
    biases: Array

    def layer(self, precision: Precision) -> NativeLayer:
        """Return a layer of a constant neuron, for the intercept, and then these."""
        inputs, count = self.weights.shape
        origin, scale = (np.array(a, np.float64).reshape(inputs) for a in (self.origin, self.scale))
        groups = [
            checked_neurons(1, "lin", np.zeros((inputs, 1)), [1], inputs, precision),
            checked_neurons(count, self.kind, self.weights, self.biases, inputs, precision),
        ]
        return NativeLayer(groups, precision, origin if origin.any() else None, scale)

    def with_new_variation(self, motion: Array) -> "Features":
        """Give a scale to the features that were constant until samples with this `motion_from`.

        Earlier samples sat at the origin there, so their sums still hold.
        """
        idle, (totals, counts) = np.flatnonzero(self.scale == 0), motion
        moved = np.isfinite(totals) & (totals > 1e-300)
        if not moved.any():
            return self
        scale = self.scale.copy()
        scale[idle[moved]] = counts[moved] / totals[moved]
        return self._replace(scale=scale)


def motion_from(origin: Array, X: Array) -> Array:
    """Return the summed distance of each column from its origin, and how often it is not 0."""
    distances = np.abs(X - origin)
    return np.array([distances.sum(axis=0), np.count_nonzero(distances, axis=0)])


class Survey(NamedTuple):
    """Each feature's spread, its least and greatest value, and the weight that is at neither."""

    spread: Spread
    ends: Array
    """The least values, and the negated greatest."""
    away: Array
    """The weight of the samples above the least value, and of those below the greatest."""

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Survey":
        """Describe the samples of positive weight."""
        steps = even_steps(len(X), _CACHED_VALUES // X.shape[1] + 1)
        return functools.reduce(cls.merged, (cls._of(X[rows], weights[rows]) for rows in steps))

    @classmethod
    def _of(cls, X: Array, weights: Array) -> "Survey":
        if not weights.all():
            X, weights = X[weights > 0], weights[weights > 0]
        X = np.asarray(X, np.float64)
        low, high = X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)
        away = [np.einsum("i,ij->j", weights, is_away) for is_away in (low < X, high > X)]
        return cls(Spread.of(X, weights), np.array([low, -high]), np.array(away))

    def merged(self, other: "Survey") -> "Survey":
        """Describe the samples of both."""
        ends = np.minimum(self.ends, other.ends)
        ours, theirs = (np.where(p.ends == ends, p.away, p.spread.weight) for p in (self, other))
        return Survey(self.spread.merged(other.spread), ends, ours + theirs)

    def scaling(self) -> tuple[Array, Array]:
        """Return each feature's scale factor, and its variance once scaled.

        Dividing by the standard deviation would blow up a feature that mostly rests at its least or
        greatest value, as pixels, counts and indicators do. So only the other samples count for it.
        """
        active = self.away.min(axis=0) / self.spread.weight
        deviation = self.spread.deviation / np.sqrt(np.where(active > 0, active, np.inf))
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-300)
        return scale, np.where(scale > 0, active, 0)


def draw_features(
    survey: Survey, kind: str, count: int, precision: Precision, random: Any
) -> Features:
    """Return `count` random neurons that suit the samples."""
    mean, (scale, variance) = survey.spread.mean, survey.scaling()
    # Unless the mean is far away, the neurons move and zeros stay zeros, which the kernels skip.
    origin = np.where((np.abs(mean) * scale > _NEAR_ORIGIN) | (scale == 0), mean, 0)
    centre = (mean - origin) * scale
    if kind in RADIAL_NORMS:
        W, B = _radial_neurons(variance, RADIAL_NORMS[kind], count, random)
        W += centre[:, None]
    else:
        W, B = _ridge_neurons(variance, count, random)
        B -= np.einsum("i,ij->j", centre, W)
    return Features(kind, origin, scale, W.astype(precision), B.astype(precision))


def _log_uniform(low: float, high: float, count: int, random: Any) -> Array:
    return np.asarray(low * (high / low) ** random.uniform(size=count))


def _ridge_neurons(variance: Array, count: int, random: Any) -> tuple[Array, Array]:
    """Draw gentle and steep neurons, on few features and on many; the penalty weighs them."""
    inputs = len(variance)
    fan_in = _log_uniform(inputs**0.4, inputs, count, random)
    connected = random.uniform(size=(inputs, count)) * inputs < fan_in
    connected[random.choice(inputs, count), np.arange(count)] = True
    gains = _log_uniform(0.25, 2, count, random)  # the deviation of a neuron's input
    spread = np.sqrt(connected.sum(axis=0) * (variance.mean() or 1))
    W = random.standard_normal((inputs, count)) * connected * (gains / spread)
    return W, np.hypot(gains, 0.5) * random.standard_normal(count)


def _radial_neurons(variance: Array, norm: float, count: int, random: Any) -> tuple[Array, Array]:
    """Draw centres among the samples, and widths near the distance between two of them."""
    centres, others = random.standard_normal((2, len(variance), count)) * np.sqrt(variance)[:, None]
    typical = float(np.mean(np.linalg.norm(centres - others, norm, axis=0) ** 2)) or 1.0
    return centres, typical * _log_uniform(0.125, 2, count, random)
