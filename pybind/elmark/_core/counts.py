"""The sufficient statistics of an E-step. Those of several blocks of data add up."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from elmark._core.native import lib, pointer, pointers
from elmark._core.parameters import (
    MATRIX_TYPES,
    Chain,
    Emissions,
    Family,
    Logistic,
    centres_by_factor,
)


class Counts(NamedTuple):
    """What ``elmark_counts`` holds, after the score. What was not asked for is None.

    For a batch of models, each has a further first axis.
    """

    log_prob: Any = None
    start: Any = None
    transitions: Any = None
    """Shaped like `Chain.entries`."""
    weights: Any = None
    """Shaped like the means, without their last axis."""
    first: Any = None
    """Shaped like the means; (E, S, D) if univariate. For a product see `factor_counts`."""
    second: Any = None
    """Shaped like the means; with one more axis of D for matrices and for a regression."""
    posteriors: Any = None
    curvature: Any = None
    """(N, N, 1 + K, 1 + K), for logistic transitions."""
    missing: Any = None
    """Shaped like the means: the weight with which each feature was imputed."""
    durations: Any = None
    """(N, 2, ages): the segments of each length that ended, and those that were censored."""
    centres: Any = None
    """What the moments of Gaussians were taken about, if not their means. It is no sum."""
    frames: Any = None
    """With the posteriors, for a user's own family, which has no sufficient statistics."""

    def plus(self, other: "Counts") -> "Counts":
        """Return the counts of both blocks, without their posteriors."""
        both = aligned([self, other])
        pairs = zip(*(counts._replace(posteriors=None)[:_N_SUMS] for counts in both), strict=True)
        sums = (b if a is None else a if b is None else a + b for a, b in pairs)
        return Counts._make((*sums, self.centres, None))

    def fields(self) -> tuple[Any, ...]:
        """Return the fields of an ``elmark_counts``."""
        n_durations = 0 if self.durations is None else self.durations.shape[-1]
        sums = pointers(*self[1:_N_SUMS])
        if self.posteriors is not None:  # in the precision of the model
            sums[_POSTERIORS - 1] = pointer(self.posteriors)
        return *sums, n_durations


_POSTERIORS, _N_SUMS = map(Counts._fields.index, ("posteriors", "centres"))


def count_shapes(chain: Chain | None, emissions: Emissions | None, *, steps: bool = True) -> Counts:
    """Return the shape of each count of the parts that are given."""
    start = transitions = curvature = durations = weights = first = second = None
    if chain is not None:
        start = chain.startprob.shape
        if steps:
            transitions = chain.entries.shape
            curvature = transitions + transitions[-1:] if type(chain.transmat) is Logistic else None
            if chain.durations and chain.durations.n_counted:
                durations = (*start, 2, chain.durations.n_counted)
    if emissions is not None and emissions.factors:
        weights, width = emissions.factors[0].means.shape[: _n_leading(emissions)], 0
        for factor in emissions.factors:
            width += sum(math.prod(shape[len(weights) :]) for shape in _row(factor) if shape)
        first = (*weights, width)
        return Counts(
            None, start, transitions, weights, first, None, None, curvature, None, durations
        )
    if emissions is not None and emissions.family.is_univariate:
        weights, width = emissions.means.shape[:-2], emissions.means.shape[-1]
        first = (*weights, _n_sums(emissions.family), width)
    elif emissions is not None and emissions.means is not None:
        first = emissions.means.shape
        weights = first[:-1]
        if emissions.covariances is not None:
            is_full = (
                emissions.covariance_type in MATRIX_TYPES or emissions.coefficients is not None
            )
            second = first + first[-1:] if is_full else first
    return Counts(
        None, start, transitions, weights, first, second, None, curvature, first, durations
    )


@functools.cache
def _n_sums(family: Family) -> int:
    return int(lib.elmark_first_width([(family, 1, 1)]))


def _n_leading(product: Emissions) -> int:
    """Return 2 for a batch of products and 1 for one. No factor is a mixture."""
    first = product.factors[0]
    return int(first.means.ndim - 1 - first.family.is_univariate)


def _row(factor: Emissions) -> tuple[Any, ...]:
    """Return the shapes of a factor's counts, in the order that a product's rows have them."""
    shapes = count_shapes(None, factor)
    return shapes.weights, shapes.first, shapes.second, shapes.missing


def factor_counts(product: Emissions, counts: Counts) -> list[Counts]:
    """Return the counts of each factor, from the rows in which a product's `first` holds them."""
    result, rows, at = [], counts.first, 0
    centres = centres_by_factor(product, counts.centres)
    for factor, own_centres in zip(product.factors, centres, strict=True):
        sums = []
        for shape in _row(factor):
            width = math.prod(shape[rows.ndim - 1 :]) if shape else 0
            sums.append(shape and np.ascontiguousarray(rows[..., at : at + width]).reshape(shape))
            at += width
        result.append(
            Counts._make((*counts[:3], *sums[:3], None, None, sums[3], None, own_centres, None))
        )
    return result


def aligned(counts: Sequence[Counts]) -> Sequence[Counts]:
    """Return the counts with one number of ages in their durations."""
    ages = {each.durations.shape[-1] for each in counts if each.durations is not None}
    if len(ages) < 2:
        return counts
    return [each._replace(durations=_with_ages(each.durations, max(ages))) for each in counts]


def _with_ages(durations: Any, n_ages: int) -> Any:
    padding = np.zeros((*durations.shape[:-1], n_ages - durations.shape[-1]))
    return np.concatenate([durations, padding], axis=-1)


def counted(shapes: Counts, count: Callable[[Counts], Counts]) -> Counts:
    """Return `count(shapes)`, with more ages if the last has had to take longer segments."""
    counts = count(shapes)
    while counts.durations is not None and (counts.durations[..., -1] > 0).any():
        *leading, n_ages = counts.durations.shape
        counts = count(shapes._replace(durations=(*leading, 8 * n_ages)))
    return counts


def zero_counts(shapes: tuple[Any, ...], front: tuple[int, ...] = ()) -> Counts:
    """Return room for counts of these shapes, with more axes in `front`."""
    return Counts._make([shape and np.zeros(front + shape) for shape in shapes])
