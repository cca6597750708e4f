"""States that emit one symbol."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.engine import Emissions, Family
from elmark._data.frames import Frames, row_sum_range
from elmark.hmm import _settings
from elmark.hmm._distributions import MAX_TABLE_SIZE, draw, shrunk_frequencies
from elmark.hmm._table import ProbabilityTableHMM
from elmark.hmm._views import Approach, by_company, filled

_REACHES = (6, 1, 24)


class CategoricalHMM(ProbabilityTableHMM):
    """A hidden Markov model whose frames are symbols from 0 to n_features - 1.

    `BaseHMM` describes the other parameters. The letter of `emissionprob_` is "e".

    Parameters
    ----------
    emissionprob_prior : float or array
        The concentration of a Dirichlet prior. 2 adds one to every count.
    n_features : int, optional
        The number of symbols. By default `fit` goes by the largest that it sees.

    Attributes
    ----------
    emissionprob_ : (n_components, n_features) array
    """

    emissionprob_prior: Any

    _FAMILY = Family.CATEGORICAL
    _FRAMES_ARE_SYMBOLS = True
    _FRAMES_PER_CLUE = 4
    _APPROACHES = (
        Approach(0, None),
        Approach(1, broad=True),
        Approach(0, 15),
        Approach(0, broad=True),
        Approach(0, 3, shaped=True),
        Approach(2, 121),
        Approach(2, 31),
    )

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        transitions: str = "fixed",
        n_init: int = 1,
        training: str = "baum-welch",
        n_stages: int | Sequence[int] | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, with `n_features` as it was given."""
        return dict(super().get_params(deep), n_features=self._n_features)

    def _survey(self, frames: Frames) -> None:
        if not self._starts_afresh():
            return
        if self._n_features is not None:
            self._n_symbols = _settings.at_least(self._n_features, "n_features", 1)
        else:
            # The core refuses an infinite symbol, and says where it is.
            self._n_symbols = int(max(row_sum_range(frames)[1], 0)) + 1
        if self._n_symbols * self.n_components > MAX_TABLE_SIZE:
            raise ValueError(
                f"symbols up to {self._n_symbols - 1} need an emission table of more than "
                f"{MAX_TABLE_SIZE:,} entries; number them from 0, as np.unique(X, "
                "return_inverse=True) does"
            )

    def _neutral_emissions(self, frames: Frames) -> Emissions:
        return Emissions(self._FAMILY, np.full((1, self._n_symbols), 1 / self._n_symbols))

    def _views(self, frames: Doubles) -> Iterator[Doubles]:
        return by_company(filled(frames)[:, 0].astype(np.int64), self.n_components, _REACHES)

    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        cells = states * self._n_symbols + frames[:, 0]
        cells = cells[~np.isnan(cells)].astype(np.int64)
        counts = np.bincount(cells, minlength=self.n_components * self._n_symbols)
        table = counts.reshape(self.n_components, -1).astype(np.float64)
        return {"e": shrunk_frequencies(table, broad=broad, rng=rng)}

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        if _settings.is_default(prior := self.emissionprob_prior, 1):
            return {}
        return {"means_prior": _settings.prior(prior, "emissionprob_prior", self._table().shape)}

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        return draw(self._table(), states, rng)[:, None]

    def _emission_moments(self) -> tuple[Doubles, Doubles]:
        table = self._table()
        return table, table * (1 - table)
