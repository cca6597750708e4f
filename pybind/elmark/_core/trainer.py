"""The M-step of the C core, and its whole step of EM. elmark.h defines each rule."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.engine import Counts
from elmark._core.native import NULL, CData, check, double_pointer, element_type, lib, maker
from elmark._core.parameters import (
    MATRIX_TYPES,
    Emissions,
    Family,
    Parameters,
    copied,
    misshapen,
)
from elmark._core.sequences import Sequences

MAX_RECOUNTS: int = lib.ELMARK_MAX_RECOUNTS

_DOUBLE = np.dtype(np.float64)
_CHAIN_FIELDS = ("startprob", "transmat")
_new_update, _new_double = maker("elmark_update *"), maker("double *")
_new_momentum = maker("elmark_momentum *")


class Trainer(Parameters):
    """A copy of a model's parameters, which each step improves in place.

    Parameters
    ----------
    learned : iterable of str
        The parameters to estimate, by their names in ``elmark_update``.
    rules : mapping
        Its other fields: numbers, and arrays of the shapes that it describes. The prior of a sparse
        matrix is (N, N).
    dtype : float64 or float32
        The precision of the E-step.
    """

    def __init__(
        self,
        startprob: object,
        transmat: Any,
        emissions: Emissions,
        learned: Iterable[str],
        rules: Mapping[str, Any],
        dtype: np.dtype[Any],
    ) -> None:
        super().__init__(startprob, transmat, emissions, None, copied)
        update = self.update = _new_update()
        update.precision = element_type(dtype)
        for field in learned:
            struct = self.chain if field in _CHAIN_FIELDS else self.emissions
            setattr(update, field, getattr(struct, field))
        self._priors = []  # holds them alive
        for field, value in rules.items():
            if field == "scales":
                width = self.means.shape[-1] - self.emissions.n_regressors
                self.scales = self._shaped(value, "the scales of the features", (width,))
                update.scales = double_pointer(self.scales)
            elif type(value) is np.ndarray:
                values = self._entries(value) if field == "transmat_prior" else value
                self._priors.append(double_pointer(doubles(values, field)))
                setattr(update, field, self._priors[-1])
            else:
                setattr(update, field, value)
        arrays = {field: array for field, array in vars(self).items() if type(array) is np.ndarray}
        self.n_bytes = sum(array.nbytes for array in arrays.values())
        self.estimates = arrays if self.sparse is None else arrays | {"transmat": self.sparse}
        """The arrays, and any sparse matrix, that steps read and write, by field."""

    def load(self, arrays: Mapping[str, Any]) -> bool:
        """Take other values for the parameters and scales. Return False unless all forms match."""
        if self.sparse is not None:
            return False
        for field, array in arrays.items():
            own = self.estimates[field]
            if type(array) is not np.ndarray or array.shape != own.shape or array.dtype != _DOUBLE:
                return False
            own[...] = array
        return True

    @cached_property
    def _outputs(self) -> tuple[CData, Doubles, CData]:
        """Where a step writes its score and its weights."""
        weights = np.empty(self.moment_shapes[0])
        return _new_double(), weights, double_pointer(weights)

    def step(self, data: Sequences) -> tuple[float, Doubles]:
        """Run a step of EM that estimates emissions; return the score before it and the weights."""
        log_prob, weights, to_weights = self._outputs
        status = lib.elmark_hmm_em_step(
            self.chain, self.emissions, data.struct, self.update, log_prob, to_weights
        )
        check(status)
        return log_prob[0], weights.copy()

    def momentum(self, least_gain: float) -> Callable[[Sequences], tuple[float, Doubles]]:
        """Return a `step` that first repeats its latest move, if that gains more than this."""
        previous, memory = double_pointer(np.empty(self.n_bytes // 8)), _new_momentum()
        memory.least_gain = least_gain
        _, weights, to_weights = self._outputs

        def step(data: Sequences) -> tuple[float, Doubles]:
            memory.previous = previous  # here, so that the closure holds it alive
            model = self.chain, self.emissions, data.struct, self.update
            check(lib.elmark_hmm_momentum_step(*model, memory, to_weights))
            return memory.log_prob, weights.copy()

        return step

    def reestimate(self, counts: Counts) -> None:
        """Run the M-step, from the counts of one batch or from the sums of those of many."""
        sums = self._emission_sums(counts)
        sums["start"] = _sums(counts.start, "starts", self.startprob.shape)
        if self.update.transmat != NULL:
            steps = self._entries(counts.transitions)
            sums["transitions"] = _sums(steps, "transitions", self.transmat.shape)
        check(lib.elmark_hmm_reestimate(self.chain, self.emissions, [sums], self.update))

    def better_centres(self, counts: Counts) -> Doubles | None:
        """Return points to take the moments about again, if rounding has spoiled these."""
        centres, sums = np.empty(self.moment_shapes[1]), self._emission_sums(counts)
        moved = lib.elmark_hmm_recentre(
            self.emissions, [sums], self.update, double_pointer(centres)
        )
        return centres if check(moved) else None

    def _emission_sums(self, counts: Counts) -> dict[str, CData]:
        shapes = dict(zip(("weights", "first", "second"), self.moment_shapes, strict=False))
        shapes |= {"missing": shapes["first"]} if shapes else {}
        return {name: _sums(getattr(counts, name), name, shape) for name, shape in shapes.items()}

    def _entries(self, matrix: Any) -> Any:
        """Return the values of a matrix at the places that the transitions store."""
        if self.sparse is None:
            return matrix
        places = self.sparse.tocoo().coords
        return np.ravel((matrix.tocsr() if hasattr(matrix, "tocsr") else matrix)[places])


def _sums(values: object, name: str, shape: tuple[int, ...]) -> CData:
    array = doubles(values, name := f"the counts of {name}")
    if array.shape != shape:
        raise misshapen(name, array.shape, shape)
    return double_pointer(array)


def floored(
    covariances: Doubles, kind: str, rules: Mapping[str, Any], dtype: np.dtype[Any]
) -> Doubles:
    """Return covariances of a type, raised to the floors that "scales" and "min_variance" give."""
    result, scales = copied(covariances, "covars"), doubles(rules["scales"], "scales")
    width, is_full = len(scales), kind in MATRIX_TYPES
    count = result.size // (width**2 if is_full else width if kind == "diag" else 1)
    sizes = {"n_emitters": count, "n_mixtures": 1, "n_features": width}
    form = {"full_covariance": is_full, "n_tied": width if kind == "spherical" else 0}
    update = {"covariances": double_pointer(result), "scales": double_pointer(scales)}
    update |= {"min_variance": rules["min_variance"], "precision": element_type(dtype)}
    check(lib.elmark_hmm_floor_covariances([{"family": Family.GAUSSIAN} | sizes | form], [update]))
    return result
