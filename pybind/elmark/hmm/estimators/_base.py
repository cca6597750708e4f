"""hmmlearn's interface: parameters as attributes, letters that name them, and hooks."""

import string
from collections.abc import Callable, Container, Hashable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.engine import log_likelihoods
from elmark._core.fitting import Constraint
from elmark._core.parameters import shaped
from elmark._core.reuse import MOST_BYTES, reused
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks
from elmark._data.frames import Frames, read_frames
from elmark._io.schema import fields
from elmark.distributions._part import Parameters, take
from elmark.distributions._protocol import Distribution
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._chain_attributes import (
    DURATION_ATTRIBUTES,
    attribute,
    complete_transitions,
    is_all_set,
    kind_of_transitions,
    read_transitions,
    reset_transitions,
)
from elmark.hmm.estimators._estimator import Estimator
from elmark.hmm.estimators._hooks import (
    HOOKS,
    LIKELIHOOD_HOOKS,
    HookedSteps,
    Statistics,
    overrides,
    prepared_with_hooks,
)
from elmark.hmm.estimators._training import Beginning, log
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.init._durations import durations_under, initialise_with_durations
from elmark.hmm.init._subsample import in_memory
from elmark.hmm.summaries._summary import Labels
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._semi_markov import SemiMarkov
from elmark.hmm.transitions._start import Start

CHAIN = {"s": "startprob_", "t": "transmat_"}
_CHAIN_SETTINGS = (
    "n_components",
    "transitions",
    "n_stages",
    "durations",
    "max_duration",
    *DURATION_ATTRIBUTES,
    "precision",
    "transition_coef_",
    "input_origin_",
)


class BaseHMM(Estimator):
    """A hidden Markov model. Subclass it for an emission family of your own.

    Methods take the observations `X` as an array of shape (n_samples, n_features), a 1-D series, a
    data frame or a list of sequences; NaN and masked values are missing. `lengths` divides an
    array into sequences. `states` gives the state of each frame, or -1 where it is unknown.
    `inputs` has a row for each frame; row t governs the step from frame t - 1 to frame t.

    Parameters
    ----------
    n_components : int
        The number of states.
    startprob_prior, transmat_prior : float or array
        The concentrations of Dirichlet priors. 1 has no effect.
    algorithm : {"viterbi", "map"}
        How `decode` and `predict` choose a path.
    random_state : int, Generator or RandomState, optional
    n_iter : int
        The most iterations of EM.
    tol : float, optional
        EM stops when the log-likelihood changes by less. The default grows with the data and
        the model, from 1e-7 per frame, or 1e-5 for mixtures.
    verbose : bool
        Whether `fit` shows a progress bar.
    params, init_params : str
        The parameters that `fit` updates, and those that it initialises even if they are set:
        "s" for `startprob_`, "t" for `transmat_`, and the letters of the family.
    implementation : str
        Has no effect: there is one implementation, and it is exact.
    transitions : {"fixed", "table", "logistic"}
        Whether each step depends on nothing else, on an input symbol, or on real covariates.
    n_init : int
        The number of independent fits, of which the best is kept.
    training : {"baum-welch", "viterbi"}
        Whether EM learns from all paths or from the best alone.
    n_stages : int or sequence of int, optional
        Makes each state a row of this many stages, each repeated with the probability on the
        diagonal of `transmat_`. Durations are then negative binomial, and at least this long.
    durations : {"poisson", "negative-binomial", "table"}, optional
        Makes the model semi-Markov: each state has a distribution of durations, which "t" stands
        for too, and `transmat_` says which other state follows.
    max_duration : int, optional
        Forbids longer durations. A `DurationLimitWarning` tells where that changes a result.
    state_labels : sequence, optional
        A name for each state, used in paths and in `states`.
    precision : {"double", "single"}
        The precision of the arithmetic and of the probabilities returned.

    Attributes
    ----------
    startprob_ : (n_components,) array
    transmat_ : (n_components, n_components) array or scipy.sparse matrix
        Row i is the distribution of the state after i. Fitting keeps its zeros. With "table"
        there is one matrix per input symbol; with "logistic" this is the matrix at `input_origin_`.
    transition_coef_ : (n_components, n_components, n_covariates) array
        With "logistic", what a unit of each covariate adds to the logit of each step.
    input_origin_ : (n_covariates,) array
        With "logistic", the median of the training inputs; 0 if it is not set.
    duration_means_, duration_shapes_ : (n_components,) arrays
        A duration is 1 plus a Poisson count, or a negative binomial one of that shape.
    duration_hazards_ : (n_components, n_durations) array
        With "table", P(duration = d | duration >= d). The last column holds for longer ones too.
    unused_states_ : array of int
        The states that the latest fit found no data for.
    """

    startprob_prior: Any
    transmat_prior: Any
    params: str
    init_params: str
    transitions: str
    training: str
    n_stages: int | Sequence[int] | None
    durations: str | None
    max_duration: int | None
    startprob_: Any
    transmat_: Any
    transition_coef_: Any
    input_origin_: Any

    _ATTRIBUTES: ClassVar[Mapping[str, str]] = CHAIN
    """The attribute behind each letter of `params`. Without underscores it names the parameter."""
    _KEY_AXES: ClassVar[int] = 2
    """Those of the first parameter of the emissions, whose last counts the features."""
    _FAMILY_SETTINGS: ClassVar[tuple[str, ...]] = ()
    """What else `_emissions` reads."""
    _DEFAULT_HOOKS: ClassVar[dict[str, Any]]
    _FIELDS = Estimator._FIELDS | fields(
        *("startprob_", "transmat_", "transition_coef_", "input_origin_"),
        *DURATION_ATTRIBUTES,
        n_features="_n_features",
        fitted_supports="_fitted_supports",
    )
    _UNSAVED = Estimator._UNSAVED | frozenset({"_steps", "_initialiser"})

    _independent_frames: ClassVar[bool] = False
    """Whether a hook may be given all sequences at once, as it treats each frame on its own."""
    _n_features: int | None = None
    _steps: HookedSteps
    _initialiser: Callable[[Any, Any], None] | None = None

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        params: str = string.ascii_letters,
        init_params: str = string.ascii_letters,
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

    @property
    def n_features(self) -> Any:
        """The number of features, or of symbols."""
        if (key := self._key()) is None and self._n_features is None:
            raise AttributeError("n_features is set by fit")
        shape = np.shape(getattr(self, self._ATTRIBUTES[key], ())) if key else ()
        return shape[-1] if len(shape) >= self._KEY_AXES else self._n_features

    @n_features.setter
    def n_features(self, count: int | None) -> None:
        self._n_features = count

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in self._ATTRIBUTES.values())

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        if "n_features" in attributes:
            attributes["_n_features"] = attributes.pop("n_features")
        for name in ("_floors", "_scales", "_input_range", "_n_input_symbols", "_n_symbols"):
            attributes.pop(name, None)  # what each fit works out from its data
        return super()._from_version_1(attributes)

    # What a built-in family states.

    def _emissions(self) -> Distribution:
        """Return the family that the settings name."""
        return Distribution()

    def _emissions_for(self, data: Sequences) -> Distribution:
        """Return the family with what a fit needs to know of its data."""
        return self._emissions().for_data(data, self.n_components, self._dtype())

    def _priors(self, n_features: int) -> dict[str, Doubles]:
        """Return the priors of the emissions that have an effect, as `Distribution` holds them."""
        return {}

    # Between attributes and parts.

    def _key(self) -> str | None:
        """Return the letter of the parameter that tells states apart, in a built-in family."""
        return next((code for code in self._ATTRIBUTES if code not in CHAIN), None)

    def _emission_parameters(
        self,
        emissions: Distribution,
        n_features: int | None = None,
        omitted: Set[str] = frozenset(),
    ) -> Parameters:
        parameters = {}
        for name in emissions.constraints:
            if name not in omitted:
                source = self._attribute_of(name)
                shape = emissions.shapes(self.n_components, n_features)[name]
                parameters[name] = shaped(attribute(self, source), source.lstrip("_"), shape)
                n_features = n_features or parameters[name].shape[-1]
        return parameters

    def _attribute_of(self, name: str) -> str:
        return f"_{name}_" if f"_{name}_" in self._ATTRIBUTES.values() else f"{name}_"

    def _names(self, letters: Container[str], transitions: Transitions) -> frozenset[str]:
        """Return the parameters that some letters stand for."""
        names = [name.strip("_") for code, name in self._ATTRIBUTES.items() if code in letters]
        return frozenset([*names, *transitions.constraints] if "t" in letters else names)

    def _chain(
        self, kind: Transitions, *, with_priors: bool = False
    ) -> tuple[Start, Transitions, Parameters]:
        n = self.n_components
        startprob = shaped(attribute(self, "startprob_"), "startprob_", (n,))
        prior = None
        if with_priors and "s" in self.params and not _settings.is_default(self.startprob_prior, 1):
            prior = _settings.amounts(self.startprob_prior, "startprob_prior", (n,)).copy()
        with_prior = with_priors and "t" in self.params
        transitions, parameters = read_transitions(self, kind, with_prior=with_prior)
        return Start(prior=prior), transitions, parameters | {"startprob": startprob}

    def _model(self) -> tuple[Model, Parameters]:
        """Return the model that the attributes describe."""
        start, transitions, parameters = self._chain(kind_of_transitions(self))
        parameters |= self._emission_parameters(emissions := self._emissions())
        return Model(self.n_components, start, transitions, emissions, self._dtype()), parameters

    def _chain_alone(self) -> tuple[Transitions, Parameters]:
        transitions, parameters = read_transitions(self, kind_of_transitions(self))
        n = self.n_components
        startprob = getattr(self, "startprob_", np.full(n, 1 / n))
        return transitions, parameters | {"startprob": shaped(startprob, "startprob_", (n,))}

    def _model_to_fit(
        self, summary: Model, omitted: Set[str] = frozenset()
    ) -> tuple[Model, Parameters]:
        """Return it with its priors, and with what the parts of `summary` know of the data."""
        start, transitions, parameters = self._chain(summary.transitions, with_priors=True)
        emissions, width = summary.emissions, self.n_features_in_
        width = getattr(emissions, "n_symbols", None) or width
        parameters |= self._emission_parameters(emissions, width if omitted else None, omitted)
        learned = self._names(self.params, transitions)
        if not learned.isdisjoint(emissions.constraints) and (priors := self._priors(width)):
            emissions = replace(
                emissions, priors={k: np.array(v, order="C") for k, v in priors.items()}
            )
        return Model(
            self.n_components, start, transitions, emissions, summary.dtype, learned
        ), parameters

    def _store(self, model: Model, parameters: Parameters, names: Set[str]) -> None:
        for name in names:
            values = parameters[name].copy()
            if name == "transmat":
                values = model.transitions.as_matrix(values, self.transmat_)
            setattr(self, self._attribute_of(name), values)

    def _is_customised(self) -> bool:
        """Tell whether any code of the user's may read or write the attributes."""
        is_built_in = type(self).__module__.startswith("elmark.") and self._key() is not None
        return not is_built_in or overrides(self, *HOOKS)

    def _prepared(self) -> Prepared:
        if self._is_customised():
            model, parameters = self._model()
            if overrides(self, "_check"):
                self._check()
            if self._key() is None or overrides(self, *LIKELIHOOD_HOOKS):
                return prepared_with_hooks(self, model, parameters)
            return Prepared(model, parameters)
        names = *_CHAIN_SETTINGS, *self._FAMILY_SETTINGS, *self._ATTRIBUTES.values()
        return reused(self, [*map(vars(self).get, names)], self._prepare)

    def _prepare(self) -> Prepared:
        model, parameters = self._model()
        # What is kept from one call to the next must not follow changes to the attributes.
        own = {k: v.copy() if v.nbytes <= MOST_BYTES else v for k, v in parameters.items()}
        return Prepared(model, own)

    def _supports(self, parameters: Parameters) -> dict[str, int]:
        """Count the entries that may be above zero.

        A zero that EM arrived at was estimated. One that was there from the start is structure.
        """
        fitted, supports = vars(self).get("_fitted_supports", {}), {}
        for name, values in parameters.items():
            size, (fitted_size, free) = (
                int(np.count_nonzero(values)),
                fitted.get(f"{name}_", (None, 0)),
            )
            supports[name] = int(free) if size == fitted_size else size
        return supports

    def _n_parameters(self) -> int:
        if self._key() is None and not overrides(self, "_get_n_fit_scalars_per_param"):
            raise NotImplementedError("aic and bic need _get_n_fit_scalars_per_param")
        sizes = self._get_n_fit_scalars_per_param()
        # A family that counts as hmmlearn's do knows neither inputs nor durations.
        if self.transitions != "fixed" or self.durations is not None:
            sizes = sizes | {"t": BaseHMM._get_n_fit_scalars_per_param(self)["t"]}
        return sum(size for code, size in sizes.items() if code in self.params)

    def _as_fitted(self, *arguments: Any) -> tuple[Model, Parameters, Sequences]:
        prepared, dtype = self._built_in("summary"), np.dtype(np.float64)
        model, data = prepared.model, self._reader_of(prepared).read(*arguments)
        transitions = model.transitions.for_data(data, dtype)
        emissions = model.emissions.for_data(data, model.n_states, dtype)
        learned = self._names(self.params, transitions)
        model = Model(model.n_states, model.start, transitions, emissions, dtype, learned)
        return model, prepared.parameters, model.arrange(data)

    def _axis_labels(self) -> Labels:
        labels = dict(super()._axis_labels())
        if (names := labels["input"]) is not None:
            for axis, setting in (
                ("input", "transition_columns"),
                ("regressor", "regressor_columns"),
            ):
                labels[axis] = _settings.input_columns(self, setting).of(np.array([names]))[0]
        return labels

    # Fitting.

    def _check_settings(self) -> None:
        super()._check_settings()
        _settings.one_of(self.training, "training", ("baum-welch", "viterbi"))
        for name in ("params", "init_params"):
            _settings.letters(
                getattr(self, name),
                name,
                strict=type(self).__module__.startswith("elmark.") and bool(self._key()),
            )

    def _starts_afresh(self) -> bool:
        """Tell whether `fit` will forget what the states have stood for."""
        return self._will_initialise(self._key() or "t")

    def _will_initialise(self, code: str) -> bool:
        return code in self.init_params or not hasattr(self, self._ATTRIBUTES[code])

    def _read_for_fit(
        self, X: Any, lengths: Any, states: Any, inputs: Any
    ) -> tuple[Model, Sequences]:
        emissions, kind, is_afresh = (
            self._emissions(),
            kind_of_transitions(self),
            self._starts_afresh(),
        )
        model = Model(self.n_components, Start(), kind, emissions, self._dtype())
        width = None if is_afresh else getattr(self, "n_features", None)
        states = self._note_names(X, states, inputs, is_afresh=is_afresh)
        reader = self._reader(model, 1 if emissions.frames_are_symbols else width)
        data = reader.read(X, lengths, states, inputs)
        if not len(data):
            raise ValueError("X has no frames to fit")
        self.n_features_in_ = data.frames.shape[1]
        kind, emissions = kind.for_data(data, model.dtype), self._emissions_for(data)
        model = replace(model, transitions=kind, emissions=emissions)
        return model, model.arrange(data)

    def _begin(self, model: Model, data: Sequences, restart: int) -> Beginning:
        is_given = not self._starts_afresh()
        is_searched = self._key() is not None and not is_given and self._will_initialise("t")
        has_durations = not self._will_initialise("t") and is_all_set(self, model.transitions)
        if overrides(self, "_init"):
            self._call_init(model, data, restart)
        else:
            self._initialise(model, data, restart)
        complete_transitions(self, model.transitions)
        if isinstance(kind := model.transitions, SemiMarkov) and not (is_searched or has_durations):
            self._store(model, found := durations_under(self._prepared(), kind, data), found.keys())
        if not self.n_iter or overrides(self, "_check"):
            self._check()
        # A monitor of the user's may look at the attributes between steps, or change them.
        only_watches = type(self.monitor_) is ConvergenceMonitor and "report" not in vars(
            self.monitor_
        )
        fitted, parameters = self._model_to_fit(model)
        if self._is_customised() or not only_watches:
            self._steps = HookedSteps(self, lambda: self._model_to_fit(model), data)
            return Beginning(self._steps, take(self._steps.current({}), 0), is_given)
        steps = Steps(fitted, data, best_path_only=self.training == "viterbi")
        return Beginning(steps, parameters, is_given)

    def _call_init(self, model: Model, data: Sequences, restart: int) -> None:
        shown = in_memory(data) if isinstance(data, Blocks) else data

        def initialise(X: Any, lengths: Any) -> None:
            if X is shown.frames or model.takes_inputs:
                self._initialise(model, data, restart)
            else:
                self._initialise(model, self._reader(model, None).read(X, lengths), restart)

        self._initialiser = initialise
        self._init(shown.frames, shown.lengths)
        del self._initialiser

    def _initialise(self, summary: Model, data: Sequences, restart: int) -> None:
        """Set the parameters that `init_params` names, and those that are not set."""
        n, due = (
            self.n_components,
            {c for c, name in self._ATTRIBUTES.items() if self._needs_init(c, name)},
        )
        if self._key() is None:
            self.n_features = data.frames.shape[1]
        if "s" in due:
            self.startprob_ = np.full(n, 1 / n)
        if "t" in due:
            reset_transitions(self, summary.transitions)
        if due <= CHAIN.keys():
            return
        n_clusters = summary.emissions.n_clusters(n)
        _settings.require_initialisable(n_clusters, "n_components" + " * n_mix" * (n_clusters > n))
        complete_transitions(self, summary.transitions)
        names = self._names(due, summary.transitions)
        model, given = self._model_to_fit(summary, names)
        rng = _settings.generator(self.random_state)
        found = initialise_with_durations(
            model, given, names, data, rng, search=self.n_iter > 0, restart=restart
        )
        self._store(model, found, names)
        n_values = data.frames.size
        may_lack = data.labels is None and n_values < sum(v.size for v in (given | found).values())
        if may_lack and (n_free := self._n_parameters()) > n_values:
            message = "%d values are too few for %d free parameters; expect a degenerate fit"
            log.warning(message, n_values, n_free)

    def _finish(self, model: Model, first: Parameters, last: Parameters) -> None:
        self._store(model, last, model.learned)
        self.__dict__.pop("_steps", None)
        supports: dict[str, tuple[int, int]] = {}
        for part in model.parts:
            for name, constraint in part.constraints.items():
                size = int(np.count_nonzero(last[name]))
                if constraint is Constraint.SIMPLEX and size < last[name].size:
                    free = self._supports({name: first[name]})[name]
                    supports |= {f"{name}_": (size, free)} if size < free else {}
        self._fitted_supports = supports

    # hmmlearn's hooks. `hooks.py` calls them.

    def _needs_init(self, code: str, name: str) -> bool:
        """Tell whether to initialise the attribute `name`, whose letter is `code`."""
        if code not in self.init_params:
            return not hasattr(self, name)
        if hasattr(self, name) and "unused_states_" not in vars(self):
            message = "%s will be overwritten; remove %r from init_params to start from it"
            log.warning(message, name.lstrip("_"), code)
        return True

    def _init(self, X: Any, lengths: Any = None) -> None:
        """Set the parameters that EM starts from."""
        if self._initialiser is not None:
            self._initialiser(X, lengths)
            if self._key() in ("e", "l"):  # as hmmlearn's discrete families do; `fit` undoes it
                self.random_state = _settings.legacy_generator(self.random_state)
        else:
            self._initialise(
                *self._read_for_fit(X, lengths if np.ndim(lengths) else None, None, None), 0
            )

    def _check(self) -> None:
        """Raise ValueError unless the parameters are valid."""
        Prepared(*self._model())

    def _compute_log_likelihood(self, X: Frames) -> Reals:
        """Return log P(frame | state) for one sequence, of shape (n_samples, n_components)."""
        if not overrides(self, "_compute_likelihood"):
            return self._built_in_log_likelihood(X)
        with np.errstate(divide="ignore"):
            return np.log(self._compute_likelihood(X))

    def _compute_likelihood(self, X: Frames) -> Reals:
        """Return P(frame | state). Defining the logarithm instead avoids underflow."""
        return np.exp(
            self._built_in_log_likelihood(X) if self._key() else self._compute_log_likelihood(X)
        )

    def _built_in_log_likelihood(self, X: Frames) -> Reals:
        if self._key() is None:
            raise NotImplementedError(f"{type(self).__name__} must define _compute_log_likelihood")
        family = self._emissions()
        emissions, symbols = (
            family.to_core(self._emission_parameters(family)),
            family.frames_are_symbols,
        )
        frames = read_frames(X, None, 1 if symbols else emissions.means.shape[-1], symbols=symbols)[
            0
        ]
        return log_likelihoods(emissions, frames)

    def _initialize_sufficient_statistics(self) -> Statistics:
        """Return the sums that `_accumulate_sufficient_statistics` adds to."""
        return self._steps.initial_statistics()

    def _accumulate_sufficient_statistics(
        self,
        stats: Statistics,
        X: Frames,
        lattice: Reals,
        posteriors: Reals,
        fwdlattice: None,
        bwdlattice: None,
    ) -> None:
        """Add one sequence to `stats`."""
        self._steps.accumulate(stats, X, posteriors)

    def _do_mstep(self, stats: Statistics) -> None:
        """Update the parameters that `params` names."""
        self._steps.update(stats)

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        """Return the number of free parameters behind each letter of `params`."""
        model, parameters = self._model()
        sizes = model.n_free(parameters, self._supports(parameters))
        names = {code: self._names(code, model.transitions) for code in self._ATTRIBUTES}
        return {code: sum(sizes[name] for name in some) for code, some in names.items()}

    def _generate_sample_from_state(self, state: int, random_state: np.random.RandomState) -> Any:
        """Return one frame. Without this hook, a family of your own samples states alone."""
        family, rng = self._emissions(), _settings.generator(random_state)
        return family.sample(self._emission_parameters(family), np.array([state]), rng)[0]

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        if not overrides(self, "_generate_sample_from_state"):
            return super()._sample_frames(states, rng)
        legacy = _settings.legacy_generator(rng)
        frames = [self._generate_sample_from_state(state, legacy) for state in states]
        return np.reshape(frames, (len(states), np.size(frames[0]) if frames else 0))


BaseHMM._DEFAULT_HOOKS = {name: getattr(BaseHMM, name) for name in HOOKS}
