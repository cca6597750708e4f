"""The estimators' hidden layer: a constant, linear terms, and random neurons on scaled inputs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from elmark.elm._checks import Array, Precision, as_precision
from elmark.elm.estimators._inputs import Inputs, Scaling
from elmark.elm.estimators._samples import Matrix, blocks, dense
from elmark.elm.solvers._native_layer import NativeLayer
from elmark.elm.solvers._neurons import RADIAL_NORMS, Neurons, checked_neurons


class Features(NamedTuple):
    """Neurons of one kind, and linear terms of the first `len(linear_biases)` inputs."""

    kind: str
    inputs: Inputs
    linear_biases: Array
    weights: Array
    biases: Array
    rounds: bool

    @property
    def is_linear(self) -> Array:
        """For each column of H after the constant, whether it is a linear term."""
        return np.arange(len(self.linear_biases) + len(self.biases)) < len(self.linear_biases)


class FeatureLayer(NativeLayer):
    """The layer of `Features`. It takes the columns of X that are in use, as `parts` gives them."""

    def __init__(self, features: Features) -> None:
        kind, inputs, linear_biases, weights, biases, rounds = self.features = features
        size, terms, precision = len(weights), len(linear_biases), as_precision(weights.dtype)
        if np.shape(inputs) != (len(Inputs._fields), size):
            raise ValueError(f"the neurons need {size} inputs")
        groups = [
            checked_neurons(1, "lin", np.zeros((size, 1)), [1], size, precision),
            checked_neurons(len(biases), kind, weights, biases, size, precision),
        ]
        if terms:
            identity = np.eye(size, terms, dtype=np.uint8)
            groups.insert(1, Neurons(terms, "lin", identity, linear_biases.astype(precision)))
        self.columns, places = np.unique(inputs.column, return_inverse=True)
        super().__init__(groups, precision, rounds, inputs._replace(column=places))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.features,)

    def takes_whole(self, X: Matrix) -> bool:
        """Tell whether the layer reads X as it is."""
        return not sparse.issparse(X) and X.shape[1] == len(self.columns)

    def parts(self, X: Matrix, outputs: int) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows, whose copies and outputs take bounded memory."""
        is_whole = self.takes_whole(X)
        for rows in blocks(X.shape[0], outputs + (0 if is_whole else len(self.columns))):
            yield rows, X[rows] if is_whole else dense(X[rows][:, self.columns])


def draw_features(
    scaling: Scaling, kind: str, count: int, precision: Precision, rounds: bool, random: Any
) -> Features:
    """Return `count` random neurons that suit the inputs."""
    inputs, n_linear, feeds_neurons, mean, variance = scaling
    if kind in RADIAL_NORMS:  # a distance cannot leave an input out
        W, B = _radial_neurons(variance, RADIAL_NORMS[kind], count, random)
        W += mean[:, None]
    else:
        W, fed = np.zeros((len(mean), count)), np.flatnonzero(feeds_neurons)
        fed = fed[inputs.column[fed].argsort()]
        W[fed], B = _ridge_neurons(variance[fed], count, random)
        B -= np.einsum("i,ij->j", mean, W)
    return Features(
        kind, inputs, -mean[:n_linear], W.astype(precision), B.astype(precision), rounds
    )


def _log_uniform(low: float, high: float, count: int, random: Any) -> Array:
    return np.asarray(low * (high / low) ** random.uniform(size=count))


def _ridge_neurons(variance: Array, count: int, random: Any) -> tuple[Array, Array]:
    """Draw gentle and steep neurons, on few features and on many; the penalty weighs them."""
    inputs = len(variance)
    fan_in = _log_uniform(inputs**0.4, inputs, count, random)
    connected = random.uniform(size=(inputs, count)) * inputs < fan_in
    connected[random.choice(inputs, count), np.arange(count)] = True
    gains = _log_uniform(0.5, 2.5, count, random)  # the deviation of a neuron's input
    spread = np.sqrt(connected.sum(axis=0) * (variance.mean() or 1))
    W = random.standard_normal((inputs, count)) * connected * (gains / spread)
    return W, np.hypot(gains, 0.5) * random.standard_normal(count)


def _radial_neurons(variance: Array, norm: float, count: int, random: Any) -> tuple[Array, Array]:
    """Draw centres among the samples, and widths near the distance between two of them."""
    centres, others = random.standard_normal((2, len(variance), count)) * np.sqrt(variance)[:, None]
    typical = float(np.mean(np.linalg.norm(centres - others, norm, axis=0) ** 2)) or 1.0
    return centres, typical * _log_uniform(0.125, 2, count, random)
