"""The estimators' hidden layer: random neurons, sized to the features in whatever units."""

from typing import Any, NamedTuple

import numpy as np

from elmark.elm._checks import Array, Precision
from elmark.elm._engine import Pace
from elmark.elm._native_layer import NativeLayer
from elmark.elm._neurons import RADIAL_NORMS, checked_neurons

_CACHED_VALUES = 1 << 15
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

    def with_new_variation(self, X: Array, weights: Array) -> "Features":
        """Give a scale to the features that were constant until these samples.

        Earlier samples sat at the origin there, so their sums still hold.
        """
        idle = np.flatnonzero(self.scale == 0)
        distances = np.abs(X[:, idle][weights > 0] - self.origin[idle])
        totals, counts = distances.sum(axis=0), np.count_nonzero(distances, axis=0)
        moved = np.isfinite(totals) & (totals > 1e-300)
        if not moved.any():
            return self
        scale = self.scale.copy()
        scale[idle[moved]] = counts[moved] / totals[moved]
        return self._replace(scale=scale)


def draw_features(
    X: Array, weights: Array, kind: str, count: int, precision: Precision, random: Any
) -> Features:
    """Return `count` random neurons that suit the weighted samples."""
    mean, scale, variance = _describe(X if weights.all() else X[weights > 0], weights[weights > 0])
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


def _describe(X: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each feature's mean, its scale factor, and its variance once scaled.

    Dividing by the standard deviation would blow up a feature that mostly rests at its least or
    greatest value, as pixels, counts and indicators do. So only the other samples count for it.
    """
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    span = np.where(high > low, high - low, 1)
    shares, first = weights / weights.sum(), X[weights.argmax()].astype(np.float64)
    totals = np.zeros((4, X.shape[1]))
    for rows in Pace(_CACHED_VALUES // X.shape[1] + 1).steps(len(X)):
        offsets = (X[rows] - first) / span
        terms = (offsets, offsets * offsets, X[rows] > low, X[rows] < high)
        totals += [np.einsum("i,ij->j", shares[rows], term) for term in terms]
    mean, square, above_low, below_high = totals
    active = np.minimum(above_low, below_high)
    deviation = span * np.sqrt(np.maximum(square - mean**2, 0) / np.where(active > 0, active, 1))
    scale = np.divide(1, deviation, out=np.zeros_like(span), where=deviation > 1e-300)
    return first + mean * span, scale, np.where(scale > 0, active, 0)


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
