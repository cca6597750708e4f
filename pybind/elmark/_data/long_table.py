"""A table in long form: named columns, whose rows a group column divides into sequences.

Models work on the rows in *sequence order*: groups as they first appear, each in the table's order.
"""

import importlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import IntArray
from elmark._core.errors import RowError
from elmark._core.sequences import offsets_of
from elmark._core.tables import columns_of, is_series, is_table, missing_in, names_of
from elmark._data.frames import label_order, read_frames
from elmark._data.large_frames import holds_large, large_matrix
from elmark._data.rows import Rows, is_large, summed

_MOST_LISTED = 12
_LONG_TEXT = 8192  # rows, from which a library's own numbering repays the cost of calling it


def cell_error(table: str, row: int, column: Hashable, complaint: str) -> RowError:
    """Return the error "row 3 of X: column 'a' complaint"."""
    return RowError(table, row, f"row {{row}} of {table}: column {column!r} {complaint}")


def listed(items: Sequence[Any]) -> str:
    """Return the first few items, for a message."""
    return ", ".join([*map(repr, items[:_MOST_LISTED]), *["..."] * (len(items) > _MOST_LISTED)])


def factorized(values: NDArray[Any]) -> tuple[list[Any], IntArray]:
    """Return the distinct values as they first appear, and the index of each; -1 if missing."""
    if values.dtype == object:
        index: dict[Any, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(index.__getitem__, values.tolist()), np.int64, len(values))
        items = np.fromiter(index, object, len(index))
        is_present = ~missing_in(items)
        found = [
            item.item() if isinstance(item, np.generic) else item for item in items[is_present]
        ]
        return found, np.where(is_present, is_present.cumsum() - 1, -1)[codes]
    is_present = ~missing_in(values)
    present, codes = np.ma.getdata(values)[is_present], np.full(len(values), -1)
    distinct, firsts, places = np.unique(present, return_index=True, return_inverse=True)
    order = firsts.argsort()
    codes[is_present] = order.argsort()[places]
    return list(distinct[order]) if distinct.dtype.kind in "mM" else distinct[order].tolist(), codes


def _factorized_text(series: Any) -> tuple[list[Any], IntArray] | None:
    """Do the same in the series' own library, which need make no object of each row's text."""
    if hasattr(series, "factorize"):
        if series.dtype.kind not in "OU":
            return None
        codes, distinct = series.factorize()
        values = _one_column(distinct.to_series())
    else:
        import narwhals.stable.v2 as narwhals

        column = narwhals.from_native(series, series_only=True)
        coded = (narwhals.Categorical, narwhals.Enum) if column.implementation.is_polars() else ()
        if column.dtype not in (narwhals.String, *coded):
            return None
        if not (texts := column.drop_nulls().unique(maintain_order=True).to_list()):
            return None
        numbered = column.replace_strict(texts, range(len(texts)), return_dtype=narwhals.Int64)
        codes, values = numbered.fill_null(-1).to_numpy(), np.array(texts, object)
    found, places = factorized(values)
    return found, np.append(places, -1)[codes]


class LongTable:
    """A data frame, a dictionary of columns, or an array whose columns are named 0, 1, ...

    Parameters
    ----------
    name : what error messages call it
    width : the number of columns that an array must have, if that is known
    """

    rows: Rows = None
    """The array, if it is one."""
    order: IntArray | None = None
    """Where each row in sequence order is in the table, unless that is the same place."""
    group_names: list[Any] | None = None

    def __init__(
        self, source: Any, lengths: Any = None, name: str = "X", width: int | None = None
    ) -> None:
        self.name = name
        self._frame: Any = None
        self._columns: dict[Hashable, NDArray[Any]] = {}
        if is_series(source) and getattr(source, "name", None) not in (None, ""):
            source = source.to_frame()
        if is_table(source):
            source = source.compute() if hasattr(source, "dask") else source
            self._frame = source.collect() if hasattr(type(source), "collect") else source
            self.names, self._length = names_of(self._frame), len(self._frame)
        elif isinstance(source, Mapping):
            self._columns = {key: _one_column(values) for key, values in source.items()}
            if len(sizes := set(map(len, self._columns.values()))) != 1:
                raise ValueError(f"the columns of {name} must be equally long, not {sorted(sizes)}")
            self.names, self._length = list(source), sizes.pop()
        else:
            self.rows, lengths = _matrix(source, lengths, name, width)
            self.names, self._length = list(range(self.rows.shape[1])), len(self.rows)
        self.is_divided = lengths is not None
        self.offsets = offsets_of([len(self)] if lengths is None else lengths, len(self))

    def __len__(self) -> int:
        return self._length

    @property
    def lengths(self) -> IntArray:
        """The number of rows in each sequence."""
        return np.diff(self.offsets)

    @property
    def is_large(self) -> bool:
        """Whether it is an array in a file or in Dask."""
        return self.rows is not None and is_large(self.rows)

    @property
    def library(self) -> str | None:
        """The module whose data frame it is; "dict" for a dictionary, and None for an array."""
        if self._frame is None:
            return "dict" if self.rows is None else None
        return type(self._frame).__module__.partition(".")[0]

    def require(self, name: Hashable) -> None:
        """Refuse a name that is not that of exactly one column."""
        if (count := self.names.count(name)) > 1:
            raise ValueError(f"{self.name} has {count} columns named {name!r}; rename or drop some")
        if not count:
            raise ValueError(
                f"{self.name} has no column {name!r}; its columns are {listed(self.names)}"
            )

    def column(self, name: Hashable) -> Rows:
        """Return a column in the table's order, masked where it is null."""
        self.require(name)
        if self.rows is not None:
            return self.rows[:, self.names.index(name)]
        if name not in self._columns:
            self._columns[name] = _one_column(self._frame[name])
        return self._columns[name]

    def _text(self, name: Hashable) -> tuple[list[Any], IntArray] | None:
        self.require(name)
        is_worthwhile = self._frame is not None and len(self) >= _LONG_TEXT
        return _factorized_text(self._frame[name]) if is_worthwhile else None

    def factorized(self, name: Hashable) -> tuple[list[Any], IntArray]:
        """Return a column in memory as `factorized` does."""
        return self._text(name) or factorized(self.column(name))

    def categories(self, name: Hashable) -> list[Any] | None:
        """Return the categories that a column declares, in their order; [] if it has no order."""
        dtype = None if self._frame is None else getattr(self._frame[name], "dtype", None)
        if self.library == "pyarrow":
            is_coded = sys.modules["pyarrow"].types.is_dictionary(self._frame[name].type)
            return [] if is_coded else None
        declared = getattr(dtype, "categories", None)
        return None if declared is None else list(declared) if np.ndim(declared) else []

    def in_sequence_order(self, values: Rows) -> Rows:
        """Reorder values that go with the rows of the table."""
        return values if self.order is None else values[self.order]

    def in_table_order(self, values: Rows) -> Rows:
        """Undo `in_sequence_order`."""
        if self.order is None:
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def group_by(self, name: Hashable) -> None:
        """Make a sequence of the rows that have each value of a column."""
        if self.is_divided:
            raise ValueError(
                f"the column {name!r} divides {self.name} into sequences, so it takes no lengths; "
                "pass known states as states="
            )

        def runs(values: NDArray[Any]) -> list[tuple[NDArray[Any], IntArray]]:
            if (is_missing := missing_in(values)).any():
                complaint = "is missing, but it tells the sequences apart"
                raise cell_error(self.name, int(is_missing.argmax()), name, complaint)
            values = np.asarray(values)
            starts = np.flatnonzero(np.r_[len(values) > 0, values[1:] != values[:-1]])
            return [(values[starts], np.diff(starts, append=len(values)))]

        text = self._text(name)
        column = self.column(name) if text is None else np.ma.masked_less(text[1], 0, copy=False)
        with self.errors_located():
            found = summed(runs, list.__add__, [column])
        heads, sizes = map(np.concatenate, zip(*found, strict=True))
        self.group_names, codes = factorized(heads) if text is None else (text[0], heads)
        self.is_divided = True
        self.offsets = offsets_of(np.bincount(codes, sizes), len(self))
        if (codes[1:] < codes[:-1]).any():
            if self.is_large:
                raise ValueError(
                    f"the groups in column {name!r} of {self.name} are interleaved; in a file or "
                    "in Dask, the rows of each must follow one another"
                )
            self.order = label_order(codes.repeat(sizes), len(self.group_names)).astype(np.int64)

    @contextmanager
    def errors_located(self) -> Iterator[None]:
        """Make an error about a row in sequence order speak of the table's row, and its index."""
        try:
            yield
        except RowError as error:
            if error.name in (self.name, "states"):
                row = error.row if self.order is None else int(self.order[error.row])
                if self.library == "pandas" and not error.template.startswith("states["):
                    label = self._frame.index[row : row + 1].tolist()[0]
                    place = "{row}" if label == row else f"{{row}} (index {label!r})"
                    error.template = error.template.replace("{row}", place, 1)
                if self.group_names and (found := re.match(r"sequence (\d+)", error.template)):
                    group = repr(self.group_names[int(found[1])]).replace("{row}", "{ row}")
                    error.template = f"group {group}{error.template[found.end() :]}"
                error.renumber(row)
            raise

    def series(self, values: Rows, name: str) -> Any:
        """Return a value for each row in sequence order as a column that fits the table."""
        if self._frame is None:
            return self.in_table_order(values)
        return self.frame({name: values})[name]

    def frame(self, columns: Mapping[Any, Rows]) -> Any:
        """Return columns in sequence order as a table of the same kind, order and index."""
        ordered = {name: self.in_table_order(values) for name, values in columns.items()}
        return new_frame(ordered, self.library, getattr(self._frame, "index", None))

    def with_columns(self, columns: Mapping[Any, NDArray[Any]]) -> Any:
        """Return a copy of the table with further or other columns, given in sequence order."""
        ordered = {name: self.in_table_order(values) for name, values in columns.items()}
        result: Any
        if self.rows is not None:
            is_text = any(each.dtype.kind not in "biuf" for each in (self.rows, *ordered.values()))
            result = np.array(self.rows, object if is_text else np.float64)
        elif self._frame is None or self.library == "pandas":
            result = (self._columns if self._frame is None else self._frame).copy()
        else:
            import narwhals.stable.v2 as narwhals

            added = narwhals.from_native(new_frame(ordered, self.library)).iter_columns()
            return narwhals.from_native(self._frame).with_columns(*added).to_native()
        for name, values in ordered.items():
            result[name if self.rows is None else (slice(None), name)] = values
        return result

    def matrix(self, values: Rows, names: Sequence[Hashable]) -> Any:
        """Return rows in sequence order as `frame` does, but as an array unless it is a frame."""
        if self._frame is None:
            return self.in_table_order(values)
        if self.library == "pandas":
            rows, index = self.in_table_order(values), self._frame.index
            return sys.modules["pandas"].DataFrame(rows, index, list(names), copy=False)
        return self.frame(dict(zip(names, values.T, strict=True)))

    def by_group(self, values: NDArray[Any]) -> Any:
        """Return a value for each sequence; for pandas, under the names of the groups."""
        if self.library != "pandas" or self.group_names is None:
            return values
        return sys.modules["pandas"].Series(values, self.group_names)


def new_frame(columns: Mapping[Any, NDArray[Any]], library: str | None, index: Any = None) -> Any:
    """Return columns as a data frame of a `LongTable.library`."""
    if library in (None, "dict"):
        return dict(columns)
    if library == "pandas":
        return importlib.import_module("pandas").DataFrame(columns, index)
    import narwhals.stable.v2 as narwhals

    plain = {str(k): v.tolist() if v.dtype == object else v for k, v in columns.items()}
    return narwhals.from_dict(plain, backend=library).to_native()  # type: ignore[arg-type]


def _one_column(values: Any) -> NDArray[Any]:
    dtype = getattr(values, "dtype", None)
    if is_series(values) and not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
        return next(columns_of(values))
    array = np.atleast_1d(np.asanyarray(values))
    # NumPy would make NaN among text into "nan".
    return np.atleast_1d(np.array(values, object)) if array.dtype.kind == "U" else array


def _matrix(source: Any, lengths: Any, name: str, width: int | None) -> tuple[Rows, Any]:
    if holds_large(source):
        rows, sizes = large_matrix(source, name)
        if sizes is not None and lengths is not None:
            raise ValueError(f"{name} is divided into sequences; omit lengths")
        return rows, lengths if sizes is None else sizes
    first = source[0] if isinstance(source, list | tuple) and source else None
    if is_table(first):
        raise ValueError(f"{name} is a list of tables; join them, with a column for groups")
    if is_series(source) or isinstance(first, str):
        source = _one_column(source)
    is_text = isinstance(source, np.ndarray) and source.dtype.kind in "OSUT"
    if is_text and source.ndim in (1, 2) and not (source.size and np.ndim(source.flat[0])):
        return source if source.ndim == 2 else source.reshape(-1, width or 1), lengths
    return read_frames(source, lengths, width)
