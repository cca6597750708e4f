"""elmark beside hmmlearn, dynamax, pomegranate and librosa. Run ``python -m benchmarks.hmm``."""

import argparse
import functools
import logging
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from hmmlearn import _hmmc

import elmark
from benchmarks import hmm_dynamax, hmm_features, hmm_inputs, hmm_interfaces, hmm_structure
from benchmarks import hmm_workloads as workloads
from benchmarks.harness import Table, best_time, fma_peak, geometric_mean, machine
from benchmarks.hmm_estimators import OPERATIONS, estimator_table, race_estimators
from benchmarks.hmm_race import Result, cell, race
from benchmarks.hmm_workloads import Array, Workload
from elmark import trellis

logging.getLogger("hmmlearn").setLevel(logging.ERROR)

MAIN_PEERS = ["hmmlearn", "dynamax", "jax"]
PEERS = [*MAIN_PEERS, "pomegranate", "torch", "librosa"]


def race_trellis(problem: tuple[Array, Array, Array], quick: bool) -> list[Result]:
    """Return the results of the forward pass and of Viterbi. librosa gets its input ready-made."""
    startprob, transmat, loglik = problem
    dynamax = hmm_dynamax.trellis_calls(*problem)
    forward_peers = {
        "hmmlearn": lambda: _hmmc.forward_scaling(startprob, transmat, np.exp(loglik))[0],
        "dynamax": dynamax["log_likelihood"],
    }
    viterbi_peers = {"hmmlearn": lambda: _hmmc.viterbi(*problem)[1], "dynamax": dynamax["viterbi"]}
    if not quick:
        import librosa  # compiling it takes seconds

        by_state = np.ascontiguousarray(np.exp(loglik - loglik.max()).T)
        viterbi_peers["librosa"] = lambda: librosa.sequence.viterbi(
            by_state, transmat, p_init=startprob
        )
    return [
        race(lambda: trellis.log_likelihood(*problem), forward_peers, quick=quick),
        race(lambda: trellis.viterbi(*problem)[1], viterbi_peers, quick=quick),
    ]


def trellis_table(quick: bool) -> dict[str, list[Result]]:
    """Print the time per transition cell of one sequence, and return the rows by their labels."""
    headings = (name.ljust(25) for name in ("log_likelihood", "viterbi"))
    table = Table("ns a cell: elmark / fastest peer", *headings, first_width=52)
    results = {}
    for n in (2, 4, 8, 25, 64, 256, 1024):
        problem = workloads.trellis_problem(n)
        label = f"trellis, N={n}, 1x{len(problem[2])}"
        results[label] = race_trellis(problem, quick)
        table.row(label, *(cell(result, 1e-9 * problem[2].size * n) for result in results[label]))
    return results


def summarise(rows: Mapping[str, list[Result]]) -> None:
    """Print the mean and the worst of all cells."""
    ratios = [result.ratio for row in rows.values() for result in row]
    print(f"\nAgainst the fastest peer, over {len(ratios)} cells: ", end="")
    print(f"{geometric_mean(ratios):.1f}x in the geometric mean, {min(ratios):.1f}x at worst")


def targets(quick: bool = False) -> dict[str, dict[str, float]]:
    """Print the two main tables, and return their ratios. The 50-frame call stands apart."""
    rows = estimator_table(workloads.MAIN, quick=quick) | trellis_table(quick)
    summarise(rows)
    small = race_estimators(workloads.SMALL_CALL, quick=quick)
    table = Table(f"µs: {workloads.SMALL_CALL}", "elmark", *small[0].peers, first_width=44)
    for name, result in zip(OPERATIONS, small, strict=True):
        table.row(name, *(1e6 * seconds for seconds in (result.ours, *result.peers.values())))
    return {
        label: {name: result.ratio for name, result in zip(OPERATIONS, row, strict=False)}
        for label, row in rows.items()
    }


def _further(rows: Iterable[Workload]) -> None:
    summarise(estimator_table(rows))


def _limit(table: Table, label: str, run: Callable[..., object], *problem: Array) -> None:
    startprob, transmat, loglik, lengths = problem
    in_single, threads = loglik.astype(np.float32), elmark.get_num_threads()
    elmark.set_num_threads(1)
    alone = best_time(lambda: run(*problem), 5)
    single = best_time(lambda: run(startprob, transmat, in_single, lengths), 5)
    elmark.set_num_threads(threads)
    together = best_time(lambda: run(*problem), 5)
    per_cell = alone / (loglik.size * len(startprob))
    label = f"{run.__name__}, {label}, {len(lengths)}x{lengths[0]}"
    table.row(label, per_cell * 1e9, 200 / per_cell / fma_peak(), alone / together, alone / single)


def limits() -> None:
    """Print the share of the processor's peak, and the gains from threads and single precision."""
    print(f"\nPeak of one core: {fma_peak() / 1e9:.0f} GFLOP/s, at two operations a cell")
    gains = (f"gain from {elmark.get_num_threads()} threads", "from single precision")
    table = Table("trellis", "ns a cell, one thread", "% of peak", *gains, first_width=52)
    both = (trellis.viterbi, trellis.log_likelihood)
    for n, n_sequences, length in (
        (64, 64, 500),
        (96, 64, 400),
        (128, 64, 250),
        (8, 1, 10**6),
        (1024, 1, 2000),
    ):
        problem = workloads.trellis_problem(n, n_sequences * length)
        for run in both:
            _limit(table, f"N={n}", run, *problem, np.full(n_sequences, length))
    startprob, transmat, loglik = workloads.trellis_problem(128, 16_000)
    # A state that all others reach only feebly keeps every source in the running.
    np.fill_diagonal(transmat, 1e-3)
    transmat[:, 0] /= 1000
    transmat /= transmat.sum(axis=1, keepdims=True)
    _limit(
        table,
        "N=128, unprunable",
        trellis.viterbi,
        startprob,
        transmat,
        loglik / 10,
        np.full(64, 250),
    )
    for run in (*both, trellis.posteriors):
        problem = hmm_structure.left_to_right(10, 500_000, sharpness=1)
        _limit(table, "N=10, left to right", run, *problem, np.array([500_000]))


PARTS: dict[str, Callable[[], object]] = {
    "targets": targets,
    "limits": limits,
    "families": functools.partial(_further, workloads.FAMILIES),
    "shapes": functools.partial(_further, workloads.SHAPES),
    "features": hmm_features.features,
    "structure": hmm_structure.structure,
    "inputs": hmm_inputs.inputs,
    "interfaces": hmm_interfaces.interfaces,
}


def main() -> None:
    """Run the parts that the command line names, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parts = parser.parse_args().only or PARTS
    print(machine(PEERS))
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
