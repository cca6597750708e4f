"""`make_hdf5`, with the interface of hpelm's."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from elmark._core.arrays import error_at, real_array
from elmark._data import hdf5
from elmark._data.rows import is_large, large_rows, mapped, reshaped
from elmark._io.atomic import FilePath, draft_of

_ErrorAt = Callable[[tuple[int, int], str], ValueError]


def make_hdf5(
    data: Any,
    h5file: FilePath,
    dtype: DTypeLike = np.float64,
    delimiter: str | None = None,
    skiprows: int | None = None,
    comp_level: int = 0,
    *,
    decimal: str | None = None,
) -> None:
    """Write a matrix to an HDF5 file, in bounded memory. After an error `h5file` is as it was.

    Parameters
    ----------
    data : array, (rows, columns) or path
        The values, the shape of a matrix of zeros, a .npy or .parquet file, or a text file, which
        may be compressed as .gz, .bz2 or .xz. A vector becomes one column.
    h5file : path
    dtype : dtype
        What the file holds. A value that does not fit it is an error.
    delimiter : str, optional
        By default the tab, semicolon, comma or spaces that the first row of numbers has.
    skiprows : int, optional
        Lines to leave out at the top. Titles and headings without numbers are left out anyway.
    comp_level : int
        From 0, for no compression, to 9.
    decimal : {".", ","}, optional
        By default the mark of the first number that shows it, such as 1,5 or 1,234.5.
    """
    hdf5.h5py()
    kind = np.dtype(dtype)
    if kind.kind not in "fiub":
        raise ValueError(f"dtype must be a type of real numbers, not {kind}")
    if comp_level not in range(10):
        raise ValueError(f"comp_level must be from 0 to 9, not {comp_level!r}")
    hdf5.require_distinct(data, h5file)
    with draft_of(h5file) as draft:

        def create(shape: Any) -> Any:
            if len(shape) != 2 or shape[0] < 0 or shape[1] < 1:
                raise ValueError(f"data must have the shape (rows, columns), not {shape}")
            return hdf5.created(draft, shape, kind, int(comp_level))

        if isinstance(data, tuple) and all(isinstance(size, int | np.integer) for size in data):
            with create(data):
                pass
        elif not hdf5.is_path(data):
            _copy(data, create, kind)
        elif Path(data).suffix.lower() == ".npy":
            _copy(np.load(data, mmap_mode="r"), create, kind)
        else:
            from elmark._data.files import number_blocks  # only these need pyarrow

            _append(number_blocks(data, delimiter, skiprows, decimal), create, kind)


def _copy(values: Any, create: Callable[[Any], Any], dtype: np.dtype[Any]) -> None:
    def cast(block: NDArray[Any]) -> NDArray[Any]:
        return _cast(real_array(block, "data"), dtype, partial(error_at, "data"))

    rows = large_rows(values) if is_large(values) else real_array(values, "data")
    rows = reshaped(rows, (1,)) if rows.ndim == 1 else rows
    with create(rows.shape) as dataset:
        mapped(cast, rows, rows.shape[1:], dtype, out=dataset)


def _append(blocks: Iterator[Any], create: Callable[[Any], Any], dtype: np.dtype[Any]) -> None:
    first = next(blocks)
    with create((0, first.values.shape[1])) as dataset:
        for values, place in itertools.chain([first], blocks):
            error = partial(_error_in_file, place)
            if dtype.kind != "f":  # files are read as doubles
                _refuse(np.abs(values) >= 2.0**53, values, error, "which has too many digits")
            dataset.resize(len(dataset) + len(values), axis=0)
            dataset[-len(values) :] = _cast(values, dtype, error)


def _error_in_file(place: Callable[..., str], index: tuple[int, int], complaint: str) -> ValueError:
    return ValueError(f"{place(*index)} {complaint}")


def _cast(block: NDArray[Any], dtype: np.dtype[Any], error: _ErrorAt) -> NDArray[Any]:
    if block.dtype == dtype:
        return block
    with np.errstate(all="ignore"):
        result = block.astype(dtype)
    is_lost = np.isinf(result) != np.isinf(block) if dtype.kind == "f" else result != block
    _refuse(is_lost, block, error, f"which {dtype} cannot hold")
    return result


def _refuse(is_bad: NDArray[np.bool_], block: NDArray[Any], error: _ErrorAt, cause: str) -> None:
    if is_bad.any():
        index = divmod(int(is_bad.argmax()), block.shape[1])
        raise error(index, f"is {block[index]}, {cause}")
