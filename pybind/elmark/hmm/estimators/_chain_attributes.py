"""Between the attributes `startprob_` and `transmat_`, with their settings, and a model's chain."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from elmark._core.arrays import Doubles, doubles
from elmark._core.durations import MAX_DURATION
from elmark._core.engine import Engine
from elmark._core.parameters import Emissions, Sparse, shaped
from elmark._data.inputs import require_valid
from elmark.distributions._part import Parameters
from elmark.hmm.estimators import _settings
from elmark.hmm.transitions._durations import FAMILIES
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._logistic import LogisticTransitions
from elmark.hmm.transitions._semi_markov import SemiMarkov
from elmark.hmm.transitions._stages import Staged, stage_counts
from elmark.hmm.transitions._table import Tables

_KINDS = ("fixed", "table", "logistic")
DURATION_ATTRIBUTES = ("duration_means_", "duration_shapes_", "duration_hazards_")


def attribute(estimator: Any, name: str) -> Any:
    """Return a learned attribute, or say that it has yet to be set."""
    try:
        return getattr(estimator, name)
    except AttributeError:
        kind = type(estimator).__name__
        raise NotFittedError(
            f"this {kind} has no {name.lstrip('_')}: call fit, or set it"
        ) from None


def kind_of_durations(estimator: Any, others: Mapping[str, bool]) -> SemiMarkov | None:
    """Return the transitions that `durations` names. `others` flags settings that exclude it."""
    limit = estimator.max_duration
    if estimator.durations is None:
        if limit is not None:
            raise ValueError("max_duration needs durations; set that, or max_duration=None")
        return None
    family = FAMILIES[_settings.one_of(estimator.durations, "durations", FAMILIES)]
    for setting in (name for name, is_set in others.items() if is_set):
        raise ValueError(f"durations cannot be combined with {setting}; leave one of them out")
    if limit is not None and (limit := _settings.at_least(limit, "max_duration", 1)) > MAX_DURATION:
        raise ValueError(f"max_duration must be at most {MAX_DURATION:,}, or None for no limit")
    return family(max_duration=limit)


def is_all_set(estimator: Any, kind: Transitions) -> bool:
    """Tell whether each parameter of some transitions has its attribute."""
    return all(hasattr(estimator, f"{name}_") for name in kind.constraints)


def read_durations(estimator: Any, kind: Transitions) -> Parameters:
    """Return the parameters of the durations, if the transitions have any."""
    if not isinstance(kind, SemiMarkov):
        return {}
    values = {name: attribute(estimator, f"{name}_") for name in kind.duration_names}
    return kind.checked(values, estimator.n_components)


def kind_of_transitions(estimator: Any) -> Transitions:
    """Return the transitions that the settings name, without stages."""
    kind = _settings.one_of(estimator.transitions, "transitions", _KINDS)
    others = {"n_stages": estimator.n_stages is not None, f"transitions={kind!r}": kind != "fixed"}
    if semi_markov := kind_of_durations(estimator, others):
        return semi_markov
    if kind == "fixed":
        return Transitions()
    columns = _settings.input_columns(estimator, "transition_columns")
    if kind == "table":
        return Tables(columns=columns)
    if estimator.n_stages is not None:
        # Leaving a stage would have the sum of several odds, whose logarithm is not linear.
        raise ValueError("transitions='logistic' needs n_stages=None; 'table' takes stages")
    return LogisticTransitions(columns=columns)


def _with_stages(estimator: Any, transitions: Transitions) -> Transitions:
    if estimator.n_stages is None:
        return transitions
    return Staged.of(transitions, stage_counts(estimator.n_stages, estimator.n_components))


def read_transitions(
    estimator: Any, kind: Transitions, *, with_prior: bool = False
) -> tuple[Transitions, Parameters]:
    """Return the transitions and their parameters."""
    transmat, n = attribute(estimator, "transmat_"), estimator.n_components
    if hasattr(transmat, "tocsr") and not kind.takes_inputs:
        if transmat.shape != (n, n):
            raise ValueError(f"transmat_ must have shape {n, n}, not {transmat.shape}")
        pattern = Sparse.of(transmat)
        kind, parameters = replace(kind, pattern=pattern), {"transmat": pattern.entries}
    elif isinstance(kind, LogisticTransitions):
        kind, parameters = logistic_transitions(estimator, kind)
    elif isinstance(kind, Tables):
        parameters = {"transmat": (tables := _dense(estimator))}
        if tables.shape[1:] != (n, n):
            raise ValueError(
                f"transmat_ must have shape (n_inputs, {n}, {n}) for transitions='table', "
                f"not {tables.shape}"
            )
    else:
        parameters = {"transmat": shaped(transmat, "transmat_", (n, n))}
    if with_prior and not _settings.is_default(estimator.transmat_prior, 1):
        prior = _settings.amounts(estimator.transmat_prior, "transmat_prior", np.shape(transmat))
        if isinstance(kind, LogisticTransitions) and (prior < 1).any():
            raise ValueError("transmat_prior must be at least 1 for transitions='logistic'")
        kind = replace(kind, prior=kind.entries_of(prior))
    return _with_stages(estimator, kind), parameters | read_durations(estimator, kind)


def _dense(estimator: Any) -> Doubles:
    if hasattr(estimator.transmat_, "tocsr"):
        raise ValueError(f"transitions={estimator.transitions!r} needs a dense transmat_")
    return doubles(estimator.transmat_, "transmat_")


def logistic_transitions(
    estimator: Any, kind: LogisticTransitions
) -> tuple[Transitions, Parameters]:
    """Return transitions on covariates, with their origin, and their parameters."""
    n, coefficients = estimator.n_components, attribute(estimator, "transition_coef_")
    transmat = shaped(_dense(estimator), "transmat_", (n, n))
    require_valid(transmat, transmat >= 0, "transmat_", "it must be a probability")
    if (abs(transmat.sum(axis=1) - 1) > 1e-4).any():
        raise ValueError(f"transmat_ rows must sum to 1, not to {transmat.sum(axis=1)}")
    slopes = shaped(coefficients, "transition_coef_", (n, n, None))
    origin = getattr(estimator, "input_origin_", np.zeros(slopes.shape[2]))
    origin = shaped(origin, "input_origin_", slopes.shape[2:]).copy()
    return replace(kind, origin=origin), {"transmat": transmat, "transition_coef": slopes}


def reset_transitions(estimator: Any, kind: Transitions) -> None:
    """Set transitions that mostly stay, whatever the inputs."""
    n = estimator.n_components
    _settings.require_initialisable(n, "n_components")
    _assign(estimator, kind, _with_stages(estimator, kind).from_matrix((np.eye(n) + 1 / n) / 2))


def complete_transitions(estimator: Any, kind: Transitions) -> None:
    """Turn a plain matrix in `transmat_` into transitions of a kind, which step as it does."""
    if isinstance(kind, SemiMarkov) and not is_all_set(estimator, kind):
        given, shape = estimator.transmat_, (estimator.n_components,) * 2
        is_sparse = hasattr(given, "tocsr")
        matrix = shaped(given.toarray() if is_sparse else given, "transmat_", shape)
        Engine(np.full(shape[0], 1 / shape[0]), matrix, Emissions())  # refuses a bad matrix
        found = kind.from_matrix(matrix)
        estimator.transmat_ = type(given)(found["transmat"]) if is_sparse else found["transmat"]
        _assign(
            estimator, kind, {k: v for k, v in found.items() if not hasattr(estimator, f"{k}_")}
        )
    has_slopes = isinstance(kind, LogisticTransitions) and hasattr(estimator, "transition_coef_")
    if kind.takes_inputs and not has_slopes and _dense(estimator).ndim == 2:
        _assign(estimator, kind, kind.from_matrix(_dense(estimator)))


def _assign(estimator: Any, kind: Transitions, parameters: Parameters) -> None:
    for name, values in parameters.items():
        setattr(estimator, f"{name}_", values)
    if isinstance(kind, LogisticTransitions):
        estimator.input_origin_ = kind.origin.copy()
