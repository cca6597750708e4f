"""Filtering and decoding of frames as they arrive."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from elmark._core.arrays import Reals
from elmark._data.blocks import loaded
from elmark._data.labels import named
from elmark.hmm._model import LOG_LIKELIHOODS, Model


class StreamUpdate(NamedTuple):
    """What a stream has learned from some new frames."""

    filtered: Reals
    """P(state at t | frames up to t) for each new frame."""
    states: NDArray[Any]
    """The states newly decided, which continue those decided before."""


class Stream:
    """One sequence in progress, in constant memory. ``model.stream(lag)`` makes one."""

    def __init__(self, model: Model, lag: int) -> None:
        emissions = model._checked_emissions()
        self._model = model
        self._width = model._width(emissions)
        self._labels = model.state_labels_
        self._in_python = emissions is LOG_LIKELIHOODS or model._has_own_likelihood()
        self._stream = model._engine(LOG_LIKELIHOODS if self._in_python else emissions).stream(lag)

    @property
    def log_prob(self) -> float:
        """The log probability of the frames so far."""
        return self._stream.log_prob

    def push(self, X: Any, *, inputs: Any = None) -> StreamUpdate:
        """Take one frame or several, and decide each state that is now `lag` frames old."""
        data = loaded(self._model._read(X, None, None, inputs, self._width))
        if data.n_sequences != 1:
            raise ValueError(f"a stream takes one sequence, but X has {data.n_sequences}")
        if self._in_python:
            data = self._model._log_likelihoods(data)
        filtered, path = self._stream.push(data)
        return StreamUpdate(filtered, named(path, self._labels))

    def finish(self) -> NDArray[Any]:
        """Return the states not yet decided, and be ready for a new sequence."""
        return named(self._stream.finish(), self._labels)
