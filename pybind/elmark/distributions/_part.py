"""What the start, the transitions and the emissions of a model have in common.

A part is an immutable value that holds structure and priors. Its parameters are arrays in a
dictionary, which all parts share and none changes. While a model is fitted they come as a *batch*:
each has a further first axis, so that many candidates take a step together.
"""

from collections.abc import Mapping, Sequence, Set
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles
from elmark._core.counts import Counts
from elmark._core.fitting import Constraint, extrapolate
from elmark._data.rows import Rows
from elmark.distributions._links import Free, Link, Reported

Parameters: TypeAlias = dict[str, Doubles]
Mask: TypeAlias = NDArray[np.bool_]

MAX_TABLE_SIZE = 2**28

_LINKS = {
    Constraint.REAL: Link.IDENTITY,
    Constraint.POSITIVE: Link.LOG,
    Constraint.SIMPLEX: Link.SIMPLEX,
    Constraint.PROBABILITY: Link.LOGIT,
}


class Part:
    """Some parameters of a model, and how EM improves them."""

    constraints: ClassVar[Mapping[str, Constraint]] = {}
    """The names of its parameters, with the values that each may take."""

    @property
    def has_prior(self) -> bool:
        """Whether EM raises something other than the likelihood."""
        return False

    @property
    def has_closed_form(self) -> bool:
        """Whether `update` maximises what the M-step should."""
        return True

    def update(self, batch: Parameters, counts: Counts, learned: Set[str]) -> Parameters:
        """Return the M-step's estimates of `learned`, which are some of its own parameters."""
        raise NotImplementedError

    def extrapolate(
        self, before: Parameters, now: Parameters, moves: Mask, learned: Set[str], counts: Counts
    ) -> Parameters:
        """Repeat a step for each model that `moves`. `counts` are those that led to `now`."""
        return {
            name: extrapolate(self.constraints[name], before[name], now[name], moves)
            for name in learned
        }

    def n_free(self, parameters: Parameters, supports: Mapping[str, int]) -> dict[str, int]:
        """Count the free values in each parameter. `supports` count those that may be nonzero."""
        return {
            name: supports[name] - parameters[name][..., 0].size
            if constraint is Constraint.SIMPLEX
            else parameters[name].size
            for name, constraint in self.constraints.items()
        }

    def freedom(self, parameters: Parameters) -> dict[str, Free]:
        """Say how each parameter of one model may change."""
        return {name: Free(_LINKS[constraint]) for name, constraint in self.constraints.items()}

    def gradient(self, batch: Parameters, counts: Counts) -> Parameters:
        """Return that of the log-likelihood, by each value in its link, as if none were tied.

        It is that of the M-step's objective at the batch that gave `counts` (Fisher's identity).
        """
        raise NotImplementedError(f"{type(self).__name__} has no gradient")

    def reported(self, batch: Parameters) -> list[Reported]:
        """Return the rows of a summary: any smooth functions of the parameters."""
        freedom = self.freedom(take(batch, 0))
        return [Reported(name, batch[name], free.link) for name, free in freedom.items()]


class InputColumns(NamedTuple):
    """The columns of the inputs that a part depends on."""

    indices: Any = None
    """None for all."""
    setting: str = ""
    """What error messages call them."""

    def of(self, inputs: Rows) -> Rows:
        """Return those columns."""
        if self.indices is None:
            return inputs
        indices, width = np.atleast_1d(self.indices), inputs.shape[1]
        if indices.dtype.kind not in "iu" or not -width <= indices.min() <= indices.max() < width:
            raise ValueError(
                f"{self.setting} must be indices into {width} columns of inputs, "
                f"not {self.indices!r}"
            )
        return inputs[:, indices]


def as_batch(parameters: Parameters, count: int = 1) -> Parameters:
    """Return a batch of `count` equal models."""
    if count == 1:
        return {name: values[None] for name, values in parameters.items()}
    return {name: values[None].repeat(count, 0) for name, values in parameters.items()}


def take(batch: Parameters, index: Any) -> Parameters:
    """Return one model of a batch, or for an array of indices a smaller batch."""
    return {name: values[index] for name, values in batch.items()}


def join(batches: Sequence[Parameters]) -> Parameters:
    """Return the models of several batches as one."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
