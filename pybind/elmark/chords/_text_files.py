"""Reads and writes .lab files, and reads chroma tables."""

import csv
import gzip
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark.chords._timeline import FRAME_SECONDS, Segment
from elmark.chords._vocabulary import classes_of

FilePath: TypeAlias = str | os.PathLike[str]

_SLACK_SECONDS = 0.011  # times rounded to hundredths differ by up to this
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # and not a spreadsheet's error, such as #REF!


def format_lab(segments: Iterable[tuple[float, float, str]]) -> str:
    """Return the text of a .lab file: start, end and label, with tabs between them."""
    return "".join(f"{start:.6f}\t{end:.6f}\t{label}\n" for start, end, label in segments)


def read_lab(path: FilePath) -> list[Segment]:
    """Return the segments of a .lab file in order, with tiny gaps and overlaps closed."""
    found = []
    for line, fields in _rows(path):
        with _located(path, line):
            if len(fields) != 3:
                raise ValueError(f"expected start, end and label, but found {len(fields)} fields")
            segment = Segment(_number(fields[0]), _number(fields[1]), fields[2])
            classes_of(segment.label)
            if min(segment.start, segment.end - segment.start) < -_SLACK_SECONDS:
                raise ValueError(f"a segment cannot last from {fields[0]} to {fields[1]} s")
            if segment.end > max(segment.start, 0):
                found.append((segment._replace(start=max(segment.start, 0.0)), line))
    segments: list[Segment] = []
    for segment, line in sorted(found):
        overlap = segments[-1].end - segment.start if segments else -math.inf
        with _located(path, line):
            if overlap > _SLACK_SECONDS:
                raise ValueError(f"the segment overlaps an earlier one by {overlap:.3f} s")
        if overlap >= -_SLACK_SECONDS:
            segments[-1] = segments[-1]._replace(end=segment.start)
        segments.append(segment)
    return [segment for segment in segments if segment.end > segment.start]


def read_chroma(path: FilePath) -> NDArray[np.float32]:
    """Return the (frames, 24) chroma of a table like Billboard's bothchroma.csv, gzipped or not.

    A row is 24 values, after an optional time, after an optional file name.
    """
    frames: list[NDArray[np.float32]] = []
    is_timed = None
    for line, fields in _rows(path):
        with _located(path, line):
            is_timed = len(fields) > 24 if is_timed is None else is_timed
            if len(fields) not in ((25, 26) if is_timed else (24,)):
                raise ValueError(f"expected a time and 24 values, but found {len(fields)} fields")
            expected = len(frames) * FRAME_SECONDS
            if is_timed and abs(_number(fields[-25]) - expected) > FRAME_SECONDS / 2:
                raise ValueError(
                    f"the time is {fields[-25]} and should be {expected:.3f}: "
                    "frames start at 0 and are 2048/44100 s apart"
                )
            values = list(map(_number, fields[-24:]))
            if min(values) < 0:
                raise ValueError(f"chroma cannot be negative, but one value is {min(values)}")
            frames.append(np.array(values, np.float32))
    return np.stack(frames)


@contextmanager
def _located(path: FilePath, line: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{os.fspath(path)}, line {line}: {error}") from None


def _rows(path: FilePath) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line but blanks, comments and leading headings."""
    has_data = False
    for line, text in _lines(path):
        with _located(path, line):
            fields = _fields(text)
        if not fields or _COMMENT.match(fields[0]):
            continue
        if has_data or not _is_heading(fields):
            has_data = True
            yield line, fields
    if not has_data:
        raise ValueError(f"{os.fspath(path)}: the file is empty, or has no line of numbers")


def _lines(path: FilePath) -> Iterator[tuple[int, str]]:
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from enumerate(file, 1)
    except UnicodeDecodeError:
        raise ValueError(f"{os.fspath(path)}: the file is not UTF-8 text") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{os.fspath(path)}: the gzip file is damaged ({error})") from None


def _fields(text: str) -> list[str]:
    """Split at the first separator that gives a row. Commas come last: numbers may hold them."""
    for separator in "\t; ,":
        if separator not in text:
            continue
        cells = next(csv.reader([text.strip()], delimiter=separator, skipinitialspace=True), [])
        fields = [cell.strip() for cell in cells if cell.strip() or separator in ";,"]
        if _is_data(fields):
            filled = [index for index, field in enumerate(fields) if field]
            return fields[filled[0] : filled[-1] + 1]
    return text.strip(",; \t\n").split()


def _is_heading(fields: list[str]) -> bool:
    """Tell a title or the columns' names, which pandas makes of their numbers."""
    if len(fields) >= 24 and fields == list(map(str, range(len(fields)))):
        return True
    return not fields[0][0].isdigit() and not _is_data(fields)


def _is_data(fields: list[str]) -> bool:
    """Tell a row of either kind of file, even if one of its values is wrong."""
    n_numbers = sum(_is_valid(_number, field) for field in fields[:5])
    return n_numbers >= 2 or (
        n_numbers == 1 and len(fields) >= 3 and _is_valid(classes_of, fields[-1])
    )


def _is_valid(parse: Callable[[str], object], field: str) -> bool:
    try:
        parse(field)
    except ValueError:
        return False
    return True


def _number(field: str) -> float:
    try:
        value = float(field.replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e30:
        raise ValueError(f"{field[:40]!r} is not a finite number")
    return value
