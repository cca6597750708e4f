"""Opens and makes HDF5 files that hold one array."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from elmark._data.hdf5_output import output
from elmark._io.atomic import FilePath

_CHUNK_BYTES = 1 << 20
# What PyTables and MATLAB keep beside the user's arrays.
_HIDDEN = ("_p_", "_i_", "#")


def h5py() -> Any:
    """Return the module, or say how to get it."""
    try:
        import h5py
    except ImportError as error:
        raise ImportError("HDF5 files need h5py: pip install 'elmark[hdf5]'") from error
    return h5py


def is_path(value: object) -> bool:
    """Tell whether `value` is the name of a file."""
    return isinstance(value, str | os.PathLike)


def require_distinct(source: object, target: Any) -> None:
    """Refuse to write a result over the file that it is made from."""
    path = _file_of(source)
    if path is None:
        return
    both = Path(path).resolve(), Path(target).resolve()
    if both[0] == both[1] or (all(map(Path.exists, both)) and both[0].samefile(both[1])):
        raise ValueError(f"{target} is given twice; each argument needs a file of its own")


def _file_of(source: Any) -> Any:
    """Return the path behind a path, a memory map, or an array of h5py or PyTables."""
    if is_path(source):
        return source
    holder = getattr(source, "_v_file", getattr(source, "file", source))
    path = getattr(holder, "filename", None)
    return path if is_path(path) else None


@contextmanager
def opened(path: FilePath) -> Iterator[Any]:
    """Yield the one array of a file, whatever its name and group."""
    library = h5py()
    Path(path).open("rb").close()  # for the plainer error
    if not library.is_hdf5(path):
        raise OSError(f"{path} is not an HDF5 file; make_hdf5 converts text and .npy files")
    try:
        file = library.File(path, "r", rdcc_nbytes=0)  # a cache of chunks only adds a copy
    except OSError as error:
        raise OSError(f"cannot open {path}: {error}") from error
    with file:
        names = list(_array_names(file))
        if len(names) != 1:
            raise ValueError(
                f"{path} must hold one array, but holds {', '.join(names[:8]) or 'none'}; "
                "open it with h5py and pass the dataset"
            )
        yield file[names[0]]


def _array_names(file: Any) -> Iterator[str]:
    names: list[str] = []
    file.visit(names.append)
    for name in names:
        is_hidden = any(part.startswith(_HIDDEN) for part in name.split("/"))
        if not is_hidden and isinstance(file[name], h5py().Dataset) and not file[name].is_scale:
            yield name


def read_rows(dataset: Any, rows: slice) -> NDArray[Any]:
    """Return ``dataset[rows]``, or say why they cannot be read."""
    some, others = range(len(dataset))[rows], dataset.ndim - 1
    if dataset.dtype.kind not in "fiu" or not (some and dataset.size):
        return np.asarray(dataset[rows])
    # Unlike h5py's indexing this does not clear the array first, and it reads the bit fields
    # that PyTables stores booleans as.
    allocate = np.empty if _fills_gaps(dataset) else np.zeros
    values, space = allocate((len(some), *dataset.shape[1:]), dataset.dtype), dataset.id.get_space()
    space.select_hyperslab((some.start, *[0] * others), values.shape, (some.step, *[1] * others))
    stored = dataset.id.get_type()
    as_is = stored if stored.get_class() == h5py().h5t.BITFIELD else None
    try:
        dataset.id.read(h5py().h5s.create_simple(values.shape), space, values, as_is)
    except OSError as error:
        layout = dataset.id.get_create_plist()
        filters = map(layout.get_filter, range(layout.get_nfilters()))
        absent = [str(f[3], "ascii", "replace") for f in filters if not _has_filter(f[0])]
        cause = f"it is compressed with {absent[0]}; import hdf5plugin first" if absent else error
        raise OSError(f"cannot read {dataset.name} of {dataset.file.filename}: {cause}") from error
    return values


def _fills_gaps(dataset: Any) -> bool:
    """Tell whether reading also sets the values that were never written."""
    layout, codes = dataset.id.get_create_plist(), h5py().h5d
    is_defined = layout.fill_value_defined() != codes.FILL_VALUE_UNDEFINED
    return bool(is_defined and layout.get_fill_time() != codes.FILL_TIME_NEVER)


def require_sources(dataset: Any, seen: frozenset[Any] = frozenset()) -> None:
    """Refuse a virtual dataset that lacks a source, for which HDF5 would give its fill value."""
    if not dataset.is_virtual or dataset.id in seen:
        return
    layout = dataset.id.get_create_plist()
    mappings = range(layout.get_virtual_count())
    sources = ((layout.get_virtual_filename(i), layout.get_virtual_dsetname(i)) for i in mappings)
    for pattern in dict.fromkeys(sources):
        if "%b" in "".join(pattern):  # a series of files, which is as long as there are any
            continue
        file_name, name = (part.replace("%%", "%") for part in pattern)
        lack = f"{dataset.name} of {dataset.file.filename} is virtual, and lacks {name} of"
        path = next(filter(Path.is_file, _source_paths(dataset, file_name)), None)
        if path is None and file_name != ".":
            raise FileNotFoundError(errno.ENOENT, lack, file_name)
        try:
            with nullcontext(dataset.file) if path is None else h5py().File(path) as file:
                require_sources(file[name], seen | {dataset.id})
        except (KeyError, OSError) as error:
            raise OSError(f"{lack} {file_name}: {error}") from error


def _source_paths(dataset: Any, name: str) -> list[Path]:
    """Return where HDF5 looks for a source file, in its order."""
    path, holder = Path(name), Path(dataset.file.filename)
    relative = path.name if path.is_absolute() else path
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep)
    prefixes.append(os.fsdecode(dataset.id.get_access_plist().get_virtual_prefix()))
    folders = [Path(at.replace("${ORIGIN}", str(holder.parent))) for at in prefixes if at]
    places = [at / relative for at in (*folders, holder.parent, Path(), holder.resolve().parent)]
    return [path, *places] if path.is_absolute() else places


def _has_filter(code: int) -> bool:
    return bool(h5py().h5z.filter_avail(code))


@contextmanager
def created(
    path: FilePath, shape: tuple[int, int], dtype: DTypeLike, compression: int = 0
) -> Iterator[Any]:
    """Yield the array of a new file: zeros, in chunks of whole rows. More rows may be added."""
    rows, columns = shape
    chunk_rows = max(1, _CHUNK_BYTES // (columns * np.dtype(dtype).itemsize))
    cache = None if compression else 0
    with (
        output(path, "w+") as raw,
        h5py().File(raw, "w", track_order=True, rdcc_nbytes=cache) as file,
    ):
        dataset = file.create_dataset(
            "data",
            shape,
            dtype,
            maxshape=(None, columns),
            chunks=(min(chunk_rows, rows or chunk_rows), columns),
            compression=compression or None,
            shuffle=compression > 0,
        )
        yield raw.watching(dataset)
