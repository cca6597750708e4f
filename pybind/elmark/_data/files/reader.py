"""Reads a file as a table of named and typed columns, or as blocks of numbers."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from elmark._core.arrays import Doubles, IntArray, real_array
from elmark._data.files import layout, numbers
from elmark._data.files.records import Record, cells_of, opened, single_spaced
from elmark._io.atomic import FilePath

_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Table:
    """The columns of a file, and where in it each row stands."""

    columns: Any
    """A `pyarrow.Table`, which every estimator takes. Missing values are null."""
    path: FilePath
    lines: IntArray | None = None
    """None for Parquet."""
    decimal: str | None = None

    def place(self, row: int, column: str | None = None) -> str:
        """Return the words that lead a user to a row, such as that of a `RowError`, or a cell."""
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}: {where}" + ("" if column is None else f", column {column!r}")

    def numbers(self, names: Sequence[str]) -> Doubles:
        """Return some columns as a matrix with NaN for null, or name a cell that is no number."""
        matrix = np.empty((len(self.columns), len(names)))
        for index, name in enumerate(names):
            if name not in (known := self.columns.column_names):
                raise ValueError(f"{self.path} has no column {name!r}, but {known}")
            column = cells = self.columns[name]
            if column.type in (pa.string(), pa.large_string()):
                column = numbers.doubles_of(cells, self.decimal)
                row = pc.index(pc.and_(column.is_null(), cells.is_valid()), True).as_py()
                if row >= 0:
                    cause = numbers.complaint(cells[row].as_py(), self.decimal)
                    raise ValueError(f"{self.place(row, name)}: {cause}")
            matrix[:, index] = real_array(column, f"column {name!r} of {self.path}")
        return matrix


class NumberBlock(NamedTuple):
    """Some rows of a file, and a function that says where a row and a column of them stand."""

    values: Doubles
    place: Callable[[int, int], str]


def read_table(
    path: FilePath,
    delimiter: str | None = None,
    skiprows: int | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> Table:
    """Read a whole file. A column of text becomes integers, doubles or booleans if all of it can.

    The options are those of `make_hdf5`. Without a `header`, the names are "0", "1" and so on.
    """
    _check_options(delimiter, skiprows, decimal)
    if _is_parquet(path):
        with _parquet(path) as file:
            return Table(file.read(), path)
    with opened(path, skiprows or 0) as records:
        mark, width, names, rows = layout.of_columns(
            map(_decoded, records), delimiter, decimal, header
        )
        lines, blocks = [], []
        for block in _batches(_rows(rows, mark, width), width):
            lines.append(np.array([line for line, _ in block]))
            blocks.append(cells_of(block, mark, width, lines[0][0]))
            decimal = decimal or numbers.decimal_mark(blocks[-1], width)
        if not blocks:
            raise ValueError("it has no rows")
        columns = [
            _typed(pa.concat_arrays([_column(cells, index, width) for cells in blocks]), decimal)
            for index in range(width)
        ]
        return Table(_named(columns, names or []), path, np.concatenate(lines), decimal)


def number_blocks(
    path: FilePath,
    delimiter: str | None = None,
    skiprows: int | None = None,
    decimal: str | None = None,
) -> Iterator[NumberBlock]:
    """Yield the rows of a file that holds only numbers, in bounded memory. See `make_hdf5`."""
    _check_options(delimiter, skiprows, decimal)
    if _is_parquet(path):
        yield from _parquet_blocks(path)
        return
    with opened(path, skiprows or 0) as records:
        mark, width, _, rows = layout.of_numbers(records, delimiter, decimal)
        padding, is_settled = mark + " \t", decimal is not None
        rows = ((line, text.rstrip(padding)) for line, text in _rows(rows, mark, width))
        first_line = None
        for block in _batches(rows, width):
            cells = cells_of(block, mark, width, first_line or block[0][0])
            if first_line is None and skiprows is None:
                _refuse_numbered_columns(cells, width, block[0][0])
            first_line = first_line or block[0][0]
            if not is_settled and (is_settled := numbers.has_marks(cells)):
                decimal = numbers.decimal_mark(cells, width)
            yield _number_block(path, [line for line, _ in block], cells, decimal, first_line)


def _check_options(delimiter: str | None, skiprows: int | None, decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise ValueError(f"delimiter must be one character of ASCII, not {delimiter!r}")
    if skiprows is not None and operator.index(skiprows) < 0:
        raise ValueError(f"skiprows must not be negative, but is {skiprows}")


def _decoded(record: Record) -> Record:
    if "\ufffd" in record[1]:
        raise ValueError(f"line {record[0]} is not UTF-8 text; save the file as CSV, in UTF-8")
    return record


def _rows(records: Iterator[Record], delimiter: str, width: int) -> Iterator[Record]:
    """Leave out the empty rows at the end, and blank lines where they cannot be a row."""
    padding, empty = delimiter + " \t", range(0)
    for line, text in records:
        if not text.strip(padding):
            if width == 1 or (delimiter != " " and delimiter in text):
                empty = range(empty.start if empty else line, line + 1)
            continue
        if empty:
            yield from ((number, delimiter * (width - 1)) for number in empty)
            empty = range(0)
        yield line, single_spaced(text) if delimiter == " " else text


def _batches(rows: Iterator[Record], width: int) -> Iterator[list[Record]]:
    size = max(2, _BLOCK_CELLS // (width + 3))  # a line's own objects weigh as much as three cells
    while block := list(itertools.islice(rows, size)):
        yield block


def _column(cells: Any, index: int, width: int) -> Any:
    count = len(cells) // width
    return cells.slice(index * count, count)


def _number_block(
    path: FilePath, lines: list[int], cells: Any, decimal: str | None, first_line: int
) -> NumberBlock:
    def place(row: int, column: int) -> str:
        return f"line {lines[row]}, column {column + 1}"

    values = numbers.doubles_of(cells, decimal)
    if values.null_count:
        is_bad = values.is_null().to_numpy(zero_copy_only=False).reshape(-1, len(lines)).T
        row, column = map(int, np.unravel_index(is_bad.argmax(), is_bad.shape))
        cause = numbers.complaint(cells[column * len(lines) + row].as_py(), decimal)
        if lines[row] == first_line:
            cause += f"; if the line is a heading, pass skiprows={first_line}"
        raise ValueError(f"{place(row, column)}: {cause}")
    matrix = np.ascontiguousarray(values.to_numpy().reshape(-1, len(lines)).T)
    return NumberBlock(matrix, lambda row, column: f"{path}: {place(row, column)}")


def _refuse_numbered_columns(cells: Any, width: int, line: int) -> None:
    """Stop at what pandas writes above columns that have no names."""
    count = len(cells) // width
    is_count = count > 1 and cells[::count].to_pylist() == list(map(str, range(width)))
    if is_count and pc.sum(pc.match_substring(cells, ".")).as_py() == len(cells) - width:
        raise ValueError(
            f"line {line} may be a heading that numbers the columns; "
            f"pass skiprows={line} if it is, or skiprows={line - 1} if it is data"
        )


def _typed(cells: Any, decimal: str | None) -> Any:
    words = numbers.plain(cells)
    is_missing = numbers.is_among(words, numbers.MISSING)
    text = pc.if_else(is_missing, None, pc.utf8_trim_whitespace(cells))
    if text.null_count == len(text):
        return text.cast(pa.float64())
    if pc.all(pc.or_(is_missing, numbers.is_among(words, numbers.TRUTH))).as_py():
        return text.cast(pa.bool_())
    digits = numbers.digits_of(text, decimal)
    if digits.null_count > text.null_count:
        return text
    if not pc.all(pc.ascii_is_decimal(pc.utf8_ltrim(digits, "-"))).as_py():
        return digits.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        if (integers := digits.cast(pa.int64())).cast(digits.type).equals(digits):
            return integers
    return text  # codes such as 007, or too long for an integer


def _named(columns: list[Any], names: Sequence[str]) -> Any:
    """Return a table without the empty last columns that have no name."""
    names = [*names, *[""] * len(columns)][: len(columns)]
    while len(names) > 1 and not names[-1] and columns[-1].null_count == len(columns[-1]):
        del names[-1], columns[-1]
    names = [name or str(index) for index, name in enumerate(names)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two columns are named {twice!r}")
    return pa.table(columns, names)


def _is_parquet(path: FilePath) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


@contextmanager
def _parquet(path: FilePath) -> Iterator[Any]:
    with Path(path).open("rb") as file:  # given a name, Arrow would also follow a URL
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path}: {error}") from None


def _parquet_blocks(path: FilePath) -> Iterator[NumberBlock]:
    with _parquet(path) as file:
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        names, done = [name for name in file.schema_arrow.names if name not in index], 0
        if not (names and file.metadata.num_rows):
            raise ValueError(f"{path}: it has no rows of numbers")
        for batch in file.iter_batches(max(1, _BLOCK_CELLS // len(names)), columns=names):

            def place(row: int, column: int, before: int = done) -> str:
                return f"{path}: row {before + row + 1}, column {names[column]!r}"

            yield NumberBlock(real_array(batch, str(path)).astype(np.float64), place)
            done += len(batch)
