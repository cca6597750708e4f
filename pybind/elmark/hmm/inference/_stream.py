"""Filtering and decoding of frames as they arrive."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from elmark._core.arrays import Reals
from elmark._core.sequences import Sequences
from elmark._data.blocks import loaded
from elmark._data.labels import named
from elmark.hmm.inference._prepared import Prepared


class StreamUpdate(NamedTuple):
    """What a stream has learned from some new frames."""

    filtered: Reals
    """P(state at t | frames up to t) for each new frame."""
    states: NDArray[Any]
    """The states newly decided, which continue those decided before."""


class Stream:
    """One sequence in progress, in constant memory. ``model.stream(lag)`` makes one."""

    def __init__(
        self,
        prepared: Prepared,
        read: Callable[..., Sequences],
        labels: NDArray[Any] | None,
        lag: int,
    ) -> None:
        self._prepared, self._read, self._labels = prepared, read, labels
        self._stream = prepared.engine.stream(lag)

    @property
    def log_prob(self) -> float:
        """The log probability of the frames so far."""
        return self._stream.log_prob

    def push(self, X: Any, *, inputs: Any = None) -> StreamUpdate:
        """Take one frame or several, and decide each state that is now `lag` frames old."""
        data = loaded(self._prepared.model.arrange(self._read(X, inputs=inputs)))
        if data.n_sequences != 1:
            raise ValueError(f"a stream takes one sequence, but X has {data.n_sequences}")
        filtered, path = self._stream.push(self._prepared.on(data)[1])
        return StreamUpdate(filtered, named(path, self._labels))

    def finish(self) -> NDArray[Any]:
        """Return the states not yet decided, and be ready for a new sequence."""
        return named(self._stream.finish(), self._labels)
