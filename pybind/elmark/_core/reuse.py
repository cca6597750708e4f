"""Keeps what was last built for an owner, for as long as it is asked for with the same values.

Users change arrays in place, so the values themselves are compared. Nothing is stored on the owner,
whose copies, pickles and files therefore know nothing of this.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from elmark._core.native import lib

_Result = TypeVar("_Result")

# Beyond this, building costs little beside using, and the memory is better given back.
MOST_BYTES = 1 << 20
_MOST_ITEMS = 16
_IMMUTABLE = frozenset({type(None), str, int, float})
_latest: dict[int, tuple[list[Any], Any, object]] = {}


def reused(owner: object, values: Sequence[Any], build: Callable[[], _Result]) -> _Result:
    """Return ``build()``, which must depend on `values` alone and never be changed."""
    marks = [lib.elmark_backend()]
    if not _add_marks(marks, values):
        return build()
    place = id(owner)
    entry = _latest.get(place)
    if entry is None or entry[0] != marks:
        entry = _latest[place] = marks, build(), _undertaker(owner, place)
    result: _Result = entry[1]
    return result


def _undertaker(owner: object, place: int) -> object:
    forget = _latest.pop  # the module's names may be gone when the owner is collected
    return weakref.ref(owner, lambda _: forget(place, None))


def _add_marks(marks: list[Any], values: Sequence[Any]) -> bool:
    """Add all that there is to the values, or tell that one is too large or of another kind."""
    for value in values:
        kind = type(value)
        if kind in _IMMUTABLE:
            marks.append(value)
        elif kind is np.ndarray and value.nbytes <= MOST_BYTES and not value.dtype.hasobject:
            marks.append((value.shape, value.dtype, value.tobytes()))
        elif kind in (np.int64, np.float64):
            marks.append(value.item())  # NumPy would compare it with each item of another mark
        elif kind in (list, tuple) and len(value) <= _MOST_ITEMS:
            marks.append(inner := list[Any]())
            if not _add_marks(inner, value):
                return False
        else:
            return False
    return True
