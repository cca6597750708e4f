"""States that emit one symbol."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from elmark._engine import Doubles, Emissions, Family, Path
from elmark.hmm import _settings
from elmark.hmm._data import Frames, centred, row_sum_range
from elmark.hmm._distributions import MAX_TABLE_SIZE, draw, shrunk_frequencies
from elmark.hmm._kmeans import sums_by_label
from elmark.hmm._table import ProbabilityTableHMM

_VIEW_FEATURES = 16
_RARE_COUNT = 10  # the neighbours of a symbol that is seen less often say little of it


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

    def _views(self, frames: Doubles, rng: np.random.Generator) -> list[Doubles]:
        """Give each symbol a point: at random, or by the company that it keeps."""
        present, symbols, sizes = np.unique(frames[:, 0], return_inverse=True, return_counts=True)
        points = centred(rng.standard_normal((len(present), _VIEW_FEATURES))[symbols])
        neighbours = np.hstack([np.roll(points, 1, axis=0), np.roll(points, -1, axis=0)])
        company = sums_by_label(neighbours, symbols, len(present)) / (sizes[:, None] + _RARE_COUNT)
        return [points, company[symbols]]

    def _guess_emissions(
        self, frames: Doubles, states: Path, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        seen = ~np.isnan(frames[:, 0])
        counts = np.zeros((self.n_components, self._n_symbols))
        np.add.at(counts, (states[seen], frames[seen, 0].astype(np.int64)), 1)
        return {"e": shrunk_frequencies(counts, broad=broad, rng=rng)}

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        if _settings.is_default(prior := self.emissionprob_prior, 1):
            return {}
        return {"means_prior": _settings.prior(prior, "emissionprob_prior", self._table().shape)}

    def _sample_frames(self, states: Path, rng: np.random.Generator) -> Frames:
        return draw(self._table(), states, rng)[:, None]

    def _emission_moments(self) -> tuple[Doubles, Doubles]:
        table = self._table()
        return table, table * (1 - table)
