"""The HMM benchmark's input-dependent transitions."""

import jax
import numpy as np
from dynamax.hidden_markov_model import inference

from benchmarks.harness import Table, best_time
from benchmarks.hmm_dynamax import compiled, gaussian_log_likelihoods
from benchmarks.hmm_race import race
from benchmarks.hmm_workloads import DIAG, Array, Workload, sticky_matrix
from elmark import hmm

OPERATIONS = ("score", "predict", "predict_proba")


def _tables(table: Table, workload: Workload) -> None:
    rng, parameters, X = np.random.default_rng(0), workload.parameters(), workload.frames()
    tables = np.array([sticky_matrix(rng, workload.n_states) for _ in range(4)])
    fixed = workload.model(hmm, parameters)
    varying = workload.model(hmm, parameters | {"transmat_": tables}, transitions="table")
    inputs = rng.integers(0, 4, len(X), dtype=np.uint8)
    ratios = [
        best_time(lambda op=op: getattr(varying, op)(X, inputs=inputs))
        / best_time(lambda op=op: getattr(fixed, op)(X))
        for op in OPERATIONS
    ]
    table.row(str(workload), *ratios)


def _time_varying(p: dict[str, Array], X: Array, inputs: Array) -> tuple[Array, Array, Array]:
    logits = jax.numpy.log(p["transmat_"]) + jax.numpy.tensordot(
        inputs[1:], p["transition_coef_"], (1, 2)
    )
    return (
        p["startprob_"],
        jax.nn.softmax(logits),
        gaussian_log_likelihoods(p["means_"], p["covars_"], X),
    )


def _logistic(table: Table, workload: Workload) -> None:
    rng, n, X = np.random.default_rng(0), workload.n_states, workload.frames()
    parameters = workload.parameters() | {"transition_coef_": rng.normal(0, 0.5, (n, n, 3))}
    model, inputs = (
        workload.model(hmm, parameters, transitions="logistic"),
        rng.normal(size=(len(X), 3)),
    )
    theirs = (
        lambda *a: inference.hmm_filter(*_time_varying(*a)).marginal_loglik,
        lambda *a: inference.hmm_posterior_mode(*_time_varying(*a)),
        lambda *a: inference.hmm_smoother(*_time_varying(*a)).smoothed_probs,
    )
    ratios = [
        race(
            lambda op=op: getattr(model, op)(X, inputs=inputs),
            {"dynamax": compiled(peer, parameters, X, inputs)},
        ).ratio
        for op, peer in zip(OPERATIONS, theirs, strict=True)
    ]
    table.row(str(workload), *ratios)


def inputs() -> None:
    """Print tables beside fixed transitions, and logistic transitions beside dynamax."""
    table = Table("4 tables: time over that of one matrix", *OPERATIONS, first_width=44)
    for n_features in (1, 8):
        for n in (2, 4, 8, 16, 32):
            _tables(table, Workload("GaussianHMM", n_features, n, 1, 1_600_000 // n, DIAG))
    table = Table("Logistic, 3 covariates: gain over dynamax", *OPERATIONS, first_width=44)
    for n, length in ((2, 200_000), (4, 100_000), (8, 50_000), (24, 10_000)):
        _logistic(table, Workload("GaussianHMM", 2, n, 1, length, DIAG))
