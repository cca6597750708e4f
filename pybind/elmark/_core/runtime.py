"""Threads, back ends and memory."""

import operator
import os

import threadpoolctl

from elmark._core.native import check, lib, text

_SURE_BYTES = 1 << 26  # asking for the limit reads files


def get_num_threads() -> int:
    """Return how many threads one call may use, its caller included."""
    return int(lib.elmark_get_num_threads())


def set_num_threads(n: int) -> None:
    """Let each call use up to `n` threads. Results do not depend on the number."""
    check(lib.elmark_set_num_threads(operator.index(n)))


def backend() -> str:
    """Return the SIMD back end in use: "avx512", "avx2", "neon" or "generic"."""
    return text(lib.elmark_backend())


def set_backend(name: str) -> None:
    """Switch to a back end that this processor runs, or raise ValueError."""
    check(lib.elmark_set_backend(name.encode()))


def require_memory(n_bytes: float, purpose: str) -> None:
    """Raise MemoryError if `n_bytes` cannot be had, before the system kills the process for it."""
    if n_bytes > _SURE_BYTES and n_bytes > (limit := lib.elmark_memory_limit()):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB, and this process may use {limit / 1e9:,.1f}"
        )


def version() -> str:
    """Return the version of the C library, which is that of the package."""
    return text(lib.elmark_version())


class _PoolController(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets ``threadpoolctl.threadpool_limits`` govern the pool."""

    user_api = internal_api = "elmark"
    filename_prefixes = ("libelmark",)
    check_symbols = ("elmark_set_num_threads",)

    get_num_threads = staticmethod(get_num_threads)
    set_num_threads = staticmethod(set_num_threads)
    get_version = staticmethod(version)


threadpoolctl.register(_PoolController)

# C has no way to report a name that it cannot honour; a Python user should hear of it.
if forced := os.environ.get("ELMARK_BACKEND"):
    set_backend(forced)
