"""The kinds of transitions: fixed, and one table for each input symbol.

A kind holds no state. It knows which attributes of a model are its parameters, how the core takes
them, and how they start and improve.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from elmark._core.arrays import Doubles, doubles
from elmark._core.engine import Counts, Emissions, Engine
from elmark._core.sequences import Sequences
from elmark._data import inputs as _inputs
from elmark._data.frames import Frames
from elmark._data.rows import derived
from elmark.hmm._block_engine import suited
from elmark.hmm._distributions import MAX_TABLE_SIZE

if TYPE_CHECKING:
    from elmark.hmm._model import Model

Statistics: TypeAlias = dict[str, Any]
Accelerator: TypeAlias = Callable[[Statistics], None]


class Fixed:
    """One matrix governs every step."""

    takes_inputs = False
    has_closed_form = True
    """Whether the core runs the M-step. If not, `update` does."""

    def argument(self, model: "Model") -> Any:
        """Return the transitions as `Engine` takes them."""
        transmat = model.transmat_
        return transmat if hasattr(transmat, "tocsr") else doubles(transmat, "transmat")

    def matrices(self, model: "Model", inputs: Frames, name: str) -> Doubles:
        """Return the transition matrix for each row of `inputs`."""
        raise ValueError(f"{name} has no effect on fixed transitions; they are transmat_")

    def survey(self, model: "Model", data: Sequences) -> None:
        """Check the training inputs, and note what a fit needs to know of them as a whole."""

    def complete(self, model: "Model") -> None:
        """Turn a single matrix in `transmat_` into transitions on which inputs have no effect."""

    def steps(self, counts: Counts) -> Any:
        """Return the expected numbers of steps, shaped like `transmat_`."""
        return counts.transitions

    def update(self, model: "Model", stats: Statistics) -> None:
        """Run the part of the M-step that the core leaves."""

    def accelerator(self, model: "Model", data: Sequences) -> Accelerator | None:
        """Return what improves on each M-step of one run of EM, if `update` is not exact."""
        return None

    def n_free(self, model: "Model", support: int) -> int:
        """Return the number of free parameters, if `support` entries of `transmat_` may be > 0."""
        return support - model.n_components


class Tables(Fixed):
    """Each input symbol has a matrix of its own: `transmat_` is (n_inputs, N, N)."""

    takes_inputs = True

    def argument(self, model: "Model") -> Doubles:
        tables, n = dense_transmat(model), model.n_components
        if tables.shape[1:] != (n, n):
            raise ValueError(
                f"transmat_ must have shape (n_inputs, {n}, {n}) for transitions='table', "
                f"not {tables.shape}"
            )
        return tables

    def matrices(self, model: "Model", inputs: Frames, name: str) -> Doubles:
        tables = self.argument(model)
        _inputs.require_width(inputs, 1, name)
        rule = f"input symbols are whole numbers from 0 to {len(tables) - 1}"
        _inputs.require_valid(inputs, np.isin(inputs, np.arange(len(tables))), name, rule)
        return tables[inputs[:, 0].astype(np.int64)]

    def survey(self, model: "Model", data: Sequences) -> None:
        tops = (rows.max(initial=0, where=np.isfinite(rows)) for rows in _inputs.governing(data))
        count = model._n_input_symbols = int(max(tops, default=0)) + 1
        if count * (model.n_components + 1) ** 2 > MAX_TABLE_SIZE // 4:
            raise ValueError(
                f"input symbols up to {count - 1} need too many tables; number them from 0, as "
                "np.unique(inputs, return_inverse=True) does, or use transitions='logistic'"
            )
        if not model._is_due("t", "transmat_") and np.ndim(model.transmat_) == 3:
            count = len(model.transmat_)
        check_inputs(np.ones((count, 1, 1)), data)

    def complete(self, model: "Model") -> None:
        if (transmat := dense_transmat(model)).ndim == 2:
            model.transmat_ = np.tile(transmat, (model._n_input_symbols, 1, 1))

    def n_free(self, model: "Model", support: int) -> int:
        return support - model.n_components * len(model.transmat_)


def dense_transmat(model: "Model") -> Doubles:
    """Return `transmat_` for transitions that take inputs, which the core needs dense."""
    if hasattr(model.transmat_, "tocsr"):
        raise ValueError(f"transitions={model.transitions!r} needs a dense transmat_")
    return doubles(model.transmat_, "transmat_")


def check_inputs(transitions: Any, data: Sequences) -> None:
    """Have the core read every input for a one-state chain, so that an error says where in all."""
    nothing = derived(_no_evidence, [data.inputs], (1,), np.float32)
    steps = type(data)(nothing, data.lengths, None, data.inputs)
    suited(Engine([1], transitions, Emissions()), steps).score(steps)


def _no_evidence(inputs: Frames) -> Frames:
    return np.broadcast_to(np.zeros((1, 2), np.float32), (len(inputs), 2))[:, :1]
