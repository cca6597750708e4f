"""A hidden Markov model's parameters, as the structs of the C core.

Shapes are checked here and values in C. N counts states, E emitters, M mixture components and
D features.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, doubles, real_array
from elmark._core.native import NULL, double_pointer, lib, maker, pointer

MATRIX_TYPES = ("tied", "full")

_DOUBLE = np.dtype(np.float64)
_new_chain, _new_emissions = maker("elmark_chain *"), maker("elmark_emissions *")


class Family(enum.IntEnum):
    """The emission families of the C core."""

    LOG_LIKELIHOODS = lib.ELMARK_LOG_LIKELIHOODS
    CATEGORICAL = lib.ELMARK_CATEGORICAL
    GAUSSIAN = lib.ELMARK_GAUSSIAN
    POISSON = lib.ELMARK_POISSON
    MULTINOMIAL = lib.ELMARK_MULTINOMIAL


class Emissions(NamedTuple):
    """Emission parameters. With the defaults, the frames are log-likelihoods themselves."""

    family: Family = Family.LOG_LIKELIHOODS
    means: Doubles | None = None
    """(E, D) probabilities, rates or means; (E, M, D) for mixtures."""
    covariances: Doubles | None = None
    """In the `covariance_shape` of their type."""
    weights: Doubles | None = None
    """(E, M); optional if M is 1."""
    centres: Doubles | None = None
    """The points that the moments are taken about; the means by default."""
    coefficients: Doubles | None = None
    """(E, D - R, R) or (E, M, D - R, R), for a regression on the first R features; see elmark.h.

    The covariances are then those of the other D - R.
    """
    covariance_type: str | None = None
    """By default "diag" or "full", as the shape says."""


class Logistic(NamedTuple):
    """Transitions whose logits are linear in K covariates."""

    coefficients: Doubles
    """(N, N, 1 + K): the intercept first, which is -inf for a forbidden step."""
    origin: Doubles | None = None
    """(K,): subtracted from the covariates."""


def copied(values: Any, name: str) -> Doubles:
    """Return `doubles` that share no memory with `values`."""
    if type(values) is np.ndarray and values.dtype == _DOUBLE:
        return values.copy()
    return real_array(values, name).astype(np.float64, order="C", subok=False)


def covariance_shape(kind: str, means_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape in which covariances are stored. "tied" shares the last leading axis."""
    if kind == "diag":
        return means_shape
    if kind == "full":
        return means_shape + means_shape[-1:]
    return means_shape[:-2] + means_shape[-1:] * 2 if kind == "tied" else means_shape[:-1]


def misshapen(name: str, shape: tuple[int, ...], wanted: object) -> ValueError:
    """Return the error for an array of the wrong shape."""
    return ValueError(f"{name} must have shape {wanted}, not {shape}")


class Parameters:
    """The structs `chain` and `emissions`, and under their fields' names the arrays behind them.

    Parameters
    ----------
    startprob : (N,) array
    transmat : (N, N) array, scipy.sparse matrix, (K, N, N) tables, or Logistic
    emissions : Emissions
    emitter_of_state : (N,) array of int, optional
        Ties the emissions of states. Paths, labels and posteriors then speak of emitters.
    read : `doubles` or `copied`
    """

    sparse: Any = None
    """The matrix as CSR, if it is sparse; `transmat` is then its stored entries."""
    is_logistic = False
    moment_shapes: tuple[tuple[int, ...], ...] = ()
    """Of the weights, the first and any second moments that an E-step gives."""

    def __init__(
        self,
        startprob: object,
        transmat: Any,
        emissions: Emissions,
        emitter_of_state: NDArray[np.integer[Any]] | None = None,
        read: Callable[[Any, str], Doubles] = doubles,
    ) -> None:
        self._read = read
        # The values of the structs' leading fields, which hold the arrays alive.
        self.chain_fields = self._chain_fields(startprob, transmat, emitter_of_state)
        self.emission_fields = self._emission_fields(emissions)
        self.chain = _new_chain(self.chain_fields)
        self.emissions = _new_emissions(self.emission_fields)

    def _chain_fields(
        self, startprob: object, transmat: Any, emitter_of_state: NDArray[Any] | None
    ) -> tuple[Any, ...]:
        start = self.startprob = self._read(startprob, "startprob")
        if start.ndim != 1:
            raise ValueError(f"startprob must be one-dimensional, not of shape {start.shape}")
        n = self.n_states = self.n_emitters = len(start)
        row_starts = columns = emitters = origin = NULL
        kind, n_inputs = lib.ELMARK_FIXED, 0
        shape: tuple[int, ...] = (n, n)
        if type(transmat) is Logistic:
            values = self._read(transmat.coefficients, "the transition coefficients")
            kind, n_inputs = lib.ELMARK_LOGISTIC, values.shape[-1] - 1 if values.ndim else 0
            if transmat.origin is not None:
                origin = double_pointer(self._shaped(transmat.origin, "the origin", (n_inputs,)))
            transmat, shape, self.is_logistic = values, (n, n, 1 + n_inputs), True
        elif hasattr(transmat, "tocsr"):
            self.sparse = transmat = transmat.tocsr(copy=True)
            transmat.sum_duplicates()
            row_starts = pointer(transmat.indptr.astype(np.int64))
            columns = pointer(transmat.indices.astype(np.intc))
            values = transmat.data = doubles(transmat.data, "transmat")
        else:
            transmat = values = self._read(transmat, "transmat")
            if values.ndim == 3:
                kind, n_inputs, shape = lib.ELMARK_TABLES, len(values), (len(values), n, n)
        if transmat.shape != shape:
            raise misshapen("transmat", transmat.shape, f"{shape} to match startprob")
        if emitter_of_state is not None:
            emitter_of_state = np.ascontiguousarray(emitter_of_state, dtype=np.intc).reshape(n)
            emitters, self.n_emitters = pointer(emitter_of_state), int(emitter_of_state.max()) + 1
        self.transmat = values
        arrays = double_pointer(start), double_pointer(values), row_starts, columns, emitters
        return (n, *arrays, kind, n_inputs, origin)

    def _emission_fields(self, emissions: Emissions) -> tuple[Any, ...]:
        family, n = emissions.family, self.n_emitters
        if family == lib.ELMARK_LOG_LIKELIHOODS:
            return (family, n, n)
        means = self.means = self._read(emissions.means, "means")
        shape, is_gaussian = means.shape, family == lib.ELMARK_GAUSSIAN
        if not 2 <= len(shape) <= 2 + is_gaussian or shape[0] != n:
            raise ValueError(f"emissions of shape {shape} do not fit {n} states")
        self.moment_shapes = (shape[:-1], shape)
        fields = (family, n, shape[-1], double_pointer(means))
        return fields + self._gaussian_fields(emissions, shape) if is_gaussian else fields

    def _gaussian_fields(self, emissions: Emissions, shape: tuple[int, ...]) -> tuple[Any, ...]:
        _, _, covariances, weights, centres, coefficients, kind = emissions
        to_weights = to_centres = to_coefficients = NULL
        outputs, n_regressors = shape, 0
        if coefficients is not None:
            n_regressors = coefficients.shape[-1]
            outputs = (*shape[:-1], shape[-1] - n_regressors)
            self.coefficients = self._shaped(coefficients, "coefficients", (*outputs, n_regressors))
            to_coefficients = double_pointer(self.coefficients)
        if weights is not None:
            self.weights = self._shaped(weights, "weights", shape[:-1])
            to_weights = double_pointer(self.weights)
        if centres is not None:
            to_centres = double_pointer(self._shaped(centres, "centres", shape))
        kind = kind or ("full" if np.ndim(covariances) > len(shape) else "diag")  # type: ignore[arg-type]
        self.covariances = self._shaped(covariances, "covars", covariance_shape(kind, outputs))
        is_full = kind in MATRIX_TYPES
        self.moment_shapes += (shape + shape[-1:] if is_full or n_regressors else shape,)
        return (
            shape[1] if len(shape) == 3 else 1,
            to_weights,
            is_full,
            double_pointer(self.covariances),
            to_centres,
            n_regressors,
            to_coefficients,
            outputs[-1] if kind == "spherical" else outputs[-2] if kind == "tied" else 0,
        )

    def _shaped(self, values: object, name: str, shape: tuple[int, ...]) -> Doubles:
        array = self._read(values, name)
        if array.shape != shape:
            raise misshapen(name, array.shape, shape)
        return array
