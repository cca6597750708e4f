"""States that emit independent counts."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.engine import Emissions, Family
from elmark._data.frames import Frames
from elmark.hmm import _settings
from elmark.hmm._builtin import BuiltinHMM
from elmark.hmm._cluster import group_moments
from elmark.hmm._model import CHAIN
from elmark.hmm._views import centred


class PoissonHMM(BuiltinHMM):
    """A hidden Markov model whose frames are counts, each with its own rate.

    `BaseHMM` describes the other parameters. The letter of `lambdas_` is "l".

    Parameters
    ----------
    lambdas_prior, lambdas_weight : float or array
        A gamma prior, as that many events seen in that many frames. As in hmmlearn, each state
        takes a share of it in proportion to its share of the frames.

    Attributes
    ----------
    lambdas_ : (n_components, n_features) array
    """

    lambdas_prior: Any
    lambdas_weight: Any
    lambdas_: Any

    _KEY = "l"
    _PARAMETERS = CHAIN | {"l": "lambdas_"}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        *,
        transitions: str = "fixed",
        n_init: int = 1,
        training: str = "baum-welch",
        n_stages: int | Sequence[int] | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    def _rates(self) -> Doubles:
        return _settings.shaped(self.lambdas_, "lambdas_", (self.n_components, None))

    def _emissions(self) -> Emissions:
        return Emissions(Family.POISSON, self._rates())

    def _neutral_emissions(self, frames: Frames) -> Emissions:
        return Emissions(Family.POISSON, np.ones((1, frames.shape[1])))

    def _views(self, frames: Doubles) -> Iterator[Doubles]:
        """Take roots, which have about the same noise at every rate."""
        yield centred(np.sqrt(frames))

    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        moments = group_moments(frames, states, self.n_components)
        events, exposure = moments.sums, moments.seen
        # A little of the overall rate keeps every rate above zero, and no two the same.
        overall = (events.sum(0) + 1) / (exposure.sum(0) + 1) * rng.uniform(0.5, 1.5, events.shape)
        weight = 0.1 + 0.1 * broad * exposure
        return {"l": (events + weight * overall) / (exposure + weight)}

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        events, frames = self.lambdas_prior, self.lambdas_weight
        if _settings.is_default(events, 0) and _settings.is_default(frames, 0):
            return {}
        shape = self._rates().shape
        return {
            "means_prior": _settings.prior(events, "lambdas_prior", shape),
            "means_weight": _settings.prior(frames, "lambdas_weight", shape),
        }

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        return rng.poisson(self._rates()[states])

    def _emission_moments(self) -> tuple[Doubles, Doubles]:
        return self._rates(), self._rates()

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        return super()._get_n_fit_scalars_per_param() | {"l": self._rates().size}
