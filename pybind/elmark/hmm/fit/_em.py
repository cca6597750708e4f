"""EM with momentum, for a batch of models.

A step first repeats the move of the one before (Nesterov's extrapolation), so that along a ridge
the moves add up and about the square root of the usual number of steps is needed. Where that gains
too little it is undone, and two plain steps follow (the restart of O'Donoghue and Candès, 2015).

A run that still crawls, or whose M-step has no closed form, is finished by quasi-Newton ascent.
"""

import math
from collections.abc import Iterator

import numpy as np

from elmark._core.counts import Counts
from elmark.distributions._part import Parameters, take
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.fit._quasi_newton import ascend
from elmark.hmm.fit._steps import Steps

_PLAIN_STEPS = 2
_CRAWL = 80  # steps, after which the finish pays even if the M-step is exact


class EM:
    """A run of EM. Its steps after the first `n_plain` have momentum if that gains `least_gain`.

    Attributes
    ----------
    batch : the parameters after each model's latest step
    log_prob, gain : the score that each began that step from, and its rise over the one before
    counts : those of the latest E-step that any model took a step from
    """

    counts: Counts

    def __init__(
        self, steps: Steps, batch: Parameters, least_gain: float, n_plain: float = 0
    ) -> None:
        self.steps, self.batch, self._before = steps, batch, batch
        self._least_gain = max(least_gain, 0)
        # With a prior the score is not what EM raises, and cannot confirm a move.
        has_prior = any(part.has_prior for part, _ in steps.model.learners)
        n_models = len(batch["startprob"])
        self.log_prob, self.gain = [-math.inf] * n_models, [math.inf] * n_models
        wait = math.inf if has_prior or steps.best_path_only else n_plain + _PLAIN_STEPS
        self._wait = [wait] * n_models
        self._finish_from = wait if least_gain > 0 else math.inf

    def step(self) -> bool:
        """Take a step, and tell whether any model has kept it."""
        moves, point = [wait <= 0 for wait in self._wait], self.batch
        try:
            if any(moves):
                point = self.steps.model.extrapolate(
                    self._before, point, np.array(moves), self.counts
                )
            counts = self.steps.expect(point)
        except ValueError:
            if not any(moves):
                raise
            self._wait = [_PLAIN_STEPS] * len(moves)
            return False
        undone = []
        for k, log_prob in enumerate(counts.log_prob.tolist()):
            gain = log_prob - self.log_prob[k]
            if moves[k] and not gain > self._least_gain:
                undone.append(k)
                self._wait[k] = _PLAIN_STEPS
            else:
                self.log_prob[k], self.gain[k] = log_prob, gain
                self._wait[k] -= 1
        if len(undone) == len(moves):
            return False
        updated = self.steps.maximise(point, counts)
        for name in self.steps.model.learned if undone else ():
            updated[name][undone] = self.batch[name][undone]
        self._before, self.batch, self.counts = self.batch, updated, counts
        return True

    def keep(self, models: list[int]) -> None:
        """Go on with some of the models alone."""
        self.batch, self._before = take(self.batch, models), take(self._before, models)
        self.counts = Counts._make(None if sums is None else sums[models] for sums in self.counts)
        each = self.log_prob, self.gain, self._wait
        self.log_prob, self.gain, self._wait = ([own[k] for k in models] for own in each)

    def run(self, monitor: ConvergenceMonitor) -> Iterator[None]:
        """Improve one model until `monitor` stops it, and yield after each step."""
        while monitor.iter < monitor.n_iter:
            if self.step():
                monitor.report(self.log_prob[0])
                yield
                if self._is_time_to_finish(monitor) and self._finish(monitor.n_iter - monitor.iter):
                    monitor.report(self.log_prob[0])
                    yield
                elif monitor.converged:
                    return

    def _is_time_to_finish(self, monitor: ConvergenceMonitor) -> bool:
        """Leave room for the steps that confirm it."""
        if not self._finish_from <= monitor.iter <= monitor.n_iter - 1 - _PLAIN_STEPS:
            return False
        if not self.steps.model.has_closed_form:
            return True
        return monitor.iter >= self._finish_from + _CRAWL and not monitor.converged

    def _finish(self, n_steps: int) -> bool:
        """Take one step from where the ascent ends, and tell whether it has gained and is kept.

        As the step ends with an M-step, a hook that constrains that has the last word.
        """
        self._finish_from, steps = math.inf, self.steps
        if not steps.model.emissions.constraints:  # the likelihoods are a hook's alone
            return False
        try:
            point = ascend(Steps(steps.model, steps.data), self.batch, self._least_gain, n_steps)
        except (NotImplementedError, ValueError):  # no gradient, or none at these parameters
            return False
        log_prob, undo = steps.score(self.batch), steps.checkpoint()
        counts = steps.expect(point)
        updated = steps.maximise(point, counts)
        if not steps.score(updated) > log_prob:
            undo()
            return False
        self._before = self.batch = updated
        self.counts, self.log_prob, self._wait = counts, [log_prob], [_PLAIN_STEPS]
        return True
