"""Reads the pickles that hpelm saves, without letting them call anything.

The names that NumPy pickles arrays with lead to the stand-ins below, and all others are refused.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from elmark._io.model_file import FilePath
from elmark.elm._checks import Array

_NUMPY_MODULES = re.compile(r"numpy(\._?core\.(multiarray|numeric))?")
_NUMBER_TYPE = re.compile(r"[<>=|][fiu][1248]")


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]

    def read(self, data: bytes | bytearray | str) -> Array:
        if not _NUMBER_TYPE.fullmatch(self.byte_order + self.code):
            raise ValueError("it holds an array that is not of numbers")
        raw = data.encode("latin-1") if isinstance(data, str) else data  # str under Python 2
        return np.frombuffer(raw, np.dtype(self.byte_order + self.code))


class _Array:
    def __init__(
        self, data: Any = None, dtype: Any = None, shape: Any = (), order: Any = "C"
    ) -> None:
        self.values = None if data is None else _Dtype.read(dtype, data).reshape(shape, order=order)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.values = _Array(data, dtype, shape, "F" if is_fortran else "C").values


_STAND_INS: dict[str, Callable[..., object]] = {
    "dtype": _Dtype,
    "ndarray": lambda: None,
    "_reconstruct": lambda *_: _Array(),
    "_frombuffer": _Array,
    "scalar": lambda dtype, data: _Dtype.read(dtype, data).item(),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not (_NUMPY_MODULES.fullmatch(module) and name in _STAND_INS):
            raise ValueError(f"it refers to {module}.{name}, which is neither array nor number")
        return lambda *arguments: _STAND_INS[name](*arguments)  # a pickle can alter what it gets


def read_hpelm_file(path: FilePath) -> dict[str, Any]:
    """Return the model in the form of `ELM.__getstate__`, with its values yet to be checked."""
    data = Path(path).read_bytes()
    unread = len(data)

    def array(value: Any) -> Array | None:
        nonlocal unread
        if value is None:
            return None
        unread -= value.values.nbytes
        if unread < 0:
            raise ValueError("its arrays are larger than the file")
        return np.asarray(value.values)

    try:
        # The unpickler would allocate any length or memo position before it reads what follows.
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(data):
                raise ValueError("it is truncated or damaged")
        saved = _Unpickler(io.BytesIO(data), encoding="latin-1").load()
        weights = array(saved["Weights_WC"])
        if weights is not None:  # hpelm gives an absent class the weight infinity
            weights = np.where(np.isinf(weights), 0, weights)
        return {
            "inputs": saved["inputs"],
            "outputs": saved["outputs"],
            "classification": saved["Classification"],
            "w": weights,
            "w_is_given": weights is not None,
            "neurons": [(n, func, array(W), array(B)) for n, func, W, B in saved["neurons"] if n],
            "norm": saved["norm"],
            "B": array(saved["Beta"]),
            "error_curve": None,
            "data": None,
        }
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(f"{path} is no model file of elmark or hpelm: {error}") from error
