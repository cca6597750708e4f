"""Reads a table of numbers from text, a block at a time."""

import bz2
import csv
import gzip
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmark._io.atomic import FilePath

_BLOCK_CELLS = 1 << 17
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TRUTH = {"true": "1", "false": "0"}
_QUOTED = re.compile(r'"[^"]*"')
# What a cell of data starts with, be it a bad one. A heading has no such cell.
_VALUE = re.compile(
    r"[-+\u2212(]?[$€£]?[.,]?\d|[-+]?(nan?|#?n/a|null|inf(inity)?|true|false|#[a-z/0]+[!?])$",
    re.IGNORECASE,
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}([{}\s']\d{{3}})+"  # by the mark that is not the decimal one
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"({_GROUPED.format(other)}|[-+]?\d*)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in _OTHER_MARK.items()
}


class Row(NamedTuple):
    """The cells of a line, without the empty ones at its end."""

    line: int
    cells: list[str]


def read_table(
    path: FilePath, delimiter: str | None, skiprows: int | None, decimal: str | None
) -> Iterator[tuple[list[int], NDArray[np.float64]]]:
    """Yield blocks of rows, each after the numbers of its lines. See `make_hdf5`."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    # Only headings can hold more than ASCII, and they are left out.
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            rows = _rows(file, delimiter, skiprows or 0)
            first = next(rows)
            size = max(2, _BLOCK_CELLS // len(first.cells))
            block = [first, *itertools.islice(rows, size - 1)]
            if skiprows is None:
                _refuse_numbered_columns(block)
            decimal = decimal or _decimal_mark(block)
            while block:
                yield [row.line for row in block], _numbers(block, first, decimal)
                block = list(itertools.islice(rows, size))
        except (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{path}: {error}") from None


def _rows(file: Iterable[str], delimiter: str | None, skipped: int) -> Iterator[Row]:
    """Yield the rows that are not empty, from the first that holds a value."""
    lines = itertools.islice(file, skipped, None)
    is_quoted = False
    for text in lines:
        if "\0" in text:
            raise ValueError("it is not UTF-8 text; save it as CSV, in UTF-8")
        mark = delimiter or next((m for m in "\t;," if m in _QUOTED.sub("", text)), " ")
        if not is_quoted and _holds_values(text, mark):
            break
        is_quoted ^= text.count('"') % 2 == 1  # a heading may run over several lines
        skipped += 1
    else:
        raise ValueError("it has no rows of numbers")
    rest = itertools.chain([text], lines)
    reader = csv.reader(rest, delimiter=mark, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells and cells[0].partition(" ")[0] != "#":
                yield Row(skipped + reader.line_num, cells)
    except csv.Error as error:
        raise ValueError(f"line {skipped + reader.line_num}: {error}") from None


def _holds_values(text: str, delimiter: str) -> bool:
    cells = [cell.strip().strip('"') for cell in text.split(delimiter)]
    if text.startswith("#") and not _VALUE.match(cells[0]):
        return False
    # Words are no cells of their own: "Results of 2024" is a title.
    cells = list(filter(None, cells))[:1] if delimiter == " " else cells
    return any(map(_VALUE.match, cells))


def _refuse_numbered_columns(block: list[Row]) -> None:
    """Stop at what pandas writes above columns that have no names."""
    first, *rest = block
    is_count = first.cells == list(map(str, range(len(first.cells))))
    if is_count and rest and all("." in cell for row in rest for cell in row.cells):
        raise ValueError(
            f"line {first.line} may be a heading that numbers the columns; "
            f"pass skiprows={first.line} if it is, or skiprows={first.line - 1} if it is data"
        )


def _decimal_mark(block: list[Row]) -> str | None:
    """Return the mark of the first number that can be read in only one way; 1,234 cannot."""
    for cell in (cell.strip() for row in block for cell in row.cells):
        if len(marks := [mark for mark in _NUMBER if _NUMBER[mark].fullmatch(cell)]) == 1:
            return marks[0]
    return None


def _numbers(block: list[Row], first: Row, decimal: str | None) -> NDArray[np.float64]:
    for line, cells in block:
        if len(cells) != len(first.cells):
            raise ValueError(
                f"line {line} has {len(cells)} values, but line {first.line} has {len(first.cells)}"
            )
    if decimal != ",":
        try:
            return np.array([row.cells for row in block], np.float64)
        except ValueError:
            pass
    return np.array(
        [[_number(cell, line, at, decimal) for at, cell in enumerate(cs, 1)] for line, cs in block]
    )


def _number(cell: str, line: int, column: int, decimal: str | None) -> float:
    text, mark = cell.strip().replace("\u2212", "-"), decimal or "."
    other, digits = _OTHER_MARK[mark], _TRUTH.get(text.lower(), text)
    if decimal and _NUMBER[mark].fullmatch(digits):
        digits = re.sub(rf"[{other}\s']", "", digits)
    try:
        return float(digits.replace(other, "?").replace(mark, "."))
    except ValueError:
        cause = f"{text[:40]!r} is not a number" if text else "the cell is empty"
        if other in text and _NUMBER[other].fullmatch(text):
            cause += f" with the decimal mark {mark!r}; name the mark, as in decimal={other!r}"
        raise ValueError(f"line {line}, column {column}: {cause}") from None
