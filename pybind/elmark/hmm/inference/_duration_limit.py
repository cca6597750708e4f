"""Tells when `max_duration` has changed a result."""

import warnings
from dataclasses import replace

from elmark._core.sequences import Sequences
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.transitions._semi_markov import SemiMarkov

_NOTABLE_NATS = 0.01


class DurationLimitWarning(UserWarning):
    """The data would be scored differently without the model's `max_duration`."""


def is_limited(transitions: object) -> bool:
    """Tell whether some transitions have a `max_duration`."""
    return isinstance(transitions, SemiMarkov) and transitions.max_duration is not None


def warn_if_limit_binds(prepared: Prepared, data: Sequences) -> None:
    """Score the data with the limit and without it, if there is one."""
    limited = prepared.model.transitions
    if not isinstance(limited, SemiMarkov) or limited.max_duration is None:
        return
    model = replace(prepared.model, transitions=replace(limited, max_duration=None))
    parameters = limited.without_limit(prepared.parameters)
    within = prepared.score(data)
    without = Prepared(model, parameters, prepared.evidence, may_cut=prepared.may_cut).score(data)
    if abs(within - without) > _NOTABLE_NATS:
        warnings.warn(
            f"max_duration={limited.max_duration} changes the log-likelihood of these data from "
            f"{without:.2f} to {within:.2f}; raise it, or leave it None, unless that is meant",
            DurationLimitWarning,
            stacklevel=4,
        )
