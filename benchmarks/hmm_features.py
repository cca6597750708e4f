"""The HMM benchmark's further features and structured transitions."""

from collections.abc import Callable, Iterator
from typing import Any

import hmmlearn.hmm
import numpy as np

from benchmarks import hmm_dynamax
from benchmarks.harness import Table, best_time
from benchmarks.hmm_race import Calls, race
from benchmarks.hmm_workloads import DIAG, Array, Workload
from elmark import hmm

SIZES = [
    Workload("GaussianHMM", 2, 4, 1, 1000, DIAG),
    Workload("GaussianHMM", 8, 16, 20, 5000, DIAG),
]


def _with_peers(workload: Workload, X: Array) -> Iterator[tuple[str, Callable[[], Any], Calls]]:
    model, lengths = workload.model(hmm, workload.parameters()), workload.lengths
    peer, dynamax = (
        workload.model(hmmlearn.hmm, workload.parameters()),
        hmm_dynamax.calls(workload, X),
    )
    for name in ("filter", "score_sequences", "sample_paths"):
        yield name, lambda name=name: getattr(model, name)(X, lengths), {"dynamax": dynamax[name]}
    count = min(len(X), 20_000)
    yield f"sample({count})", lambda: model.sample(count), {"hmmlearn": lambda: peer.sample(count)}


def _without_peers(workload: Workload, X: Array) -> Calls:
    parameters, lengths = workload.parameters(), workload.lengths
    model, staged = workload.model(hmm, parameters), workload.model(hmm, parameters, n_stages=5)
    path, stream = model.predict(X, lengths), model.stream(lag=20)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)

    def step(settings: dict[str, str], **arguments: Any) -> Any:
        return workload.model(hmm, parameters, **settings).fit(X, lengths, **arguments)

    return {
        "score, for comparison": lambda: model.score(X, lengths),
        "score, a tenth missing": lambda: model.score(gappy, lengths),
        "decode, 5 stages a state": lambda: staged.decode(X, lengths),
        "best_paths, k=10": lambda: model.best_paths(X, 10),
        "forecast, 10 steps": lambda: model.forecast(X, n_steps=10),
        "stream, lag 20, all frames at once": lambda: stream.push(X),
        "stream, lag 20, one frame": lambda: stream.push(X[:1]),
        "supervised step": lambda: step({}, states=path),
        "Viterbi training step": lambda: step({"training": "viterbi"}),
    }


def _default_fits(table: Table, workload: Workload) -> None:
    """Time whole fits with each library's default settings, and show how well they end."""
    X, lengths = workload.frames(), workload.lengths
    ours, theirs = (
        getattr(library, workload.family)(workload.n_states, **workload.options, random_state=0)
        for library in (hmm, hmmlearn.hmm)
    )
    seconds = [
        best_time(lambda: ours.fit(X, lengths)),
        best_time(lambda: theirs.fit(X, lengths), 1),
    ]
    table.row(
        str(workload),
        *(1e3 * s for s in seconds),
        seconds[1] / seconds[0],
        *(f"{m.score(X, lengths) / len(X):.3f} ({m.monitor_.iter})" for m in (ours, theirs)),
    )


def features() -> None:
    """Print each feature at a small and a large size, beside the peer that has it."""
    for workload in SIZES:
        X = workload.frames()
        table = Table(f"ms: {workload}", "elmark", "peer    ", "its time", "ratio", first_width=44)
        for name, ours, peers in _with_peers(workload, X):
            result = race(ours, peers, random=name.startswith("sample"))
            peer = result.fastest_peer
            table.row(name, 1e3 * result.ours, peer, 1e3 * result.peers[peer], result.ratio)
        for name, call in _without_peers(workload, X).items():
            table.row(name, 1e3 * best_time(call))

    headings = ("elmark", "hmmlearn", "ratio", "elmark score (steps)", "hmmlearn score (steps)")
    table = Table("ms: a default fit; score per frame", *headings, first_width=44)
    _default_fits(table, Workload("GaussianHMM", 8, 6, 10, 5000, DIAG))
    _default_fits(table, Workload("GMMHMM", 2, 3, 1, 2000, {**DIAG, "n_mix": 2}))
    _default_fits(table, Workload("GMMHMM", 13, 12, 20, 2000, {**DIAG, "n_mix": 4}))
