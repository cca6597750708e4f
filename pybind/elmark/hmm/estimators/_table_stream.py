"""Filtering and decoding of a table's rows as they arrive."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles
from elmark._core.errors import rows_numbered
from elmark._core.sequences import Sequences
from elmark._core.tables import is_instance
from elmark._data.coding import coded
from elmark.distributions._product import Product
from elmark.hmm.estimators._layout import Layout
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.inference._stream import Stream, StreamUpdate


class TableStream(Stream):
    """A `Stream` of the rows of a table, which keeps the last few for their lags."""

    def __init__(
        self,
        prepared: Prepared,
        layout: Layout,
        open_table: Callable[..., Any],
        labels: NDArray[Any] | None,
        lag: int,
        first_input: int,
    ) -> None:
        super().__init__(prepared, lambda data, inputs: data, labels, lag)
        self._layout, self._open, self._first_input = layout, open_table, first_input
        self._tail: Sequence[Doubles] = ()

    def push(self, X: Any, *, inputs: Any = None) -> StreamUpdate:
        """Take a table, or one row as a dictionary or a series."""
        layout, product = self._layout, self._prepared.model.emissions
        assert isinstance(product, Product)
        if is_instance(X, "pandas", "Series") and layout.responses[0].column in X.index:
            X = X.to_dict()
        with self._open(X, None, inputs) as (table, _):
            if len(table.lengths) > 1:
                raise ValueError(f"a stream takes one sequence, but X has {len(table.lengths)}")
            rows = np.vstack([*self._tail, np.asarray(coded(table, layout.variables))])
            offsets, n_old = np.array([0, len(rows)]), len(self._tail)
            with rows_numbered(-n_old):
                # Old rows only serve as lags: they have too few before them to count.
                frames = layout.frames(product, rows, offsets)[n_old:]
                covariates = layout.inputs(rows, offsets, n_old or self._first_input)
            update = super().push(
                Sequences(frames, inputs=None if covariates is None else covariates[n_old:])
            )
        self._tail = list(rows[-max(layout.n_lags, 1) :].copy())
        return update

    def finish(self) -> NDArray[Any]:
        self._tail = ()
        return super().finish()
