"""Translates between the user's names for states and their indices."""

import operator
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import IntArray, error_at
from elmark._core.sequences import whole_numbers
from elmark._core.tables import columns_of, is_missing, is_series, is_table, missing_in
from elmark._data.rows import (
    Rows,
    concatenated,
    derived,
    is_dask,
    is_large,
    large_rows,
    reshaped,
    summed,
    unpacked,
)

UNKNOWN = -1
_NUMBER = (int, float, np.number, np.bool_)


def label_array(labels: Iterable[Hashable], n_states: int) -> NDArray[Any]:
    """Return distinct labels as an array that a path can index."""
    items = [item.item() if isinstance(item, np.generic) else item for item in labels]
    if len(items) != n_states or len(set(items)) != n_states:
        raise ValueError(f"state_labels must be {n_states} distinct labels, one for each state")
    if set(map(type, items)) in ({str}, {int}) and (plain := np.array(items)).tolist() == items:
        return plain
    return np.fromiter(items, object, n_states)


def read_states(states: Any) -> NDArray[Any]:
    """Return `states` as one flat array, without turning numbers into text."""
    if type(states) is np.ndarray and states.ndim and states.dtype.kind in "biufSU":
        return states.ravel()
    if is_large(states):
        rows = large_rows(states)
        rows = _without_masks(rows) if is_dask(rows) else rows
        if rows.ndim == 1 or rows.shape[1:] == (1,):
            return rows if rows.ndim == 1 else reshaped(rows, ())  # type: ignore[no-any-return]
        states = np.asarray(rows)
    states = unpacked(states)
    if is_series(states) or is_table(states) or getattr(states, "shape", ()) != ():
        states = label_values(states)
    if not np.iterable(states):
        raise ValueError(f"states must have one item for each frame, not be {states!r}")
    if isinstance(states, np.ndarray) and (states.dtype != object or states.ndim != 1):
        return np.ravel(states)
    items = list(states)
    if items and is_large(items[0]) and items[0].shape:
        return concatenated(list(map(read_states, items)))  # type: ignore[no-any-return]
    if items and _is_sequence(items[0]):
        items = list(chain.from_iterable(map(_listed, items)))
    return _with_none(np.fromiter(items, object, len(items)))


def _without_masks(rows: Rows) -> Rows:
    """Return a Dask array of states with each masked one as unknown. Any chunk may have a mask."""
    is_numeric = rows.dtype.kind in "biuf"
    dtype = np.result_type(rows.dtype, np.int8) if is_numeric else np.dtype(object)
    return rows.map_blocks(_filled, dtype, meta=np.empty((0,) * rows.ndim, dtype))


def _filled(chunk: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(np.ma.filled(np.asanyarray(chunk).astype(dtype, copy=False), UNKNOWN))


def label_values(labels: Any) -> NDArray[Any]:
    """Return labels of any shape as an array. Missing ones are None, or NaN among floats."""
    if is_table(labels) or is_series(labels):
        columns = list(map(_with_none, columns_of(labels)))
        return np.column_stack(columns) if is_table(labels) else columns[0]
    if isinstance(labels, list | tuple) or hasattr(labels, "isna"):
        objects = np.array(labels, object)  # NumPy would make NaN among text into "nan"
        if missing_in(objects).any():
            return _with_none(objects)
    return _with_none(np.asanyarray(labels))


def _with_none(labels: NDArray[Any]) -> NDArray[Any]:
    is_plain = labels.dtype.kind in "biufSU" and not np.ma.is_masked(labels)
    if is_plain or not (is_absent := missing_in(labels)).any():
        return np.asarray(labels)
    objects = np.asarray(labels).astype(object)
    objects[is_absent] = None
    return objects


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list) or is_series(item) or getattr(item, "shape", ()) != ()


def _listed(states: Any) -> Any:
    return states if type(states) is list else np.asarray(read_states(states)).tolist()


def _is_unknown(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, _NUMBER) and bool(value == UNKNOWN))


def labels_in(states: NDArray[Any], n_states: int) -> NDArray[Any] | None:
    """Return the sorted labels that `states` use, or None if they are indices."""
    if states.dtype.kind in "biuf":
        return None
    values = summed(lambda some: dict.fromkeys(some.tolist()), operator.or_, [states])
    found = [value for value in values if not _is_unknown(value)]
    if all(isinstance(value, _NUMBER) for value in found):
        return None
    if len(found) != n_states:
        raise ValueError(
            f"states has {len(found)} distinct labels, but n_components is {n_states}; "
            "make them equal, or name every state in state_labels"
        )
    try:
        return label_array(sorted(found), n_states)
    except TypeError:  # labels of several types keep their order of appearance
        return label_array(found, n_states)


def encode(states: NDArray[Any], labels: NDArray[Any] | None, n_states: int) -> IntArray:
    """Return the index of each state, and UNKNOWN for -1 and for a missing one."""
    if labels is None and states.dtype.kind in "biu":
        indices = whole_numbers(states, "states")
        if not len(indices) or UNKNOWN <= indices.min() <= indices.max() < n_states:
            return indices
    index = _index(labels, n_states)
    values = states.tolist()
    for value in dict.fromkeys(values):
        if value not in index and not _is_unknown(value):
            raise error_at("states", [values.index(value)], _complaint(value, labels, n_states))
        index.setdefault(value, UNKNOWN)
    return np.fromiter(map(index.__getitem__, values), np.int64, len(values))


def index_of(state: Hashable, name: str, labels: NDArray[Any] | None, n_states: int) -> int:
    """Return the index of one state."""
    try:
        return _index(labels, n_states)[state]
    except KeyError:
        raise ValueError(f"{name} {_complaint(state, labels, n_states)}") from None


def _index(labels: NDArray[Any] | None, n_states: int) -> dict[Hashable, int]:
    names = range(n_states) if labels is None else labels.tolist()
    return {name: index for index, name in enumerate(names)}


def _complaint(value: object, labels: object, n_states: int) -> str:
    if labels is not None:
        return f"is {value!r}, which is not in state_labels_"
    return f"is {value!r}; without state_labels, states are 0 to {n_states - 1}"


def named(path: IntArray, labels: NDArray[Any] | None) -> NDArray[Any]:
    """Return a path in the user's labels, if there are any."""
    return path if labels is None else derived(labels.__getitem__, [path], (), labels.dtype)
