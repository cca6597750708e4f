"""One symbol a frame."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, estimate_distributions
from elmark._core.parameters import Emissions, Family
from elmark._core.search import Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames, row_sum_range, rows_by_label
from elmark.distributions._features import of_symbols
from elmark.distributions._links import Link, Reported, Tails
from elmark.distributions._part import MAX_TABLE_SIZE, Parameters
from elmark.distributions._protocol import Distribution, Moments, Shapes
from elmark.distributions._public import Public


@dataclass(frozen=True, kw_only=True)
class Categorical(Public, Distribution):
    """One of `n_symbols` values, by default as many as the training data have."""

    # Its prior is the concentration of a Dirichlet distribution.

    n_symbols: int | None = None

    constraints: ClassVar[Mapping[str, Constraint]] = {"emissionprob": Constraint.SIMPLEX}
    frames_are_symbols: ClassVar[bool] = True
    frames_per_clue: ClassVar[int] = 4

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        return {"emissionprob": (n_states, self.n_symbols or n_features)}

    def to_core(self, parameters: Parameters) -> Emissions:
        return Emissions(Family.CATEGORICAL, parameters["emissionprob"])

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        return draw(parameters["emissionprob"], states, rng)[:, None]

    def moments(self, parameters: Parameters) -> Moments | None:
        table = parameters["emissionprob"]
        return table, table * (1 - table)

    @np.errstate(divide="ignore")
    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        """Take the symbols in the order of their numbers."""
        at, symbols = parameters["emissionprob"].T, np.nan_to_num(frames[:, 0]).astype(np.int64)
        below, above = np.zeros((2, *at.shape))
        below[1:], above[:-1] = at[:-1].cumsum(axis=0), at[:0:-1].cumsum(axis=0)[::-1]
        return Tails(*(np.log(table)[symbols, :, None] for table in (below, at, above)))

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        return {"emissionprob": counts.first}

    def reported(self, batch: Parameters) -> list[Reported]:
        return [Reported("probability", batch["emissionprob"], Link.LOGIT, ("state", "symbol"))]

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        # The core refuses an infinite symbol, and says where it is.
        count = self.n_symbols or int(max(row_sum_range(data.frames)[1], 0)) + 1
        if count * n_states > MAX_TABLE_SIZE:
            raise ValueError(
                f"symbols up to {count - 1} need an emission table of more than "
                f"{MAX_TABLE_SIZE:,} entries; number them from 0, as np.unique(X, "
                "return_inverse=True) does"
            )
        return replace(self, n_symbols=count)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        table, prior = batch["emissionprob"], self.priors.get("means_prior")
        return {
            "emissionprob": estimate_distributions(table, counts.first, prior, keeps_zeros=False)
        }

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        assert self.n_symbols
        table = np.empty((n_states, self.n_symbols))
        for row in table:  # Ctrl-C is heard between them
            row.fill(1 / self.n_symbols)
        return {"emissionprob": table}

    def from_labels(
        self,
        frames: Doubles,
        labels: IntArray,
        n_states: int,
        blend: float,
        rng: np.random.Generator,
    ) -> Parameters:
        """Count only the symbols that occur, if the alphabet is longer than the frames."""
        assert self.n_symbols
        is_sparse = self.frames_are_symbols and self.n_symbols > len(frames)
        # Concentrations, unlike probabilities, are not 0 for the other symbols.
        if not is_sparse or self.constraints["emissionprob"] is not Constraint.SIMPLEX:
            return super().from_labels(frames, labels, n_states, blend, rng)
        seen = np.unique(np.nan_to_num(frames)).astype(np.int64)
        codes = np.where(np.isnan(frames), np.nan, seen.searchsorted(frames))
        made = replace(self, n_symbols=len(seen)).from_labels(codes, labels, n_states, blend, rng)
        tables = np.zeros((len(labels), n_states, self.n_symbols))
        for state in range(n_states):
            tables[:, state, seen] = made["emissionprob"][:, state]
        return {"emissionprob": tables}

    def features(self, frames: Doubles) -> Features:
        return of_symbols(frames)


def draw(distributions: Doubles, rows: IntArray, rng: np.random.Generator) -> IntArray:
    """Return one draw from each of ``distributions[rows]``."""
    cumulative = distributions.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    uniforms = rng.random(len(rows))
    draws = np.empty(len(rows), dtype=np.int64)
    for row, where in rows_by_label(rows):
        draws[where] = cumulative[row].searchsorted(uniforms[where], side="right")
    return draws
