"""The EM loop, and the snapshots that let a fit be undone."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from elmark._sequences import Sequences
from elmark.hmm._monitor import ConvergenceMonitor
from elmark.hmm._step import Trainable
from elmark.hmm._transitions import Statistics

# In nats: far above rounding error, so that a change of units cannot reorder equal fits.
MERIT_MARGIN = 1e-2


def default_tol(n_frames: int) -> float:
    """Return the gain at which EM stops, in proportion to the data as the log-likelihood is."""
    return 1e-7 * n_frames


def iterate(model: Trainable, data: Sequences, monitor: ConvergenceMonitor) -> Iterator[Statistics]:
    """Improve `model` until `monitor` stops it, yielding the statistics after each whole step."""
    accelerate = model._transitions().accelerator(model, data)
    while monitor.iter < monitor.n_iter:
        log_prob, stats = model._expect(data)
        model._do_mstep(stats)
        if accelerate is not None:
            accelerate(stats)
        monitor.report(log_prob)
        yield stats
        if monitor.converged:
            return


class Snapshot:
    """The attributes of some objects, safe from hooks that update arrays in place."""

    def __init__(self, *objects: object) -> None:
        self._states = [(vars(item), dict(vars(item))) for item in objects]
        for _, state in self._states:
            state.update(_copies(state))

    def restore(self) -> None:
        """Put the attributes back. The snapshot is used up."""
        for attributes, state in self._states:
            attributes.update(state)
            for name in attributes.keys() - state.keys():
                del attributes[name]


def _copies(state: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.copy()
        for name, value in state.items()
        if type(value) is deque or (type(value) is np.ndarray and name[-1] == "_")
    }
