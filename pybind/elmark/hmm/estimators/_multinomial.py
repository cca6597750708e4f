"""States that emit the counts of several symbols."""

from collections.abc import Hashable, Sequence
from typing import Any

from elmark._core.sequences import Sequences
from elmark._io.schema import fields
from elmark.distributions._multinomial import Multinomial
from elmark.distributions._protocol import Distribution
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import CHAIN, BaseHMM
from elmark.hmm.estimators._reading import Reader

_ADVICE = (
    "a frame of a MultinomialHMM has the count of each symbol. "
    "For one symbol a frame, use CategoricalHMM"
)


class MultinomialHMM(BaseHMM):
    """A hidden Markov model whose frames count how often each symbol came up in some trials.

    `BaseHMM` describes the other parameters. The letter of `emissionprob_` is "e".

    Parameters
    ----------
    n_trials : int or (n_samples,) array, optional
        The sum of each frame, which `fit` checks and `sample` needs. By default the sums may vary.

    Attributes
    ----------
    emissionprob_ : (n_components, n_features) array
    """

    n_trials: Any
    emissionprob_: Any

    _ATTRIBUTES = CHAIN | {"e": "emissionprob_"}
    _FAMILY_SETTINGS = ("n_trials", "_common_sum")
    _FIELDS = BaseHMM._FIELDS | fields("emissionprob_", common_sum="_common_sum")
    _common_sum: float | None = None

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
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
        return Multinomial(n_trials=self._common_sum if self.n_trials is None else self.n_trials)

    def _emissions_for(self, data: Sequences) -> Distribution:
        family = Multinomial(n_trials=self.n_trials).for_data(
            data, self.n_components, self._dtype()
        )
        self._common_sum = family.n_trials if self.n_trials is None else None
        return family

    def _reader(self, model: Model, n_columns: int | None) -> Reader:
        reader = super()._reader(model, n_columns)
        return reader._replace(one_column_advice=_ADVICE if n_columns != 1 else None)
