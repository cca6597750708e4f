"""Estimates and errors of switching regressions, whose states may share parameters.

Planes are linear in the lags and in the rest, so the M-step is generalised least squares on each in
turn, and then the core's estimate of the covariances: the ECM algorithm of Meng and Rubin (1993).
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.fitting import pseudo_inverse
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.inputs import spread_about
from elmark.distributions import _covariance
from elmark.distributions._features import standardised
from elmark.distributions._gaussian import Gaussian
from elmark.distributions._histories import pooled
from elmark.distributions._links import Free, Link, Reported
from elmark.distributions._part import Mask, Parameters
from elmark.distributions._planes import Planes
from elmark.distributions._regression import Regression


@dataclass(frozen=True, kw_only=True)
class Switching(Planes):
    """The part that a `Normal` with covariates, lags or shared parameters becomes."""

    @property
    def has_closed_form(self) -> bool:
        """Weights and coefficients depend on each other if only the latter are shared."""
        is_weighted = self.n_outputs > 1 or not self._is_shared("covars")
        return not (self.form.depth or (is_weighted and any(map(self._is_shared, self._widths))))

    # Fitting.

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        base, r = self.base, len(self.base.origin)
        outputs = data.replaced(frames=self.outputs(data.frames))
        base = Gaussian.for_data(base, outputs, n_states, dtype)
        origin = base.origin if self._can_shift else np.zeros(r)
        spread = spread_about(origin, data.frames[:, :r]) if r else 1.0
        return replace(self, base=replace(base, origin=origin, spread=spread))

    @property
    def _can_shift(self) -> bool:
        """Whether the intercepts can make up for a shift of the regressors."""
        return self.form.intercept and (
            not self._is_shared(self._level) or all(map(self._is_shared, self._widths))
        )

    @cached_property
    def _pivots(self) -> Parameters:
        """The origins of the slopes that move the level."""
        origin, n_lagged = self.base.origin, self._widths.get("lags", 0)
        pivots = {"coef": origin[: self.n_covariates], "lags": origin[len(origin) - n_lagged :]}
        names = self._widths.keys() - {"lags"} if self.form.depth else self._widths.keys()
        return {name: pivots[name] for name in pivots if name in names and self._can_shift}

    def _at_origin(self, slopes: Parameters) -> Any:
        return sum(slopes[name] @ origin for name, origin in self._pivots.items() if name in slopes)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        before = self.expanded(batch)
        if self.depth or any(map(self._is_shared, self._widths)):
            estimates = self._least_squares(batch, before, counts)
            after, wanted = self.expanded(estimates), {"covars"}
            if counts.centres is None:
                counts = counts._replace(centres=self.base.to_core(before).means)
        else:
            estimates, after = {}, before
            wanted = {
                "covars",
                *["intercept"] * self.form.intercept,
                *["coef"] * bool(len(self.base.origin)),
            }
        found = self._tied_update(after, counts, wanted, batch["covars"].shape[1])
        if "intercept" in found:
            estimates[self._level] = found["intercept"]
        if "coef" in found:
            c = self.n_covariates
            estimates |= {
                "coef": found["coef"][..., :c].copy(),
                "lags": found["coef"][..., c:].copy(),
            }
        estimates["covars"] = found["covars"]
        return {name: estimates[name] for name in learned}

    def _tied_update(
        self, expanded: Parameters, counts: Counts, learned: Set[str], n_groups: int
    ) -> Parameters:
        """Run the M-step of `base`, on each group of emitters with one covariance as a model."""
        n_models = len(expanded["covars"])

        def grouped(values: Doubles) -> Doubles:
            return values.reshape(
                n_models * n_groups, values.shape[1] // n_groups, *values.shape[2:]
            )

        groups = {name: grouped(values) for name, values in expanded.items()}
        groups["covars"] = groups["covars"][:, 0].copy()
        found = self._tied.update(groups, counts, learned)
        return {
            name: values.reshape(
                (n_models, n_groups, *values.shape[1:])
                if name == "covars"
                else expanded[name].shape
            )
            for name, values in found.items()
        }

    @cached_property
    def _tied(self) -> Regression:
        return replace(self.base, covariance_type="tied")

    def _least_squares(self, batch: Parameters, expanded: Parameters, counts: Counts) -> Parameters:
        """Solve for the change of each block about the origin, where sums keep their digits."""
        first, second = self.base._about_means(expanded, counts)
        r, d, n_models = len(self.base.origin), self.n_outputs, len(first)
        moments = np.empty((*first.shape[:2], 1 + r + d, 1 + r))
        moments[..., 0, 0], moments[..., 0, 1:] = counts.weights, first[..., :r]
        moments[..., 1:, 0], moments[..., 1:, 1:] = first, second[..., :r]
        gram = moments[..., : 1 + r, :]
        # Residuals times 1 and the regressors.
        products = moments[..., 1 + r :, :] - expanded["coef"] @ gram[..., 1:, :]
        precisions = np.linalg.inv(expanded["covars"])
        estimates = dict(batch)
        for names in self._blocks:
            shifted = dict(estimates)
            if self.form.depth and self._can_shift:
                shifted["means"] = (
                    estimates["means"] + self._at_origin(estimates) - self.base.origin[-d:]
                )
            jacobian = self._jacobian(shifted, names)
            weighted = np.einsum("keij,kpejr->kpeir", precisions, jacobian)
            flat = weighted.reshape(*weighted.shape[:2], -1)
            changes = _times(jacobian, gram).reshape(flat.shape)
            curvature = flat @ changes.swapaxes(1, 2)
            inverse = pseudo_inverse(
                curvature, curvature.diagonal(axis1=1, axis2=2), self.base.floors.dtype
            )
            step = inverse @ (flat @ products.reshape(n_models, -1, 1))
            products = products - (step.swapaxes(1, 2) @ changes).reshape(products.shape)
            steps = self._split(step[..., 0], batch, names)
            if self._level in steps:
                steps[self._level] = steps[self._level] - self._at_origin(steps)
            estimates |= {name: estimates[name] + steps[name] for name in names}
        return estimates

    def better_centres(self, batch: Parameters, counts: Counts) -> Doubles | None:
        """Recount about the means only where the M-step can go there."""
        if self.depth or not self.form.intercept or any(map(self._is_shared, self._widths)):
            return None
        return self.base.better_centres(self.expanded(batch), counts)

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        noise, weights = self._noise, pooled(counts.weights, now["covars"].shape[1])
        ends = ({"means": b["covars"][..., 0].copy(), "covars": b["covars"]} for b in (before, now))
        covars = noise.extrapolate(*ends, moves, {"covars"}, Counts(weights=weights))  # type: ignore[call-arg,arg-type]
        return covars | super().extrapolate(before, now, moves, learned - {"covars"}, counts)

    @cached_property
    def _noise(self) -> Gaussian:
        return Gaussian(covariance_type="full", floors=self.base.floors)

    def spurious_gain(self, batch: Parameters, counts: Counts) -> Doubles | float:
        return self.base.spurious_gain(self.expanded(batch), counts)

    def advice(self, parameters: Parameters) -> str | None:
        return self.base.advice(parameters)

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        plain, shapes = self.base.neutral(frames, 1), self.shapes(n_states, self.n_outputs)
        values = {self._level: plain["intercept"], "covars": plain["covars"]}
        return {name: np.zeros(shape) + values.get(name, 0) for name, shape in shapes.items()}  # type: ignore[type-var]

    def features(self, frames: Doubles) -> Features:
        plain = self.base if len(self.base.origin) else self._noise
        found = plain.features(frames)._replace(are_exact=False)
        slopes = self._widths.keys() - {self._level}
        if found.reals is None or not slopes or not all(map(self._is_shared, slopes)):
            return found
        # What shared slopes leave. Lags take up a shift of the level, so that is offered too.
        level = [standardised(frames[:, -self.n_outputs :])] * (slopes == {"lags"})
        return Features(np.hstack([found.reals[:, found.n_regressors :], *level]))

    def from_labels(
        self, frames: Doubles, labels: IntArray, n_states: int, *others: Any
    ) -> Parameters:
        if labels.ndim == 3 and not self.depth:
            return super().from_labels(frames, labels, n_states, *others)
        numbers = labels = labels.argmax(axis=2) if labels.ndim == 3 else labels
        for lag in range(1, self.depth + 1):
            earlier = np.roll(labels, lag, axis=1)
            numbers = numbers * n_states + np.where(earlier < 0, labels, earlier)
        return super().from_labels(frames, np.where(labels < 0, -1, numbers), n_states, *others)

    # Standard errors.

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        each = self.base.gradient(self.expanded(batch), counts)
        by_planes = np.concatenate([each["intercept"][..., None], each["coef"]], axis=-1)
        result = {"covars": pooled(each["covars"], batch["covars"].shape[1])}
        for names in self._blocks:
            flat = np.einsum("kpedr,kedr->kp", self._jacobian(batch, names), by_planes)
            result |= self._split(flat, batch, names)
        return result

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        deviations = np.sqrt(parameters["covars"].diagonal(axis1=1, axis2=2).mean(axis=0))
        spread = np.broadcast_to(self.base.spread, self.base.origin.shape)
        free = {self._level: Free(Link.IDENTITY, deviations), "covars": Free(Link.COVARIANCE)}
        for name in self._widths.keys() - {self._level}:
            width, origin = self._widths[name], self._pivots.get(name)
            unit = deviations[:, None] / (spread[:width] if name == "coef" else spread[-width:])
            pivot = None if origin is None else (self._level, origin)
            free[name] = Free(Link.IDENTITY, unit, pivot=pivot)
        return {name: free[name] for name in self.constraints}

    def reported(self, batch: Parameters) -> list[Reported]:
        lags = [
            f"{name} lag {lag}" if self.n_outputs > 1 else lag
            for lag in range(1, self.form.lags + 1)
            for name in self.output_names
        ]
        kinds: dict[str, tuple[str, Any]] = {"coef": ("coef", "regressor"), "lags": ("lag", lags)}
        rows = []
        for name in self._widths:
            title, *last = kinds.get(name, (name.removesuffix("s"),))
            rows.append(Reported(title, batch[name], Link.IDENTITY, ("state", "feature", *last)))
        return rows + _covariance.reported(batch["covars"], "full", ("state",))


def _times(jacobian: Doubles, gram: Doubles) -> Doubles:
    """Multiply (K, P, E, D, R) by each emitter's (K, E, R, R), in few and large products."""
    by_emitter = jacobian.swapaxes(1, 2)
    rows = by_emitter.reshape(*gram.shape[:2], -1, gram.shape[-1])
    return np.asarray((rows @ gram).reshape(by_emitter.shape).swapaxes(1, 2))
