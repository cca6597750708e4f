"""The network of an `ELM`: its neurons, the sums of its training data, and its output weights."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from elmark._core.arrays import require_finite
from elmark._data import hdf5
from elmark._data.rows import Rows
from elmark.elm import _checks
from elmark.elm._checks import Array, Precision
from elmark.elm.hpelm._training_data import TrainingData
from elmark.elm.solvers._array_solver import ArrayLayer, cupy_algebra, numpy_algebra
from elmark.elm.solvers._gram import Gram, symmetric
from elmark.elm.solvers._layer import SILENT, Algebra, Layer, Pace
from elmark.elm.solvers._least_squares import solved
from elmark.elm.solvers._native_algebra import NativeAlgebra
from elmark.elm.solvers._native_layer import NativeLayer, UfuncLayer
from elmark.elm.solvers._neurons import Neurons, checked_neurons, joined, pruned

_ALGEBRAS: dict[str | None, Any] = {
    None: NativeAlgebra,
    "basic": numpy_algebra,
    "GPU": cupy_algebra,
}


class Network:
    """What ``ELM.nnet`` is. A method that raises leaves the network as it was.

    Attributes
    ----------
    neurons : list of (number, func, W, B)
        One entry for each kind. The arrays are read-only: replace an entry to change it.
    norm : float
        The ridge penalty, which is added to the diagonal of HH.
    """

    rounds = False  # as in pickles of version 1

    def __init__(
        self,
        inputs: int,
        outputs: int,
        norm: float | None = None,
        precision: object = np.float64,
        accelerator: str | None = None,
    ) -> None:
        self.inputs = _checks.as_count(inputs, "inputs")
        self.outputs = _checks.as_count(outputs, "outputs")
        self.precision, self.rounds = _checks.as_precision(precision), _checks.is_int8(precision)
        default_norm = 50 * np.finfo(self.precision).eps
        self.norm = _checks.as_nonnegative(default_norm if norm is None else norm, "norm")
        self.accelerator = accelerator
        self.neurons: list[Neurons] = []
        self._algebra: Algebra = _ALGEBRAS[accelerator]()
        self._layer: Layer | None = None
        self._beta: Array | None = None
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_layer": None, "_algebra": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _algebra=_ALGEBRAS[state["accelerator"]]())

    @property
    def L(self) -> int:
        """The number of neurons."""
        return sum(group[0] for group in self.neurons)

    @property
    def layer(self) -> Layer:
        """The neurons, prepared for the solver."""
        groups = self._layer.groups if self._layer else ()
        if (
            self._layer
            and len(groups) == len(self.neurons)
            and all(map(operator.is_, groups, self.neurons))
        ):
            return self._layer
        if not self.neurons:
            raise ValueError("the ELM has no neurons; call add_neurons first")
        self.neurons[:] = groups = tuple(map(self._adopted, self.neurons))
        if self.accelerator:
            layer: Layer = ArrayLayer(groups, self.precision, self._algebra, self.rounds)
        elif any(isinstance(group.func, np.ufunc) for group in groups):
            layer = UfuncLayer(groups, self.precision, self.rounds)
        else:
            layer = NativeLayer(groups, self.precision, self.rounds)
        self._layer = layer
        return layer

    def _adopted(self, group: Any) -> Neurons:
        """Check an entry of `neurons`, unless it is one that this class made."""
        number, func, W, B = group
        if type(group) is Neurons and (
            _is_frozen(W, self.precision, (self.inputs, number))
            and _is_frozen(B, self.precision, (number,))
        ):
            return group
        return checked_neurons(number, func, W, B, self.inputs, self.precision)

    def get_neurons(self) -> list[Neurons]:
        """Return `neurons`."""
        return self.neurons

    def set_neurons(self, groups: Iterable[Any]) -> None:
        """Replace the neurons, and forget the training data and the solution."""
        self.neurons, self._beta = list(map(self._adopted, groups)), None
        self.reset()

    def add_neurons(self, number: int, func: str | np.ufunc, W: object, B: object) -> None:
        """Add neurons, and forget the training data and the solution."""
        *groups, new = map(self._adopted, [*self.neurons, (number, func, W, B)])
        self.set_neurons(joined(groups, new))

    def reset(self) -> None:
        """Forget the training data. The neurons and the solution stay."""
        self.data = TrainingData()

    @contextmanager
    def opened(self, **sources: object) -> Iterator[list[Rows]]:
        """Yield the rows of each source. Its keyword is its name in errors: X..., T... or Y."""
        with ExitStack() as files:
            arrays = []
            for name, source in sources.items():
                columns = self.inputs if name[0] == "X" else self.outputs
                if hdf5.is_path(source):
                    name, source = str(source), files.enter_context(hdf5.opened(source))  # type: ignore[arg-type]
                arrays.append(None if source is None else _checks.as_samples(source, name, columns))
            yield arrays

    def training_pair(
        self, X: object, T: object, names: tuple[str, str] = ("X", "T")
    ) -> tuple[Rows, Rows]:
        """Return inputs and targets as arrays, with their shapes checked."""
        x_name, t_name = names
        inputs = _checks.as_samples(X, x_name, self.inputs)
        targets = _checks.as_samples(T, t_name, self.outputs)
        if len(inputs) != len(targets):
            _checks.require_same_length(**{x_name: inputs, t_name: targets})
        return inputs, targets

    def add_batch(self, X: object, T: object, wc: object = None, pace: Pace = SILENT) -> None:
        """Add samples to the training data. `wc` has a weight for each."""
        X, T = self.training_pair(X, T)
        weights = None if wc is None else _checks.as_weights(wc, "wc", len(X))
        sums = self.layer.sums(X, T, weights, pace)
        if len(X):
            self.data = self.data.with_sums(sums)

    def solve(self) -> None:
        """Fit the output weights to the training data."""
        sums = self.data.total(self._algebra.xp)
        if sums is None:
            raise ValueError("the ELM has no training data; call add_data first")
        self._beta = self.solution(sums, self.norm)

    def fit(self, sums: Gram, neurons: Array | None = None) -> None:
        """Replace the training data by `sums` and solve, keeping only `neurons` if given."""
        groups = self.neurons
        if neurons is not None and len(neurons) < self.L:
            groups = pruned(groups, np.bincount(neurons, minlength=self.L) > 0)
            sums = sums.take(self._algebra.xp, np.sort(neurons), are_sorted=True)
        beta = self.solution(sums, self.norm)
        self.neurons, self.data, self._beta = groups, TrainingData(sums), beta

    def solution(self, sums: Gram, norm: float) -> Array:
        """Return the output weights, outputs by neurons, for sums of any size."""
        ridge = _checks.as_nonnegative(norm, "norm")
        sums = self._sent(sums) if self.accelerator else sums
        _, beta = solved(self._algebra, sums, ridge, self.precision)
        return np.ascontiguousarray(self._algebra.to_numpy(beta), self.precision)

    def solve_corr(self, HH: object, HT: object) -> Array:
        """Return the solution for matrices like those of `get_corr`, of any size."""
        size = len(np.atleast_1d(np.asarray(HH)))
        return self.solution(checked_sums(HH, HT, size, self.outputs), 0).T

    def get_corr(self) -> tuple[Array, Array] | tuple[None, None]:
        """Return H'H with `norm` on its diagonal, and H'T, as copies in double precision."""
        sums = self.data.total(self._algebra.xp)
        if sums is None:
            return None, None
        HH = symmetric(np, self._algebra.to_numpy(sums.hh))
        HH.flat[:: len(HH) + 1] += self.norm
        return HH, self._algebra.to_numpy(sums.th).T.copy()

    def set_corr(self, HH: object, HT: object) -> None:
        """Replace the training data by matrices like those of `get_corr`."""
        sums = self._sent(checked_sums(HH, HT, self.layer.size, self.outputs))
        sums.hh.reshape(-1)[:: self.L + 1] -= self.norm
        self.data = TrainingData(sums)

    def _sent(self, sums: Gram) -> Gram:
        return Gram(*map(self._algebra.xp.asarray, sums))

    @property
    def HH(self) -> Array | None:
        """The first result of `get_corr`."""
        return self.get_corr()[0]

    @property
    def HT(self) -> Array | None:
        """The second result of `get_corr`."""
        return self.get_corr()[1]

    def get_B(self) -> Array | None:
        """Return the output weights, neurons by outputs, or None before the first solve."""
        return None if self._beta is None else self._beta.T

    def set_B(self, B: object) -> None:
        """Set the output weights."""
        weights = _checks.as_shape(B, "B", (self.L, self.outputs))
        require_finite(weights, "B")
        self._beta = weights.T.astype(self.precision, order="C")

    B = property(get_B, set_B)

    def project(self, X: object, pace: Pace = SILENT, out: Any = None) -> Rows:
        """Return the output of each neuron for each sample."""
        return self.layer.outputs(_checks.as_samples(X, "X", self.inputs), None, pace, out)

    def predict(self, X: object, pace: Pace = SILENT, out: Any = None) -> Rows:
        """Return the outputs for each sample."""
        if self._beta is None:
            raise ValueError("the ELM is not trained; call train, or add_data and nnet.solve")
        return self.layer.outputs(_checks.as_samples(X, "X", self.inputs), self._beta, pace, out)


def checked_sums(HH: object, HT: object, size: int, outputs: int) -> Gram:
    """Return copies of matrices like those of `Network.get_corr`."""
    hh = _checks.as_shape(HH, "HH", (size, size))
    ht = _checks.as_shape(HT, "HT", (size, outputs))
    require_finite(hh, "HH")
    require_finite(ht, "HT")
    # hpelm's own HH holds the upper triangle alone.
    lower = hh.T if np.triu(hh, 1).any() else hh
    return Gram(lower.astype(np.float64, order="C"), ht.T.astype(np.float64, order="C"))


def _is_frozen(array: object, precision: Precision, shape: tuple[int, ...]) -> bool:
    if not isinstance(array, np.ndarray):
        return False
    return (array.flags.writeable, array.dtype, array.shape) == (False, precision, shape)
