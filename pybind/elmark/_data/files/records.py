"""Cuts text into records that know their line, and records into cells."""

import bz2
import gzip
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.csv

from elmark._io.atomic import FilePath

Record: TypeAlias = tuple[int, str]
"""The number of a line, and its text. A quoted cell may take it over several lines."""

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MOST_LINES_OF_A_RECORD = 1000


@contextmanager
def opened(path: FilePath, skiprows: int) -> Iterator[Iterator[Record]]:
    """Yield the records of a file, but for remarks. Errors from within name the file."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            yield _records(itertools.islice(enumerate(file, 1), skiprows, None))
        except (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{path}: {error}") from None


def _records(lines: Iterator[Record]) -> Iterator[Record]:
    for line, text in lines:
        if "\0" in text:
            raise ValueError("it is not UTF-8 text; save it as CSV, in UTF-8")
        if "#" in text and text.lstrip(" ")[:2].rstrip("\n") in ("#", "# "):
            continue
        if '"' in text and _leaves_a_quote_open(text):
            for _, more in itertools.islice(lines, _MOST_LINES_OF_A_RECORD):
                text += more
                if more.count('"') % 2:
                    break
            else:
                raise ValueError(f"line {line}: a quote is not closed")
        yield line, text.rstrip("\n")


def _leaves_a_quote_open(text: str) -> bool:
    """Tell an open quote from a sign for inches, which does not begin a cell."""
    *before, _ = parts = text.split('"')
    return len(parts) % 2 == 0 and any(part[-1:] in "\t;,| " for part in before[::2])


def single_spaced(text: str) -> str:
    """Return a line of aligned columns with one space between them."""
    return " ".join(filter(None, text.replace("\t", " ").split(" ")))


def cells_of(records: Sequence[Record], delimiter: str, width: int, first_line: int) -> Any:
    """Return the cells as one Arrow array of text, a column after another."""
    wrong: list[Any] = []

    def refuse(row: Any) -> str:
        wrong.append(row)
        return "error"

    text = "\n".join([text for _, text in records]).encode() + b"\n"
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text), column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not wrong:
            raise
        line, count = records[wrong[0].number - 1][0], wrong[0].actual_columns
        others = "the rows below have" if line == first_line else f"line {first_line} has"
        raise ValueError(f"line {line} has {count} values, but {others} {width}") from None
    if len(table) != len(records):
        raise ValueError(f"lines {records[0][0]} to {records[-1][0]} hold a stray quote")
    return pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
