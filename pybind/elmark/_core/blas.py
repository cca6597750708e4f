"""Keeps BLAS on one thread. Its workers would spin against the pool's, and change the last bits."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  # brings a BLAS of its own, which the controller must see
import threadpoolctl

_Counts = list[tuple[Any, int]]


class OneThread:
    """Does what threadpoolctl's `limit` does, at a fraction of its cost and for several threads."""

    def __init__(self, libraries: Callable[[], Sequence[Any]]) -> None:
        self._libraries = functools.cache(lambda: _by_scope(libraries()))
        self._lock = threading.Lock()
        self._usual: _Counts = []
        self._holders: dict[object, int] = {}  # each with its thread
        os.register_at_fork(after_in_child=self._forget_other_threads)

    def _forget_other_threads(self) -> None:
        self._lock, holders = threading.Lock(), self._holders.items()
        self._holders = {key: thread for key, thread in holders if thread == threading.get_ident()}
        if holders and not self._holders:
            _restore(self._usual)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Set the limit. One for the process is lifted when the last thread is done with it."""
        holder, own = object(), _Counts()
        try:
            with self._lock:
                shared, per_thread = self._libraries()
                if not self._holders:
                    _limit(shared, self._usual)
                self._holders[holder] = threading.get_ident()
            _limit(per_thread, own)
            yield
        finally:
            _restore(own)
            with self._lock:
                self._holders.pop(holder, None)
                if not self._holders:
                    _restore(self._usual)


def _by_scope(libraries: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Return the libraries whose limit holds for the process, and those with one per thread."""
    per_thread = [
        library
        for library in libraries
        if (api := getattr(library, "internal_api", None)) == "mkl"
        or (api == "openblas" and library.threading_layer == "openmp")
    ]
    return [library for library in libraries if library not in per_thread], per_thread


def _limit(libraries: list[Any], usual: _Counts) -> None:
    for library in libraries:
        if (count := library.get_num_threads()) != 1:
            usual.append((library, count))
            _set(library, 1)


def _restore(usual: _Counts) -> None:
    while usual:
        _set(*usual.pop())


def _set(library: Any, count: int) -> None:
    # The first thread to set OpenBLAS's limit owns it, and others are then silently ignored.
    threadpoolctl.OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    threadpoolctl.OpenBLASController.clear_controlling_thread()


one_blas_thread = OneThread(
    lambda: threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
)
