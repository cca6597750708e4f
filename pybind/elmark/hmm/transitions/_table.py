"""A transition matrix for each input symbol."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.sequences import Sequences
from elmark._data.frames import Frames
from elmark._data.inputs import governing, require_valid, require_width
from elmark._data.rows import Rows
from elmark.distributions._part import MAX_TABLE_SIZE, InputColumns, Parameters
from elmark.hmm.transitions._fixed import Transitions


@dataclass(frozen=True, kw_only=True)
class InputTransitions(Transitions):
    """Transitions that depend on some columns of the inputs."""

    columns: InputColumns = field(default_factory=InputColumns)

    @property
    def takes_inputs(self) -> bool:
        return True

    def core_inputs(self, inputs: Rows) -> Rows:
        return self.columns.of(inputs)

    def _governing(self, data: Sequences) -> Any:
        """Yield, in blocks, its own columns of the rows that govern a step."""
        return map(self.columns.of, governing(data))


@dataclass(frozen=True, kw_only=True)
class Tables(InputTransitions):
    """The parameter "transmat" is (n_symbols, N, N)."""

    n_symbols: int = 1
    """In the training data."""

    def matrices(self, parameters: Parameters, inputs: Frames, name: str) -> Doubles:
        tables = parameters["transmat"]
        require_width(inputs, 1, name)
        rule = f"input symbols are whole numbers from 0 to {len(tables) - 1}"
        require_valid(inputs, np.isin(inputs, np.arange(len(tables))), name, rule)
        return tables[inputs[:, 0].astype(np.int64)]

    def for_data(self, data: Sequences, dtype: np.dtype[Any]) -> Self:
        tops = (rows.max(initial=0, where=np.isfinite(rows)) for rows in self._governing(data))
        return replace(self, n_symbols=int(max(tops, default=0)) + 1)

    def from_matrix(self, matrix: Doubles) -> Parameters:
        if self.n_symbols * (matrix.shape[-1] + 1) ** 2 > MAX_TABLE_SIZE // 4:
            raise ValueError(
                f"input symbols up to {self.n_symbols - 1} need too many tables; number them from "
                "0, as np.unique(inputs, return_inverse=True) does, or use transitions='logistic'"
            )
        return {"transmat": matrix[..., None, :, :].repeat(self.n_symbols, axis=-3)}
