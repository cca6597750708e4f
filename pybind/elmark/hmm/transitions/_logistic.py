"""Transitions whose logits are linear in K covariates.

P(j | i, u) is proportional to ``transmat[i, j] * exp(transition_coef[i, j] @ (u - origin))``.
*Weights* are the same parameters as one (N, N, 1 + K) array, with ``log(transmat)`` first.

The M-step has no closed form, and an exact one would need the posteriors of every frame. So it
takes a damped Newton step that is sure to gain, or a longer one that scoring confirms: the ECME
algorithm of Liu and Rubin (1994).
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, pseudo_inverse
from elmark._core.parameters import Chain, Logistic
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark._data.inputs import require_valid, require_width, spread_about, typical
from elmark.distributions._links import Free, Link, Reported
from elmark.distributions._part import Mask, Parameters
from elmark.hmm.transitions._fixed import Score, Transitions
from elmark.hmm.transitions._table import InputTransitions

# Intercepts stay above this, lest a step that is only rare at the origin round to a forbidden one.
_LOWEST_LOGIT = -600.0
_LEAST_CURVATURE = 1e-12
_TRUST_RADIUS = 2.0  # in logits
_MOST_CUTS, _MOST_STRETCHES, _FACTOR = 3, 12, 4.0


@dataclass(frozen=True, kw_only=True)
class LogisticTransitions(InputTransitions):
    """Each row of the matrix is a multinomial logistic regression on the inputs.

    The prior counts as that many more steps, taken at the origin.
    """

    origin: Any = None
    extremes: Any = None
    """The lowest and the highest value of each covariate in the training data."""
    spread: Any = 1.0
    """About how far each covariate lies from the origin."""
    dtype: Any = None

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "transmat": Constraint.SIMPLEX,
        "transition_coef": Constraint.REAL,
    }

    @property
    def has_closed_form(self) -> bool:
        return False

    def to_core(self, startprob: Doubles, parameters: Parameters) -> Chain:
        return Chain(startprob, Logistic(_weights(parameters, -np.inf), self.origin))

    def matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        weights = _weights(parameters, -np.inf)
        require_width(inputs, len(self.origin), name)
        require_valid(inputs, np.isfinite(inputs), name, "covariates must be finite")
        logits = weights[..., 0] + np.einsum("ijk,tk->tij", weights[..., 1:], inputs - self.origin)
        with np.errstate(under="ignore"):
            return np.asarray(softmax(logits, axis=2))

    def for_data(self, data: Sequences, dtype: np.dtype[Any]) -> Self:
        """Put the origin at about the median, unless the part has one."""
        covariates = self.core_inputs(data.inputs)
        origin = low = high = typical(covariates) if self.origin is None else self.origin
        for rows in self._governing(data):
            finite = np.where(np.isfinite(rows), rows, origin)  # the E-step refuses the others
            low, high = np.minimum(low, finite.min(axis=0)), np.maximum(high, finite.max(axis=0))
        extremes, spread = np.stack([low, high]), spread_about(origin, covariates)
        return replace(self, origin=origin, extremes=extremes, spread=spread, dtype=dtype)

    def from_matrix(self, matrix: Doubles) -> Parameters:
        return {"transmat": matrix, "transition_coef": np.zeros((*matrix.shape, len(self.origin)))}

    def steps(self, counts: Counts) -> Any:
        return None if counts.transitions is None else counts.transitions[..., 0]

    def with_steps(self, counts: Counts, steps: Doubles) -> tuple[Transitions, Counts]:
        further = (steps - self.steps(counts))[0]
        return replace(self, prior=further + (1 if self.prior is None else self.prior)), counts

    def update(
        self, batch: Parameters, counts: Counts, learned: Set[str], score: Score | None = None
    ) -> Parameters:
        ascent = _Ascent(self, batch, counts)
        return ascent.moved(ascent.sure_step if score is None else ascent.line_search(score))

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        weights = _weights(now, 0)
        step = moves[:, None, None, None] * (weights - _weights(before, 0))
        return _parameters(weights + step, now["transmat"] > 0)

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        n_odds = super().n_free(parameters, supports)["transmat"]
        return {"transmat": n_odds, "transition_coef": n_odds * len(self.origin)}

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        slopes, is_free = parameters["transition_coef"], _has_odds(parameters["transmat"] > 0)
        ties = np.where(is_free[..., None], np.arange(slopes.size).reshape(slopes.shape), -1)
        return super().freedom(parameters) | {
            "transition_coef": Free(Link.IDENTITY, 1 / self.spread, ties)
        }

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        slopes = counts.transitions - counts.curvature[..., 0]
        return {"transmat": slopes[..., 0], "transition_coef": slopes[..., 1:]}

    def reported(self, batch: Parameters) -> list[Reported]:
        """Give the log odds against staying, as in a regression on the covariates as they are."""
        weights, allowed = _weights(batch, 0), batch["transmat"][0] > 0
        weights = weights - np.take_along_axis(weights, _reference(allowed)[None, :, None, None], 2)
        slopes, shown, axes = weights[..., 1:], _has_odds(allowed), ("state", "state", "input")
        intercepts = weights[..., 0] - slopes @ self.origin
        return [
            Reported("transition.intercept", intercepts, Link.IDENTITY, axes, shown),
            Reported("transition.coef", slopes, Link.IDENTITY, axes, shown[..., None]),
            *self._long_run(batch),
        ]


def _reference(allowed: Mask) -> Any:
    """Return the step of each row that odds are stated against: staying, where that is allowed."""
    return (allowed * (1 + np.eye(allowed.shape[-1]))).argmax(axis=-1)


def _has_odds(allowed: Mask) -> Any:
    return allowed & (np.arange(len(allowed)) != _reference(allowed)[:, None])


def _weights(parameters: Parameters, forbidden: float) -> Doubles:
    transmat = parameters["transmat"][..., None]
    intercepts = np.log(transmat, out=np.full(transmat.shape, forbidden, float), where=transmat > 0)
    return np.concatenate([intercepts, parameters["transition_coef"]], axis=-1)


def _parameters(weights: Doubles, allowed: Mask) -> Parameters:
    """Undo `_weights` for a batch."""
    logits = np.where(allowed, weights[..., 0], -np.inf)
    odds = allowed * np.exp((logits - logits.max(-1, keepdims=True)).clip(_LOWEST_LOGIT - 50))
    slopes = weights[..., 1:]
    slopes = slopes - np.take_along_axis(slopes, _reference(allowed)[..., None, None], axis=-2)
    return {
        "transmat": odds / odds.sum(axis=-1, keepdims=True),
        "transition_coef": slopes * allowed[..., None],
    }


class _Ascent:
    """The slope and curvature of the log posterior at the weights that an E-step used."""

    def __init__(self, part: LogisticTransitions, batch: Parameters, counts: Counts) -> None:
        transmat = batch["transmat"]
        self._allowed, self._weights = transmat > 0, _weights(batch, 0)
        self._pseudo_steps = (0.0 if part.prior is None else part.prior - 1) * self._allowed
        self._gradient, curvature = counts.transitions.copy(), counts.curvature.copy()
        self._gradient[..., 0] += self._pseudo_steps
        curvature[..., 0, 0] += self._pseudo_steps.sum(axis=-1, keepdims=True) * transmat
        self._gradient -= curvature[..., 0]
        # A higher bound is a bound too, and keeps the step of a transition at odds of 0 finite.
        self._curvature = curvature + _LEAST_CURVATURE * curvature.sum(axis=-3, keepdims=True)
        squares = self._curvature.diagonal(axis1=-2, axis2=-1)
        inverse = pseudo_inverse(self._curvature, squares, part.dtype)
        self._newton_step = np.einsum("...kl,...l->...k", inverse, self._gradient)
        self._objective = counts.log_prob[0] + self._log_prior(transmat)
        self.sure_step = self._damped(self._newton_step, part.extremes - part.origin)

    def moved(self, step: Doubles) -> Parameters:
        """Return the parameters after a step of the weights."""
        return _parameters(self._weights + step, self._allowed)

    def _log_prior(self, transmat: Doubles) -> float:
        return float((self._pseudo_steps * np.log(np.where(self._allowed, transmat, 1))).sum())

    def _damped(self, step: Doubles, extremes: Doubles) -> Doubles:
        """Shorten a Newton step to one that cannot lose.

        As log x <= x - 1, the gain is at least a sum over (i, j) of a line less exponentials of the
        logit's changes. If none exceeds r, the share log(1 + r) / r maximises a bound on that.
        """
        slopes = np.maximum(extremes[0] * step[..., 1:], extremes[1] * step[..., 1:])
        rise = np.maximum(step[..., 0] + slopes.sum(axis=-1), 1e-9)
        step = step * (np.log1p(rise) / rise)[..., None]
        return np.where(self._weights[..., :1] + step[..., :1] > _LOWEST_LOGIT, step, 0)

    def _typical_logits(self, weights: Doubles) -> Doubles:
        squares = np.einsum("...k,...kl,...l->...", weights, self._curvature, weights)
        return np.asarray(np.sqrt(abs(squares) / np.maximum(self._curvature[..., 0, 0], 1e-280)))

    def _trusted(self, step: Doubles) -> Doubles:
        """Shorten a step so that logits change by a little more than they now vary, at most."""
        slopes = self._weights.copy()
        slopes[..., 0] = 0
        limit = _TRUST_RADIUS + self._typical_logits(slopes).max(axis=-1, keepdims=True)
        return np.asarray(step * (limit / np.maximum(self._typical_logits(step), limit))[..., None])

    def line_search(self, score: Score) -> Doubles:
        """Return a step of one model. Where inputs all but decide a step, sure ones are tiny."""

        def gain_of(step: Doubles) -> float:
            moved = self.moved(step)
            return float(score(moved) + self._log_prior(moved["transmat"]) - self._objective)

        step, enough = self._trusted(self._newton_step), np.vdot(self._gradient, self.sure_step) / 2
        for _ in range(_MOST_CUTS):
            if (gain := gain_of(step)) >= enough:
                break
            step = step / _FACTOR
        else:
            return self.sure_step
        for _ in range(_MOST_STRETCHES):  # for as long as the gain keeps up with the slope
            if gain < 0.85 * np.vdot(self._gradient, step):
                break
            if (further := gain_of(_FACTOR * step)) <= gain:
                break
            step, gain = _FACTOR * step, further
        return step
