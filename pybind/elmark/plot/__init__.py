"""Pictures of models and their results. Each function returns the axes that it drew on."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("elmark.plot needs matplotlib: pip install 'elmark[plot]'") from error

from elmark.plot._checks import criteria, densities, residuals, stationary
from elmark.plot._results import (
    convergence,
    durations,
    error_curve,
    posteriors,
    states,
    transitions,
)

__all__ = [
    "convergence",
    "criteria",
    "densities",
    "durations",
    "error_curve",
    "posteriors",
    "residuals",
    "states",
    "stationary",
    "transitions",
]
