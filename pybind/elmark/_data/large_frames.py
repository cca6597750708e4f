"""Reads observations that stay in their file or in Dask."""

from typing import Any

import numpy as np

from elmark._data.rows import Rows, concatenated, flattened, is_large, real_rows, reshaped


def holds_large(values: Any) -> bool:
    """Tell whether `values` is an array that is not in memory, or a list of such."""
    return is_large(values[0] if isinstance(values, list | tuple) and values else values)


def large_matrix(values: Any, name: str) -> tuple[Rows, Any]:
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
