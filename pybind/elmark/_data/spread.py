"""The mean and the deviation of each column, in a form that merges without losing digits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


class Spread(NamedTuple):
    """Of each column: its weight, its mean as `origin` + `offset`, and its standard deviation."""

    weight: Doubles
    origin: Doubles
    offset: Doubles
    deviation: Doubles

    @classmethod
    def of(cls, block: NDArray[Any], weights: Doubles | None = None) -> "Spread":
        """Describe a matrix, leaving out NaN. A weight of 2 counts a row twice."""
        values = np.array(block, np.float64)
        origin = np.fmin.reduce(values, axis=0, initial=np.inf)
        origin[origin == np.inf] = 0
        values -= origin
        shares = np.ones((len(values), 1)) if weights is None else weights[:, None]
        if (is_missing := np.isnan(values)).any():
            values[is_missing], shares = 0, shares * ~is_missing
        weight = shares.sum(axis=0)
        shares = shares / np.where(weight > 0, weight, 1)
        offset = np.einsum("ij,ij->j", shares, values)
        span = values.max(axis=0, initial=np.finfo(float).tiny)  # keeps the squares in range
        values -= offset
        values /= span
        variance = np.einsum("ij,ij,ij->j", shares, values, values)
        return cls(weight + np.zeros_like(origin), origin, offset, span * np.sqrt(variance))

    @property
    def mean(self) -> Doubles:
        return self.origin + self.offset

    def merged(self, other: "Spread") -> "Spread":
        """Describe the rows of both."""
        weight = self.weight + other.weight
        ours, theirs = (part.weight / np.where(weight > 0, weight, 1) for part in (self, other))
        origin = np.where(ours > 0, self.origin, other.origin)
        first, second = (part.origin - origin + part.offset for part in (self, other))
        within = np.hypot(np.sqrt(ours) * self.deviation, np.sqrt(theirs) * other.deviation)
        deviation = np.hypot(within, np.sqrt(ours * theirs) * (second - first))
        return Spread(weight, origin, ours * first + theirs * second, deviation)
