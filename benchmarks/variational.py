"""Twenty variational steps beside hmmlearn's, from equal posteriors, and a whole default fit."""

import logging
from typing import Any

import hmmlearn.vhmm
import numpy as np

import elmark.vhmm
from benchmarks.harness import Table, best_time, machine

STEPS = 20
LIBRARIES = elmark.vhmm, hmmlearn.vhmm


def _data(kind: str, n_frames: int, width: int) -> np.ndarray:
    """Return `width` features, or for "categorical" one of so many symbols."""
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=n_frames // 20).repeat(20)
    if kind == "categorical":
        return rng.binomial(width - 1, 0.2 + 0.3 * states[:, None])
    return rng.normal(1.5 * states[:, None], size=(n_frames, width))


def _model(library: Any, kind: str, **settings: Any) -> Any:
    settings |= {"random_state": 0, "implementation": "scaling"}
    if kind == "categorical":
        return library.VariationalCategoricalHMM(3, **settings)
    return library.VariationalGaussianHMM(3, kind, **settings)


def _steps(
    library: Any, kind: str, start: dict[str, Any], X: np.ndarray, *, bare: bool = False
) -> float:
    model = _model(library, kind, n_iter=STEPS, tol=-np.inf, init_params="")
    vars(model).update({name: values.copy() for name, values in start.items()})
    if bare:  # hmmlearn's _init runs k-means, although the start is given
        model.n_features, model._init = X.shape[1], lambda X, lengths: None
    return float(model.fit(X).monitor_.history[-1])


def _row(table: Table, kind: str, n_frames: int, width: int) -> None:
    X = _data(kind, n_frames, width)
    first = _model(hmmlearn.vhmm, kind, n_iter=1).fit(X)
    start = {k: v for k, v in vars(first).items() if k.endswith(("_prior_", "_posterior_"))}
    np.testing.assert_allclose(*(_steps(library, kind, start, X) for library in LIBRARIES), 1e-8)
    ours, theirs = (best_time(lambda m=m: _steps(m, kind, start, X), 5) for m in LIBRARIES)
    bare = None
    if kind != "categorical":
        bare = best_time(lambda: _steps(hmmlearn.vhmm, kind, start, X, bare=True), 5) / ours
    fits = [best_time(lambda m=m: _model(m, kind).fit(X)) for m in LIBRARIES]
    cells = 1e3 * ours, theirs / ours, bare, 1e3 * fits[0], fits[1] / fits[0]
    size = f"of {width} symbols" if kind == "categorical" else f"x {width}"
    table.row(f"{kind}, {n_frames:,} {size}", *cells)


def main() -> None:
    """Print a row for each model and size."""
    logging.disable(logging.WARNING)
    print(machine(["hmmlearn"]))
    table = Table(
        "3 states", f"{STEPS} steps, ms", "ratio", "without k-means", "default fit, ms", "ratio"
    )
    for row in (
        ("full", 1000, 1),
        ("full", 10_000, 1),
        ("diag", 10_000, 1),
        ("full", 10_000, 8),
        ("categorical", 10_000, 8),
    ):
        _row(table, *row)


if __name__ == "__main__":
    main()
