"""The search among surrogate HMMs, sixteen of which take a step for the cost of two or three."""

from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.clustering import GRID, on_grid
from elmark._core.native import check, double_pointer, integer_pointer, lib, pointer

MOST_CORRELATED: int = lib.ELMARK_MAX_FULL_REALS
GROUP: int = lib.ELMARK_SEARCH_GROUP


class Features(NamedTuple):
    """What a surrogate sees of the frames. Each array has a row for each, and no missing value."""

    reals: Doubles | None = None
    """Are Gaussian in a state, and vary by about 1 from one frame to the next."""
    counts: Doubles | None = None
    """Are Poisson."""
    symbols: IntArray | None = None
    """Each column has its own, from 0."""
    are_correlated: bool = False
    n_regressors: int = 0
    """So many of the correlated reals are given, and not emitted."""
    are_exact: bool = False
    """Whether the surrogate is the family itself."""

    @property
    def n_products(self) -> int:
        """About how many a frame takes in each component."""
        d, n_counts, n_symbols = (0 if own is None else own.shape[1] for own in self[:3])
        return (d * (d + 3) // 2 if self.are_correlated else 2 * d) + n_counts + n_symbols


class Optima(NamedTuple):
    """Distinct optima, from the best down."""

    steps: Doubles
    """(K, N, N) expected counts."""
    posteriors: Doubles
    """(K, T, N * n_mix)."""

    @property
    def states(self) -> Doubles:
        """The (K, T, N) posteriors of the states."""
        n_mix = self.posteriors.shape[2] // self.steps.shape[1]
        return sum(
            (self.posteriors[..., m::n_mix] for m in range(1, n_mix)), self.posteriors[..., ::n_mix]
        )


def takes(n_states: int, n_mix: int) -> bool:
    """Tell whether a search can be made among models of this size."""
    is_small = n_states <= lib.ELMARK_MAX_SEARCH_STATES
    return bool(is_small and 1 < n_states * n_mix <= lib.ELMARK_MAX_SEARCH_COMPONENTS)


def optima(
    features: Features,
    offsets: IntArray,
    n_states: int,
    n_mix: int,
    paths: IntArray | None,
    rng: np.random.Generator,
    settings: dict[str, float],
) -> Optima:
    """Search from random models and from `paths`, with the `settings` of ``elmark_search``."""
    task: dict[str, Any] = settings | {
        "offsets": integer_pointer(offsets),
        "n_sequences": len(offsets) - 1,
    }
    task |= {"n_states": n_states, "n_mix": n_mix, "seed": rng.bit_generator.random_raw()}
    if paths is not None:
        task |= {"paths": integer_pointer(paths), "n_paths": len(paths)}
    if features.reals is not None:
        task |= {
            "reals": pointer(on_grid(features.reals) / GRID),
            "n_reals": features.reals.shape[1],
        }
        task |= {"full": features.are_correlated, "n_regressors": features.n_regressors}
    if features.counts is not None:
        counts = np.ascontiguousarray(features.counts, np.float32)
        task |= {"counts": pointer(counts), "n_counts": counts.shape[1]}
    if (symbols := features.symbols) is not None:
        sizes = symbols.max(axis=0) + 1
        numbered = np.add(symbols, sizes.cumsum() - sizes, dtype=np.intc, order="C")
        task |= {"symbols": pointer(numbered), "n_symbols": len(sizes), "alphabet": sizes.sum()}
    most = int(settings["n_results"])
    steps = np.empty((most, n_states, n_states))
    posteriors = np.empty((most, offsets[-1], n_states * n_mix))
    found = lib.elmark_search_optima([task], double_pointer(steps), double_pointer(posteriors))
    return Optima(steps[: check(found)], posteriors[:found])
