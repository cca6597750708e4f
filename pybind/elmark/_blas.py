"""Keeps BLAS on one thread. Its workers would spin against the pool's, and change the last bits."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  # brings a BLAS of its own, which the controller must see
import threadpoolctl

_lock = threading.Lock()
_usual_threads: list[int] = []
_holders: set[object] = set()


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    """Do what threadpoolctl's `limit` does, at a tenth of its cost."""
    for library, count in zip(_libraries(), counts, strict=False):
        library.set_num_threads(count)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Set the process-wide limit, and lift it when the last thread that needs it is done."""
    holder = object()
    try:
        with _lock:
            if not _holders:
                _usual_threads[:] = [library.get_num_threads() for library in _libraries()]
                _set_threads([1] * len(_usual_threads))
            _holders.add(holder)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _set_threads(_usual_threads)
