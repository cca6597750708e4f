"""Random fitting problems of many kinds, each with the model that generated it."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.hmm_workloads import Array
from elmark import hmm

KINDS = ("Gaussian", "Gaussian full", "GMM", "GMM full", "Poisson", "Categorical", "Multinomial")
# A panel is many short sequences, which mostly begin in one state and move on through the others.
CHAINS = ("persistent", "mixing", "alternating", "panel")
# The ranges of the number of states, and of the frames for each state or Gaussian.
SIZES = {"tiny": (2, 4, 30, 120), "small": (2, 5, 150, 800), "large": (6, 20, 300, 1500)}


class Problem(NamedTuple):
    """Data, and the model that they were drawn from."""

    family: str
    chain: str
    options: dict[str, Any]
    parameters: dict[str, Array]
    X: Array
    lengths: Array

    def unfitted(self, library: Any = hmm, **settings: Any) -> Any:
        """Return an estimator of elmark's or hmmlearn's ``hmm`` module."""
        return getattr(library, self.family)(**self.options, **settings)

    def truth(self) -> Any:
        """Return the generating model, from which `fit` goes on."""
        model = self.unfitted(init_params="")
        for name, value in self.parameters.items():
            setattr(model, name, value)
        return model


def problem(kind: str, size: str, seed: int) -> Problem:
    """Draw the shape and the overlap of the states at random. Seeds take the chains in turn."""
    rng = np.random.default_rng([KINDS.index(kind), list(SIZES).index(size), seed])
    fewest, most, shortest, longest = SIZES[size]
    n = int(rng.integers(fewest, most + 1))
    width = int(rng.choice([4, 8, 13] if size == "large" else [1, 2, 2, 4]))
    options, emissions = _emissions(rng, kind, n, width)
    chain = CHAINS[seed % len(CHAINS)]
    parameters = _chain(rng, chain, n) | emissions
    n_frames = n * options.get("n_mix", 3 if kind == "Categorical" else 1)
    n_frames *= int(rng.integers(shortest, longest))
    n_sequences = int(rng.choice([1, 1, 1 + n_frames // 1000, 1 + n_frames // 100]))
    if chain == "panel":
        n_sequences = n_frames // int(rng.integers(6, 20))
    lengths = np.full(n_sequences, n_frames // n_sequences)
    family = kind.split(maxsplit=1)[0] + "HMM"
    blank = Problem(family, chain, {"n_components": n, **options}, parameters, np.empty(0), lengths)
    truth = blank.truth()
    return blank._replace(X=np.concatenate([truth.sample(length, rng)[0] for length in lengths]))


def _chain(rng: np.random.Generator, chain: str, n: int) -> dict[str, Array]:
    """Return a start, and a matrix that goes to any state or mostly to a few."""
    start, onward = np.full(n, 1 / n), np.roll(np.eye(n), 1, axis=1)
    moves = 0.8 * rng.dirichlet(np.full(n, rng.choice([0.3, 2])), n) + 0.2 * onward
    if chain == "persistent":
        usual, share = np.eye(n), rng.choice([0.97, 0.9, 0.8])
    elif chain == "mixing":
        usual, share = np.eye(n), rng.choice([0.5, 0, 0])
    elif chain == "alternating":
        usual, share = onward, rng.choice([0.95, 0.8])
    else:
        usual, share = np.eye(n), rng.choice([0.85, 0.7])
        start, moves = 0.7 * np.eye(n)[0] + 0.3 * start, 0.7 * onward + 0.3 * moves
    return {"startprob_": start, "transmat_": share * usual + (1 - share) * moves}


def _emissions(
    rng: np.random.Generator, kind: str, n: int, width: int
) -> tuple[dict[str, Any], dict[str, Array]]:
    # About how many deviations a mean lies from the centre of all.
    spread = rng.choice([1.5, 3, 6]) / np.sqrt(width)
    if kind == "Poisson":
        return {}, {"lambdas_": 0.1 + np.square(rng.normal(3, spread / 2, (n, width)))}
    if kind == "Categorical":
        table = rng.dirichlet(np.full(n * int(rng.choice([2, 5, 12])), rng.choice([0.1, 0.5])), n)
        return {"n_features": table.shape[1]}, {"emissionprob_": table}
    if kind == "Multinomial":
        table = rng.dirichlet(np.ones(3 * width), n)
        return {"n_trials": int(rng.choice([4, 10, 30]))}, {"emissionprob_": table}
    options: dict[str, Any] = {"covariance_type": "full" if "full" in kind else "diag"}
    shape, values = (n,), {}
    if "GMM" in kind:
        options["n_mix"] = m = int(rng.integers(2, 5 if n > 5 else 4))
        shape, values = (n, m), {"weights_": rng.dirichlet(np.full(m, 5), n)}
    values["means_"] = rng.normal(0, spread, (*shape, width))
    scales = np.exp(rng.normal(0, rng.choice([0.1, 0.6]), (*shape, 1)))
    if "full" not in kind:
        return options, values | {"covars_": scales * rng.uniform(0.5, 1.5, (*shape, width))}
    factors = rng.normal(0, 1 / np.sqrt(1.5 * width), (*shape, width, width))
    matrices = factors @ factors.mT + np.eye(width) / 3
    return options, values | {"covars_": scales[..., None] * matrices}
