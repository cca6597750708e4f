"""The methods of `Estimator` for a model that reads tables, and answers in their row order."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from elmark._core.arrays import Doubles
from elmark._core.errors import RowError
from elmark._core.sequences import Sequences
from elmark._data.coding import coded
from elmark._data.labels import read_states
from elmark._data.long_table import LongTable
from elmark._data.rows import Rows, is_large
from elmark.distributions._product import Product
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._estimator import Estimator
from elmark.hmm.estimators._layout import Layout
from elmark.hmm.estimators._reading import Reader
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.summaries._summary import Summary


class Opened(NamedTuple):
    """What these methods pass on as X."""

    table: LongTable
    layout: Layout


class OnTables(Estimator):
    """A subclass supplies the `Layout`."""

    groups: Hashable | None
    start: str
    _array_width: int | None = None

    def _layout(self) -> Layout:
        """Return the layout that the attributes describe."""
        raise NotImplementedError

    @property
    def _first_input(self) -> int:
        """The first row of a sequence whose covariates govern the chain."""
        return int(self.start != "stationary")

    def _table(
        self, X: Any, lengths: Any = None, name: str = "X", *, needs_groups: bool = True
    ) -> LongTable:
        table = LongTable(X, lengths, name, self._array_width)
        if self.groups is not None and (needs_groups or self.groups in table.names):
            table.group_by(self.groups)
        return table

    @contextmanager
    def _opened(self, X: Any, lengths: Any, inputs: Any, **options: Any) -> Iterator[Opened]:
        """Make errors speak of the table's rows and columns, once however deep the calls go."""
        if inputs is not None:
            raise ValueError("an HMM takes no inputs: its covariates are columns of X")
        if isinstance(X, Opened):
            yield X
            return
        layout = options.pop("layout", None) or self._layout()
        table = X if isinstance(X, LongTable) else self._table(X, lengths, **options)
        with table.errors_located():
            try:
                yield Opened(table, layout)
            except RowError as error:
                layout.name_column(error, table.name)
                raise

    def _known_states(self, table: LongTable, states: Any) -> Any:
        """Return `states`, which may name a column, in sequence order."""
        if states is None:
            return None
        if isinstance(states, str | int):
            states = table.column(states)
        if len(states := read_states(states)) != len(table):
            raise ValueError(f"there are {len(states)} states for {len(table)} rows")
        return (
            states
            if is_large(states) and table.is_large
            else table.in_sequence_order(np.asarray(states))
        )

    def _sequences(self, model: Model, opened: Opened, rows: Rows, states: Any) -> Sequences:
        """Return the data of the coded `rows`, with `states` in sequence order."""
        (table, layout), product = opened, model.emissions
        assert isinstance(product, Product)
        frames = layout.frames(product, rows, table.offsets, table.name)
        inputs = layout.inputs(rows, table.offsets, self._first_input, table.name)
        kinds = False, inputs is not None, self.state_labels_, None, None
        reader = Reader(type(self).__name__, model.n_states, frames.shape[1], *kinds)
        return reader.read(frames, table.lengths if table.is_divided else None, states, inputs)

    def _read(self, prepared: Prepared, *arguments: Any) -> Sequences:
        X, lengths, states, inputs = arguments
        with self._opened(X, lengths, inputs) as opened:
            rows = coded(opened.table, opened.layout.variables)
            return self._sequences(
                prepared.model, opened, rows, self._known_states(opened.table, states)
            )

    def _by_state(self, table: LongTable, probabilities: Rows) -> Any:
        labels = self.state_labels_
        return table.matrix(
            probabilities, range(self.n_components) if labels is None else labels.tolist()
        )

    def _matrices(self, inputs: Any, count: int | None) -> Doubles:
        (transitions, parameters), layout = self._chain_alone(), self._layout()
        if not transitions.takes_inputs:
            raise ValueError("the transitions do not depend on covariates; they are transmat_")
        if inputs is None:
            raise ValueError("the transitions depend on covariates; give a row of them as inputs")
        table = LongTable(inputs, None, "inputs", self._array_width)
        if count not in (None, len(table)):
            raise ValueError(f"inputs must have {count} row, not {len(table)}")
        with table.errors_located():
            rows = layout.inputs(coded(table, layout.on_transitions), table.offsets, 0, "inputs")
            return transitions.matrices(parameters, np.asarray(rows), "inputs")

    def transition_matrices(self, inputs: Any) -> Doubles:
        """Return the transition matrix that each row of a table gives: (n_rows, N, N)."""
        return self._matrices(inputs, None)

    def score(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> float:
        """Return the log-likelihood of the table, or that of the table and `states`."""
        with self._opened(X, lengths, inputs) as opened:
            return super().score(opened, states=states)

    def score_sequences(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> Any:
        """Return the `score` of each group, in the order in which they first appear."""
        with self._opened(X, lengths, inputs) as opened:
            return opened.table.by_group(super().score_sequences(opened, states=states))

    def bic(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> float:
        """Return the Bayesian information criterion, for the rows that add to the likelihood."""
        with self._opened(X, lengths, inputs) as opened:
            return super().bic(opened)

    def score_samples(
        self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None
    ) -> tuple[float, Any]:
        """Return the results of `score` and `predict_proba`."""
        with self._opened(X, lengths, inputs) as opened:
            score, posteriors = super().score_samples(opened, states=states)
        return score, self._by_state(opened.table, posteriors)

    def filter(self, X: Any, lengths: Any = None, *, inputs: Any = None) -> Any:
        """Return P(state in a row | its group up to that row), with a column for each state."""
        with self._opened(X, lengths, inputs) as opened:
            return self._by_state(opened.table, super().filter(opened))

    def decode(
        self,
        X: Any,
        lengths: Any = None,
        algorithm: str | None = None,
        *,
        states: Any = None,
        inputs: Any = None,
    ) -> tuple[float, Any]:
        """Return log P(X, path) and the state of each row, by "viterbi" or "map"."""
        with self._opened(X, lengths, inputs) as opened:
            score, path = super().decode(opened, None, algorithm, states=states)
        return score, opened.table.series(path, "state")

    def best_paths(self, X: Any, k: int, *, inputs: Any = None) -> tuple[Doubles, Any]:
        """Return log P(X, path) and the path for the k most probable paths of one group."""
        with self._opened(X, None, inputs, needs_groups=False) as opened:
            return super().best_paths(opened, k)

    def sample_paths(
        self,
        X: Any,
        lengths: Any = None,
        *,
        n_paths: int = 1,
        random_state: _settings.Seed = None,
        inputs: Any = None,
    ) -> Any:
        """Return independent draws from P(path | X), of shape (n_paths, n_rows)."""
        with self._opened(X, lengths, inputs) as opened:
            paths = super().sample_paths(opened, n_paths=n_paths, random_state=random_state)
        return opened.table.in_table_order(paths.T).T

    def summary(
        self,
        X: Any,
        lengths: Any = None,
        *,
        states: Any = None,
        inputs: Any = None,
        level: float = 0.95,
    ) -> Summary:
        """Return the parameters with their standard errors, from the table that they fit."""
        with self._opened(X, lengths, inputs) as opened:
            return super().summary(opened, states=states, level=level)

    def residuals(
        self,
        X: Any,
        lengths: Any = None,
        *,
        inputs: Any = None,
        random_state: _settings.Seed = None,
    ) -> Any:
        """Return one-step-ahead normal pseudo-residuals, with a column for each response."""
        with self._opened(X, lengths, inputs) as opened:
            values = super().residuals(opened, random_state=random_state)
        return opened.table.matrix(values, [each.column for each in opened.layout.responses])
