"""The one adapter for hmmlearn's hooks, through which a subclass takes part in a fit.

Parameters go to the estimator's attributes before a hook runs, and are read back after it. The
start, the E-step, the M-step and the driver are those of every other fit.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from elmark._core.arrays import Doubles, real_array
from elmark._core.counts import Counts
from elmark._core.engine import Engine, log_likelihoods
from elmark._core.errors import rows_numbered
from elmark._core.fitting import statistics
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks
from elmark.distributions._part import Parameters, as_batch, take
from elmark.hmm._model import Model
from elmark.hmm.estimators._training import Snapshot
from elmark.hmm.fit._steps import Steps, stacked
from elmark.hmm.inference._prepared import Prepared

Statistics: TypeAlias = dict[str, Any]

LIKELIHOOD_HOOKS = ("_compute_log_likelihood", "_compute_likelihood")
FRAME_HOOKS = (*LIKELIHOOD_HOOKS, "_accumulate_sufficient_statistics")
HOOKS = (
    *FRAME_HOOKS,
    *("_init", "_check", "_initialize_sufficient_statistics", "_do_mstep"),
    *("_generate_sample_from_state", "_get_n_fit_scalars_per_param"),
)


def overrides(estimator: Any, *hooks: str) -> bool:
    """Tell whether any of some hooks has been replaced, on the estimator or on its class."""
    kind, own, defaults = type(estimator), vars(estimator), estimator._DEFAULT_HOOKS
    return any(hook in own or getattr(kind, hook) is not defaults[hook] for hook in hooks)


def _spans(estimator: Any, data: Sequences) -> Iterator[slice]:
    """Yield the rows for each call of a hook."""
    as_one = data.offsets is None or estimator._independent_frames
    bounds = [0, len(data)] if as_one else np.asarray(data.offsets).tolist()
    return (slice(start, end) for start, end in pairwise(bounds) if end > start)


def prepared_with_hooks(estimator: Any, model: Model, parameters: Parameters) -> Prepared:
    """Return the model with the likelihoods that `_compute_log_likelihood` gives."""

    def evidence(data: Sequences) -> Sequences:
        table = np.empty((len(data), model.n_states))
        for rows in _spans(estimator, data):
            name = "the result of _compute_log_likelihood"
            part = real_array(estimator._compute_log_likelihood(data.frames[rows]), name)
            if part.shape != table[rows].shape:
                raise ValueError(f"{name} must have shape {table[rows].shape}, not {part.shape}")
            table[rows] = part
        return data.replaced(frames=table)

    return Prepared(model, parameters, evidence, may_cut=estimator._independent_frames)


class HookedSteps(Steps):
    """Steps in which the hooks have their say. `accumulate` and `update` are what they extend.

    `read` gives the model and the parameters as the estimator's attributes have them.
    """

    def __init__(
        self, estimator: Any, read: Callable[[], tuple[Model, Parameters]], data: Sequences
    ) -> None:
        super().__init__(read()[0], data, best_path_only=estimator.training == "viterbi")
        self._estimator, self._read = estimator, read

    def current(self, batch: Parameters) -> Parameters:
        self.model, parameters = self._read()
        return as_batch({name: values.copy() for name, values in parameters.items()})

    def checkpoint(self) -> Callable[[], None]:
        return Snapshot(self._estimator).restore

    def _published(self, batch: Parameters) -> Parameters:
        self._estimator._store(self.model, take(batch, 0), self.model.learned)
        return self.current(batch)

    def prepared(self, batch: Parameters) -> Prepared:
        parameters = take(self._published(batch), 0)
        if overrides(self._estimator, *FRAME_HOOKS):
            return prepared_with_hooks(self._estimator, self.model, parameters)
        return Prepared(self.model, parameters)

    def expect(self, batch: Parameters) -> Counts:
        self._batch = self._published(batch)
        return super().expect(self._batch)

    def _count(self, batch: Parameters, data: Sequences, centres: Doubles | None) -> Counts:
        own = self._call("_initialize_sufficient_statistics")
        stats = self._stats = self.initial_statistics() | own
        self._sums = self._core_sums = Counts(centres=centres)
        if not overrides(self._estimator, *FRAME_HOOKS):
            counts = super()._count(batch, data, centres)._replace(centres=centres)
            self._tally(stats, counts, data.n_sequences)
            return self._sums
        total, occupancy = Counts(), np.zeros((1, self.model.n_states))
        for sequence in self._each_sequence(batch, data):
            total, occupancy = total.plus(self._pending), occupancy + sequence[2].sum(axis=0)
            self._call("_accumulate_sufficient_statistics", stats, *sequence, None, None)
        if self._sums.start is None:  # a hook that never calls super() leaves the counting to it
            if self.model.learns(self.model.emissions):
                for frames, _, posteriors in self._each_sequence(batch, data):
                    self.accumulate(stats, frames, posteriors)
            else:
                self._tally(stats, self.model.transitions.fold(batch, total), data.n_sequences)
        self._sums = self._sums._replace(log_prob=total.log_prob)
        return (
            self._sums if self._sums.weights is not None else self._sums._replace(weights=occupancy)
        )

    def _call(self, hook: str, *arguments: Any) -> Any:
        return getattr(self._estimator, hook)(*arguments)

    def _each_sequence(self, batch: Parameters, data: Sequences) -> Iterator[tuple[Any, Any, Any]]:
        """Yield what a hook is given, while `_pending` has the counts of the chain for it."""
        engine, evidence = self.prepared(batch).on(data)
        parts: Any = [(None, data.frames, self._count_each(engine, evidence))]
        if isinstance(data, Blocks):
            parts = engine.each_part(data, lambda *part: list(self._count_each(*part[:2])))  # type: ignore[attr-defined]
        for _, frames, sequences in parts:
            for rows, lattice, counts, self._n_pending in sequences:
                self._pending = stacked([counts._replace(posteriors=None)])
                yield frames[rows], lattice, counts.posteriors

    def _count_each(self, engine: Engine, evidence: Sequences) -> Iterator[tuple[Any, ...]]:
        for rows in (spans := list(_spans(self._estimator, evidence))):
            some = evidence if len(spans) == 1 else evidence.sequence(rows)
            with rows_numbered(rows.start):
                counts = engine.expected_counts(some, posteriors=True)
            yield rows, evidence.frames[rows], counts, some.n_sequences

    def initial_statistics(self) -> Statistics:
        """Return the sums of the chain before any sequence."""
        steps = self.model.transitions.as_matrix(np.zeros(self._batch["transmat"].shape[1:]))
        return {"nobs": 0, "start": np.zeros(self.model.n_states), "trans": steps}

    def _tally(self, stats: Statistics, sums: Counts, n_sequences: int) -> None:
        """Add to `stats` what the chain's sums have grown by, beside what a hook has put there."""
        before, self._sums, transitions = self._sums, sums, self.model.transitions
        stats["nobs"] += n_sequences
        stats["start"] = (
            stats["start"] + (sums.start - (0 if before.start is None else before.start))[0]
        )
        if sums.transitions is not None:
            steps = transitions.steps(sums) - (
                0 if before.start is None else transitions.steps(before)
            )
            stats["trans"] = stats["trans"] + transitions.as_matrix(steps[0])

    def accumulate(self, stats: Statistics, X: Any, posteriors: Any) -> None:
        """Add the latest sequence, with the frames and the posteriors that the hook passes on."""
        counts, posteriors = self._pending, real_array(posteriors, "posteriors")
        if (
            self._n_pending == 1
            and counts.start.any()
            and counts.start.shape == posteriors[:1].shape
        ):
            counts = counts._replace(start=posteriors[:1].astype(np.float64))
        if self.model.learns(self.model.emissions):
            emissions = self.model.emissions.to_core(take(self._batch, 0))
            frames = real_array(X, "X")
            log_likelihoods(emissions, frames)  # refuses what is not valid
            if (centres := self._sums.centres) is not None:
                emissions = emissions._replace(centres=centres[0])
            counts = counts.plus(statistics(emissions, frames, posteriors[None]))
        self._core_sums = self._core_sums.plus(counts)
        sums = self.model.transitions.fold(self._batch, self._core_sums)
        self._tally(stats, sums, self._n_pending)

    def maximise(self, batch: Parameters, counts: Counts) -> Parameters:
        before = Snapshot(self._estimator)
        try:
            self._call("_do_mstep", self._stats)
        except KeyboardInterrupt:
            before.restore()
            raise
        return self.current(batch)

    def update(self, stats: Statistics) -> None:
        """Run the M-step from `stats`, and set the attributes."""
        self.current(self._batch)  # a hook may have changed a prior, or what is learned
        model, counts = (
            self.model,
            self._sums._replace(start=np.array([stats["start"]], np.float64)),
        )
        if model.learns(transitions := model.transitions):
            steps = transitions.entries_of(stats["trans"])[None]
            transitions, counts = transitions.with_steps(counts, steps)
        updated = replace(model, transitions=transitions).update(self._batch, counts, self.score)
        self._estimator._store(model, take(updated, 0), model.learned)
