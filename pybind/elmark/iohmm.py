"""The discrete input-output HMM: an immutable model over labels of any hashable kind."""

import functools
import itertools
import math
import operator
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray
from elmark._core.parameters import shaped
from elmark._core.sequences import Sequences
from elmark._io import model_file
from elmark._io.export.hmm import export_hmm
from elmark._io.schema import Saved
from elmark.distributions._categorical import Categorical
from elmark.distributions._part import Parameters, as_batch, take
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.transitions._start import Start
from elmark.hmm.transitions._table import Tables

Labels: TypeAlias = Iterable[Hashable]

_PARAMETERS = frozenset(("startprob", "transmat", "emissionprob"))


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

    _UNSAVED = frozenset({"_prepared", "_codes"})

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
        _ = self._prepared  # checks the values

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
        return self._prepared.score(self._read(xs, ys))

    def viterbi(self, xs: Labels, ys: Labels) -> tuple[list[Hashable], float]:
        """Return the most probable states, and log P(states, ys | xs)."""
        log_prob, path = self._prepared.viterbi(self._read(xs, ys))
        return _decode(path, self.states), log_prob

    def with_emission(self, xs: Labels, ys: Labels) -> Self:
        """Return a model that emits as `ys` do along the Viterbi path; other states are kept."""
        model = replace(self._prepared.model, learned=frozenset(["emissionprob"]))
        em = self._em(Steps(model, self._read(xs, ys), best_path_only=True))
        em.step()
        return self._with(take(em.batch, 0))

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
        prepared, rng = self._prepared, _settings.generator(random_state)
        path = prepared.sample_states(rng.random(len(inputs)), -1, inputs)
        frames = prepared.model.emissions.sample(prepared.parameters, path, rng)
        return _decode(path, self.states), _decode(frames[:, 0], self.outputs)

    def save(self, path: model_file.FilePath) -> None:
        """Write the model to a file that `elmark.load` reads."""
        model_file.save(self, path)

    def export_c(self, path: model_file.FilePath, name: str) -> None:
        """Write the model as a C header, whose identifiers begin with `name`.

        In C a label is its index in `name_input_labels`, `name_labels` or `name_output_labels`.
        """
        strings = {
            "input_labels": self.inputs,
            "labels": self.states,
            "output_labels": self.outputs,
        }
        export_hmm(self._prepared.engine, path, name, None, **strings)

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
    def _prepared(self) -> Prepared:
        parts = Start(), Tables(), Categorical()
        model = Model(len(self.states), *parts, np.dtype(np.float64), _PARAMETERS)
        return Prepared(model, {name: getattr(self, name) for name in _PARAMETERS})

    @functools.cached_property
    def _codes(self) -> dict[str, dict[Hashable, int]]:
        alphabets = {"inputs": self.inputs, "outputs": self.outputs}
        return {name: dict(zip(labels, itertools.count())) for name, labels in alphabets.items()}

    def _em(self, steps: Steps) -> EM:
        return EM(steps, as_batch(self._prepared.parameters), 0, n_plain=math.inf)

    def _with(self, parameters: Parameters) -> Self:
        """Return a model with the same labels. What EM gives needs no checks."""
        twin = object.__new__(type(self))
        vars(twin).update(inputs=self.inputs, states=self.states, outputs=self.outputs)
        vars(twin).update((name, _frozen(v, name, v.shape)) for name, v in parameters.items())
        return twin

    def _improvements(self, data: Sequences) -> Iterator[tuple[Self, float]]:
        em = self._em(Steps(self._prepared.model, data))
        em.step()
        while True:
            model = self._with(take(em.batch, 0))
            em.step()  # scores the model that the step before has made
            yield model, float(em.log_prob[0])

    def _read(self, xs: Labels, ys: Labels) -> Sequences:
        inputs, outputs = _cut(xs, ys)
        frames = _encode(outputs, self._codes["outputs"], "ys", "outputs")
        return Sequences(frames[:, None], inputs=self._encode_inputs(inputs))

    def _encode_inputs(self, xs: list[Any]) -> NDArray[Any]:
        if xs and xs[0] is None:
            xs = xs.copy()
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
    array = shaped(values, name, shape).copy()
    array.flags.writeable = False
    return array


def _listed(labels: Labels) -> list[Any]:
    """Return a list, which may be the caller's own."""
    items = labels.tolist() if isinstance(labels, np.ndarray) else labels
    return items if type(items) is list else list(items)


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
    return inputs, outputs


def _encode(items: list[Any], index: dict[Hashable, int], name: str, alphabet: str) -> NDArray[Any]:
    codes = map(index.__getitem__, items)
    try:
        if len(index) <= 256:  # Python makes bytes sooner than NumPy makes integers
            return np.frombuffer(bytearray(codes), np.uint8)
        return np.fromiter(codes, np.int64, len(items))
    except (KeyError, TypeError):
        at = next(
            t for t, item in enumerate(items) if not isinstance(item, Hashable) or item not in index
        )
        raise ValueError(f"{name}[{at}] is {items[at]!r}, which is not in {alphabet}") from None


def _decode(codes: IntArray, labels: tuple[Hashable, ...]) -> list[Hashable]:
    if len(codes) < len(labels):
        return [labels[code] for code in codes.tolist()]
    decoded: list[Hashable] = np.fromiter(labels, object, len(labels))[codes].tolist()
    return decoded
