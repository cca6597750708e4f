"""Reads and writes .lab files, and reads chroma tables."""

import csv
import gzip
import itertools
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

from elmark.chords._symbols import harte_label
from elmark.chords._timeline import FRAME_SECONDS, Segment
from elmark.chords._vocabulary import NO_CHORD, root_of

FilePath: TypeAlias = str | os.PathLike[str]

_SLACK_SECONDS = 0.011  # times rounded to hundredths differ by up to this
_LEAD_SECONDS = 0.2  # a row that is timed at the middle of its window also heard this much before
_LATEST_START, _LONGEST_HOP = 3600, 0.5
_SPACED_COMMA = re.compile(r"\d(,\s|\s+,)")
_DAMAGED_TIME = re.compile(r"n/?a|nan|null|-?inf|[-?]|#.*|[^\d,;]+\d+[.,]\d+", re.I)
_NOTE = re.compile(r"(?<![A-Za-z])[A-G][b#]?(?![A-Za-z])")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # and not a spreadsheet's error, such as #REF!


def format_lab(segments: Iterable[tuple[float, float, str]]) -> str:
    """Return the text of a .lab file: start, end and label, with tabs between them."""
    return "".join(f"{start:.6f}\t{end:.6f}\t{label}\n" for start, end, label in segments)


def read_lab(path: FilePath) -> list[Segment]:
    """Return the segments of a .lab file in order, with tiny gaps and overlaps closed.

    A row is start, end and chord, among any other columns, or else a time and a chord that lasts
    until the next row. Symbols such as Am and G7 are rewritten in Harte syntax.
    """
    lines, numbers, labels = _label_rows(path)
    with _located(path, lines[0]):
        starts, ends = _starts_and_ends(numbers, labels)
    found = []
    for line, start, end, label in zip(lines, starts, ends, labels, strict=True):
        with _located(path, line):
            if min(start, end - start) < -_SLACK_SECONDS:
                raise ValueError(f"a segment cannot last from {start:g} to {end:g} s")
        if end > max(start, 0):
            found.append((Segment(max(start, 0.0), end, label), line))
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


def _label_rows(path: FilePath) -> tuple[list[int], NDArray[np.float64], list[str]]:
    """Return the rows' lines, the numbers before their chords, and the chords."""
    lines, labels = [], []
    numbers: list[list[float]] = []
    for line, fields in _rows(path):
        with _located(path, line):
            if not numbers:
                at = next(
                    (i for i in range(1, len(fields)) if _is_valid(harte_label, fields[i])), 2
                )
                first = int(at > 2 and not _is_valid(_number, fields[0]))  # the song's name
            if len(fields) <= at:
                expected = "a time" if at == 1 else "start, end"
                raise ValueError(f"expected {expected} and label, but found {len(fields)} fields")
            *others, last = fields[first:at]
            is_open = last == "inf" and bool(others)
            numbers.append([*map(_number, others), math.inf if is_open else _number(last)])
            labels.append(harte_label(fields[at]))
            _check_further_columns(fields[at:])
            lines.append(line)
    return lines, np.array(numbers), labels


def _check_further_columns(fields: list[str]) -> None:
    """Refuse what follows a chord if it is the rest of that chord, or another row."""
    if (
        len(fields) > 1
        and fields[1] not in ("", "-")
        and _is_valid(harte_label, "".join(fields[:2]))
    ):
        raise ValueError(f"write the chord as one field, not as {fields[0]!r} and {fields[1]!r}")
    for before, field in itertools.pairwise(fields[1:]):
        if _is_valid(_number, before) and _is_valid(harte_label, field):
            raise ValueError(f"the row has a second time and chord, {before} and {field}")


def _starts_and_ends(numbers: NDArray[np.float64], labels: list[str]) -> list[list[float]]:
    if numbers.shape[1] == 1:  # a final N only ends the chord before it
        times = numbers[:, 0].tolist()
        return [times, [*times[1:], times[-1] if labels[-1] == NO_CHORD else math.inf]]
    pairs = list(itertools.combinations(numbers.T, 2))
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if _are_consecutive(*pair)]
    if len(pairs) != 1:
        raise ValueError(f"which of the {numbers.shape[1]} numbers are start and end is not clear")
    return [column.tolist() for column in pairs[0]]


def _are_consecutive(starts: NDArray[np.float64], ends: NDArray[np.float64]) -> bool:
    """Tell whether most segments begin where the one before them ends."""
    is_joined = np.isclose(starts[1:], ends[:-1], 0, _SLACK_SECONDS) & (starts < ends)[:-1]
    return bool(2 * is_joined.sum() > len(is_joined))


def read_chroma(path: FilePath) -> NDArray[np.float32]:
    """Return the (frames, 24) chroma of a table like Billboard's bothchroma.csv, gzipped or not.

    A row is 24 values, after an optional time, after an optional file name.
    """
    lines, times, frames = [], [], []
    is_timed = None
    for line, fields in _rows(path):
        with _located(path, line):
            is_timed = len(fields) > 24 if is_timed is None else is_timed
            if len(fields) not in ((25, 26) if is_timed else (24,)):
                raise ValueError(f"expected a time and 24 values, but found {len(fields)} fields")
            times.append(_number(fields[-25]) if is_timed else 0.0)
            values = list(map(_number, fields[-24:]))
            if min(values) < 0:
                raise ValueError(f"chroma cannot be negative, but one value is {min(values)}")
            frames.append(np.array(values, np.float32))
            lines.append(line)
    chroma = np.stack(frames)
    if is_timed:
        _check_times(path, lines, np.array(times))
        return _on_frames(chroma, np.array(times))
    hops = np.diff(chroma[:, 0])
    if len(hops) > 1 and hops.min() > 0 and np.ptp(hops) <= _SLACK_SECONDS:
        raise ValueError(f"{os.fspath(path)}: the rows have a time and 23 values, and need 24")
    return chroma


def _check_times(path: FilePath, lines: list[int], times: NDArray[np.float64]) -> None:
    with _located(path, lines[0]):
        if not -_LEAD_SECONDS <= times[0] <= _LATEST_START:
            raise ValueError(f"the first time is {times[0]:g}, not from 0 to {_LATEST_START} s")
    if len(times) == 1:
        return
    hops = np.diff(times)
    hop = np.quantile(hops, 0.5, method="lower")
    for row in np.flatnonzero(abs(hops - hop) > max(hop / 2, _SLACK_SECONDS))[:1] + 1:
        with _located(path, lines[row]):
            raise ValueError(
                f"the time is {times[row]:g} and should be {times[row - 1] + hop:.3f}: "
                "rows must be evenly spaced"
            )
    with _located(path, lines[1]):
        if not 0 < hop <= _LONGEST_HOP:
            raise ValueError(
                f"rows are {hop:g} apart; times must be in seconds, and rise by {_LONGEST_HOP} "
                "at most"
            )


def _on_frames(chroma: NDArray[np.float32], times: NDArray[np.float64]) -> NDArray[np.float32]:
    """Give each frame the row nearest in time, and silence long before the first."""
    hop = np.ptp(times) / (len(times) - 1) if len(times) > 1 else FRAME_SECONDS
    frame_times = FRAME_SECONDS * np.arange(max(round((times[-1] + hop) / FRAME_SECONDS), 1))
    frames = chroma[np.searchsorted((times[1:] + times[:-1]) / 2, frame_times)]
    frames[frame_times < times[0] - _LEAD_SECONDS] = 0
    return frames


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
        else:
            with _located(path, line):
                _check_heading(text)
    if not has_data:
        raise ValueError(f"{os.fspath(path)}: the file is empty, or has no row of data")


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
    """Split at the first separator that gives a row. Bare commas come last: numbers hold them."""
    separators = ",\t; " if _SPACED_COMMA.search(text) else "\t; ,"
    splits = [_split(text, separator) for separator in separators if separator in text]
    words = text.strip(",; \t\n").split()
    rows = itertools.chain(
        filter(_is_data, [*splits, words]),
        (fields for fields in splits if len(fields) > 1 and _is_valid(_number, fields[0])),
    )
    return next(rows, words)


def _split(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text.strip()], delimiter=separator, skipinitialspace=True), [])
    fields = [cell.strip() for cell in cells if cell.strip() or separator in ";,"]
    filled = [index for index, field in enumerate(fields) if field]
    return fields[filled[0] : filled[-1] + 1] if filled else []


def _check_heading(text: str) -> None:
    roots = list(map(root_of, _NOTE.findall(text)))
    if len(roots) == 24 and roots != 2 * list(range(12)):
        raise ValueError("the columns must be 12 bass and 12 treble notes, each rising from A")


def _is_heading(fields: list[str]) -> bool:
    """Tell a title or the columns' names, which pandas makes of their numbers."""
    if len(fields) >= 24 and fields == list(map(str, range(len(fields)))):
        return True
    return not fields[0][0].isdigit() and not _is_data(fields)


def _is_data(fields: list[str]) -> bool:
    """Tell a row of either kind of file, even if one of its values is wrong."""
    n_numbers = sum(_is_valid(_number, field) for field in fields[:5])
    if n_numbers >= 2 or not fields:
        return bool(fields)
    if len(fields) == 1:
        return _is_valid(harte_label, fields[0])
    has_time = n_numbers or _DAMAGED_TIME.fullmatch(fields[0])
    return bool(has_time) and any(_is_valid(harte_label, field) for field in fields[1:3])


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
