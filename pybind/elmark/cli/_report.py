"""One page about a fit, which needs no other file."""

import base64
import io
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from elmark import plot  # isort: skip  # says so if matplotlib is missing
from matplotlib.figure import Figure

from elmark._data.files import Table
from elmark.cli._columns import sequence_order
from elmark.distributions import Categorical
from elmark.hmm.summaries._tables import Table as Printed

_MOST_ROWS, _MOST_COLUMNS = 2000, 12  # that are drawn
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { max-width: 100%; vertical-align: top }
div, pre { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.1rem 0.7rem; white-space: nowrap }
tbody tr:nth-child(odd), pre { background: #f5f5f5 }
pre { padding: 1rem }
"""


def page(
    table: Table, columns: Printed, selection: Any, summary: Any, remarks: list[str], python: str
) -> str:
    """Return the report as HTML."""
    model, data = selection.best, table.columns
    names = list(model.emissions)[:_MOST_COLUMNS]
    # Residuals of categories would depend on the order of their levels.
    ordered = [name for name in names if not isinstance(model.emissions[name], Categorical)]
    title = escape(
        f"{Path(table.path).name}: {model.n_components} state{'s' * (model.n_components > 1)}"
    )
    shown = f"The first {len(names)} columns are drawn. " * (len(model.emissions) > len(names))
    shown += f"The first {_MOST_ROWS:,} rows are drawn. " * (len(data) > _MOST_ROWS)
    sections = {
        "States": [
            *map(_paragraph, remarks),
            _paragraph(f"{shown}Colours show the most probable path; lines divide the sequences."),
            *_series(table, model, names),
        ],
        "Fitted densities": [
            _paragraph(
                "Each state's density, weighted by its share, and their sum, over the data."
            ),
            *(
                _picture(name, lambda ax, n=name: plot.densities(model, data, column=n, ax=ax))
                for name in names
            ),
        ],
        "Transitions": _transitions(model, data),
        "Residual checks": [
            _paragraph("A true model's residuals are normal and uncorrelated: within the grey."),
            *(
                _picture(
                    name,
                    lambda axes, n=name: plot.residuals(model, data, column=n, axes=axes),
                    (9, 3.2),
                    2,
                )
                for name in ordered
            ),
        ],
        "Estimates": [summary._repr_html_()],
        "Columns": [columns.html()],
        "Number of states": [selection._repr_html_()] * (len(selection.models) > 1),
        "The same fit in Python": [f"<pre><code>{escape(python)}</code></pre>"],
    }
    body = "\n".join(
        f"<h2>{name}</h2>\n{''.join(parts)}" for name, parts in sections.items() if parts
    )
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n"
        f"<body>\n<h1>{title}</h1>\n{body}\n</body>\n</html>\n"
    )


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>\n"


def _picture(
    about: str, draw: Callable[..., Any], size: tuple[float, float] = (4.6, 3.2), n_axes: int = 1
) -> str:
    figure, content = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots(1, n_axes))
    figure.savefig(content, format="png", dpi=150)
    source = "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
    return f'<img src="{source}" width="{100 * size[0]:.0f}" alt="{escape(about)}">\n'


def _series(table: Table, model: Any, names: list[str]) -> Iterator[str]:
    order, starts = sequence_order(table, model.groups)
    rows, starts = order[:_MOST_ROWS], starts[starts < _MOST_ROWS]
    path = np.asarray(model.predict(table.columns))[rows]

    def draw(ax: Any, name: str) -> None:
        if (levels := model.levels_.get(name)) is None:
            values = table.numbers([name])[rows, 0]
        else:
            places = {level: place for place, level in enumerate(levels)}
            cells = table.columns[name].take(rows).to_pylist()
            values = np.array([places.get(cell, np.nan) for cell in cells])
            ax.set_yticks(range(len(levels)), list(map(str, levels)), parse_math=False)
        plot.states(values, path, range(model.n_components), ax=ax)
        ax.vlines(starts - 0.5, 0, 1, "k", "dotted", transform=ax.get_xaxis_transform())
        ax.set_xlabel("row")
        ax.set_ylabel(name, parse_math=False)

    return (_picture(name, lambda ax, n=name: draw(ax, n), (9.4, 2.4)) for name in names)


def _transitions(model: Any, data: Any) -> list[str]:
    parts = [_picture("transition probabilities", lambda ax: plot.transitions(model, ax=ax))]
    if model.n_components == 1 or not (covariates := list(getattr(model, "input_names_in_", []))):
        return parts
    return [
        _paragraph("At typical covariates, and each state's long-run probability as one varies."),
        *parts,
        *(
            _picture(name, lambda ax, n=name: plot.stationary(model, data, covariate=n, ax=ax))
            for name in covariates[:_MOST_COLUMNS]
        ),
    ]
