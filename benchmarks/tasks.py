"""The cost of an array_mul task, and the size at which a second thread pays.

Run as ``python -m benchmarks.tasks``. It builds tasks.c with the system's C compiler.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import elmark
from benchmarks.harness import Table, best_time, compiled_c, machine
from elmark import tasks

SIZES = (32, 64, 128, 192, 256, 384, 512, 1024, 2048)
SMALL = 16  # states at which the arithmetic of a task is negligible
STEPS = 20
PAYS = 1.1  # a smaller gain is within the noise

Steps = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def steps_in_c(
    run_steps: Callable[..., int], n_tasks: int, columns: np.ndarray, emission: np.ndarray
) -> np.ndarray:
    """Return delta after `STEPS` steps from ones."""
    n = len(columns)
    deltas, best = np.ones((2, n)), np.empty(n, np.intc)
    arrays = (ctypes.c_void_p(a.ctypes.data) for a in (columns, emission, deltas, best))
    if run_steps(STEPS, n, n_tasks, *arrays):
        raise RuntimeError("a task was refused")
    return deltas[STEPS % 2]


def steps_in_python(n_tasks: int, columns: np.ndarray, emission: np.ndarray) -> np.ndarray:
    """Return delta after `STEPS` steps from ones."""
    n = len(columns)
    blocks = list(zip(columns.reshape(n_tasks, -1, n), emission.reshape(n_tasks, -1), strict=True))
    delta = np.ones(n)
    for _ in range(STEPS):
        futures = [tasks.array_mul(delta, *block) for block in blocks]
        tasks.join_all()
        delta = np.concatenate([future.result()[0] for future in futures])
    return delta


def step_microseconds(steps: Steps, n: int, n_tasks: int, threads: int) -> float:
    """Return the time of one step of `n` states, once its result agrees with NumPy's."""
    elmark.set_num_threads(threads)
    rng = np.random.default_rng(0)
    columns, emission, expected = rng.random((n, n)), rng.random(n), np.ones(n)
    for _ in range(STEPS):
        expected = emission * (columns * expected).max(axis=1)
    np.testing.assert_array_equal(steps(n_tasks, columns, emission), expected)
    return 1e6 * best_time(lambda: steps(n_tasks, columns, emission), 5) / STEPS


def main() -> None:
    """Print both tables."""
    print(machine())
    callers: dict[str, Steps] = {
        "C": partial(steps_in_c, compiled_c(Path(__file__).with_suffix(".c")).run_steps),
        "Python": steps_in_python,
    }

    table = Table("us per task of one short column", "1 thread", "2 threads")
    for name, steps in callers.items():
        table.row(name, *(step_microseconds(steps, SMALL, SMALL, k) / SMALL for k in (1, 2)))

    for name, steps in callers.items():
        table = Table(f"us per step from {name}", "1 task, 1 thread", "2 tasks, 2 threads", "gain")
        pays_from = None
        for n in SIZES:
            one, two = (step_microseconds(steps, n, k, k) for k in (1, 2))
            table.row(f"{n} states", one, two, one / two)
            pays_from = (pays_from or n) if one / two >= PAYS else None
        verdict = f"from {pays_from} states" if pays_from else "at none of these sizes"
        print(f"\nFrom {name}, a second thread pays {verdict}.")


if __name__ == "__main__":
    main()
