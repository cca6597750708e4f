"""Reads observations in the forms that users hold them."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import real_array
from elmark._core.native import check, lib, matrix, new, readable
from elmark._core.tables import is_table
from elmark._data.rows import even_steps, is_large, rows_at_once, summed, unpacked

Frames: TypeAlias = NDArray[Any]

_BLOCK_VALUES = 1 << 18
_HOW_TO_STATE_SEQUENCES = (
    "For several sequences, pass a list of arrays of shape (length, n_features), "
    "or concatenate them and pass lengths."
)


def read_frames(
    X: Any, lengths: object, width: int | None, *, symbols: bool = False
) -> tuple[Frames, object]:
    """Return X as a matrix with one frame per row, and the lengths of its sequences.

    `width` is the number of columns that the model needs, or None if any will do. With `symbols`
    a frame is a scalar by nature, so the rows of a nested list can only be sequences.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == width:
        return real_array(X, "X"), lengths
    X = unpacked(X)
    if isinstance(X, list | tuple) and _are_sequences(X, lengths, width, symbols):
        if lengths is not None:
            raise ValueError("X is a list of sequences; omit lengths")
        return concatenate(X, width, "X")
    array = real_array(X, "X")
    if array.ndim == 3:
        if lengths is not None:
            raise ValueError(f"X of shape {array.shape} is divided into sequences; omit lengths")
        n_sequences, length, columns = array.shape
        lengths = np.full(n_sequences, length)
        array = array.reshape(n_sequences * length, columns)
    return _as_matrix(array, "X", width), lengths


def depth(item: Any) -> int:
    """Return the number of axes, without converting a list."""
    if isinstance(item, list | tuple):
        return 1 + (depth(item[0]) if item else 0)
    return 2 if is_table(item) else np.ndim(item)


def _are_sequences(items: Sequence[Any], lengths: object, width: int | None, symbols: bool) -> bool:
    """Tell a list of sequences from a list of frames."""
    if not items or not depth(items[0]):
        return False
    try:
        sizes = set(map(len, items))
    except TypeError:
        raise ValueError("X mixes single numbers with sequences") from None
    first = next((item for item in items if len(item)), items[0])
    if depth(first) > 1:
        return True
    if len(sizes) > 1:
        if width not in (None, 1):
            index = next(i for i, item in enumerate(items) if len(item) != width)
            raise ValueError(f"X[{index}] has {len(items[index])} values; a frame has {width}")
        return True
    if lengths is not None:
        return False
    are_arrays = not isinstance(first, list | tuple)
    if width is None and are_arrays and len(first) > len(items):
        raise ValueError(
            f"X may be {len(items)} series or {len(items)} frames of {len(first)} features. "
            f"For frames, pass np.stack(X). {_HOW_TO_STATE_SEQUENCES}"
        )
    return width == 1 and len(first) != 1 and (symbols or are_arrays)


def concatenate(sequences: Sequence[Any], width: int | None, name: str) -> tuple[Frames, list[int]]:
    """Return the sequences as one matrix, and their lengths."""
    parts, lengths = [], [0] * len(sequences)
    for index, sequence in enumerate(sequences):
        if len(sequence):
            item = f"{name}[{index}]"
            parts.append(_as_matrix(real_array(sequence, item), item, width))
            lengths[index], width = parts[-1].shape
    return np.concatenate(parts) if parts else np.empty((0, width or 1)), lengths


def _as_matrix(array: NDArray[Any], name: str, width: int | None) -> Frames:
    if array.ndim > 2:
        raise ValueError(f"{name} must have shape (n_samples, n_features), not {array.shape}")
    if array.ndim < 2:
        if width in (None, 1) or array.size in (0, width):
            return array.reshape(-1, width or 1)
        raise ValueError(
            f"{name} has {array.size} values, but a frame has {width} features; "
            f"pass an array of shape (n_samples, {width})"
        )
    if width is not None and array.shape[1] != width:
        raise ValueError(
            f"{name} has {array.shape[1]} columns, but the model takes {width}: each row is one "
            f"frame. {_HOW_TO_STATE_SEQUENCES}"
        )
    if not array.shape[1]:
        raise ValueError(f"{name} has no columns")
    return array


def blocks(frames: Frames) -> Iterator[tuple[int, Frames]]:
    """Yield (first row, rows) in pieces that keep NumPy's temporaries small."""
    step = max(1, _BLOCK_VALUES // frames.shape[1])
    for some in even_steps(len(frames), -(-rows_at_once(frames) // step) * step):
        rows = np.asarray(frames[some])
        for start in range(0, len(rows), step):
            yield some.start + start, rows[start : start + step]


def count_observed(frames: Frames) -> int:
    """Return the number of frames that are not wholly missing."""
    if is_large(frames):
        return int(summed(count_observed, operator.add, [frames]))
    return sum(int((block == block).any(axis=1).sum()) for _, block in blocks(frames))


def row_sum_range(frames: Frames) -> tuple[float, float]:
    """Return the lowest and the highest of the rows' finite sums; inf and -inf if there is none."""
    if is_large(frames):
        return summed(row_sum_range, lambda a, b: (min(a[0], b[0]), max(a[1], b[1])), [frames])
    frames, ends = readable(frames), new("double[2]")
    check(lib.elmark_row_sum_range([matrix(frames)], ends, ends + 1))
    return ends[0], ends[1]


def label_order(labels: NDArray[np.integer[Any]], n_labels: int) -> NDArray[np.intp]:
    """Return the stable order of labels. NumPy sorts 16-bit keys in linear time."""
    return np.argsort(labels.astype(np.min_scalar_type(n_labels)), kind="stable")


def rows_by_label(labels: NDArray[np.integer[Any]]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield each label that occurs, with the rows that have it."""
    ends = np.bincount(labels).cumsum()
    for label, rows in enumerate(np.split(label_order(labels, len(ends)), ends[:-1])):
        if len(rows):
            yield label, rows
