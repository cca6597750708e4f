"""The counts of several symbols in some trials."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core.arrays import Doubles, IntArray, error_at, real_array
from elmark._core.parameters import Emissions, Family
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames, blocks, row_sum_range
from elmark.distributions._categorical import Categorical
from elmark.distributions._features import of_counts
from elmark.distributions._links import Tails
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments


@dataclass(frozen=True, kw_only=True)
class Multinomial(Categorical):
    """A frame has a column for each symbol."""

    n_trials: Any = None
    """The sum of every frame, or of each, if it is known."""

    frames_are_symbols: ClassVar[bool] = False
    frames_per_clue: ClassVar[int] = 1

    def to_core(self, parameters: Parameters) -> Emissions:
        return Emissions(Family.MULTINOMIAL, parameters["emissionprob"])

    def _trials(self) -> int | None:
        """Return the number of trials in a new frame, if there is one such number."""
        values = np.unique([] if self.n_trials is None else self.n_trials)
        return int(values[0]) if len(values) == 1 else None

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        if (n_trials := self._trials()) is None:
            raise ValueError(f"to sample, set n_trials to one number, not {self.n_trials!r}")
        table = parameters["emissionprob"]
        return rng.multinomial(n_trials, (table / table.sum(axis=1, keepdims=True))[states])

    def moments(self, parameters: Parameters) -> Moments | None:
        n_trials, table = self._trials(), parameters["emissionprob"]
        return None if n_trials is None else (n_trials * table, n_trials * table * (1 - table))

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        from scipy.stats import binom

        counts = frames[:, None]
        return Tails.of(binom(counts.sum(-1, keepdims=True), parameters["emissionprob"]), counts)

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        """Check the sums against `n_trials`, or else note whether they are all the same."""
        lowest, highest = row_sum_range(data.frames)
        n_trials = highest if lowest == highest else None
        if self.n_trials is not None:
            stated = real_array(self.n_trials, "n_trials")
            if stated.shape not in ((), (len(data),)):
                raise ValueError(
                    f"n_trials must be one number, or one for each of {len(data)} frames"
                )
            if stated.ndim or stated.item() != n_trials:
                _require_sums(data.frames, np.broadcast_to(stated, len(data)))
        return replace(self, n_symbols=data.frames.shape[1], n_trials=n_trials)

    def features(self, frames: Doubles) -> Features:
        """Offer the counts that each frame would have in the mean number of trials."""
        if np.ndim(self.n_trials) == 0 and self.n_trials is not None:
            return of_counts(frames)
        trials = np.maximum(np.nansum(frames, axis=1, keepdims=True), 1)
        return of_counts(frames * (trials.mean() / trials))._replace(are_exact=False)


def _require_sums(frames: Frames, wanted: Frames) -> None:
    for start, block in blocks(frames):
        sums = np.einsum("td->t", block, dtype=np.float64)
        if (differs := abs(sums - wanted[start : start + len(block)]) > 0).any():
            row = differs.argmax()
            complaint = f"sums to {sums[row]:g}, but n_trials is {wanted[start + row]:g}"
            raise error_at("X", (start + row,), complaint)
