"""Lets the scaling follow a stream that drifts, with none of its earlier rows.

Inputs that stray are shifted and scaled again, under the same weights. The earlier sums then need a
change of basis: where the earlier rows lay, each new neuron is nearly a linear combination of the
old ones, which a regression on random probes finds.
"""

from typing import NamedTuple

import numpy as np

from elmark._core.blas import one_blas_thread
from elmark.elm._checks import Array
from elmark.elm.estimators._evidence import Statistics, least_penalty
from elmark.elm.estimators._features import FeatureLayer
from elmark.elm.estimators._samples import Batch, blocks, dense
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import SILENT
from elmark.elm.solvers._least_squares import factors
from elmark.elm.solvers._native_layer import NativeLayer

# An input has a deviation of at most 1, so that without a drift under 16% stray (Chebyshev).
_STRAY = 2.5
_DRIFTED_SHARE = 0.2
_STUCK = 1e-8  # a variance of logarithms
_STRAYS_SPREAD = 1.3  # their mean square over their squared geometric mean
_PROBES_PER_NEURON, _LEAST_PROBES = 3, 4096


class Drift(NamedTuple):
    """Weighted sums over the samples, of each input's distance from its `centre`."""

    centre: Array
    weight: float
    moments: Array
    """Of the distance within the fences, and of its square."""
    strays: Array
    """The weight of those that lie far below, and far above, since the input was last scaled."""
    log_distances: Array
    """Of the same two sets. A geometric mean is little moved by an outlier."""
    log_squares: Array
    """The squares of those logarithms."""

    @classmethod
    def at_rest(cls, mean: Array, variance: Array, weight: float) -> "Drift":
        """Return that of the samples which set the scaling."""
        moments = weight * np.array([0 * mean, variance])
        return cls(mean, weight, moments, *np.zeros((3, 2, len(mean))))

    def added(self, layer: FeatureLayer, batch: Batch) -> "Drift":
        """Return the sums with those of a batch."""
        inputs, sums = layer.features.inputs, np.array(self[2:])
        for rows in blocks(len(batch.y), 8 * len(self.centre)):
            X = dense(batch.X[rows][:, inputs.column]).astype(np.float64)
            seen, free = (inputs.scaled(x) - self.centre for x in (X.clip(*inputs[1:3]), X))
            far = np.array([-free, free])
            logs = np.log(far.clip(_STRAY, 1e100)) * (far > _STRAY)
            terms = [[seen, seen**2], far > _STRAY, logs, logs**2]
            sums += np.einsum("i,abij->abj", batch.counts[rows], np.array(terms))
        return Drift(self.centre, self.weight + float(batch.counts.sum()), *sums)

    def followed(
        self, layer: FeatureLayer, statistics: Statistics, batch: Batch
    ) -> tuple["Drift", FeatureLayer, Statistics]:
        """Take note of a batch. Return a layer for it, and the earlier sums under that layer."""
        ahead = self.added(layer, batch)
        logs, squares = np.array(ahead[4:]) / np.maximum(ahead.strays, np.finfo(float).tiny)
        # Strays of one value are a code or a stuck sensor, and the fence serves them well.
        shares = ahead.strays / ahead.weight * (squares - logs**2 > _STUCK)
        if shares.sum(axis=0).max() < _DRIFTED_SHARE:
            return ahead, layer, statistics
        stays = shares.sum(axis=0) < _DRIFTED_SHARE / 2
        shares[:, stays] = 0
        distances = np.exp(logs)
        shift = np.diff(shares * distances, axis=0)[0]
        square = 1 + (shares * (_STRAYS_SPREAD * distances**2 - 1)).sum(axis=0)
        stretch = np.sqrt(square - shift**2)
        inputs = layer.features.inputs.stretched(self.centre, shift, stretch)
        moved = FeatureLayer(layer.features._replace(inputs=inputs))
        mean, variance = self._mean_and_variance()
        probes = self._probes(layer, statistics.gram)
        gram = _in_new_basis(
            layer, statistics.gram, probes + self.centre, (probes - shift) / stretch + self.centre
        )
        mean, variance = (mean - shift) / stretch, variance / stretch**2
        moments = self.weight * np.array([mean, variance + mean**2])
        earlier = Drift(self.centre, self.weight, moments, *np.array(self[3:]) * stays)
        return earlier.added(moved, batch), moved, statistics._replace(gram=gram)

    def _mean_and_variance(self) -> tuple[Array, Array]:
        mean, square = self.moments / self.weight
        return mean, np.maximum(square - mean**2, 0)

    def _probes(self, layer: FeatureLayer, gram: Gram) -> Array:
        """Draw normal distances, correlated as the linear terms have been."""
        count = max(_PROBES_PER_NEURON * layer.size, _LEAST_PROBES)
        scores = np.random.default_rng(0).standard_normal((count, len(layer.columns)))
        places = np.searchsorted(layer.columns, layer.features.inputs.column)
        linear = places[: len(layer.features.linear_biases)]
        # Below the constant's row, this is a factor of the covariance.
        root = _root(layer, gram.hh[: len(linear) + 1, : len(linear) + 1])[1:, 1:]
        scores[:, linear] = _times(scores[:, linear], root / np.linalg.norm(root, axis=1)[:, None])
        mean, variance = self._mean_and_variance()
        return np.asarray(mean + np.sqrt(variance) * scores[:, places])


def _root(layer: FeatureLayer, hh: Array) -> Array:
    lower: Array = next(factors(layer.algebra, hh, 0, layer.precision)).lower
    return np.tril(lower)


def _times(left: Array, right: Array) -> Array:
    """Return ``left @ right.T``, in steps that Ctrl-C can part."""
    with one_blas_thread():
        return np.vstack([left[rows] @ right.T for rows in blocks(len(left), max(right.shape))])


def _in_new_basis(layer: FeatureLayer, gram: Gram, before: Array, after: Array) -> Gram:
    """Return the sums that the samples would have given, had their inputs moved as the probes do.

    What the old neurons cannot express of the new is taken to be unrelated to the targets.
    """
    bare, algebra = NativeLayer(layer.groups, layer.precision, layer.rounds), layer.algebra
    cross = Gram.zeros(np, layer.size, layer.size)
    for rows in blocks(len(before), layer.size):
        bare.extended(SILENT, cross, before[rows], bare.hidden(after[rows]), None)
    penalty = least_penalty(layer.precision, layer.size) * cross.hh.diagonal().mean()
    factor = next(
        factors(algebra, cross.hh, penalty * np.r_[0, ~layer.features.is_linear], np.float64)
    )
    explained = algebra.substitute(factor.lower, cross.th)
    unexplained = bare.extended(SILENT, None, after, after[:, :1], None).hh
    unexplained -= _times(explained, explained)
    combinations = algebra.solve(factor.lower, cross.th)
    root = _times(combinations, _root(layer, gram.hh).T)
    hh = _times(root, root) + unexplained * (gram.hh[0, 0] / len(before))
    return Gram(hh, _times(gram.th, combinations))
