"""Turns Arrow arrays of text into numbers, with a decimal point or a decimal comma."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null")
TRUTH = ("false", "true")

_OTHER_MARK = {".": ",", ",": "."}
_GROUP_MARKS = " '\u2019\xa0\u202f"


def _is_written_with(cells: Any, mark: str, *, grouped: bool = True) -> Any:
    """Arrow knows no groups of thousands, which count only if each has three digits."""
    groups = rf"|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_GROUP_MARKS}]\d{{3}})+" if grouped else ""
    digits = rf"(\d+{groups})([{mark}]\d*)?|[{mark}]\d+"
    return pc.match_substring_regex(cells, rf"^[-+]?(({digits})(e[-+]?\d+)?|nan|inf(inity)?)$")


def plain(cells: Any) -> Any:
    """Return cells in lower case, without padding, and with the ASCII minus."""
    trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(cells), '"')
    return pc.replace_substring(pc.utf8_lower(trimmed), "\u2212", "-")


def is_among(cells: Any, words: tuple[str, ...]) -> Any:
    """Return where `plain` cells are one of some words."""
    return pc.is_in(cells, pa.array(words, cells.type))


def decimal_mark(cells: Any, width: int) -> str | None:
    """Return the mark of the first number that can be read in only one way; 1,234 cannot."""
    text = plain(cells)
    point, comma = (
        _is_written_with(text, mark).to_numpy(zero_copy_only=False).reshape(width, -1).T
        for mark in ".,"
    )
    shown = point[point != comma]
    return None if not len(shown) else "." if shown[0] else ","


def has_marks(cells: Any) -> bool:
    """Tell whether any cell has a point or a comma."""
    return any(pc.any(pc.match_substring(cells, mark)).as_py() for mark in ".,")


def digits_of(cells: Any, decimal: str | None) -> Any:
    """Return each number as Arrow parses it, and null for every other cell."""
    text, mark = plain(cells), decimal or "."
    text = pc.if_else(_is_written_with(text, mark, grouped=bool(decimal)), text, None)
    for sign in _OTHER_MARK[mark] + _GROUP_MARKS:
        text = pc.replace_substring(text, sign, "")
    return pc.utf8_ltrim(pc.replace_substring(text, mark, "."), "+")


def doubles_of(cells: Any, decimal: str | None) -> Any:
    """Return the value of each number and of TRUE and FALSE, and null for every other cell."""
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    truth = pc.index_in(plain(cells), pa.array(TRUTH, cells.type)).cast(pa.float64())
    return pc.coalesce(digits_of(cells, decimal).cast(pa.float64()), truth)


def complaint(cell: str, decimal: str | None) -> str:
    """Say why a cell is no number."""
    text, mark = cell.strip(), decimal or "."
    cause = f"{text[:40]!r} is not a number" if text else "the cell is empty"
    if digits_of(pa.array([text]), other := _OTHER_MARK[mark]).null_count:
        return cause
    return f"{cause} with the decimal mark {mark!r}; name the mark, as in decimal={other!r}"
