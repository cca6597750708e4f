"""Runs an `Engine` on one part after another, or as Dask tasks.

Whole sequences take one visit. A long one is visited stretch by stretch, forward and then mostly
backward too, and the core's messages cross the seams, so the result is that of the whole.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.engine import Engine
from elmark._core.errors import rows_numbered
from elmark._core.native import new, pointer
from elmark._core.parameters import DurationKind
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks, Part
from elmark._data.rows import Rows, is_dask
from elmark._data.stored import ahead, read

# Values for each state, in a message that holds the segments under way.
_FIRST_ROOM = 1024


class Portable:
    """An engine that is made again in each process that it travels to."""

    def __init__(self, engine: Engine) -> None:
        self._arguments = copy.deepcopy(engine.arguments)
        self.engine = engine

    def __reduce__(self) -> tuple[Any, ...]:
        return _portable, self._arguments


def _portable(*arguments: Any) -> Portable:
    return Portable(Engine(*arguments))


class Outcome(NamedTuple):
    """What a visit gives: something that merges, a row for each frame, and the two messages."""

    summary: Any
    rows: Any
    next_prediction: Doubles | None
    posterior: Doubles | None


class Visit(NamedTuple):
    part: Part
    is_final: bool
    """Otherwise the visit only carries the message forward."""

    @property
    def spans(self) -> list[slice]:
        """The rows of the frames, the labels and the inputs, which govern the next step too."""
        start, end = self.part[:2]
        return [slice(start, end), slice(start, end), slice(start, end + self.part.goes_on)]


@dataclass(frozen=True)
class Job:
    """What to do with each part."""

    model: Portable
    work: Callable[[Engine, Sequences, Part], tuple[Any, Any]]
    """Returns the summary and the rows of an `Outcome`."""
    lead: Literal["sum", "maximum"] | None
    """The forward pass that must go before `work` on a long sequence, if any."""

    def __call__(
        self, visit: Visit, before: Outcome | None, after: Outcome | None, *arrays: Any
    ) -> Outcome:
        with rows_numbered(visit.part.start):
            data = Sequences(arrays[0], visit.part.lengths, *arrays[1:])
            data.struct.sequences_before = visit.part.sequence
            if visit.part.lengths is not None:
                return Outcome(*self.work(self.model.engine, data, visit.part), None, None)
            entering = before and before.next_prediction, after and after.posterior
            if self._has_segments():
                return self._on_segments(visit, data, entering)
            return self._on_stretch(visit, data, entering, 0)

    def _has_segments(self) -> bool:
        durations = self.model.engine.durations
        return durations is not None and (
            self.lead == "maximum" or durations.kind != DurationKind.STAGES
        )

    def _on_stretch(self, visit: Visit, data: Sequences, entering: Any, room: int) -> Outcome:
        part, engine = visit.part, self.model.engine
        size = room or engine.n_states
        leaving = [np.zeros(size) if due else None for due in (part.goes_on, True)]
        messages = [pointer(m) for pair in zip(entering, leaving, strict=True) for m in pair]
        seams = data.struct.seams = new("elmark_seams *", (*messages, part.frames_before, room))  # noqa: F841
        results = self.work(engine, data, part) if visit.is_final else self._pass(data)
        return Outcome(*results, *leaving)

    def _on_segments(self, visit: Visit, data: Sequences, entering: Any) -> Outcome:
        """Visit a stretch whose messages begin with their size, again if they lack room."""
        room = _FIRST_ROOM * self.model.engine.n_emitters
        room += 0 if entering[0] is None else 2 * len(entering[0])
        while True:
            outcome = self._on_stretch(visit, data, entering, room)
            if outcome.next_prediction is None or outcome.next_prediction[0] <= room:
                messages = (m if m is None else m[: int(m[0])].copy() for m in outcome[2:])
                return Outcome(*outcome[:2], *messages)
            room = int(outcome.next_prediction[0])

    def _pass(self, data: Sequences) -> tuple[None, None]:
        engine = self.model.engine
        if self.lead == "maximum":
            engine.viterbi(data)
        elif engine.score(data) == -np.inf:
            engine.filter(data)  # raises, and names the frame
        return None, None

    def visits(self, groups: Sequence[list[Part]]) -> Iterator[Visit]:
        for parts in groups:
            if self.lead:
                yield from (Visit(part, False) for part in parts[:-1])
            yield from (Visit(part, True) for part in (parts[::-1] if self.lead else parts))


def _chained(
    visits: Iterator[tuple[Visit, Sequence[Any]]],
    call: Callable[..., Any],
    messages_of: Callable[[Any], Any],
) -> Iterator[tuple[Part, Any]]:
    """Yield the outcome of each final visit, handing each visit the messages of its neighbours."""
    forward: dict[int, Any] = {}
    backward: dict[int, Any] = {}
    for visit, arrays in visits:
        part = visit.part
        before = (forward.pop if visit.is_final else forward.get)(part.start, None)
        after = backward.pop(part.end, None) if part.goes_on else None
        outcome = call(visit, before, after, *arrays)
        if part.goes_on and after is None:
            forward[part.end] = messages_of(outcome)
        if part.frames_before and visit.is_final:
            backward = {part.start: messages_of(outcome)}
        if visit.is_final:
            yield part, outcome


def _messages(outcome: Outcome) -> Outcome:
    return outcome._replace(summary=None, rows=None)


def in_turn(
    job: Job, data: Blocks, groups: Sequence[list[Part]], prepare: Callable[..., Sequence[Any]]
) -> Iterator[tuple[Part, Outcome]]:
    """Visit the parts in this process, while another thread reads the next."""

    def load(visit: Visit) -> list[Any]:
        return [read([rows], span)[0] for rows, span in zip(data.arrays, visit.spans, strict=True)]

    with closing(ahead(load, job.visits(groups))) as visits:
        prepared = ((visit, prepare(visit.part, *arrays)) for visit, arrays in visits)
        yield from _chained(prepared, job, _messages)


class Tasks:
    """The same visits, as a graph for Dask."""

    def __init__(self, job: Job, data: Blocks, groups: Sequence[list[Part]]) -> None:
        from elmark._data.dask_graphs import Graph

        graph, visits = Graph(), list(job.visits(groups))
        spans = zip(*(visit.spans for visit in visits), strict=True)
        arrays = zip(*map(graph.blocks, data.arrays, spans), strict=True)
        call = functools.partial(graph.call, graph.constant(job), name="visit")
        pairs = zip(visits, arrays, strict=True)
        outcomes = _chained(pairs, call, functools.partial(graph.call, _messages))
        self._graph, self._outcomes = graph, sorted(outcomes, key=lambda pair: pair[0].start)
        self._chunks = next(filter(is_dask, data.arrays)).chunks[0]

    def _each(self, field: str) -> list[Any]:
        pick = attrgetter(field)
        return [self._graph.call(pick, outcome, name=field) for _, outcome in self._outcomes]

    def total(self, merge: Callable[[Any, Any], Any]) -> Any:
        """Return the merged summaries."""
        return self._graph.compute(self._graph.total(merge, self._each("summary")))

    def lazy_total(self) -> Rows:
        """Return the sum of summaries that are numbers, as a lazy array of no dimensions."""
        return self._graph.number(self._graph.total(np.add, self._each("summary")))

    def rows(self, row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> Rows:
        """Return the rows as a lazy array, in the chunks of the data."""
        bounds = [0, *(part.end for part, _ in self._outcomes)]
        rows = self._graph.array(self._each("rows"), bounds, row_shape, dtype)
        return rows.rechunk({0: self._chunks}, method="tasks")
