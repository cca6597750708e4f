"""The sufficient statistics of an E-step. Those of several blocks of data add up."""

from typing import Any, NamedTuple

import numpy as np

from elmark._core.native import pointer
from elmark._core.parameters import MATRIX_TYPES, Chain, Emissions, Logistic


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
    """Shaped like the means."""
    second: Any = None
    """Shaped like the means; with one more axis of D for matrices and for a regression."""
    posteriors: Any = None
    curvature: Any = None
    """(N, N, 1 + K, 1 + K), for logistic transitions."""
    missing: Any = None
    """Shaped like the means: the weight with which each feature was imputed."""
    centres: Any = None
    """What the moments of Gaussians were taken about, if not their means. It is no sum."""

    def plus(self, other: "Counts") -> "Counts":
        """Return the counts of both blocks, without their posteriors."""
        pairs = zip(
            *(counts._replace(posteriors=None)[:-1] for counts in (self, other)), strict=True
        )
        sums = (b if a is None else a if b is None else a + b for a, b in pairs)
        return Counts._make((*sums, self.centres))

    def fields(self) -> tuple[Any, ...]:
        """Return the fields of an ``elmark_counts``."""
        return tuple(map(pointer, self[1:-1]))


def count_shapes(chain: Chain | None, emissions: Emissions | None, *, steps: bool = True) -> Counts:
    """Return the shape of each count of the parts that are given."""
    start = transitions = curvature = weights = first = second = None
    if chain is not None:
        start = chain.startprob.shape
        if steps:
            transitions = chain.entries.shape
            curvature = transitions + transitions[-1:] if type(chain.transmat) is Logistic else None
    if emissions is not None and emissions.means is not None:
        first = emissions.means.shape
        weights = first[:-1]
        if emissions.covariances is not None:
            is_full = (
                emissions.covariance_type in MATRIX_TYPES or emissions.coefficients is not None
            )
            second = first + first[-1:] if is_full else first
    return Counts(None, start, transitions, weights, first, second, None, curvature, first)


def zero_counts(shapes: Counts, front: tuple[int, ...] = ()) -> Counts:
    """Return room for counts of these shapes, with more axes in `front`."""
    return Counts._make([shape and np.zeros(front + shape) for shape in shapes])
