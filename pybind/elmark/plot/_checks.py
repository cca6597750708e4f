"""Pictures that check a fitted HMM against its data, which they take as `score` does."""

from collections.abc import Hashable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import betaincinv, ndtri

from elmark.hmm.estimators._estimator import Estimator
from elmark.hmm.estimators._select import Selection
from elmark.hmm.fit._steps import Steps
from elmark.hmm.summaries._curves import autocorrelations, shares_against, state_densities
from elmark.hmm.summaries._residuals import pseudo_residuals
from elmark.hmm.summaries._summary import labelled
from elmark.hmm.transitions._logistic import LogisticTransitions
from elmark.plot._style import AS_TEXT, add_legend, axes_or_new, curve, state_colours, state_names

_SIZE = (6.6, 3.8)
_GREY = "0.85"
_MOST_BINS, _MOST_QUANTILES = 60, 2000


def densities(
    model: Estimator,
    X: Any,
    lengths: Any = None,
    *,
    column: Hashable | None = None,
    inputs: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each state's density, weighted by its share, and their sum over a histogram.

    `column` is a name or a number, by default the first. A regression's density is the average
    over its covariates.
    """
    prepared = model._built_in("densities")
    data = model._read(prepared, X, lengths, None, inputs)
    index, name = _chosen(model, "feature", prepared.model.emissions.outputs(data.frames), column)
    observed, is_discrete, points, by_state = state_densities(prepared, data, index)
    ax, colours = axes_or_new(ax, _SIZE), state_colours(model.n_components)
    count = min(int(1.5 * len(observed) ** 0.5), _MOST_BINS)
    bins: Any = count
    if is_discrete:  # each bin holds equally many whole numbers
        width = np.ceil((np.ptp(observed) + 1) / _MOST_BINS)
        bins = np.arange(observed.min() - 0.5, observed.max() + width, width)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    heights = np.asarray(ax.hist(observed, bins, density=True, color=_GREY, edgecolor="white")[0])
    levels = {str(key): each for key, each in getattr(model, "levels_", {}).items()}.get(name)
    marker = "o" if is_discrete and len(points) <= _MOST_BINS else ""
    is_joined = not marker or (levels is None and not prepared.model.emissions.frames_are_symbols)
    for values, colour in zip(by_state.T, colours, strict=True):
        ax.plot(points, values, marker + "-" * is_joined, color=colour, markersize=5)
    ax.plot(points, by_state.sum(axis=1), "k" + marker + "--" * is_joined, markersize=3, lw=1)
    ax.set_ylim(0, 1.05 * min(max(heights.max(), by_state.sum(axis=1).max()), 2 * heights.max()))
    if levels is not None and len(levels) <= _MOST_BINS:
        ax.set_xticks(range(len(levels)), list(map(str, levels)), **AS_TEXT)
    ax.set_xlabel(name, **AS_TEXT)
    ax.set_ylabel("probability" if is_discrete else "density")
    add_legend(ax, state_names(model.state_labels_, len(colours)), colours, alpha=1)
    return ax


def residuals(
    model: Estimator,
    X: Any,
    lengths: Any = None,
    *,
    column: Hashable | None = None,
    inputs: Any = None,
    n_lags: int = 30,
    axes: tuple[Axes, Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Draw the quantiles of one column's pseudo-residuals, and their autocorrelation.

    The grey bands hold 95% of each point's values under a true model.
    """
    prepared = model._built_in("residuals")
    data = model._read(prepared, X, lengths, None, inputs)
    every = pseudo_residuals(prepared, data, model._generator(None))
    index, name = _chosen(model, "feature", every, column)
    ordered = np.sort(every[np.isfinite(every[:, index]), index])
    if (n := len(ordered)) < 2:
        raise ValueError(f"{name} has {n} residuals, which are too few to draw")
    left, right = (
        plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")[1] if axes is None else axes
    )

    ranks = np.arange(1, n + 1)
    expected = ndtri((ranks - 0.5) / n)
    # Of many points, keep all those that lie apart: the tails.
    kept = np.unique(np.round(expected * _MOST_QUANTILES / 10), return_index=True)[1]
    ranks, expected = ranks[kept], expected[kept]
    band = (ndtri(betaincinv(ranks, n + 1 - ranks, p)) for p in (0.025, 0.975))
    left.fill_between(expected, next(band), next(band), color=_GREY, linewidth=0)
    left.axline((0, 0), slope=1, color="0.4", linewidth=0.8)
    left.plot(expected, ordered[kept], ".", markersize=3)
    left.set_xlabel("normal quantile")
    left.set_ylabel(f"residual of {name}", **AS_TEXT)

    lags = np.arange(1, max(min(n_lags, data.lengths.max() - 1), 1) + 1)
    correlations, counts = autocorrelations(every[:, index], data.lengths, len(lags))
    reach = ndtri(0.975) / np.sqrt(np.maximum(counts, 1))
    right.bar(lags, 2 * reach, 1, -reach, color=_GREY, linewidth=0)
    right.axhline(0, color="0.4", linewidth=0.8)
    right.vlines(lags, 0, correlations, linewidth=2)
    right.use_sticky_edges = False
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.set(xlabel="lag", ylabel="autocorrelation")
    return left, right


def stationary(
    model: Estimator,
    X: Any,
    lengths: Any = None,
    *,
    covariate: Hashable | None = None,
    inputs: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each state's long-run probability against a covariate of the transitions, with a band.

    `covariate` is a name or a number, by default the first. The others are held at `input_origin_`.
    """
    parts, parameters, data = model._as_fitted(X, lengths, None, inputs)
    if not isinstance(parts.transitions, LogisticTransitions):
        raise ValueError("the transitions have no covariates; summary gives the long-run shares")
    index, name = _chosen(model, "input", data.inputs, covariate)
    points, found = shares_against(Steps(parts, data), parameters, index, level)
    ax, colours = axes_or_new(ax, _SIZE), state_colours(n := model.n_components)
    for state, colour in enumerate(colours):
        lower, upper = found.intervals[state::n].T
        ax.fill_between(points, lower, upper, color=colour, alpha=0.2, linewidth=0)
        ax.plot(points, found.values[state::n], color=colour)
    ax.margins(x=0)
    ax.set(ylim=(0, 1), ylabel="long-run probability")
    ax.set_xlabel(name, **AS_TEXT)
    add_legend(ax, state_names(model.state_labels_, n), colours, alpha=1)
    return ax


def criteria(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw AIC and BIC by the number of states, from `hmm.select`, and ring the lowest of each."""
    for name, values in ("AIC", selection.aic), ("BIC", selection.bic):
        ax = curve(ax, selection.n_components, values)
        (line := ax.lines[-1]).set_label(name)
        best = selection.n_components[values.argmin()], values.min()
        ax.plot(*best, "o", color=line.get_color(), markersize=10, fillstyle="none")
    assert ax is not None
    ax.set(xlabel="states", ylabel="criterion (lower is better)")
    ax.legend(frameon=False)
    return ax


def _chosen(model: Estimator, axis: str, rows: Any, wanted: Hashable | None) -> tuple[int, str]:
    """Return the place and the name of a column of `rows`."""
    labels = labelled(model._axis_labels(), axis, rows.shape[1])
    names = list(map(str, labels))
    if wanted is None or str(wanted) in names:
        index = 0 if wanted is None else names.index(str(wanted))
    elif isinstance(wanted, int | np.integer) and 0 <= wanted < len(names):
        index = int(wanted)
    else:
        raise ValueError(f"the model has no {axis} {wanted!r}; choose from {names}")
    return index, f"{axis} {index}" if isinstance(labels, range) else names[index]
