"""The data and the models that the ELM benchmarks share."""

import contextlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Workload(NamedTuple):
    """Data, and a hidden layer to put on them."""

    label: str
    X: Array
    T: Array
    neurons: int
    kind: str = "sigm"

    def model(self, library: Any, kind: str = "ELM", **options: Any) -> Any:
        """Return an untrained model. Both libraries draw the same neurons from the same seed."""
        np.random.seed(0)
        options = {"precision": self.X.dtype.type} | options
        model = getattr(library, kind)(self.X.shape[1], self.T.shape[1], **options)
        model.add_neurons(self.neurons, self.kind)
        return model

    def training_flops(self) -> float:
        """Return the operations of the projection, the triangle and the factorisation."""
        (samples, inputs), neurons = self.X.shape, self.neurons
        return samples * neurons * (2 * inputs + neurons + 2 * self.T.shape[1]) + neurons**3 / 3


def synthetic(
    samples: int,
    inputs: int,
    neurons: int,
    kind: str = "sigm",
    dtype: type = np.float64,
    seed: int = 0,
) -> Workload:
    """Return a noisy, smooth function of normal inputs."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((samples, inputs))
    T = np.sin(X[:, :3].sum(axis=1, keepdims=True)) + 0.1 * random.standard_normal((samples, 1))
    label = f"{samples:,} x {inputs}, {neurons:,} {kind}{', single' * (dtype is np.float32)}"
    return Workload(label, X.astype(dtype), T.astype(dtype), neurons, kind)


def mnist(neurons: int, dtype: type = np.float64) -> tuple[Workload, Array, Array]:
    """Return the training set, with pixels in [0, 1], and the X and T of the test set."""
    with np.load(Path(os.environ["ELMARK_DATA"]) / "mnist.npz") as data:
        X, X_test = (
            (data[name].reshape(-1, 784) / 255).astype(dtype) for name in ("x_train", "x_test")
        )
        T, T_test = (np.eye(10, dtype=dtype)[data[name]] for name in ("y_train", "y_test"))
    return Workload(f"MNIST, {neurons:,} sigm", X, T, neurons), X_test, T_test


def accuracy(model: Any, X: Array, T: Array) -> str:
    """Return the share of right classes."""
    return f"{np.mean(model.predict(X).argmax(axis=1) == T.argmax(axis=1)):.2%}"


def peer() -> Any:
    """Return hpelm, which the GPU table does without."""
    import hpelm

    return hpelm


def quietly(call: Callable[..., object], *arguments: Any, **options: Any) -> None:
    """Call a function of hpelm's, which prints."""
    with contextlib.redirect_stdout(io.StringIO()):
        call(*arguments, **options)
