"""What to do with each column of a table: the user's choice, or else a proposal."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elmark._core.arrays import Doubles, IntArray
from elmark._data.files import Table, numbers
from elmark.cli._families import FAMILIES

_MOST_LEVELS = 20
_NAMES = {
    "identifier": "id|key|uuid|series|sequence|subject|participant|patient|animal|track|group|unit",
    "time": "date|datetime|timestamp|year|quarter|month|week|day|hour",
    "position": "easting|northing|lat|latitude|lon|lng|longitude",
    "angle": "angle|direction|heading|bearing|phase",
}
_DATE = r"^\d{1,4}[-/.:QMW]\d"


class Role(NamedTuple):
    """The use of one column."""

    column: str
    use: str
    """A key of `FAMILIES`, or "groups", "covariate" or "left out"."""
    reason: str


def roles_of(
    table: Table, chosen: Sequence[str] | None, groups: str | None, covariates: Sequence[str]
) -> list[Role]:
    """Return the role of each column. Each of `chosen` is "name" or "name:family"."""
    names = table.columns.column_names
    families = dict(_name_and_family(item, table) for item in _listed(chosen or [], names))
    roles = {name: Role(name, "covariate", "chosen") for name in _listed(covariates, names)}
    for name in [*families, *roles, *[groups] * (groups is not None)]:
        if name not in names:
            raise ValueError(f"{table.path} has no column {name!r}, but {names}")
    if groups is not None:
        roles[groups] = Role(groups, "groups", "chosen")
    if both := roles.keys() & families.keys():
        raise ValueError(f"the column {min(both)!r} has two roles; give it one")
    if groups is None:
        free = (name for name in names if name not in roles and name not in families)
        if groups := next((name for name in free if _tells_sequences_apart(table, name)), None):
            _require_one_spelling(table, groups, "--groups")
            roles[groups] = Role(groups, "groups", "looks like the name of each sequence")
    order, starts = sequence_order(table, groups)
    for name in names:
        if name in roles:
            if roles[name].use == "covariate":
                _require_one_type(table, name)
        elif family := families.get(name):
            if family != "categorical":
                table.numbers([name])  # names the first cell that is no number
            roles[name] = Role(name, family, "chosen")
        elif chosen and name not in families:
            roles[name] = Role(name, "left out", "not chosen")
        else:
            roles[name] = Role(name, *_proposal(table, name, order, starts, name in families))
    if not any(role.use in FAMILIES for role in roles.values()):
        reasons = "; ".join(f"{role.column!r} {role.reason}" for role in roles.values())
        raise ValueError(f"{table.path} has no column to model ({reasons}); name some in --columns")
    return [roles[name] for name in dict.fromkeys([*families, *names])]


def _listed(items: Sequence[str], names: Sequence[str]) -> list[str]:
    """Split at commas, but for those in a column's name."""
    parts = ([i] if i in names or i.rpartition(":")[0] in names else i.split(",") for i in items)
    return [part for some in parts for part in some]


def _name_and_family(item: str, table: Table) -> tuple[str, str | None]:
    name, colon, family = item.rpartition(":")
    if not colon or item in table.columns.column_names:
        return item, None
    if (family := family.lower().replace("_", "-")) not in FAMILIES:
        raise ValueError(f"there is no family {family!r}, but {', '.join(FAMILIES)}")
    return name, family


def _is_named(name: str, kind: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(words) and re.fullmatch(_NAMES[kind], words[-1], re.IGNORECASE) is not None


def _is_text(cells: Any) -> bool:
    kind = cells.type
    return not any(
        test(kind)
        for test in (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_boolean,
            pa.types.is_decimal,
        )
    )


def _is_dated(cells: Any) -> bool:
    if pa.types.is_temporal(cells.type):
        return True
    return (
        _is_text(cells) and pc.all(pc.match_substring_regex(cells.cast(pa.string()), _DATE)).as_py()
    )


def codes_of(cells: Any) -> Doubles:
    """Return the number of each value in the order of appearance, and NaN for null."""
    encoded = cells.combine_chunks().dictionary_encode()
    return np.asarray(encoded.indices.cast(pa.float64()).to_numpy(zero_copy_only=False))


def sequence_order(table: Table, groups: str | None) -> tuple[IntArray, IntArray]:
    """Return the rows, one sequence after another, and where in them each later one starts."""
    codes = np.zeros(len(table.columns)) if groups is None else codes_of(table.columns[groups])
    order = codes.argsort(kind="stable")
    return order, np.flatnonzero(np.diff(codes[order])) + 1


def _tells_sequences_apart(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if cells.null_count or pa.types.is_nested(cells.type):
        return False
    codes = codes_of(cells)
    if not 0 < codes.max() < len(codes) / 2 or _is_dated(cells) or _is_named(name, "time"):
        return False
    return _is_named(name, "identifier") or (_is_text(cells) and bool(np.all(np.diff(codes) >= 0)))


def _require_one_type(table: Table, name: str) -> None:
    """Refuse numbers with a few stray words, which would otherwise pass for text."""
    if (cells := table.columns[name]).type in (pa.string(), pa.large_string()):
        n_numbers = len(cells) - numbers.doubles_of(cells, table.decimal).null_count
        if 2 * n_numbers > len(cells) - cells.null_count:
            table.numbers([name])


def _require_one_spelling(table: Table, name: str, option: str) -> None:
    """Refuse values that may be one, such as "Rest" and "rest.", or two, such as "Aa" and "aa"."""
    if (cells := table.columns[name]).type not in (pa.string(), pa.large_string()):
        return
    spellings: dict[str, str] = {}
    for text in pc.unique(cells.drop_null()).to_pylist():
        plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
        if (first := spellings.setdefault(plain, text)) != text:
            raise ValueError(
                f"{table.place(pc.index(cells, text).as_py(), name)}: {text!a} looks like "
                f"{first!a}; spell them alike, or to keep them apart name the column in {option}"
            )


def _proposal(
    table: Table, name: str, order: IntArray, starts: IntArray, is_wanted: bool
) -> tuple[str, str]:
    """Return the use of a column, and the reason for it."""
    cells = table.columns[name]
    if pa.types.is_nested(cells.type) or cells.null_count == len(cells):
        return "left out", "has no plain values"
    if not _is_dated(cells) and not _is_named(name, "identifier"):
        _require_one_type(table, name)
    values = (codes_of(cells) if _is_text(cells) else table.numbers([name])[:, 0])[order]
    pairs = np.delete(np.column_stack([values[:-1], values[1:]]), starts - 1, axis=0)
    pairs, values = pairs[np.isfinite(pairs).all(axis=1)], values[np.isfinite(values)]
    if not is_wanted and (reason := _objection(name, cells, values, pairs[:, 1] - pairs[:, 0])):
        return "left out", reason
    if _is_text(cells):
        _require_one_spelling(table, name, f"--columns as {name}:categorical")
        return "categorical", f"{len(np.unique(values))} kinds of text"
    return _family_of(name, values, pairs)


def _objection(name: str, cells: Any, values: Doubles, steps: Doubles) -> str | None:
    n_levels = len(np.unique(values))
    if n_levels < 2:
        return "has one value"
    if _is_dated(cells) or _is_named(name, "time"):
        return "looks like a time"
    if _is_named(name, "position"):
        return "looks like a position"
    is_numbering = n_levels == len(values) > _MOST_LEVELS and np.ptp(values) == n_levels - 1
    has_many_names = _is_text(cells) and n_levels > min(_MOST_LEVELS, len(values) / 2)
    if _is_text(cells) and not has_many_names and not _is_named(name, "identifier"):
        return None
    if not steps.any():
        return "does not change within a sequence"
    if (steps.min() >= 0 or steps.max() <= 0) and n_levels > 2 and not _is_text(cells):
        is_steady = n_levels > _MOST_LEVELS or np.count_nonzero(steps) > len(steps) / 2
        return (
            "looks like a time or a counter" if is_steady or _is_named(name, "identifier") else None
        )
    is_identifier = has_many_names or is_numbering or _is_named(name, "identifier")
    return "looks like an identifier" if is_identifier else None


def _family_of(name: str, values: Doubles, pairs: Doubles) -> tuple[str, str]:
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    if np.all(values == values.round()):
        return _family_of_integers(values, pairs)
    is_on_circle = (low >= -math.pi - 1e-2 and high <= math.pi + 1e-2) or (low >= 0 and high < 6.29)
    reaches_round = low < -3 and np.mean(abs(values) > 2.8) > 0.02
    if is_on_circle and (reaches_round or (_is_named(name, "angle") and high - low > math.pi)):
        return "von-mises", "looks like an angle in radians"
    if low > 0 and high < 1 and high - low > 0.5:
        return "beta", "between 0 and 1"
    if low >= 0 and np.mean((values - values.mean()) ** 3) > values.std() ** 3:
        return "gamma", "not negative, and skewed"
    return "normal", "real numbers"


def _family_of_integers(values: Doubles, pairs: Doubles) -> tuple[str, str]:
    levels = np.unique(values)
    if np.isin(levels, (0, 1)).all():
        return "bernoulli", "0 or 1"
    # Neighbours are mostly in one state, where this statistic of Poisson counts has the mean 1.
    pairs = pairs[pairs.sum(axis=1) > 0]
    dispersion = np.minimum(np.diff(pairs)[:, 0] ** 2 / pairs.sum(axis=1), 10).sum() / max(
        len(pairs), 1
    )
    if len(levels) > 2 and levels[0] >= 0 and dispersion > 0.4:
        return (
            ("poisson", "counts")
            if dispersion < 2
            else ("negative-binomial", "counts that vary much")
        )
    if len(levels) <= 10:
        return "categorical", f"{len(levels)} whole numbers, which look like codes"
    return "normal", "whole numbers that do not vary as counts do"
