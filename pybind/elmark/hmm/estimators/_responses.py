"""A family with the columns of a table that it reads: its covariates, and then its responses."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray, doubles
from elmark._data.coding import Variable
from elmark._data.long_table import cell_error
from elmark.distributions._categorical import Categorical
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._histories import Repeated
from elmark.distributions._normal import Normal
from elmark.distributions._part import Parameters
from elmark.distributions._product import Factor
from elmark.distributions._protocol import Distribution
from elmark.distributions._switching import Switching

Levels = Mapping[Hashable, Sequence[Any]]


def covariate_variables(
    columns: Sequence[Hashable], levels: Levels, *, has_intercept: bool = True
) -> list[Variable]:
    """Code levels against the first. Without an intercept, those of one column stand in for it."""
    variables = []
    for column in columns:
        variables.append(Variable(column, levels.get(column), int(has_intercept)))
        has_intercept |= column in levels
    return variables


def columns_behind(variables: Sequence[Variable]) -> list[Hashable]:
    """Return the table's column for each column of numbers."""
    return [variable.column for variable in variables for _ in variable.names]


def names_of(variables: Sequence[Variable]) -> list[str]:
    """Return the name of each column of numbers."""
    return [name for variable in variables for name in variable.names]


@dataclass(frozen=True)
class Responses:
    """One factor of the emissions."""

    keys: Sequence[Hashable]
    """Those of ``emissions_``: one, or several independent columns that are worked on together."""
    family: Any
    covariates: Sequence[Variable]
    responses: Sequence[Variable]

    @cached_property
    def variables(self) -> list[Variable]:
        return [*self.covariates, *self.responses]

    @cached_property
    def columns(self) -> list[Hashable]:
        """The table's column for each coded one."""
        return columns_behind(self.variables)

    def factor(self, typical: Doubles, depth: int) -> Factor:
        """`typical` has a value for each coded column. Emitters look back on `depth` states."""
        family, names = self.family, names_of(self.responses)
        labels = {"feature": names} if len(names) > 1 else {}
        if isinstance(family, Normal) and (depth or not family.is_plain):
            family = Switching.of(family, names, typical, depth)
            labels["regressor"] = names_of(self.covariates)
        elif isinstance(family, Normal):
            family = Gaussian(covariance_type="full" if len(names) > len(self.keys) else "diag")
        elif isinstance(family, Categorical):
            labels["symbol"] = list(map(str, self.responses[0].levels or ()))
            family = replace(family, n_symbols=len(labels["symbol"]))
        if depth and not isinstance(family, Switching):
            if not isinstance(family, Distribution):
                raise ValueError("a family of your own cannot be combined with about_mean=True")
            family = Repeated(base=family, depth=depth)
        width = len(family.terms) if isinstance(family, Switching) else len(names)
        return Factor(",".join(names) if len(self.keys) == 1 else "", family, width, labels)

    def frames(
        self, part: Switching, positions: IntArray, lagged: Sequence[Doubles], table: str
    ) -> Doubles:
        """Return the terms of a regression, a row for each. A frame that lacks a lag is missing."""
        terms = np.array([lagged[lag][:, column] for column, lag in part.terms], np.float64)
        r, is_known = len(part.base.origin), positions >= part.form.lags
        if not np.isfinite(lagged[0]).all() or not np.isfinite(terms).all():
            self._refuse(np.isinf(lagged[0]), 0, "is infinite", table)
            is_known &= ~np.isnan(terms[r - part.form.lags * part.n_outputs : r]).any(axis=0)
            is_known &= ~np.isnan(terms[r:]).all(axis=0)
            for lag in range(part.form.depth + 1):
                is_absent = np.isnan(lagged[lag][:, : part.n_covariates]) & is_known[:, None]
                self._refuse(is_absent, lag, "is missing, but a response depends on it", table)
        terms[:, ~is_known] = np.r_[part.base.origin, np.full(part.n_outputs, np.nan)][:, None]
        return terms

    def _refuse(self, is_bad: Any, lag: int, complaint: str, table: str) -> None:
        if is_bad.any():
            row, column = np.argwhere(is_bad)[0].tolist()
            raise cell_error(table, row - lag, self.columns[column], complaint)

    # Between parameters and `emissions_`, where a single column has no axis of its own.

    def _shapes(self, part: Distribution, n_states: int) -> dict[str, tuple[Any, Any]]:
        """Return the shape of each parameter for one key: as the family has it, and as shown."""
        width = len(self.responses) // len(self.keys)
        full, shown = part.shapes(n_states, width), part.shapes(n_states, None)
        if not isinstance(self.keys[0], tuple):
            return {k: (full[k], tuple(n for n in shown[k] if n is not None)) for k in full}
        return {name: (shape, shape) for name, shape in full.items()}

    def shown(self, part: Distribution, parameters: Parameters, n_states: int) -> dict[Any, Any]:
        """Return its entries of ``emissions_``."""
        result: dict[Hashable, Parameters] = {key: {} for key in self.keys}
        for name, (_, shape) in self._shapes(part, n_states).items():
            shares = np.split(parameters[name], len(self.keys), axis=1)
            for key, values in zip(self.keys, shares, strict=True):
                result[key][name] = values.reshape(shape).copy()
        return result

    def read(self, part: Distribution, shown: Mapping[Any, Any], n_states: int) -> Parameters:
        """Undo `shown`. Axes of length 1 may be left out."""
        shapes = self._shapes(part, n_states)
        for key in self.keys:
            if not isinstance(given := shown.get(key), Mapping) or given.keys() != shapes.keys():
                found = list(given) if isinstance(given, Mapping) else given
                raise ValueError(f"emissions_[{key!r}] must hold {list(shapes)}, not {found!r}")

        def one(key: Hashable, name: str) -> Doubles:
            title, (shape, visible) = f"emissions_[{key!r}][{name!r}]", shapes[name]
            values = doubles(shown[key][name], title)
            if values.squeeze().shape != tuple(n for n in shape if n != 1):
                raise ValueError(f"{title} must have shape {visible}, not {values.shape}")
            return values.reshape(shape)

        return {k: np.concatenate([one(key, k) for key in self.keys], axis=1) for k in shapes}
