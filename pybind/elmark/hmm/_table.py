"""What the categorical and the multinomial family share."""

from typing import Any, ClassVar

from elmark._core.arrays import Doubles
from elmark._core.engine import Emissions, Family
from elmark.hmm import _settings
from elmark.hmm._builtin import BuiltinHMM
from elmark.hmm._model import CHAIN


class ProbabilityTableHMM(BuiltinHMM):
    """A model in which each state has a distribution over symbols."""

    emissionprob_: Any

    _FAMILY: ClassVar[Family]
    _KEY = "e"
    _PARAMETERS = CHAIN | {"e": "emissionprob_"}
    _ENGINE_READS = (*BuiltinHMM._ENGINE_READS, "_n_features")
    _DISTRIBUTIONS = tuple(_PARAMETERS.values())

    def _table(self) -> Doubles:
        shape = (self.n_components, self._n_features)
        return _settings.shaped(self.emissionprob_, "emissionprob_", shape)

    def _arrays(self) -> dict[str, Any]:
        return super()._arrays() | {"means": self._table()}

    def _emissions(self) -> Emissions:
        return Emissions(self._FAMILY, self._table())

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        return super()._get_n_fit_scalars_per_param() | {"e": self._n_free("emissionprob_")}
