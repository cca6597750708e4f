"""States that emit independent counts."""

from collections.abc import Hashable, Sequence
from typing import Any

from elmark._core.arrays import Doubles
from elmark._io.schema import fields
from elmark.distributions._poisson import Poisson
from elmark.distributions._protocol import Distribution
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import CHAIN, BaseHMM


class PoissonHMM(BaseHMM):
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

    _ATTRIBUTES = CHAIN | {"l": "lambdas_"}
    _FIELDS = BaseHMM._FIELDS | fields("lambdas_")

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
        durations: str | None = None,
        max_duration: int | None = None,
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._keep(locals())

    def _emissions(self) -> Distribution:
        return Poisson()

    def _priors(self, n_features: int) -> dict[str, Doubles]:
        events, frames = self.lambdas_prior, self.lambdas_weight
        if _settings.is_default(events, 0) and _settings.is_default(frames, 0):
            return {}
        shape = self.n_components, n_features
        return {
            "means_prior": _settings.amounts(events, "lambdas_prior", shape),
            "means_weight": _settings.amounts(frames, "lambdas_weight", shape),
        }
