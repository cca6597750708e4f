"""A linear regression of the frame on the inputs in each state.

The core takes a *joint* frame: the regressors, then the outputs.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core import fitting
from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import MATRIX_TYPES, Emissions, Family
from elmark._core.search import MOST_CORRELATED, Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark._data.inputs import require_valid, require_width, spread_about, typical
from elmark._data.rows import Rows, derived
from elmark.distributions import _covariance
from elmark.distributions._features import centred, standardised
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._links import Free, Link, Reported, Tails
from elmark.distributions._part import InputColumns, Parameters
from elmark.distributions._protocol import Shapes

_NARROW = 4


@dataclass(frozen=True, kw_only=True)
class Regression(Gaussian):
    """A frame is ``intercept + coef @ regressors`` plus Gaussian noise."""

    columns: InputColumns
    origin: Doubles
    """A value for each regressor. Any gives the same model; one among the data keeps the digits."""
    spread: Any = 1.0
    """About how far each regressor lies from the origin."""

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "intercept": Constraint.REAL,
        "coef": Constraint.REAL,
        "covars": Constraint.POSITIVE,
    }
    takes_inputs: ClassVar[bool] = True

    def _means(self, parameters: Parameters) -> Doubles:
        return parameters["intercept"]

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        means, covars = super().shapes(n_states, n_features).values()
        return {"intercept": means, "coef": (*means, len(self.origin) or None), "covars": covars}

    def to_core(self, parameters: Parameters) -> Emissions:
        slopes, r = parameters["coef"], len(self.origin)
        means = np.empty((*slopes.shape[:-2], r + slopes.shape[-2]))
        means[..., :r], means[..., r:] = self.origin, parameters["intercept"] + slopes @ self.origin
        covars, kind = parameters["covars"], self.covariance_type
        return Emissions(Family.GAUSSIAN, means, covars, None, None, slopes, kind)

    def core_frames(self, frames: Rows, inputs: Rows) -> Rows:
        self._regressors(np.zeros((0, inputs.shape[1])))
        width = len(self.origin) + frames.shape[1]
        return derived(self._joined, [frames, inputs], (width,), np.float64)

    def _regressors(self, inputs: Frames, name: str = "inputs") -> Frames:
        require_valid(inputs, ~np.isinf(inputs), name, "it must be finite or missing")
        regressors: Frames = self.columns.of(inputs)
        require_width(regressors, len(self.origin), name)
        return regressors

    def _joined(self, frames: Frames, inputs: Frames) -> Frames:
        regressors, r = self.columns.of(inputs), len(self.origin)
        # NumPy copies short rows slowly, and the core reads either order.
        width = r + frames.shape[1]
        joint = np.empty((len(frames), width), order="F" if width <= _NARROW else "C")
        joint[:, :r], joint[:, r:] = regressors, frames
        if not (np.isfinite(joint).all() and (regressors is inputs or np.isfinite(inputs).all())):
            require_valid(frames, ~np.isinf(frames), "X", "it must be finite or missing")
            lacking = np.isnan(self._regressors(inputs)).any(axis=1)
            joint[lacking] = np.r_[self.origin, np.full(frames.shape[1], np.nan)]
        return joint

    def outputs(self, frames: Rows) -> Rows:
        return frames[:, len(self.origin) :]

    def input_effects(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        return np.asarray(
            np.einsum("ndr,tr->tnd", parameters["coef"], self._regressors(inputs, name))
        )

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        assert data.inputs is not None
        origin = typical(regressors := self.columns.of(data.inputs))
        family = super().for_data(data, n_states, dtype)
        return replace(family, origin=origin, spread=spread_about(origin, regressors))

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        r, means = len(self.origin), self.to_core(parameters).means
        effects = np.einsum("ndr,tr->tnd", parameters["coef"], frames[:, :r] - self.origin)
        return self._tails(parameters, frames[:, None, r:] - means[:, r:] - effects)

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        unit = self._deviations(parameters)[..., None] / self.spread
        slopes = Free(Link.IDENTITY, unit, pivot=("intercept", self.origin))
        return super().freedom(parameters) | {"coef": slopes}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        first, second = self._about_means(batch, counts)
        r, slopes, kind = len(self.origin), batch["coef"], self.covariance_type
        # The sums of the residuals times 1 and the joint frame.
        moments = np.concatenate([first[..., None], second], axis=-1)
        sums = moments[..., r:, :] - slopes @ moments[..., :r, :]
        squares = sums[..., 1 + r :] - sums[..., 1 : 1 + r] @ slopes.swapaxes(-1, -2)
        squares = squares if kind in MATRIX_TYPES else squares.diagonal(axis1=-2, axis2=-1)
        by_means, by_covars = _covariance.gradient(
            batch["covars"], kind, counts.weights, sums[..., : 1 + r], squares
        )
        by_slopes = by_means[..., 1:] + by_means[..., :1] * self.origin
        return {"intercept": by_means[..., 0], "coef": by_slopes, "covars": by_covars}

    def reported(self, batch: Parameters) -> list[Reported]:
        return [
            Reported("intercept", batch["intercept"], Link.IDENTITY),
            Reported("coef", batch["coef"], Link.IDENTITY, ("state", "feature", "regressor")),
            *_covariance.reported(batch["covars"], self.covariance_type, ("state",)),
        ]

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        # The core's means lie at the origin, so they follow the slopes even if intercepts do not.
        fields = ["means"] * bool(learned - {"covars"})
        fields += ["coefficients"] * ("coef" in learned) + ["covariances"] * ("covars" in learned)
        options = self.floors.fields() | {
            "fixed_intercepts": "coef" in learned and "intercept" not in learned
        }
        found = fitting.reestimate(
            self._as_counted(batch, counts), counts, fields, self.priors, options
        )
        slopes = found.get("coefficients", batch["coef"])
        estimates = {"coef": slopes, "covars": found.get("covariances", batch["covars"])}
        if "intercept" in learned:
            estimates["intercept"] = found["means"][..., len(self.origin) :] - slopes @ self.origin
        return {name: estimates[name] for name in learned}

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        means, covars = super().neutral(self.outputs(frames), n_states).values()
        return {
            "intercept": means,
            "coef": np.zeros((*means.shape, len(self.origin))),
            "covars": covars,
        }

    def features(self, frames: Doubles) -> Features:
        """Offer the regressors, and what one regression for all states leaves."""
        values, r = centred(frames), len(self.origin)
        scatter = values[:, :r].T @ values
        inverse = fitting.pseudo_inverse(scatter[:, :r], scatter.diagonal(), values.dtype)
        residuals = values[:, r:] - values[:, :r] @ (inverse @ scatter[:, r:])
        residuals[:, np.abs(residuals).max(axis=0) < 1e-6 * self.floors.scales] = 0
        if values.shape[1] > MOST_CORRELATED:
            return Features(standardised(np.hstack([residuals, values[:, r:]])))
        reals = standardised(np.hstack([values[:, :r], residuals]))
        return Features(reals, are_correlated=True, n_regressors=r)
