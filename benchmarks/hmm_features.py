"""The HMM benchmark's further features and structured transitions."""

from collections.abc import Callable, Iterator
from typing import Any

import hmmlearn.hmm
import numpy as np
from hmmlearn import _hmmc

from benchmarks import hmm_dynamax
from benchmarks.harness import Table, best_time
from benchmarks.hmm_race import Calls, race
from benchmarks.hmm_workloads import DIAG, Array, Workload, sticky_matrix, trellis_problem
from elmark import hmm, trellis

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


def structure() -> None:
    """Print structured transitions beside the dense kernel, and models that need wide numbers."""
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

    table = Table(
        "ms: left to right, sharp likelihoods", "elmark", "hmmlearn, log", "ratio", first_width=44
    )
    for n, length in ((3, 100_000), (10, 20_000), (100, 2000)):
        transmat = 0.99 * np.eye(n) + 0.01 * np.eye(n, k=1)
        transmat[-1, -1] = 1
        chain = (np.eye(n)[0], transmat, 100 * trellis_problem(n, length)[2])
        result = race(
            lambda chain=chain: trellis.log_likelihood(*chain),
            {"hmmlearn": lambda chain=chain: _hmmc.forward_log(*chain)[0]},
        )
        table.row(
            f"N={n}, 1x{length}", 1e3 * result.ours, 1e3 * result.peers["hmmlearn"], result.ratio
        )
