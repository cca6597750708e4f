"""The E-step and the M-step of a batch of models, on data in memory, in a file or in Dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from elmark._core import fitting
from elmark._core.arrays import Doubles
from elmark._core.counts import Counts, aligned, count_shapes
from elmark._core.sequences import Sequences
from elmark._data.blocks import Blocks
from elmark.distributions._part import Parameters, take
from elmark.hmm._model import Model
from elmark.hmm.inference._prepared import Prepared


class Steps:
    """With `best_path_only` they are those of Viterbi training, for a batch of one."""

    def __init__(self, model: Model, data: Sequences, *, best_path_only: bool = False) -> None:
        self.model, self.data, self.best_path_only = model, data, best_path_only

    def current(self, batch: Parameters) -> Parameters:
        """Return the parameters after a step, which others than the driver may have changed."""
        return batch

    def checkpoint(self) -> Callable[[], None]:
        """Return what undoes the effects that coming steps have beside their results."""
        return lambda: None

    def prepared(self, batch: Parameters) -> Prepared:
        """Return a batch of one, ready for inference."""
        return Prepared(self.model, take(batch, 0))

    def expect(self, batch: Parameters) -> Counts:
        """Return the log-likelihood and the sufficient statistics of each model."""
        data = self.data
        if self.best_path_only:
            data = data.replaced(labels=self.prepared(batch).viterbi(data)[1])
        return self.model.emissions.recounted(batch, partial(self._count, batch, data))

    def gradient(self, batch: Parameters) -> tuple[Counts, Parameters]:
        """Return what `expect` does, and the gradient of each log-likelihood."""
        counts = self.expect(batch)
        return counts, self.model.gradient(
            batch, self._core_counts._replace(centres=counts.centres)
        )

    def maximise(self, batch: Parameters, counts: Counts) -> Parameters:
        """Return the models that the statistics of `batch` lead to."""
        return self.model.update(batch, counts, self.score if len(counts.log_prob) == 1 else None)

    def score(self, batch: Parameters) -> float:
        """Return what the steps raise, but for priors, for a batch of one."""
        prepared = self.prepared(batch)
        return (
            float(prepared.viterbi(self.data)[0])
            if self.best_path_only
            else prepared.score(self.data)
        )

    def _count(self, batch: Parameters, data: Sequences, centres: Doubles | None) -> Counts:
        model = self.model
        chain, emissions = model.chain(batch), model.emissions.to_core(batch)
        if centres is not None:
            emissions = emissions._replace(centres=centres)
        has_steps, has_moments = model.learns(model.transitions), model.learns(model.emissions)
        if isinstance(data, Blocks) or model.emissions.runs_in_python:
            each = [None] * len(chain.startprob) if centres is None else list(centres)
            wanted = {"transitions": has_steps, "emissions": has_moments}
            counts = stacked(
                [self._count_one(take(batch, k), data, own, wanted) for k, own in enumerate(each)]
            )
        else:
            shapes = count_shapes(chain, emissions if has_moments else None, steps=has_steps)
            counts = fitting.expected_counts(chain, emissions, model.dtype, data, shapes)
        self._core_counts = counts
        return model.transitions.fold(batch, counts)

    def _count_one(
        self, parameters: Parameters, data: Sequences, centres: Any, wanted: dict[str, bool]
    ) -> Counts:
        engine, evidence = Prepared(self.model, parameters, centres=centres).on(data)
        if not (self.model.emissions.runs_in_python and wanted["emissions"]):
            return engine.expected_counts(evidence, **wanted)
        counts = engine.expected_counts(evidence, **wanted, posteriors=not isinstance(data, Blocks))
        if counts.posteriors is None:
            counts = counts._replace(posteriors=engine.posteriors(evidence)[1])
        return counts._replace(frames=np.asarray(data.frames[:]))


def stacked(counts: list[Counts]) -> Counts:
    """Return the counts of several models as those of a batch."""
    return Counts._make(
        None if each[0] is None else np.stack(each) for each in zip(*aligned(counts), strict=True)
    )
