"""A hidden Markov model prepared in C, and the inference that runs on it.

N counts states, E emitters and T frames; elmark.h defines each result.
"""

import operator
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from elmark._core.arrays import Doubles, IntArray, Reals
from elmark._core.counts import Counts, count_shapes, counted, zero_counts
from elmark._core.native import (
    NULL,
    CData,
    check,
    element_type,
    integer_pointer,
    lib,
    maker,
    matrix,
    new,
    own,
    pointer,
)
from elmark._core.parameters import (
    Durations,
    Emissions,
    Family,
    Logistic,
    Sparse,
    chain_fields,
    checked_chain,
    checked_emissions,
    emission_fields,
)
from elmark._core.runtime import require_memory
from elmark._core.sequences import Sequences, input_rows

__all__ = ["Emissions", "Engine", "Family", "Logistic", "Stream"]

_MAX_INT = 2**31 - 1
_new_handle, _new_double = maker("elmark_hmm **"), maker("double *")


class Engine:
    """A checked, immutable copy of a model's parameters, which `Chain` and `Emissions` describe.

    `dtype`, float64 or float32, is the precision of the arithmetic and of per-frame results.
    """

    def __init__(
        self,
        startprob: object,
        transmat: Any,
        emissions: Emissions,
        emitter_of_state: NDArray[np.integer[Any]] | None = None,
        dtype: DTypeLike = np.float64,
        durations: Durations | None = None,
    ) -> None:
        chain = checked_chain(startprob, transmat, emitter_of_state)._replace(durations=durations)
        self.durations = durations
        self.dtype = np.dtype(dtype)
        self.n_states, self.n_emitters = len(chain.startprob), chain.n_emitters
        self.n_distributions = chain.n_emitters_in(emissions)
        emissions = checked_emissions(emissions, self.n_distributions)
        self.arguments = *chain[:2], emissions, chain.emitter_of_state, dtype, durations
        self._count_shapes = count_shapes(chain, emissions)
        self._pattern = chain.transmat[1:] if hasattr(transmat, "tocsr") else None
        self._sparse_kind = transmat.tocsr()[:0] if self._pattern else None
        model = [chain_fields(chain)], [emission_fields(emissions, self.n_distributions)]
        handle = _new_handle()
        check(lib.elmark_hmm_create(*model, element_type(self.dtype), handle))
        self.handle = own(handle[0], lib.elmark_hmm_destroy)

    def detached(self) -> Self:
        """Let go of `arguments`, which may be views that keep much larger arrays alive."""
        del self.arguments
        return self

    def _run(self, function: Any, data: Sequences, *outputs: CData) -> float:
        log_prob = _new_double()
        check(function(self.handle, data.struct, log_prob, *outputs))
        result: float = log_prob[0]
        return result

    def _path(self, function: Any, data: Sequences, *settings: int) -> tuple[float, IntArray]:
        path = np.empty(len(data.frames), np.int64)
        return self._run(function, data, *settings, integer_pointer(path)), path

    def _table(self, n_frames: int, n_columns: int) -> Reals:
        require_memory(n_frames * n_columns * self.dtype.itemsize, "a value per frame and state")
        return np.empty((n_frames, n_columns), self.dtype)

    def _distributions(self, function: Any, data: Sequences) -> tuple[float, Reals]:
        result = self._table(len(data.frames), self.n_emitters)
        return self._run(function, data, pointer(result)), result

    def score(self, data: Sequences) -> float:
        """Return log P(frames), which may be -inf."""
        return self._run(lib.elmark_hmm_score, data, NULL)

    def score_sequences(self, data: Sequences) -> Doubles:
        """Return log P(frames) of each sequence."""
        scores = np.empty(data.n_sequences)
        self._run(lib.elmark_hmm_score, data, pointer(scores))
        return scores

    def log_likelihoods(self, data: Sequences) -> Reals:
        """Return log P(frame t | emitter), which is 0 for a missing frame."""
        result = self._table(len(data), self.n_distributions)
        check(lib.elmark_hmm_log_likelihoods(self.handle, data.struct, pointer(result)))
        return result

    def viterbi(self, data: Sequences) -> tuple[float, IntArray]:
        """Return the most probable path, after its joint log probability."""
        return self._path(lib.elmark_hmm_viterbi, data)

    def best_paths(self, data: Sequences, k: int) -> tuple[Doubles, IntArray]:
        """Return the joint log probabilities and the paths of the `k` best, or of all there are."""
        if operator.index(k) < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        k = min(k, self.n_states ** min(len(data), 64), _MAX_INT)
        log_probs, paths = np.empty(k), np.empty((k, len(data)), dtype=np.int64)
        outputs = pointer(log_probs), pointer(paths)
        found = check(lib.elmark_hmm_best_paths(self.handle, data.struct, k, *outputs))
        return log_probs[:found], paths[:found]

    def map_path(self, data: Sequences) -> tuple[float, IntArray]:
        """Return the score, and each frame's emitter of the highest posterior."""
        return self._path(lib.elmark_hmm_map_path, data)

    def sample_path(self, data: Sequences, seed: int) -> tuple[float, IntArray]:
        """Return the score, and one draw from P(path | frames)."""
        return self._path(lib.elmark_hmm_sample_path, data, seed)

    def posteriors(self, data: Sequences) -> tuple[float, Reals]:
        """Return the score, and P(emitter at t | its whole sequence)."""
        return self._distributions(lib.elmark_hmm_posteriors, data)

    def gradient(self, data: Sequences) -> tuple[float, Reals]:
        """Return the score, and its derivative by each feature of each frame."""
        result = np.empty(data.frames.shape, self.dtype)
        return self._run(lib.elmark_hmm_gradient, data, pointer(result)), result

    def filter(self, data: Sequences) -> tuple[float, Reals]:
        """Return the score, and P(emitter at t | its sequence up to t)."""
        return self._distributions(lib.elmark_hmm_filter, data)

    def predictions(self, data: Sequences) -> tuple[float, Reals]:
        """Return the score, and log P(state at t | earlier frames) up to a constant a frame."""
        result = self._table(len(data), self.n_states)
        return self._run(lib.elmark_hmm_predictions, data, pointer(result)), result

    def forward(self, data: Sequences, log_beta: Reals | None = None) -> tuple[float, Reals, Reals]:
        """Return the score, log_alpha and log_c; fill `log_beta` too, if given."""
        log_alpha = self._table(len(data), self.n_states)
        log_c = np.empty(len(data), self.dtype)
        outputs = map(pointer, (log_alpha, log_c, log_beta))
        return self._run(lib.elmark_hmm_forward_backward, data, *outputs), log_alpha, log_c

    def expected_counts(
        self,
        data: Sequences,
        *,
        transitions: bool = True,
        emissions: bool = True,
        posteriors: bool = False,
    ) -> Counts:
        """Run one E-step, and gather what the flags ask for.

        The transitions of a SciPy matrix come as one.
        """
        shapes = self._count_shapes
        if not transitions:
            shapes = shapes._replace(transitions=None, curvature=None, durations=None)
        if not emissions:
            shapes = shapes._replace(weights=None, first=None, second=None, missing=None)
        table = self._table(len(data), self.n_emitters) if posteriors else None

        def count(shapes: Counts) -> Counts:
            sums = zero_counts(shapes)._replace(posteriors=table)
            log_prob = self._run(lib.elmark_hmm_expected_counts, data, [sums.fields()])
            return sums._replace(log_prob=log_prob)

        counts = counted(shapes, count)
        steps = counts.transitions
        if transitions and self._pattern:
            steps = Sparse(steps, *self._pattern).to_scipy(self._sparse_kind)
        return counts._replace(transitions=steps)

    def sample_states(
        self, uniforms: Doubles, first_state: int = -1, inputs: object = None
    ) -> IntArray:
        """Run the chain for one step per number in [0, 1); return states, not emitters."""
        states = np.empty(len(uniforms), dtype=np.int64)
        rows = None if inputs is None else input_rows(inputs)
        arrays = NULL if rows is None else [matrix(rows)], pointer(uniforms), pointer(states)
        check(lib.elmark_hmm_sample_states(self.handle, len(states), first_state, *arrays))
        return states

    def sample_sequences(
        self, uniforms: Doubles, offsets: IntArray, first_states: IntArray, inputs: object = None
    ) -> IntArray:
        """Do `sample_states` for each of many sequences."""
        assert len(offsets) == len(first_states) + 1
        states = np.empty(len(uniforms), dtype=np.int64)
        rows = None if inputs is None else input_rows(inputs)
        sequences = len(first_states), integer_pointer(offsets), integer_pointer(first_states)
        arrays = NULL if rows is None else [matrix(rows)], pointer(uniforms), pointer(states)
        check(lib.elmark_hmm_sample_sequences(self.handle, len(states), *sequences, *arrays))
        return states

    def stream(self, lag: int | None) -> "Stream":
        """Start a sequence whose frames come later. With `lag` None, nothing is decoded."""
        return Stream(self, lag)


def log_likelihoods(emissions: Emissions, frames: NDArray[Any]) -> Reals:
    """Return log P(frame | emitter), which needs no chain."""
    n = len(emissions.means)
    identity = Sparse(np.ones(n), np.arange(n, dtype=np.intc), np.arange(n + 1))
    return Engine(np.full(n, 1 / n), identity, emissions).log_likelihoods(Sequences(frames))


class Stream:
    """Filters one sequence as its frames come, and decides each frame `lag` frames later."""

    def __init__(self, engine: Engine, lag: int | None) -> None:
        if lag is not None and not 0 <= operator.index(lag) <= _MAX_INT:
            raise ValueError(f"lag must be from 0 to {_MAX_INT}, not {lag}")
        self._engine, self._lag = engine, lag or 0
        self._lock = threading.Lock()  # C runs without the GIL, and a stream has state
        handle = new("elmark_stream **")
        check(lib.elmark_stream_create(engine.handle, -1 if lag is None else lag, handle))
        self._handle = own(handle[0], lib.elmark_stream_destroy)

    @property
    def log_prob(self) -> float:
        """The log probability of the frames so far."""
        return float(lib.elmark_stream_log_prob(self._handle))

    def push(self, data: Sequences) -> tuple[Reals, IntArray]:
        """Return the frames' filtered probabilities, and the decisions that they complete."""
        filtered = np.empty((len(data), self._engine.n_emitters), self._engine.dtype)
        decided = np.empty(len(data), dtype=np.int64)
        with self._lock:
            outputs = pointer(filtered), pointer(decided)
            count = check(lib.elmark_stream_push(self._handle, data.struct, *outputs))
        return filtered, decided[:count]

    def finish(self) -> IntArray:
        """Return the decisions that are still open, and start a new sequence."""
        decided = np.empty(self._lag, dtype=np.int64)
        with self._lock:
            return decided[: check(lib.elmark_stream_finish(self._handle, pointer(decided)))]
