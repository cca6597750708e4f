"""Twenty variational steps beside hmmlearn's, from equal posteriors, and a whole default fit."""

import copy
import logging
from typing import Any

import hmmlearn.vhmm
import numpy as np

import elmark.vhmm
from benchmarks.harness import Table, best_time, machine

STEPS = 20


def _data(n_frames: int, width: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=n_frames // 20).repeat(20)
    return rng.normal(1.5 * states[:, None], size=(n_frames, width))


def _steps(library: Any, start: dict[str, Any], X: np.ndarray, *, bare: bool = False) -> float:
    settings = {"n_iter": STEPS, "tol": -np.inf, "init_params": "", "implementation": "scaling"}
    model = library.VariationalGaussianHMM(3, random_state=0, **settings)
    vars(model).update(copy.deepcopy(start))
    if bare:  # hmmlearn's _init runs k-means, although the start is given
        model.n_features, model._init = X.shape[1], lambda X, lengths: None
    return float(model.fit(X).monitor_.history[-1])


def _row(table: Table, n_frames: int, width: int) -> None:
    X, libraries = _data(n_frames, width), (elmark.vhmm, hmmlearn.vhmm)
    first = hmmlearn.vhmm.VariationalGaussianHMM(3, n_iter=1, random_state=0).fit(X)
    start = {k: v for k, v in vars(first).items() if k.endswith(("_prior_", "_posterior_"))}
    np.testing.assert_allclose(*(_steps(library, start, X) for library in libraries), 1e-8)
    steps = [best_time(lambda m=library: _steps(m, start, X)) for library in libraries]
    models = [
        m.VariationalGaussianHMM(3, random_state=0, implementation="scaling") for m in libraries
    ]
    fits = [best_time(lambda model=model: model.fit(X)) for model in models]
    bare = best_time(lambda: _steps(hmmlearn.vhmm, start, X, bare=True))
    cells = (1e3 * steps[0], steps[1] / steps[0], bare / steps[0], 1e3 * fits[0], fits[1] / fits[0])
    table.row(f"{n_frames:,} x {width}", *cells)


def main() -> None:
    """Print a row for each size."""
    logging.disable(logging.WARNING)
    print(machine(["hmmlearn"]))
    table = Table(
        "3 states", f"{STEPS} steps, ms", "ratio", "without k-means", "default fit, ms", "ratio"
    )
    for shape in ((1000, 1), (10_000, 1), (10_000, 8)):
        _row(table, *shape)


if __name__ == "__main__":
    main()
