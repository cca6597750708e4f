"""Rows of a table that are yet to come: forecasts, simulation and streams, which carry lags on."""

import copy
from collections.abc import Hashable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles, IntArray
from elmark._core.errors import rows_numbered
from elmark._data.coding import coded
from elmark._data.labels import index_of, named
from elmark._data.long_table import LongTable, cell_error, listed, new_frame
from elmark._data.rows import Rows, taken
from elmark.distributions._product import Product
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._layout import Layout
from elmark.hmm.estimators._on_tables import OnTables
from elmark.hmm.estimators._responses import columns_behind
from elmark.hmm.estimators._table_stream import TableStream
from elmark.hmm.inference._autoregression import forecast_factors, simulated
from elmark.hmm.inference._forecast import Forecast, last_beliefs, outlook_of
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.inference._stream import Stream
from elmark.hmm.transitions._semi_markov import refuse_durations


class Continuing(OnTables):
    """The methods that go beyond the rows that are given."""

    _library: str | None = "dict"
    """That of the training table."""

    def stream(self, lag: int = 0) -> Stream:
        """Return a `Stream` of one group's rows, which decides each state `lag` rows later."""
        model, lag = copy.deepcopy(self), _settings.at_least(lag, "lag", 0)
        refuse_durations(model._chain_alone()[0], "stream", "filter and decode")
        layout = model._layout()
        opened = partial(model._opened, layout=layout, needs_groups=False)
        return TableStream(
            model._prepared(), layout, opened, self.state_labels_, lag, self._first_input
        )

    def forecast(
        self,
        X: Any,
        lengths: Any = None,
        *,
        n_steps: int = 1,
        inputs: Any = None,
        future_inputs: Any = None,
    ) -> Forecast:
        """Return the distribution of the `n_steps` states and responses that follow each group.

        The last axis of the moments has the responses in order, and a categorical one's levels.
        A model with covariates needs `future_inputs`: a table with `n_steps` rows for each group.
        """
        n_steps, prepared = _settings.at_least(n_steps, "n_steps", 0), self._prepared()
        product: Any = prepared.model.emissions
        with self._opened(X, lengths, inputs) as opened:
            table, layout = opened
            rows = coded(table, layout.variables)
            data = self._sequences(prepared.model, opened, rows, None)
            tails = _last_rows(layout, rows, table.offsets, table.name)
            offsets, name = n_steps * np.arange(len(table.offsets)), "future_inputs"
            future = (
                None
                if future_inputs is None
                else self._table(future_inputs, None, name, needs_groups=False)
            )
            places = _places(table, future, n_steps)
            with _located(future):
                rows = _covariates_only(
                    layout, future, len(places if future is None else future), name
                )[places]
                with rows_numbered(places):
                    frames = _coming(layout, product, tails, rows, offsets, name)
                    covariates = layout.inputs(rows, offsets, 0, name)
            outlook = outlook_of(prepared, data, n_steps, covariates)
        result = forecast_factors(outlook, prepared, product, frames)
        return result if table.is_divided else Forecast(*(np.asarray(part)[0] for part in result))

    def sample(
        self,
        n_samples: int | None = None,
        random_state: _settings.Seed = None,
        currstate: Hashable | None = None,
        *,
        inputs: Any = None,
        after: Any = None,
    ) -> tuple[Any, Any]:
        """Return a simulated table and its states.

        With `inputs`, a table of covariates, the result is a copy of it with new responses, and
        each of its groups is a sequence. Otherwise it is one sequence of `n_samples` rows.
        `after` is a table of one group, which each sequence continues. Without it the first state
        is `currstate` or a draw, and lags begin at the level where that state would settle.
        """
        prepared, layout, rng = self._prepared(), self._layout(), self._generator(random_state)
        product: Any = prepared.model.emissions
        if inputs is None:
            count = _settings.at_least(1 if n_samples is None else n_samples, "n_samples", 0)
            table, offsets = None, np.array([0, count])
        else:
            table = self._table(inputs, None, "inputs", needs_groups=False)
            if n_samples not in (None, count := len(table)):
                raise ValueError(f"n_samples is {n_samples}, but inputs has {count} rows")
            offsets = table.offsets
        with _located(table):
            rows = _covariates_only(layout, table, count, "inputs")
            firsts, tails = self._beginnings(prepared, layout, currstate, after, rows, offsets, rng)
            frames = _coming(layout, product, tails, rows, offsets, "inputs")
            covariates = layout.inputs(rows, offsets, self._first_input * (after is None), "inputs")
        path = _core_path(prepared, firsts, covariates, offsets, rng, goes_on=after is not None)
        values = simulated(prepared, product, path, frames, offsets, rng, is_afresh=after is None)
        columns = {
            v.column: v.decoded(own) for v, own in zip(layout.responses, values, strict=True)
        }
        ties = prepared.model.chain(prepared.parameters).emitter_of_state
        states = named(path if ties is None else ties[path].astype(np.int64), self.state_labels_)
        table = self._blank(count, columns) if table is None else table
        if self.groups is not None and self.groups not in (*table.names, *columns):
            columns[self.groups] = np.zeros(count, np.int64)
        return table.with_columns(columns), table.series(states, "state")

    def _beginnings(
        self,
        prepared: Prepared,
        layout: Layout,
        currstate: Hashable | None,
        after: Any,
        rows: Doubles,
        offsets: IntArray,
        rng: np.random.Generator,
    ) -> tuple[IntArray, Doubles]:
        """Return the core's state that each sequence starts from or -1, and the rows before it."""
        count, first = len(offsets) - 1, -1
        if after is not None:
            refuse_durations(prepared.model.transitions, "sample(after=...)", "forecast")
            if currstate is not None:
                raise ValueError("after decides the first state; omit currstate")
            with self._opened(after, None, None, name="after", needs_groups=False) as opened:
                if len(opened.table.lengths) != 1 or not len(opened.table):
                    raise ValueError("after must hold the rows of one group")
                past = coded(opened.table, layout.variables)
                tails = _last_rows(layout, past, opened.table.offsets, "after")
                belief = last_beliefs(
                    prepared, self._sequences(prepared.model, opened, past, None)
                )[0]
            return rng.choice(len(belief), count, p=belief / belief.sum()), tails.repeat(count, 0)
        if currstate is not None:
            state = index_of(currstate, "currstate", self.state_labels_, self.n_components)
            start = np.eye(self.n_components)[state]
            first = int(
                prepared.model.transitions.to_core(start, prepared.parameters).startprob.argmax()
            )
        heads = np.nan_to_num(rows[offsets[:-1]]) if len(rows) else np.zeros((count, rows.shape[1]))
        return np.full(count, first), heads[:, None].repeat(layout.n_lags, 1)

    def _blank(self, count: int, columns: dict[Any, NDArray[Any]]) -> LongTable:
        """Return a table of the training table's kind. An array has 0 in its unused columns."""
        if self._array_width is None:
            return LongTable(new_frame(columns, self._library))
        return LongTable(np.zeros((count, self._array_width)))


def _located(table: LongTable | None) -> Any:
    return nullcontext() if table is None else table.errors_located()


def _places(table: LongTable, future: LongTable | None, n_steps: int) -> IntArray:
    """Return the rows of `future`, in its sequence order, that follow each sequence of `table`."""
    count = len(table.lengths)
    if future is not None and future.group_names is not None and table.group_names is not None:
        spans = dict(zip(future.group_names, pairwise(future.offsets.tolist()), strict=True))
        found = [range(*spans.get(group, (0, 0))) for group in table.group_names]
        if wrong := [
            g for g, rows in zip(table.group_names, found, strict=True) if len(rows) != n_steps
        ]:
            raise ValueError(
                f"future_inputs must have n_steps={n_steps} rows for the groups {listed(wrong)}"
            )
        return np.array(found, np.int64).ravel()
    if future is not None and len(future) not in (n_steps, count * n_steps):
        raise ValueError(
            f"future_inputs must have n_steps={n_steps} rows a sequence, not {len(future)} in all"
        )
    return np.arange(count * n_steps) % max(n_steps if future is None else len(future), 1)


def _core_path(
    prepared: Prepared,
    firsts: IntArray,
    covariates: Any,
    offsets: IntArray,
    rng: np.random.Generator,
    *,
    goes_on: bool,
) -> IntArray:
    """Run the chain for each sequence. If it `goes_on`, `firsts` are the states before it."""
    if not goes_on:
        return prepared.engine.sample_sequences(
            rng.random(offsets[-1]), offsets, firsts, covariates
        )
    # The state before a sequence takes a row of its own, whose covariates are not read.
    has_rows = np.diff(offsets) > 0
    heads, bounds = offsets[:-1][has_rows], offsets + np.r_[0, has_rows.cumsum()]
    rows = np.insert(np.arange(offsets[-1]), heads, heads)
    inputs = None if covariates is None else covariates[rows]
    path = prepared.engine.sample_sequences(rng.random(len(rows)), bounds, firsts, inputs)
    return np.delete(path, bounds[:-1][has_rows])


def _covariates_only(layout: Layout, table: LongTable | None, n_rows: int, name: str) -> Doubles:
    """Return a coded matrix with the covariates in `table`, and zeros for the responses."""
    responses = {variable.column for variable in layout.responses}
    given = [*(v for factor in layout.factors for v in factor.covariates), *layout.on_transitions]
    if chained := responses.intersection(variable.column for variable in given):
        raise ValueError(
            f"the response {chained.pop()!r} is a covariate too, so its future is unknown"
        )
    is_given = np.array([column not in responses for column in columns_behind(layout.variables)])
    rows = np.zeros((n_rows, len(is_given)))
    if given:
        if table is None:
            columns = list(dict.fromkeys(variable.column for variable in given))
            raise ValueError(f"this HMM needs {name}: a table of the coming rows' {columns}")
        rows[:, is_given] = np.asarray(coded(table, given))
    return rows


def _last_rows(layout: Layout, rows: Rows, offsets: IntArray, name: str) -> Doubles:
    """Return (n_sequences, n_lags, width) coded values, which must be there."""
    wanted = offsets[1:, None] - np.arange(layout.n_lags, 0, -1)
    if not wanted.size:
        return np.empty((*wanted.shape, rows.shape[1]))
    if (wanted < offsets[:-1, None]).any():
        raise ValueError(f"each sequence of {name} needs {layout.n_lags} rows, for the lags")
    tails = np.array(taken(rows, wanted), np.float64)
    for factor, span in zip(layout.factors, layout.spans, strict=True):
        if n_lags := getattr(factor.family, "lags", 0):
            first = 0 if factor.family.depth else len(factor.columns) - len(factor.responses)
            for at in np.argwhere(np.isnan(tails[:, -n_lags:, span][..., first:]))[:1]:
                row, column = wanted[at[0], at[1] - n_lags], factor.columns[first + at[2]]
                raise cell_error(name, row, column, "is missing, but what follows depends on it")
    return np.nan_to_num(tails)


def _coming(
    layout: Layout, product: Product, tails: Doubles, rows: Doubles, offsets: IntArray, name: str
) -> Doubles:
    """Return the frames of rows that are `_covariates_only`, whose sequences follow `tails`."""
    n_lags = layout.n_lags
    places = offsets[:-1].repeat(n_lags)
    joined = np.insert(rows, places, tails.reshape(-1, rows.shape[1]), axis=0)
    numbers = np.insert(np.arange(len(rows)), places, -1)
    with rows_numbered(np.insert(np.arange(len(rows)), places, places)):
        frames = layout.frames(product, joined, offsets + n_lags * np.arange(len(offsets)), name)
    return np.asarray(frames[numbers >= 0])
