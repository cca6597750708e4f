"""elmark beside hmmlearn, dynamax and librosa. Run ``python -m benchmarks.hmm``."""

import argparse
import logging
from collections.abc import Callable, Iterable
from typing import Any

import hmmlearn.hmm
import librosa
import numpy as np
from hmmlearn import _hmmc

import elmark
from benchmarks import hmm_dynamax, hmm_features, hmm_inputs
from benchmarks import hmm_workloads as workloads
from benchmarks.harness import Table, best_time, fma_peak, geometric_mean, machine
from benchmarks.hmm_race import Calls, Result, race
from benchmarks.hmm_workloads import Array, Workload
from elmark import hmm, trellis

OPERATIONS = ("score", "decode", "predict_proba", "EM step")


def estimator_calls(workload: Workload, X: Array, library: Any, **settings: Any) -> Calls:
    """Return the four operations of an estimator with hmmlearn's interface."""
    parameters = workload.parameters()
    lengths = workload.lengths if workload.n_sequences > 1 else None
    model, trained = (workload.model(library, parameters, **settings) for _ in range(2))
    # hmmlearn's setter checks covariances at some length, which is no part of an EM step.
    start = {name: value for name, value in vars(trained).items() if isinstance(value, np.ndarray)}

    def em_step() -> Any:
        vars(trained).update(start)
        return trained.fit(X, lengths).transmat_

    return {
        "score": lambda: model.score(X, lengths),
        "decode": lambda: model.decode(X, lengths)[1],
        "predict_proba": lambda: model.predict_proba(X, lengths),
        "EM step": em_step,
    }


def race_estimators(workload: Workload) -> list[Result]:
    """Return the result of each of `OPERATIONS`."""
    X = workload.frames()
    ours = estimator_calls(workload, X, hmm)
    scaling = estimator_calls(workload, X, hmmlearn.hmm, implementation="scaling")
    dynamax = hmm_dynamax.calls(workload, X)
    whole_step = dynamax["EM step"]
    dynamax["EM step"] = lambda: whole_step()[0]
    return [race(ours[op], {"hmmlearn": scaling[op], "dynamax": dynamax[op]}) for op in OPERATIONS]


def cell(result: Result, unit: float) -> str:
    """Return our time, the fastest peer's time and initial, and the ratio."""
    ours, theirs = (float(f"{s / unit:.3g}") for s in (result.ours, min(result.peers.values())))
    return f"{ours:g} / {theirs:g} {result.fastest_peer[0]}: {result.ratio:.1f}x"


def estimator_table(rows: Iterable[Workload]) -> list[Result]:
    """Print a row for each workload, and return all cells."""
    table = Table("ms: elmark / fastest peer", *(op.ljust(25) for op in OPERATIONS), first_width=44)
    results = []
    for workload in rows:
        results += race_estimators(workload)
        table.row(str(workload), *(cell(result, 1e-3) for result in results[-len(OPERATIONS) :]))
    return results


def race_trellis(problem: tuple[Array, Array, Array]) -> list[Result]:
    """Return the results of Viterbi and of the forward pass. librosa gets its input ready-made."""
    startprob, transmat, loglik = problem
    likelihoods, dynamax = np.exp(loglik), hmm_dynamax.trellis_calls(*problem)
    by_state = np.ascontiguousarray(likelihoods.T / likelihoods.max())
    viterbi_peers = {
        "hmmlearn": lambda: _hmmc.viterbi(*problem)[1],
        "dynamax": dynamax["viterbi"],
        "librosa": lambda: librosa.sequence.viterbi(by_state, transmat, p_init=startprob),
    }
    forward_peers = {
        "hmmlearn": lambda: _hmmc.forward_scaling(startprob, transmat, np.exp(loglik))[0],
        "dynamax": dynamax["log_likelihood"],
    }
    return [
        race(lambda: trellis.viterbi(*problem)[1], viterbi_peers),
        race(lambda: trellis.log_likelihood(*problem), forward_peers),
    ]


def trellis_table() -> list[Result]:
    """Print the time per transition cell of one sequence, and return all cells."""
    headings = (name.ljust(25) for name in ("viterbi", "log_likelihood"))
    table = Table("trellis, ns a cell: elmark / fastest peer", *headings, first_width=44)
    results = []
    for n in (2, 4, 8, 25, 64, 256, 1024):
        problem = workloads.trellis_problem(n)
        results += race_trellis(problem)
        unit = 1e-9 * problem[2].size * n
        table.row(f"N={n}, 1x{len(problem[2])}", *(cell(result, unit) for result in results[-2:]))
    return results


def targets() -> None:
    """Print the two main tables and their summary. The 50-frame call is reported on its own."""
    ratios = [result.ratio for result in estimator_table(workloads.MAIN) + trellis_table()]
    print(f"\nAgainst the fastest peer, over {len(ratios)} cells: ", end="")
    print(f"{geometric_mean(ratios):.1f}x in the geometric mean, {min(ratios):.1f}x at worst")
    table = Table(f"µs: {workloads.SMALL_CALL}", "elmark", "hmmlearn", "dynamax", first_width=44)
    for name, result in zip(OPERATIONS, race_estimators(workloads.SMALL_CALL), strict=True):
        table.row(name, *(1e6 * seconds for seconds in (result.ours, *result.peers.values())))


def families() -> None:
    """Print the other emission families."""
    ratios = [result.ratio for result in estimator_table(workloads.FAMILIES)]
    print(f"\n{geometric_mean(ratios):.1f}x in the geometric mean, {min(ratios):.1f}x at worst")


def limits() -> None:
    """Print the share of the processor's peak, and the gain from its threads."""
    threads = elmark.get_num_threads()
    print(f"\nPeak of one core: {fma_peak() / 1e9:.0f} GFLOP/s, at two operations a cell")
    table = Table("trellis", "ns a cell, one thread", "% of peak", f"gain from {threads} threads")
    for n, n_sequences, length in ((64, 64, 500), (128, 64, 250), (8, 1, 10**6), (1024, 1, 500)):
        problem = (*workloads.trellis_problem(n, n_sequences * length), [length] * n_sequences)
        for run in (trellis.viterbi, trellis.log_likelihood):
            elmark.set_num_threads(1)
            alone = best_time(lambda run=run, problem=problem: run(*problem), 5)
            elmark.set_num_threads(threads)
            together = best_time(lambda run=run, problem=problem: run(*problem), 5)
            per_cell = alone / (problem[2].size * n)
            label = f"{run.__name__}, N={n}, {n_sequences}x{length}"
            table.row(label, per_cell * 1e9, 200 / per_cell / fma_peak(), alone / together)


PARTS: dict[str, Callable[[], None]] = {
    "targets": targets,
    "limits": limits,
    "families": families,
    "features": hmm_features.features,
    "structure": hmm_features.structure,
    "inputs": hmm_inputs.inputs,
}


def main() -> None:
    """Run the parts that the command line names, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    parts = parser.parse_args().only or PARTS
    print(machine(["hmmlearn", "dynamax", "jax", "librosa"]))
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
