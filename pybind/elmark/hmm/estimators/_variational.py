"""hmmlearn's variational models: a prior and a posterior as attributes for each parameter."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.parameters import MATRIX_TYPES, covariance_shape
from elmark._core.sequences import Sequences
from elmark._data.inputs import require_valid
from elmark._data.rows import summed
from elmark._io.schema import fields
from elmark.distributions._covariance import uncorrelated
from elmark.distributions._dirichlet import DirichletCategorical
from elmark.distributions._normal_wishart import NormalWishart, covariances
from elmark.distributions._part import Parameters, as_batch, take
from elmark.distributions._protocol import Distribution
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._base import BaseHMM
from elmark.hmm.estimators._categorical import CategoricalHMM
from elmark.hmm.estimators._gaussian import GaussianHMM
from elmark.hmm.estimators._hooks import FRAME_HOOKS, overrides
from elmark.hmm.estimators._training import Beginning
from elmark.hmm.fit._steps import Steps
from elmark.hmm.fit._variational import (
    DirichletStart,
    DirichletTransitions,
    VariationalModel,
    VariationalSteps,
)
from elmark.hmm.init._deletion import without_needless_states

_CHAIN = {"s": ("startprob",), "t": ("transmat",)}
_SCALE_PRIOR = 1e-3  # in squared scales of the features


def _posterior_fields(*names: str) -> dict[str, str]:
    return fields(*(f"{name}_{kind}_" for name in names for kind in ("prior", "posterior")))


class VariationalBaseHMM(BaseHMM):
    """What the variational models share. Inference uses the means of their posteriors."""

    _POSTERIORS: ClassVar[Mapping[str, tuple[str, ...]]]
    """The parameters behind each letter. Each has the attributes *_prior_ and *_posterior_."""
    transitions, training, n_stages, precision = "fixed", "baum-welch", None, "double"
    durations = max_duration = None

    # What a family states.

    def _point_estimator(self) -> BaseHMM:
        """Return the estimator of maximum likelihood, which finds the start."""
        raise NotImplementedError

    def _default_priors(self, summary: Model, data: Sequences) -> Parameters:
        """Return the priors that the settings give, in the shapes that all must have."""
        n = self.n_components
        return {
            "startprob": self._stated("startprob", 1 / n, (n,)),
            "transmat": self._stated("transmat", 1 / n, (n, n)),
        }

    def _conjugate(self, emissions: Any, priors: Parameters) -> Distribution:
        raise NotImplementedError

    def _point_estimates(self, posteriors: Parameters) -> dict[str, Doubles]:
        """Return the attributes for inference that some posteriors give."""
        rows = posteriors.keys() & {"startprob", "transmat", "emissionprob"}
        return {f"{k}_": posteriors[k] / posteriors[k].sum(axis=-1, keepdims=True) for k in rows}

    # Fitting.

    def _stated(self, name: str, default: Any, shape: tuple[int, ...]) -> Doubles:
        setting = getattr(self, f"{name}_prior")
        stated = default if setting is None else setting
        return _settings.prior(stated, f"{name}_prior", shape).copy()

    def _is_due(self, code: str, kind: str) -> bool:
        names = self._POSTERIORS[code]
        return code in self.init_params or not all(hasattr(self, f"{n}_{kind}_") for n in names)

    def _starts_afresh(self) -> bool:
        return self._is_due(self._key() or "t", "posterior")

    def _given(self, kind: str, like: Parameters) -> Parameters:
        """Return the priors or the posteriors that `fit` keeps."""
        codes = [code for code in self._POSTERIORS if not self._is_due(code, kind)]
        given = {}
        for name in (name for code in codes for name in self._POSTERIORS[code]):
            values = given[name] = doubles(getattr(self, label := f"{name}_{kind}_"), label)
            if values.shape != like[name].shape:
                raise ValueError(f"{label} must have shape {like[name].shape}, not {values.shape}")
        return given

    def _require_proper(self, arrays: Parameters, kind: str) -> None:
        for name, values in arrays.items():
            is_signed = name == "means" or (
                name == "scale" and values.ndim > 1 and self._has_matrices()
            )
            is_valid = np.isfinite(values) & (is_signed or values > 0)
            rule = "it must be finite" if is_signed else "it must be positive"
            require_valid(np.atleast_1d(values), np.atleast_1d(is_valid), f"{name}_{kind}_", rule)

    def _has_matrices(self) -> bool:
        return getattr(self, "covariance_type", None) in MATRIX_TYPES

    def _as_fitted(self, *arguments: Any) -> NoReturn:
        raise NotImplementedError(
            f"summary cannot serve {type(self).__name__}, whose fit does not maximise the "
            "likelihood; its posteriors hold the uncertainty of its parameters"
        )

    def _begin(self, model: Model, data: Sequences, restart: int) -> Beginning:
        if overrides(self, *FRAME_HOOKS, "_init", "_do_mstep"):
            raise TypeError(f"{type(self).__name__} is variational, and its fit calls no hooks")
        if summed(lambda frames: bool(np.isnan(frames).any()), max, [data.frames]):
            raise ValueError("X has missing values, which a variational fit does not take")
        priors = self._default_priors(model, data)
        priors |= self._given("prior", priors)
        posteriors, is_given = self._given("posterior", priors), not self._starts_afresh()
        self._require_proper(priors, "prior")
        self._require_proper(posteriors, "posterior")
        self._publish(priors, "prior")
        start = DirichletStart(concentrations=priors["startprob"])
        transitions = DirichletTransitions(concentrations=priors["transmat"])
        parts = (
            model.n_states,
            start,
            transitions,
            self._conjugate(model.emissions, priors),
            model.dtype,
        )
        if due := frozenset(priors.keys() - posteriors.keys()):
            first = VariationalModel(*parts, due)
            posteriors = self._first_posteriors(model, first, priors | posteriors, data, restart)
        names = (self._POSTERIORS[code] for code in self._POSTERIORS if code in self.params)
        steps = VariationalSteps(VariationalModel(*parts, frozenset().union(*names)), data)
        if steps.model.learned == due == priors.keys() and self.n_iter > 1 and data.labels is None:
            shared = {"dof", "scale"} if getattr(self, "covariance_type", None) == "tied" else set()
            posteriors = without_needless_states(steps, posteriors, priors, shared)
        return Beginning(steps, posteriors, is_given)

    def _first_posteriors(
        self, summary: Model, model: Model, known: Parameters, data: Sequences, restart: int
    ) -> Parameters:
        """Search as for a point estimate, and add its statistics to the priors that are due."""
        point = self._point_estimator()
        # A program that takes one step at a time expects to see them climb, and gets no search.
        point.n_iter, point.random_state = max(self.n_iter - 1, 0), self.random_state
        point.init_params, point.n_features_in_ = "", self.n_features_in_
        given = {name: values for name, values in known.items() if name not in model.learned}
        point.__dict__.update(self._point_estimates(given))
        point._initialise(summary, data, restart)
        plain, parameters = point._model_to_fit(summary)
        counts = Steps(plain, data).expect(as_batch(parameters))
        if "means" in model.learned:
            known = known | {"means": parameters["means"]}  # which the statistics are about
        return take(model.update(as_batch(known), counts), 0)

    def _publish(self, arrays: Parameters, kind: str) -> None:
        for name, values in arrays.items():
            setattr(self, f"{name}_{kind}_", np.array(values)[()])

    def _finish(self, model: Model, first: Parameters, last: Parameters) -> None:
        self._publish(last, "posterior")
        self.__dict__.update(self._point_estimates(last))


class VariationalCategoricalHMM(VariationalBaseHMM, CategoricalHMM):
    """A `CategoricalHMM` that variational Bayes fits, and so leaves needless states empty.

    Parameters
    ----------
    startprob_prior, transmat_prior, emissionprob_prior : float or array, optional
        The concentrations of Dirichlet priors. By default each row's sum to 1.

    Attributes
    ----------
    startprob_prior_, transmat_prior_, emissionprob_prior_ : arrays
    startprob_posterior_, transmat_posterior_, emissionprob_posterior_ : arrays
        Concentrations. `startprob_`, `transmat_` and `emissionprob_` are their means.
    """

    _POSTERIORS = _CHAIN | {"e": ("emissionprob",)}
    _FIELDS = CategoricalHMM._FIELDS | _posterior_fields("startprob", "transmat", "emissionprob")

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        emissionprob_prior: Any = None,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        n_init: int = 1,
        state_labels: Sequence[Hashable] | None = None,
    ) -> None:
        self._keep(locals())

    def _point_estimator(self) -> BaseHMM:
        return CategoricalHMM(self.n_components)

    def _emissions_for(self, data: Sequences) -> Distribution:
        if not self._starts_afresh():
            self.emissionprob_ = self.emissionprob_posterior_  # which counts the symbols
        return super()._emissions_for(data)

    def _default_priors(self, summary: Any, data: Sequences) -> Parameters:
        shape = self.n_components, summary.emissions.n_symbols
        own = {"emissionprob": self._stated("emissionprob", 1 / shape[1], shape)}
        return super()._default_priors(summary, data) | own

    def _conjugate(self, emissions: Any, priors: Parameters) -> Distribution:
        return DirichletCategorical(n_symbols=emissions.n_symbols, prior=priors["emissionprob"])


class VariationalGaussianHMM(VariationalBaseHMM, GaussianHMM):
    """A `GaussianHMM` that variational Bayes fits, and so leaves needless states empty.

    Parameters
    ----------
    startprob_prior, transmat_prior : float or array, optional
        The concentrations of Dirichlet priors. By default each row's sum to 1.
    means_prior, beta_prior : float or array, optional
        The centre of the normal prior of each mean, and its weight in frames. By default they are
        the mean of the data and 1.
    dof_prior, scale_prior : float or array, optional
        The degrees of freedom and the inverse scale of the Wishart prior of each precision. By
        default they are n_features, and 1e-3 of each feature's typical variance.

    Attributes
    ----------
    means_posterior_, beta_posterior_, dof_posterior_, scale_posterior_ : arrays
        With those of the chain, and each with its prior, as in `VariationalCategoricalHMM`.
        `means_` is `means_posterior_`, and `covars_` the inverse of the expected precision.
    """

    min_covar = None
    _POSTERIORS = _CHAIN | {"m": ("means", "beta"), "c": ("dof", "scale")}
    _FIELDS = GaussianHMM._FIELDS | _posterior_fields(
        "startprob", "transmat", "means", "beta", "dof", "scale"
    )

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        means_prior: Any = None,
        beta_prior: Any = None,
        dof_prior: Any = None,
        scale_prior: Any = None,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        n_init: int = 1,
        state_labels: Sequence[Hashable] | None = None,
    ) -> None:
        self._keep(locals())

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        if "means_posterior_" in attributes:
            attributes["means_"] = attributes["means_posterior_"]  # a property in hmmlearn
        return super()._from_version_1(attributes)

    def _point_estimator(self) -> BaseHMM:
        return GaussianHMM(self.n_components, self.covariance_type)

    def _default_priors(self, summary: Any, data: Sequences) -> Parameters:
        n, width, kind = self.n_components, data.frames.shape[1], self.covariance_type
        mean = summed(lambda frames: frames.sum(0, np.float64), np.add, [data.frames]) / len(data)
        scale = uncorrelated(_SCALE_PRIOR * summary.emissions.floors.scales**2, kind, (n, width))
        stated = self.scale_prior
        if stated is not None and np.ndim(stated) == 0 and kind in MATRIX_TYPES:
            raise ValueError(f"scale_prior must have shape {covariance_shape(kind, (n, width))}")
        return super()._default_priors(summary, data) | {
            "means": self._stated("means", mean, (n, width)),
            "beta": self._stated("beta", 1, (n,)),
            "dof": self._stated("dof", width, () if kind == "tied" else (n,)),
            "scale": self._stated("scale", scale, scale.shape),
        }

    def _require_proper(self, arrays: Parameters, kind: str) -> None:
        super()._require_proper(arrays, kind)
        if "dof" in arrays and (arrays["dof"] <= self.n_features_in_ - 1).any():
            raise ValueError(
                f"dof_{kind}_ must exceed {self.n_features_in_ - 1}, n_features less 1"
            )

    def _conjugate(self, emissions: Any, priors: Parameters) -> Distribution:
        known = {"floors": emissions.floors, "binary_columns": emissions.binary_columns}
        return NormalWishart(covariance_type=self.covariance_type, prior=priors, **known)

    def _point_estimates(self, posteriors: Parameters) -> dict[str, Doubles]:
        estimates = super()._point_estimates(posteriors)
        if "means" in posteriors:
            estimates["means_"] = posteriors["means"].copy()
        if "scale" in posteriors:
            estimates["_covars_"] = covariances(posteriors["scale"], posteriors["dof"])
        return estimates
