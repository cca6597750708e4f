"""What a model needs of an emission family. N counts states, T frames and D features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.fitting import MAX_RECOUNTS, statistics
from elmark._core.parameters import Emissions
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark._data.rows import Rows
from elmark.distributions._features import standardised
from elmark.distributions._links import Tails
from elmark.distributions._part import Parameters, Part, as_batch

Shapes: TypeAlias = dict[str, tuple[int | None, ...]]
Moments: TypeAlias = tuple[Doubles, Doubles]


@dataclass(frozen=True, kw_only=True)
class Distribution(Part):
    """An emission family. This base has no parameters: its frames are log-likelihoods."""

    priors: Mapping[str, Doubles] = field(default_factory=dict, repr=False, compare=False)
    """By their names in ``elmark_update``, and in the shapes that it describes."""

    frames_are_symbols: ClassVar[bool] = False
    takes_inputs: ClassVar[bool] = False
    frames_per_clue: ClassVar[int] = 1
    """About how many frames it takes to say as much of the state as a real number does."""

    @property
    def has_prior(self) -> bool:
        return bool(self.priors)

    # Inference.

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        """Return the shape of each parameter. The last axis of the first counts the features."""
        return {}

    def to_core(self, parameters: Parameters) -> Emissions:
        """Return one model or a batch as the core takes it."""
        return Emissions()

    @property
    def runs_in_python(self) -> bool:
        """Whether it has `evidence`, and needs the frames and their posteriors in its counts."""
        return False

    def evidence(self, parameters: Parameters) -> Callable[[Sequences], Sequences] | None:
        """Return what makes the frames into those that `to_core` describes, if they are not."""
        return None

    def n_columns(self, parameters: Parameters) -> int | None:
        """Return the number of columns that X must have, if the parameters say."""
        if self.frames_are_symbols:
            return 1
        return next((int(parameters[name].shape[-1]) for name in self.constraints), None)

    def core_frames(self, frames: Rows, inputs: Rows) -> Rows:
        """Return the frames as the core takes them."""
        return frames

    def outputs(self, frames: Rows) -> Rows:
        """Undo `core_frames`."""
        return frames

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        """Return a frame for each of `states`, but for `input_effects`."""
        return np.empty((len(states), 0))

    def moments(self, parameters: Parameters) -> Moments | None:
        """Return the mean and the variance of each feature in each state, if they are known."""
        return None

    def input_effects(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles | None:
        """Return what each row of inputs adds to the mean of each state, (T, N, D)."""
        return None

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        """Return the tails of each output's own distribution, for frames as the core takes them."""
        raise NotImplementedError(f"{type(self).__name__} has no distribution function")

    # Fitting.

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        """Return the family with what a fit needs to know of its data as a whole."""
        return self

    def better_centres(self, batch: Parameters, counts: Counts) -> Doubles | None:
        """Return points to take the statistics about again, if rounding has spoiled these."""
        return None

    def recounted(self, batch: Parameters, count: Callable[[Doubles | None], Counts]) -> Counts:
        """Return the statistics that `count` takes, about the means or about `better_centres`."""
        counts = count(None)
        for _ in range(MAX_RECOUNTS if counts.first is not None else 0):
            if (centres := self.better_centres(batch, counts)) is None:
                break
            counts = count(centres)._replace(centres=centres)
        return counts

    def tolerance(self, n_frames: int, n_states: int, n_values: int) -> float:
        """Return the gain at which EM stops by default, for parameters of `n_values` values.

        Each parameter gains half a nat by fitting noise, beside which this is nothing.
        """
        size = n_values + n_states**2
        return 1e-7 * max(n_frames, size * min(size, 100))

    def spurious_gain(self, batch: Parameters, counts: Counts) -> Doubles | float:
        """Return the part of each log-likelihood that is owed to a floor and not to a good fit."""
        return 0.0

    def advice(self, parameters: Parameters) -> str | None:
        """Return what a user should hear of a finished fit."""
        return None

    # Initialisation, from a subsample in memory.

    def n_clusters(self, n_states: int) -> int:
        """Return the number of distinct things that emit frames."""
        return n_states

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        """Return equal states that roughly suit the frames, and find no valid frame impossible."""
        return {}

    def features(self, frames: Doubles) -> Features:
        """Return what the search fits its surrogate models to."""
        return Features(standardised(frames))

    def from_labels(
        self,
        frames: Doubles,
        labels: IntArray,
        n_states: int,
        blend: float,
        rng: np.random.Generator,
    ) -> Parameters:
        """Return a batch with a model for each of K `labels`: (T,) states or (T, clusters) shares.

        Each state also takes ``blend / n_states`` of all frames. The search moves the result off
        the edges of its constraints, where EM would leave it.
        """
        batch, counts = self._label_statistics(frames, labels, n_states, blend)
        return (replace(self, priors={}) if self.priors else self).update(
            batch, counts, self.constraints.keys()
        )

    def _label_statistics(
        self, frames: Doubles, labels: IntArray, n_states: int, blend: float
    ) -> tuple[Parameters, Counts]:
        """Return a batch of neutral models, and their sums as `from_labels` shares the frames."""
        neutral = self.neutral(frames, n_states)
        batch, emissions = as_batch(neutral, len(labels)), self.to_core(neutral)
        if blend:  # only sums about one point can be mixed
            return batch, _blended(statistics(emissions, frames, labels), blend)

        def count(centres: Doubles | None) -> Counts:
            if centres is None:
                return statistics(emissions, frames, labels)
            pairs = zip(centres, labels[:, None], strict=True)
            each = [statistics(emissions._replace(centres=own), frames, row) for own, row in pairs]
            return Counts._make(
                None if sums[0] is None else np.concatenate(sums)
                for sums in zip(*each, strict=True)
            )

        return batch, self.recounted(batch, count)


def _blended(counts: Counts, blend: float) -> Counts:
    """Add to each emitter's sums a share of the mean sums of its model."""

    def mixed(sums: Doubles) -> Doubles:
        return np.asarray(sums + blend / sums.shape[1] * np.add.reduce(sums, 1, keepdims=True))

    return Counts._make(None if sums is None else mixed(sums) for sums in counts)
