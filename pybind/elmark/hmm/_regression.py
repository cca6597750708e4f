"""States that each have a linear regression of the frame on the inputs.

The core takes a *joint* frame: the regressors, then the outputs.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from elmark._core.arrays import Doubles, IntArray
from elmark._core.engine import Emissions, Family
from elmark._core.trainer import Trainer
from elmark._data import inputs as _inputs
from elmark._data.frames import Frames, rows_by_label
from elmark.hmm import _settings
from elmark.hmm._gaussian import GaussianHMM
from elmark.hmm._linear import pseudo_inverse
from elmark.hmm._model import CHAIN
from elmark.hmm._views import centred, standardised

_NARROW = 4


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

    _PARAMETERS = CHAIN | {"m": "intercept_", "b": "coef_", "c": "_covars_"}
    _ENGINE_READS = (*GaussianHMM._ENGINE_READS, "_regressor_origin")
    _HAS_REGRESSORS = True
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
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._store(locals())

    def _slopes(self) -> Doubles:
        return _settings.shaped(self.coef_, "coef_", (*self._means().shape, None))

    def _emissions(self) -> Emissions:
        intercepts, slopes = self._means(), self._slopes()
        n, width, r = slopes.shape
        # Any origin gives the same model; one among the data keeps the most digits.
        origin = vars(self).get("_regressor_origin")
        origin = np.zeros(r) if origin is None or len(origin) != r else origin
        means = np.empty((n, r + width))
        means[:, :r], means[:, r:] = origin, intercepts + slopes @ origin
        covariances, kind = self._compact_covariances(intercepts), self.covariance_type
        return Emissions(Family.GAUSSIAN, means, covariances, None, None, slopes, kind)

    def _width(self, emissions: Emissions) -> int:
        return int(self._means().shape[1])

    def _transition_inputs(self, inputs: Frames) -> Frames:
        return _columns(inputs, self.transition_columns, "transition_columns")

    def _regressors(self, inputs: Frames, name: str = "inputs") -> Frames:
        _inputs.require_valid(inputs, ~np.isinf(inputs), name, "it must be finite or missing")
        return _columns(inputs, self.regressor_columns, "regressor_columns")

    def _joined(self, frames: Frames, inputs: Frames, *, fitting: bool) -> Frames:
        regressors = _columns(inputs, self.regressor_columns, "regressor_columns")
        if fitting:
            self._regressor_origin = _inputs.typical(regressors)
            if "b" in self.init_params and hasattr(self, "unused_states_"):
                self.__dict__.pop("coef_", None)  # an earlier fit may have had other regressors
        _inputs.require_width(regressors, r := self._n_regressors())
        # NumPy copies short rows slowly, and the core reads either order.
        width = r + frames.shape[1]
        joint = np.empty((len(frames), width), order="F" if width <= _NARROW else "C")
        joint[:, :r], joint[:, r:] = regressors, frames
        if not (np.isfinite(joint).all() and (regressors is inputs or np.isfinite(inputs).all())):
            _inputs.require_valid(frames, ~np.isinf(frames), "X", "it must be finite or missing")
            lacking = np.isnan(self._regressors(inputs)).any(axis=1)
            joint[lacking] = np.r_[_inputs.typical(regressors), np.full(frames.shape[1], np.nan)]
        return joint

    def _n_regressors(self) -> int:
        return int(np.shape(self.coef_ if hasattr(self, "coef_") else self._regressor_origin)[-1])

    def _outputs(self, frames: Frames) -> Frames:
        return frames[:, self._n_regressors() :]

    def _survey(self, frames: Frames) -> None:
        super()._survey(self._outputs(frames))

    def _views(self, frames: Doubles) -> Iterator[Doubles]:
        """Offer what one regression for all states leaves, and how that goes with each input."""
        values, r = centred(frames), self._n_regressors()
        residuals = values[:, r:] - values[:, :r] @ self._solve(values.T @ values, r).T
        residuals[:, np.abs(residuals).max(axis=0) < 1e-6 * self._scales] = 0
        tilts = (residuals[:, :, None] * values[:, None, :r]).reshape(len(values), -1)
        tilts, sizes = np.sign(tilts) * np.sqrt(np.abs(tilts)), np.sqrt(np.abs(residuals))
        yield standardised(np.hstack([residuals, tilts]))
        yield standardised(np.hstack([values[:, r:], sizes]))

    def _solve(self, scatter: Doubles, r: int) -> Doubles:
        """Return the slopes that the scatter of joint frames implies, or 0 where it is silent."""
        squares = scatter.diagonal(axis1=-2, axis2=-1)
        inverse = pseudo_inverse(scatter[..., :r, :r], squares[..., :r], self._dtype())
        return np.asarray(np.einsum("...dk,...kr->...dr", scatter[..., r:, :r], inverse))

    def _guess_emissions(
        self, frames: Doubles, states: IntArray, rng: np.random.Generator, *, broad: bool
    ) -> dict[str, Doubles]:
        r, origin = self._n_regressors(), self._regressor_origin
        is_seen = np.isfinite(frames[:, r:]).sum(axis=1) > 0
        scatter = np.zeros((self.n_components, frames.shape[1], frames.shape[1]))
        for state, rows in rows_by_label(states):
            if len(rows := rows[is_seen[rows]]):
                values = centred(frames[rows])
                scatter[state] = values.T @ values
        # A few frames' worth of all states keeps a small one from fitting its own exactly.
        slopes = self._solve(scatter + scatter.sum(axis=0) * (r + 1) / len(frames), r)
        explained = np.einsum("tdr,tr->td", slopes[states], frames[:, :r] - origin)
        guess = self._guess_gaussians(frames[:, r:] - explained, states, broad=broad)
        return {"m": guess["m"] - slopes @ origin, "b": slopes, "c": guess["c"]}

    def _emission_rules(self, emissions: Emissions) -> dict[str, Any]:
        return self._covariance_rules() | {"fixed_intercepts": "m" not in self.params}

    def _learned(self) -> dict[str, str]:
        """Let the core's means, which lie at the origin of the regressors, follow the slopes."""
        learned = super()._learned()
        return learned | {"means": "intercept_"} if "coefficients" in learned else learned

    def _arrays(self) -> dict[str, Any]:
        return super()._arrays() | {"means": self._emissions().means}

    def _adopt(self, trainer: Trainer, learned: dict[str, str]) -> None:
        super()._adopt(trainer, {field: learned[field] for field in learned if field != "means"})
        if "m" in self.params:
            means, r = trainer.means, trainer.coefficients.shape[-1]
            self.intercept_ = means[:, r:] - trainer.coefficients @ means[0, :r]

    def _add_regression(self, frames: Frames, states: IntArray, inputs: Frames) -> Frames:
        regressors, slopes = self._regressors(inputs), self._slopes()
        _inputs.require_width(regressors, slopes.shape[2])
        for state, rows in rows_by_label(states):
            frames[rows] += np.einsum("tr,dr->td", regressors[rows], slopes[state])
        return frames

    def _coming_moments(self, future: Frames | None) -> tuple[Doubles, Doubles]:
        assert future is not None
        regressors, slopes = self._regressors(future, "future_inputs"), self._slopes()
        _inputs.require_width(regressors, slopes.shape[2], "future_inputs")
        intercepts, variances = self._emission_moments()
        return intercepts + np.einsum("ndr,tr->tnd", slopes, regressors), variances

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        return super()._get_n_fit_scalars_per_param() | {"b": self._slopes().size}


def _columns(inputs: Frames, chosen: Sequence[int] | None, name: str) -> Frames:
    if chosen is None:
        return inputs
    indices, width = np.atleast_1d(chosen), inputs.shape[1]
    if indices.dtype.kind not in "iu" or not -width <= indices.min() <= indices.max() < width:
        raise ValueError(f"{name} must be indices into {width} columns of inputs, not {chosen!r}")
    return inputs[:, indices]
