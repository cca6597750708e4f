"""Ragged batches of sequences, as the C core takes them."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import real_array
from elmark._core.native import check, integer_pointer, lib, maker, matrix, readable

_INT64 = np.dtype(np.int64)
_new_sequences = maker("elmark_sequences *")


def whole_numbers(values: object, name: str) -> NDArray[np.int64]:
    """Return `values` as a vector of int64, or say which of them is not a whole number."""
    array = real_array(values, name)
    if array.dtype == _INT64 and array.ndim == 1 and array.flags.carray:
        return array
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind == "f" or array.dtype == np.uint64:
        whole = (np.abs(array) < 2.0**63) & (array == np.floor(array))
        if not whole.all():
            index = whole.argmin()
            raise ValueError(f"{name}[{index}] is {array[index]}; it must be a whole number")
    whole_array = np.ascontiguousarray(array, np.int64)
    return whole_array if whole_array.flags.aligned else whole_array.copy()


def offsets_of(lengths: object, n_frames: int) -> NDArray[np.int64]:
    """Return where each sequence starts, and `n_frames` last."""
    sizes = whole_numbers(lengths, "lengths")
    offsets = np.empty(len(sizes) + 1, _INT64)
    check(
        lib.elmark_offsets(integer_pointer(sizes), len(sizes), n_frames, integer_pointer(offsets))
    )
    return offsets


def input_rows(inputs: object) -> NDArray[Any]:
    """Return inputs as a `readable` array with one row per frame."""
    array = real_array(inputs, "inputs")
    if array.ndim not in (1, 2):
        raise ValueError(f"inputs must have one or two dimensions, not shape {array.shape}")
    return readable(array[:, None] if array.ndim == 1 else array)


class Sequences:
    """Frames, their division into sequences and any known states, checked for shape.

    Parameters
    ----------
    frames : (T, D) array of a real dtype
        Read in place, whatever its strides. C checks the values as it reads them.
    lengths : sequence of int, optional
    labels : (T,) array of int, optional
        Known emitters; -1 is unknown. Only paths that agree with them count.
    inputs : (T,) or (T, K) array, optional
        Row t governs the step from frame t - 1 to frame t.
    """

    n_sequences = 1
    offsets: NDArray[np.int64] | None = None
    labels: NDArray[np.int64] | None = None
    inputs: NDArray[Any] | None = None

    def __init__(
        self,
        frames: NDArray[Any],
        lengths: object = None,
        labels: object = None,
        inputs: object = None,
    ) -> None:
        self.frames = frames = readable(frames)
        struct = self.struct = _new_sequences((matrix(frames),))
        if lengths is not None:
            self.offsets = offsets_of(lengths, len(frames))
            struct.n_sequences = self.n_sequences = self.offsets.size - 1
            struct.offsets = integer_pointer(self.offsets)
        if labels is not None:
            self.labels = whole_numbers(labels, "states")
            if len(self.labels) != len(frames):
                raise ValueError(f"there are {len(self.labels)} states for {len(frames)} frames")
            struct.labels = integer_pointer(self.labels)
        if inputs is not None:
            self.inputs = input_rows(inputs)
            struct.inputs = matrix(self.inputs)

    def __len__(self) -> int:
        return len(self.frames)

    def replaced(self, **arrays: Any) -> Self:
        """Return the same sequences with other `frames`, `labels` or `inputs`."""
        kept: dict[str, Any] = {"frames": self.frames, "labels": self.labels, "inputs": self.inputs}
        return type(self)(lengths=None if self.offsets is None else self.lengths, **kept | arrays)

    def sequence(self, rows: slice) -> "Sequences":
        """Return the sequence that has these rows, under its number in messages."""
        arrays = (None if array is None else array[rows] for array in (self.labels, self.inputs))
        one = Sequences(self.frames[rows], None, *arrays)
        index = np.searchsorted(np.asarray(self.offsets), rows.start, "right") - 1
        one.struct.sequences_before = self.struct.sequences_before + index
        return one

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of frames in each sequence."""
        offsets = self.offsets
        return np.array([len(self)]) if offsets is None else offsets[1:] - offsets[:-1]
