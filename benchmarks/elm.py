"""ELM training, prediction and structure selection, beside hpelm and a blocked NumPy loop.

    python -m benchmarks.elm [train] [select] [mnist] [small] [gpu]

MNIST is read from the folder that ELMARK_DATA names. "gpu" needs CuPy, and runs only if named.
"""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

import elmark
from benchmarks.harness import Table, best_time, fma_peak, geometric_mean, machine

Array = NDArray[Any]


class Workload(NamedTuple):
    """Data, and a hidden layer to put on them."""

    label: str
    X: Array
    T: Array
    neurons: int
    kind: str = "sigm"

    def model(self, library: Any, **options: Any) -> Any:
        """Return an untrained model. Both libraries draw the same neurons from the same seed."""
        np.random.seed(0)
        model = library.ELM(
            self.X.shape[1], self.T.shape[1], precision=self.X.dtype.type, **options
        )
        model.add_neurons(self.neurons, self.kind)
        return model

    def training_flops(self) -> float:
        """Return the operations of the projection, the triangle and the factorisation."""
        (samples, inputs), neurons = self.X.shape, self.neurons
        return samples * neurons * (2 * inputs + neurons + 2 * self.T.shape[1]) + neurons**3 / 3


def synthetic(
    samples: int, inputs: int, neurons: int, kind: str = "sigm", dtype: type = np.float64
) -> Workload:
    """Return a noisy, smooth function of normal inputs."""
    random = np.random.default_rng(0)
    X = random.standard_normal((samples, inputs))
    T = np.sin(X[:, :3].sum(axis=1, keepdims=True)) + 0.1 * random.standard_normal((samples, 1))
    label = f"{samples:,} x {inputs}, {neurons:,} {kind}{', single' * (dtype is np.float32)}"
    return Workload(label, X.astype(dtype), T.astype(dtype), neurons, kind)


def mnist(neurons: int, dtype: type = np.float64) -> tuple[Workload, Callable[[Any], str]]:
    """Return the training set, with pixels in [0, 1], and a function that tests a model."""
    with np.load(Path(os.environ["ELMARK_DATA"]) / "mnist.npz") as data:
        X, X_test = (
            (data[name].reshape(-1, 784) / 255).astype(dtype) for name in ("x_train", "x_test")
        )
        T, y_test = np.eye(10, dtype=dtype)[data["y_train"]], data["y_test"]

    def accuracy(model: Any) -> str:
        return f"{np.mean(model.predict(X_test).argmax(axis=1) == y_test):.2%}"

    return Workload(f"MNIST, {neurons:,} sigm", X, T, neurons), accuracy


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


def peer() -> Any:
    """Return hpelm, which the GPU table does without."""
    import hpelm

    return hpelm


def quietly(call: Callable[..., object], *arguments: Any, **options: Any) -> None:
    """Call a function of hpelm's, which prints."""
    with contextlib.redirect_stdout(io.StringIO()):
        call(*arguments, **options)


class TrainingTable:
    """Times training and prediction, and keeps the ratios to hpelm."""

    def __init__(self) -> None:
        self.table = Table(
            *("Samples x inputs, neurons", "train, s", "hpelm", "NumPy", "of peak"),
            *("predict, s", "hpelm"),
        )
        self.ratios: list[tuple[float, float]] = []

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
        self.ratios.append(ratios)
        return ours

    def close(self) -> None:
        """Print the geometric means."""
        train, predict = (
            f"{geometric_mean(column):.2f}x" for column in zip(*self.ratios, strict=True)
        )
        self.table.row("Geometric mean", None, train, None, None, None, predict)


def training(with_synthetic: bool, with_mnist: bool) -> None:
    """Print the table of training and prediction."""
    table = TrainingTable()
    shapes: list[tuple[Any, ...]] = [
        (100_000, 20, 100),
        (50_000, 50, 500),
        (50_000, 50, 1000),
        (20_000, 784, 2000),
        (20_000, 784, 2000, "sigm", np.float32),
        (20_000, 50, 500, "rbf_l2"),
        (20_000, 50, 500, "rbf_l1"),
    ]
    for shape in shapes * with_synthetic:
        table.row(synthetic(*shape))
    if with_mnist:
        work, accuracy = mnist(4000)
        model = table.row(work, repeats=2)
    table.close()
    if with_mnist:
        print(f"\nMNIST test accuracy: {accuracy(model)}")


def selection() -> None:
    """Print the table of structure selection. Each run starts from new neurons."""
    work = synthetic(6000, 20, 500)
    X, T, validation = work.X[:5000], work.T[:5000], {"Xv": work.X[5000:], "Tv": work.T[5000:]}
    table = Table("5,000 x 20, 500 sigm", "train, s", "hpelm")
    for method, options in (("V", validation), ("CV", {"k": 5}), ("LOO", {})):
        for flags in ((method,), (method, "OP")):

            def run(library: Any, flags: tuple[str, ...] = flags, options: Any = options) -> None:
                quietly(work.model(library).train, X, T, *flags, **options)

            ours = best_time(partial(run, elmark), 5)
            theirs = best_time(partial(run, peer()), 1 if "OP" in flags else 3)
            table.row(" + ".join(flags), ours, f"{theirs / ours:.1f}x")


def small_calls() -> None:
    """Print the latency of calls that do little."""
    table = Table("Samples x inputs, neurons", "train, us", "hpelm", "predict one row, us", "hpelm")
    for shape in ((50, 4, 10), (500, 10, 100), (3000, 784, 1000)):
        work, cells = synthetic(*shape), []
        models = work.model(elmark), work.model(peer())
        for method, arguments in (("train", (work.X, work.T)), ("predict", (work.X[:1],))):
            ours, theirs = (best_time(partial(getattr(m, method), *arguments)) for m in models)
            cells += [ours * 1e6, f"{theirs / ours:.1f}x"]
        table.row(work.label, *cells)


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
            work, accuracy = mnist(neurons, dtype)
            model = work.model(elmark, accelerator="GPU", tprint=None)
            first = best_time(partial(model.train, work.X, work.T), 1)
            memory = cupy.get_default_memory_pool().total_bytes() / 1e9
            later = best_time(partial(model.train, work.X, work.T), 2)
            table.row(f"{work.label}, {dtype.__name__}", first, later, accuracy(model), memory)
            del model


def main() -> None:
    """Run the tables named on the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=["train", "select", "mnist", "small"])
    tables = set(parser.parse_args().tables)
    if unknown := tables - {"train", "select", "mnist", "small", "gpu"}:
        parser.error(f"unknown table {unknown.pop()}")
    if "ELMARK_DATA" not in os.environ and tables & {"mnist", "gpu"}:
        print("ELMARK_DATA is not set, so MNIST is left out.", file=sys.stderr)
        tables -= {"mnist", "gpu"}
    print(machine(["hpelm"] if tables - {"gpu"} else []))
    if tables & {"train", "mnist"}:
        print(f"FMA peak: {fma_peak(elmark.get_num_threads()) / 1e9:.1f} GFLOP/s in double")
        training("train" in tables, "mnist" in tables)
    for name, run in {"select": selection, "small": small_calls, "gpu": gpu}.items():
        if name in tables:
            run()


if __name__ == "__main__":
    main()
