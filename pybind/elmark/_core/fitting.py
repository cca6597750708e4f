"""The halves of a step of EM, for a batch of models: each array has a first axis for the models."""

import enum
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray, doubles
from elmark._core.counts import Counts, count_shapes, counted, zero_counts
from elmark._core.native import (
    NULL,
    check,
    double_pointer,
    element_type,
    lib,
    mask_pointer,
    matrix,
    pointer,
    pointers,
    readable,
)
from elmark._core.parameters import Chain, Emissions, chain_fields, emission_fields
from elmark._core.sequences import Sequences

MAX_RECOUNTS: int = lib.ELMARK_MAX_RECOUNTS
FILL_GAP: int = lib.ELMARK_FILL_GAP


class Constraint(enum.IntEnum):
    """The values that a parameter may take."""

    REAL = lib.ELMARK_REAL
    POSITIVE = lib.ELMARK_POSITIVE
    SIMPLEX = lib.ELMARK_SIMPLEX
    """Each row is a distribution."""
    PROBABILITY = lib.ELMARK_PROBABILITY
    """Each value is from 0 to 1."""


class Floors(NamedTuple):
    """What bounds the variances of Gaussians from below; ``elmark_update`` defines each."""

    scales: Doubles
    resolutions: Doubles | None = None
    min_variance: float = 0.0
    dtype: np.dtype[Any] = np.dtype(np.float64)
    """The precision of the E-step."""

    def fields(self, **others: Any) -> dict[str, Any]:
        """Return these and `others`, as the fields of an ``elmark_update``."""
        others["scales"], others["resolutions"] = pointers(self.scales, self.resolutions)
        others["min_variance"], others["precision"] = self.min_variance, element_type(self.dtype)
        return others


def expected_counts(
    chain: Chain, emissions: Emissions, dtype: np.dtype[Any], data: Sequences, shapes: Counts
) -> Counts:
    """Run the E-step of each model. Of several, one that fails gets the score -inf."""
    n_models = len(chain.startprob)
    model = [chain_fields(chain)], [emission_fields(emissions, chain.n_emitters_in(emissions), 1)]
    arguments = n_models, *model, element_type(dtype), data.struct

    def count(shapes: Counts) -> Counts:
        sums = zero_counts(((n_models,), *shapes[1:]))
        outputs = double_pointer(sums.log_prob), [sums.fields()]
        check(lib.elmark_hmm_batch_counts(*arguments, *outputs))
        return sums

    return counted(shapes, count)


def statistics(emissions: Emissions, frames: NDArray[Any], posteriors: NDArray[Any]) -> Counts:
    """Return one model's sums over valid frames, for each of K sets of posteriors.

    These are (K, T) emitters, with -1 for none, or (K, T, E) weights.
    """
    n_emitters, frames = emissions.leading_shape[0], readable(frames)
    if posteriors.shape[1:] not in ((len(frames),), (len(frames), n_emitters)):
        wanted = len(frames), n_emitters
        raise ValueError(f"posteriors must have shape {wanted}, not {posteriors.shape[1:]}")
    if posteriors.ndim == 2:
        given = pointer(np.ascontiguousarray(posteriors, np.int64)), NULL
    else:
        given = NULL, double_pointer(doubles(posteriors, "posteriors"))
    counts = zero_counts(count_shapes(None, emissions), posteriors.shape[:1])
    model = [emission_fields(emissions, n_emitters)], [matrix(frames)]
    check(lib.elmark_emission_statistics(len(posteriors), *model, *given, [counts.fields()]))
    return counts


def _layout(values: Doubles, row_starts: IntArray | None) -> list[tuple[Any, ...]]:
    size = values.size // len(values)
    if row_starts is None:
        return [(len(values), size, size // values.shape[-1])]
    return [(len(values), size, len(row_starts) - 1, pointer(row_starts))]


def estimate_distributions(
    previous: Doubles,
    counts: Doubles,
    prior: Doubles | None,
    row_starts: IntArray | None = None,
    *,
    keeps_zeros: bool = True,
) -> Doubles:
    """Return the mode of each row's Dirichlet posterior. All models share the `prior`."""
    if counts.shape != previous.shape or (prior is not None and prior.shape != counts.shape[1:]):
        raise ValueError(f"counts must have shape {previous.shape[1:]}, not {counts.shape[1:]}")
    result = np.empty(previous.shape)
    arrays = double_pointer(previous), double_pointer(counts), pointer(prior)
    layout = _layout(previous, row_starts)
    lib.elmark_estimate_distributions(layout, *arrays, keeps_zeros, double_pointer(result))
    return result


def extrapolate(
    constraint: Constraint,
    before: Doubles,
    now: Doubles,
    moves: NDArray[np.bool_],
    row_starts: IntArray | None = None,
) -> Doubles:
    """Repeat the step from `before` to `now` for each model that `moves`, within a constraint."""
    assert before.shape == now.shape
    assert len(moves) == len(now)
    ahead = np.empty(now.shape)
    arrays = mask_pointer(moves), double_pointer(before), double_pointer(now), double_pointer(ahead)
    lib.elmark_extrapolate(constraint, _layout(now, row_starts), *arrays)
    return ahead


def _as_one_model(emissions: Emissions) -> list[tuple[Any, ...]]:
    """Describe a batch as one model, since the M-step treats each emitter on its own."""
    n_models, n_emitters = emissions.means.shape[:2]
    return [emission_fields(emissions, n_models * n_emitters, 1)]


def extrapolate_covariances(
    before: Doubles, now: Emissions, moves: NDArray[np.bool_], weights: Doubles, floors: Floors
) -> Doubles:
    """Do the same for the covariances of Gaussians with these `weights`, above their floors."""
    assert before.shape == now.covariances.shape
    assert weights.shape == now.means.shape[:-1]
    assert len(moves) == len(before)
    ahead = np.empty(before.shape)
    arrays = (
        mask_pointer(moves),
        double_pointer(before),
        double_pointer(doubles(weights, "weights")),
    )
    update = [floors.fields(covariances=double_pointer(ahead))]
    check(lib.elmark_extrapolate_covariances(len(moves), _as_one_model(now), *arrays, update))
    return ahead


def reestimate(
    emissions: Emissions,
    counts: Counts,
    learned: Collection[str],
    priors: Mapping[str, Doubles],
    options: dict[str, Any],
) -> dict[str, Doubles]:
    """Return the estimates of the `learned` fields. All go by their names in ``elmark_update``."""
    estimates = {name: np.empty(getattr(emissions, name).shape) for name in learned}
    update = options | {name: double_pointer(array) for name, array in estimates.items()}
    for name, prior in priors.items():
        update[name] = double_pointer(np.tile(prior.ravel(), len(emissions.means)))
    check(lib.elmark_hmm_reestimate(NULL, _as_one_model(emissions), [counts.fields()], [update]))
    return estimates


def better_centres(emissions: Emissions, counts: Counts, floors: Floors) -> Doubles | None:
    """Return points to take the moments about again, if rounding has spoiled these."""
    centres = np.empty(emissions.means.shape)
    room = double_pointer(centres)
    update = floors.fields(means=room, covariances=room)  # neither is written
    moved = lib.elmark_hmm_recentre(_as_one_model(emissions), [counts.fields()], [update], room)
    return centres if check(moved) else None


def floored(emissions: Emissions, floors: Floors) -> Doubles:
    """Return the covariances, raised to their floors."""
    result: Doubles = emissions.covariances.copy()
    update = floors.fields(covariances=double_pointer(result))
    check(lib.elmark_hmm_floor_covariances(_as_one_model(emissions), [update]))
    return result


def feature_scales(frames: NDArray[Any]) -> Doubles:
    """Return about the standard deviation that each column has within a state."""
    frames, scales = readable(frames), np.empty(frames.shape[1])
    check(lib.elmark_feature_scales([matrix(frames)], double_pointer(scales)))
    return scales


def pseudo_inverse(matrices: Doubles, squares: Doubles, dtype: np.dtype[Any]) -> Doubles:
    """Invert positive semidefinite matrices, leaving out the directions that the data do not fix.

    `squares` are the sums of squares, taken in `dtype`, that each row came from.
    """
    inverses, n = np.array(matrices, np.float64, order="C"), matrices.shape[-1]
    squares = doubles(np.broadcast_to(squares, matrices.shape[:-1]), "squares")
    arrays = double_pointer(inverses), double_pointer(squares)
    check(lib.elmark_pseudo_inverses(squares.size // max(n, 1), n, *arrays, element_type(dtype)))
    return inverses
