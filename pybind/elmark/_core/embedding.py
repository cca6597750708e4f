"""The C library inside the package: its files, and its declarations as the compiler saw them."""

import ctypes
import functools
import re
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeAlias

from elmark._core.native import CData, ffi, lib

CType: TypeAlias = Any

_POINTERS_BY_NAME = {"void": ctypes.c_void_p, "char": ctypes.c_char_p}


def get_include() -> str:
    """Return the folder that holds ``elmark.h``."""
    # An editable install knows where each file is, but has no real folders.
    return str(Path(str(files("elmark") / "include" / "elmark.h")).parent)


def get_library() -> str:
    """Return the path of the shared library that this package runs on."""
    return next(str(f) for f in files("elmark").iterdir() if f.name.startswith("libelmark."))


@functools.cache
def ctypes_library() -> ctypes.CDLL:
    """Return the C library with everything that ``elmark.h`` declares, under the same names.

    Functions have their argument and result types, types are ctypes classes, and constants are
    integers. The thread pool and the settings are those of the package.
    """
    library = ctypes.CDLL(get_library())
    public = set(re.findall(r"\w+", Path(get_include(), "elmark.h").read_text("utf-8")))
    for name in public.intersection(ffi.list_types()[0]):
        setattr(library, name, _as_ctypes(ffi.typeof(name)))
    for name in public.intersection(dir(lib)):
        if name.startswith("ELMARK_"):
            setattr(library, name, getattr(lib, name))
        elif name.startswith("elmark_"):
            function = getattr(library, name)
            function.restype, *function.argtypes = _signature(ffi.typeof(getattr(lib, name)))
    return library


def struct_fields(name: str) -> dict[str, CType]:
    """Return the type of each field of a struct of the header, in order."""
    return {field_name: field.type for field_name, field in ffi.typeof(name).fields}


def arithmetic_bits(hmm: CData) -> int:
    """Return 32 or 64: the precision that a handle computes in, whatever its outputs have."""
    return 32 if lib.elmark_hmm_arithmetic(hmm) == lib.ELMARK_FLOAT32 else 64


def _signature(function: CType) -> list[Any]:
    return [_as_ctypes(ctype) for ctype in (function.result, *function.args)]


@functools.cache
def _as_ctypes(ctype: CType) -> Any:
    match ctype.kind:
        case "void":
            return None
        case "primitive":
            return getattr(ctypes, "c_" + re.sub(r"(?<=\d)_t$", "", ctype.cname))
        case "enum":
            return ctypes.c_int
        case "pointer":
            named = _POINTERS_BY_NAME.get(ctype.item.cname)
            return named or ctypes.POINTER(_as_ctypes(ctype.item))
        case "function":
            return ctypes.CFUNCTYPE(*_signature(ctype))
        case "struct":
            return _structure(ctype.cname)
    raise NotImplementedError(f"{ctype.cname} has no ctypes form")


def _structure(name: str) -> Any:
    try:
        ffi.sizeof(name)
    except ffi.error:  # a handle, whose fields are private
        return type(name, (ctypes.Structure,), {})
    # Without slots, ctypes would take a misspelt field for a new attribute, and C would see zero.
    struct: Any = type(name, (ctypes.Structure,), {"__slots__": ()})
    itself = ffi.typeof(f"{name} *")
    struct._fields_ = [
        (field, ctypes.POINTER(struct) if ctype is itself else _as_ctypes(ctype))
        for field, ctype in struct_fields(name).items()
    ]
    return struct
