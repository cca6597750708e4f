"""Results as text, as HTML and as data frames."""

from collections.abc import Mapping
from html import escape
from typing import Any, NamedTuple


class Table(NamedTuple):
    """The first row is the header. The first and last columns hold words, and the rest numbers."""

    captions: list[str]
    rows: list[list[str]]
    remarks: list[str]

    def text(self) -> str:
        rows = [list(map(_printable, row)) for row in self.rows]
        first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, numbers, widths), note]).rstrip()
            for name, *numbers, note in rows
        ]
        blocks = map(_printable, self.captions), lines, map(_printable, self.remarks)
        return "\n\n".join(filter(None, map("\n".join, blocks)))

    def html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            sides = "left", *["right"] * (len(row) - 2), "left"
            cells = (
                f'<{tag} style="text-align: {side}">{escape(text)}</{tag}>'
                for side, text in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        def paragraph(lines: list[str]) -> str:
            return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

        body = "\n".join(line(row, "td") for row in self.rows[1:])
        # The classes keep notebooks from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{paragraph(self.captions)}\n'
            f"<table><thead>{line(self.rows[0], 'th')}</thead>\n<tbody>\n{body}\n</tbody></table>\n"
            f"{paragraph(self.remarks)}</div>"
        )


def _printable(text: str) -> str:
    """Spell out line breaks and the codes that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_frame(columns: Mapping[str, Any], library: str) -> Any:
    """Return a data frame. In pandas, the first column is its index."""
    import narwhals

    backend: Any = library
    frame = narwhals.from_dict(columns, backend=backend).to_native()
    return frame.set_index(next(iter(columns))) if library == "pandas" else frame
