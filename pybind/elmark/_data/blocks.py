"""Sequences that are not in memory, and their division into parts that fit."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import IntArray
from elmark._core.sequences import Sequences, offsets_of
from elmark._data.rows import Rows, block_bounds
from elmark._data.stored import block_rows


class Part(NamedTuple):
    """The rows from `start` to `end`: whole sequences, or a stretch of a long one."""

    start: int
    end: int
    sequence: int
    """The number of the first."""
    lengths: IntArray | None
    """Of the whole sequences; None for a stretch."""
    frames_before: int = 0
    goes_on: bool = False


class Blocks(Sequences):
    """`Sequences` whose arrays are `Rows`. The core never sees them: a `BlockEngine` takes them."""

    def __init__(
        self, frames: Rows, lengths: object = None, labels: Rows = None, inputs: Rows = None
    ) -> None:
        self.frames, self.labels, self.inputs = frames, labels, inputs
        if lengths is not None:
            self.offsets = offsets_of(lengths, len(frames))
            self.n_sequences = len(self.offsets) - 1
        if labels is not None and len(labels) != len(frames):
            raise ValueError(f"there are {len(labels)} states for {len(frames)} frames")

    @property
    def arrays(self) -> tuple[Rows, Rows, Rows]:
        return self.frames, self.labels, self.inputs

    def parts(self, result_bytes: int, *, may_cut: bool) -> list[list[Part]]:
        """Return groups of parts: each is one part of whole sequences, or the stretches of one.

        Blocks keep the sequences that lie within them. One that crosses a border is a part of its
        own, so that only its rows move, unless it is too long even for that.
        """
        offsets = np.array([0, len(self)]) if self.offsets is None else self.offsets
        bounds = np.array(block_bounds(self.arrays, result_bytes))
        longest = max(block_rows(self.arrays, result_bytes), np.diff(bounds).max(initial=0))
        below = offsets.searchsorted(bounds, "right") - 1
        edges = np.unique([offsets.searchsorted(bounds), below]).tolist()
        groups = []
        for first, last in itertools.pairwise(edges):
            start, end = int(offsets[first]), int(offsets[last])
            if may_cut and end - start > longest:
                inner = bounds[bounds.searchsorted(start, "right") : bounds.searchsorted(end)]
                groups.append(list(_stretches(first, [start, *inner.tolist(), end])))
            elif end > start:
                groups.append([Part(start, end, first, np.diff(offsets[first : last + 1]))])
        return groups


def _stretches(sequence: int, bounds: list[int]) -> Iterator[Part]:
    for start, end in itertools.pairwise(bounds):
        yield Part(start, end, sequence, None, start - bounds[0], end < bounds[-1])


def loaded(data: Sequences) -> Sequences:
    """Return the data in memory."""
    if not isinstance(data, Blocks):
        return data
    arrays: list[Any] = [None if rows is None else np.asarray(rows) for rows in data.arrays]
    return Sequences(arrays[0], None if data.offsets is None else data.lengths, *arrays[1:])
