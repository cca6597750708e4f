"""What a model with known parameters can tell."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray, Reals, doubles
from elmark._core.engine import Engine
from elmark._data import labels as _labels
from elmark._data.frames import Frames, with_labels
from elmark._data.labels import named
from elmark.hmm import _settings
from elmark.hmm._forecast import Forecast, coming_states, mixture_moments
from elmark.hmm._model import LOG_LIKELIHOODS, Model
from elmark.hmm._stages import stage_counts
from elmark.hmm._stationary import long_run_shares
from elmark.hmm._stream import Stream


class Inference(Model):
    """The methods that leave a model unchanged. `BaseHMM` describes their arguments."""

    def score(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> float:
        """Return log P(X), or log P(X, states). It is -inf if the model cannot produce them."""
        engine, data = self._prepare(X, lengths, states, inputs)
        return engine.score(data)

    def score_sequences(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Doubles:
        """Return the `score` of each sequence."""
        engine, data = self._prepare(X, lengths, states, inputs)
        return engine.score_sequences(data)

    def score_samples(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> tuple[float, Reals]:
        """Return the results of `score` and `predict_proba`."""
        engine, data = self._prepare(X, lengths, states, inputs)
        return engine.posteriors(data)

    def predict_proba(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Reals:
        """Return P(state at t | its whole sequence), of shape (n_samples, n_components)."""
        return self.score_samples(X, lengths, states=states, inputs=inputs)[1]

    def filter(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> Reals:
        """Return P(state at t | its sequence up to t), of shape (n_samples, n_components)."""
        engine, data = self._prepare(X, lengths, None, inputs)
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
        engine, data = self._prepare(X, lengths, states, inputs)
        if algorithm == "viterbi":
            log_prob, path = engine.viterbi(data)
        else:
            path = engine.map_path(data)[1]
            log_prob = getattr(engine, "score_of_path", engine.score)(with_labels(data, path))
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
        engine, data = self._prepare(X, None, None, inputs)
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
        engine, data = self._prepare(X, lengths, None, inputs)
        paths = np.empty((_settings.at_least(n_paths, "n_paths", 0), len(data)), dtype=np.int64)
        seeds = self._generator(random_state).integers(2**63, size=n_paths)
        for path, seed in zip(paths, seeds.tolist(), strict=True):
            path[:] = engine.sample_path(data, seed)[1]
        return named(paths, self.state_labels_)

    def stream(self, lag: int = 0) -> Stream:
        """Return a `Stream` that decides each state once it has seen `lag` more frames."""
        return Stream(copy.copy(self), _settings.at_least(lag, "lag", 0))

    @np.errstate(under="ignore")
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
        engine, data = self._prepare(X, lengths, None, inputs)
        sizes = np.full(data.n_sequences, n_steps)
        future = self._read_inputs(future_inputs, sizes, "future_inputs")
        states = coming_states(self, engine, data, n_steps, future)
        shape = (n_steps,) if data.offsets is None else states.shape[:2]
        parts: list[Any] = [states.reshape(-1, self.n_components)]
        if (moments := self._coming_moments(future)) is not None:
            parts += mixture_moments(parts[0], *moments)
        parts = [part.reshape(*shape, part.shape[1]) for part in parts]
        return Forecast(*parts, *[None] * (3 - len(parts)))

    def sample(
        self,
        n_samples: int = 1,
        random_state: _settings.Seed = None,
        currstate: Hashable | None = None,
        *,
        inputs: Any = None,
    ) -> tuple[Frames, NDArray[Any]]:
        """Return the frames and the states of a new sequence, whose first state is `currstate`."""
        engine = (
            self._prepared()[1] if self._is_plain() else self._engine(self._checked_emissions())
        )
        rng, labels = self._generator(random_state), self.state_labels_
        counts = None if self.n_stages is None else stage_counts(self.n_stages, self.n_components)
        first = _labels.UNKNOWN
        if currstate is not None:
            first = _labels.index_of(currstate, "currstate", labels, self.n_components)
            first = first if counts is None else int(counts[:first].sum())
        uniforms = rng.random(_settings.at_least(n_samples, "n_samples", 0))
        rows = self._read_inputs(inputs, np.array([n_samples]))
        path = engine.sample_states(uniforms, first, self._chain_inputs(rows))
        path = path if counts is None else np.repeat(np.arange(len(counts)), counts)[path]
        if self._overrides("_generate_sample_from_state"):
            return Inference._sample_frames(self, path, rng), named(path, labels)
        frames = self._sample_frames(path, rng)
        frames = frames if rows is None else self._add_regression(frames, path, rows)
        return frames, named(path, labels)

    def transition_matrices(self, inputs: Any) -> Doubles:
        """Return the transition matrix that each row of `inputs` gives: (n_rows, N, N)."""
        self._require(["transmat_"])
        return self._matrices(inputs, len(inputs) if np.ndim(inputs) else 1)

    def _matrices(self, inputs: Any, count: int) -> Doubles:
        rows = self._read_inputs(inputs, np.array([count]))
        if rows is None:
            raise ValueError("the transitions do not depend on inputs; they are transmat_")
        return self._transitions().matrices(self, self._transition_inputs(rows), "inputs")

    def get_stationary_distribution(self, inputs: Any = None) -> Doubles:
        """Return the share of time that the chain spends in each state in the long run.

        Where that depends on the first state, it is the average over `startprob_`. Transitions
        that depend on inputs need one row of `inputs`, which is held for ever.
        """
        self._require(["transmat_"])
        n = self.n_components
        startprob = doubles(getattr(self, "startprob_", np.full(n, 1 / n)), "startprob_")
        is_fixed = inputs is None and not self._transitions().takes_inputs
        transmat = self.transmat_ if is_fixed else self._matrices(inputs, 1)[0]
        Engine(startprob, transmat, LOG_LIKELIHOODS)
        holding_times = stage_counts(1 if self.n_stages is None else self.n_stages, n)
        return long_run_shares(startprob, transmat, holding_times)

    def _generator(self, seed: _settings.Seed) -> np.random.Generator:
        return _settings.generator(self.random_state if seed is None else seed)

    def _generate_sample_from_state(self, state: int, random_state: np.random.RandomState) -> Any:
        """Return one frame. Without this hook, samples are states alone."""
        return ()

    def _sample_frames(self, states: IntArray, rng: np.random.Generator) -> Frames:
        """Return one frame for each of `states`."""
        legacy = np.random.RandomState(rng.bit_generator)
        frames = [self._generate_sample_from_state(state, legacy) for state in states]
        return np.reshape(frames, (len(states), np.size(frames[0]) if frames else 0))

    def _add_regression(self, frames: Frames, states: IntArray, inputs: Frames) -> Frames:
        """Return sampled frames with what the inputs add to them."""
        return frames

    def _coming_moments(self, future: Frames | None) -> tuple[Doubles, Doubles] | None:
        """Return `_emission_moments`, for each row of future inputs if they depend on it."""
        return self._emission_moments()

    def _emission_moments(self) -> tuple[Doubles, Doubles] | None:
        """Return the mean and the variance of each feature in each state, for `forecast`."""
        return None
