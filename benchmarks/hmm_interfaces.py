"""One job through each interface, and what surrounds a job: files, labels and the command."""

import ctypes
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hmmlearn.hmm
import numpy as np
from numpy.ctypeslib import as_ctypes

import elmark
from benchmarks.harness import Table, best_time, compiled_c
from benchmarks.hmm_race import require_agreement
from benchmarks.hmm_workloads import FULL, Array, Workload
from elmark import hmm, trellis

N_STATES, N_SYMBOLS = 5, 7


@contextmanager
def _handle(c: Any, p: dict[str, Array]) -> Iterator[Any]:
    chain = c.elmark_chain(N_STATES, as_ctypes(p["startprob_"]), as_ctypes(p["transmat_"].ravel()))
    table = as_ctypes(p["emissionprob_"].ravel())
    emissions = c.elmark_emissions(c.ELMARK_CATEGORICAL, N_STATES, N_SYMBOLS, table)
    handle = ctypes.POINTER(c.elmark_hmm)()
    if c.elmark_hmm_create(chain, emissions, c.ELMARK_FLOAT64, handle):
        raise RuntimeError(c.elmark_last_error().decode())
    yield handle
    c.elmark_hmm_destroy(handle)


def _decoding(table: Table, n_frames: int, decode_often: Any) -> None:
    workload, c = (
        Workload("CategoricalHMM", N_SYMBOLS, N_STATES, 1, n_frames),
        elmark.ctypes_library(),
    )
    p, X, rounds = workload.parameters(), workload.frames(), max(1, 100_000 // n_frames)
    model, peer = workload.model(hmm, p), workload.model(hmmlearn.hmm, p)
    problem = p["startprob_"], p["transmat_"], np.log(p["emissionprob_"]).T[X[:, 0]]
    names = [f"state {i}" for i in range(N_STATES)], [f"word {k}" for k in range(N_SYMBOLS)]
    labelled = elmark.IOHMM(
        ["tick"], *names, p["startprob_"], p["transmat_"][None], p["emissionprob_"]
    )
    ticks, words = ["tick"] * n_frames, [names[1][k] for k in X[:, 0]]
    codes, states = {word: k for k, word in enumerate(names[1])}, np.array(names[0], object)

    def peer_on_strings() -> Any:
        symbols = np.fromiter(map(codes.__getitem__, words), np.int64, n_frames)
        return states[peer.predict(symbols[:, None])].tolist()

    data = c.elmark_sequences(c.elmark_matrix(X.ctypes.data, c.ELMARK_INT64, n_frames, 1))
    path = as_ctypes(np.empty(n_frames, dtype=np.int64))
    with _handle(c, p) as handle:
        seconds = [
            best_time(lambda: decode_often(rounds, handle, ctypes.byref(data), path)) / rounds,
            best_time(lambda: c.elmark_hmm_viterbi(handle, data, None, path)),
            best_time(lambda: trellis.viterbi(*problem)),
            best_time(lambda: model.predict(X)),
            best_time(lambda: labelled.viterbi(ticks, words)),
            best_time(lambda: peer.predict(X)),
            best_time(peer_on_strings),
        ]
    require_agreement("hmmlearn", np.ctypeslib.as_array(path), peer.predict(X))
    table.row(f"{n_frames:,} frames", *(1e6 * s for s in seconds))


def _files(table: Table, workload: Workload, folder: Path) -> None:
    model, peer = (
        workload.model(library, workload.parameters()) for library in (hmm, hmmlearn.hmm)
    )
    ours, theirs = folder / "model.elmark", folder / "model.pickle"
    calls = [
        lambda: model.save(ours),
        lambda: elmark.load(ours),
        lambda: theirs.write_bytes(pickle.dumps(peer)),
        lambda: pickle.loads(theirs.read_bytes()),
    ]
    table.row(str(workload).rpartition(",")[0], *(1e3 * best_time(call) for call in calls))


def _seconds_of(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True))


def interfaces() -> None:
    """Print Viterbi through each interface, the cost of model files, and that of a process."""
    decode_often = compiled_c(Path(__file__).with_name("calls.c")).decode_often
    headings = ("C", "ctypes", "trellis", "estimator", "IOHMM, strings", "hmmlearn", "on strings")
    table = Table(f"µs: Viterbi, {N_STATES} states, {N_SYMBOLS} symbols", *headings)
    for n_frames in (10, 1000, 100_000, 10_000_000):
        _decoding(table, n_frames, decode_often)

    table = Table("ms: a model file", "save", "load", "hmmlearn: pickle", "unpickle")
    with tempfile.TemporaryDirectory() as folder:
        for n_features, n_states in ((2, 4), (40, 300)):
            _files(table, Workload("GaussianHMM", n_features, n_states, 1, 1, FULL), Path(folder))

    table = Table("A new process", "ms")
    for statement in ("numpy", "elmark", "elmark.hmm", "hmmlearn.hmm"):
        table.row(f"import {statement}", 1e3 * _seconds_of("-c", f"import {statement}"))
    table.row("elmark demo", 1e3 * _seconds_of("-m", "elmark", "demo"))
