"""The second name that hpelm has for its ranking."""

from elmark.elm._checks import Array
from elmark.modules.mrsr import mrsr


def mrsr2(X: object, T: object, kmax: int, norm: int = 2) -> Array:
    """Return `mrsr`, whose time is linear in the number of outputs too. `norm` has no effect."""
    return mrsr(X, T, kmax)
