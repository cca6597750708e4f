"""Keeps BLAS on one thread. Its workers would spin against the pool's, and change the last bits."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  # brings a BLAS of its own, which the controller must see
import threadpoolctl


class OneThread:
    """Does what threadpoolctl's `limit` does, at a tenth of its cost and for several threads."""

    def __init__(self, libraries: Callable[[], Sequence[Any]]) -> None:
        self._libraries = functools.cache(libraries)
        self._lock = threading.Lock()
        self._usual: list[int] = []
        self._holders: set[object] = set()

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries(), counts, strict=False):
            library.set_num_threads(count)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Set the process-wide limit, and lift it when the last thread that needs it is done."""
        holder = object()
        try:
            with self._lock:
                if not self._holders:
                    self._usual = [library.get_num_threads() for library in self._libraries()]
                    self._set([1] * len(self._usual))
                self._holders.add(holder)
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                if not self._holders:
                    self._set(self._usual)


one_blas_thread = OneThread(
    lambda: threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
)
