"""A user's own family: the class that they derive from, and the part that runs it in Python."""

import abc
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.errors import RowError
from elmark._core.fitting import Constraint
from elmark._core.sequences import Sequences
from elmark.distributions import _protocol
from elmark.distributions._links import Free, Tails
from elmark.distributions._part import Parameters, as_batch, take
from elmark.distributions._protocol import Moments, Shapes

# For each range: its constraint, and the functions to and from the real line.
_RANGES: dict[str, tuple[Constraint, Any, Any]] = {
    "real": (Constraint.REAL, np.positive, np.positive),
    "positive": (Constraint.POSITIVE, np.log, np.exp),
    "probability": (Constraint.PROBABILITY, logit, expit),
}
_LEAST_WEIGHT = 1e-10
_STEP = 1e-5  # of a central difference, near the cube root of the precision
_SAMPLE, _N_PARTS = 256, 8


class Distribution(abc.ABC):
    """A family of distributions for one column. Derive from it for a family of your own.

    Name the `parameters`, and write `log_density` and `estimate`. All methods take the parameters
    by keyword, as arrays that broadcast with `x`, and none is given a missing value.
    """

    parameters: ClassVar[Mapping[str, str]]
    """The range of each parameter: "real", "positive" or "probability"."""
    is_discrete: ClassVar[bool] = False
    """Whether `log_density` is that of a probability, and not of a density."""

    @abc.abstractmethod
    def log_density(self, x: Doubles, **parameters: Doubles) -> Doubles:
        """Return the log density at `x`. NaN says that a value is outside the support."""

    @abc.abstractmethod
    def estimate(self, x: Doubles, weights: Doubles) -> Mapping[str, float]:
        """Return the parameters that maximise ``weights @ log_density(x)``."""

    def sample(self, rng: np.random.Generator, **parameters: Doubles) -> Doubles:
        """Return one draw for each element of the parameters."""
        raise NotImplementedError(f"write {type(self).__name__}.sample to draw from the model")

    def cdf(self, x: Doubles, **parameters: Doubles) -> Doubles:
        """Return P(X <= x)."""
        raise NotImplementedError(f"write {type(self).__name__}.cdf to get residuals")

    def moments(self, **parameters: Doubles) -> Moments | None:
        """Return the mean and the variance, for forecasts."""
        return None


Distribution.__module__ = "elmark.distributions"
Distribution.register(_protocol.Distribution)


@dataclass(frozen=True, kw_only=True)
class Own(_protocol.Distribution):
    """A user's family, for each of some columns. Its counts are the frames and their posteriors."""

    family: Distribution
    units: Any = None
    """For each parameter and column, its standard error from one frame."""

    def __post_init__(self) -> None:
        ranges = getattr(self.family, "parameters", None)
        if not (isinstance(ranges, Mapping) and ranges and set(ranges.values()) <= set(_RANGES)):
            raise ValueError(
                f"{type(self.family).__name__}.parameters must give the range of each parameter, "
                f"one of {list(_RANGES)}, as in {{'rate': 'positive'}}; it is {ranges!r}"
            )

    @cached_property
    def constraints(self) -> Mapping[str, Constraint]:  # type: ignore[override]
        return {name: _RANGES[kind][0] for name, kind in self.family.parameters.items()}

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        return dict.fromkeys(self.constraints, (n_states, n_features))

    def _columns(
        self, parameters: Parameters, frames: Doubles
    ) -> Iterator[tuple[Any, Doubles, Parameters]]:
        """Yield for each column the rows that have a value, those values, and its parameters."""
        for j, column in enumerate(np.asarray(frames, np.float64).T):
            is_missing = np.isnan(column)
            rows = np.flatnonzero(~is_missing) if is_missing.any() else slice(None)
            yield rows, column[rows], {name: parameters[name][:, j] for name in self.constraints}

    @np.errstate(all="ignore")
    def _log_density(self, x: Doubles, parameters: Parameters) -> Doubles:
        """Return (T, N) values. NumPy is quickest with the frames on the last axis."""
        by_state = {name: values[:, None] for name, values in parameters.items()}
        return np.asarray(self.family.log_density(x, **by_state)).T

    def log_likelihoods(self, parameters: Parameters, frames: Doubles, first: int = 0) -> Doubles:
        """Return those of each frame and state. Messages number the columns from `first`."""
        total = np.zeros((len(parameters[next(iter(self.constraints))]), len(frames))).T
        for j, (rows, x, own) in enumerate(self._columns(parameters, frames), first):
            total[rows] += self._log_density(x, own)
            if not total.max(initial=0) < np.inf:
                row = int((total < np.inf).all(axis=1).argmin())
                reason = f"but {type(self.family).__name__} has no finite density there"
                value = frames[row, j - first]
                error = RowError("X", row, f"X[{{row}}, {j}] is {value:.15g}, {reason}")
                error.column = j
                raise error
        return total

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Doubles:
        return self.family.sample(rng, **{k: parameters[k][states] for k in self.constraints})

    def moments(self, parameters: Parameters) -> Moments | None:
        return self.family.moments(**parameters)

    @np.errstate(all="ignore")
    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        up_to = np.full((len(frames), *next(iter(parameters.values())).shape), np.nan)
        at = up_to.copy()
        for j, (rows, x, own) in enumerate(self._columns(parameters, frames)):
            up_to[rows, :, j] = self.family.cdf(x[:, None], **own)
            at[rows, :, j] = self._log_density(x, own)
        if not self.family.is_discrete:
            return Tails(np.log(up_to), None, np.log1p(-up_to))
        return Tails(np.log((up_to - np.exp(at)).clip(min=0)), at, np.log1p(-up_to))

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        """Learn the units of the parameters, from how they vary between parts of a sample."""
        sample = np.asarray(data.frames[:: -(-len(data) // _SAMPLE)], np.float64)
        parts = np.eye(_N_PARTS)[np.arange(len(sample)) % _N_PARTS]
        estimates = self._estimates(self._blank(_N_PARTS, sample.shape[1]), sample, parts)
        spreads = {name: values.std(axis=0) for name, values in estimates.items()}
        size = math.sqrt(len(sample) / _N_PARTS)
        return replace(self, units={k: np.where(s > 0, s * size, 1) for k, s in spreads.items()})

    def _unit(self, name: str) -> Any:
        return self.units[name] if self.units and self.constraints[name] is Constraint.REAL else 1.0

    @np.errstate(all="ignore")
    def _estimates(self, previous: Parameters, frames: Doubles, weights: Doubles) -> Parameters:
        """Keep the `previous` values of a state that has no weight, or no valid estimate."""
        result = {name: previous[name].copy() for name in self.constraints}
        for rows, x, own in self._columns(result, frames):
            for state, shares in enumerate(np.ascontiguousarray(weights[rows].T)):
                if shares.sum() > _LEAST_WEIGHT and (found := self._estimate(x, shares)):
                    for name, values in own.items():
                        values[state] = found[name]
        return result

    def _estimate(self, x: Doubles, weights: Doubles) -> Mapping[str, float] | None:
        found, ranges = self.family.estimate(x, weights), self.family.parameters
        if not isinstance(found, Mapping) or found.keys() != ranges.keys():
            name = type(self.family).__name__
            raise TypeError(f"{name}.estimate must return a dict of {list(ranges)}, not {found!r}")
        links = (_RANGES[kind][1](found[name]) for name, kind in ranges.items())
        return found if all(map(math.isfinite, links)) else None

    def _updated(self, batch: Parameters, frames: Any, posteriors: Any) -> Parameters:
        data = enumerate(zip(frames, posteriors, strict=True))
        models = [self._estimates(take(batch, k), *own) for k, own in data]
        return {name: np.stack([model[name] for model in models]) for name in self.constraints}

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        estimates = self._updated(batch, counts.frames, counts.posteriors)
        return {name: estimates[name] for name in learned}

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        plain = super().freedom(parameters)
        return {name: free._replace(unit=self._unit(name)) for name, free in plain.items()}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        """Take central differences of the weighted log density."""
        result = {name: np.empty(batch[name].shape) for name in self.constraints}
        for k, frames in enumerate(counts.frames):
            for j, (rows, x, own) in enumerate(self._columns(take(batch, k), frames)):
                weights = counts.posteriors[k][rows]
                for name, kind in self.family.parameters.items():
                    _, link, inverse = _RANGES[kind]
                    step = _STEP * np.broadcast_to(self._unit(name), frames.shape[1])[j]
                    up, down = (
                        self._log_density(x, own | {name: inverse(link(own[name]) + change)})
                        for change in (step, -step)
                    )
                    rise = np.subtract(up, down, out=np.zeros_like(up), where=weights > 0)
                    result[name][k, :, j] = np.einsum("tn,tn->n", weights, rise) / (2 * step)
        return result

    def _blank(self, n_states: int, n_columns: int) -> Parameters:
        ranges = self.family.parameters.items()
        return {k: np.full((n_states, n_columns), _RANGES[kind][2](0.0)) for k, kind in ranges}

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        one = self._estimates(self._blank(1, frames.shape[1]), frames, np.ones((len(frames), 1)))
        return {name: values.repeat(n_states, 0) for name, values in one.items()}

    def from_labels(
        self,
        frames: Doubles,
        labels: IntArray,
        n_states: int,
        blend: float,
        rng: np.random.Generator,
    ) -> Parameters:
        shares = (row if row.ndim == 2 else row[:, None] == np.arange(n_states) for row in labels)
        weights = (share + blend / n_states for share in shares)
        batch = as_batch(self.neutral(frames, n_states), len(labels))
        return self._updated(batch, [frames] * len(labels), weights)
