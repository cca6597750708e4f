"""One call of `fit`: its restarts, its progress bar, and what it leaves behind if it is stopped."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from tqdm import tqdm

from elmark._core.sequences import Sequences
from elmark.hmm import _settings
from elmark.hmm._em import MERIT_MARGIN, iterate
from elmark.hmm._recipe import recipe_for
from elmark.hmm._transitions import Statistics

if TYPE_CHECKING:
    from elmark.hmm._base import BaseHMM

Snapshot: TypeAlias = tuple[dict[str, Any], dict[str, Any], int]
"""The attributes of the model and of its monitor, and the length of the history."""

# A state that is expected to emit fewer frames than this is reported as unused.
_LEAST_OCCUPANCY = 1e-3
# From parameters that are given, this many steps are those of the textbook; with a `tol`, all are.
_PLAIN_STEPS = 20


class Fit:
    """A run in which an error undoes every change, and an interrupt keeps the best so far."""

    _best: tuple[float, float] | None = None

    def __init__(self, model: "BaseHMM") -> None:
        self._recipe = recipe_for(model)
        self._model, self._monitor = model, model.monitor_
        self._seed = model.random_state

    def run(self, X: Any, lengths: object, states: object, inputs: object) -> None:
        """Fit `n_init` times, and leave the model with the best."""
        model, monitor = self._model, self._monitor
        before = self._kept = self._snapshot()
        try:
            data = model._read_for_fit(X, lengths, states, inputs)
            if not len(data):
                raise ValueError("X has no frames to fit")
            monitor.n_iter = model.n_iter
            if model.n_init == 1:
                self._run_once(data)
            else:
                self._run_restarts(data)
        except BaseException as error:
            self._restore(before if isinstance(error, Exception) else self._kept)
            raise
        finally:
            model.random_state = self._seed

    @np.errstate(under="ignore")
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
            self._restore(origin)
        self._restore(self._kept)

    def _run_once(self, data: Sequences) -> Statistics | None:
        model, recipe = self._model, self._recipe
        recipe.transitions.survey(model, data)
        n_plain = _PLAIN_STEPS if model.tol is None else math.inf
        if recipe.given is not None and model.__dict__.keys() >= recipe.given:
            model._survey(data.frames)
        else:
            n_plain = 0 if model._starts_afresh() else n_plain
            model._start(data)
            if not recipe.is_plain:
                recipe = recipe_for(model)  # the user's `_init` may have changed a setting
        recipe.transitions.complete(model)
        if not model.n_iter or (not recipe.is_plain and model._overrides("_check")):
            model._check()
        start = model.__dict__.copy()
        self._monitor._reset()
        self._monitor.tol = model._default_tol(len(data)) if model.tol is None else model.tol
        stats = None
        steps = iterate(model, data, self._monitor, recipe, n_plain)
        for stats in self._with_progress(steps) if model.verbose else steps:  # noqa: B007
            if self._best is None and self._monitor.iter < model.n_iter:
                self._kept = self._snapshot()
        model._note_supports(start)
        occupancy = None if stats is None else model._occupancy(stats)
        shares = () if occupancy is None else occupancy.tolist()
        unused = [state for state, share in enumerate(shares) if share < _LEAST_OCCUPANCY]
        model.unused_states_ = np.array(unused, np.intp)
        return stats

    def _with_progress(self, steps: Iterator[Statistics]) -> Iterator[Statistics]:
        with tqdm(total=self._model.n_iter, desc=type(self._model).__name__) as bar:
            for stats in steps:
                bar.set_postfix_str(f"log_prob={self._monitor.history[-1]:.4f}", refresh=False)
                bar.update()
                yield stats
            bar.total = bar.n

    def _snapshot(self) -> Snapshot:
        attributes = self._model.__dict__.copy()
        # The built-in families replace their arrays; a user's hooks may change them in place.
        if not self._recipe.is_plain:
            for name, value in attributes.items():
                if type(value) is np.ndarray and name[-1] == "_":
                    attributes[name] = value.copy()
        return attributes, self._monitor.__dict__.copy(), len(self._monitor.history)

    def _restore(self, snapshot: Snapshot) -> None:
        """Put the attributes back. The snapshot is used up."""
        *kept, length = snapshot
        live: list[Any] = [vars(self._model), vars(self._monitor)]
        for attributes, state in zip(live, kept, strict=True):
            attributes.update(state)
            for name in attributes.keys() - state.keys():
                del attributes[name]
        while len(self._monitor.history) > length:
            self._monitor.history.pop()
