"""Transitions whose logits are linear in covariates.

P(j | i, u) is proportional to ``transmat_[i, j] * exp(transition_coef_[i, j] @ (u - origin))``.
*Weights* are the same parameters as one (N, N, 1 + K) array, with ``log(transmat_)`` first.

The M-step has no closed form, and an exact one would need the posteriors of every frame. So EM
takes a step that is sure to gain, and then tries a longer one, which it checks by scoring.
"""

from collections import deque
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from elmark._core.arrays import Doubles
from elmark._core.engine import Counts, Logistic
from elmark._core.sequences import Sequences
from elmark._data import inputs as _inputs
from elmark._data.frames import Frames
from elmark.hmm import _settings
from elmark.hmm._linear import pseudo_inverse
from elmark.hmm._transitions import Accelerator, Fixed, Statistics, check_inputs, dense_transmat

if TYPE_CHECKING:
    from elmark.hmm._model import Model

# Intercepts stay above this, lest a step that is only rare at the origin round to a forbidden one.
_LOWEST_LOGIT = -600.0
_LEAST_CURVATURE = 1e-12
_REMEMBERED_STEPS = 12
_USUAL_LEAP = 2.0  # in logits
_MOST_CUTS, _MOST_STRETCHES, _FACTOR = 3, 12, 4.0


class LogisticTransitions(Fixed):
    """Each row of the matrix is a multinomial logistic regression on the inputs."""

    takes_inputs, has_closed_form = True, False

    def argument(self, model: "Model") -> Logistic:
        _refuse_stages(model)
        model._require(["transition_coef_"])
        n, transmat = model.n_components, dense_transmat(model)
        _settings.shaped(transmat, "transmat_", (n, n))
        _inputs.require_valid(transmat, transmat >= 0, "transmat_", "it must be a probability")
        if (abs(transmat.sum(axis=1) - 1) > 1e-4).any():
            raise ValueError(f"transmat_ rows must sum to 1, not to {transmat.sum(axis=1)}")
        slopes = _settings.shaped(model.transition_coef_, "transition_coef_", (n, n, None))
        origin = getattr(model, "input_origin_", np.zeros(slopes.shape[2]))
        intercepts = np.log(transmat, out=np.full((n, n), -np.inf), where=transmat > 0)
        return Logistic(
            np.concatenate([intercepts[..., None], slopes], axis=2),
            _settings.shaped(origin, "input_origin_", slopes.shape[2:]),
        )

    def matrices(self, model: "Model", inputs: Frames, name: str) -> Doubles:
        weights, origin = self.argument(model)
        _inputs.require_width(inputs, weights.shape[2] - 1, name)
        _inputs.require_valid(inputs, np.isfinite(inputs), name, "covariates must be finite")
        logits = weights[..., 0] + np.einsum("ijk,tk->tij", weights[..., 1:], inputs - origin)
        with np.errstate(under="ignore"):
            return np.asarray(softmax(logits, axis=2))

    def survey(self, model: "Model", data: Sequences) -> None:
        assert data.inputs is not None
        _refuse_stages(model)
        if model._is_due("t", "transmat_") and hasattr(model, "transition_coef_"):
            del model.transition_coef_
        middles = map(_inputs.typical, _inputs.governing(data))
        middle = _inputs.typical(np.vstack([data.inputs[:0], *middles]))
        check_inputs(Logistic(np.zeros((1, 1, 1 + len(middle))), middle), data)
        low = high = middle
        for rows in _inputs.governing(data):
            low, high = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
        model._input_range = np.stack([low, middle, high])

    def complete(self, model: "Model") -> None:
        if not hasattr(model, "transition_coef_"):
            origin = model.input_origin_ = model._input_range[1].copy()
            model.transition_coef_ = np.zeros((model.n_components, model.n_components, len(origin)))

    def steps(self, counts: Counts) -> Doubles | None:
        return None if counts.transitions is None else counts.transitions[..., 0]

    def update(self, model: "Model", stats: Statistics) -> None:
        ascent = stats["ascent"] = Ascent(model, self.argument(model), stats["counts"])
        ascent.assign(ascent.sure_step)

    def accelerator(self, model: "Model", data: Sequences) -> Accelerator | None:
        # A subclass that constrains the M-step must have the last word.
        is_free = "t" in model.params and not model._overrides("_do_mstep")
        return Leaps(model, data) if is_free else None

    def n_free(self, model: "Model", support: int) -> int:
        return super().n_free(model, support) * (1 + int(np.shape(model.transition_coef_)[2]))


class Ascent:
    """The slope and curvature of the log posterior at the weights that an E-step used."""

    def __init__(self, model: "Model", transitions: Logistic, counts: Counts) -> None:
        assert counts.curvature is not None
        assert transitions.origin is not None
        self._model, self._allowed = model, np.isfinite(transitions.coefficients[..., :1])
        self.weights = np.where(self._allowed, transitions.coefficients, 0)
        self.gradient, self._curvature = counts.transitions.copy(), counts.curvature.copy()
        # The prior counts as that many more steps, taken at the origin.
        prior = _settings.prior(model.transmat_prior, "transmat_prior", self.weights.shape[:2])
        if (prior < 1).any():
            raise ValueError("transmat_prior must be at least 1 for transitions='logistic'")
        self._pseudo_steps = (prior - 1) * self._allowed[..., 0]
        self.gradient[..., 0] += self._pseudo_steps
        self._curvature[..., 0, 0] += self._pseudo_steps.sum(1)[:, None] * dense_transmat(model)
        self.gradient -= self._curvature[..., 0]
        # A higher bound is a bound too, and keeps the step of a transition at odds of 0 finite.
        self._curvature += _LEAST_CURVATURE * self._curvature.sum(axis=1, keepdims=True)
        squares = self._curvature.diagonal(axis1=2, axis2=3)
        self._inverse = pseudo_inverse(self._curvature, squares, model._dtype())
        self.objective = counts.log_prob + self.log_prior()
        self.sure_step = self._damped(self.newton(self.gradient), transitions.origin)

    def newton(self, gradient: Doubles) -> Doubles:
        """Divide a gradient by the bound on the curvature."""
        return np.asarray(np.einsum("ijkl,ijl->ijk", self._inverse, gradient))

    def log_prior(self) -> float:
        """Return the log prior of the model's present transitions, up to a constant."""
        logs = np.log(np.where(self._allowed[..., 0], self._model.transmat_, 1))
        return float((self._pseudo_steps * logs).sum())

    def _damped(self, step: Doubles, origin: Doubles) -> Doubles:
        """Shorten a Newton step to one that cannot lose.

        As log x <= x - 1, the gain is at least a sum over (i, j) of a line less exponentials of the
        logit's changes. If none exceeds r, the share log(1 + r) / r maximises a bound on that.
        """
        ends = (self._model._input_range[::2] - origin)[:, None, None]
        rise = np.maximum(step[..., 0] + (ends * step[..., 1:]).max(axis=0).sum(axis=2), 1e-9)
        step = step * (np.log1p(rise) / rise)[..., None]
        return np.where(self.weights[..., :1] + step[..., :1] > _LOWEST_LOGIT, step, 0)

    def bounded(self, step: Doubles) -> Doubles:
        """Shorten a step so that logits change by a little more than they now vary, at most."""
        slopes = self.weights.copy()
        slopes[..., 0] = 0
        limit = _USUAL_LEAP + self._typical_logits(slopes).max(axis=1, keepdims=True)
        return np.asarray(step * (limit / np.maximum(self._typical_logits(step), limit))[..., None])

    def _typical_logits(self, weights: Doubles) -> Doubles:
        squares = np.einsum("ijk,ijkl,ijl->ij", weights, self._curvature, weights)
        return np.asarray(np.sqrt(abs(squares) / np.maximum(self._curvature[..., 0, 0], 1e-280)))

    def assign(self, step: Doubles) -> None:
        """Move the model by `step`. Slopes are stated against staying, where that is allowed."""
        weights, allowed = self.weights + step, self._allowed[..., 0]
        logits = np.where(allowed, weights[..., 0], -np.inf)
        odds = allowed * np.exp((logits - logits.max(axis=1)[:, None]).clip(_LOWEST_LOGIT - 50))
        states = np.arange(len(weights))
        reference = weights[states, np.where(allowed.diagonal(), states, allowed.argmax(axis=1))]
        self._model.transmat_ = odds / odds.sum(axis=1, keepdims=True)
        self._model.transition_coef_ = ((weights - reference[:, None]) * self._allowed)[..., 1:]


class Leaps:
    """L-BFGS across the steps of EM. Where inputs all but decide a step, sure steps are tiny."""

    def __init__(self, model: "Model", data: Sequences) -> None:
        self._model, self._data = model, data
        self._latest: Ascent | None = None
        self._secants: deque[tuple[Doubles, Doubles, float]] = deque(maxlen=_REMEMBERED_STEPS)

    def __call__(self, stats: Statistics) -> None:
        """Replace the sure step, which the model has just taken, if a leap is seen to gain more."""
        ascent: Ascent = stats["ascent"]
        self._remember(ascent)
        step = ascent.bounded(self._direction(ascent))
        enough = _dot(ascent.gradient, ascent.sure_step) / 2
        for _ in range(_MOST_CUTS):
            if (gain := self._gain(ascent, step)) >= enough:
                ascent.assign(self._stretched(ascent, step, gain))
                return
            step = step / _FACTOR
        self._secants.clear()
        ascent.assign(ascent.sure_step)

    def _remember(self, ascent: Ascent) -> None:
        if self._latest is not None:
            move = ascent.weights - self._latest.weights
            change = self._latest.gradient - ascent.gradient
            if (bend := _dot(move, change)) > 1e-12:
                self._secants.append((move, change, bend))
        self._latest = ascent

    def _direction(self, ascent: Ascent) -> Doubles:
        direction, shares = ascent.gradient, []
        for move, change, bend in reversed(self._secants):
            shares.append(_dot(move, direction) / bend)
            direction = direction - shares[-1] * change
        direction = ascent.newton(direction)
        for (move, change, bend), share in zip(self._secants, reversed(shares), strict=True):
            direction += (share - _dot(change, direction) / bend) * move
        return direction

    def _stretched(self, ascent: Ascent, step: Doubles, gain: float) -> Doubles:
        """Lengthen a step for as long as the gain keeps up with the slope."""
        for _ in range(_MOST_STRETCHES):
            if gain < 0.85 * _dot(ascent.gradient, step):
                break
            if (further := self._gain(ascent, _FACTOR * step)) <= gain:
                break
            step, gain = _FACTOR * step, further
        return step

    def _gain(self, ascent: Ascent, step: Doubles) -> float:
        ascent.assign(step)
        engine, evidence = self._model._bind(self._model._emissions(), self._data)
        is_hard = self._model.training == "viterbi"
        log_prob = engine.viterbi(evidence)[0] if is_hard else engine.score(evidence)
        return log_prob + ascent.log_prior() - ascent.objective


def _refuse_stages(model: "Model") -> None:
    """Leaving a stage would have the sum of several odds, whose logarithm is not linear."""
    if model.n_stages is not None:
        raise ValueError("transitions='logistic' needs n_stages=None; 'table' takes stages")


def _dot(left: Doubles, right: Doubles) -> float:
    return float((left * right).sum())
