"""What every benchmark shares: timing, tables, and a description of the machine."""

import ctypes
import functools
import importlib.metadata
import platform
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import elmark

__all__ = ["Table", "best_time", "compiled_c", "fma_peak", "geometric_mean", "machine"]

PAUSE_SECONDS = 0.1  # BLAS workers keep spinning for about this long after a call
_SHORTEST_RUN_SECONDS = 0.01

Clock = Callable[[], float]


def best_time(
    call: Callable[[], object],
    repeats: int = 3,
    *,
    pause: bool = True,
    clock: Clock = time.perf_counter,
) -> float:
    """Return the seconds that `call` takes in the best of `repeats` runs, after a pause.

    A run repeats a short call until 10 ms have passed, and counts the mean.
    """
    time.sleep(PAUSE_SECONDS * pause)
    return min(_mean_time(call, clock) for _ in range(repeats))


def _mean_time(call: Callable[[], object], clock: Clock) -> float:
    start, calls = clock(), 0
    while (elapsed := clock() - start) < _SHORTEST_RUN_SECONDS or not calls:
        call()
        calls += 1
    return elapsed / calls


class Table:
    """A Markdown table that prints each row as soon as it is measured."""

    def __init__(self, *headings: str, first_width: int = 36) -> None:
        self._widths = [first_width, *(max(len(heading), 7) for heading in headings[1:])]
        print()
        self.row(*headings)
        self.row("-" * first_width, *("-" * (width - 1) + ":" for width in self._widths[1:]))

    def row(self, label: str, *cells: str | float | None) -> None:
        """Print a row. Numbers get three significant digits; None and missing cells are blank."""
        texts: Sequence[str] = [*map(_text, cells), *[""] * (len(self._widths) - 1 - len(cells))]
        padded = map(str.rjust, texts, self._widths[1:])
        print("|", " | ".join([label.ljust(self._widths[0]), *padded]), "|", flush=True)


def _text(cell: str | float | None) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"


def machine(packages: Iterable[str] = ()) -> str:
    """Return one line on the processor, the threads and the versions, those of `packages` too."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    names = ("elmark", "numpy", "scipy", *packages)
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return (
        f"{model[1] if model else platform.machine()}, {elmark.get_num_threads()} threads, "
        f"{elmark.backend()}; Python {platform.python_version()}, {versions}"
    )


def compiled_c(source: Path) -> ctypes.CDLL:
    """Return a C file built with the system's compiler, and linked to the package's library."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{source.stem}.so"
        flags = ["-O2", "-shared", "-fPIC", f"-I{elmark.get_include()}"]
        subprocess.run(["cc", *flags, source, elmark.get_library(), "-o", library], check=True)
        return ctypes.CDLL(library)


_VECTOR_BYTES = {"avx512": 64, "avx2": 32, "neon": 16, "generic": 16}
_FMA_LOOP = """
typedef double vec __attribute__((vector_size(BYTES)));
double spin(long rounds, double factor) {
    vec sums[CHAINS], total = {0};
    for (int i = 0; i < CHAINS; i++) sums[i] = (vec){0} + i;
    while (rounds--)
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++) total += sums[i];
    return total[0];
}
"""


def fma_peak(threads: int = 1, clock: Clock = time.perf_counter) -> float:
    """Return the double-precision FLOP/s of `threads` threads that do nothing but multiply-add.

    Single precision has twice this. The loop is built with the system's C compiler.
    """
    return _fma_peak(elmark.backend(), threads, clock)


@functools.cache
def _fma_peak(backend: str, threads: int, clock: Clock) -> float:
    vector_bytes, rounds = _VECTOR_BYTES[backend], 20_000_000
    chains = 16 if backend in ("avx512", "neon") else 12
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    flags += [f"-DBYTES={vector_bytes}", f"-DCHAINS={chains}"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/spin.so"
        subprocess.run(
            ["cc", *flags, "-xc", "-", "-o", library], input=_FMA_LOOP, text=True, check=True
        )
        spin = ctypes.CDLL(library).spin
    spin.argtypes = [ctypes.c_long, ctypes.c_double]
    with ThreadPoolExecutor(threads) as pool:
        seconds = best_time(
            lambda: list(pool.map(spin, [rounds] * threads, [0.5] * threads)), 7, clock=clock
        )
    return 2 * chains * (vector_bytes // 8) * rounds * threads / seconds
