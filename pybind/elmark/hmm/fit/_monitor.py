"""The record of a fit's progress."""

import math
import sys
from collections import deque
from typing import Any

from elmark._io.schema import Saved, fields


class ConvergenceMonitor(Saved):
    """The log-likelihood at each iteration of a fit, and whether it has settled.

    For another stopping rule, override `converged` and assign an instance to ``model.monitor_``.
    Each fit copies `tol` and `n_iter` from the model. With `verbose`, each iteration writes a line
    to standard error, which suits a log file better than the model's progress bar.

    Attributes
    ----------
    history : deque of float
        The log-likelihood of the parameters that each iteration began with.
    iter : int
        The number of iterations done.
    """

    _FIELDS = fields("history", "iter")

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        progress = {name: attributes.pop(name) for name in cls._FIELDS if name in attributes}
        return super()._from_version_1(attributes) | {"fields": progress}

    def __init__(self, tol: float | None, n_iter: int, verbose: bool = False) -> None:
        self.tol = tol
        self.n_iter = n_iter
        self.verbose = verbose
        self.history: deque[float] = deque()
        self.iter = 0

    def __repr__(self) -> str:
        latest = f"{self.history[-1]:.6f}" if self.history else None
        return (
            f"<{type(self).__name__}: converged={self.converged}, "
            f"iter={self.iter} of {self.n_iter}, log_prob={latest}>"
        )

    def _reset(self) -> None:
        self.history = deque()
        self.iter = 0

    def report(self, log_prob: float) -> None:
        """Record one iteration."""
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else math.nan
            print(f"step {self.iter + 1}: log_prob {log_prob:.6f} ({gain:+.6f})", file=sys.stderr)
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        """Whether the log-likelihood last changed by less than `tol`.

        Running out of iterations is not convergence, and neither is a fall.
        """
        if len(self.history) < 2 or self.tol is None:
            return False
        return abs(self.history[-1] - self.history[-2]) < self.tol
