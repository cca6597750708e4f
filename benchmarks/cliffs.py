"""Dense HMMs by states, sequences and back end. Run ``python -m benchmarks.cliffs``.

Each cell is the share of one core's multiply-add peak, in processor time on one thread. A score
takes one multiply-add for each transition cell, and expected counts take three. A cliff shows as a
cell far below its neighbours, or as a wider back end that is slower than a narrower one.
"""

import argparse
import contextlib
import functools
import time
from collections.abc import Callable

import numpy as np

import elmark
from benchmarks.harness import Table, best_time, fma_peak, machine
from benchmarks.hmm_workloads import Array
from elmark import trellis

PRODUCTS: dict[Callable[..., object], int] = {trellis.log_likelihood: 1, trellis.expected_counts: 3}


def problem(n_states: int, n_sequences: int, length: int) -> tuple[Array, Array, Array, Array]:
    """Return the arguments of `trellis` for a chain that stays with a probability of 0.9."""
    rng = np.random.default_rng(0)
    transmat = 0.9 * np.eye(n_states) + 0.1 * rng.dirichlet(np.ones(n_states), n_states)
    loglik = rng.normal(-3, 2, (n_sequences * length, n_states))
    return rng.dirichlet(np.ones(n_states)), transmat, loglik, np.full(n_sequences, length)


def peaks() -> dict[str, float]:
    """Return the FLOP/s of each vector back end that runs here, the widest first."""
    found, default = {}, elmark.backend()
    for name in dict.fromkeys([default, "avx2"]):
        with contextlib.suppress(ValueError):
            elmark.set_backend(name)
            found[name] = fma_peak(clock=time.process_time)
    elmark.set_backend(default)
    return found


def sweep(states: list[int], sequences: list[int], length: int) -> None:
    """Print a table for each call, with a row for each number of states and back end."""
    peak_of = peaks()
    print(", ".join(f"{name}: {peak / 1e9:.0f} GFLOP/s" for name, peak in peak_of.items()))
    for run, products in PRODUCTS.items():
        table = Table(f"{run.__name__}, % of peak", *(f"{k}x{length}" for k in sequences))
        for n in states:
            seconds: dict[str, list[float]] = {name: [] for name in peak_of}
            for k in sequences:
                call = functools.partial(run, *problem(n, k, length))
                for name, row in seconds.items():
                    elmark.set_backend(name)
                    row.append(best_time(call, pause=False, clock=time.thread_time))
            operations = 2 * products * n * n * length * np.array(sequences)
            for name, row in seconds.items():
                table.row(f"N={n}, {name}", *(100 * operations / row / peak_of[name]))
            (wide, wide_seconds), *others = seconds.items()
            for name, row in others:
                table.row(f"N={n}, speed of {wide} over {name}", *np.divide(row, wide_seconds))


def main() -> None:
    """Run the sweep."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--states", type=int, nargs="+", default=[48, 100, 200, 400])
    parser.add_argument("--sequences", type=int, nargs="+", default=[1, 2, 3, 4, 6, 8, 12, 16, 64])
    parser.add_argument("--length", type=int, default=1200, help="frames in each sequence")
    arguments = parser.parse_args()
    elmark.set_num_threads(1)
    print(machine())
    sweep(arguments.states, arguments.sequences, arguments.length)


if __name__ == "__main__":
    main()
