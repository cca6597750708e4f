"""Turns a model into a JSON tree and a list of arrays, and back.

None, bool, int, float and str stand for themselves. Any other value is ``[tag, *parts]``.
"""

import math
import re
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._io.schema import PUBLIC_MODULES, public_class

_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# Numbers, text and times: dtypes whose items have a size and hold no pointer.
_FLAT_DTYPE = re.compile(r"[<>|][biufcSUMm][1-9]\d*(\[\w+\])?")
# Formats that are made of arrays. The others are stored as CSR.
_SPARSE_PARTS = {
    **dict.fromkeys(("csr", "csc", "bsr"), ("data", "indices", "indptr")),
    "coo": ("data", "coords"),
    "dia": ("data", "offsets"),
}


def encode(model: object) -> tuple[Any, list[NDArray[Any]]]:
    """Return the tree of a model, and its C-ordered arrays in the order that `decode` asks."""
    encoder = _Encoder()
    return encoder.value(model, "model"), encoder.arrays


def decode(tree: Any, read_array: Callable[[np.dtype[Any], int], NDArray[Any]]) -> Any:
    """Rebuild a model. ``read_array(dtype, count)`` returns the values of the next array."""
    return _Decoder(read_array).value(tree)


def _is_sparse(value: object) -> bool:
    """Tell without importing scipy, which has been imported if `value` is its."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []

    def value(self, value: Any, where: str) -> Any:
        if type(value) in _PLAIN:
            return value
        if type(value) is dict:
            pairs = [
                (self.value(key, where), self.value(item, f"{where}.{key}"))
                for key, item in value.items()
            ]
            return ["dict", *pairs]
        if isinstance(value, np.ndarray) and not np.ma.is_masked(value):
            return self.array(np.asarray(value), where)
        tag, *parts = self.parts(value, where)
        return [tag, *(self.value(part, where) for part in parts)]

    def array(self, array: NDArray[Any], where: str) -> Any:
        if array.dtype.kind == "O":
            return ["objects", array.shape, *(self.value(item, where) for item in array.flat)]
        if array.dtype.kind == "T":
            return ["strings", self.array(array.astype(object), where)]
        if not _FLAT_DTYPE.fullmatch(array.dtype.str):
            raise TypeError(f"{where} has dtype {array.dtype}, which a model file cannot hold")
        self.arrays.append(np.ascontiguousarray(array))
        return ["array", array.dtype.str, array.shape]

    @staticmethod
    def parts(value: Any, where: str) -> tuple[Any, ...]:
        kind = type(value)
        if kind in _COLLECTIONS.values():
            return (kind.__name__, *value)
        if kind is deque:
            return ("deque", list(value), value.maxlen)
        if kind is bytes:
            return ("bytes", value.hex())
        if isinstance(value, np.generic):
            return ("scalar", np.asarray(value))
        if isinstance(value, np.dtype):
            return ("dtype", np.empty(0, value))
        if isinstance(value, type) and value in np.sctypeDict.values():
            return ("scalar_type", np.empty(0, value))
        if isinstance(value, np.ufunc) and value == vars(np).get(value.__name__):
            return ("ufunc", value.__name__)
        if kind is np.random.RandomState:
            return ("RandomState", value.get_state(legacy=False))
        if kind is np.random.Generator:
            return ("Generator", value.bit_generator.state)
        if _is_sparse(value):
            stored = value if value.format in _SPARSE_PARTS else value.tocsr()
            arrays = tuple(getattr(stored, name) for name in _SPARSE_PARTS[stored.format])
            return ("sparse", value.format, kind.__name__.endswith("_matrix"), value.shape, arrays)
        if kind.__name__ in PUBLIC_MODULES and kind is public_class(kind.__name__):
            return ("model", kind.__name__, value.__getstate__())
        raise TypeError(
            f"{where} holds a value of type {kind.__module__}.{kind.__qualname__}, "
            "which a model file cannot hold"
        )


class _Decoder:
    def __init__(self, read_array: Callable[[np.dtype[Any], int], NDArray[Any]]) -> None:
        self.read_array = read_array

    def value(self, tree: Any) -> Any:
        if type(tree) in _PLAIN:
            return tree
        match tree:
            case ["dict", *pairs]:
                return {self.value(key): self.value(item) for key, item in pairs}
            case ["array", str(dtype), list(shape)] if _FLAT_DTYPE.fullmatch(dtype):
                if any(type(extent) is not int for extent in shape):
                    raise ValueError("an array's shape is not made of integers")
                return self.read_array(np.dtype(dtype), math.prod(shape)).reshape(shape)
            case ["objects", list(shape), *items]:
                return np.fromiter(map(self.value, items), object, len(items)).reshape(shape)
            case [str(tag), *parts]:
                return _build(tag, [self.value(part) for part in parts])
        raise ValueError("it holds a value without a type")


def _build(tag: str, parts: list[Any]) -> Any:
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](parts)
    match tag, *parts:
        case "deque", list(items), int() | None as limit:
            return deque(items, limit)
        case "bytes", str(digits):
            return bytes.fromhex(digits)
        case "strings", np.ndarray() as array:
            return array.astype("T")
        case "scalar", np.ndarray() as array:
            return array[()]
        case "dtype", np.ndarray() as array:
            return array.dtype
        case "scalar_type", np.ndarray() as array:
            return array.dtype.type
        case "ufunc", str(name) if type(vars(np).get(name)) is np.ufunc:
            return vars(np)[name]
        case "RandomState", dict(state):
            legacy = np.random.RandomState(_bit_generator(state))
            legacy.set_state(state)
            return legacy
        case "Generator", dict(state):
            return np.random.Generator(_bit_generator(state))
        case "sparse", str(form), bool(is_matrix), tuple(shape), tuple(arrays):
            return _sparse(form, is_matrix, shape, arrays)
        case "model", str(name), state if name in PUBLIC_MODULES:
            return _model(public_class(name), state)
    raise ValueError(f"it holds an unknown {tag[:40]!r} value")


def _bit_generator(state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("it names an unknown random generator")
    # NumPy indexes its buffers with these unchecked.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator's position is out of range")
    generator = getattr(np.random, state["bit_generator"])(0)
    generator.state = state
    return generator


def _sparse(form: str, is_matrix: bool, shape: tuple[int, ...], arrays: tuple[Any, ...]) -> Any:
    import scipy.sparse

    stored = "csr" if form in ("lil", "dok") else form
    if len(arrays) != len(_SPARSE_PARTS[stored]):
        raise ValueError("a sparse matrix lacks a part")
    constructor = getattr(scipy.sparse, f"{stored}_{'matrix' if is_matrix else 'array'}")
    matrix = constructor(arrays, shape=shape)
    if "indptr" in _SPARSE_PARTS[stored]:
        matrix.check_format(full_check=True)
        # SciPy skips this check if the last offset is not positive, and then writes out of bounds.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("the offsets of a sparse matrix are not in order")
    return matrix.asformat(form)


def _model(kind: Any, state: Any) -> Any:
    model = kind.__new__(kind)
    model.__setstate__(state)
    return model
