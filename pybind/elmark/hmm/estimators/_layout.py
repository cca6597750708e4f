"""Which columns of a table an `HMM` reads, and how they become frames and inputs.

The *coded* matrix holds the columns of each of the `Responses` and then the covariates of the
transitions, as numbers and in sequence order. Frames add the lags to that.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from elmark import distributions
from elmark._core.arrays import Doubles, IntArray
from elmark._core.errors import RowError
from elmark._data.coding import Variable, covariate_levels, holds_labels, levels_in
from elmark._data.lags import with_lags
from elmark._data.long_table import LongTable, cell_error, listed
from elmark._data.rows import Rows
from elmark.distributions._categorical import Categorical
from elmark.distributions._normal import Normal
from elmark.distributions._product import Product
from elmark.distributions._protocol import Distribution
from elmark.distributions._switching import Switching
from elmark.hmm.estimators._responses import (
    Levels,
    Responses,
    columns_behind,
    covariate_variables,
    names_of,
)

_CELL = re.compile(r"(X|inputs)\[\{row\}(?:, (\d+))?\] ")


def families_of(emissions: Any, columns: Iterable[Hashable]) -> dict[Hashable, Any]:
    """Return the setting `emissions` by key. A single family takes `columns` but its covariates."""
    emissions = Normal() if emissions is None else emissions
    for family in emissions.values() if isinstance(emissions, Mapping) else [emissions]:
        if not isinstance(family, distributions.Distribution | Distribution):
            raise ValueError(
                "emissions must be a family such as distributions.Normal(), or a dictionary of "
                f"them by column, but it has {family!r}"
            )
    if not isinstance(emissions, Mapping):
        emissions = {name: emissions for name in columns if name not in _covariates(emissions)}
    if not emissions or () in emissions:
        raise ValueError("there is no column for the states to emit")
    return dict(emissions)


def _covariates(family: Any) -> Sequence[Hashable]:
    return family.covariates if isinstance(family, Normal) else ()


def _columns(key: Hashable) -> tuple[Hashable, ...]:
    return key if isinstance(key, tuple) else (key,)


def levels_for(
    table: LongTable, families: Mapping[Hashable, Any], on_transitions: Sequence[Hashable]
) -> dict[Hashable, list[Any]]:
    """Return the levels of each column that has some."""
    levels: dict[Hashable, list[Any]] = {}
    for key, family in families.items():
        is_binary = isinstance(family, distributions.Bernoulli)
        for column in _columns(key) if is_binary or isinstance(family, Categorical) else ():
            most = 2 if is_binary else family.n_symbols
            if not most or holds_labels(table, column):
                found = levels[column] = levels_in(table, column)
                if not 0 < len(found) <= (most or len(found)):
                    raise ValueError(
                        f"column {column!r} of {table.name} has {len(found)} values "
                        f"({listed(found)}), which does not suit {family!r}"
                    )
            elif not is_binary:
                levels[column] = list(range(most))
    for column in (*on_transitions, *(c for f in families.values() for c in _covariates(f))):
        if column not in levels and holds_labels(table, column):
            levels[column] = covariate_levels(table, column)
    return levels


@dataclass(frozen=True)
class Layout:
    """The responses by factor, and the covariates of the transitions."""

    factors: Sequence[Responses]
    on_transitions: Sequence[Variable]

    @classmethod
    def of(
        cls,
        families: Mapping[Hashable, Any],
        on_transitions: Sequence[Hashable],
        levels: Levels,
        *,
        is_uniform: bool,
    ) -> Self:
        """If it `is_uniform`, all columns have one family, which is quicker on them all at once."""
        _require_one_role(families, on_transitions)
        first = next(iter(families.values()))
        is_joint = is_uniform and not isinstance(first, Categorical)
        is_joint &= not isinstance(first, Normal) or (first.is_plain and not first.about_mean)
        factors = []
        for keys in [list(families)] if is_joint else [[key] for key in families]:
            family, columns = families[keys[0]], [c for key in keys for c in _columns(key)]
            if isinstance(family, Categorical) and len(columns) > 1:
                raise ValueError(f"Categorical takes one column; give each of {columns} its own")
            has_intercept = getattr(family, "intercept", True)
            covariates = covariate_variables(
                _covariates(family), levels, has_intercept=has_intercept
            )
            is_labelled = isinstance(family, Categorical | distributions.Bernoulli)
            responses = [Variable(c, levels.get(c) if is_labelled else None) for c in columns]
            factors.append(Responses(keys, family, covariates, responses))
        return cls(factors, covariate_variables(on_transitions, levels))

    @cached_property
    def variables(self) -> list[Variable]:
        """Those of the coded matrix."""
        return [*(v for factor in self.factors for v in factor.variables), *self.on_transitions]

    @cached_property
    def responses(self) -> list[Variable]:
        return [variable for factor in self.factors for variable in factor.responses]

    @cached_property
    def spans(self) -> list[slice]:
        """Where the columns of each factor are in the coded matrix."""
        ends = accumulate((len(factor.columns) for factor in self.factors), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def input_names(self) -> list[str]:
        """Those of the coded covariates of the transitions."""
        return names_of(self.on_transitions)

    @cached_property
    def _normals(self) -> list[Normal]:
        return [factor.family for factor in self.factors if isinstance(factor.family, Normal)]

    @property
    def n_lags(self) -> int:
        return max((family.lags for family in self._normals), default=0)

    @property
    def depth(self) -> int:
        """The number of earlier states that a frame depends on."""
        return max((family.depth for family in self._normals), default=0)

    @property
    def has_regressions(self) -> bool:
        return not all(family.is_plain for family in self._normals)

    def product(self, typical: Doubles | None) -> Product:
        """Return the emissions. `typical` has a value among the data for each coded column."""
        if typical is None or len(typical) != self.spans[-1].stop:
            typical = np.zeros(self.spans[-1].stop)
        pairs = zip(self.factors, self.spans, strict=True)
        return Product(
            factors=tuple(each.factor(typical[span], self.depth) for each, span in pairs)
        )

    def frames(self, product: Product, coded: Rows, offsets: IntArray, table: str = "X") -> Rows:
        """Return the frames that `product` takes."""
        width = self.spans[-1].stop
        own = coded if coded.shape[1] == width else coded[:, :width]
        if not self.has_regressions:
            return own
        assemble = partial(self._assembled, product.parts, table)
        return with_lags(assemble, own, offsets, self.n_lags, product.columns[-1].stop)

    def _assembled(
        self,
        parts: Sequence[Distribution],
        table: str,
        positions: IntArray,
        lagged: Sequence[Doubles],
    ) -> Doubles:
        terms = [
            factor.frames(part, positions, [rows[:, span] for rows in lagged], table)
            if isinstance(part, Switching)
            else lagged[0][:, span].T
            for factor, part, span in zip(self.factors, parts, self.spans, strict=True)
        ]
        return np.concatenate(terms, dtype=np.float64).T

    def inputs(self, coded: Rows, offsets: IntArray, first: int, table: str = "X") -> Rows | None:
        """Return the covariates of the transitions, which each sequence needs from row `first`."""
        if not (width := len(self.input_names)):
            return None
        check = partial(self._required, first, table)
        return with_lags(check, coded[:, coded.shape[1] - width :], offsets, 0, width)

    def _required(self, first: int, table: str, positions: IntArray, lagged: Sequence[Any]) -> Any:
        values = np.asarray(lagged[0], np.float64)
        if (is_bad := ~np.isfinite(values) & (positions >= first)[:, None]).any():
            row, column = np.argwhere(is_bad)[0].tolist()
            kind = "missing" if np.isnan(values[row, column]) else "infinite"
            complaint = f"is {kind}, but the transition into this row depends on it"
            raise cell_error(table, row, columns_behind(self.on_transitions)[column], complaint)
        return values

    def frame_terms(self) -> list[tuple[Hashable, str]]:
        """Return the table's column and a name for each value in a frame."""
        result = []
        for factor, part in zip(self.factors, self.product(None).parts, strict=True):
            names = names_of(factor.variables)
            terms = (
                part.terms if isinstance(part, Switching) else [(k, 0) for k in range(len(names))]
            )
            result += [
                (factor.columns[k], names[k] + f" lag {lag}" * bool(lag)) for k, lag in terms
            ]
        return result

    def name_column(self, error: RowError, table: str) -> None:
        """Make an error of the core's, about a frame or its inputs, speak of the table's column."""
        if cell := _CELL.match(error.template):
            columns = columns_behind(self.on_transitions)
            if cell[1] == "X":
                columns = [column for column, _ in self.frame_terms()]
            complaint = error.template[cell.end() :]
            error.name = table
            error.template = cell_error(table, 0, columns[int(cell[2] or 0)], complaint).template


def _require_one_role(families: Mapping[Hashable, Any], on_transitions: Sequence[Hashable]) -> None:
    roles = Counter([*on_transitions, *(column for key in families for column in _columns(key))])
    for key, family in families.items():
        roles.update(set(_covariates(family)) & set(_columns(key)))
    if twice := [column for column, count in roles.items() if count > 1]:
        raise ValueError(
            f"column {twice[0]!r} is named twice. A response has one family, and cannot explain "
            "itself: for its earlier values use lags, or a copy that is shifted within each group"
        )
