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
        if hasattr(frozen, "logpmf"):
            return cls(frozen.logcdf(values - 1), frozen.logpmf(values), frozen.logsf(values))
        return cls(frozen.logcdf(values), None, frozen.logsf(values))
