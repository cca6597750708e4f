"""States that emit one symbol."""

from collections.abc import Hashable, Sequence
from typing import Any

from elmark._core.arrays import Doubles
from elmark._core.sequences import Sequences
from elmark._io.schema import fields
from elmark.distributions._categorical import Categorical
from elmark.distributions._protocol import Distribution
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import CHAIN, BaseHMM


class CategoricalHMM(BaseHMM):
    """A hidden Markov model whose frames are symbols from 0 to n_features - 1.

    `BaseHMM` describes the other parameters. The letter of `emissionprob_` is "e".

    Parameters
    ----------
    emissionprob_prior : float or array
        The concentration of a Dirichlet prior. 2 adds one to every count.
    n_features : int, optional
        The number of symbols. By default `fit` goes by the largest that it sees.

    Attributes
    ----------
    emissionprob_ : (n_components, n_features) array
    """

    emissionprob_prior: Any
    emissionprob_: Any

    _ATTRIBUTES = CHAIN | {"e": "emissionprob_"}
    _FAMILY_SETTINGS = ("_n_features",)
    _FIELDS = BaseHMM._FIELDS | fields("emissionprob_")

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, with `n_features` as it was given."""
        given: dict[str, Any] = super().get_params(deep)
        return given | {"n_features": self._n_features} if "n_features" in given else given

    def _emissions(self) -> Distribution:
        stated = self._n_features
        return Categorical(
            n_symbols=None if stated is None else _settings.at_least(stated, "n_features", 1)
        )

    def _emissions_for(self, data: Sequences) -> Distribution:
        if self._starts_afresh():
            return super()._emissions_for(data)
        return Categorical(n_symbols=self._n_features or self.n_features)

    def _priors(self, n_features: int) -> dict[str, Doubles]:
        if _settings.is_default(prior := self.emissionprob_prior, 1):
            return {}
        shape = self.n_components, n_features
        return {"means_prior": _settings.amounts(prior, "emissionprob_prior", shape)}
