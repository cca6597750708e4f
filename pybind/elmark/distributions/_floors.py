"""The scale and the grid of each feature, which the floors of its variance go by."""

from typing import Any, TypeAlias

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.fitting import FILL_GAP, feature_scales
from elmark._data.frames import blocks, row_sum_range
from elmark._data.rows import Rows, summed

Levels: TypeAlias = list[Doubles | None]
"""The distinct finite values of some columns, or None where they are many."""

_SAMPLE = 256  # the rows, at one stride, that the core takes scales from
_MOST_LEVELS = 1024
_ROUNDING = 1e-11  # a gap below this share of a column's range is rounding error
_LARGEST_SCALE = {"d": 1e140, "f": 1e15}


def scales_and_grids(frames: Rows, dtype: np.dtype[Any]) -> tuple[Doubles, Doubles, list[int]]:
    """Return each column's scale and the step of its grid, and the columns that have two values.

    Only a column that repeats its values has a grid. That of a constant is taken to be 1.
    """
    sample = np.asarray(frames[:: -(-len(frames) // _SAMPLE)])
    scales, steps, binary = feature_scales(sample), np.zeros(frames.shape[1]), []
    ordered = np.sort(sample, axis=0)
    rises = np.add.reduce(ordered[1:] > ordered[:-1], 0)
    columns = np.flatnonzero((ordered[1:] == ordered[:-1]).any(axis=0) | (rises == 0))
    if len(columns):
        found = summed(lambda rows: _levels(rows, columns), _merged, [frames])
        for column, levels in zip(columns.tolist(), found, strict=True):
            span = 1 if levels is None or len(levels) < 2 else levels[-1] - levels[0]
            if levels is not None:
                steps[column] = _step(levels) if len(levels) > 1 else span
                binary += [column] * (len(levels) == 2)
            if not rises[column]:
                scales[column] = (
                    span if levels is not None else _span(frames[:, column : column + 1])
                )
    _require_squares(scales, dtype)
    return scales, steps, binary


def _step(levels: Doubles) -> float:
    """Return the least gap that is no rounding error. Either end may be a fill value."""
    gaps = np.diff(levels)
    span = gaps[int(gaps[0] >= FILL_GAP) : len(gaps) - int(gaps[-1] >= FILL_GAP)].sum()
    return float(gaps[gaps > _ROUNDING * span].min())


def _levels(frames: Any, columns: Any) -> Levels:
    total: Levels = [np.empty(0)] * len(columns)
    for _, block in blocks(frames):
        found = [
            None if known is None else np.unique(block[:, column]).astype(np.float64)
            for column, known in zip(columns, total, strict=True)
        ]
        total = _merged(total, found)
        if all(levels is None for levels in total):
            break
    return total


def _merged(first: Levels, second: Levels) -> Levels:
    def union(a: Doubles | None, b: Doubles | None) -> Doubles | None:
        if a is None or b is None:
            return None
        levels = np.union1d(a, b) if len(a) else b
        return levels[np.isfinite(levels)] if len(levels) <= _MOST_LEVELS else None

    return list(map(union, first, second))


def _span(column: Rows) -> float:
    lowest, highest = row_sum_range(column)
    return highest - lowest


def _require_squares(scales: Doubles, dtype: np.dtype[Any]) -> None:
    limit = _LARGEST_SCALE[dtype.char]
    for column, scale in enumerate(scales.tolist()):
        if not 1 / limit <= scale <= limit:
            raise ValueError(
                f"column {column} of X varies on a scale of {scale:.0e}, whose square "
                f"{'double' if dtype.char == 'd' else 'single'} precision cannot hold; rescale it"
            )
