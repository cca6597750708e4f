"""What a part says of its parameters for standard errors, and a family of its tails."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from elmark._core.arrays import Doubles


class Link(enum.Enum):
    """A range of values, named for the function that maps it onto the real line."""

    IDENTITY = enum.auto()
    LOG = enum.auto()
    LOGIT = enum.auto()
    SIMPLEX = enum.auto()
    """Each row is a distribution. Its gradient is by the log of each entry: the expected counts."""
    COVARIANCE = enum.auto()
    """The last two axes are a positive definite matrix. Its gradient is by the entries."""
    CORRELATION = enum.auto()
    """From -1 to 1. For reported values alone."""
    DURATION = enum.auto()
    """From 1 up. For reported values alone."""


class Free(NamedTuple):
    """How the values of one parameter may change."""

    link: Link
    unit: Any = 1.0
    """A change that matters, for values that have the units of the data."""
    ties: Any = None
    """Integers that broadcast to the values. Equal ones move together, and -1 is fixed."""
    row_starts: Any = None
    """For the distributions in a sparse matrix."""
    pivot: tuple[str, Doubles] | None = None
    """For slopes: the name of their intercepts, and regressors in the midst of the data."""


class Reported(NamedTuple):
    """Some rows of a summary."""

    name: str
    values: Doubles
    """With a first axis for the models of a batch."""
    link: Link
    axes: Sequence[str | Sequence[Any]] = ("state", "feature")
    """For each further axis "state", "feature", "input", "regressor", "symbol", or its labels."""
    shown: Any = True
    """A mask that broadcasts to the values of one model."""


class Tails(NamedTuple):
    """The logs of P(Y < y), P(Y = y) and P(Y > y), each (n_frames, n_emitters, n_outputs)."""

    below: Doubles
    at: Doubles | None
    """None for a continuous family."""
    above: Doubles

    @classmethod
    @np.errstate(divide="ignore", under="ignore")
    def of(cls, frozen: Any, values: Doubles) -> Self:
        """Return those of a frozen distribution of ``scipy.stats``."""
        if not hasattr(frozen, "logpmf"):  # logcdf would also solve for a median at each value
            return cls(np.log(frozen.cdf(values)), None, np.log(frozen.sf(values)))
        below, above = np.log(frozen.cdf(values - 1)), np.log(frozen.sf(values))
        return cls(below, frozen.logpmf(values), above)

    @classmethod
    def of_counts(cls, frozen: Any, counts: Doubles) -> Self:
        """Do the same for (n_frames, n_outputs) counts, once for each value that occurs."""
        levels, level_of = np.unique(counts, return_inverse=True)
        at = level_of.reshape(counts.shape), slice(None), np.arange(counts.shape[1])
        tables: Any = cls.of(frozen, levels[:, None, None])
        return cls._make(table[at].swapaxes(1, 2) for table in tables)
