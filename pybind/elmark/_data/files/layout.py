"""Finds a text table's delimiter, and where its titles end and its rows begin."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elmark._data.files.numbers import MISSING
from elmark._data.files.records import Record, single_spaced

_MOST_TITLES = 10_000
_SAMPLE_ROWS = 100
_VALUE_WORDS = {*MISSING, "inf", "infinity", "true", "false"} - {""}
_WORDS_FOR_NONE = {"missing", "none", "nil", "unknown", "error", "n.a.", "n.d.", "nd"}


class Layout(NamedTuple):
    """How to cut the rows of a table."""

    delimiter: str
    width: int
    names: list[str] | None
    rows: Iterator[Record]


def of_numbers(records: Iterator[Record], delimiter: str | None, decimal: str | None) -> Layout:
    """Lay out a table of numbers alone, which may have any number of headings."""
    top, sample = _until_values(records, delimiter)
    if not sample:
        raise ValueError("it has no rows of numbers")
    mark = delimiter or _delimiter(top, sample, decimal)
    width = len(_filled(sample[0][1], mark))
    start = len(top)
    for index in reversed(range(len(top))):
        text, above = top[index][1], top[index - 1][1] if index else ""
        if text.startswith("#") or _is_heading(text, above, mark, width):
            break
        if text.strip() or (width == 1 and _is_one_word(above)):
            start = index  # a row without a number, which must not pass for a heading
    return Layout(mark, width, None, itertools.chain(top[start:], sample, records))


def of_columns(
    records: Iterator[Record], delimiter: str | None, decimal: str | None, header: bool | None
) -> Layout:
    """Lay out a table whose columns may hold text. It has at most one row of names."""
    top, sample = _until_values(records, delimiter)
    head = top + sample
    if not (filled := [record for record in head if record[1].strip(' \t;,"')]):
        raise ValueError("it has no rows")
    usual = (m for m in "\t;," if _is_in_most(m, filled))
    mark = delimiter or (_delimiter(top, sample, decimal) if sample else next(usual, "\t"))
    if not (delimiter or _is_in_most(mark, filled)):
        mark = next(usual, mark)  # the first digit may stand in text, among other marks
    width = len(_split((sample or filled[-1:])[0][1], mark))
    mark = "\t" if width == 1 and mark == " " else mark
    start = _first_full_row(top, sample, mark, width)
    if header is None:
        header = start < len(top) or _names_numbers([_split(text, mark) for _, text in sample])
    names = _split(head[start][1], mark) if header else None
    return Layout(mark, width, names, itertools.chain(head[start + header :], records))


def _until_values(
    records: Iterator[Record], delimiter: str | None
) -> tuple[list[Record], list[Record]]:
    """Return the records above the first that holds a value, and a sample from that one on."""
    top: list[Record] = []
    for line, text in itertools.islice(records, _MOST_TITLES):
        if line == 1 and text.startswith("sep="):  # a hint for Excel
            continue
        mark = delimiter or _first_mark(text)
        cells = list(filter(None, _split(text, mark)))
        # Words are no cells of their own: "Results of 2024" is a title.
        if any(map(_is_value, cells[:1] if mark == " " or text.startswith("#") else cells)):
            return top, [(line, text), *itertools.islice(records, _SAMPLE_ROWS)]
        top.append((line, text))
    return top, []


def _is_value(cell: str) -> bool:
    """Tell whether a cell is meant as a value, be it a bad one."""
    text = cell.lower().lstrip("+-\u2212($€£.,")
    is_spreadsheet_error = text.startswith("#") and text[-1] in "!?" and " " not in text
    return text[:1].isdigit() or text in _VALUE_WORDS or is_spreadsheet_error


def _unquoted(text: str) -> str:
    parts = text.split('"')
    return "".join(parts[::2]) if len(parts) % 2 else text


def _first_mark(text: str) -> str:
    return next((mark for mark in "\t;," if mark in _unquoted(text)), " ")


def _is_in_most(mark: str, records: Sequence[Record]) -> bool:
    return 2 * sum(mark in _unquoted(text) for _, text in records) >= len(records)


def _delimiter(top: Sequence[Record], sample: Sequence[Record], decimal: str | None) -> str:
    line, text = sample[0]
    mark = _first_mark(text)
    words = [word for _, text in sample for word in text.split()]
    if mark != "," or not all(map(_may_have_a_decimal_comma, words)):
        return mark
    if decimal == ",":
        return " "
    if decimal is None and top and _is_one_word(top[-1][1]) and "." not in "".join(words):
        raise ValueError(
            f"line {line}: {text!r} may be one number or two; "
            "pass decimal=',' for one, or delimiter=',' for two"
        )
    return mark


def _may_have_a_decimal_comma(word: str) -> bool:
    whole, comma, fraction = word.partition(",")
    is_split = comma and not (whole[-1:].isdigit() and fraction[:1].isdigit())
    return not (is_split or '"' in word or "," in fraction)


def _is_one_word(text: str) -> bool:
    return len(text.split()) == 1 and "," not in text


def _split(text: str, delimiter: str) -> list[str]:
    text = single_spaced(text) if delimiter == " " else text
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"{text[:40]!r} is no row of a table: {error}") from None
    return [cell.strip() for cell in cells]


def _filled(text: str, delimiter: str) -> list[str]:
    """Return the cells of a line, without the empty ones at its end."""
    return _split(text.rstrip(delimiter + " \t"), delimiter)


def _is_heading(text: str, above: str, delimiter: str, width: int) -> bool:
    """Tell a heading from a row that has words or signs in place of all its numbers."""
    if "----" in text or "====" in text:
        return True
    cells = _filled(text, delimiter)
    words = {cell for cell in cells if any(map(str.isalpha, cell))}
    if not words or {word.lower() for word in words} <= _WORDS_FOR_NONE:
        return False
    if above.startswith("#") or not any(names := _filled(above, delimiter)):
        return True
    if width == 1 and any(map(_is_value, cells)):  # such as "about 1.5"
        return False
    # Below the names, only a row of units is a heading. One word in every column is none.
    are_units = cells[0].startswith(("(", "[")) or (len(cells) == width and len(set(cells)) > 1)
    return len(names) != width or are_units


def _first_full_row(top: Sequence[Record], sample: Sequence[Record], mark: str, width: int) -> int:
    """Return the index of the first record that is no title. A title leaves cells empty."""
    rows = [_filled(text, mark) for _, text in top]
    needed = min(width, max(map(len, rows + [_filled(text, mark) for _, text in sample])))
    full = [index for index, cells in enumerate(rows) if any(cells) and len(cells) >= needed]
    for index in full[:-1]:
        is_set_apart = " " in top[index][1].strip() and not any(rows[index + 1])
        if not is_set_apart:
            return index
    return full[-1] if full else len(top)


def _names_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether the first row has a word above a column of numbers, as in year,2020,2021."""
    columns = zip(*filter(None, rows), strict=False)
    return any(
        not _is_value(name) and any(map(str.isalpha, name)) and cells and all(map(_is_value, cells))
        for name, *cells in columns
    )
