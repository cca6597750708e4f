"""The methods of `Engine`, for `Blocks`."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.engine import Engine
from elmark._core.errors import rows_numbered
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks, Part, loaded
from elmark._data.rows import Rows, is_dask
from elmark.hmm.inference._visits import Job, Outcome, Portable, Tasks, in_turn

Work = Callable[[Engine, Sequences, Part], tuple[Any, Any]]
Lead = Literal["sum", "maximum"] | None

_PATH = np.dtype(np.int64)


class BlockEngine:
    """Holds a few parts in memory at a time. On Dask arrays, what has a row per frame is lazy.

    Parameters
    ----------
    engine : Engine
    evidence : callable, optional
        Turns the `Sequences` of a part into what the engine takes. As that is the user's code, it
        runs in this process.
    may_cut : bool
        Whether `evidence` may be given a stretch of a sequence.
    """

    def __init__(
        self,
        engine: Engine,
        evidence: Callable[[Sequences], Sequences] | None = None,
        may_cut: bool = True,
    ) -> None:
        self._model, self._evidence, self._may_cut = Portable(engine), evidence, may_cut
        self.dtype, self.n_emitters = engine.dtype, engine.n_emitters

    def _is_remote(self, data: Blocks) -> bool:
        return self._evidence is None and len(data) > 0 and any(map(is_dask, data.arrays))

    def _plan(
        self, data: Blocks, work: Work, lead: Lead, row_bytes: int
    ) -> tuple[Job, Blocks, list[list[Part]]]:
        row_bytes += 8 * self.n_emitters * (self._evidence is not None)
        return Job(self._model, work, lead), data, data.parts(row_bytes, may_cut=self._may_cut)

    def _prepared(self, part: Part, frames: Any, *others: Any) -> tuple[Any, ...]:
        if self._evidence is not None:
            with rows_numbered(part.start):
                frames = self._evidence(Sequences(frames, part.lengths)).frames
        return frames, *others

    def _in_turn(self, *plan: Any) -> Iterator[tuple[Part, Outcome]]:
        return in_turn(*self._plan(*plan), self._prepared)

    def _total(
        self, data: Blocks, work: Work, lead: Lead, merge: Callable[[Any, Any], Any], total: Any
    ) -> Any:
        if self._is_remote(data):
            return Tasks(*self._plan(data, work, lead, 0)).total(merge)
        for _, outcome in self._in_turn(data, work, lead, 0):
            total = merge(total, outcome.summary)
        return total

    def _rows(
        self, data: Blocks, work: Work, lead: Lead, row_shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> tuple[Any, Rows]:
        plan = data, work, lead, math.prod(row_shape) * dtype.itemsize
        if self._is_remote(data):
            tasks = Tasks(*self._plan(*plan))
            return tasks.lazy_total(), tasks.rows(row_shape, dtype)
        log_prob, rows = 0.0, np.empty((len(data), *row_shape), dtype)
        for part, outcome in self._in_turn(*plan):
            log_prob += outcome.summary
            rows[part.start : part.end] = outcome.rows
        return log_prob, rows

    def score(self, data: Blocks) -> float:
        return float(self._total(data, _score, None, operator.add, 0.0))

    def score_of_path(self, data: Blocks) -> Any:
        """Return `score`, as lazily as the path in the labels is."""
        if self._is_remote(data):
            return Tasks(*self._plan(data, _score, None, 0)).lazy_total()
        return self.score(data)

    def score_sequences(self, data: Blocks) -> Doubles:
        scores = np.zeros(data.n_sequences)
        for first, some in self._total(data, _score_each, None, operator.add, []):
            scores[first : first + len(some)] += some
        return scores

    def viterbi(self, data: Blocks) -> tuple[Any, Rows]:
        return self._rows(data, partial(_plain, Engine.viterbi), "maximum", (), _PATH)

    def map_path(self, data: Blocks) -> tuple[Any, Rows]:
        return self._rows(data, partial(_plain, Engine.map_path), "sum", (), _PATH)

    def sample_path(self, data: Blocks, seed: int) -> tuple[Any, Rows]:
        return self._rows(data, partial(_sample, seed), "sum", (), _PATH)

    def posteriors(self, data: Blocks) -> tuple[Any, Rows]:
        work = partial(_plain, Engine.posteriors)
        return self._rows(data, work, "sum", (self.n_emitters,), self.dtype)

    def filter(self, data: Blocks) -> tuple[Any, Rows]:
        work = partial(_plain, Engine.filter)
        return self._rows(data, work, None, (self.n_emitters,), self.dtype)

    def gradient(self, data: Blocks) -> tuple[Any, Rows]:
        work = partial(_plain, Engine.gradient)
        return self._rows(data, work, "sum", data.frames.shape[1:], self.dtype)

    def expected_counts(self, data: Blocks, **wanted: Any) -> Counts:
        return cast(
            Counts, self._total(data, partial(_count, **wanted), "sum", Counts.plus, Counts())
        )

    def each_part(
        self, data: Blocks, work: Callable[[Engine, Sequences, Part], Any]
    ) -> Iterator[tuple[Part, Any, Any]]:
        """Yield each part, its frames in memory, and what `work` makes of it in this process."""
        latest: list[Any] = []

        def prepared(part: Part, frames: Any, *others: Any) -> tuple[Any, ...]:
            latest[:] = [frames]
            return self._prepared(part, frames, *others)

        plan = self._plan(data, lambda *args: (work(*args), None), "sum", 8 * self.n_emitters)
        for part, outcome in in_turn(*plan, prepared):
            yield part, latest[0], outcome.summary

    # These keep a lattice of all frames anyway.

    def _whole(self, data: Blocks) -> Sequences:
        return loaded(data) if self._evidence is None else self._evidence(loaded(data))

    def best_paths(self, data: Blocks, k: int) -> Any:
        return self._model.engine.best_paths(self._whole(data), k)

    def forward(self, data: Blocks) -> Any:
        return self._model.engine.forward(self._whole(data))


def _plain(method: Callable[..., Any], engine: Engine, data: Sequences, _: Part) -> Any:
    return method(engine, data)


def _score(engine: Engine, data: Sequences, _: Part) -> tuple[float, None]:
    return engine.score(data), None


def _score_each(engine: Engine, data: Sequences, part: Part) -> tuple[Any, None]:
    return [(part.sequence, engine.score_sequences(data))], None


def _sample(seed: int, engine: Engine, data: Sequences, part: Part) -> tuple[float, Any]:
    # The core numbers its random draws from the start of the sequences that it is given.
    own = np.random.SeedSequence([seed, part.sequence]).generate_state(1, np.uint64)
    return engine.sample_path(data, int(own[0]))


def _count(engine: Engine, data: Sequences, _: Part, **wanted: bool) -> tuple[Counts, None]:
    return engine.expected_counts(data, **wanted), None
