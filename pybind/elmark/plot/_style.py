"""What all pictures share: their axes, and the colours and names of states."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

MOST_NAMED = 40
# Labels are the user's text, in which a dollar sign is not mathematics.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def curve(ax: Axes | None, counts: Any, values: Any) -> Axes:
    """Draw values against whole numbers."""
    ax = axes_or_new(ax, (6, 3.8))
    ax.plot(counts, values, marker="." if len(counts) <= 60 else "")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(useOffset=False)
    ax.grid(alpha=0.3)
    return ax


def state_names(labels: Any, count: int) -> list[str]:
    """Return the labels as text, or else the numbers of the states."""
    if labels is not None and len(labels) != count:
        raise ValueError(f"there are {len(labels)} labels for {count} states")
    return list(map(str, range(count) if labels is None else labels))


def state_colours(count: int) -> NDArray[np.float64]:
    """Return a colour for each state."""
    if count <= 20:
        return np.asarray(plt.get_cmap("tab10" if count <= 10 else "tab20")(np.arange(count)))
    return np.asarray(plt.get_cmap("turbo")(np.linspace(0, 1, count)))


def add_legend(ax: Axes, names: list[str], colours: NDArray[np.float64], alpha: float) -> None:
    """Name the states beside the axes, unless they are too many."""
    if len(names) > MOST_NAMED:
        return
    legend = ax.legend(
        [Patch(color=colour, alpha=alpha, linewidth=0) for colour in colours],
        ["state"] * len(names),  # matplotlib would drop a name that begins with an underscore
        title="state",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=-(-len(names) // 10),
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **AS_TEXT)
