"""A hidden Markov model with a family for each column of a table."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from elmark._core.arrays import Doubles
from elmark._core.parameters import shaped
from elmark._core.sequences import Sequences
from elmark._data.coding import coded
from elmark._data.inputs import typical
from elmark._data.long_table import LongTable
from elmark._io.schema import fields
from elmark.distributions._categorical import Categorical
from elmark.distributions._normal import Normal, as_names
from elmark.distributions._part import Parameters
from elmark.distributions._product import Product
from elmark.hmm._model import Model
from elmark.hmm.estimators import _settings
from elmark.hmm.estimators._chain_attributes import (
    DURATION_ATTRIBUTES,
    attribute,
    is_all_set,
    kind_of_durations,
    logistic_transitions,
    read_durations,
)
from elmark.hmm.estimators._continuation import Continuing
from elmark.hmm.estimators._layout import Layout, families_of, levels_for
from elmark.hmm.estimators._on_tables import Opened
from elmark.hmm.estimators._training import Beginning
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.init._durations import durations_under, initialise_with_durations
from elmark.hmm.summaries._summary import Labels
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._histories import transitions_over
from elmark.hmm.transitions._logistic import LogisticTransitions
from elmark.hmm.transitions._semi_markov import SemiMarkov
from elmark.hmm.transitions._start import Start, StationaryStart

_STARTS = {"free": Start, "stationary": StationaryStart}


class HMM(Continuing):
    """A hidden Markov model over the columns of a table, which are independent given the state.

    Methods take a pandas, polars or pyarrow table, a dictionary of columns, or an array, whose
    columns are named 0, 1, ... Columns that the model does not name are ignored, and missing
    responses are left out of the likelihood. Results have the table's row order and index.
    `states` may name a column of known states.

    Parameters
    ----------
    n_components : int
        The number of states.
    emissions : family, or dict of families by column
        From `elmark.distributions`. A tuple of columns makes a `Normal` multivariate. One family,
        by default `Normal()`, serves each column that has no other role.
    transition_covariates : sequence of column names
        Those of a multinomial logit for each state; row t governs the step into row t. Text and
        category columns get an indicator for each level but the first.
    groups : column name, optional
        The column that tells sequences apart. The rows of each are taken in the table's order.
    start : {"free", "stationary"}
        Whether the first state has a distribution of its own, or the stationary one of the
        sequence's first transition matrix.
    warm_start : bool
        Whether `fit` begins from those of `startprob_`, `transmat_` and `emissions_` that are set.
        Zeros in the first two then stay.
    durations, max_duration
        As for `BaseHMM`. They need a free start, and transitions without covariates.
    random_state, n_iter, tol, n_init, verbose, algorithm, state_labels, precision
        As for `BaseHMM`.

    Attributes
    ----------
    emissions_ : dict
        For each key of `emissions`, its family's parameters by name, with a row for each state.
    levels_ : dict
        The levels of each categorical column, in the order of its probabilities or coefficients.
    duration_means_, duration_shapes_, duration_hazards_
        As for `BaseHMM`.
    startprob_, transmat_, transition_coef_, input_origin_, unused_states_
        As for `BaseHMM`. `input_names_in_` names the coded covariates of the transitions.
    """

    emissions: Any
    transition_covariates: Sequence[Hashable] | None
    durations: str | None
    max_duration: int | None
    warm_start: bool
    emissions_: dict[Hashable, dict[str, Any]]
    levels_: dict[Hashable, list[Any]]
    startprob_: Any
    transmat_: Any

    _FIELDS = Continuing._FIELDS | fields(
        *("startprob_", "transmat_", "transition_coef_", "input_origin_", "emissions_", "levels_"),
        *DURATION_ATTRIBUTES,
        array_width="_array_width",
        library="_library",
        typical="_typical",
        supports="_supports",
    )
    _typical: Doubles | None = None
    _supports: Mapping[str, int] | None = None
    """How many entries of the chain's distributions the fit could move."""

    def __init__(
        self,
        n_components: int = 1,
        emissions: Any = None,
        *,
        transition_covariates: Sequence[Hashable] | None = None,
        groups: Hashable | None = None,
        start: str = "free",
        durations: str | None = None,
        max_duration: int | None = None,
        random_state: _settings.Seed = None,
        n_iter: int = 500,
        tol: float | None = None,
        n_init: int = 1,
        warm_start: bool = False,
        verbose: bool = False,
        algorithm: str = "viterbi",
        state_labels: Sequence[Hashable] | None = None,
        precision: str = "double",
    ) -> None:
        self._keep(locals())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "emissions_") and hasattr(self, "transmat_")

    # Between attributes and parts.

    def _layout_of(self, families: Mapping[Hashable, Any], levels: Mapping[Any, Any]) -> Layout:
        covariates = as_names(self.transition_covariates)
        is_uniform = not isinstance(self.emissions, Mapping)
        return Layout.of(families, covariates, levels, is_uniform=is_uniform)

    def _layout(self) -> Layout:
        shown = attribute(self, "emissions_")
        if not isinstance(shown, Mapping):
            raise ValueError(f"emissions_ must be a dictionary by column, not {shown!r}")
        families, levels = families_of(self.emissions, shown), dict(getattr(self, "levels_", {}))
        for key, family in families.items():
            if isinstance(family, Categorical) and key not in levels:
                count = np.shape(shown.get(key, {}).get("emissionprob", [0]))[-1]
                levels[key] = list(range(count))
        return self._layout_of(families, levels)

    def _parts(self, layout: Layout) -> Model:
        n, is_logistic = self.n_components, bool(layout.input_names)
        start = _STARTS[_settings.one_of(self.start, "start", _STARTS)]()
        for factor in layout.factors:
            if n > 1 and isinstance(factor.family, Normal) and not factor.family.switches:
                raise ValueError(f"the states share all parameters of {factor.keys[0]!r}; free one")
        excluded = {
            "transition_covariates": is_logistic,
            "about_mean=True": layout.depth > 0,
            "start='stationary'": self.start == "stationary",
        }
        transitions = kind_of_durations(self, excluded) or transitions_over(
            n, layout.depth, is_logistic=is_logistic
        )
        return Model(n, start, transitions, layout.product(self._typical), self._dtype())

    def _chain(self, model: Model, layout: Layout) -> tuple[Model, Parameters]:
        n, transitions = self.n_components, model.transitions
        parameters = {"transmat": shaped(attribute(self, "transmat_"), "transmat_", (n, n))}
        if isinstance(transitions, LogisticTransitions):
            wanted = n, n, len(layout.input_names)
            shaped(attribute(self, "transition_coef_"), "transition_coef_", wanted)
            transitions, parameters = logistic_transitions(self, transitions)
        start = attribute(self, "startprob_") if self.start == "free" else np.full(n, 1 / n)
        parameters["startprob"] = shaped(start, "startprob_", (n,))
        return replace(model, transitions=transitions), parameters | read_durations(
            self, transitions
        )

    def _chain_alone(self) -> tuple[Transitions, Parameters]:
        layout = self._layout()
        model, parameters = self._chain(self._parts(layout), layout)
        return model.transitions, parameters

    def _emission_parameters(self, product: Any, layout: Layout) -> Parameters:
        return {
            f"{named.name}.{name}": values
            for factor, named, part in zip(
                layout.factors, product.factors, product.parts, strict=True
            )
            for name, values in factor.read(part, self.emissions_, self.n_components).items()
        }

    def _prepared(self) -> Prepared:
        layout = self._layout()
        model, parameters = self._chain(self._parts(layout), layout)
        return Prepared(model, parameters | self._emission_parameters(model.emissions, layout))

    def _n_parameters(self) -> int:
        prepared = self._prepared()
        supports = {name: values.size for name, values in prepared.parameters.items()}
        for name in ("startprob", "transmat"):
            count = int(np.count_nonzero(prepared.parameters[name]))
            supports[name] = max(count, (self._supports or {}).get(name, 0))
        return sum(prepared.model.n_free(prepared.parameters, supports).values())

    def _axis_labels(self) -> Labels:
        layout = self._layout()
        responses = [variable.column for variable in layout.responses]
        return {**super()._axis_labels(), "feature": responses, "input": layout.input_names}

    def _names_in_c(self) -> dict[str, Any]:
        layout = self._layout()
        features = [name for _, name in layout.frame_terms()]
        return {"feature_names": features, "input_names": layout.input_names or None}

    # Fitting.

    def _is_kept(self, name: str) -> bool:
        return bool(self.warm_start) and hasattr(self, name)

    def fit(self, X: Any, lengths: Any = None, *, states: Any = None, inputs: Any = None) -> Self:
        """Estimate the parameters by maximum likelihood, from the paths that agree with `states`.

        After an error the model is as it was. After Ctrl-C it has the best parameters so far.
        """
        table, covariates = LongTable(X, lengths), as_names(self.transition_covariates)
        if self.groups is not None:
            table.group_by(self.groups)
        if self._is_kept("emissions_"):
            layout = self._layout()
        else:
            taken = self.groups, states if isinstance(states, str | int) else None, *covariates
            families = families_of(self.emissions, (c for c in table.names if c not in taken))
            layout = self._layout_of(families, levels_for(table, families, covariates))
        with self._opened(table, None, inputs, layout=layout) as opened:
            return super().fit(opened, states=states)

    def _read_for_fit(
        self, X: Opened, lengths: Any, states: Any, inputs: Any
    ) -> tuple[Model, Sequences]:
        table, layout = X
        if not len(table):
            raise ValueError("X has no rows to fit")
        rows, states = coded(table, layout.variables), self._known_states(table, states)
        states = self._note_names(None, states, None, is_afresh=not self._is_kept("emissions_"))
        self._note_table(table, layout)
        self._typical = (
            typical(rows[:, : layout.spans[-1].stop]) if layout.has_regressions else None
        )
        model = self._parts(layout)
        data = self._sequences(model, X, rows, states)
        parts = {
            "transitions": model.transitions.for_data(data, model.dtype),
            "emissions": model.emissions.for_data(data, model.n_states, model.dtype),
        }
        model = replace(model, **parts)  # type: ignore[arg-type]
        self._fitted_layout = layout
        return replace(
            model, learned=frozenset(k for p in model.parts for k in p.constraints)
        ), data

    def _note_table(self, table: LongTable, layout: Layout) -> None:
        def texts(names: Any) -> NDArray[Any]:
            return np.array(list(map(str, names)), object)

        self._library = table.library
        self._array_width = None if table.rows is None else len(table.names)
        self.levels_ = {v.column: list(v.levels) for v in layout.variables if v.levels is not None}
        self.feature_names_in_ = texts(dict.fromkeys(v.column for v in layout.variables))
        self.n_features_in_ = len(self.feature_names_in_)
        self.__dict__.pop("input_names_in_", None)
        if layout.input_names:
            self.input_names_in_ = texts(layout.input_names)

    def _begin(self, model: Model, data: Sequences, restart: int) -> Beginning:
        n, layout, due = self.n_components, self._fitted_layout, set(model.learned) | {"startprob"}
        _settings.require_initialisable(n, "n_components")
        given = model.transitions.from_matrix((np.eye(n) + 1 / n) / 2)
        has_chain = self._is_kept("transmat_") and is_all_set(self, model.transitions)
        if self._is_kept("transmat_"):
            due -= given.keys()
            given = model.transitions.from_matrix(shaped(self.transmat_, "transmat_", (n, n)))
            if has_chain:
                model, given = self._chain(model, layout)
        given["startprob"] = np.full(n, 1 / n)
        if self._is_kept("startprob_"):
            due.remove("startprob")
            given["startprob"] = shaped(self.startprob_, "startprob_", (n,))
        if is_given := self._is_kept("emissions_"):
            given |= self._emission_parameters(model.emissions, layout)
        else:
            rng, search = _settings.generator(self.random_state), self.n_iter > 0
            given |= initialise_with_durations(
                model, given, due, data, rng, search=search, restart=restart
            )
        is_searched = not is_given and "transmat" in due
        if isinstance(model.transitions, SemiMarkov) and not (is_searched or has_chain):
            given |= durations_under(Prepared(model, given), model.transitions, data)
        is_named = data.labels is not None or not due >= model.learned or is_given
        return Beginning(Steps(model, data), given, is_given, sorts_states=not is_named)

    def _finish(self, model: Model, first: Parameters, last: Parameters) -> None:
        product, layout = model.emissions, self.__dict__.pop("_fitted_layout")
        assert isinstance(product, Product)
        n_held = {"startprob": 0, "transmat": model.n_states * (self.durations is not None)}
        self._supports = {
            name: int(np.count_nonzero(first[name]))
            if self._is_kept(f"{name}_")
            else first[name].size - n_held[name]
            for name in ("startprob", "transmat")
        }
        for name in ("transition_coef_", "input_origin_", *DURATION_ATTRIBUTES):
            self.__dict__.pop(name, None)
        self.startprob_ = model.start.probabilities(last).copy()
        for name in model.transitions.constraints:
            setattr(self, f"{name}_", last[name].copy())
        if isinstance(model.transitions, LogisticTransitions):
            self.input_origin_ = model.transitions.origin.copy()
        self.emissions_ = {}
        for i, (factor, part) in enumerate(zip(layout.factors, product.parts, strict=True)):
            self.emissions_ |= factor.shown(part, product.own(i, last), self.n_components)
