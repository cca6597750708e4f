"""The base of the families whose likelihoods and statistics are computed in C."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from elmark._core.arrays import Doubles, IntArray, Reals, doubles
from elmark._core.engine import Emissions, Engine
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames, read_frames
from elmark.hmm import _settings, _start
from elmark.hmm._base import BaseHMM, log
from elmark.hmm._em import MERIT_MARGIN
from elmark.hmm._model import CHAIN
from elmark.hmm._transitions import Statistics
from elmark.hmm._views import Approach


class BuiltinHMM(BaseHMM, ABC):
    """A family is its parameters, a guess at them, their priors and a sampler."""

    _KEY: ClassVar[str]
    """The letter of the parameter that tells states apart. Its last axis counts features."""
    _KEY_AXES: ClassVar[int] = 2
    _FRAMES_PER_CLUE: ClassVar[int] = 1
    """About how many frames it takes to say as much of the state as a real number does."""
    _APPROACHES: ClassVar[tuple[Approach, ...]] = (
        Approach(0, 3, shaped=True),
        Approach(0, shaped=True),
        Approach(0, 7, shaped=True),
        Approach(0, broad=True),
        Approach(1, 7),
        Approach(0, 31),
        Approach(1, 2),
    )
    """The guesses that a start tries, the most promising first."""
    _n_features: int | None = None

    @property
    def n_features(self) -> Any:
        """The number of features, or of symbols."""
        shape = np.asarray(getattr(self, self._PARAMETERS[self._KEY], None)).shape
        return shape[-1] if len(shape) >= self._KEY_AXES else self._n_features

    @n_features.setter
    def n_features(self, count: int | None) -> None:
        self._n_features = count

    @abstractmethod
    def _emissions(self) -> Emissions:
        """Return the emission parameters as the core takes them."""

    @abstractmethod
    def _neutral_emissions(self, frames: Frames) -> Emissions:
        """Return one state that accepts every valid frame, or refuse the data as a whole."""

    @abstractmethod
    def _views(self, frames: Doubles) -> Iterator[Doubles]:
        """Yield sets of features in which the frames of one state may lie close together."""

    @abstractmethod
    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        """Return parameters, by letter, that fit `states` closely or else with room to move."""

    @abstractmethod
    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        """Return one frame for each of `states`."""

    def _n_clusters(self) -> int:
        """Return the number of distinct things that emit frames."""
        return self.n_components

    def _sketch(
        self, frames: Doubles, rng: np.random.Generator
    ) -> "tuple[BuiltinHMM, Frames] | None":
        """Return a model with the same states that is cheaper to search, and its frames."""
        return None

    def _has_correlations(self) -> bool:
        """Tell whether the features of a frame may depend on each other within a cluster."""
        return False

    def _size(self) -> int:
        """Return the number of values in the parameters of the emissions."""
        size = 0
        for code, name in self._PARAMETERS.items():
            if code not in CHAIN:
                size += np.asarray(getattr(self, name)).size
        return size

    def _default_tol(self, n_frames: int) -> float:
        """Each parameter gains half a nat by fitting noise, beside which this is nothing."""
        size = self._size() + self.n_components**2
        return max(super()._default_tol(n_frames), 1e-7 * size * min(size, 100))

    def _merit_margin(self) -> float:
        """Return how many nats better one start must be than another to be preferred."""
        return MERIT_MARGIN

    def _twin(self) -> Self:
        """Return a shallow copy."""
        return self._with(self.__dict__.items())

    def _assign(self, parameters: dict[str, Doubles]) -> None:
        for code, value in parameters.items():
            setattr(self, self._PARAMETERS[code], value)

    def _starts_afresh(self) -> bool:
        return self._is_due(self._KEY, self._PARAMETERS[self._KEY])

    def _init(self, X: Frames, lengths: object = None) -> None:
        self._start(Sequences(X), search=False)

    def _start(self, data: Sequences, *, search: bool = True) -> None:
        self._survey(data.frames)
        if search and self._overrides("_init"):
            super()._start(data)
            return
        due = [code for code, name in self._PARAMETERS.items() if self._needs_init(code, name)]
        if not due:
            return
        if CHAIN.keys() >= set(due):
            self._start_chain(due)
        else:
            # The search runs EM on copies of the model, which a user's hooks may not expect.
            with np.errstate(under="ignore"):
                _start.initialise(self, data, due, search=search and not self._has_own_step())
            if data.labels is None and (n_free := self._n_parameters()) > data.frames.size:
                message = "%d values are too few for %d free parameters; expect a degenerate fit"
                log.warning(message, data.frames.size, n_free)

    def _accumulate_sufficient_statistics(
        self,
        stats: Statistics,
        X: Frames,
        lattice: Reals | None,
        posteriors: Reals,
        fwdlattice: None,
        bwdlattice: None,
    ) -> None:
        if posteriors.base is not stats["counts"].posteriors:
            raise TypeError("a built-in family cannot use altered posteriors: derive from BaseHMM")

    def _compute_log_likelihood(self, X: Frames) -> Reals:
        if self._overrides("_compute_likelihood"):
            return super()._compute_log_likelihood(X)
        return self._built_in_log_likelihood(X)

    def _compute_likelihood(self, X: Frames) -> Reals:
        return np.exp(self._built_in_log_likelihood(X))

    def _built_in_log_likelihood(self, X: Frames) -> Reals:
        emissions, n = self._emissions(), self.n_components
        engine = Engine(np.full(n, 1 / n), scipy.sparse.eye_array(n), emissions)
        width = 1 if self._FRAMES_ARE_SYMBOLS else doubles(emissions.means, "means").shape[-1]
        frames = read_frames(X, None, width, symbols=self._FRAMES_ARE_SYMBOLS)[0]
        return engine.log_likelihoods(Sequences(frames))

    def _generate_sample_from_state(self, state: int, random_state: np.random.RandomState) -> Any:
        return self._sample_frames(np.array([state]), _settings.generator(random_state))[0]
