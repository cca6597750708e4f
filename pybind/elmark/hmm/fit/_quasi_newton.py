"""Quasi-Newton ascent on the exact gradient: the method QN2 of Jamshidian and Jennrich (1997).

A step of EM is about the gradient times the inverse of the complete data's information. BFGS
learns only what the inverse of the observed information has beyond that, so it needs no scaling,
and leaves alone what the M-step holds at a bound.
"""

from typing import NamedTuple

import numpy as np

from elmark._core.arrays import Doubles
from elmark.distributions._part import Parameters, take
from elmark.hmm.fit._coordinates import Coordinates
from elmark.hmm.fit._steps import Steps

_MOST_UPDATES = 40  # that are kept before a restart, which bounds the memory
_LARGEST_CORRECTION = 5.0  # of a coordinate
_FIRST_SHARE = 0.01  # of the least gain; it doubles with each update, as promises grow true
_MOST_TRIALS, _FACTOR, _WOLFE = 8, 4.0, 0.9


class _Visit(NamedTuple):
    point: Doubles
    batch: Parameters
    log_prob: float
    gradient: Doubles
    em_step: Doubles


class _Correction:
    """The matrix that BFGS learns, as a sum of terms ``a b' + b a'``."""

    def __init__(self, size: int) -> None:
        self._a = self._b = np.empty((0, size))

    def __len__(self) -> int:
        return len(self._a)

    def times(self, vector: Doubles) -> Doubles:
        return np.asarray((self._b @ vector) @ self._a + (self._a @ vector) @ self._b)

    def update(self, old: _Visit, new: _Visit) -> None:
        step, fall = new.point - old.point, old.gradient - new.gradient
        if (curvature := step @ fall) > 0:
            expected = old.em_step - new.em_step + self.times(fall)
            other = ((1 + fall @ expected / curvature) / 2 * step - expected) / curvature
            self._a, self._b = np.vstack([self._a, step]), np.vstack([self._b, other])


class _Ascent:
    def __init__(self, steps: Steps, batch: Parameters) -> None:
        self._steps, self.coordinates = steps, Coordinates(steps.model, take(batch, 0))

    def visit(self, point: Doubles) -> _Visit:
        coordinates = self.coordinates
        batch = coordinates.batch(point[None])
        counts, by_values = self._steps.gradient(batch)
        gradient = coordinates.gradient(point[None], batch, by_values)[0]
        em_step = coordinates.points(self._steps.model.update(batch, counts))[0] - point
        return _Visit(point, batch, counts.log_prob[0], gradient, em_step)

    def line_search(self, here: _Visit, direction: Doubles) -> _Visit:
        """Cut a step until it gains, or stretch it for as long as the slope keeps up."""
        best, length = here, 1.0
        for _ in range(_MOST_TRIALS):
            try:
                trial = self.visit(here.point + length * direction)
            except ValueError:  # no model lies there
                trial = best
            if trial.log_prob > best.log_prob:
                best = trial
                if length < 1 or trial.gradient @ direction < _WOLFE * here.gradient @ direction:
                    break
                length *= _FACTOR
            elif best is here:
                length /= _FACTOR
            else:
                break
        return best


@np.errstate(all="ignore")
def ascend(steps: Steps, batch: Parameters, least_gain: float, n_steps: int) -> Parameters:
    """Improve a batch of one until a step promises less than `least_gain`, or for `n_steps`."""
    ascent = _Ascent(steps, batch)
    if not (size := ascent.coordinates.size):
        return batch
    here, correction = ascent.visit(np.zeros(size)), _Correction(size)
    for _ in range(n_steps):
        further = correction.times(here.gradient).clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)
        direction = here.em_step + further
        promise = direction @ here.gradient
        if 0 <= promise < least_gain * min(_FIRST_SHARE * 2 ** len(correction), 1):
            break
        found = ascent.line_search(here, direction) if promise > 0 else here
        if found is here and not len(correction):
            break
        if found is here or len(correction) == _MOST_UPDATES:
            correction = _Correction(size)
        correction.update(here, found)
        here = found
    return here.batch
