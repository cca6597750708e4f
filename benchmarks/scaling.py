"""Time, memory and traffic on data in files and on a Dask cluster. It needs Linux.

    python -m benchmarks.scaling [file] [frames] [cluster] [--folder FOLDER] [--scale FACTOR]

It writes up to 2 GB of temporary files, and holds as much in memory for the comparisons.
"""

import argparse
import multiprocessing
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import elmark
from benchmarks.harness import Table, best_time, machine
from benchmarks.scaling_models import chain, network

_INPUTS = 100
_SAMPLED_FRAMES = 1_000_000  # longer data repeat these


def resident(field: str) -> int:
    """Return this process's memory in bytes: "VmRSS" now, or "VmHWM" at its peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, whose memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def train(X: Any, T: Any, neurons: int) -> tuple[float, int, Any]:
    """Return the seconds of training, the process's peak memory, and some predictions."""
    model = network(_INPUTS, neurons)
    seconds = best_time(partial(model.train, X, T), 2)
    return seconds, resident("VmHWM"), model.predict(X, icount=1000)


def file_table(folder: Path, scale: float) -> None:
    """Print the training of an ELM from a cached file, beside that from memory."""
    block = np.random.default_rng(0).standard_normal((25_000, _INPUTS))
    X = np.tile(block, (max(1, round(100 * scale)), 1))
    T, files = np.sin(X[:, :1]), (folder / "X.h5", folder / "T.h5")
    for array, path in zip((X, T), files, strict=True):
        elmark.make_hdf5(array, path)
    title = f"{len(X):,} x {_INPUTS}, {X.nbytes / 1e9:.1f} GB"
    table = Table(title, "memory, s", "file, s", "speed", "process, MB", "difference")
    for neurons in (30, 100, 300):
        local, _, expected = train(X, T, neurons)
        seconds, peak, outputs = apart(train, *files, neurons)
        difference = f"{np.abs(outputs - expected).max():.0e}"
        table.row(
            f"{neurons} sigm", local, seconds, f"{local / seconds:.0%}", peak / 1e6, difference
        )


def long_calls(path: Path, place: str, frames: int) -> list[tuple[float, float]]:
    """Return the seconds of each call, and its bytes beyond input and output."""
    with ExitStack() as files:
        if place == "HDF5":
            X = files.enter_context(h5py.File(path.with_suffix(f".{frames}.h5")))["data"]
        else:
            X = np.load(path, mmap_mode="r")[:frames]
            X = np.array(X) if place == "array" else X
            X.sum()  # the pages of a map count as input
        fresh = elmark.hmm.GaussianHMM(8, n_iter=1, random_state=0)
        calls = chain(8, 2).score, chain(8, 2).decode, chain(8, 2, n_iter=1).fit, fresh.fit
        before, results = resident("VmRSS"), []
        for call in calls:
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
            seconds = best_time(partial(call, X), 1)
            output = 8 * frames * (call is calls[1])
            results.append((seconds, resident("VmHWM") - before - output))
    return results


def frames_table(folder: Path, scale: float) -> None:
    """Print the calls of an HMM on one long sequence, and on a tenth of it."""
    path, longest = folder / "frames.npy", round(50_000_000 * scale)
    X = np.resize(chain(8, 2).sample(_SAMPLED_FRAMES, 0)[0], (longest, 2))
    np.save(path, X)
    names = ("score", "decode", "EM step", "start and step")
    table = Table("8 states, 2 features: ns a frame", *(h for n in names for h in (n, "MB")))
    for frames in (longest // 10, longest):
        elmark.make_hdf5(X[:frames], path.with_suffix(f".{frames}.h5"))
        for place in ("array", "memory map", "HDF5"):
            results = apart(long_calls, path, place, frames)
            cells = (cell for s, used in results for cell in (s / frames * 1e9, used / 1e6))
            table.row(f"{frames:,} frames, {place}", *cells)


def cluster_table(_: Path, scale: float) -> None:
    """Print fits on a cluster. Dask is imported here, so that no other table counts its memory."""
    from benchmarks import scaling_cluster

    scaling_cluster.cluster_table(scale)


def main() -> None:
    """Run the tables named on the command line."""
    tables = {"file": file_table, "frames": frames_table, "cluster": cluster_table}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--folder", help="where to write the temporary files")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes of the data")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - tables.keys():
        parser.error(f"unknown table {unknown.pop()}")
    print(machine(["h5py", "dask"]))
    for name in arguments.tables:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            tables[name](Path(folder), arguments.scale)


if __name__ == "__main__":
    main()
