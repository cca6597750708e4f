"""One normal distribution a state."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elmark._core import fitting
from elmark._core.arrays import Doubles, IntArray
from elmark._core.blas import one_blas_thread
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, Floors
from elmark._core.parameters import MATRIX_TYPES, Emissions, Family, covariance_shape
from elmark._core.search import MOST_CORRELATED, Features
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames, rows_by_label
from elmark.distributions import _covariance
from elmark.distributions._features import filled, independent, middle, standardised
from elmark.distributions._floors import scales_and_grids
from elmark.distributions._links import Free, Link, Reported, Tails
from elmark.distributions._part import Mask, Parameters
from elmark.distributions._protocol import Distribution, Moments, Shapes

# A variance below the first share of its feature's squared scale rests on the core's last floor,
# and is credited as if it were the second.
_COLLAPSED, _CREDIBLE = 2e-8, 0.1


@dataclass(frozen=True, kw_only=True)
class Gaussian(Distribution):
    """Its priors are normal for the means, and inverse gamma or inverse Wishart for the rest."""

    covariance_type: str = "diag"
    min_variance: float | None = None
    """Takes the place of the floors that follow the grid of the data and the size of a state."""
    floors: Any = None
    binary_columns: tuple[int, ...] = ()

    constraints: ClassVar[Mapping[str, Constraint]] = {
        "means": Constraint.REAL,
        "covars": Constraint.POSITIVE,
    }
    _core_names: ClassVar[Mapping[str, str]] = {"means": "means", "covars": "covariances"}

    def _means_shape(self, n_states: int, n_features: Any) -> tuple[Any, ...]:
        return n_states, n_features

    def _means(self, parameters: Parameters) -> Doubles:
        return parameters["means"]

    def shapes(self, n_states: int, n_features: int | None) -> Shapes:
        means = self._means_shape(n_states, n_features)
        return {"means": means, "covars": covariance_shape(self.covariance_type, means)}

    def to_core(self, parameters: Parameters) -> Emissions:
        means, covars, weights = (
            parameters["means"],
            parameters["covars"],
            parameters.get("weights"),
        )
        return Emissions(Family.GAUSSIAN, means, covars, weights, None, None, self.covariance_type)

    def sample(self, parameters: Parameters, states: IntArray, rng: np.random.Generator) -> Frames:
        means, kind = self._means(parameters), self.covariance_type
        covariances, width = (
            _covariance.expand(parameters["covars"], kind, means.shape),
            means.shape[-1],
        )
        noise = rng.standard_normal((len(states), width))
        if kind in MATRIX_TYPES:
            with one_blas_thread():
                factors = np.linalg.cholesky(covariances.reshape(-1, width, width))
                for state, rows in rows_by_label(states):
                    noise[rows] = noise[rows] @ factors[state].T
        else:
            noise *= np.sqrt(covariances).reshape(-1, width)[states]
        noise += means.reshape(-1, width)[states]
        return noise

    def moments(self, parameters: Parameters) -> Moments:
        means = self._means(parameters)
        return means, _covariance.variances(parameters["covars"], self.covariance_type, means.shape)

    def cdf(self, parameters: Parameters, frames: Doubles) -> Tails:
        return self._tails(parameters, frames[:, None] - parameters["means"])

    def _tails(self, parameters: Parameters, deviations: Doubles) -> Tails:
        from scipy.special import log_ndtr

        scores = deviations / self._deviations(parameters)
        return Tails(log_ndtr(scores), None, log_ndtr(-scores))

    def _deviations(self, parameters: Parameters) -> Doubles:
        """Return the standard deviations, in the shape of the means."""
        return np.sqrt(Gaussian.moments(self, parameters)[1])

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        return super().freedom(parameters) | {
            next(iter(self.constraints)): Free(Link.IDENTITY, self._deviations(parameters)),
            "covars": Free(Link.COVARIANCE if self.covariance_type in MATRIX_TYPES else Link.LOG),
        }

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        first, second = self._about_means(batch, counts)
        by_means, by_covars = _covariance.gradient(
            batch["covars"], self.covariance_type, counts.weights, first[..., None], second
        )
        return {"means": by_means[..., 0], "covars": by_covars}

    def _about_means(self, batch: Parameters, counts: Counts) -> tuple[Doubles, Doubles]:
        """Return the first and second moments about the core's means."""
        if counts.centres is None:
            return counts.first, counts.second
        shift = self.to_core(batch).means - counts.centres
        first = counts.first - counts.weights[..., None] * shift
        if counts.second.ndim == first.ndim:
            return first, counts.second - shift * (first + counts.first)
        outer = shift[..., None] * first[..., None, :]
        return first, counts.second - outer - counts.first[..., None] * shift[..., None, :]

    def reported(self, batch: Parameters) -> list[Reported]:
        spread = _covariance.reported(batch["covars"], self.covariance_type, ("state",))
        return [Reported("mean", batch["means"], Link.IDENTITY), *spread]

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        sizes, width = super().n_free(parameters, supports), self._means(parameters).shape[-1]
        if self.covariance_type in MATRIX_TYPES:
            sizes["covars"] = sizes["covars"] // width * (width + 1) // 2
        return sizes

    def for_data(self, data: Sequences, n_states: int, dtype: np.dtype[Any]) -> Self:
        scales, steps, binary = scales_and_grids(data.frames, dtype)
        floors = Floors(scales, steps, 0.0, dtype)
        if self.min_variance is not None:
            floors = Floors(scales, None, self.min_variance, dtype)
        return replace(self, floors=floors, binary_columns=tuple(binary))

    def _as_counted(self, batch: Parameters, counts: Counts) -> Emissions:
        emissions = self.to_core(batch)
        return emissions if counts.centres is None else emissions._replace(centres=counts.centres)

    def better_centres(self, batch: Parameters, counts: Counts) -> Doubles | None:
        return fitting.better_centres(self._as_counted(batch, counts), counts, self.floors)

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        fields = [self._core_names[name] for name in learned]
        estimates = fitting.reestimate(
            self._as_counted(batch, counts), counts, fields, self.priors, self.floors.fields()
        )
        return dict(zip(learned, estimates.values(), strict=True))

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        ahead = super().extrapolate(before, now, moves, learned - {"covars"}, counts)
        if "covars" in learned:
            ahead["covars"] = fitting.extrapolate_covariances(
                before["covars"], self.to_core(now), moves, counts.weights, self.floors
            )
        return ahead

    def spurious_gain(self, batch: Parameters, counts: Counts) -> Doubles | float:
        """Discount a state that has settled on one repeated value, and gains without bound."""
        shares = Gaussian.moments(self, batch)[1] / np.square(self.floors.scales)
        if self.min_variance or counts.weights is None or shares.min() > _COLLAPSED:
            return 0.0
        n_collapsed = counts.weights * (shares <= _COLLAPSED).sum(axis=-1)
        return np.asarray(
            n_collapsed.reshape(len(shares), -1).sum(1) * math.log(_CREDIBLE / 1e-8) / 2
        )

    def advice(self, parameters: Parameters) -> str | None:
        if not self.binary_columns:
            return None
        return (
            f"X has only two values in the columns {list(self.binary_columns)}, which a normal "
            "distribution describes poorly; a categorical or Bernoulli family suits them better"
        )

    def neutral(self, frames: Doubles, n_states: int) -> Parameters:
        shape, squares = self._means_shape(n_states, frames.shape[1]), self.floors.scales**2
        means = np.zeros(shape)
        if len(frames):
            values = filled(frames)
            means[...] = centre = middle(values)
            squares = np.maximum(squares, np.square(values - centre).mean(axis=0))
        return {
            "means": means,
            "covars": _covariance.uncorrelated(squares, self.covariance_type, shape),
        }

    def features(self, frames: Doubles) -> Features:
        kind, width = self.covariance_type, frames.shape[1]
        is_full = kind in MATRIX_TYPES and 1 < width <= MOST_CORRELATED
        is_alike = kind == ("full" if is_full else "diag") or (width == 1 and kind != "tied")
        is_exact = is_alike and not self.min_variance and not np.isnan(frames).any()
        values = standardised(frames)
        return Features(
            independent(values) if is_full else values, are_correlated=is_full, are_exact=is_exact
        )
