"""The table of `benchmarks.scaling` on a Dask cluster."""

import itertools
import time
from typing import Any

import dask.array as da
import distributed
import numpy as np
import psutil

from benchmarks.harness import Table
from benchmarks.scaling_models import chain, network


def loopback_bytes() -> int:
    """Return all that this machine's processes have sent each other by the network."""
    return int(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)


def fit_chain(X: Any, iterations: int) -> Any:
    """Fit an HMM to sequences that the chunks cut through, and return its means."""
    lengths = np.diff(np.arange(0, len(X), 1900), append=len(X))
    return chain(32, 12, n_iter=iterations).fit(X, lengths).means_


def fit_network(X: Any, _: int) -> Any:
    """Train an ELM, and return some predictions."""
    model = network(X.shape[1], 1000)
    model.train(X, np.sin(X[:, :1]))
    return model.predict(np.eye(X.shape[1]))


def hmm_chunk(rows: int, seed: int) -> Any:
    """Return frames of the chain that `fit_chain` starts from."""
    return chain(32, 12).sample(rows, seed)[0]


def elm_chunk(rows: int, seed: int) -> Any:
    """Return normal samples."""
    return np.random.default_rng(seed).standard_normal((rows, 50))


def cluster_table(scale: float) -> None:
    """Print fits on one and on two workers, which hold equally many chunks in memory."""
    workloads = [
        ("HMM, 32 states, 12 features", fit_chain, hmm_chunk, 500_000, 5),
        ("ELM, 1,000 neurons, 50 inputs", fit_network, elm_chunk, 30_000, 1),
    ]
    table = Table(
        *("16 chunks", "data, MB", "passes", "1 worker, s", "2 workers, s", "gain"),
        *("MB sent a pass", "difference"),
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        for label, fit, make, rows, passes in workloads:
            seconds, rows = [], round(rows * scale)
            for workers in (1, 2):
                cluster.scale(workers)
                while len(client.nthreads()) != workers:
                    time.sleep(0.1)
                shape = (rows, make(1, 0).shape[1])
                homes = itertools.cycle(client.nthreads())
                chunks = (
                    client.submit(make, rows, i, workers=next(homes), pure=False) for i in range(16)
                )
                X = da.concatenate([da.from_delayed(c, shape, float) for c in chunks]).persist()
                distributed.wait(X)
                fit(X[:: rows // 100], 1)  # each worker imports elmark
                sent, start = loopback_bytes(), time.perf_counter()
                result = fit(X, passes)
                seconds.append(time.perf_counter() - start)
                sent, data = loopback_bytes() - sent, X.compute() if workers == 2 else None
                del X
            difference = f"{np.abs(result - fit(data, passes)).max():.0e}"
            table.row(
                *(label, data.nbytes / 1e6, str(passes), *seconds),
                *(f"{seconds[0] / seconds[1]:.2f}x", sent / passes / 1e6, difference),
            )
