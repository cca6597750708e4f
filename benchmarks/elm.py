"""ELM training, prediction and structure selection, beside hpelm and a blocked NumPy loop.

    python -m benchmarks.elm [train] [int8] [select] [mnist] [calls] [gpu] [--quick]

MNIST is read from the folder that ELMARK_DATA names. "gpu" needs CuPy, and runs only if named.
--quick takes about half a minute: a fifth of the samples, fewer runs, and no MNIST.
"""

import argparse
import os
import sys
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

import elmark
from benchmarks.elm_calls import calls
from benchmarks.elm_workloads import Array, Workload, accuracy, mnist, peer, quietly, synthetic
from benchmarks.harness import Table, best_time, fma_peak, geometric_mean, machine


def blocked_numpy(X: Array, T: Array, W: Array, B: Array, norm: float) -> Array:
    """Train sigmoid neurons as an expert would: in place, a block at a time."""
    HH, HT = norm * np.eye(len(B), dtype=X.dtype), np.zeros((len(B), T.shape[1]), X.dtype)
    for start in range(0, len(X), 4096):
        H = X[start : start + 4096] @ W
        H += B
        np.exp(H, out=H)
        H += 1
        np.reciprocal(H, out=H)
        HH += H.T @ H
        HT += H.T @ T[start : start + 4096]
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(HH.T, overwrite_a=True), HT)


class TrainingTable:
    """Times training and prediction, and keeps the ratios to hpelm."""

    def __init__(self) -> None:
        self.table = Table(
            *("Samples x inputs, neurons", "train, s", "hpelm", "NumPy", "of peak"),
            *("predict, s", "hpelm"),
        )
        self.ratios: dict[str, dict[str, float]] = {}

    def row(self, work: Workload, repeats: int = 3) -> Any:
        """Measure a workload, and return the trained model."""
        X, T = work.X, work.T
        ours, theirs = work.model(elmark, tprint=None), work.model(peer())
        train = best_time(partial(ours.train, X, T), repeats)
        their_train = best_time(partial(quietly, theirs.train, X, T), repeats)
        tolerance = 1e-6 if X.dtype == np.float64 else 1e-2
        np.testing.assert_allclose(ours.predict(X[:500]), theirs.predict(X[:500]), atol=tolerance)
        against_numpy = None
        if work.kind == "sigm":
            loop = partial(blocked_numpy, X, T, *ours.nnet.neurons[0][2:], ours.norm)
            against_numpy = f"{best_time(loop, repeats) / train:.2f}x"
        predict = best_time(partial(ours.predict, X), repeats)
        ratios = their_train / train, best_time(partial(theirs.predict, X), repeats) / predict
        peak = fma_peak(elmark.get_num_threads()) * 8 / X.itemsize
        self.table.row(
            *(work.label, train, f"{ratios[0]:.2f}x", against_numpy),
            *(f"{work.training_flops() / train / peak:.0%}", predict, f"{ratios[1]:.2f}x"),
        )
        self.ratios[work.label] = {"train": ratios[0], "predict": ratios[1]}
        return ours

    def close(self) -> None:
        """Print the geometric means."""
        train, predict = (
            f"{geometric_mean(row[call] for row in self.ratios.values()):.2f}x"
            for call in ("train", "predict")
        )
        self.table.row("Geometric mean", None, train, None, None, None, predict)


def training(with_synthetic: bool, with_mnist: bool, quick: bool) -> dict[str, dict[str, float]]:
    """Print the table of training and prediction, and return the ratios to hpelm."""
    table = TrainingTable()
    shapes: list[tuple[Any, ...]] = [
        (100_000, 20, 100),
        (50_000, 50, 500),
        (50_000, 50, 1000),
        (20_000, 784, 2000),
        (20_000, 784, 2000, "sigm", np.float32),
        (30_000, 784, 4000),
        (30_000, 784, 4000, "sigm", np.float32),
        (20_000, 50, 500, "rbf_l2"),
        (20_000, 50, 500, "rbf_l1"),
    ]
    for samples, *shape in shapes * with_synthetic:
        table.row(synthetic(samples // 5 if quick else samples, *shape), 1 if quick else 3)
    if with_mnist:
        work, *test = mnist(4000)
        model = table.row(work, repeats=2)
    table.close()
    if with_mnist:
        print(f"\nMNIST test accuracy: {accuracy(model, *test)}")
    return table.ratios


def integer_row(table: Table, work: Workload, X_test: Array, T_test: Array) -> float:
    """Measure a workload in single precision, and return the ratio of NumPy's time to int8's."""
    X, T, norm = work.X, work.T, 1e-5 * len(work.X)  # with less, NumPy's factorisation may fail
    single, ours = (work.model(elmark, precision=p, norm=norm, tprint=None) for p in (32, "int8"))
    loop = partial(blocked_numpy, X, T, *ours.nnet.neurons[0][2:], norm)
    solutions = []
    their_time = best_time(lambda: solutions.append(loop()), 2)
    single_time, time = (best_time(partial(model.train, X, T), 2) for model in (single, ours))
    single.nnet.B = solutions[0]
    errors = [
        np.mean((Y - T_test) ** 2 if T.shape[1] == 1 else Y.argmax(axis=1) != T_test.argmax(axis=1))
        for Y in (ours.predict(X_test), single.predict(X_test))
    ]
    ratios = (f"{other / time:.2f}x" for other in (single_time, their_time))
    table.row(work.label.removesuffix(", single"), time, *ratios, *(f"{e:.4f}" for e in errors))
    return their_time / time


def integers(with_mnist: bool, quick: bool) -> None:
    """Print the table of ``precision="int8"``. An error is that of 10,000 further samples."""
    table = Table("int8", "train, s", "single", "NumPy", "error", "NumPy's")
    shapes = [(50_000, 50, 1000), (30_000, 20, 3000), (20_000, 784, 2000), (30_000, 784, 4000)]
    ratios = []
    for samples, inputs, neurons in shapes[: 1 if quick else None]:
        work = synthetic(samples, inputs, neurons, dtype=np.float32)
        test = synthetic(10_000, inputs, neurons, dtype=np.float32, seed=1)
        ratios.append(integer_row(table, work, test.X, test.T))
    if with_mnist:
        work, X_test, T_test = mnist(4000, np.float32)
        ratios.append(integer_row(table, work, X_test, T_test))
    table.row("Geometric mean", None, None, f"{geometric_mean(ratios):.2f}x")


def selection(quick: bool) -> None:
    """Print the table of structure selection. Each run starts from new neurons."""
    work = synthetic(6000, 20, 500)
    X, T, validation = work.X[:5000], work.T[:5000], {"Xv": work.X[5000:], "Tv": work.T[5000:]}
    table = Table("5,000 x 20, 500 sigm", "train, s", "hpelm")
    for method, options in (("V", validation), ("CV", {"k": 5}), ("LOO", {})):
        for flags in ((method,), (method, "OP"))[: 1 if quick and method != "V" else 2]:

            def run(library: Any, flags: tuple[str, ...] = flags, options: Any = options) -> None:
                quietly(work.model(library).train, X, T, *flags, **options)

            ours = best_time(partial(run, elmark), 5)
            theirs = best_time(partial(run, peer()), 1 if "OP" in flags else 3)
            table.row(" + ".join(flags), ours, f"{theirs / ours:.1f}x")


def gpu() -> None:
    """Print MNIST on the GPU. The times include sending the data and fetching the solution."""
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    table = Table(
        f"{name}, CuPy {cupy.__version__}",
        "first, s",
        "train, s",
        "accuracy",
        "GPU memory, GB",
        first_width=44,
    )
    for neurons in (4000, 32_000):
        for dtype in (np.float32, np.float64):
            cupy.get_default_memory_pool().free_all_blocks()
            work, *test = mnist(neurons, dtype)
            model = work.model(elmark, accelerator="GPU", tprint=None)
            first = best_time(partial(model.train, work.X, work.T), 1)
            memory = cupy.get_default_memory_pool().total_bytes() / 1e9
            later = best_time(partial(model.train, work.X, work.T), 2)
            label = f"{work.label}, {dtype.__name__}"
            table.row(label, first, later, accuracy(model, *test), memory)
            del model


def main() -> None:
    """Run the tables named on the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    quick = arguments.quick
    tables = set(arguments.tables or ["train", "int8", "select", "calls", *["mnist"] * (not quick)])
    if unknown := tables - {"train", "int8", "select", "mnist", "calls", "gpu"}:
        parser.error(f"unknown table {unknown.pop()}")
    if "ELMARK_DATA" not in os.environ and tables & {"mnist", "gpu"}:
        print("ELMARK_DATA is not set, so MNIST is left out.", file=sys.stderr)
        tables -= {"mnist", "gpu"}
    print(machine(["hpelm"] if tables - {"gpu"} else []))
    if tables & {"train", "mnist"}:
        print(f"FMA peak: {fma_peak(elmark.get_num_threads()) / 1e9:.1f} GFLOP/s in double")
        training("train" in tables, "mnist" in tables, quick)
    if "int8" in tables:
        integers("ELMARK_DATA" in os.environ and not quick, quick)
    others = {"select": partial(selection, quick), "calls": partial(calls, quick), "gpu": gpu}
    for name, run in others.items():
        if name in tables:
            run()


if __name__ == "__main__":
    main()
