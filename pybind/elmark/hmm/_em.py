"""The EM loop, and the snapshots that let a fit be undone."""

from collections.abc import Iterator

import numpy as np

from elmark._sequences import Sequences
from elmark.hmm._monitor import ConvergenceMonitor
from elmark.hmm._step import Trainable
from elmark.hmm._transitions import Statistics

# In nats: far above rounding error, so that a change of units cannot reorder equal fits.
MERIT_MARGIN = 1e-2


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
    """The attributes of a model and its monitor."""

    def __init__(self, model: Trainable, monitor: ConvergenceMonitor) -> None:
        self._live = model.__dict__, monitor.__dict__
        self._kept = self._live[0].copy(), self._live[1] | {"history": monitor.history.copy()}
        # The built-in families replace their arrays; a user's hooks may change them in place.
        if not type(model).__module__.startswith("elmark.hmm."):
            for name, value in self._kept[0].items():
                if type(value) is np.ndarray and name[-1] == "_":
                    self._kept[0][name] = value.copy()

    def restore(self) -> None:
        """Put the attributes back. The snapshot is used up."""
        for attributes, state in zip(self._live, self._kept, strict=True):
            attributes.update(state)
            for name in attributes.keys() - state.keys():
                del attributes[name]
