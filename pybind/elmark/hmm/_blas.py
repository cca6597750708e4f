"""Keeps small products and factorisations on one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users: list[Any] = []


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS, whose idle workers would spin on the pool's cores and whose sums would vary.

    The limit is global, so the first thread to enter sets it and the last to leave lifts it.
    """
    with _lock:
        _users.append(_users[0] if _users else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _users.pop()
            if not _users:
                limit.restore_original_limits()
