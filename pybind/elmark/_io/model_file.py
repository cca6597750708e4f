"""The model file: a header, a JSON tree, the bytes of the tree's arrays, and a checksum."""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from elmark._io import model_tree
from elmark._io.atomic import FilePath as FilePath
from elmark._io.atomic import draft_of, errors_about
from elmark._io.schema import FORMAT_VERSION

MAGIC = b"\x89elmark\n"
_HEADER = struct.Struct("<8sIQQ")  # magic, version, bytes of the tree, bytes of the arrays
_CHECKSUM = struct.Struct("<I")  # CRC-32 of everything before it
_CHUNK_BYTES = 1 << 20


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once the block has ended without error."""
    with draft_of(path) as draft, errors_about(path), draft.open("wb") as file:
        yield file


def write_whole(path: Path, content: bytes) -> None:
    """Write a command's output: through `replacing`, or straight to a device or a pipe."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    with replacing(path) as file:
        file.write(content)


def save(model: object, path: FilePath) -> None:
    """Write a model to `path`. If that fails, a file already there is left whole."""
    tree, arrays = model_tree.encode(model)
    text = json.dumps(tree, ensure_ascii=False).encode("utf-8", "surrogatepass")
    header = _HEADER.pack(MAGIC, FORMAT_VERSION, len(text), sum(array.nbytes for array in arrays))
    parts: list[bytes | memoryview] = [header, text, *map(_bytes_of, arrays)]
    checksum = 0
    with replacing(path) as file:
        for part in parts:
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(_CHECKSUM.pack(checksum))


def load(path: FilePath) -> Any:
    """Return the model that ``model.save(path)`` wrote.

    Loading runs no code from the file, and takes memory in proportion to the file's size.

    Raises
    ------
    ValueError
        If the file is no model file, is damaged or truncated, or needs a newer elmark.
    """
    with Path(path).open("rb") as file:
        tree_bytes, array_bytes = _verify(file, os.fspath(path))
        file.seek(_HEADER.size)
        try:
            tree = json.loads(file.read(tree_bytes).decode("utf-8", "surrogatepass"))
            return model_tree.decode(tree, _ArrayReader(file, array_bytes))
        except (ImportError, OSError, MemoryError):
            raise
        except Exception as error:  # whatever a constructor makes of values that save never wrote
            raise ValueError(f"{os.fspath(path)} is damaged: {error}") from error


def _verify(file: BinaryIO, name: str) -> tuple[int, int]:
    """Check the header, the length and the checksum; return the sizes of tree and arrays."""
    header = file.read(_HEADER.size)
    if not MAGIC.startswith(header[: len(MAGIC)]):
        hint = "; it may be a pickle, for load_pickle or, if hpelm's, ELM.load" * (
            header[0] == 0x80
        )
        raise ValueError(f"{name} is not an elmark model file{hint}")
    if len(header) < _HEADER.size:
        raise ValueError(f"{name} is truncated: it ends within its header")
    _, version, tree_bytes, array_bytes = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format version {version}, and this elmark reads up to {FORMAT_VERSION}; "
            "install a newer one"
        )
    end = _HEADER.size + tree_bytes + array_bytes
    size, expected = os.fstat(file.fileno()).st_size, end + _CHECKSUM.size
    if size != expected:
        fault = "truncated" if size < expected else "damaged"
        raise ValueError(f"{name} is {fault}: it has {size} bytes and should have {expected}")
    checksum = zlib.crc32(header)
    for start in range(_HEADER.size, end, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, end - start)), checksum)
    if file.read() != _CHECKSUM.pack(checksum):
        raise ValueError(f"{name} is damaged: its checksum does not match")
    return tree_bytes, array_bytes


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class _ArrayReader:
    """Hands out each byte once, so the arrays together are no larger than the file."""

    def __init__(self, file: Any, n_bytes: int) -> None:
        self._file = file
        self._left = n_bytes

    def __call__(self, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        if not 0 <= count * dtype.itemsize <= self._left:
            raise ValueError(f"an array of {count} values does not fit in it")
        array = np.empty(count, dtype)
        self._left -= self._file.readinto(_bytes_of(array))
        return array
