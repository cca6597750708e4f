"""The special case of a graph that an HMM is: probabilities, and a column for each state."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elmark._core.arrays import Doubles, IntArray, Reals, real_array
from elmark._core.engine import Emissions, Engine
from elmark._core.reuse import reused
from elmark._core.sequences import Sequences


def _engine(startprob: ArrayLike, transmat: Any, dtype: str) -> Engine:
    return Engine(startprob, transmat, Emissions(), dtype=dtype).detached()


def _prepare(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None,
    inputs: ArrayLike | None,
) -> tuple[Engine, Sequences]:
    frames = real_array(loglik, "loglik")
    if frames.ndim != 2:
        raise ValueError(f"loglik must have shape (frames, states), not {frames.shape}")
    dtype = "f" if frames.dtype.char == "f" else "d"
    model = startprob, transmat, dtype
    engine = reused(_prepare, model, lambda: _engine(*model))
    return engine, Sequences(frames, lengths, None, inputs)


def log_likelihood(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
) -> float:
    """Return log P(frames), in memory that does not grow with their number."""
    engine, data = _prepare(startprob, transmat, loglik, lengths, inputs)
    return engine.score(data)


def viterbi(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
) -> tuple[float, IntArray]:
    """Return ``(log_prob, path)``: the most probable path, and log P(path, frames)."""
    engine, data = _prepare(startprob, transmat, loglik, lengths, inputs)
    return engine.viterbi(data)


def posteriors(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
) -> tuple[float, Reals]:
    """Return log P(frames), and the (T, N) array of P(state i at t | the whole sequence)."""
    engine, data = _prepare(startprob, transmat, loglik, lengths, inputs)
    return engine.posteriors(data)


def forward(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
) -> tuple[float, Reals, Reals]:
    """Return ``(log_prob, log_alpha, log_c)``, the scaled forward variables.

    ``alpha[t, i]`` is P(state i at t | frames up to t), and ``c[t]`` is
    1 / P(frame t | earlier frames), so ``log_prob`` is ``-log_c.sum()``. Nothing underflows.
    """
    engine, data = _prepare(startprob, transmat, loglik, lengths, inputs)
    return engine.forward(data)


def backward(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
) -> Reals:
    """Return ``log_beta``, the backward variables in the scaling of `forward`.

    ``beta[t, i]`` is P(frames after t | state i at t) times the product of ``c`` from t to the end
    of the sequence, so the posteriors are ``exp(log_alpha + log_beta - log_c[:, None])``.
    """
    engine, data = _prepare(startprob, transmat, loglik, lengths, inputs)
    log_beta = np.empty((len(data), engine.n_states), engine.dtype)
    engine.forward(data, log_beta)
    return log_beta


def expected_counts(
    startprob: ArrayLike,
    transmat: Any,
    loglik: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
) -> tuple[float, Doubles, Any, Reals]:
    """Return ``(log_prob, starts, transitions, posteriors)``: the E-step of Baum-Welch.

    ``starts[i]`` is the expected number of sequences that start in state i, and
    ``transitions[i, j]`` that of steps from i to j; it has the form of `transmat`.
    """
    engine, data = _prepare(startprob, transmat, loglik, lengths, inputs)
    counts = engine.expected_counts(data, posteriors=True)
    assert counts.posteriors is not None
    return counts.log_prob, counts.start, counts.transitions, counts.posteriors
