"""The plain solver, written once for NumPy ("basic") and CuPy ("GPU")."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from elmark._core.native import readable
from elmark.elm._checks import LARGEST_VALUE, Array, Precision
from elmark.elm.solvers._gram import Gram, triangle
from elmark.elm.solvers._layer import Algebra, Layer, Pace, Scoring
from elmark.elm.solvers._losses import losses
from elmark.elm.solvers._neurons import RADIAL_NORMS, Neurons

_INT8_STEPS = {"sigm": 256, "tanh": 128}  # as in the C library
_LONGEST_SINGLE_SUM = 1024  # samples
_SCORED_VALUES = 1 << 23


@dataclass(frozen=True)
class ArrayAlgebra:
    """The `Algebra` of an array namespace, with the three functions that namespaces lack."""

    xp: Any
    to_numpy: Callable[[Any], Array]
    cholesky: Callable[[Any], Any]
    solve_triangular: Callable[..., Any]

    def substitute(self, factor: Any, rows: Any) -> Any:
        return self._triangular(factor, rows, "T")

    def solve(self, factor: Any, rows: Any) -> Any:
        return self._triangular(factor, self.substitute(factor, rows), "N")

    def _triangular(self, factor: Any, rows: Any, trans: str) -> Any:
        columns = rows.T.astype(np.float64)
        return self.solve_triangular(factor.T, columns, trans=trans, check_finite=False).T

    def error_curve(self, scoring: Scoring) -> Array:
        xp = self.xp
        q, z, targets, loss_weights, training_weights = map(xp.asarray, scoring[1:])
        errors = xp.zeros(q.shape[1])
        for rows in Pace(max(1, _SCORED_VALUES // z.size)).steps(len(q)):
            leverages = xp.cumsum(q[rows] ** 2, axis=1) * training_weights[rows, None]
            T = targets[rows, None, :]
            residuals = T - xp.cumsum(q[rows, :, None] * z.T, axis=1)
            Y = T - residuals / xp.maximum(1 - leverages, np.finfo(float).eps)[..., None]
            errors += loss_weights[rows] @ losses(scoring.loss, T, Y)
        return self.to_numpy(errors)


def numpy_algebra() -> ArrayAlgebra:
    """Return the algebra of NumPy and SciPy."""

    def cholesky(matrix: Array) -> Array | None:
        upper, failed = scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)
        return None if failed else upper.T

    return ArrayAlgebra(np, np.asarray, cholesky, scipy.linalg.solve_triangular)


def cupy_algebra() -> ArrayAlgebra:
    """Return the algebra of the current CUDA device, or say why there is none."""
    try:
        import cupy
        import cupyx.scipy.linalg
    except ImportError as error:
        raise ImportError('accelerator="GPU" needs CuPy: pip install "elmark[gpu]"') from error
    try:
        cupy.cuda.Device().synchronize()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(f'accelerator="GPU" found no usable CUDA device: {error}') from error

    def cholesky(matrix: Any) -> Any:
        try:
            with cupyx.errstate(linalg="raise"):  # by default it returns NaN
                return cupy.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return None

    return ArrayAlgebra(cupy, cupy.asnumpy, cholesky, cupyx.scipy.linalg.solve_triangular)


class ArrayLayer(Layer):
    """The neurons and the sums stay on the algebra's device, and batches stream to it."""

    def __init__(
        self, groups: Sequence[Neurons], precision: Precision, algebra: Algebra, rounds: bool
    ) -> None:
        super().__init__(groups, precision, algebra, rounds)
        send = algebra.xp.asarray
        self._neurons = [(func, send(W), send(B)) for _, func, W, B in groups]

    def hidden(self, X: Array) -> Any:
        x = self._send(X)
        with np.errstate(over="ignore", under="ignore"):
            parts = [self._activations(x, *group) for group in self._neurons]
        return parts[0] if len(parts) == 1 else self.algebra.xp.concatenate(parts, axis=1)

    def _send(self, batch: Array) -> Any:
        """Send a batch in its own type, which is often the smaller."""
        values = self.algebra.xp.asarray(readable(batch))
        if values.size and not float(abs(values).max()) <= LARGEST_VALUE[self.precision]:
            raise ValueError("a value is out of range")
        return values.astype(self.precision, copy=False)

    def _activations(self, x: Any, func: Any, W: Any, B: Any) -> Any:
        xp = self.algebra.xp
        if func in RADIAL_NORMS:
            return xp.exp(-self._squared_distances(x, W, RADIAL_NORMS[func]) / B)
        values = x @ W
        values += B
        if func == "sigm":
            xp.exp(values, out=values)
            values += 1
            xp.reciprocal(values, out=values)
        elif func == "tanh":
            xp.tanh(values, out=values)
        elif func == "relu":
            xp.maximum(values, 0, out=values)
        elif func != "lin":
            self._apply_ufunc(func, values)
        if self.rounds and (steps := _INT8_STEPS.get(func)):
            return xp.minimum(xp.rint(values * steps), steps - 1) / steps
        return values

    def _squared_distances(self, x: Any, centres: Any, norm: float) -> Any:
        xp = self.algebra.xp
        combine = xp.maximum if norm == np.inf else xp.add
        total = xp.zeros((len(x), centres.shape[1]), self.precision)
        for feature, positions in zip(x.T, centres, strict=True):
            gaps = feature[:, None] - positions
            combine(total, gaps * gaps if norm == 2 else abs(gaps), out=total)
        return total if norm == 2 else total * total

    def _training_rows(self, pace: Pace) -> int:
        return min(pace.batch, _LONGEST_SINGLE_SUM) if self.precision is np.float32 else pace.batch

    def _add_to(self, sums: Gram, X: Array, T: Array, weights: Array | None) -> None:
        H, targets = self.hidden(X), self._send(T)
        with np.errstate(all="ignore"):  # the caller checks the result
            if weights is not None:
                gains = self._send(np.sqrt(weights))[:, None]
                H, targets = H * gains, targets * gains
            for rows, columns in triangle(self.size):
                sums.hh[rows, columns] += H[:, rows].T @ H[:, columns]
            sums.th[...] += targets.T @ H
