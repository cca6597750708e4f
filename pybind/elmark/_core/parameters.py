"""A hidden Markov model's parameters, as the structs of the C core.

Shapes are checked here and values in C. N counts states, E emitters, M mixture components and
D features. In a *batch*, every array of parameters has a further first axis, for the models.
"""

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray, doubles
from elmark._core.native import NULL, double_pointer, ffi, lib, new, pointer

MATRIX_TYPES = ("tied", "full")


class Family(enum.IntEnum):
    """The emission families of the C core. The univariate ones are read from its enum."""

    LOG_LIKELIHOODS = lib.ELMARK_LOG_LIKELIHOODS
    CATEGORICAL = lib.ELMARK_CATEGORICAL
    GAUSSIAN = lib.ELMARK_GAUSSIAN
    POISSON = lib.ELMARK_POISSON
    MULTINOMIAL = lib.ELMARK_MULTINOMIAL
    PRODUCT = lib.ELMARK_PRODUCT
    vars().update(
        (name.removeprefix("ELMARK_"), value)
        for name, value in ffi.typeof("elmark_family").relements.items()
        if value > lib.ELMARK_PRODUCT
    )

    @property
    def is_univariate(self) -> bool:
        """Whether its parameters are (E, P, D), and its sums (E, S, D)."""
        return self > Family.PRODUCT


class Emissions(NamedTuple):
    """Emission parameters. With the defaults, the frames are log-likelihoods themselves."""

    family: Family = Family.LOG_LIKELIHOODS
    means: Any = None
    """(E, D) probabilities, rates or means; (E, M, D) for mixtures; (E, P, D) if univariate."""
    covariances: Any = None
    """In the `covariance_shape` of their type."""
    weights: Doubles | None = None
    """(E, M); optional if M is 1."""
    centres: Doubles | None = None
    """The points that the moments are taken about; the means by default.

    Those of a product are (E, C): the flattened centres of its Gaussian factors, side by side.
    """
    coefficients: Doubles | None = None
    """(E, D - R, R) or (E, M, D - R, R), for a regression on the first R features; see elmark.h.

    The covariances are then those of the other D - R.
    """
    covariance_type: str | None = None
    """By default "diag" or "full", as the shape says."""
    factors: tuple["Emissions", ...] = ()
    """Of a product. The first has parameters."""
    columns: slice | None = None
    """Those of the frame that a factor reads."""

    @property
    def leading_shape(self) -> tuple[int, ...]:
        """That of the first array of parameters, whose first axes count models and emitters."""
        shape: tuple[int, ...] = np.shape((self.factors[0] if self.factors else self).means)
        return shape

    @property
    def n_columns(self) -> int:
        """The number of values in a frame, if there are parameters."""
        if self.factors:
            return int(max(factor.columns.stop for factor in self.factors if factor.columns))
        return 1 if self.family == Family.CATEGORICAL else int(self.means.shape[-1])


class Logistic(NamedTuple):
    """Transitions whose logits are linear in K covariates."""

    entries: Doubles
    """(N, N, 1 + K): the intercept first, which is -inf for a forbidden step."""
    origin: Doubles | None = None
    """(K,): subtracted from the covariates."""
    stationary: bool = False
    """Whether each sequence starts from the stationary distribution under its first inputs."""


class LogWeights(NamedTuple):
    """Transitions that need not be normalised. The start then holds logarithms too."""

    entries: Doubles
    """(N, N)."""


class Sparse(NamedTuple):
    """A square matrix in compressed sparse rows."""

    entries: Doubles
    columns: NDArray[np.intc]
    row_starts: IntArray

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Return a copy of a SciPy matrix."""
        rows = matrix.tocsr(copy=True)
        rows.sum_duplicates()
        pattern = rows.indices.astype(np.intc), rows.indptr.astype(np.int64)
        return cls(doubles(rows.data, "transmat"), *pattern)

    def to_scipy(self, like: Any = None) -> Any:
        """Return a copy in SciPy's CSR format: a matrix if `like` is one, and else an array."""
        import scipy.sparse

        kind = scipy.sparse.csr_matrix if scipy.sparse.isspmatrix(like) else scipy.sparse.csr_array
        return kind(tuple(self), (len(self.row_starts) - 1,) * 2, copy=True)


class DurationKind(enum.IntEnum):
    """How long a state lasts, if not as the diagonal of the transitions says."""

    STAGES = lib.ELMARK_STAGES
    POISSON = lib.ELMARK_POISSON_DURATIONS
    NEGATIVE_BINOMIAL = lib.ELMARK_NEGATIVE_BINOMIAL_DURATIONS
    TABLE = lib.ELMARK_DURATION_TABLE


class Durations(NamedTuple):
    """The durations of an ``elmark_chain``."""

    kind: DurationKind
    parameters: Any = None
    """Doubles in C order, with a row for each state. Stages have none."""
    max_duration: int = 0
    n_counted: int = 0
    """The ages that an E-step has room for at first, or 0 if it counts no durations."""


class Chain(NamedTuple):
    """The Markov chain that the core runs."""

    startprob: Doubles
    transmat: Any
    """(N, N), (K, N, N) tables, `Sparse`, `Logistic` or `LogWeights`."""
    emitter_of_state: NDArray[np.intc] | None = None
    """Ties the emissions of states. Paths, labels and posteriors then speak of emitters."""
    durations: Durations | None = None

    @property
    def entries(self) -> Doubles:
        """The values behind the transitions."""
        values: Doubles = self.transmat[0] if isinstance(self.transmat, tuple) else self.transmat
        return values

    @property
    def n_emitters(self) -> int:
        ties = self.emitter_of_state
        return int(self.startprob.shape[-1] if ties is None else ties.max() + 1)

    def n_emitters_in(self, emissions: Emissions) -> int:
        """Return `n_emitters`, unless tied states have emissions of their own; see elmark.h."""
        n_axes, n_states = self.startprob.ndim, int(self.startprob.shape[-1])
        if self.emitter_of_state is None or emissions.family == Family.LOG_LIKELIHOODS:
            return self.n_emitters
        is_own = emissions.leading_shape[n_axes - 1 : n_axes] == (n_states,)
        return n_states if is_own else self.n_emitters


def covariance_shape(kind: str, means_shape: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the shape in which covariances are stored. "tied" shares the last leading axis."""
    if kind == "diag":
        return means_shape
    if kind == "full":
        return means_shape + means_shape[-1:]
    return means_shape[:-2] + means_shape[-1:] * 2 if kind == "tied" else means_shape[:-1]


def shaped(values: object, name: str, shape: tuple[int | None, ...]) -> Doubles:
    """Return a parameter as doubles. None, last in `shape`, stands for any number of features."""
    array = doubles(values, name)
    if array.shape != shape and (
        shape[-1] is not None or array.shape[:-1] != shape[:-1] or not array.size
    ):
        wanted = str(shape).replace("None", "n_features")
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return array


def checked_chain(startprob: object, transmat: Any, emitter_of_state: Any = None) -> Chain:
    """Return one chain with arrays of the types and shapes that C will read."""
    start = doubles(startprob, "startprob")
    if start.ndim != 1:
        raise ValueError(f"startprob must be one-dimensional, not of shape {start.shape}")
    n = len(start)
    wanted: tuple[int, ...] = (n, n)
    if type(transmat) is Logistic:
        entries = shaped(transmat.entries, "the transition coefficients", (n, n, None))
        origin, shape = transmat.origin, wanted
        origin = None if origin is None else shaped(origin, "the origin", (entries.shape[2] - 1,))
        transmat = Logistic(entries, origin, transmat.stationary)
    elif type(transmat) is LogWeights:
        transmat = LogWeights(doubles(transmat.entries, "transmat"))
        shape = transmat.entries.shape
    elif type(transmat) is Sparse:
        shape = (len(transmat.row_starts) - 1,) * 2
    elif hasattr(transmat, "tocsr"):
        shape, transmat = transmat.shape, Sparse.of(transmat)
    else:
        transmat = doubles(transmat, "transmat")
        shape, wanted = transmat.shape, (len(transmat), n, n) if transmat.ndim == 3 else wanted
    if shape != wanted:
        raise ValueError(f"transmat must have shape {wanted} to match startprob, not {shape}")
    if emitter_of_state is not None:
        emitter_of_state = np.ascontiguousarray(emitter_of_state, dtype=np.intc).reshape(n)
    return Chain(start, transmat, emitter_of_state)


def checked_emissions(emissions: Emissions, n_emitters: int) -> Emissions:
    """Return the emissions of one model with arrays of the types and shapes that C will read."""
    family, means, covariances, weights, centres, coefficients, kind, _, columns = emissions
    if family == Family.LOG_LIKELIHOODS:
        return emissions
    if family == Family.PRODUCT:
        factors = (checked_emissions(f, n_emitters) for f in _centred_factors(emissions))
        return Emissions(family, factors=tuple(factors))
    means = doubles(means, "means")
    outputs = shape = means.shape
    n_axes = (2, 3) if family == Family.GAUSSIAN else (2 + family.is_univariate,)
    if len(shape) not in n_axes or shape[0] != n_emitters:
        raise ValueError(f"emissions of shape {shape} do not fit {n_emitters} states")
    if family != Family.GAUSSIAN:
        return Emissions(family, means, columns=columns)
    if coefficients is not None:
        n_regressors = coefficients.shape[-1]
        outputs = (*shape[:-1], shape[-1] - n_regressors)
        coefficients = shaped(coefficients, "coefficients", (*outputs, n_regressors))
    weights = None if weights is None else shaped(weights, "weights", shape[:-1])
    centres = None if centres is None else shaped(centres, "centres", shape)
    kind = kind or ("full" if np.ndim(covariances) > len(shape) else "diag")
    covariances = shaped(covariances, "covars", covariance_shape(kind, outputs))
    return Emissions(family, means, covariances, weights, centres, coefficients, kind, (), columns)


def centres_by_factor(product: Emissions, centres: Doubles | None) -> list[Doubles | None]:
    """Return each factor's share of the centres of a product or of a batch of them."""
    shares: list[Doubles | None] = [None] * len(product.factors)
    for i, factor in enumerate(product.factors):
        if centres is not None and factor.family == Family.GAUSSIAN:
            width = math.prod(factor.means.shape[centres.ndim - 1 :])
            shares[i] = np.ascontiguousarray(centres[..., :width]).reshape(factor.means.shape)
            centres = centres[..., width:]
    return shares


def _centred_factors(product: Emissions) -> Sequence[Emissions]:
    if product.centres is None:
        return product.factors
    shares = centres_by_factor(product, product.centres)
    return [f._replace(centres=c) for f, c in zip(product.factors, shares, strict=True)]


def chain_fields(chain: Chain) -> tuple[Any, ...]:
    """Return the fields of an ``elmark_chain``, which keep its arrays alive; batches too."""
    fields = _markov_fields(chain)
    if (durations := chain.durations) is None:
        return fields
    own = durations.kind, pointer(durations.parameters), durations.max_duration
    return *fields, *_BLANK_CHAIN[len(fields) :], *own


# The fields of an ``elmark_chain`` before `durations`, with nothing in them.
_BLANK_CHAIN = 0, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, 0


def _markov_fields(chain: Chain) -> tuple[Any, ...]:
    start, steps, ties, _ = chain
    arrays = start.shape[-1], double_pointer(start), double_pointer(chain.entries)
    if type(steps) is Sparse:
        return *arrays, pointer(steps.row_starts), pointer(steps.columns), pointer(ties)
    if type(steps) is Logistic:
        inputs = lib.ELMARK_LOGISTIC, steps.entries.shape[-1] - 1, pointer(steps.origin)
        return *arrays, NULL, NULL, pointer(ties), *inputs, NULL, steps.stationary
    if type(steps) is LogWeights:
        return *arrays, NULL, NULL, pointer(ties), lib.ELMARK_LOG_WEIGHTS
    if steps.ndim == start.ndim + 2:
        return *arrays, NULL, NULL, pointer(ties), lib.ELMARK_TABLES, steps.shape[-3]
    return arrays if ties is None else (*arrays, NULL, NULL, pointer(ties))


# The fields of an ``elmark_emissions`` before `first_column`, with nothing in them.
_BLANKS = 0, 0, 0, NULL, 0, NULL, 0, NULL, NULL, 0, NULL, 0


class ProductFields(tuple[Any, ...]):
    """Keeps the arrays of its `factors` alive, which a struct that points to them does not."""

    factors: list[tuple[Any, ...]]

    def __new__(cls, product: Emissions, n_emitters: int, n_axes: int) -> Self:
        factors = []
        for factor in _centred_factors(product):
            assert factor.columns
            own = emission_fields(factor, n_emitters, n_axes)
            factors.append((*own, *_BLANKS[len(own) :], factor.columns.start))
        sizes = product.family, n_emitters, product.n_columns
        rest = 0, len(factors), new("elmark_emissions[]", factors)
        self = super().__new__(cls, (*sizes, *_BLANKS[len(sizes) :], *rest))
        self.factors = factors
        return self


def emission_fields(emissions: Emissions, n_emitters: int, n_axes: int = 0) -> tuple[Any, ...]:
    """Return the fields of an ``elmark_emissions``, for arrays with `n_axes` more in front."""
    family, means, covariances, weights, centres, coefficients, kind, factors, _ = emissions
    if factors:
        return ProductFields(emissions, n_emitters, n_axes)
    if means is None:
        return family, n_emitters, n_emitters
    shape = means.shape[n_axes:]
    fields = family, n_emitters, shape[-1], double_pointer(means)
    if covariances is None:
        return fields
    n_regressors = 0 if coefficients is None else coefficients.shape[-1]
    return (
        *fields,
        shape[1] if len(shape) == 3 else 1,
        pointer(weights),
        kind in MATRIX_TYPES,
        double_pointer(covariances),
        pointer(centres),
        n_regressors,
        pointer(coefficients),
        shape[-1] - n_regressors if kind == "spherical" else shape[-2] if kind == "tied" else 0,
    )
