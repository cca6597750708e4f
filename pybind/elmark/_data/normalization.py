"""`normalize_hdf5`, with the interface of hpelm's."""

import operator
import shutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import position, real_array, require_finite
from elmark._data import hdf5
from elmark._data.rows import Rows, Steps, even_steps, mapped, real_rows, reshaped, summed
from elmark._data.spread import Doubles, Spread
from elmark._io.atomic import FilePath, draft_of

_TEMPORARIES = 3 * 8  # bytes for each value of a block


def normalize_hdf5(
    h5file: FilePath, mean: Any = None, std: Any = None, batch: int | None = None
) -> tuple[Doubles, Doubles]:
    """Replace each value x of an HDF5 file by (x - mean) / std, and return `mean` and `std`.

    The file records both, and is not normalised by them a second time. It is replaced whole or not
    at all, so the disk needs room for a copy. Integers become doubles, and NaN stays NaN.

    Parameters
    ----------
    h5file : path
    mean, std : arrays with a value for each column, optional
        By default those of the file. A deviation of 0 counts as 1.
    batch : int, optional
        Rows to read at once.
    """
    if (mean is None) != (std is None):
        raise ValueError("give both mean and std, or neither")
    if batch is not None and operator.index(batch) < 1:
        raise ValueError(f"batch must be at least 1, not {batch}")

    def steps(count: int, size: int) -> Any:
        return even_steps(count, batch or size)

    with hdf5.opened(h5file) as dataset:
        rows = real_rows(dataset, str(h5file))
        if rows.ndim > 2 or not len(rows):
            raise ValueError(f"{h5file} must hold a matrix with rows, not the shape {rows.shape}")
        rows = reshaped(rows, (1,)) if rows.ndim == 1 else rows
        recorded, is_applied = _recorded(dataset), "normalized" in dataset.attrs
        if mean is not None:
            scaling = _given(mean, std, rows.shape[1])
            if recorded and is_applied and np.array_equal(recorded, scaling):
                return recorded
        else:
            if recorded and is_applied:
                return recorded
            scaling = _measured(rows, steps)
            if recorded and not _describe_the_same(recorded, scaling):
                return recorded
        _rewrite(h5file, dataset, rows, scaling, steps)
    return scaling


def _recorded(dataset: Any) -> tuple[Doubles, Doubles] | None:
    mean, std = (np.asarray(dataset.attrs.get(name)) for name in ("mean", "std"))
    if mean.dtype.kind == std.dtype.kind == "f" and mean.ndim == std.ndim == 1:
        return mean, np.where(std > 0, std, 1)
    return None


def _describe_the_same(recorded: tuple[Doubles, Doubles], found: tuple[Doubles, Doubles]) -> bool:
    """Tell whether hpelm has only measured the file. It takes `std` from a sum of squares."""
    slack = 1e-6 * (np.abs(found[0]) + found[1])
    is_constant = (found[1] == 1) & (recorded[1] <= slack)
    is_near = np.abs(np.subtract(recorded, found)) <= slack
    return bool((is_near[0] & (is_near[1] | is_constant)).all())


def _given(mean: object, std: object, columns: int) -> tuple[Doubles, Doubles]:
    vectors = []
    for name, values in (("mean", mean), ("std", std)):
        vectors.append(np.array(real_array(values, name), np.float64).ravel())
        if len(vectors[-1]) != columns:
            raise ValueError(f"{name} has {len(vectors[-1])} values for {columns} columns")
        require_finite(vectors[-1], name)
    if (vectors[1] < 0).any():
        raise ValueError(f"std must not be negative, but holds {vectors[1].min()}")
    return vectors[0], np.where(vectors[1] > 0, vectors[1], 1)


def _refuse_infinity(block: NDArray[Any], rule: str) -> None:
    if (is_infinite := np.isinf(block)).any():
        index = np.unravel_index(is_infinite.argmax(), block.shape)
        raise ValueError(f"{position('data', index)} {rule}")


def _measured(rows: Rows, steps: Steps) -> tuple[Doubles, Doubles]:
    def describe(block: NDArray[Any]) -> Spread:
        _refuse_infinity(block, "is infinite, so its column has no mean")
        return Spread.of(block)

    work = _TEMPORARIES * rows.shape[1]
    spread = summed(describe, Spread.merged, [rows], result_bytes=work, steps=steps)
    return spread.mean, np.where(spread.deviation > 0, spread.deviation, 1)


def _rewrite(
    path: FilePath, original: Any, rows: Rows, scaling: tuple[Doubles, Doubles], steps: Steps
) -> None:
    def normalized(block: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            result = ((block - scaling[0]) / scaling[1]).astype(dtype)
        _refuse_infinity(result, f"would be too large for {dtype}")
        return np.asarray(result.reshape(len(block), *original.shape[1:]))

    if original.is_virtual or original.external:
        raise ValueError(f"{path} has its values in other files; copy it with make_hdf5 first")
    dtype = original.dtype if original.dtype.kind == "f" else np.dtype(np.float64)
    with draft_of(path) as draft:
        shutil.copyfile(path, draft)
        with hdf5.opened(draft, "r+") as dataset:
            if dataset.dtype != dtype:
                file = dataset.file
                del file[original.name]
                dataset = file.create_dataset_like(
                    original.name, original, dtype=dtype, fillvalue=0, scaleoffset=None
                )
                dataset.attrs.update(original.attrs)
            work = _TEMPORARIES * rows.shape[1]
            mapped(normalized, rows, (), dtype, out=dataset, result_bytes=work, steps=steps)
            dataset.attrs.update(mean=scaling[0], std=scaling[1], normalized=1)
