"""Reads observations from HDF5 datasets and Dask arrays, without loading them."""

import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from elmark._core.arrays import IntArray
from elmark._data import inputs as _inputs
from elmark._data import labels as _labels
from elmark._data.blocks import Blocks
from elmark._data.frames import read_frames
from elmark._data.rows import (
    Rows,
    concatenated,
    derived,
    flattened,
    is_large,
    real_rows,
    reshaped,
)

if TYPE_CHECKING:
    from elmark.hmm._model import Model


def holds_large(values: object) -> bool:
    """Tell whether `values` is an array that is not in memory, or a list of such."""
    is_list = isinstance(values, list | tuple) and len(values) > 0
    return is_large(values[0] if is_list else values)  # type: ignore[index]


def read_blocks(
    model: "Model",
    X: Any,
    lengths: object,
    states: Any,
    inputs: Any,
    width: int | None,
    fitting: bool,
) -> Blocks:
    """Do what ``model._read`` does."""
    frames, sizes = _matrix(X, "X")
    if sizes is not None and lengths is not None:
        raise ValueError("X is divided into sequences; omit lengths")
    read_frames(np.empty((0, frames.shape[1])), None, width)
    labels = None
    if states is not None:
        encode = partial(_labels.encode, labels=model.state_labels_, n_states=model.n_components)
        labels = derived(encode, [_labels.read_states(states)], (), np.int64)
    data = Blocks(frames, lengths if sizes is None else sizes, labels)
    if (rows := _input_rows(model, inputs, data.lengths)) is None:
        return data
    if model._HAS_REGRESSORS:
        sample = _inputs.median_sample(rows) if fitting else np.zeros((0, rows.shape[1]))
        joint = model._joined(np.zeros((len(sample), frames.shape[1])), sample, fitting=fitting)
        # Rows are derived later, and must follow neither a refit nor a change to a list of columns.
        settled = model._with(
            (name, copy.copy(value) if name.endswith("_columns") else value)
            for name, value in vars(model).items()
        )
        join = partial(settled._joined, fitting=False)
        data.frames = derived(join, [frames, rows], joint.shape[1:], joint.dtype)
        if (chain := model._chain_inputs(sample)) is None:
            return data
        rows = derived(settled._transition_inputs, [rows], chain.shape[1:], rows.dtype)
    data.inputs = rows
    return data


def _input_rows(model: "Model", inputs: Any, lengths: IntArray) -> Rows | None:
    if not (holds_large(inputs) and model._takes_inputs()):
        return model._read_inputs(inputs, lengths)
    rows, sizes = _matrix(inputs, "inputs")
    if sizes is not None and len(lengths) > 1 and not np.array_equal(sizes, lengths):
        raise ValueError("inputs is divided into other sequences than X")
    if len(rows) != lengths.sum() or not rows.shape[1]:
        raise ValueError(
            f"inputs must have a row for each of the {lengths.sum()} frames, not shape {rows.shape}"
        )
    return rows


def _matrix(values: Any, name: str) -> tuple[Rows, Any]:
    """Return a row for each frame, and the lengths of the sequences if the form gives them."""
    if isinstance(values, list | tuple):
        parts = [_as_matrix(real_rows(part, name), name) for part in values]
        if len(widths := {part.shape[1] for part in parts}) > 1:
            raise ValueError(f"the sequences of {name} have {sorted(widths)} columns")
        return concatenated(parts), list(map(len, parts))
    rows = real_rows(values, name)
    if rows.ndim == 3:
        return flattened(rows), np.full(len(rows), rows.shape[1])
    return _as_matrix(rows, name), None


def _as_matrix(rows: Rows, name: str) -> Rows:
    if rows.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n_samples, n_features), not {rows.shape}")
    return reshaped(rows, (1,)) if rows.ndim == 1 else rows
