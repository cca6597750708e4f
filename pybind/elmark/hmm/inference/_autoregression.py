"""Forecasts and simulation of a product whose factors may feed their outputs back.

`frames` are those of the coming rows, made as if all their outputs were 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray
from elmark.distributions._mixture import mixture_moments
from elmark.distributions._part import Parameters
from elmark.distributions._product import Product
from elmark.distributions._switching import Switching
from elmark.hmm.inference._forecast import Forecast, Outlook
from elmark.hmm.inference._prepared import Prepared


def _regression(part: Switching, own: Parameters) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """Return each emitter's intercepts, slopes, slopes on lagged outputs alone, and covariance."""
    intercepts, slopes, covars = part.expanded(own).values()
    return (
        intercepts,
        slopes,
        slopes[..., slopes.shape[2] - part.form.lags * part.n_outputs :],
        covars,
    )


@np.errstate(under="ignore")
def forecast_factors(
    outlook: Outlook, prepared: Prepared, product: Product, frames: Doubles
) -> Forecast:
    """Return the moments of all responses, for each sequence."""
    states, moments = outlook.states(), []
    for i, (part, columns) in enumerate(zip(product.parts, product.columns, strict=True)):
        own = product.own(i, prepared.parameters)
        if isinstance(part, Switching):
            intercepts, slopes, lags, covars = _regression(part, own)
            regressors = frames[:, columns][:, : slopes.shape[2]]
            means = intercepts + np.einsum("edr,tr->ted", slopes, regressors)
            means = means.reshape(*states.shape[:2], *intercepts.shape)
            moments.append(outlook.autoregression(means, lags, covars))
        else:
            unknown = np.full((states.shape[2], columns.stop - columns.start), np.nan)
            moments.append(mixture_moments(states, *(part.moments(own) or (unknown, unknown))))
    return Forecast(states, *(np.concatenate(each, axis=2) for each in zip(*moments, strict=True)))


def simulated(
    prepared: Prepared,
    product: Product,
    path: IntArray,
    frames: Doubles,
    offsets: IntArray,
    rng: np.random.Generator,
    *,
    is_afresh: bool,
) -> list[NDArray[Any]]:
    """Return each response, for a path of the core's states."""
    ties = prepared.model.chain(prepared.parameters).emitter_of_state
    states, outputs = path if ties is None else ties[path].astype(np.int64), []
    for i, (part, columns) in enumerate(zip(product.parts, product.columns, strict=True)):
        own = product.own(i, prepared.parameters)
        if isinstance(part, Switching):
            emitters = path if part.depth else states
            values = _autoregression(
                part, own, emitters, frames[:, columns], offsets, rng, is_afresh
            )
        else:
            values = part.sample(own, states, rng)
        outputs += list(values.T)
    return outputs


def _autoregression(
    part: Switching,
    own: Parameters,
    emitters: IntArray,
    frames: Doubles,
    offsets: IntArray,
    rng: np.random.Generator,
    is_afresh: bool,
) -> Doubles:
    """Feed the outputs back by solving one banded triangular system for all of them."""
    from scipy.linalg.lapack import dtbtrs

    intercepts, slopes, lags, _ = _regression(part, own)
    effects = np.einsum("tdr,tr->td", slopes[emitters], frames[:, : slopes.shape[2]])
    values: Doubles = part.base.sample(part.expanded(own), emitters, rng) + effects
    (n_rows, d), p, lengths = values.shape, part.form.lags, np.diff(offsets)
    if not (p and n_rows):
        return values
    weights = lags.reshape(-1, d, p, d)[emitters]
    firsts = offsets[:-1].repeat(lengths)
    is_within = np.arange(n_rows) - firsts > np.arange(p)[:, None]
    if is_afresh:  # the rows before a sequence lie where its first state would settle
        early = np.flatnonzero(~is_within[-1])
        first = firsts[early]
        levels = _settled(weights[first], intercepts[emitters[first]] + effects[first], part)
        values[early] += np.einsum("tikj,kt,tj->ti", weights[early], ~is_within[:, early], levels)
    bands = np.zeros(((p + 1) * d, n_rows, d))
    for i, k, j in np.ndindex(d, min(p, n_rows - 1), d):
        bands[(k + 1) * d + i - j, : -k - 1, j] = -(weights[:, i, k, j] * is_within[k])[k + 1 :]
    solved, _ = dtbtrs(bands.reshape(len(bands), -1), values.reshape(-1, 1), uplo="L", diag="U")
    return np.asarray(solved).reshape(n_rows, d)


def _settled(weights: Doubles, constants: Doubles, part: Switching) -> Doubles:
    """Return the fixed point of each autoregression, or a typical value if it is not stable."""
    count, d, p, _ = weights.shape
    companion = np.tile(np.eye(p * d, k=-d), (count, 1, 1))
    companion[:, :d] = weights.reshape(count, d, p * d)
    is_stable = np.abs(np.linalg.eigvals(companion)).max(axis=1) < 1 - 1e-8
    levels, systems = np.tile(part.base.origin[-d:], (count, 1)), np.eye(d) - weights.sum(axis=2)
    levels[is_stable] = np.linalg.solve(systems[is_stable], constants[is_stable, :, None])[..., 0]
    return levels
