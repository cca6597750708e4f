"""Pictures of paths, posteriors, transitions and the progress of a fit."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import NDArray

from elmark._core.arrays import real_array
from elmark.plot._style import (
    AS_TEXT,
    MOST_NAMED,
    add_legend,
    axes_or_new,
    curve,
    state_colours,
    state_names,
)

_WIDE = (9, 3.2)
_LONGEST_DRAWN, _SHARE_DRAWN = 10_000, 0.995
_MOST_ANNOTATED = 10
_SHORT_DATES: dict[Any, Any] = {"date.converter": "concise"}


def states(
    X: Any, path: Any, labels: Sequence[Any] | None = None, *, x: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw a series, with the background shaded by the state of each frame.

    With the model's `state_labels_` as `labels`, states have the colours of `posteriors`.
    `x` has the position of each frame; the default is a data frame's index, or 0, 1, 2 and so on.
    """
    values, path = real_array(X, "X"), np.asarray(path)
    if path.ndim != 1 or values.ndim not in (1, 2) or len(values) != len(path) or not len(path):
        raise ValueError(f"X of shape {values.shape} needs one state per row, not {path.shape}")
    ax = axes_or_new(ax, _WIDE)
    if x is None and hasattr(X, "to_numpy") and hasattr(X, "index"):
        x = X.index.to_timestamp() if hasattr(X.index, "to_timestamp") else X.index
    x = _positions(x, len(path))
    greys = plt.get_cmap("gray")(np.linspace(0.1, 0.55, values.size // len(values)))
    for column, grey in zip(values.reshape(len(values), -1).T, greys, strict=True):
        with plt.rc_context(_SHORT_DATES):
            ax.plot(x, column, color=grey, linewidth=0.9)

    edges = _edges(np.asarray(ax.lines[-1].get_xdata(orig=False), dtype=np.float64))
    starts = np.flatnonzero(np.append(True, path[1:] != path[:-1]))
    names, run_states = _indexed(path[starts].tolist(), labels)
    colours = state_colours(len(names))
    corners = np.empty((len(starts), 4, 2))
    corners[:, :2, 0] = edges[starts, None]
    corners[:, 2:, 0] = edges[np.append(starts[1:], len(path)), None]
    corners[:, :, 1] = [0, 1, 1, 0]
    shading = PolyCollection(
        list(corners), facecolors=colours[run_states], alpha=0.35, linewidths=0
    )
    shading.set_transform(ax.get_xaxis_transform())
    ax.add_collection(shading, autolim=False)
    ax.set_xlim(edges[0], edges[-1])
    add_legend(ax, names, colours, alpha=0.35)
    return ax


def posteriors(
    probabilities: Any,
    labels: Sequence[Any] | None = None,
    *,
    x: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Stack the probability of each state over time, from `predict_proba` or `filter`."""
    table = real_array(probabilities, "probabilities")
    if table.ndim != 2 or not table.size:
        raise ValueError(f"probabilities must have shape (n_samples, n_states), not {table.shape}")
    names, colours = state_names(labels, table.shape[1]), state_colours(table.shape[1])
    ax = axes_or_new(ax, _WIDE)
    with plt.rc_context(_SHORT_DATES):
        ax.stackplot(_positions(x, len(table)), table.T, colors=colours, alpha=0.7, linewidth=0)
    ax.margins(x=0)
    ax.set(ylim=(0, 1), ylabel="probability")
    add_legend(ax, names, colours, alpha=0.7)
    return ax


def transitions(model: Any, *, inputs: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a model's transition matrix. Steps that it forbids are left grey.

    Where transitions depend on inputs, `inputs` is the one symbol or row of covariates to show.
    """
    matrix = model.transmat_ if inputs is None else model.transition_matrices([inputs])[0]
    matrix = real_array(matrix.toarray() if hasattr(matrix, "toarray") else matrix, "transmat_")
    if matrix.ndim != 2:
        raise ValueError("the model has a table for each input; choose one with inputs=")
    ax = axes_or_new(ax, (5.6, 4.8))
    shades = plt.get_cmap("Blues").with_extremes(bad="0.85")
    image = ax.imshow(np.ma.masked_equal(matrix, 0), cmap=shades, vmin=0, vmax=matrix.max())
    ax.figure.colorbar(image, ax=ax, label="probability")
    ax.set(xlabel="to", ylabel="from")
    if len(matrix) <= MOST_NAMED:
        names = state_names(model.state_labels_, len(matrix))
        is_crowded = len(names) * max(map(len, names)) > MOST_NAMED
        ax.set_xticks(range(len(names)), names, rotation=90 * is_crowded, **AS_TEXT)
        ax.set_yticks(range(len(names)), names, **AS_TEXT)
    if len(matrix) <= _MOST_ANNOTATED:
        for row, column in np.argwhere(matrix):
            value = matrix[row, column]
            colour = "white" if value > 0.6 * matrix.max() else "black"
            ax.text(column, row, _short(value), ha="center", va="center", color=colour, size=8)
    return ax


def durations(model: Any, longest: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the distribution of each state's durations, up to `longest` frames.

    By default that covers nearly all of each.
    """
    table = model.duration_probabilities(_LONGEST_DRAWN if longest is None else longest)
    if longest is None:
        is_short = table.cumsum(axis=1) < _SHARE_DRAWN * table.sum(axis=1, keepdims=True)
        table = table[:, : is_short.sum(axis=1).max() + 2]
    names, colours = state_names(model.state_labels_, len(table)), state_colours(len(table))
    ax, edges = axes_or_new(ax, (6, 3.8)), np.arange(table.shape[1] + 1) + 0.5
    for probabilities, colour in zip(table, colours, strict=True):
        ax.stairs(probabilities, edges, color=colour, fill=True, alpha=0.5)
    ax.set(xlabel="duration in frames", ylabel="probability", xlim=(edges[0], edges[-1]))
    add_legend(ax, names, colours, alpha=0.5)
    return ax


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the log-likelihood at each iteration of a model's latest fit."""
    monitor = model.monitor_
    if not monitor.history:
        raise ValueError("the model has no iterations to show; call fit first")
    ax = curve(ax, np.arange(len(monitor.history)), list(monitor.history))
    title = "converged" if monitor.converged else "not converged"
    ax.set(xlabel="iterations done", ylabel="log-likelihood", title=title)
    return ax


def error_curve(elm: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the validation error of each size that an `ELM` chose from, and mark its choice."""
    if elm.error_curve is None:
        raise ValueError('the ELM has no error curve; train it with "V", "CV" or "LOO"')
    errors, chosen = np.asarray(elm.error_curve), elm.nnet.L
    ax = curve(ax, np.arange(1, len(errors) + 1), errors)
    ax.plot(chosen, errors[chosen - 1], "o", label=f"chosen: {chosen}")
    ax.set(xlabel="neurons", ylabel="validation error")
    if errors.max() > 10 * errors.min() > 0:
        ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax


def _positions(x: Any, n_frames: int) -> NDArray[Any]:
    positions = np.arange(n_frames) if x is None else np.asarray(x)
    if positions.shape != (n_frames,):
        raise ValueError(f"x must have shape {(n_frames,)}, not {positions.shape}")
    return positions


def _edges(centres: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the points halfway between frames, and one beyond each end."""
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([0.5])
    return np.concatenate(
        [centres[:1] - halves[0], centres[:-1] + halves, centres[-1:] + halves[-1]]
    )


def _indexed(items: list[Any], labels: Sequence[Any] | None) -> tuple[list[str], list[int]]:
    """Return the names of the states, and the index among them of each label or index."""
    are_indices = all(type(item) is int and item >= 0 for item in items)
    if labels is None and are_indices and max(items) < MOST_NAMED:
        labels = range(max(items) + 1)
    elif labels is None:
        labels = sorted(set(items), key=None if are_indices else str)
    index = {label: i for i, label in enumerate(labels)}
    if are_indices and not index.keys() >= set(items):
        index = {i: i for i in range(len(labels))}
    if unknown := set(items) - index.keys():
        raise ValueError(f"path has the state {unknown.pop()!r}, which is not among the labels")
    return list(map(str, labels)), [index[item] for item in items]


def _short(probability: float) -> str:
    """Write a probability briefly, without rounding it to 0 or 1."""
    if probability < 0.001:
        return f"{probability:.0e}"
    return ">0.999" if 0.999 < probability < 1 else f"{probability:.3f}".rstrip("0").rstrip(".")
