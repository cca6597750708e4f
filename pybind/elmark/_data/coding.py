"""Turns the columns of a table into numbers: text as symbols, or as indicators of its levels."""

import operator
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray, real_array
from elmark._core.errors import rows_numbered
from elmark._core.tables import missing_in
from elmark._data.long_table import LongTable, cell_error, factorized, listed
from elmark._data.rows import Rows, derived, summed

MAX_COVARIATE_LEVELS = 100
_NARROW = 4


class Variable(NamedTuple):
    """One column of a table, and the columns of numbers that stand for it."""

    column: Hashable
    levels: Sequence[Any] | None = None
    """Without them it holds numbers."""
    first_indicator: int | None = None
    """Each level from this one on gets a column of 0 and 1. Without it, one column numbers them."""

    @property
    def names(self) -> list[str]:
        if self.levels is None or self.first_indicator is None:
            return [str(self.column)]
        return [f"{self.column}={level}" for level in self.levels[self.first_indicator :]]

    def coded(self, values: NDArray[Any], table: str) -> NDArray[Any]:
        """Return a row for each of `names`, with NaN where the value is missing."""
        if self.levels is None:
            return self._numbers(values, table)[None]
        return self._symbols(self.levels, *factorized(values), table)

    def coded_in(self, table: LongTable) -> NDArray[Any]:
        """Do the same for its column of a table in memory."""
        if self.levels is None:
            return self.coded(table.column(self.column), table.name)
        return self._symbols(self.levels, *table.factorized(self.column), table.name)

    def _symbols(
        self, levels: Sequence[Any], found: list[Any], codes: IntArray, table: str
    ) -> NDArray[Any]:
        index = {level: k for k, level in enumerate(levels)}
        for code, value in enumerate(found):
            if value not in index:
                complaint = f"is {value!r}, but the model knows only {listed(levels)}"
                raise cell_error(table, int((codes == code).argmax()), self.column, complaint)
        places = np.array([*map(index.get, found), np.nan], np.float64)
        if self.first_indicator is None:
            return places[None, codes]
        indicators = np.arange(self.first_indicator, len(levels))[:, None] == places
        return np.where(np.isnan(places), np.nan, indicators)[:, codes]

    def _numbers(self, values: NDArray[Any], table: str) -> NDArray[Any]:
        try:
            return real_array(values, table)
        except ValueError:
            present = np.flatnonzero(~missing_in(values)).tolist()
        if not present:
            return np.full(len(values), np.nan)
        row = next((row for row in present if not _is_number(values[row])), present[0])
        complaint = f"is {str(values[row])!r}, but it must be a number"
        raise cell_error(table, row, self.column, complaint)

    def decoded(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Undo `coded`, for one column with nothing missing."""
        if self.levels is None:
            return numbers
        is_uniform = len(set(map(type, self.levels))) == 1
        return np.array(self.levels, None if is_uniform else object)[numbers.astype(np.intp)]


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def holds_labels(table: LongTable, column: Hashable) -> bool:
    """Tell whether a column holds text or categories."""
    values = table.column(column)
    if values.dtype == object and not table.is_large:
        return table.categories(column) is not None or any(
            issubclass(kind, str | bytes) for kind in set(map(type, values.tolist()))
        )
    return values.dtype.kind in "SUT" or table.categories(column) is not None


def levels_in(table: LongTable, column: Hashable) -> list[Any]:
    """Return the values that occur in a column: in the order of its categories, or else sorted."""
    if table.is_large:
        rows = [table.column(column)]
        found = list(summed(lambda some: dict.fromkeys(factorized(some)[0]), operator.or_, rows))
    else:
        found = table.factorized(column)[0]
    if declared := table.categories(column):
        places = {level: k for k, level in enumerate(declared)}
        return sorted(found, key=places.__getitem__)
    if all(isinstance(level, float) and level.is_integer() for level in found):
        return sorted(map(int, found))  # pandas makes floats of integers that have a gap
    return sorted(found, key=lambda level: (isinstance(level, str), level))


def covariate_levels(table: LongTable, column: Hashable) -> list[Any]:
    """Return `levels_in`, unless they are so many that the column is hardly one of categories."""
    levels = levels_in(table, column)
    if len(levels) > MAX_COVARIATE_LEVELS:
        texts = [level for level in levels if not _is_number(level)] or levels
        raise ValueError(
            f"column {column!r} of {table.name} has {len(levels):,} levels, such as {texts[0]!r}, "
            f"but a covariate may have {MAX_COVARIATE_LEVELS}; make numbers of it, or merge levels"
        )
    return levels


def coded(table: LongTable, variables: Sequence[Variable]) -> Rows:
    """Return the columns of all the variables as one matrix, in sequence order."""
    for variable in variables:
        table.require(variable.column)
    is_plain = table.rows is not None and table.rows.dtype.kind in "biuf"
    if is_plain and list(variables) == list(map(Variable, table.names)):
        return table.in_sequence_order(table.rows)
    width = sum(len(variable.names) for variable in variables)
    if table.is_large:
        return derived(partial(_coded_block, variables, table.name), [table.rows], (width,), float)
    with rows_numbered(0 if table.order is None else table.in_table_order(np.arange(len(table)))):
        matrix = _matrix([v.coded_in(table) for v in variables], len(table), may_pack=True)
    return table.in_sequence_order(matrix)


def _coded_block(variables: Sequence[Variable], name: str, rows: NDArray[Any]) -> Doubles:
    return _matrix([v.coded(rows[:, cast(int, v.column)], name) for v in variables], len(rows))


def _matrix(columns: list[NDArray[Any]], n_rows: int, *, may_pack: bool = False) -> NDArray[Any]:
    are_bytes = all(
        c.dtype.kind in "biu" and 0 <= c.min(initial=0) <= c.max(initial=0) < 256 for c in columns
    )
    dtype = np.uint8 if are_bytes and may_pack else np.float64
    matrix = np.concatenate(
        [np.empty((0, n_rows), dtype), *columns], dtype=dtype, casting="unsafe"
    ).T
    # NumPy copies short rows slowly, and the core reads long ones quicker if they are contiguous.
    return matrix if matrix.shape[1] <= _NARROW else np.ascontiguousarray(matrix)
