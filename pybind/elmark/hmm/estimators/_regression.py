"""States that each have a linear regression of the frame on the inputs."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.sequences import Sequences
from elmark._io.schema import fields
from elmark.distributions._protocol import Distribution
from elmark.distributions._regression import Regression
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import CHAIN, BaseHMM
from elmark.hmm.estimators._gaussian import GaussianHMM


class RegressionHMM(GaussianHMM):
    """A switching regression: in state i a frame is ``intercept_[i] + coef_[i] @ inputs`` + noise.

    Every method takes `inputs`. A frame with a missing regressor counts as missing. `BaseHMM` and
    `GaussianHMM` describe the other parameters. The letters of `intercept_`, `coef_` and `covars_`
    are "m", "b" and "c".

    Parameters
    ----------
    regressor_columns, transition_columns : sequence of int, optional
        The columns of `inputs` that the frames and the transitions depend on; by default all.

    Attributes
    ----------
    intercept_ : (n_components, n_features) array
    coef_ : (n_components, n_features, n_regressors) array
    """

    intercept_: Any
    coef_: Any
    regressor_columns: Sequence[int] | None
    transition_columns: Sequence[int] | None

    _ATTRIBUTES = CHAIN | {"m": "intercept_", "b": "coef_", "c": "_covars_"}
    _FAMILY_SETTINGS = (
        "covariance_type",
        "regressor_columns",
        "transition_columns",
        "_regressor_origin",
    )
    _FIELDS = BaseHMM._FIELDS | fields(
        "intercept_", "coef_", covars="_covars_", regressor_origin="_regressor_origin"
    )
    _regressor_origin: Doubles | None = None
    means_prior = means_weight = 0  # not settings here: the intercepts have no prior

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        *,
        regressor_columns: Sequence[int] | None = None,
        transition_columns: Sequence[int] | None = None,
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmbc",
        init_params: str = "stmbc",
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

    def _emissions(self) -> Regression:
        shape, origin = np.shape(getattr(self, "coef_", ())), self._regressor_origin
        if len(shape) == 3 and (origin is None or len(origin) != shape[2]):
            origin = np.zeros(shape[2])
        columns = _settings.input_columns(self, "regressor_columns")
        origin = np.zeros(0) if origin is None else origin
        return Regression(columns=columns, origin=origin, **self._family_options())

    def _emissions_for(self, data: Sequences) -> Distribution:
        family = self._emissions().for_data(data, self.n_components, self._dtype())
        self._regressor_origin = family.origin
        return family

    def _priors(self, n_features: int) -> dict[str, Doubles]:
        return self._scatter_priors(n_features)
