"""States that emit the counts of several symbols."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray, real_array
from elmark._core.engine import Emissions, Family
from elmark._data.frames import Frames, blocks, row_sum_range
from elmark.hmm import _settings
from elmark.hmm._cluster import group_moments
from elmark.hmm._distributions import shrunk_frequencies
from elmark.hmm._table import ProbabilityTableHMM
from elmark.hmm._views import centred


class MultinomialHMM(ProbabilityTableHMM):
    """A hidden Markov model whose frames count how often each symbol came up in some trials.

    `BaseHMM` describes the other parameters. The letter of `emissionprob_` is "e".

    Parameters
    ----------
    n_trials : int or (n_samples,) array, optional
        The sum of each frame, which `fit` checks and `sample` needs. By default the sums may vary.

    Attributes
    ----------
    emissionprob_ : (n_components, n_features) array
    """

    n_trials: Any

    _FAMILY = Family.MULTINOMIAL
    _common_sum: float | None = None

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        transitions: str = "fixed",
        n_init: int = 1,
        training: str = "baum-welch",
        n_stages: int | Sequence[int] | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    def _survey(self, frames: Frames) -> None:
        """Check the sums against `n_trials`, or else note whether they are all the same."""
        lowest, highest = row_sum_range(frames)
        common = highest if lowest == highest else None
        self._common_sum = common if self.n_trials is None else None
        if self.n_trials is None:
            return
        stated = real_array(self.n_trials, "n_trials")
        if stated.shape not in ((), (len(frames),)):
            raise ValueError(
                f"n_trials must be one number, or one for each of {len(frames)} frames"
            )
        if stated.ndim or stated.item() != common:
            _require_sums(frames, np.broadcast_to(stated, len(frames)))

    def _trials(self) -> int | None:
        """Return the number of trials in a new frame, if there is one such number."""
        known = self._common_sum if self.n_trials is None else self.n_trials
        values = np.unique([] if known is None else known)
        return int(values[0]) if len(values) == 1 else None

    def _neutral_emissions(self, frames: Frames) -> Emissions:
        return Emissions(self._FAMILY, np.full((1, frames.shape[1]), 1 / frames.shape[1]))

    def _views(self, frames: Doubles) -> Iterator[Doubles]:
        yield centred(np.sqrt(frames / np.maximum(frames.sum(axis=1, keepdims=True), 1)))

    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        counts = group_moments(frames, states, self.n_components).sums
        return {"e": shrunk_frequencies(counts, broad=broad, rng=rng)}

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        if (n_trials := self._trials()) is None:
            raise ValueError(f"to sample, set n_trials to one number, not {self.n_trials!r}")
        table = self._table()
        return rng.multinomial(n_trials, (table / table.sum(axis=1, keepdims=True))[states])

    def _emission_moments(self) -> tuple[Doubles, Doubles] | None:
        n_trials, table = self._trials(), self._table()
        return None if n_trials is None else (n_trials * table, n_trials * table * (1 - table))


def _require_sums(frames: Frames, wanted: Frames) -> None:
    for start, block in blocks(frames):
        sums = np.einsum("td->t", block, dtype=np.float64)
        if (differs := abs(sums - wanted[start : start + len(block)]) > 0).any():
            row = differs.argmax()
            raise ValueError(
                f"X[{start + row}] sums to {sums[row]:g}, but n_trials is {wanted[start + row]:g}"
            )
