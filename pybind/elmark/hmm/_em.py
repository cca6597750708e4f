"""The EM loop, and the snapshots that let a fit be undone."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from elmark._sequences import Sequences
from elmark.hmm._monitor import ConvergenceMonitor
from elmark.hmm._step import Trainable
from elmark.hmm._transitions import Statistics

Step: TypeAlias = Callable[[], tuple[float, Statistics]]

# In nats: far above rounding error, so that a change of units cannot reorder equal fits.
MERIT_MARGIN = 1e-2


def iterate(model: Trainable, data: Sequences, monitor: ConvergenceMonitor) -> Iterator[Statistics]:
    """Improve `model` until `monitor` stops it, yielding the statistics after each whole step.

    The arrays that the model has at first are left alone. Later ones may change in place.
    """
    is_closed = type(monitor) is ConvergenceMonitor and _suits_the_core(model, data)
    step = (_step_in_core if is_closed else _step_in_halves)(model, data)
    while monitor.iter < monitor.n_iter:
        log_prob, stats = step()
        monitor.report(log_prob)
        yield stats
        if monitor.converged:
            return


def _suits_the_core(model: Trainable, data: Sequences) -> bool:
    """Tell whether Python has nothing to add between the E-step and the M-step, or after them."""
    return (
        type(data) is Sequences
        and _is_built_in(model)
        and model.n_stages is None
        and model.training == "baum-welch"
        and model._transitions().has_closed_form
        and model._learns_emissions()
        and not model._has_own_step()
    )


def _is_built_in(model: Trainable) -> bool:
    return type(model).__module__.startswith("elmark.hmm.")


def _step_in_core(model: Trainable, data: Sequences) -> Step:
    learned = model._learned()
    trainer = model._trainer(model._emissions(), learned)

    def step() -> tuple[float, Statistics]:
        log_prob, weights = trainer.step(data)
        model._adopt(trainer, learned)
        return log_prob, {"emitter_weights": weights}

    return step


def _step_in_halves(model: Trainable, data: Sequences) -> Step:
    accelerate = model._transitions().accelerator(model, data)

    def step() -> tuple[float, Statistics]:
        log_prob, stats = model._expect(data)
        model._do_mstep(stats)
        if accelerate is not None:
            accelerate(stats)
        return log_prob, stats

    return step


class Snapshot:
    """The attributes of a model and its monitor."""

    def __init__(self, model: Trainable, monitor: ConvergenceMonitor) -> None:
        self._live = model.__dict__, monitor.__dict__
        self._kept = self._live[0].copy(), self._live[1].copy()
        self._history = monitor.history, len(monitor.history)
        # The core changes arrays only by whole steps; a user's hooks may be stopped halfway.
        if not _is_built_in(model):
            for name, value in self._kept[0].items():
                if type(value) is np.ndarray and name[-1] == "_":
                    self._kept[0][name] = value.copy()

    def restore(self) -> None:
        """Put the attributes back. The snapshot is used up."""
        for attributes, state in zip(self._live, self._kept, strict=True):
            attributes.update(state)
            for name in attributes.keys() - state.keys():
                del attributes[name]
        history, length = self._history
        while len(history) > length:
            history.pop()
