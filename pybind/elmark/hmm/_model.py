"""A model's settings and parameters, and their way into the C core."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from elmark._core.arrays import Doubles, IntArray, Reals, real_array
from elmark._core.engine import Emissions, Engine
from elmark._core.reuse import reused
from elmark._core.sequences import Sequences
from elmark._data import labels as _labels
from elmark._data.blocks import Blocks
from elmark._data.frames import Frames, read_frames, require_columns
from elmark._data.inputs import read_inputs
from elmark.hmm import _settings
from elmark.hmm._block_engine import BlockEngine
from elmark.hmm._block_reading import holds_large, read_blocks
from elmark.hmm._logistic import LogisticTransitions
from elmark.hmm._stages import Stages, stage_counts, unrolled
from elmark.hmm._transitions import Fixed, Tables

Prepared: TypeAlias = tuple[int | None, Engine]

CHAIN = {"s": "startprob_", "t": "transmat_"}
LOG_LIKELIHOODS = Emissions()
LIKELIHOOD_HOOKS = ("_compute_log_likelihood", "_compute_likelihood")
FRAME_HOOKS = (*LIKELIHOOD_HOOKS, "_accumulate_sufficient_statistics")
STEP_HOOKS = (*FRAME_HOOKS, "_do_mstep")
_TRANSITIONS = {"fixed": Fixed(), "table": Tables(), "logistic": LogisticTransitions()}
_DTYPES: dict[str, np.dtype[Any]] = {"double": np.dtype(np.float64), "single": np.dtype(np.float32)}
_PACKAGE = "elmark.hmm."
_HOOKS = (*STEP_HOOKS, "_init", "_check")
_hooks_of = attrgetter(*_HOOKS)


def _is_ours(hook: object) -> bool:
    """Go by where a function was defined: a wrapper copies the `__module__` of what it wraps."""
    return str(getattr(hook, "__globals__", {}).get("__name__")).startswith(_PACKAGE)


@functools.lru_cache(maxsize=64)
def _is_built_in(kind: Any, hooks: tuple[object, ...]) -> bool:
    is_family = kind._PARAMETERS is not CHAIN and kind.__module__.startswith(_PACKAGE)
    return is_family and all(map(_is_ours, hooks))


def _new_engine(
    startprob: Doubles, transitions: Any, stages: IntArray | None, dtype: str, emissions: Emissions
) -> Engine:
    startprob, transitions, emitter_of_state = unrolled(startprob, transitions, stages)
    return Engine(startprob, transitions, emissions, emitter_of_state, dtype)


class Model(BaseEstimator):  # type: ignore[misc]
    """The part of an estimator that inference and fitting share."""

    n_components: int
    startprob_prior: Any
    transmat_prior: Any
    algorithm: str
    random_state: _settings.Seed
    n_iter: int
    tol: float | None
    verbose: bool
    params: str
    init_params: str
    transitions: str
    n_init: int
    training: str
    n_stages: int | Sequence[int] | None
    state_labels: Sequence[Hashable] | None
    precision: str

    startprob_: Any
    transmat_: Any
    transition_coef_: Any
    input_origin_: Any
    feature_names_in_: Any
    input_names_in_: Any
    _n_input_symbols: int
    _input_range: Doubles
    """The lowest, the typical and the highest value of each covariate in the training data."""

    _PARAMETERS: ClassVar[dict[str, str]] = CHAIN
    """The learned attributes, by their letter in `params`."""
    _ENGINE_READS: ClassVar[tuple[str, ...]] = (
        *("n_components", "transitions", "n_stages", "precision"),
        *("transition_coef_", "input_origin_"),
    )
    """The other attributes that the engine of a built-in family depends on."""
    _FRAMES_ARE_SYMBOLS: ClassVar[bool] = False
    _HAS_REGRESSORS: ClassVar[bool] = False
    _independent_frames: ClassVar[bool] = False
    """Whether a hook may be given all sequences at once, as it treats each frame on its own."""

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, given as its ``locals()``."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    @classmethod
    def _with(cls, attributes: Iterable[tuple[str, Any]]) -> Self:
        """Return a model that has these attributes and no other, so nothing else can matter."""
        model = cls.__new__(cls)
        model.__dict__ = dict(attributes)
        return model

    @property
    def state_labels_(self) -> NDArray[Any] | None:
        """The label of each state: `state_labels`, or those that `fit` found, or None."""
        if self.state_labels is None:
            return self.__dict__.get("_found_labels")
        return _labels.label_array(self.state_labels, self.n_components)

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in self._PARAMETERS.values())

    def _check(self) -> None:
        """Raise ValueError unless the parameters are valid."""
        self._require(self._PARAMETERS.values())
        self._engine(self._emissions())

    def _compute_log_likelihood(self, X: Frames) -> Reals:
        """Return log P(frame | state) for one sequence, of shape (n_samples, n_components)."""
        if not self._overrides("_compute_likelihood"):
            raise NotImplementedError(f"{type(self).__name__} must define _compute_log_likelihood")
        with np.errstate(divide="ignore"):
            return np.log(self._compute_likelihood(X))

    def _compute_likelihood(self, X: Frames) -> Reals:
        """Return P(frame | state). Defining the logarithm instead avoids underflow."""
        return np.exp(self._compute_log_likelihood(X))

    def _emissions(self) -> Emissions:
        """Return the emission parameters as the core takes them."""
        return LOG_LIKELIHOODS

    def _width(self, emissions: Emissions) -> int | None:
        """Return the number of columns that X must have, if it is known."""
        if emissions.means is None:
            return vars(self).get("n_features_in_")
        return 1 if self._FRAMES_ARE_SYMBOLS else int(emissions.means.shape[-1])

    def _overrides(self, *hooks: str) -> bool:
        """Tell whether the user has replaced any of some methods."""
        return not all(_is_ours(getattr(self, hook)) for hook in hooks)

    def _is_plain(self) -> bool:
        """Tell whether this is a built-in family, with no code of the user's in it."""
        kind: Any = type(self)
        return _is_built_in(kind, _hooks_of(kind)) and self.__dict__.keys().isdisjoint(_HOOKS)

    def _has_own_likelihood(self) -> bool:
        return self._overrides(*LIKELIHOOD_HOOKS)

    def _require(self, names: Iterable[str]) -> None:
        for name in names:
            if not hasattr(self, name):
                raise NotFittedError(
                    f"this {type(self).__name__} has no {name.lstrip('_')}: call fit, or set it"
                )

    def _checked_emissions(self) -> Emissions:
        """Return `_emissions`, or say which parameter has yet to be set."""
        self._require(self._PARAMETERS.values())
        if self._overrides("_check"):
            self._check()
        return self._emissions()

    def _is_due(self, code: str, name: str) -> bool:
        """Tell whether `fit` initialises the attribute `name`, whose letter is `code`."""
        return code in self.init_params or not hasattr(self, name)

    def _transitions(self) -> Fixed:
        return _settings.chosen(self.transitions, "transitions", _TRANSITIONS)

    def _dtype(self) -> np.dtype[Any]:
        return _settings.chosen(self.precision, "precision", _DTYPES)

    def _chain(self) -> tuple[Doubles, Any, IntArray | None]:
        """Return the start, the transitions as the core takes them, and any counts of stages."""
        n = self.n_components
        return (
            _settings.shaped(self.startprob_, "startprob_", (n,)),
            self._transitions().argument(self),
            None if self.n_stages is None else stage_counts(self.n_stages, n),
        )

    def _stages(self) -> Stages | None:
        if self.n_stages is None:
            return None
        counts = stage_counts(self.n_stages, self.n_components)
        return Stages(self.startprob_, self.transmat_, counts)

    def _engine(self, emissions: Emissions) -> Engine:
        return _new_engine(*self._chain(), self._dtype().char, emissions)

    def _read(
        self,
        X: Any,
        lengths: object,
        states: object,
        inputs: object,
        width: int | None,
        *,
        fitting: bool = False,
    ) -> Sequences:
        if type(X) is not np.ndarray:
            if holds_large(X):
                return read_blocks(self, X, lengths, states, inputs, width, fitting)
            if hasattr(self, "feature_names_in_"):
                require_columns(X, self.feature_names_in_)
        frames, lengths = read_frames(X, lengths, width, symbols=self._FRAMES_ARE_SYMBOLS)
        if states is not None:
            states = np.asarray(_labels.read_states(states))
            states = _labels.encode(states, self.state_labels_, self.n_components)
        if inputs is None and self.transitions == "fixed" and not self._HAS_REGRESSORS:
            return Sequences(frames, lengths, states)
        rows = self._read_inputs(inputs, Sequences(frames, lengths).lengths)
        assert rows is not None
        frames = self._joined(frames, rows, fitting=fitting)
        return Sequences(frames, lengths, states, self._chain_inputs(rows))

    def _takes_inputs(self) -> bool:
        return self._HAS_REGRESSORS or self._transitions().takes_inputs

    def _read_inputs(
        self, inputs: object, lengths: IntArray, name: str = "inputs"
    ) -> Frames | None:
        """Return a row for each frame of sequences of these lengths, or None if none is needed."""
        if (inputs is not None) != self._takes_inputs():
            raise ValueError(
                f"this {type(self).__name__} needs {name}, with a row for each frame"
                if inputs is None
                else f"{name} has no effect unless transitions is 'table' or 'logistic'"
            )
        if inputs is None:
            return None
        if hasattr(self, "input_names_in_"):
            require_columns(inputs, self.input_names_in_, name)
        return read_inputs(inputs, lengths, name)

    def _chain_inputs(self, inputs: Frames | None) -> Frames | None:
        """Return the inputs that the core needs for the transitions, if any."""
        if inputs is None or not self._transitions().takes_inputs:
            return None
        return self._transition_inputs(inputs)

    def _transition_inputs(self, inputs: Frames) -> Frames:
        """Return the columns that the transitions depend on."""
        return inputs

    def _joined(self, frames: Frames, inputs: Frames, *, fitting: bool) -> Frames:
        """Return the frames as the core takes them, which for a regression is with the inputs."""
        return frames

    def _outputs(self, frames: Frames) -> Frames:
        """Undo `_joined`."""
        return frames

    def _prepare(
        self, X: Any, lengths: object, states: object = None, inputs: object = None
    ) -> tuple[Engine, Sequences]:
        """Return the engine and its input for one call."""
        if not self._is_plain():
            emissions = self._checked_emissions()
            return self._bind(
                emissions, self._read(X, lengths, states, inputs, self._width(emissions))
            )
        width, engine = self._prepared()
        data = self._read(X, lengths, states, inputs, width)
        return (engine, data) if type(data) is Sequences else self._bind(self._emissions(), data)

    def _prepared(self) -> Prepared:
        """Return the number of columns and the engine of a model that `_is_plain`."""
        kind: Any = type(self)
        names, build = _engine_builder(kind)
        return reused(self, build, *map(self.__dict__.get, names))

    def _bind(self, emissions: Emissions, data: Sequences) -> tuple[Engine, Sequences]:
        in_python = emissions is LOG_LIKELIHOODS or self._has_own_likelihood()
        engine: Any = self._engine(LOG_LIKELIHOODS if in_python else emissions)
        if isinstance(data, Blocks):
            may_cut = self._independent_frames or not self._overrides(*FRAME_HOOKS)
            engine = BlockEngine(engine, self._log_likelihoods if in_python else None, may_cut)
            return engine, data
        return engine, self._log_likelihoods(data) if in_python else data

    def _log_likelihoods(self, data: Sequences) -> Sequences:
        """Return `data` with each frame replaced by what the user's hook makes of it."""
        table = np.empty((len(data), self.n_components))
        for rows in self._spans(data):
            name = "the result of _compute_log_likelihood"
            part = real_array(self._compute_log_likelihood(data.frames[rows]), name)
            if part.shape != table[rows].shape:
                raise ValueError(f"{name} must have shape {table[rows].shape}, not {part.shape}")
            table[rows] = part
        return Sequences(table, data.lengths, data.labels, data.inputs)

    def _spans(self, data: Sequences) -> Iterator[slice]:
        """Yield the rows for each call of a hook."""
        as_one = data.offsets is None or self._independent_frames
        bounds = [0, len(data)] if as_one else np.asarray(data.offsets).tolist()
        return (slice(start, end) for start, end in pairwise(bounds) if end > start)


@functools.cache
def _engine_builder(kind: Any) -> tuple[tuple[str, ...], Callable[..., Prepared]]:
    """Return the attributes that a family's engine is made of, and what makes it of them."""
    names = (*kind._ENGINE_READS, *kind._PARAMETERS.values())

    def build(*values: Any) -> Prepared:
        # None is a value for a setting, but a learned attribute that is None has not been set.
        pairs = zip(names, values, strict=True)
        model = kind._with(
            pair for pair in pairs if pair[1] is not None or not pair[0].endswith("_")
        )
        emissions = model._checked_emissions()
        return model._width(emissions), model._engine(emissions).detached()

    return names, build
