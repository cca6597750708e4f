"""The methods of every hidden Markov model, on the parts that its subclass supplies."""

import copy
import math
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.engine import Engine
from elmark._core.sequences import Sequences
from elmark._data.columns import check_columns
from elmark._data.frames import Frames, count_observed
from elmark._data.labels import UNKNOWN, index_of, label_array, labels_in, named, read_states
from elmark._io import model_file
from elmark._io.export.hmm import export_hmm
from elmark._io.schema import Saved, fields
from elmark.distributions._part import Parameters
from elmark.distributions._protocol import Moments
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._reading import Reader
from elmark.hmm.estimators._training import Beginning, Training
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._duration_limit import warn_if_limit_binds
from elmark.hmm.inference._forecast import Forecast, forecast
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.inference._stream import Stream
from elmark.hmm.summaries._residuals import pseudo_residuals
from elmark.hmm.summaries._summary import Labels, Summary, summarise
from elmark.hmm.transitions._durations import duration_probabilities
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._semi_markov import refuse_durations
from elmark.hmm.transitions._stationary import long_run_shares

_DTYPES: dict[str, np.dtype[Any]] = {"double": np.dtype(np.float64), "single": np.dtype(np.float32)}


class UnusedStateWarning(UserWarning):
    """A fit has left states without data. ``model.unused_states_`` lists them."""


class Estimator(Saved, BaseEstimator):  # type: ignore[misc]
    """`BaseHMM` describes the arguments of these methods."""

    n_components: int
    algorithm: str
    random_state: _settings.Seed
    n_iter: int
    n_init: int
    tol: float | None
    verbose: bool
    state_labels: Sequence[Hashable] | None
    precision: str

    unused_states_: NDArray[np.intp]

    _FIELDS = fields(
        *("n_features_in_", "feature_names_in_", "input_names_in_", "unused_states_"),
        monitor="_monitor",
        found_labels="_found_labels",
    )

    _UNSAVED = frozenset({"_series"})
    _series: tuple[Any, np.random.Generator] | None = None

    # What a subclass supplies.

    def _prepared(self) -> Prepared:
        """Return the model that the attributes describe."""
        raise NotImplementedError

    def _chain_alone(self) -> tuple[Transitions, Parameters]:
        """Return the transitions, and the parameters of the chain."""
        prepared = self._prepared()
        return prepared.model.transitions, prepared.parameters

    def _read_for_fit(
        self, X: Any, lengths: Any, states: Any, inputs: Any
    ) -> tuple[Model, Sequences]:
        """Return parts that know the training data as a whole, and those data, arranged."""
        raise NotImplementedError

    def _begin(self, model: Model, data: Sequences, restart: int) -> Beginning:
        """Initialise one run of EM."""
        raise NotImplementedError

    def _finish(self, model: Model, first: Parameters, last: Parameters) -> None:
        """Keep the result of a run that went from `first` to `last`."""
        raise NotImplementedError

    def _n_parameters(self) -> int:
        raise NotImplementedError

    def _as_fitted(self, *arguments: Any) -> tuple[Model, Parameters, Sequences]:
        """Return the model in double precision, as a fit to these data would see it, and those."""
        prepared, dtype = self._prepared(), _DTYPES["double"]
        model, data = prepared.model, self._read(prepared, *arguments)
        transitions = model.transitions.for_data(data, dtype)
        emissions = model.emissions.for_data(data, model.n_states, dtype)
        model = replace(model, transitions=transitions, emissions=emissions, dtype=dtype)
        return replace(model, learned=frozenset(prepared.parameters)), prepared.parameters, data

    def _axis_labels(self) -> Labels:
        """Return the user's names for what the parameters are indexed by."""
        features, inputs = map(vars(self).get, ("feature_names_in_", "input_names_in_"))
        states: Any = self.state_labels_
        return {"state": states, "feature": features, "input": inputs}

    # Settings and data.

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, given as its ``locals()``."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _check_settings(self) -> None:
        _settings.at_least(self.n_components, "n_components", 1)
        _settings.at_least(self.n_iter, "n_iter", 0)
        _settings.at_least(self.n_init, "n_init", 1)
        if self.tol is not None:
            _settings.number(self.tol, "tol")

    def _dtype(self) -> np.dtype[Any]:
        return _DTYPES[_settings.one_of(self.precision, "precision", _DTYPES)]

    @property
    def state_labels_(self) -> NDArray[Any] | None:
        """The label of each state: `state_labels`, or those that `fit` found, or None."""
        if self.state_labels is None:
            return self.__dict__.get("_found_labels")
        return label_array(self.state_labels, self.n_components)

    @property
    def monitor_(self) -> ConvergenceMonitor:
        """The progress of the latest fit."""
        if "_monitor" not in self.__dict__:
            self._monitor = ConvergenceMonitor(self.tol, self.n_iter)
        return self._monitor

    @monitor_.setter
    def monitor_(self, monitor: ConvergenceMonitor) -> None:
        self._monitor = monitor

    def _note_names(self, X: Any, states: Any, inputs: Any, *, is_afresh: bool) -> Any:
        """Keep the names of the columns and of the states. Return `states` as one array."""
        if is_afresh:
            self.__dict__.pop("_found_labels", None)
        for name, table, kept in (
            ("X", X, "feature_names_in_"),
            ("inputs", inputs, "input_names_in_"),
        ):
            reset = is_afresh or not hasattr(self, kept)
            check_columns(self, table, reset=reset, attribute=kept, name=name)
        if states is None:
            return None
        states = read_states(states)
        if self.state_labels_ is None:
            self._found_labels = labels_in(states, self.n_components)
        return states

    def _reader(self, model: Model, n_columns: int | None) -> Reader:
        kinds = model.emissions.frames_are_symbols, model.takes_inputs
        names = map(self.__dict__.get, ("feature_names_in_", "input_names_in_"))
        return Reader(
            type(self).__name__, model.n_states, n_columns, *kinds, self.state_labels_, *names
        )

    def _reader_of(self, prepared: Prepared) -> Reader:
        return self._reader(
            prepared.model, prepared.n_columns or self.__dict__.get("n_features_in_")
        )

    def _read(self, prepared: Prepared, *arguments: Any) -> Sequences:
        return prepared.model.arrange(self._reader_of(prepared).read(*arguments))

    def _bound(self, X: Any, lengths: Any, states: Any, inputs: Any) -> tuple[Engine, Sequences]:
        """Return the engine and its input for one call."""
        prepared = self._prepared()
        warn_if_limit_binds(prepared, data := self._read(prepared, X, lengths, states, inputs))
        return prepared.on(data)

    # The public methods.

    def fit(self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None) -> Self:
        """Estimate the parameters by EM, from the paths that agree with `states` if it is given.

        After an error the model is as it was. After Ctrl-C it has the best parameters so far.
        """
        self._check_settings()
        Training(self).run(lambda: self._read_for_fit(X, lengths, states, inputs))
        self.__dict__.pop("_series", None)
        if len(self.unused_states_):
            unused = named(self.unused_states_, self.state_labels_).tolist()
            message = f"the fit found no data for the states {unused}; try fewer n_components"
            warnings.warn(message, UnusedStateWarning, stacklevel=2)
        return self

    def aic(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return -2 * self.score(X, lengths, inputs=inputs) + 2 * self._n_parameters()

    def bic(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        penalty = math.log(max(self._n_observations(X, lengths, inputs), 1))
        return -2 * self.score(X, lengths, inputs=inputs) + penalty * self._n_parameters()

    def _n_observations(self, X: Any, lengths: Any, inputs: Any) -> int:
        prepared = self._prepared()
        frames = self._read(prepared, X, lengths, None, inputs).frames
        return count_observed(prepared.model.emissions.outputs(frames))

    def summary(
        self,
        X: Any,
        lengths: Any = None,
        *,
        states: Any = None,
        inputs: Any = None,
        level: float = 0.95,
    ) -> Summary:
        """Return the parameters with their standard errors, and intervals at a confidence `level`.

        The data are those that the model was fitted to.
        """
        model, parameters, data = self._as_fitted(X, lengths, states, inputs)
        title, labels = type(self).__name__, self._axis_labels()
        return summarise(Steps(model, data), parameters, title, labels, self._n_parameters(), level)

    def residuals(
        self,
        X: Any,
        lengths: Any = None,
        *,
        inputs: Any = None,
        random_state: _settings.Seed = None,
    ) -> Any:
        """Return one-step-ahead pseudo-residuals, which a true model makes standard normal.

        They have a column for each feature. Those of discrete values are drawn at random.
        """
        prepared = self._built_in("residuals")
        data = self._read(prepared, X, lengths, None, inputs)
        warn_if_limit_binds(prepared, data)
        return pseudo_residuals(prepared, data, self._generator(random_state))

    def _built_in(self, method: str) -> Prepared:
        """Return the model, for a `method` that needs more of a family than its likelihoods."""
        prepared = self._prepared()
        if prepared.evidence is not None and not prepared.model.emissions.runs_in_python:
            raise NotImplementedError(
                f"{method} cannot serve {type(self).__name__}, which gives only likelihoods; "
                "write its family as a distributions.Distribution for hmm.HMM"
            )
        return prepared

    def save(self, path: model_file.FilePath) -> None:
        """Write the model to a file that `elmark.load` reads."""
        model_file.save(self, path)

    def export_c(self, path: model_file.FilePath, name: str) -> None:
        """Write the model as a C header, whose identifiers begin with `name`."""
        prepared = self._prepared()
        if prepared.evidence is not None:
            raise TypeError(
                f"{type(self).__name__} computes its likelihoods in Python, which C cannot "
                "reproduce; compute them in C, for a model of the family ELMARK_LOG_LIKELIHOODS"
            )
        export_hmm(prepared.engine, path, name, self.state_labels_, **self._names_in_c())

    def _names_in_c(self) -> dict[str, Any]:
        """Return the names of the columns of the frames and of the inputs that C takes."""
        return {f"{of}_names": vars(self).get(f"{of}_names_in_") for of in ("feature", "input")}

    def score(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> float:
        """Return log P(X), or log P(X, states). It is -inf if the model cannot produce them."""
        engine, data = self._bound(X, lengths, states, inputs)
        return engine.score(data)

    def score_sequences(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Doubles:
        """Return the `score` of each sequence."""
        engine, data = self._bound(X, lengths, states, inputs)
        return engine.score_sequences(data)

    def score_samples(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> tuple[float, Reals]:
        """Return the results of `score` and `predict_proba`."""
        engine, data = self._bound(X, lengths, states, inputs)
        return engine.posteriors(data)

    def predict_proba(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Reals:
        """Return P(state at t | its whole sequence), of shape (n_samples, n_components)."""
        return self.score_samples(X, lengths, states=states, inputs=inputs)[1]

    def filter(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> Reals:
        """Return P(state at t | its sequence up to t), of shape (n_samples, n_components)."""
        engine, data = self._bound(X, lengths, None, inputs)
        return engine.filter(data)[1]

    def decode(
        self,
        X: Any,
        lengths: Any = None,
        algorithm: str | None = None,
        *,
        states: Any = None,
        inputs: Any = None,
    ) -> tuple[float, NDArray[Any]]:
        """Return log P(X, path) and the path, in `state_labels_` if the model has them.

        "viterbi" finds the most probable path. "map" takes each frame's most probable state; that
        path may have a step that the model forbids, and so a log probability of -inf.
        """
        algorithm = _settings.one_of(algorithm or self.algorithm, "algorithm", ("viterbi", "map"))
        engine, data = self._bound(X, lengths, states, inputs)
        if algorithm == "viterbi":
            log_prob, path = engine.viterbi(data)
        else:
            path = engine.map_path(data)[1]
            log_prob = getattr(engine, "score_of_path", engine.score)(data.replaced(labels=path))
        return log_prob, named(path, self.state_labels_)

    def predict(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> NDArray[Any]:
        """Return the path that `decode` finds."""
        return self.decode(X, lengths, states=states, inputs=inputs)[1]

    def best_paths(self, X: Any, k: int, *, inputs: Any = None) -> tuple[Doubles, NDArray[Any]]:
        """Return log P(X, path) and the path for the k most probable paths of one sequence.

        The best comes first. There are fewer than k if fewer are possible.
        """
        refuse_durations(self._chain_alone()[0], "best_paths", "decode and sample_paths")
        engine, data = self._bound(X, None, None, inputs)
        log_probs, paths = engine.best_paths(data, _settings.at_least(k, "k", 1))
        return log_probs, named(paths, self.state_labels_)

    def sample_paths(
        self,
        X: Any,
        lengths: Any = None,
        *,
        n_paths: int = 1,
        random_state: _settings.Seed = None,
        inputs: Any = None,
    ) -> NDArray[Any]:
        """Return independent draws from P(path | X), of shape (n_paths, n_samples)."""
        engine, data = self._bound(X, lengths, None, inputs)
        paths = np.empty((_settings.at_least(n_paths, "n_paths", 0), len(data)), dtype=np.int64)
        seeds = self._generator(random_state).integers(2**63, size=n_paths)
        for path, seed in zip(paths, seeds.tolist(), strict=True):
            path[:] = engine.sample_path(data, seed)[1]
        return named(paths, self.state_labels_)

    def stream(self, lag: int = 0) -> Stream:
        """Return a `Stream` that decides each state once it has seen `lag` more frames."""
        prepared, lag = copy.copy(self)._prepared(), _settings.at_least(lag, "lag", 0)
        refuse_durations(prepared.model.transitions, "stream", "filter and decode")
        return Stream(prepared, self._reader_of(prepared).read, self.state_labels_, lag)

    def forecast(
        self,
        X: Any,
        lengths: Any = None,
        *,
        n_steps: int = 1,
        inputs: Any = None,
        future_inputs: Any = None,
    ) -> Forecast:
        """Return the distribution of the `n_steps` states and frames that follow each sequence.

        A model with inputs needs those of the coming frames too, `n_steps` rows for each sequence.
        """
        n_steps = _settings.at_least(n_steps, "n_steps", 0)
        prepared = self._prepared()
        data = self._read(prepared, X, lengths, None, inputs)
        sizes = np.full(data.n_sequences, n_steps)
        future = self._reader_of(prepared).read_inputs(future_inputs, sizes, "future_inputs")
        return forecast(prepared, data, n_steps, future, self._emission_moments())

    def sample(
        self,
        n_samples: int = 1,
        random_state: _settings.Seed = None,
        currstate: Hashable | None = None,
        *,
        inputs: Any = None,
    ) -> tuple[Frames, NDArray[Any]]:
        """Return the frames and the states of a new sequence, whose first state is `currstate`."""
        prepared, rng, labels = self._prepared(), self._generator(random_state), self.state_labels_
        first, model = UNKNOWN, prepared.model
        if currstate is not None:
            first = index_of(currstate, "currstate", labels, self.n_components)
        uniforms = rng.random(_settings.at_least(n_samples, "n_samples", 0))
        rows = self._reader_of(prepared).read_inputs(inputs, np.array([n_samples]))
        path = prepared.sample_states(uniforms, first, model.transitions.core_inputs(rows))
        frames = self._sample_frames(path, rng)
        if (
            effects := model.emissions.input_effects(prepared.parameters, rows, "inputs")
        ) is not None:
            frames = frames + effects[np.arange(len(path)), path]
        return frames, named(path, labels)

    def transition_matrices(self, inputs: Any) -> Doubles:
        """Return the transition matrix that each row of `inputs` gives: (n_rows, N, N)."""
        return self._matrices(inputs, len(inputs) if np.ndim(inputs) else 1)

    def _matrices(self, inputs: Any, count: int) -> Doubles:
        transitions, parameters = self._chain_alone()
        if not transitions.takes_inputs:
            raise ValueError("the transitions do not depend on inputs; they are transmat_")
        names = vars(self).get("input_names_in_")
        reader = Reader(type(self).__name__, 0, None, False, True, None, None, names)
        rows: Any = transitions.core_inputs(reader.read_inputs(inputs, np.array([count])))
        return transitions.matrices(parameters, rows, "inputs")

    def get_stationary_distribution(self, inputs: Any = None) -> Doubles:
        """Return the share of time that the chain spends in each state in the long run.

        Where that depends on the first state, it is the average over `startprob_`. Transitions
        that depend on inputs need one row of `inputs`, which is held for ever.
        """
        transitions, parameters = self._chain_alone()
        is_fixed = inputs is None and not transitions.takes_inputs
        transmat = (
            transitions.as_matrix(parameters["transmat"])
            if is_fixed
            else self._matrices(inputs, 1)[0]
        )
        holding_times = transitions.holding_times(self.n_components, parameters)
        return long_run_shares(parameters["startprob"], transmat, holding_times)

    def duration_probabilities(self, n_durations: int) -> Doubles:
        """Return the probability that each state lasts 1, 2, ... frames: (N, n_durations)."""
        transitions, parameters = self._chain_alone()
        count = _settings.at_least(n_durations, "n_durations", 1)
        return duration_probabilities(transitions, parameters, count)

    def _generator(self, seed: _settings.Seed) -> np.random.Generator:
        """Return the generator of a call. The model's seed fixes a series of different draws."""
        own = self.random_state
        if seed is not None or not isinstance(own, int | np.integer):
            return _settings.generator(own if seed is None else seed)
        if self._series is None or self._series[0] != own:
            self._series = own, _settings.generator(own)
        return self._series[1]

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        """Return one frame for each of `states`."""
        prepared = self._prepared()
        return prepared.model.emissions.sample(prepared.parameters, states, rng)

    def _emission_moments(self) -> Moments | None:
        """Return the mean and the variance of each feature in each state, for `forecast`."""
        prepared = self._prepared()
        return prepared.model.emissions.moments(prepared.parameters)
