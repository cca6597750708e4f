"""The pool beside other work: its time over that of one thread, under the same load.

Run as ``python -m benchmarks.contention``. Times are means, since a stall is what is looked for.
"""

import functools
import itertools
import multiprocessing
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import elmark
from benchmarks.harness import Table, machine
from elmark import trellis

Call = Callable[[], object]


def _trellis(function: Callable[..., object], n_states: int, n_frames: int) -> Call:
    rng = np.random.default_rng(0)
    chain = rng.dirichlet(np.ones(n_states), n_states + 1)
    return functools.partial(function, chain[0], chain[1:], -rng.random((n_frames, n_states)))


def _em_steps(n_states: int, n_frames: int) -> Call:
    X = np.random.default_rng(0).normal(size=(n_frames, 8))
    model = elmark.hmm.GaussianHMM(n_states, n_iter=1, random_state=0).fit(X[:500])
    return functools.partial(model.set_params(init_params="", n_iter=2, tol=0).fit, X)


def _elm_training(n_samples: int, n_neurons: int) -> Call:
    X = np.random.default_rng(0).normal(size=(n_samples, 50))
    model = elmark.ELM(50, 1, random_state=0)
    model.add_neurons(n_neurons, "sigm")
    return functools.partial(model.train, X, X[:, :1])


WORKLOADS: dict[str, Callable[[], Call]] = {
    "Score, 16 states, 20,000 frames": lambda: _trellis(trellis.log_likelihood, 16, 20_000),
    "Posteriors, 64 states, 20,000 frames": lambda: _trellis(trellis.posteriors, 64, 20_000),
    "EM, 16 Gaussians, 100,000 frames": lambda: _em_steps(16, 100_000),
    "Score, 1,024 states, 100 frames": lambda: _trellis(trellis.log_likelihood, 1024, 100),
    "Viterbi, 1,024 states, 100 frames": lambda: _trellis(trellis.viterbi, 1024, 100),
    "ELM, 300 neurons, 10,000 samples": lambda: _elm_training(10_000, 300),
    "ELM, 1,000 neurons, 2,000 samples": lambda: _elm_training(2000, 1000),
}


def _compete(name: str | None, threads: Any, ready: Any, stop: Any) -> None:
    """Repeat a workload, or an empty loop, on as many threads as the timed process has."""
    call = WORKLOADS[name]() if name else lambda: sum(range(10_000))
    ready.set()
    while not stop.is_set():
        if elmark.get_num_threads() != threads.value:
            elmark.set_num_threads(threads.value)
        call()


# For each load: how many rivals there are, what they run in, and whether that is the same workload.
_PROCESSES = multiprocessing.get_context("spawn")
LOADS: dict[str, tuple[int, Any, bool]] = {
    "idle": (0, None, False),
    "a busy core": (1, _PROCESSES.Process, False),
    "two processes": (1, _PROCESSES.Process, True),
    "two threads": (1, threading.Thread, True),
}


@contextmanager
def _load(load: str, name: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that sets the number of threads, here and in the rival."""
    count, kind, is_same = LOADS[load]
    usual = elmark.get_num_threads()
    threads, ready, stop = _PROCESSES.Value("i", usual), _PROCESSES.Event(), _PROCESSES.Event()
    arguments = (name if is_same else None, threads, ready, stop)
    rivals = [kind(target=_compete, args=arguments) for _ in range(count)]

    def set_threads(n: int) -> None:
        threads.value = n
        elmark.set_num_threads(n)

    for rival in rivals:
        rival.start()
    try:
        if rivals and not ready.wait(60):
            raise RuntimeError("the rival did not start")
        yield set_threads
    finally:
        stop.set()
        for rival in rivals:
            rival.join()
        elmark.set_num_threads(usual)


def _mean_time(call: Call, seconds: float) -> float:
    call()  # also lets the rival finish a call under the earlier setting
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    return elapsed / calls


def slowdown(name: str, load: str, seconds: float = 0.15, rounds: int = 3) -> float:
    """Return the time of a workload on the pool, over its time on one thread. They take turns."""
    call, totals = WORKLOADS[name](), {elmark.get_num_threads(): 0.0, 1: 0.0}
    with _load(load, name) as set_threads:
        for _, threads in itertools.product(range(rounds), totals):
            set_threads(threads)
            totals[threads] += _mean_time(call, seconds)
    return totals[elmark.get_num_threads()] / totals[1]


def import_milliseconds(repeats: int = 9) -> float:
    """Return the median time of ``import elmark`` in a new process that has imported NumPy."""
    code = "import numpy, time; t = time.time(); import elmark; print(time.time() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(repeats))
    return 1000 * statistics.median(map(float, runs))


def report(names: Iterable[str] = WORKLOADS, loads: Iterable[str] = LOADS) -> float:
    """Print the table of slowdowns, and return the worst."""
    loads = list(loads)
    table, ratios = Table("Time on the pool / on one thread", *loads), []
    for name in names:
        ratios += (row := [slowdown(name, load) for load in loads])
        table.row(name, *row)
    return max(ratios)


if __name__ == "__main__":
    print(machine())
    report()
    print(f"\n`import elmark` adds {import_milliseconds():.0f} ms to NumPy's import.")
