"""A generated header: valid C11 and C++11, in which only the checked name becomes code."""

import copy
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from elmark._core.embedding import CType, struct_fields
from elmark._core.runtime import version
from elmark._io.model_file import FilePath, replacing

REAL_TYPES: dict[np.dtype[Any], tuple[str, str]] = {
    np.dtype(np.float64): ("double", "ELMARK_FLOAT64"),
    np.dtype(np.float32): ("float", "ELMARK_FLOAT32"),
}
"""The name in C of each precision, and its ``elmark_type``."""

_VALUES_PER_LINE = 4
_INT64_MAX = 2**63 - 1


class Header:
    """Collects definitions whose identifiers all begin with `name`."""

    def __init__(self, name: str, summary: str) -> None:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)):
            raise ValueError(f"name must be a C identifier that begins with a letter, not {name!r}")
        if name.split("_")[0] == "elmark":
            raise ValueError(f"the name {name!r} would clash with those of the library")
        self._name = name
        self._blocks: list[Iterable[str]] = []
        self.code(f"""
            /* {summary}, exported by elmark {version()}. */
            #ifndef $ELMARK_MODEL_H
            #define $ELMARK_MODEL_H

            #include <math.h>
            #include <string.h>

            #include <elmark.h>
        """)

    def section(self, suffix: str) -> Self:
        """Return a view of this header whose identifiers begin with `suffix` too."""
        view = copy.copy(self)
        view._name = f"{self._name}_{suffix}"
        return view

    def code(self, text: str) -> None:
        """Add source text of our own, in which ``$`` stands for the prefix of identifiers."""
        self._blocks.append([textwrap.dedent(text).strip().replace("$", f"{self._name}_")])

    def sizes(self, **sizes: int) -> None:
        """Add integer constants, which can size an array."""
        self.code("enum {\n" + ",\n".join(f"    ${k} = {n}" for k, n in sizes.items()) + "\n};")

    def precision(self, dtype: np.dtype[Any]) -> str:
        """Add the type of the model's arithmetic, and return its ``elmark_type``."""
        c_type, element_type = REAL_TYPES[dtype]
        self.code(f"typedef {c_type} $real;")
        return element_type

    def array(self, suffix: str, c_type: str, values: Iterable[Any]) -> str:
        """Add an array of numbers, and return its identifier."""
        return self._array(suffix, f"const {c_type}", (literal(v, c_type) for v in values))

    def reals(self, suffix: str, values: NDArray[Any] | None) -> str:
        """Add an array in its own precision, and return its identifier; NULL for None."""
        if values is None:
            return "NULL"
        return self.array(suffix, REAL_TYPES[values.dtype][0], values.flat)

    def strings(self, suffix: str, values: Iterable[object] | None) -> None:
        """Add the user's names or labels, if there are any, as UTF-8."""
        if values is not None:
            self._array(suffix, "const char *const", [_string(value) for value in values])

    def labels(self, values: NDArray[Any] | None) -> None:
        """Add labels as text, and as numbers too if they are integers."""
        self.strings("labels", values)
        if values is not None and all(
            isinstance(value, int | np.integer) and abs(int(value)) <= _INT64_MAX
            for value in values
        ):
            self.array("label_values", "int64_t", values)

    def struct(self, suffix: str, c_type: str, values: Sequence[Any]) -> None:
        """Add a struct of elmark.h from the values that cffi takes for its leading fields."""
        lines = self._fields(c_type, values, "")
        self.code("\n".join([f"static const {c_type} ${suffix} = {{", *lines, "};"]))

    def struct_array(self, suffix: str, c_type: str, rows: Iterable[Sequence[Any]]) -> str:
        """Add an array of what `struct` adds. Return its identifier, which a pointer may take."""
        each = (self._fields(c_type, row, f"{suffix}{i}_") for i, row in enumerate(rows))
        body = "\n}, {\n".join("\n".join(lines) for lines in each)
        self.code(f"static const {c_type} ${suffix}[] = {{{{\n{body}\n}}}};")
        return f"{self._name}_{suffix}"

    def _fields(self, c_type: str, values: Sequence[Any], prefix: str) -> list[str]:
        given = iter(values)
        return [
            f"    {self._field(prefix + field, ctype, next(given, 0))}, /* {field} */"
            for field, ctype in struct_fields(c_type).items()
        ]

    def structs(self, suffix: str, c_type: str, rows: Iterable[Sequence[Any]]) -> None:
        """Add an array of a struct of elmark.h whose fields are all numbers."""
        types = [ctype.cname for ctype in struct_fields(c_type).values()]
        lines = [f"    {{{', '.join(map(literal, row, types))}}}," for row in rows]
        self.code("\n".join([f"static const {c_type} ${suffix}[] = {{", *lines, "};"]))

    def write(self, path: FilePath) -> None:
        """Write the header. If that fails, a file already there is left whole."""
        with replacing(path) as file:
            for block in self._blocks:
                file.writelines(f"{line}\n".encode("ascii") for line in block)
                file.write(b"\n")
            file.write(b"#endif\n")

    def _field(self, field: str, ctype: CType, value: Any) -> str:
        if isinstance(value, str):
            return value
        if ctype.kind == "pointer":
            return self.array(field, ctype.item.cname, value) if value and len(value) else "NULL"
        if ctype.kind == "enum":
            return str(ctype.elements[value])
        return literal(value, ctype.cname)

    def _array(self, suffix: str, c_type: str, literals: Iterable[str]) -> str:
        identifier = f"{self._name}_{suffix}"

        def lines() -> Iterable[str]:
            remaining = iter(literals)
            yield f"static {c_type} {identifier}[] = {{"
            while row := list(islice(remaining, _VALUES_PER_LINE)):
                yield f"    {', '.join(row)},"
            yield "};"

        self._blocks.append(lines())
        return identifier


def literal(value: Any, c_type: str) -> str:
    """Return a number with enough digits to read back exactly."""
    if c_type not in ("double", "float"):
        return str(int(value))
    if math.isnan(value):
        raise ValueError("the model has a parameter that is NaN")
    if math.isinf(value):
        return "HUGE_VAL" if value > 0 else "-HUGE_VAL"
    return repr(float(value)) if c_type == "double" else f"{float(value):#.9g}f"


def _string(value: object) -> str:
    data = value if isinstance(value, bytes) else str(value).encode("utf-8", "surrogatepass")
    if 0 in data:
        raise ValueError(f"{value!r} has a null character, which would end it in C")
    # An octal escape ends after three digits; a hexadecimal one would swallow what follows.
    # "?" could start a trigraph.
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % ord(match[0]), data)
    return f'"{escaped.decode("ascii")}"'
