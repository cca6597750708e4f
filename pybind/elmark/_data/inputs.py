"""Reads the inputs that go with the frames, in the forms that users hold them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray, error_at, real_array
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames, blocks, concatenate, depth
from elmark._data.rows import unpacked

_MEDIAN_SAMPLE = 4096


def read_inputs(inputs: Any, lengths: IntArray, name: str = "inputs") -> Frames:
    """Return a matrix with a row for each frame of sequences that have these lengths."""
    n_frames = int(np.add.reduce(lengths))
    inputs = unpacked(inputs)
    if isinstance(inputs, list | tuple) and _are_divided(inputs, n_frames):
        rows, sizes = concatenate(inputs, None, name)
        if len(lengths) > 1 and sizes != lengths.tolist():
            raise ValueError(_mismatch(sizes, lengths.tolist(), name))
    else:
        rows = real_array(inputs, name)
        if rows.ndim > 1 and len(rows) == len(lengths) and (lengths == rows.shape[1]).all():
            rows = rows.reshape(n_frames, *rows.shape[2:])
        if rows.ndim < 2:
            rows = rows.reshape(1, -1) if n_frames == 1 else rows.reshape(-1, 1)
    if rows.ndim != 2 or len(rows) != n_frames or not rows.shape[1]:
        raise ValueError(
            f"{name} must have a row for each of the {n_frames} frames, not shape {rows.shape}"
        )
    return rows


def _are_divided(items: Any, n_frames: int) -> bool:
    """Tell a list of sequences from a list of rows."""
    if not items or not depth(items[0]):
        return False
    return depth(items[0]) > 1 or len(items) != n_frames or len(set(map(np.size, items))) > 1


def _mismatch(sizes: list[int], lengths: list[int], name: str) -> str:
    if len(sizes) != len(lengths):
        return (
            f"{name} has {len(sizes)} items, for {len(lengths)} sequences of {sum(lengths)} frames"
        )
    index = int(np.flatnonzero(np.not_equal(sizes, lengths))[0])
    return f"{name}[{index}] has {sizes[index]} rows, but its sequence has {lengths[index]} frames"


def require_width(inputs: Frames, width: int, name: str = "inputs") -> None:
    """Refuse inputs with another number of columns than the model takes."""
    if inputs.shape[1] != width:
        raise ValueError(f"{name} has {inputs.shape[1]} columns, but the model takes {width}")


def require_valid(values: Frames, is_valid: NDArray[np.bool_], name: str, rule: str) -> None:
    """Name the first value that breaks a rule."""
    if not is_valid.all():
        index = np.unravel_index(is_valid.argmin(), values.shape)
        raise error_at(name, index, f"is {values[index]}, but {rule}")


def governing(data: Sequences) -> Iterator[Doubles]:
    """Yield, in blocks, the inputs that govern a step: all but the first of each sequence."""
    assert data.inputs is not None
    firsts = np.zeros(1, np.int64) if data.offsets is None else data.offsets
    for start, block in blocks(data.inputs):
        low, high = firsts.searchsorted([start, start + len(block)])
        if len(rows := np.delete(block, firsts[low:high] - start, axis=0)):
            yield rows.astype(np.float64)


def median_sample(inputs: Frames) -> Doubles:
    """Return a copy of the rows that `typical` goes by."""
    return np.asarray(inputs[:: max(1, len(inputs) // _MEDIAN_SAMPLE)]).astype(np.float64)


def typical(inputs: Frames) -> Doubles:
    """Return about the median of the finite values in each column, or 0."""
    if not len(inputs):
        return np.zeros(inputs.shape[1])
    sample = median_sample(inputs).T.copy()
    is_finite = np.isfinite(sample)
    if is_finite.all():
        sample.sort()
        return np.asarray(
            sample[:, (sample.shape[1] - 1) // 2] / 2 + sample[:, sample.shape[1] // 2] / 2
        )
    columns = (values[keep, None] for values, keep in zip(sample, is_finite, strict=True))
    return np.concatenate([typical(column) for column in columns])


def spread_about(origin: Doubles, inputs: Frames) -> Doubles:
    """Return about the mean distance of each column from its origin, or 1 if there is none."""
    distances = np.abs(median_sample(inputs) - origin)
    spread = distances.sum(axis=0, where=np.isfinite(distances)) / max(len(distances), 1)
    return np.where(spread > 0, spread, 1.0)
