"""Draws the ratios to the peers: a row for each workload, and a mark for each operation."""

from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Ratios = Mapping[str, Mapping[str, float]]
"""By workload, then by operation."""

_MARKS = [("o", "#0072B2"), ("s", "#E69F00"), ("D", "#009E73"), ("^", "#D55E00")]
_TICKS = [1, 2, 4, 8, 16, 32, 64]


def _draw_panel(axes: Axes, title: str, ratios: Ratios) -> None:
    operations = dict.fromkeys(operation for row in ratios.values() for operation in row)
    for operation, (marker, colour) in zip(operations, _MARKS, strict=False):
        points = [(row[operation], y) for y, row in enumerate(ratios.values()) if operation in row]
        axes.scatter(
            *zip(*points, strict=True),
            marker=marker,
            color=colour,
            label=operation,
            zorder=2,
            alpha=0.85,
        )
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(
        geometric_mean(ratio for row in ratios.values() for ratio in row.values()),
        color="grey",
        linestyle="--",
        linewidth=1,
        label="geometric mean",
    )
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(length=0)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw(panels: Mapping[str, Ratios], caption: str, path: Path) -> None:
    """Write one panel under each title to `path`, whose suffix names the format."""
    heights = [len(ratios) + 1 for ratios in panels.values()]
    figure = Figure(figsize=(10, 0.9 + 0.25 * sum(heights)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, ratios) in zip(column, panels.items(), strict=True):
        _draw_panel(axes, title, ratios)
    column[-1].set_xscale("log")
    column[-1].set_xticks(_TICKS, [f"{tick}x" for tick in _TICKS])
    column[-1].set_xticks([], minor=True)
    column[-1].set_xlabel(f"Times as fast\n{caption}")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "elmark"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
