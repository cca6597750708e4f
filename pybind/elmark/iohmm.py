"""The discrete input-output HMM: an immutable model over labels of any hashable kind."""

import functools
import itertools
import operator
import sys
import warnings
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray
from elmark._core.sequences import Sequences
from elmark._io import model_file
from elmark._io.schema import Saved
from elmark.hmm import CategoricalHMM, ConvergenceMonitor, _settings
from elmark.hmm._em import iterate

Labels: TypeAlias = Iterable[Hashable]


@dataclass(frozen=True, eq=False, init=False)
class IOHMM(Saved):
    """A hidden Markov model whose steps depend on input symbols, and whose states emit symbols.

    ``xs[t]`` governs the step from t - 1 to t, so ``xs[0]`` has no effect and may be None. The
    longer of `xs` and `ys` is cut to the shorter, so either may be an endless iterator.

    Parameters
    ----------
    inputs, states, outputs : iterable of distinct hashable labels
    startprob : (n_states,) array
    transmat : (n_inputs, n_states, n_states) array
        ``transmat[x, i]`` is the distribution of the state after i, given the input x.
    emissionprob : (n_states, n_outputs) array
    """

    inputs: tuple[Hashable, ...]
    states: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]
    startprob: Doubles
    transmat: Doubles
    emissionprob: Doubles

    _UNSAVED = frozenset({"_model", "_codes"})

    def __init__(
        self,
        inputs: Labels,
        states: Labels,
        outputs: Labels,
        startprob: Any,
        transmat: Any,
        emissionprob: Any,
    ) -> None:
        labels = _alphabets(inputs, states, outputs)
        k, n, d = map(len, labels.values())
        vars(self).update(
            labels,
            startprob=_frozen(startprob, "startprob", (n,)),
            transmat=_frozen(transmat, "transmat", (k, n, n)),
            emissionprob=_frozen(emissionprob, "emissionprob", (n, d)),
        )
        self._model._prepared()

    @classmethod
    def init(
        cls, inputs: Labels, states: Labels, outputs: Labels, random_state: _settings.Seed = None
    ) -> Self:
        """Return a model whose every distribution is drawn uniformly from its simplex."""
        inputs, states, outputs = _alphabets(inputs, states, outputs).values()
        rng, n = _settings.generator(random_state), len(states)
        startprob = rng.dirichlet(np.ones(n))
        transmat = rng.dirichlet(np.ones(n), (len(inputs), n))
        emissionprob = rng.dirichlet(np.ones(len(outputs)), n)
        return cls(inputs, states, outputs, startprob, transmat, emissionprob)

    def score(self, xs: Labels, ys: Labels) -> float:
        """Return log P(ys | xs), which is -inf if the model cannot produce them."""
        return self._model._prepared()[1].score(self._read(xs, ys))

    def viterbi(self, xs: Labels, ys: Labels) -> tuple[list[Hashable], float]:
        """Return the most probable states, and log P(states, ys | xs)."""
        log_prob, path = self._model._prepared()[1].viterbi(self._read(xs, ys))
        return _decode(path, self.states), log_prob

    def with_emission(self, xs: Labels, ys: Labels) -> Self:
        """Return a model that emits as `ys` do along the Viterbi path; other states are kept."""
        estimator = self._estimator(params="e", training="viterbi")
        next(iterate(estimator, self._read(xs, ys), ConvergenceMonitor(None, 1)))
        return self._with_parameters_of(estimator)

    def baum_welch(self, xs: Labels, ys: Labels) -> Iterator[tuple[Self, float]]:
        """Return an endless, lazy iterator of ever better models, each with its own `score`.

        The first is one step from this model. An input that never occurs keeps its table.
        """
        return self._improvements(self._read(xs, ys))

    def simulate(
        self, xs: Labels, random_state: _settings.Seed = None
    ) -> tuple[list[Hashable], list[Hashable]]:
        """Return a state and an output for each of `xs`."""
        if _is_endless(xs):
            raise ValueError("xs is endless; cut it with itertools.islice")
        inputs = self._encode_inputs(_listed(xs))
        frames, path = self._model.sample(len(inputs), random_state, inputs=inputs)
        return _decode(path, self.states), _decode(frames[:, 0], self.outputs)

    def save(self, path: model_file.FilePath) -> None:
        """Write the model to a file that `elmark.load` reads."""
        model_file.save(self, path)

    def export_c(self, path: model_file.FilePath, name: str) -> None:
        """Write the model as a C header, whose identifiers begin with `name`.

        In C a label is its index in `name_input_labels`, `name_labels` or `name_output_labels`.
        """
        from elmark._io.export.hmm import export_hmm

        labels = {"input_labels": self.inputs, "labels": self.states, "output_labels": self.outputs}
        export_hmm(self._estimator(), path, name, **labels)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, IOHMM) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __setstate__(self, state: dict[str, Any]) -> None:
        IOHMM.__init__(self, **self._current(state)["settings"])

    def _key(self) -> tuple[Any, ...]:
        arrays = self.startprob, self.transmat, self.emissionprob
        return self.inputs, self.states, self.outputs, *(array.tobytes() for array in arrays)

    @functools.cached_property
    def _model(self) -> CategoricalHMM:
        """The estimator that answers queries, and is never fitted."""
        return self._estimator()

    @functools.cached_property
    def _codes(self) -> dict[str, dict[Hashable, int]]:
        alphabets = {"inputs": self.inputs, "outputs": self.outputs}
        return {name: dict(zip(labels, itertools.count())) for name, labels in alphabets.items()}

    def _estimator(self, **settings: Any) -> CategoricalHMM:
        model = CategoricalHMM(len(self.states), transitions="table", **settings)
        model.startprob_, model.transmat_ = self.startprob, self.transmat
        model.emissionprob_ = self.emissionprob
        return model

    def _with_parameters_of(self, model: CategoricalHMM) -> Self:
        """Return a model with the same labels. What EM gives needs no checks."""
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__()["settings"])
        for name in ("startprob", "transmat", "emissionprob"):
            vars(twin)[name] = _frozen(getattr(model, f"{name}_"), name, getattr(self, name).shape)
        return twin

    def _improvements(self, data: Sequences) -> Iterator[tuple[Self, float]]:
        estimator, monitor = self._estimator(), ConvergenceMonitor(None, sys.maxsize)
        monitor.history = deque(maxlen=1)
        model = None
        # Each step scores the model that the one before has made.
        for _ in iterate(estimator, data, monitor):
            if model is not None:
                yield model, monitor.history[-1]
            model = self._with_parameters_of(estimator)

    def _read(self, xs: Labels, ys: Labels) -> Sequences:
        inputs, outputs = _cut(xs, ys)
        frames = _encode(outputs, self._codes["outputs"], "ys", "outputs")
        return Sequences(frames[:, None], inputs=self._encode_inputs(inputs))

    def _encode_inputs(self, xs: list[Any]) -> NDArray[Any]:
        if xs and xs[0] is None:
            xs[0] = self.inputs[0]
        return _encode(xs, self._codes["inputs"], "xs", "inputs")


def _alphabets(*alphabets: Labels) -> dict[str, tuple[Hashable, ...]]:
    named = {}
    for name, alphabet in zip(("inputs", "states", "outputs"), alphabets, strict=True):
        labels = named[name] = tuple(_listed(alphabet))
        if not labels:
            raise ValueError(f"{name} must have at least one label")
        last = {label: index for index, label in enumerate(labels)}
        if len(last) < len(labels):
            repeated = next(label for index, label in enumerate(labels) if last[label] != index)
            raise ValueError(f"{name} has the label {repeated!r} more than once")
    return named


def _frozen(values: object, name: str, shape: tuple[int, ...]) -> Doubles:
    array = _settings.shaped(values, name, shape).copy()
    array.flags.writeable = False
    return array


def _listed(labels: Labels) -> list[Any]:
    return list(labels.tolist() if isinstance(labels, np.ndarray) else labels)


def _is_endless(labels: Labels) -> bool:
    return isinstance(labels, itertools.cycle | itertools.count) or (
        isinstance(labels, itertools.repeat) and operator.length_hint(labels, -1) < 0
    )


def _cut(xs: Labels, ys: Labels) -> tuple[list[Any], list[Any]]:
    """Return both as lists of one length, and warn if that drops items of a finite one."""
    if _is_endless(xs) and _is_endless(ys):
        raise ValueError("xs and ys are both endless; cut one with itertools.islice")
    sizes = [len(part) for part in (xs, ys) if isinstance(part, Sized)]
    if sizes:
        inputs, outputs = (
            _listed(part if isinstance(part, Sized) else itertools.islice(part, min(sizes)))
            for part in (xs, ys)
        )
    else:
        pairs = list(zip(xs, ys, strict=False))
        inputs, outputs = [x for x, _ in pairs], [y for _, y in pairs]
    length = min(len(inputs), len(outputs))
    if len(inputs) != len(outputs):
        message = f"xs has {len(inputs)} items and ys has {len(outputs)}; using the first {length}"
        warnings.warn(message, stacklevel=4)
    return inputs[:length], outputs[:length]


def _encode(items: list[Any], index: dict[Hashable, int], name: str, alphabet: str) -> NDArray[Any]:
    codes = map(index.__getitem__, items)
    try:
        if len(index) <= 256:  # Python makes bytes sooner than NumPy makes integers
            return np.frombuffer(bytes(codes), np.uint8)
        return np.fromiter(codes, np.int64, len(items))
    except (KeyError, TypeError):
        at = next(
            t for t, item in enumerate(items) if not isinstance(item, Hashable) or item not in index
        )
        raise ValueError(f"{name}[{at}] is {items[at]!r}, which is not in {alphabet}") from None


def _decode(codes: IntArray, labels: tuple[Hashable, ...]) -> list[Hashable]:
    if len(codes) < len(labels):
        return [labels[code] for code in codes.tolist()]
    return list(np.fromiter(labels, object, len(labels))[codes].tolist())
