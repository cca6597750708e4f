"""The normal family as users name it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from elmark.distributions._protocol import Distribution
from elmark.distributions._public import Public

_SHAREABLE = ("intercept", "covariates", "lags", "variance")


def as_names(names: Any) -> tuple[Hashable, ...]:
    """Return a setting that is None, the name of one column, or several names."""
    if names is None:
        return ()
    return tuple(names) if np.iterable(names) and not isinstance(names, str) else (names,)


@dataclass(frozen=True)
class Normal(Public, Distribution):
    """A normal distribution, whose mean may be linear in covariates and in earlier rows.

    For a tuple of columns it is multivariate, and its lags make a vector autoregression.

    Its parameters are "means", or with regressors but not `about_mean` "intercept"; "coef" for the
    covariates; "lags", the latest row first; and "covars". A shared one has a single row.

    Parameters
    ----------
    covariates : sequence of column names
    lags : int
        How many earlier rows of the same sequence the mean depends on. A row that lacks any, as
        the first `lags` rows do, is conditioned on: it adds nothing to the likelihood.
    intercept : bool
    shared : some of "intercept", "covariates", "lags" and "variance"
        The parameters that are equal in all states.
    about_mean : bool
        Hamilton's (1989) form: each lag is taken less the mean that its own row's state gave it,
        so that a change of state moves the level at once.
    """

    covariates: Sequence[Hashable] = ()
    lags: int = 0
    intercept: bool = True
    shared: Sequence[str] = ()
    about_mean: bool = False

    def __post_init__(self) -> None:
        for setting in ("covariates", "shared"):
            object.__setattr__(self, setting, as_names(getattr(self, setting)))
        if not isinstance(self.lags, int | np.integer) or self.lags < 0:
            raise ValueError(f"lags must be an integer of at least 0, not {self.lags!r}")
        if unknown := [name for name in self.shared if name not in _SHAREABLE]:
            raise ValueError(f"shared has {unknown[0]!r}, but it may hold only {list(_SHAREABLE)}")
        if len(set(self.covariates)) < len(self.covariates):
            raise ValueError(f"covariates names a column twice: {list(self.covariates)}")

    @property
    def depth(self) -> int:
        """The number of earlier states that a frame depends on."""
        return self.lags if self.about_mean and (self.intercept or self.covariates) else 0

    @property
    def switches(self) -> bool:
        """Whether any parameter differs between the states."""
        present = self.intercept, self.covariates, self.lags, True
        return any(
            has and name not in self.shared for name, has in zip(_SHAREABLE, present, strict=True)
        )

    @property
    def is_plain(self) -> bool:
        """Whether each state has a mean and a covariance of its own, and no more."""
        is_tied = "intercept" in self.shared or "variance" in self.shared
        return self.intercept and not (self.covariates or self.lags or is_tied)
