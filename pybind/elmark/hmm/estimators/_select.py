"""The choice of the number of states by an information criterion."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from elmark._core.arrays import Doubles
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._estimator import Estimator
from elmark.hmm.summaries._tables import Table, as_frame


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """Fits with several numbers of states. It prints as a table.

    Attributes
    ----------
    models : list
        The fitted models.
    n_components, n_parameters : lists of int
    log_likelihood, aic, bic : arrays
    criterion : {"bic", "aic"}
    """

    models: list[Any]
    n_components: list[int]
    n_parameters: list[int]
    log_likelihood: Doubles
    aic: Doubles
    bic: Doubles
    criterion: str

    @property
    def best(self) -> Any:
        """The model whose `criterion` is lowest."""
        return self.models[np.argmin(getattr(self, self.criterion))]

    def to_frame(self, library: str = "pandas") -> Any:
        """Return a data frame of "pandas", indexed by `n_components`, "polars" or "pyarrow"."""
        names = "n_components", "n_parameters", "log_likelihood", "aic", "bic"
        return as_frame({name: getattr(self, name) for name in names}, library)

    def _table(self) -> Table:
        rows = [["states", "parameters", "log-likelihood", "AIC", "BIC", ""]]
        for i, model in enumerate(self.models):
            notes = [f"lowest {self.criterion.upper()}"] * (model is self.best)
            notes += ["not converged"] * (not model.monitor_.converged)
            # A model with more states can do all that one with fewer can.
            notes += ["local maximum"] * bool(
                self.log_likelihood[: i + 1].max() > self.log_likelihood[i] + 0.01
            )
            numbers = (f"{each[i]:.2f}" for each in (self.log_likelihood, self.aic, self.bic))
            sizes = str(self.n_components[i]), str(self.n_parameters[i])
            rows.append([*sizes, *numbers, ", ".join(notes)])
        return Table([], rows, [])

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def select(
    model: Estimator,
    X: Any,
    n_components: Iterable[int],
    *,
    lengths: Any = None,
    inputs: Any = None,
    criterion: str = "bic",
    progress: bool = False,
) -> Selection:
    """Fit a copy of `model` for each number of states in `n_components`, and compare the fits.

    With `progress`, a terminal shows a bar.
    """
    _settings.one_of(criterion, "criterion", ("bic", "aic"))
    if not isinstance(n_components, Iterable) or not (given := list(n_components)):
        raise ValueError(f"n_components must list some, as range(1, 6) does, not {n_components!r}")
    sizes = sorted({_settings.at_least(n, "n_components", 1) for n in given})
    bar = tqdm(sizes, "states", leave=False, unit="fit", disable=None if progress else True)
    models = [clone(model).set_params(n_components=n).fit(X, lengths, inputs=inputs) for n in bar]
    scores = np.array([each.score(X, lengths, inputs=inputs) for each in models])
    counts = np.array([each._n_parameters() for each in models])
    n_observations = models[0]._n_observations(X, lengths, inputs)
    aic, bic = (cost * counts - 2 * scores for cost in (2, math.log(max(n_observations, 1))))
    return Selection(models, sizes, counts.tolist(), scores, aic, bic, criterion)
