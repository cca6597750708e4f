"""The EM loop."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.sequences import Sequences
from elmark.hmm._monitor import ConvergenceMonitor
from elmark.hmm._recipe import Recipe, recipe_for
from elmark.hmm._step import Trainable
from elmark.hmm._transitions import Statistics

# In nats: far above rounding error, so that a change of units cannot reorder equal fits.
MERIT_MARGIN = 1e-2


def iterate(
    model: Trainable,
    data: Sequences,
    monitor: ConvergenceMonitor,
    recipe: Recipe | None = None,
    n_plain: float = math.inf,
) -> Iterator[Statistics]:
    """Improve `model` until `monitor` stops it, yielding the statistics after each whole step.

    Steps after the first `n_plain` have momentum, where the core takes them whole from all paths.
    """
    recipe = recipe or recipe_for(model)
    # A monitor of the user's may change the model between steps.
    only_watches = type(monitor) is ConvergenceMonitor and "report" not in monitor.__dict__
    is_whole = recipe.suits_the_core and type(data) is Sequences and only_watches
    step = (_WholeStep if is_whole else _StepInHalves)(model, data, recipe)
    while monitor.iter < monitor.n_iter:
        if monitor.iter == n_plain and type(step) is _WholeStep and model.training != "viterbi":
            step.add_momentum(max(monitor.tol or 0, 0))
        log_prob, stats = step.take()
        monitor.report(log_prob)
        yield stats
        if monitor.converged:
            break
    step.close()


class _StepInHalves:
    """An E-step that gives sums and an M-step from them, each of which hooks may add to."""

    def __init__(self, model: Trainable, data: Sequences, recipe: Recipe) -> None:
        self._model, self._data = model, data
        self._accelerate = recipe.transitions.accelerator(model, data)

    @np.errstate(under="ignore")
    def take(self) -> tuple[float, Statistics]:
        log_prob, stats = self._model._expect(self._data)
        self._model._do_mstep(stats)
        if self._accelerate is not None:
            self._accelerate(stats)
        return log_prob, stats

    def close(self) -> None:
        pass


class _WholeStep:
    """The same step in one call of the core, which keeps the parameters from one to the next."""

    def __init__(self, model: Trainable, data: Sequences, recipe: Recipe) -> None:
        self._model, self._data, self._recipe = model, data, recipe
        self._trainer = recipe.borrow_trainer(model)
        self._step: Callable[[Sequences], tuple[float, Doubles]] = self._trainer.step

    def add_momentum(self, tol: float) -> None:
        """Leap only for more than `tol`, so that it is a plain step which ends the fit."""
        self._step = self._trainer.momentum(tol)

    def take(self) -> tuple[float, Statistics]:
        log_prob, weights = self._step(self._data)
        self._model._adopt(self._trainer, self._recipe.learned)
        return log_prob, {"emitter_weights": weights}

    def close(self) -> None:
        self._recipe.give_back(self._trainer)
