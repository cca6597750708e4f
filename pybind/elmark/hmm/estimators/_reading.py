"""Reads the arguments of a method as sequences, which stay in their file or in Dask."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import IntArray
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks
from elmark._data.columns import require_columns
from elmark._data.frames import read_frames
from elmark._data.inputs import read_inputs
from elmark._data.labels import encode, read_states
from elmark._data.large_frames import holds_large, large_matrix
from elmark._data.rows import Rows, derived

_FEWEST_LABELLED_FRAMES = 4


class Reader(NamedTuple):
    """What an estimator expects of its data."""

    owner: str
    n_states: int
    n_columns: int | None
    frames_are_symbols: bool
    takes_inputs: bool
    state_labels: NDArray[Any] | None
    feature_names: Any
    input_names: Any
    one_column_advice: str | None = None
    """Why a single column of numbers cannot be what the user means, if it cannot."""

    def read(
        self, X: Any, lengths: Any = None, states: Any = None, inputs: Any = None
    ) -> Sequences:
        """Return the frames with their known states, and all columns of their inputs."""
        if self.one_column_advice and self._is_one_column(X):
            raise ValueError(f"X has one column, but {self.one_column_advice}")
        if type(X) is not np.ndarray and holds_large(X):
            kind: type[Sequences] = Blocks
            frames, sizes = large_matrix(X, "X")
            if sizes is not None and lengths is not None:
                raise ValueError("X is divided into sequences; omit lengths")
            read_frames(np.empty((0, frames.shape[1])), None, self.n_columns)
            sizes = lengths if sizes is None else sizes
        else:
            if type(X) is not np.ndarray and self.feature_names is not None:
                require_columns(X, self.feature_names)
            kind = Sequences
            frames, sizes = read_frames(X, lengths, self.n_columns, symbols=self.frames_are_symbols)
        if lengths is not None:
            _refuse_labels(lengths, len(frames))
        if states is not None:
            states = read_states(states) if kind is Blocks else np.asarray(read_states(states))
            to_indices = partial(encode, labels=self.state_labels, n_states=self.n_states)
            states = derived(to_indices, [states], (), np.int64)
        data = kind(frames, sizes, states)
        if inputs is None and not self.takes_inputs:
            return data
        if kind is Blocks and self.takes_inputs and holds_large(inputs):
            return data.replaced(inputs=_large_inputs(inputs, data.lengths))
        return data.replaced(inputs=self.read_inputs(inputs, data.lengths))

    def _is_one_column(self, X: Any) -> bool:
        first = X[0] if isinstance(X, list | tuple) and X else 0
        shape = getattr(X, "shape", None) or (len(X), *np.shape(first))
        return bool(shape[-1] == 1 or (len(shape) == 1 and shape[0] != self.n_columns))

    def read_inputs(self, inputs: object, lengths: IntArray, name: str = "inputs") -> Any:
        """Return a row for each frame of sequences of these lengths, or None if none is needed."""
        if (inputs is not None) != self.takes_inputs:
            raise ValueError(
                f"this {self.owner} needs {name}, with a row for each frame"
                if inputs is None
                else f"{name} has no effect unless transitions is 'table' or 'logistic'"
            )
        if inputs is None:
            return None
        if self.input_names is not None:
            require_columns(inputs, self.input_names, name)
        return read_inputs(inputs, lengths, name)


def _refuse_labels(lengths: Any, n_frames: int) -> None:
    """Refuse scikit-learn's y, which may happen to sum to the number of frames."""
    has_one_each = np.ndim(lengths) > 0 and len(lengths) == n_frames >= _FEWEST_LABELLED_FRAMES
    if has_one_each and not np.all(np.asarray(lengths) == 1):
        raise ValueError(
            "lengths has a value for each frame, as labels do. It is for the length of each "
            "sequence; pass known states as states="
        )


def _large_inputs(inputs: Any, lengths: IntArray) -> Rows:
    rows, sizes = large_matrix(inputs, "inputs")
    if sizes is not None and len(lengths) > 1 and not np.array_equal(sizes, lengths):
        raise ValueError("inputs is divided into other sequences than X")
    if len(rows) != lengths.sum() or not rows.shape[1]:
        raise ValueError(
            f"inputs must have a row for each of the {lengths.sum()} frames, not shape {rows.shape}"
        )
    return rows
