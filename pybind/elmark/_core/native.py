"""The one module that loads the cffi extension: the library, views of arrays, and errors."""

import functools
import os
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.errors import RowError
from elmark._elmark import ffi, lib

__all__ = [
    "NULL",
    "CData",
    "check",
    "double_pointer",
    "element_type",
    "ffi",
    "integer_pointer",
    "lib",
    "maker",
    "mask_pointer",
    "matrix",
    "new",
    "own",
    "pointer",
    "pointers",
    "readable",
    "text",
]

CData: TypeAlias = Any
NULL: CData = ffi.NULL

_C_NAMES: dict[np.dtype[Any], str] = {
    np.dtype(np.float64): "double",
    np.dtype(np.float32): "float",
    **{
        np.dtype(name): f"{name}_t"
        for bits in (8, 16, 64)
        for name in (f"int{bits}", f"uint{bits}")
    },
    np.dtype(np.int32): "int",  # as the header has it; cffi tells the two names apart
    np.dtype(np.uint32): "uint32_t",
}
_ARRAY_TYPES = {dtype: ffi.typeof(f"{name}[]") for dtype, name in _C_NAMES.items()}
_ELEMENT_TYPES = {dtype: getattr(lib, f"ELMARK_{dtype.name.upper()}") for dtype in _C_NAMES}
_ADDRESS = ffi.typeof("void *")

new: Callable[..., CData] = ffi.new
"""``new(ctype, fields)``. A struct does not keep alive the arrays that its fields point to."""

own: Callable[[CData, Callable[[CData], None]], CData] = ffi.gc
"""``own(handle, destroy)``: the handle, destroyed when it is collected."""

double_pointer: Callable[[NDArray[np.float64]], CData] = functools.partial(
    ffi.from_buffer, _ARRAY_TYPES[np.dtype(np.float64)]
)
integer_pointer: Callable[[NDArray[np.int64]], CData] = functools.partial(
    ffi.from_buffer, _ARRAY_TYPES[np.dtype(np.int64)]
)
mask_pointer: Callable[[NDArray[np.bool_]], CData] = functools.partial(
    ffi.from_buffer, _ARRAY_TYPES[np.dtype(np.uint8)]
)
"""These three are `pointer` at half the cost, for arrays whose type is known."""


def maker(ctype: str) -> Callable[..., CData]:
    """Return `new` for one type."""
    return functools.partial(ffi.new, ffi.typeof(ctype))


def text(string: CData) -> str:
    """Return a C string as text."""
    return str(ffi.string(string), "utf-8", "replace")


def pointer(array: NDArray[Any] | None) -> CData:
    """Return a pointer to a C-ordered array, or NULL for None.

    Its C type follows the dtype, so cffi refuses an array of the wrong type.
    """
    return NULL if array is None else ffi.from_buffer(_ARRAY_TYPES[array.dtype], array)


def pointers(*arrays: NDArray[np.float64] | None) -> list[CData]:
    """Return the `pointer` to each of several arrays of doubles, which may be None."""
    return [NULL if array is None else double_pointer(array) for array in arrays]


def element_type(dtype: np.dtype[Any]) -> int:
    """Return the ``elmark_type`` of a dtype that the library reads."""
    return int(_ELEMENT_TYPES[dtype])


def readable(array: NDArray[Any]) -> NDArray[Any]:
    """Return a real-valued array as `matrix` takes it: itself, unless C cannot read it in place."""
    if array.flags.c_contiguous and array.dtype in _ELEMENT_TYPES:
        return array
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    elif array.dtype not in _ELEMENT_TYPES:
        native = array.dtype.newbyteorder("=")
        fallback = np.float32 if native == np.float16 else np.float64
        array = array.astype(native if native in _ELEMENT_TYPES else fallback)
    # To the library, strides that are all zero mean C order and not a broadcast value.
    return array if any(array.strides) else np.ascontiguousarray(array)


def matrix(array: NDArray[Any]) -> tuple[Any, ...]:
    """Return the fields of an ``elmark_matrix`` over a `readable` 2-D array.

    The caller keeps the array alive for as long as C uses the fields.
    """
    if array.flags.c_contiguous:
        rows, columns = array.shape
        return ffi.from_buffer(array), _ELEMENT_TYPES[array.dtype], rows, columns
    address = ffi.cast(_ADDRESS, array.ctypes.data)
    return (address, _ELEMENT_TYPES[array.dtype], *array.shape, *array.strides)


_interruption = threading.local()


def check(status: int) -> int:
    """Return the result of a C call, or raise the exception that its status stands for."""
    if status >= 0:
        return status
    if status == lib.ELMARK_CANCELLED:
        raise vars(_interruption).pop("exception", KeyboardInterrupt)
    name = ffi.new("const char **")
    if (row := lib.elmark_last_error_row(name)) >= 0:
        error = RowError(text(name[0]), row, text(lib.elmark_last_error_template()))
        if (column := lib.elmark_last_error_column()) >= 0:
            error.column = column
        raise error
    message = text(lib.elmark_last_error())
    raise MemoryError(message) if status == lib.ELMARK_NO_MEMORY else ValueError(message)


def _keep_exception(_: type, exception: BaseException, __: TracebackType | None) -> None:
    _interruption.exception = exception


def _check_signals() -> int:
    """Do nothing: entering Python runs signal handlers, and what they raise cancels the call."""
    return 0


ffi.def_extern("check_signals", error=1, onerror=_keep_exception)(_check_signals)
lib.watch_signals(threading.main_thread().ident)
os.register_at_fork(after_in_child=lambda: lib.watch_signals(threading.get_ident()))
