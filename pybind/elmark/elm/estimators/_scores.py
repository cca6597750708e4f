"""The estimators' `score` as a sum over rows, for samples that are not in memory."""

import operator
from collections.abc import Callable

import numpy as np

from elmark._data.spread import Spread
from elmark.elm._checks import Array, require_in_range
from elmark.elm.estimators._samples import Batch, Samples


def accuracy(samples: Samples, predict: Callable[[Array], Array]) -> float:
    """Return the weighted share of right labels. The targets of `samples` are the labels."""

    def count(batch: Batch) -> Array:
        return np.array([batch.counts[predict(batch.X) == batch.y].sum(), batch.counts.sum()])

    right, total = samples.summary(count, operator.add)
    return float(right) / _positive(total)


def determination(samples: Samples, predict: Callable[[Array], Array]) -> float:
    """Return R², averaged over the outputs as scikit-learn does."""

    def describe(batch: Batch) -> tuple[Array, Spread]:
        require_in_range(np.float64, y=batch.y)
        errors = batch.y - predict(batch.X)
        return np.einsum("i,ij->j", batch.counts, errors**2), Spread.of(batch.y, batch.counts)

    missed, spread = samples.summary(describe, lambda a, b: (a[0] + b[0], a[1].merged(b[1])))
    total = _positive(spread.weight[0]) * spread.deviation**2
    shares = np.divide(missed, total, out=np.sign(missed), where=total > 0)
    return float(np.mean(1 - shares))


def _positive(total_weight: float) -> float:
    if not total_weight:
        raise ValueError("every sample has the weight zero")
    return float(total_weight)
