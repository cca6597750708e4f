"""The parameters of a switching regression or autoregression, and each emitter's regression.

For states s, covariates x and outputs y, the mean of y[t] is

    intercept[s[t]] + coef[s[t]] @ x[t] + the sum over k of lags[s[t], k] @ y[t - k]

and Hamilton's (1989) form takes ``means[s[t - k]] + coef[s[t - k]] @ x[t - k]`` from each lag.
Either way each emitter is a `Regression`, whose intercept and slopes are its *plane*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.fitting import Constraint
from elmark.distributions._histories import OverHistories, histories
from elmark.distributions._normal import Normal
from elmark.distributions._part import InputColumns, Parameters
from elmark.distributions._protocol import Shapes
from elmark.distributions._regression import Regression

_SETTING_OF = {"coef": "covariates", "lags": "lags", "covars": "variance"}


@dataclass(frozen=True, kw_only=True)
class Planes(OverHistories):
    """A frame holds the `terms`. Every parameter has an axis of states, of length 1 if shared."""

    base: Regression
    form: Normal
    n_covariates: int
    output_names: Sequence[str]

    @classmethod
    def of(cls, form: Normal, output_names: Sequence[str], typical: Doubles, depth: int) -> Self:
        """`typical` has a value among the data for each covariate, and then for each output."""
        n_covariates = len(typical) - len(output_names)
        terms = _terms(form, n_covariates, len(output_names))[: -len(output_names)]
        origin = typical[[column for column, _ in terms]]
        return cls(
            base=Regression(columns=InputColumns(), origin=origin, covariance_type="full"),
            depth=depth,
            form=form,
            n_covariates=n_covariates,
            output_names=output_names,
        )

    @cached_property
    def terms(self) -> list[tuple[int, int]]:
        """The column, among covariates and outputs, and the lag of each value in a frame."""
        return _terms(self.form, self.n_covariates, self.n_outputs)

    @property
    def n_outputs(self) -> int:
        return len(self.output_names)

    @cached_property
    def _level(self) -> str:
        has_slopes = self.n_covariates or self.form.lags
        return "intercept" if has_slopes and not self.form.about_mean else "means"

    @cached_property
    def _widths(self) -> dict[str, int]:
        """The number of coefficients of one output in each parameter of the mean."""
        form = self.form
        widths = int(form.intercept), self.n_covariates, form.lags * self.n_outputs
        return {k: n for k, n in zip((self._level, "coef", "lags"), widths, strict=True) if n}

    @cached_property
    def constraints(self) -> Mapping[str, Constraint]:  # type: ignore[override]
        return dict.fromkeys(self._widths, Constraint.REAL) | {"covars": Constraint.POSITIVE}

    def _is_shared(self, name: str) -> bool:
        return _SETTING_OF.get(name, "intercept") in self.form.shared

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        tails: Shapes = {self._level: (), "covars": (n_features,)}
        return {
            name: (
                1 if self._is_shared(name) else n_states,
                n_features,
                *tails.get(name, (self._widths.get(name),)),
            )
            for name in self.constraints
        }

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        sizes, d = super().n_free(parameters, supports), self.n_outputs
        return sizes | {"covars": sizes["covars"] // d * (d + 1) // 2}

    # From the parameters to each emitter's regression.

    def _planes(self, parameters: Parameters) -> Doubles:
        """Return (..., E, D, 1 + R). Parameters may have any leading axes that broadcast."""
        c, d, r = self.n_covariates, self.n_outputs, len(self.base.origin)
        given = {name: parameters[name] for name in self._widths}
        if self.form.intercept:
            given[self._level] = given[self._level][..., None]
        front = np.broadcast_shapes(
            parameters["covars"].shape[:-3], *(v.shape[:-3] for v in given.values())
        )
        n_states = max(values.shape[-3] for values in (parameters["covars"], *given.values()))
        by_state, states = np.zeros((*front, n_states, d, 1 + r)), histories(n_states, self.depth)
        places = {self._level: slice(1), "coef": slice(1, 1 + c)}
        for name, values in given.items():
            by_state[..., places.get(name, slice(-values.shape[-1], None))] = values
        planes: Doubles = by_state.take(states[0], axis=-3)
        if p := self.form.depth:
            lags = planes[..., -p * d :].reshape(*planes.shape[:-1], p, d)
            earlier = by_state[..., : 1 + c].take(states[1 : 1 + p].T, axis=-3)
            carried = sum(lags[..., j, None] * earlier[..., None, :, j, :] for j in range(d))
            planes[..., 0] -= np.add.reduce(carried[..., 0], -1)  # type: ignore[index]
            planes[..., 1 + c : -p * d] = -carried[..., 1:].reshape(*planes.shape[:-1], p * c)  # type: ignore[index]
        return planes

    def expanded(self, parameters: Parameters) -> Parameters:
        planes, covars = self._planes(parameters), parameters["covars"]
        return {
            "intercept": planes[..., 0].copy(),
            "coef": planes[..., 1:].copy(),
            "covars": covars.repeat(planes.shape[-3] // covars.shape[-3], axis=-3),
        }

    def _jacobian(self, batch: Parameters, names: Sequence[str]) -> Doubles:
        """Return (K, P, E, D, 1 + R), for P values that the planes are linear in."""
        sizes = [batch[name][0].size for name in names]
        units = self._split(np.eye(1 + sum(sizes), sum(sizes), -1), batch, names)
        planes = self._planes({name: values[:, None] for name, values in batch.items()} | units)
        return planes[:, 1:] - planes[:, :1]

    @staticmethod
    def _split(flat: Doubles, batch: Parameters, names: Sequence[str]) -> Parameters:
        parts, at = {}, 0
        for name in names:
            size, shape = batch[name][0].size, batch[name].shape[1:]
            parts[name], at = flat[:, at : at + size].reshape(len(flat), *shape), at + size
        return parts

    @cached_property
    def _blocks(self) -> list[list[str]]:
        """Sets of parameters in each of which the planes are linear."""
        names = list(self._widths)
        return [names[:-1], names[-1:]] if self.form.depth else [names] * bool(names)


def _terms(form: Normal, n_covariates: int, n_outputs: int) -> list[tuple[int, int]]:
    outputs = range(n_covariates, n_covariates + n_outputs)
    return [
        *((column, lag) for lag in range(form.depth + 1) for column in range(n_covariates)),
        *((column, lag) for lag in (*range(1, form.lags + 1), 0) for column in outputs),
    ]
