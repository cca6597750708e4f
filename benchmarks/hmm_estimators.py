"""Races the four main operations of an estimator."""

from collections.abc import Iterable
from typing import Any

import hmmlearn.hmm
import numpy as np

from benchmarks import hmm_dynamax
from benchmarks.harness import Table
from benchmarks.hmm_race import Calls, Result, cell, race
from benchmarks.hmm_workloads import Workload
from elmark import hmm

OPERATIONS = ("score", "decode", "predict_proba", "EM step")

_POMEGRANATE_LENGTH = 4000  # it takes a step of Python for each frame of a sequence


def estimator_calls(workload: Workload, X: Any, library: Any, **settings: Any) -> Calls:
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


def race_estimators(workload: Workload, *, quick: bool = False) -> list[Result]:
    """Return the result of each of `OPERATIONS`. The compiled peers get their data clean."""
    X = workload.frames()
    held = workload.as_held(X)
    ours = estimator_calls(workload, held, hmm)
    peers = {"hmmlearn": estimator_calls(workload, held, hmmlearn.hmm, implementation="scaling")}
    if workload.form != "ragged":
        clean = np.ascontiguousarray(held, X.dtype)
        dynamax = peers["dynamax"] = hmm_dynamax.calls(workload, clean)
        whole_step = dynamax["EM step"]
        dynamax["EM step"] = lambda: whole_step()[0]
        if not quick and workload.length <= _POMEGRANATE_LENGTH:
            from benchmarks import hmm_pomegranate  # loading PyTorch takes seconds

            peers["pomegranate"] = hmm_pomegranate.calls(workload, clean)
    return [
        race(ours[op], {name: ops[op] for name, ops in peers.items() if op in ops}, quick=quick)
        for op in OPERATIONS
    ]


def estimator_table(rows: Iterable[Workload], *, quick: bool = False) -> dict[str, list[Result]]:
    """Print a row for each workload, and return the rows by their labels."""
    table = Table("ms: elmark / fastest peer", *(op.ljust(25) for op in OPERATIONS), first_width=52)
    results = {}
    for workload in rows:
        row = results[str(workload)] = race_estimators(workload, quick=quick)
        table.row(str(workload), *(cell(result, 1e-3) for result in row))
    return results
