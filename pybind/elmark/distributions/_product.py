"""Independent families, each for its own columns of the frame."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts, factor_counts
from elmark._core.fitting import Constraint
from elmark._core.parameters import Emissions, Family
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark._data.rows import Rows, derived
from elmark.distributions._features import side_by_side
from elmark.distributions._links import Free, Reported, Tails
from elmark.distributions._own import Own
from elmark.distributions._part import Mask, Parameters
from elmark.distributions._protocol import Distribution, Moments, Shapes

T = TypeVar("T")


class Factor(NamedTuple):
    """One family of a product, which reads the next `n_columns` columns."""

    name: str
    distribution: Any
    """A part, or a user's own `Distribution`."""
    n_columns: int = 1
    labels: Mapping[str, Sequence[Any]] | None = None
    """What a summary calls the entries of an axis such as "feature" or "symbol"."""


@dataclass(frozen=True, kw_only=True)
class Product(Distribution):
    """Its parameters are those of the factors, each named "<factor>.<parameter>"."""

    factors: tuple[Factor, ...]

    @cached_property
    def parts(self) -> list[Distribution]:
        """The family of each factor."""
        given = (factor.distribution for factor in self.factors)
        return [each if isinstance(each, Distribution) else Own(family=each) for each in given]

    @cached_property
    def columns(self) -> list[slice]:
        """Those of each factor."""
        ends = accumulate((factor.n_columns for factor in self.factors), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def _names(self) -> list[dict[str, str]]:
        """For each factor, the product's name for each of its parameters."""
        pairs = zip(self.factors, self.parts, strict=True)
        return [{k: f"{factor.name}.{k}" for k in part.constraints} for factor, part in pairs]

    @cached_property
    def _in_core(self) -> list[int]:
        return [i for i, part in enumerate(self.parts) if not isinstance(part, Own)]

    @cached_property
    def constraints(self) -> Mapping[str, Constraint]:  # type: ignore[override]
        return self._joined(part.constraints for part in self.parts)

    @property
    def has_prior(self) -> bool:
        return any(part.has_prior for part in self.parts)

    @property
    def has_closed_form(self) -> bool:
        return all(part.has_closed_form for part in self.parts)

    @property
    def frames_per_clue(self) -> int:  # type: ignore[override]
        return min(part.frames_per_clue for part in self.parts)

    def own(self, index: int, parameters: Mapping[str, T]) -> dict[str, T]:
        """Return the parameters of one factor, under the names that its family has for them."""
        return {k: parameters[name] for k, name in self._names[index].items() if name in parameters}

    def _joined(self, each: Iterable[Mapping[str, T]]) -> dict[str, T]:
        pairs = zip(self._names, each, strict=True)
        return {names[k]: value for names, own in pairs for k, value in own.items()}

    def _with_parameters(self, parameters: Parameters) -> list[tuple[Distribution, Parameters]]:
        return [(part, self.own(i, parameters)) for i, part in enumerate(self.parts)]

    def _with_frames(self, frames: Rows) -> Iterator[tuple[Distribution, Any]]:
        return zip(self.parts, (frames[:, columns] for columns in self.columns), strict=True)

    def _with_counts(
        self, batch: Parameters, counts: Counts
    ) -> list[tuple[Distribution, Parameters, Counts]]:
        shares = [counts] * len(self.parts)
        if len(self.parts) > 1 and self._in_core and counts.first is not None:
            in_core = factor_counts(self.to_core(batch), counts)
            for i, share in zip(self._in_core, in_core, strict=False):
                shares[i] = share
        for i, part in enumerate(self.parts):
            if isinstance(part, Own) and counts.frames is not None:
                shares[i] = counts._replace(frames=counts.frames[..., self.columns[i]])
        return [(part, self.own(i, batch), shares[i]) for i, part in enumerate(self.parts)]

    # Inference.

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        """Leave it to the caller to say how many features each factor has."""
        return self._joined(part.shapes(n_states, None) for part in self.parts)

    def n_columns(self, parameters: Parameters) -> int:
        return int(self.columns[-1].stop)

    def to_core(self, parameters: Parameters) -> Emissions:
        """Make one last factor of the log-likelihoods that `evidence` appends."""
        if not self._in_core:
            return Emissions()
        if len(self.parts) == 1:
            return self.parts[0].to_core(self.own(0, parameters))
        factors = [
            self.parts[i].to_core(self.own(i, parameters))._replace(columns=self.columns[i])
            for i in self._in_core
        ]
        if self.runs_in_python:
            first, end = factors[0], self.columns[-1].stop
            n_emitters = first.means.shape[-2 - first.family.is_univariate]
            factors.append(Emissions(columns=slice(end, end + n_emitters)))
        return Emissions(Family.PRODUCT, factors=tuple(factors))

    @property
    def runs_in_python(self) -> bool:
        return len(self._in_core) < len(self.parts)

    def evidence(self, parameters: Parameters) -> Callable[[Sequences], Sequences] | None:
        return partial(self._with_log_likelihoods, parameters) if self.runs_in_python else None

    def _with_log_likelihoods(self, parameters: Parameters, data: Sequences) -> Sequences:
        total: Any = sum(
            part.log_likelihoods(self.own(i, parameters), frames, self.columns[i].start)
            for i, (part, frames) in enumerate(self._with_frames(data.frames))
            if isinstance(part, Own)
        )
        return data.replaced(
            frames=np.vstack([data.frames.T, total.T]).T if self._in_core else total
        )

    def outputs(self, frames: Rows) -> Rows:
        kept = self._outputs(np.arange(frames.shape[1])[None])[0]
        if len(kept) == frames.shape[1]:
            return frames
        return derived(self._outputs, [frames], kept.shape, frames.dtype)

    def _outputs(self, frames: Frames) -> Frames:
        return np.hstack([part.outputs(own) for part, own in self._with_frames(frames)])

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        pairs = self._with_parameters(parameters)
        return np.hstack([part.sample(own, states, rng) for part, own in pairs])

    def moments(self, parameters: Parameters) -> Moments:
        """Those that a user's family does not give are NaN."""
        each = [
            part.moments(own) or (np.nan * next(iter(own.values())),) * 2
            for part, own in self._with_parameters(parameters)
        ]
        means, variances = map(np.hstack, zip(*each, strict=True))
        return means, variances

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        pairs = enumerate(self._with_frames(frames))
        each = [part.cdf(self.own(i, parameters), own) for i, (part, own) in pairs]
        below, above = (np.concatenate([tails[k] for tails in each], axis=-1) for k in (0, 2))
        if all(tails.at is None for tails in each):
            return Tails(below, None, above)
        masses = [np.full(t.below.shape, -np.inf) if t.at is None else t.at for t in each]
        return Tails(below, np.concatenate(masses, axis=-1), above)

    # Fitting.

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        pairs = self._with_frames(data.frames)
        parts = (part.for_data(data.replaced(frames=own), n_states, dtype) for part, own in pairs)
        factors = (f._replace(distribution=p) for f, p in zip(self.factors, parts, strict=True))
        return replace(self, factors=tuple(factors))

    def better_centres(self, batch: Parameters, counts: Counts) -> Doubles | None:
        if len(self.parts) == 1:
            return self.parts[0].better_centres(self.own(0, batch), counts)
        if all("covars" not in names for names in self._names):
            return None
        gaussians = [
            each for each in self._with_counts(batch, counts) if each[2].second is not None
        ]
        better = [part.better_centres(own, sums) for part, own, sums in gaussians]
        if all(centres is None for centres in better):
            return None
        choices = (
            (moved, sums.centres, part.to_core(own).means)
            for moved, (part, own, sums) in zip(better, gaussians, strict=True)
        )
        return np.concatenate([next(c for c in each if c is not None) for each in choices], axis=-1)

    def _learned(self, index: int, learned: Set[str]) -> set[str]:
        return {k for k, name in self._names[index].items() if name in learned}

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        return self._joined(
            part.update(own, sums, names) if (names := self._learned(i, learned)) else {}
            for i, (part, own, sums) in enumerate(self._with_counts(batch, counts))
        )

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        return self._joined(
            part.extrapolate(self.own(i, before), own, moves, self._learned(i, learned), sums)
            for i, (part, own, sums) in enumerate(self._with_counts(now, counts))
        )

    def spurious_gain(self, batch: Parameters, counts: Counts) -> Doubles | float:
        each = self._with_counts(batch, counts)
        return sum(part.spurious_gain(own, sums) for part, own, sums in each)

    def advice(self, parameters: Parameters) -> str | None:
        pairs = zip(self.factors, self._with_parameters(parameters), strict=True)
        each = ((factor.name, part.advice(own)) for factor, (part, own) in pairs)
        return "\n".join(f"{name}: {advice}" for name, advice in each if advice) or None

    # Standard errors.

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        sizes = {name: parameters[name].size for name in self.constraints} | dict(supports)
        pairs = enumerate(self._with_parameters(parameters))
        return self._joined(part.n_free(own, self.own(i, sizes)) for i, (part, own) in pairs)

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        def renamed(free: Free, names: dict[str, str]) -> Free:
            return free._replace(pivot=free.pivot and (names[free.pivot[0]], free.pivot[1]))

        return self._joined(
            {k: renamed(free, names) for k, free in part.freedom(own).items()}
            for names, (part, own) in zip(
                self._names, self._with_parameters(parameters), strict=True
            )
        )

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        each = self._with_counts(batch, counts)
        return self._joined(part.gradient(own, sums) for part, own, sums in each)

    def reported(self, batch: Parameters) -> list[Reported]:
        result = []
        for factor, (part, own) in zip(self.factors, self._with_parameters(batch), strict=True):
            labels, prefix = factor.labels or {}, f"{factor.name}." if factor.name else ""
            for rows in part.reported(own):
                axes = [labels.get(a, a) if isinstance(a, str) else a for a in rows.axes]
                result.append(rows._replace(name=prefix + rows.name, axes=axes))
        return result

    # Initialisation.

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        return self._joined(part.neutral(own, n_states) for part, own in self._with_frames(frames))

    def features(self, frames: Doubles) -> Features:
        return side_by_side([part.features(own) for part, own in self._with_frames(frames)])

    def from_labels(self, frames: Doubles, *partitions: Any) -> Parameters:
        pairs = self._with_frames(frames)
        return self._joined(part.from_labels(own, *partitions) for part, own in pairs)
