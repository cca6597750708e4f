"""The table of a fitted model's parameters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import Any, TypeAlias

import numpy as np

from elmark._core.arrays import Doubles
from elmark._data.frames import count_observed
from elmark.distributions._links import Link, Reported
from elmark.distributions._part import Parameters
from elmark.hmm.fit._steps import Steps
from elmark.hmm.summaries._information import Information
from elmark.hmm.summaries._tables import Table, as_frame

Labels: TypeAlias = Mapping[str, Sequence[Any] | None]
"""For each kind of axis that `Reported` knows, the user's names if there are any."""

# A Newton step that gains this much moves some estimate by about a standard error.
_NOTABLE_GAIN = 0.5
_REMARKS = {
    "boundary": "at an end of its range, a floor or a cap; the other errors take it as known.",
    "not identified": "these data do not determine it.",
    "fixed": "the fit does not estimate it.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A fit's criteria, and its parameters with standard errors. It prints as a table.

    ``summary[name]`` gives one estimate and its standard error.

    Attributes
    ----------
    names : list of str
    estimates, standard_errors : (n,) arrays
    intervals : (n, 2) array
        They cover with the probability `level`, and lie within each parameter's range.
    notes : list of str
        "boundary", "not identified" or "fixed" where the error and the interval are NaN; else "".
    log_likelihood, aic, bic : float
    n_observations, n_parameters : int
        What the criteria count.
    remarks : list of str
        What is printed under the table.
    """

    title: str
    names: list[str]
    estimates: Doubles
    standard_errors: Doubles
    intervals: Doubles
    notes: list[str]
    level: float
    log_likelihood: float
    n_observations: int
    n_parameters: int
    remarks: list[str]
    _links: list[Link]

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.log_likelihood + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return -2 * self.log_likelihood + math.log(max(self.n_observations, 1)) * self.n_parameters

    def __getitem__(self, name: str) -> tuple[float, float]:
        if name not in self.names:
            raise KeyError(f"no parameter is named {name!r}; they are {self.names}")
        row = self.names.index(name)
        return float(self.estimates[row]), float(self.standard_errors[row])

    def to_frame(self, library: str = "pandas") -> Any:
        """Return a data frame of "pandas", with the names as its index, "polars" or "pyarrow"."""
        columns = {
            "parameter": self.names,
            "estimate": self.estimates,
            "standard_error": self.standard_errors,
            "lower": self.intervals[:, 0],
            "upper": self.intervals[:, 1],
            "note": self.notes,
        }
        return as_frame(columns, library)

    def _table(self) -> Table:
        tail = 100 * (1 - self.level) / 2
        rows = [["", "estimate", "std. error", f"{tail:g}%", f"{100 - tail:g}%", ""]]
        numbers = np.column_stack([self.estimates, self.standard_errors, self.intervals]).tolist()
        for name, row, note, link in zip(self.names, numbers, self.notes, self._links, strict=True):
            if note == "boundary" and link in (Link.LOGIT, Link.SIMPLEX):
                row[0] = round(row[0], 4)  # the rest says only how long EM has run
            rows.append([name, *_rounded(*row), note])
        criteria = (
            f"log-likelihood {self.log_likelihood:.3f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        )
        sizes = f"{self.n_observations:,} observations, {self.n_parameters:,} free parameters"
        return Table([f"{self.title}: {sizes}", criteria], rows, self.remarks)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _rounded(estimate: float, error: float, lower: float, upper: float) -> list[str]:
    """Give the error three digits, and the others as many places."""
    if not 0 < error < math.inf:
        return [f"{estimate:.4g}", "", "", ""]
    place = math.floor(math.log10(error)) - 2

    def written(value: float) -> str:
        if not 10.0**place <= abs(value) <= abs(estimate) + 1e3 * error:
            return f"{value:.2g}"
        if place >= -8 and abs(value) < 1e9:
            return f"{value:.{max(-place, 0)}f}"
        return f"{value:.{math.floor(math.log10(abs(value))) - place}e}"

    return list(map(written, (estimate, error, lower, upper)))


def labelled(labels: Labels, axis: str, size: int) -> Sequence[Any]:
    """Return the user's names for the places on an axis, or else their numbers."""
    given = labels.get(axis)
    return given if given is not None and len(given) == size else range(size)


def _names(reported: Reported, labels: Labels) -> Iterator[str]:
    """Name each value. One state, feature or symbol that stands for all needs no label."""
    axes, shape = [], reported.values.shape[1:]
    for axis, size in zip([*reported.axes, *["other"] * len(shape)], shape, strict=False):
        if not isinstance(axis, str):
            axes.append(axis)
        elif size > 1 or axis in ("input", "regressor"):
            axes.append(labelled(labels, axis, size))
    for cell in product(*axes):
        yield f"{reported.name}[{', '.join(map(str, cell))}]" if cell else reported.name


@np.errstate(all="ignore")
def summarise(
    steps: Steps,
    parameters: Parameters,
    title: str,
    labels: Labels,
    n_parameters: int,
    level: float,
) -> Summary:
    """Return the rows of the emissions, the transitions and the start."""
    model, information = steps.model, Information(steps, parameters)
    names: list[str] = []
    values, links = [], []
    for part in (model.emissions, model.transitions, model.start):
        for rows in part.reported(information.batch):
            shown = (np.zeros(rows.values.shape[1:], bool) | rows.shown).ravel()
            values.append(rows.values.reshape(len(rows.values), -1)[:, shown])
            names += compress(_names(rows, labels), shown.tolist())
            links += [rows.link] * values[-1].shape[1]
    found = information.estimates(np.concatenate(values, axis=1), links, level)
    notes = found.notes.tolist()
    remarks = [f"{note}: {meaning}" for note, meaning in _REMARKS.items() if note in notes]
    if (origin := getattr(model.transitions, "origin", None)) is not None:
        inputs = labelled(labels, "input", len(origin))
        where = ", ".join(
            f"{'input ' * (type(name) is int)}{name} = {value:.6g}"
            for name, value in zip(inputs, origin, strict=True)
        )
        remarks.append(f"Log odds are against staying. Durations and shares hold at {where}.")
    if information.shortfall > _NOTABLE_GAIN:
        remarks.append(
            f"The log-likelihood of these data can rise by about {information.shortfall:.2g}; "
            "the errors hold only at its maximum."
        )
    return Summary(
        title=title,
        names=names,
        estimates=found.values,
        standard_errors=found.standard_errors,
        intervals=found.intervals,
        notes=notes,
        level=level,
        log_likelihood=information.log_likelihood,
        n_observations=count_observed(model.emissions.outputs(steps.data.frames)),
        n_parameters=n_parameters,
        remarks=remarks,
        _links=links,
    )
