"""The models and data that the HMM benchmarks run on."""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from elmark import hmm

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    """A random model with sticky transitions, and sequences drawn from it."""

    family: str
    n_features: int
    n_states: int
    n_sequences: int
    length: int
    options: dict[str, Any] = field(default_factory=dict)
    form: Literal["", "ragged", "float32", "strided", "by columns"] = ""
    """How the data are held."""

    def __str__(self) -> str:
        kind = " ".join([self.family.removesuffix("HMM"), *map(str, self.options.values())])
        sizes = f"D={self.n_features}, N={self.n_states}, {self.n_sequences}x{self.length}"
        return f"{kind}, {sizes} {self.form}".strip()

    @functools.cached_property
    def lengths(self) -> Array:
        """The length of each sequence."""
        if self.form != "ragged":
            return np.full(self.n_sequences, self.length)
        rng, spare = np.random.default_rng(0), self.n_sequences * (self.length - 1)
        return 1 + rng.multinomial(spare, rng.dirichlet(np.full(self.n_sequences, 0.5)))

    def parameters(self) -> dict[str, Array]:
        """Return the model's attributes, by their names in hmmlearn."""
        rng = np.random.default_rng(0)
        n, d = self.n_states, self.n_features
        values = {"startprob_": rng.dirichlet(np.ones(n)), "transmat_": sticky_matrix(rng, n)}
        if self.family in ("CategoricalHMM", "MultinomialHMM"):
            return values | {"emissionprob_": rng.dirichlet(np.ones(d), n)}
        if self.family == "PoissonHMM":
            return values | {"lambdas_": rng.gamma(3, 3, (n, d))}
        shape = (n, self.options["n_mix"]) if self.family == "GMMHMM" else (n,)
        if self.family == "GMMHMM":
            values["weights_"] = rng.dirichlet(np.full(shape[1], 5), n)
        # The means lie a few deviations apart, whatever the number of features.
        values["means_"] = rng.normal(0, 3 / np.sqrt(d), (*shape, d))
        if self.options["covariance_type"] == "diag":
            return values | {"covars_": rng.uniform(0.5, 1.5, (*shape, d))}
        factors = rng.normal(0, 1 / np.sqrt(2 * d), (*shape, d, d))
        return values | {"covars_": factors @ factors.swapaxes(-1, -2) + np.eye(d) / 2}

    def model(self, library: Any, parameters: dict[str, Array], **settings: Any) -> Any:
        """Return an estimator of elmark's or hmmlearn's ``hmm`` module, set for one EM step."""
        model = getattr(library, self.family)(
            self.n_states, n_iter=1, init_params="", **self.options, **settings
        )
        model.n_features = self.n_features
        for name, value in parameters.items():
            setattr(model, name, value)
        return model

    def frames(self) -> Array:
        """Return the sequences, one after another."""
        model = self.model(hmm, self.parameters())
        X: Array = model.sample(self.n_sequences * self.length, random_state=1)[0]
        return X

    def as_held(self, X: Array) -> Array:
        """Return the frames in the workload's form."""
        if self.form == "strided":
            return np.repeat(X, 2, axis=1)[:, ::2]
        order: Literal["F", "C"] = "F" if self.form == "by columns" else "C"
        return np.asarray(X, np.float32 if self.form == "float32" else None, order)


def sticky_matrix(rng: np.random.Generator, n: int) -> Array:
    """Return a dense transition matrix that stays with a probability of 0.8 or more."""
    return 0.8 * np.eye(n) + 0.2 * rng.dirichlet(np.ones(n), n)


DIAG, FULL = {"covariance_type": "diag"}, {"covariance_type": "full"}

MAIN = [
    Workload("CategoricalHMM", 4, 2, 1, 2_000_000),
    Workload("CategoricalHMM", 5000, 17, 10_000, 20),
    Workload("GaussianHMM", 1, 3, 1, 200_000, DIAG),
    Workload("GaussianHMM", 1, 10, 50, 100, DIAG),
    Workload("GaussianHMM", 24, 25, 40, 4000, DIAG),
    Workload("GaussianHMM", 24, 25, 10, 4000, FULL),
    Workload("GaussianHMM", 12, 128, 8, 2000, DIAG),
]
SMALL_CALL = Workload("GaussianHMM", 2, 4, 1, 50, DIAG)

FAMILIES = [
    Workload("PoissonHMM", 1, 3, 1, 2000),
    Workload("PoissonHMM", 10, 12, 20, 5000),
    Workload("MultinomialHMM", 6, 3, 1, 2000, {"n_trials": 10}),
    Workload("MultinomialHMM", 40, 12, 20, 2000, {"n_trials": 50}),
    Workload("GMMHMM", 2, 3, 1, 2000, {**DIAG, "n_mix": 2}),
    Workload("GMMHMM", 13, 12, 20, 2000, {**DIAG, "n_mix": 4}),
    Workload("GMMHMM", 13, 12, 10, 2000, {**FULL, "n_mix": 4}),
]


SHAPES = [
    Workload("GaussianHMM", 3, 5, 1, 10, DIAG),
    Workload("GaussianHMM", 5, 7, 1, 317, DIAG),
    Workload("GaussianHMM", 5, 7, 3, 10_007, DIAG),
    Workload("GaussianHMM", 1, 3, 1, 10_000_000, DIAG),
    Workload("CategoricalHMM", 27, 13, 1, 100_003),
    Workload("GaussianHMM", 39, 33, 13, 1009, DIAG),
    Workload("GaussianHMM", 3, 47, 1, 20_011, DIAG),
    Workload("GaussianHMM", 2, 301, 1, 1009, DIAG),
    Workload("GaussianHMM", 61, 5, 1, 5003, FULL),
    Workload("GaussianHMM", 13, 11, 301, 97, DIAG, "ragged"),
    Workload("GaussianHMM", 13, 11, 1, 30_011, DIAG, "float32"),
    Workload("GaussianHMM", 13, 11, 1, 30_011, DIAG, "strided"),
    Workload("GaussianHMM", 101, 6, 1, 30_011, DIAG, "by columns"),
]
"""Sizes that fit no vector or block, and data as users hold it."""


def trellis_problem(n_states: int, n_frames: int | None = None) -> tuple[Array, Array, Array]:
    """Return startprob, transmat and random log-likelihoods for one sequence."""
    rng = np.random.default_rng(0)
    n_frames = n_frames or int(np.clip(4e7 // n_states**2, 500, 1_000_000))
    loglik = rng.normal(-3, 2, (n_frames, n_states))
    return rng.dirichlet(np.ones(n_states)), sticky_matrix(rng, n_states), loglik
