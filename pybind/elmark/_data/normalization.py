"""`normalize_hdf5`, with the interface of hpelm's."""

import operator
import shutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import error_at, real_array, require_finite
from elmark._data import hdf5
from elmark._data.hdf5_output import output
from elmark._data.rows import Rows, Steps, even_steps, mapped, real_rows, reshaped, summed
from elmark._data.spread import Doubles, Spread
from elmark._io.atomic import FilePath, draft_of, errors_about

_TEMPORARIES = 3 * 8  # bytes for each value of a block
# Filters: deflate, shuffle, Fletcher32, szip, bzip2, LZF, Blosc, LZ4, bitshuffle and Zstandard.
_LOSSLESS = {1, 2, 3, 4, 307, 32000, 32001, 32004, 32008, 32015}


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
        given = None if mean is None else _given(mean, std, rows.shape[1])
        recorded = _recorded(dataset, rows.shape[1])
        if recorded and (given is None or np.array_equal(recorded, given)):
            if _is_marked(dataset):
                return recorded
            # hpelm records the same attributes whether it normalises or only measures.
            if not _describe_the_same(recorded, _measured(rows, steps)):
                return recorded
        scaling = given or _measured(rows, steps)
        _rewrite(h5file, dataset, rows, scaling, steps)
    return scaling


def _is_marked(dataset: Any) -> bool:
    return bool(np.array_equal(dataset.attrs.get("normalized"), 1))


def _recorded(dataset: Any, columns: int) -> tuple[Doubles, Doubles] | None:
    """Return the scaling that elmark or hpelm has noted. Others' attributes prove nothing."""
    is_hpelms = dataset.name == "/data" and np.array_equal(dataset.attrs.get("CLASS"), b"CARRAY")
    if not (is_hpelms or _is_marked(dataset)):
        return None
    mean, std = (np.asarray(dataset.attrs.get(name)) for name in ("mean", "std"))
    if mean.dtype.kind == std.dtype.kind == "f" and mean.shape == std.shape == (columns,):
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
        raise error_at("data", index, rule)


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
    dtype = np.dtype(np.float32) if dtype.itemsize < 4 else dtype
    with draft_of(path) as draft:
        with errors_about(path):
            shutil.copyfile(path, draft)
        with output(draft, "r+") as raw, hdf5.h5py().File(raw, "r+", rdcc_nbytes=0) as file:
            dataset = file[original.name]
            if not _stores_exactly(dataset, dtype):
                dataset = _replaced(dataset, dtype)
            dataset = raw.watching(dataset)
            work = _TEMPORARIES * rows.shape[1]
            mapped(normalized, rows, (), dtype, out=dataset, result_bytes=work, steps=steps)
            if not _recorded(dataset, rows.shape[1]):
                for name in {"mean", "std", "normalized"} & set(dataset.attrs):
                    dataset.attrs[f"raw_{name}"] = dataset.attrs[name]
            dataset.attrs.update(mean=scaling[0], std=scaling[1], normalized=1)


def _stores_exactly(dataset: Any, dtype: np.dtype[Any]) -> bool:
    """Tell whether values of `dtype` come back from a dataset as they went in."""
    layout = dataset.id.get_create_plist()
    filters = {layout.get_filter(index)[0] for index in range(layout.get_nfilters())}
    return filters <= _LOSSLESS and dataset.id.get_type() == hdf5.h5py().h5t.py_create(dtype)


def _replaced(dataset: Any, dtype: np.dtype[Any]) -> Any:
    """Put an empty dataset with the same attributes, and no filter that rounds, in its place."""
    file, name = dataset.file, dataset.name
    options: dict[str, Any] = {"dtype": dtype, "fillvalue": 0, "scaleoffset": None}
    if dataset.compression not in ("gzip", "lzf"):
        options.update(compression=None, compression_opts=None)
    new = file.create_dataset_like(None, dataset, **options)
    new.attrs.update(dataset.attrs)
    del file[name]
    file[name] = new
    return new
