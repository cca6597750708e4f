"""The HMM benchmark's structured transitions, and models that need wide numbers."""

import numpy as np
from hmmlearn import _hmmc

from benchmarks.harness import Table, best_time
from benchmarks.hmm_race import cell, race
from benchmarks.hmm_workloads import Array, sticky_matrix, trellis_problem
from elmark import trellis


def _structured_matrices(n: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    distance = np.abs(np.arange(n) - np.arange(n)[:, None])
    weights = {
        "dense": sticky_matrix(rng, n),
        "band of 21": np.maximum(11 - distance, 0),
        "that band, filled to run as dense": np.maximum(11 - distance, 1e-60 * rng.random((n, n))),
        "sparse, 10 a row": (rng.random((n, n)) < 9 / n) + np.eye(n),
        "stay or jump": np.eye(n) + 0.1 / n,
    }
    return {name: w / w.sum(axis=1, keepdims=True) for name, w in weights.items()}


def _structured() -> None:
    operations = (trellis.viterbi, trellis.log_likelihood, trellis.posteriors)
    for n_sequences, length in ((1, 5000), (16, 500)):
        startprob, _, loglik = trellis_problem(1000, n_sequences * length)
        label = f"ms (gain over dense): N=1000, {n_sequences}x{length}"
        table, dense = Table(label, *(f.__name__.ljust(14) for f in operations), first_width=44), []
        for name, transmat in _structured_matrices(1000).items():
            problem = (startprob, transmat, loglik, [length] * n_sequences)
            seconds = [best_time(lambda f=f, problem=problem: f(*problem), 2) for f in operations]
            dense = dense or seconds
            gains = zip(seconds, dense, strict=True)
            table.row(name, *(f"{1e3 * s:.1f} ({d / s:.1f}x)" for s, d in gains))


def left_to_right(n: int, n_frames: int, sharpness: float) -> tuple[Array, Array, Array]:
    """Return a chain that passes through its states in order, and random log-likelihoods."""
    transmat = 0.99 * np.eye(n) + 0.01 * np.eye(n, k=1)
    transmat[-1, -1] = 1
    return np.eye(n)[0], transmat, sharpness * trellis_problem(n, n_frames)[2]


def _log_posteriors(*problem: Array) -> Array:
    logs = _hmmc.forward_log(*problem)[1] + _hmmc.backward_log(*problem)
    weights: Array = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _exact(table: Table, n: int, n_sequences: int, length: int) -> None:
    *chain, loglik = left_to_right(n, n_sequences * length, sharpness=100)
    problem, sequences = (*chain, loglik, [length] * n_sequences), np.split(loglik, n_sequences)
    results = [
        race(
            lambda: trellis.log_likelihood(*problem),
            {"hmmlearn": lambda: sum(_hmmc.forward_log(*chain, one)[0] for one in sequences)},
        ),
        race(
            lambda: trellis.posteriors(*problem)[1],
            {"hmmlearn": lambda: np.vstack([_log_posteriors(*chain, one) for one in sequences])},
        ),
    ]
    table.row(f"N={n}, {n_sequences}x{length}", *(cell(result, 1e-3) for result in results))


def structure() -> None:
    """Print structured transitions beside the dense kernel, and wide numbers beside hmmlearn."""
    _structured()
    headings = (name.ljust(25) for name in ("log_likelihood", "posteriors"))
    table = Table("ms: left to right, sharp; elmark / log mode", *headings, first_width=44)
    for sizes in (
        (2, 1, 100_000),
        (3, 1, 100_000),
        (5, 1, 50_000),
        (5, 500, 100),
        (10, 1, 20_000),
        (100, 1, 2000),
    ):
        _exact(table, *sizes)
