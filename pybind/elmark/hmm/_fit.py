"""One call of `fit`: its restarts, its progress bar, and what it leaves behind if it is stopped."""

from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Self

import numpy as np
from tqdm import tqdm

from elmark._sequences import Sequences
from elmark.hmm import _settings
from elmark.hmm._em import MERIT_MARGIN, Snapshot, iterate
from elmark.hmm._transitions import Statistics

if TYPE_CHECKING:
    from elmark.hmm._base import BaseHMM

# A state that is expected to emit fewer frames than this is reported as unused.
_LEAST_OCCUPANCY = 1e-3


class Fit:
    """A context in which an error undoes every change, and an interrupt keeps the best so far."""

    def __init__(self, model: "BaseHMM") -> None:
        self._model, self._monitor = model, model.monitor_
        self._seed = model.random_state
        self._before = self._kept = self._snapshot()
        self._best: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            (self._before if isinstance(error, Exception) else self._kept).restore()
        self._model.random_state = self._seed

    def run(self, data: Sequences) -> None:
        """Fit `n_init` times, and leave the model with the best."""
        model, monitor = self._model, self._monitor
        monitor.n_iter = model.n_iter
        monitor.tol = model._tol_per_frame() * len(data) if model.tol is None else model.tol
        with np.errstate(under="ignore"):
            if model.n_init == 1:
                self._run_once(data)
            else:
                self._run_restarts(data)

    def _run_restarts(self, data: Sequences) -> None:
        model, rng = self._model, _settings.generator(self._seed)
        for restart in range(model.n_init):
            origin = self._snapshot()
            # The first is the fit that n_init=1 gives, so that more restarts are never worse.
            model.random_state = int(rng.integers(2**31)) if restart else self._seed
            stats = self._run_once(data)
            engine, evidence = model._bind(model._emissions(), data)
            score = engine.score(evidence)
            merit = score - (model._unearned_log_prob(stats) if stats else 0)
            if self._best is None or min(np.subtract((score, merit), self._best)) > MERIT_MARGIN:
                self._best, self._kept = (score, merit), self._snapshot()
            origin.restore()
        self._kept.restore()

    def _run_once(self, data: Sequences) -> Statistics | None:
        model = self._model
        transitions = model._transitions()
        transitions.survey(model, data)
        model._start(data)
        transitions.complete(model)
        if model._overrides("_check") or not model.n_iter:
            model._check()
        free = model._n_allowed()
        self._monitor._reset()
        stats = None
        steps = iterate(model, data, self._monitor)
        for stats in self._with_progress(steps) if model.verbose else steps:  # noqa: B007
            if self._best is None and self._monitor.iter < model.n_iter:
                self._kept = self._snapshot()
        model._note_supports(free)
        occupancy = None if stats is None else model._occupancy(stats)
        is_unused = np.empty(0) if occupancy is None else occupancy < _LEAST_OCCUPANCY
        model.unused_states_ = is_unused.nonzero()[0]
        return stats

    def _with_progress(self, steps: Iterator[Statistics]) -> Iterator[Statistics]:
        with tqdm(total=self._model.n_iter, desc=type(self._model).__name__) as bar:
            for stats in steps:
                bar.set_postfix_str(f"log_prob={self._monitor.history[-1]:.4f}", refresh=False)
                bar.update()
                yield stats
            bar.total = bar.n

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._model, self._monitor)
