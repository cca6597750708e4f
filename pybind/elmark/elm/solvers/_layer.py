"""What training asks of the C core, of NumPy and of the GPU alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from elmark._data.rows import Rows, any_large, even_steps, mapped, summed
from elmark.elm._checks import Array, Precision, require_in_range
from elmark.elm.solvers._gram import Gram, largest
from elmark.elm.solvers._neurons import Neurons

Loss: TypeAlias = Literal["squared_error", "wrong_class", "wrong_labels"]

_LARGEST_SUM = 1e290  # leaves room for the solve


class Scoring(NamedTuple):
    """Samples on which to score every model size; see ``elmark_scoring`` in the C header."""

    loss: Loss
    q: Any
    z: Any
    targets: Array
    loss_weights: Array
    training_weights: Array


class Algebra(Protocol):
    """Double-precision linear algebra on arrays of the namespace `xp`. Vectors are rows."""

    xp: Any

    def to_numpy(self, array: Any) -> Array:
        """Return an array of `xp` as one of NumPy."""

    def cholesky(self, matrix: Any) -> Any:
        """Return the lower factor from a lower triangle, which is lost; None if there is none."""

    def substitute(self, factor: Any, rows: Any) -> Any:
        """Return Q such that ``Q @ factor.T`` is `rows`."""

    def solve(self, factor: Any, rows: Any) -> Any:
        """Return B such that ``B @ factor @ factor.T`` is `rows`."""

    def error_curve(self, scoring: Scoring) -> Array:
        """Return the weighted sum of losses of the models of the first 1, 2, ... neurons."""


@dataclass(frozen=True)
class Pace:
    """Rows of H to hold at once, and seconds between reports of progress (None for silence)."""

    batch: int = 1000
    tprint: float | None = None

    def steps(self, count: int, size: int | None = None) -> Iterable[slice]:
        """Return slices that cover `count` rows, and report progress once they take long."""
        size = size or self.batch
        if 0 < count <= size:
            return (slice(0, count),)
        slices = even_steps(count, size)
        return slices if self.tprint is None or not count else self._reported(slices, count)

    def _reported(self, slices: Iterator[slice], count: int) -> Iterator[slice]:
        from tqdm import tqdm

        timing: dict[str, Any] = {"delay": self.tprint, "mininterval": self.tprint}
        with tqdm(total=count, desc="ELM", unit=" samples", miniters=1, **timing) as progress:
            for rows in slices:
                yield rows
                progress.update(rows.stop - rows.start)

    def within(self, *arrays: Rows) -> "Pace":
        """Return the pace for a block of these arrays. Of large ones, whole blocks are reported."""
        return Pace(self.batch) if any_large(arrays) else self


SILENT = Pace()


class Layer(ABC):
    """A hidden layer that is ready to compute. Samples may be of any real type.

    One that `rounds` is of ``ELMARK_INT8``: its sigm and tanh neurons have 256 values.
    """

    def __init__(
        self, groups: Sequence[Neurons], precision: Precision, algebra: Algebra, rounds: bool
    ) -> None:
        self.rounds = rounds
        self.groups = tuple(groups)
        self.size = sum(group.number for group in groups)
        self.precision = precision
        self.algebra = algebra

    @abstractmethod
    def hidden(self, X: Array) -> Any:
        """Return H as an array of the algebra."""

    def in_order(self, neurons: Any) -> Callable[[Array], Any]:
        """Return a function like `hidden`, for some neurons in the order given."""
        return lambda X: self.hidden(X).take(neurons, axis=1)

    @abstractmethod
    def _add_to(self, sums: Gram, X: Array, T: Array, weights: Array | None) -> None: ...

    def _training_rows(self, pace: Pace) -> int:
        return pace.batch

    def sums(self, X: Rows, T: Rows, weights: Rows | None, pace: Pace) -> Gram:
        """Return new sums of the samples, so that a failure spoils no earlier ones."""
        if not any_large((X, T, weights)):
            return self.without_overflow(self.extended(pace, None, X, T, weights))
        extend = partial(self.extended, pace.within(X, T, weights))
        merge, arrays = partial(Gram.merged, xp=self.algebra.xp), (X, T, weights)
        sums = summed(partial(extend, None), merge, arrays, extend=extend, steps=pace.steps)
        return self.without_overflow(sums)

    def without_overflow(self, sums: Gram) -> Gram:
        """Return `sums`, or raise ValueError."""
        if not (largest(sums.hh.diagonal()) < _LARGEST_SUM and largest(abs(sums.th)) < math.inf):
            raise ValueError(f"the sums overflow {self.precision.__name__}; scale X or T down")
        return sums

    def extended(
        self, pace: Pace, sums: Gram | None, X: Array, T: Array, weights: Array | None
    ) -> Gram:
        """Add samples to `sums`, or to new ones, and leave `without_overflow` to the caller."""
        sums = sums or Gram.zeros(self.algebra.xp, self.size, T.shape[1])
        try:
            for rows in pace.steps(len(X), self._training_rows(pace)):
                self._add_to(sums, X[rows], T[rows], None if weights is None else weights[rows])
        except ValueError:
            require_in_range(self.precision, X=X, T=T)  # with the position in the whole
            raise
        return sums

    def outputs(self, X: Rows, beta: Array | None, pace: Pace, out: Any = None) -> Rows:
        """Return what `apply` does, wherever X lies, or write it to `out`."""
        if type(X) is np.ndarray and out is None:
            return self.apply(X, beta, pace)
        apply = partial(self.apply, beta=beta, pace=pace.within(X))
        shape = (self.size if beta is None else len(beta),)
        return mapped(apply, X, shape, self.precision, out=out, steps=pace.steps)

    def apply(self, X: Array, beta: Array | None, pace: Pace) -> Array:
        """Return ``H @ beta.T``, or H itself without `beta`."""
        result = np.empty((len(X), self.size if beta is None else len(beta)), self.precision)
        beta = None if beta is None else self.algebra.xp.asarray(beta)
        try:
            for rows in pace.steps(len(X)):
                H = self.hidden(X[rows])
                result[rows] = self.algebra.to_numpy(H if beta is None else self._output(H, beta))
        except ValueError:
            require_in_range(self.precision, X=X)
            raise
        return result

    def _output(self, H: Any, beta: Any) -> Any:
        return H @ beta.T

    def _apply_ufunc(self, func: np.ufunc, values: Any) -> None:
        """Apply a neuron function of the user's, in place."""
        with np.errstate(all="ignore"):
            values[...] = func(values)
        if not self.algebra.xp.isfinite(values).all():
            raise ValueError(f"{func.__name__} neurons give NaN or infinity on X")
