"""One call of `fit`: its restarts, its progress bar, and what it leaves behind if it is stopped."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

from elmark._core.counts import Counts
from elmark._core.sequences import Sequences
from elmark.distributions._part import Parameters, as_batch, take
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.fit._em import EM
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._duration_limit import is_limited, warn_if_limit_binds
from elmark.hmm.init._halving import TIE
from elmark.hmm.init._numbering import reordered
from elmark.hmm.summaries._order import low_to_high

log = logging.getLogger("elmark.hmm")

# A state that is expected to emit fewer frames than this is reported as unused.
_LEAST_OCCUPANCY = 1e-3
# From parameters that are given, this many steps are those of the textbook; with a `tol`, all are.
_PLAIN_STEPS = 20


class Beginning(NamedTuple):
    """Where one run of EM begins."""

    steps: Steps
    parameters: Parameters
    is_given: bool
    """Whether the user has set what tells the states apart."""
    sorts_states: bool = False
    """Whether the fit ends by numbering its states from low values to high."""


class Trainee(Protocol):
    """What training needs of an estimator."""

    n_iter: int
    n_init: int
    tol: float | None
    verbose: bool
    random_state: _settings.Seed
    unused_states_: Any

    @property
    def monitor_(self) -> ConvergenceMonitor: ...
    def _begin(self, model: Model, data: Sequences, restart: int) -> Beginning: ...
    def _finish(self, model: Model, first: Parameters, last: Parameters) -> None: ...


class Snapshot:
    """The attributes of an estimator and of its monitor."""

    def __init__(self, estimator: Any) -> None:
        self._owners = estimator, estimator.monitor_
        self._length = len(estimator.monitor_.history)
        # A user's hooks may change learned arrays in place.
        self._kept = [
            {k: v.copy() if type(v) is np.ndarray and k[-1] == "_" else v for k, v in held.items()}
            for held in map(vars, self._owners)
        ]

    def restore(self) -> None:
        """Put the attributes back. The snapshot is used up."""
        for owner, kept in zip(self._owners, self._kept, strict=True):
            vars(owner).update(kept)
            for name in vars(owner).keys() - kept.keys():
                delattr(owner, name)
        while len(self._owners[1].history) > self._length:
            self._owners[1].history.pop()


class Training:
    """A run in which an error undoes every change, and an interrupt keeps the best so far."""

    def __init__(self, estimator: Trainee) -> None:
        self._estimator = estimator
        self._best: tuple[float, float] | None = None
        self._advice: str | None = None

    @np.errstate(under="ignore")
    def run(self, read: Callable[[], tuple[Model, Sequences]]) -> None:
        """Fit `n_init` times to the data that `read` gives, and keep the best."""
        estimator, seed = self._estimator, self._estimator.random_state
        before = self._kept = Snapshot(estimator)
        try:
            model, data = read()
            if estimator.n_init == 1:
                self._run_once(model, data, 0)
            else:
                self._run_restarts(model, data)
        except BaseException as error:
            (before if isinstance(error, Exception) else self._kept).restore()
            raise
        finally:
            estimator.random_state = seed
        if self._advice:
            log.warning("%s", self._advice)

    def _run_restarts(self, model: Model, data: Sequences) -> None:
        estimator, rng = self._estimator, _settings.generator(self._estimator.random_state)
        for restart in range(estimator.n_init):
            origin = Snapshot(estimator)
            if restart:  # the first is the fit of n_init=1, so that more are never worse
                estimator.random_state = int(rng.integers(2**31))
            em = self._run_once(model, data, restart)
            score = penalised = em.steps.score(em.batch)
            if estimator.n_iter:
                penalised -= float(
                    np.sum(em.steps.model.emissions.spurious_gain(em.batch, em.counts))
                )
            if self._best is None or min(np.subtract((score, penalised), self._best)) > TIE:
                self._best, self._kept = (score, penalised), Snapshot(estimator)
            origin.restore()
        self._kept.restore()

    def _run_once(self, model: Model, data: Sequences, restart: int) -> EM:
        estimator, monitor = self._estimator, self._estimator.monitor_
        steps, first, is_given, sorts_states = estimator._begin(model, data, restart)
        monitor._reset()
        monitor.n_iter, tol = estimator.n_iter, estimator.tol
        monitor.tol = steps.model.tolerance(first, len(data)) if tol is None else tol
        n_plain = (_PLAIN_STEPS if tol is None else math.inf) if is_given else 0
        em = EM(steps, as_batch(first), monitor.tol, n_plain)
        try:
            for _ in self._with_progress(em.run(monitor)) if estimator.verbose else em.run(monitor):
                em.batch = steps.current(em.batch)
        except KeyboardInterrupt:
            if self._best is None and monitor.iter:
                estimator._finish(steps.model, first, take(em.batch, 0))
                self._kept = Snapshot(estimator)
            raise
        last = take(em.batch, 0)
        shares = _occupancy(steps.model, em.counts) if monitor.iter else np.empty(0)
        if sorts_states and monitor.iter:
            order = low_to_high(steps.model, last, data)
            last, shares = reordered(steps.model, last, order), shares[order]
        estimator._finish(steps.model, first, last)
        estimator.unused_states_ = np.flatnonzero(shares < _LEAST_OCCUPANCY)
        self._advice = model.emissions.advice(last)
        if is_limited(model.transitions):
            warn_if_limit_binds(steps.prepared(em.batch), data)
        return em

    def _with_progress(self, steps: Iterator[None]) -> Iterator[None]:
        monitor = self._estimator.monitor_
        with tqdm(total=monitor.n_iter, desc=type(self._estimator).__name__) as bar:
            for _ in steps:
                bar.set_postfix_str(f"log_prob={monitor.history[-1]:.4f}", refresh=False)
                bar.update()
                yield
            bar.total = bar.n


def _occupancy(model: Model, counts: Counts) -> Any:
    """Return the expected number of frames in each state, if the E-step has counted them."""
    if counts.weights is not None:
        return counts.weights.reshape(model.n_states, -1).sum(axis=1)
    if counts.transitions is None:
        return np.empty(0)
    arrivals = model.transitions.as_matrix(model.transitions.steps(counts)[0]).sum(axis=-2)
    return counts.start[0] + np.reshape(arrivals, (-1, model.n_states)).sum(axis=0)
