"""Checks of settings and parameters that several models share."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeAlias, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from elmark._core.arrays import Doubles, doubles, require_finite

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
_Choice = TypeVar("_Choice")

MAX_INITIALISED = 16_384
_INTEGER, _PLAIN_NUMBER = (int, np.integer), (int, float)


def at_least(value: Any, name: str, lowest: int) -> int:
    """Return a setting that counts something."""
    if not isinstance(value, _INTEGER) or value < lowest:
        raise ValueError(f"{name} must be an integer of at least {lowest}, not {value!r}")
    return int(value)


def require_initialisable(count: int, name: str) -> None:
    """Refuse to make up the parameters of so many states that their matrix would fill memory."""
    if count > MAX_INITIALISED:
        raise ValueError(
            f"{name} is {count:,}, but fit initialises at most {MAX_INITIALISED:,}; "
            "set the parameters and leave them out of init_params"
        )


def number(value: Any, name: str, lowest: float = -math.inf) -> float:
    """Return a setting that is a real number."""
    if not isinstance(value, numbers.Real) or not float(value) >= lowest:
        bound = f" of at least {lowest}" if math.isfinite(lowest) else ""
        raise ValueError(f"{name} must be a number{bound}, not {value!r}")
    return float(value)


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    """Return a setting that names one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def chosen(value: str, name: str, choices: dict[str, _Choice]) -> _Choice:
    """Return what a setting names."""
    try:
        return choices[value]
    except (KeyError, TypeError):
        return choices[one_of(value, name, choices)]


def shaped(values: object, name: str, shape: tuple[int | None, ...]) -> Doubles:
    """Return a parameter as doubles. None in `shape` stands for the number of features."""
    array = doubles(values, name)
    if array.shape != shape and (
        shape[-1] is not None or array.shape[:-1] != shape[:-1] or not array.size
    ):
        wanted = str(shape).replace("None", "n_features")
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return array


def prior(values: object, name: str, shape: tuple[int, ...]) -> Doubles:
    """Spread a prior over `shape`: as NumPy broadcasts, or else along the leading axes."""
    array = doubles(values, name)
    require_finite(array, name)
    if array.ndim < len(shape) and array.shape == shape[: array.ndim]:
        trailing = shape[len(shape) - array.ndim :]
        if array.shape != trailing:
            array = array.reshape(array.shape + (1,) * (len(shape) - array.ndim))
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, which does not fit {shape}") from None


def concentrations(values: object, name: str, shape: tuple[int, ...]) -> dict[str, Doubles]:
    """Return a Dirichlet prior under its name, or nothing if it has no effect."""
    return {} if is_default(values, 1) else {name: prior(values, name, shape)}


def is_default(value: object, default: float) -> bool:
    """Tell whether a prior is None or the scalar that has no effect."""
    return value is None or (isinstance(value, _PLAIN_NUMBER) and value == default)


def generator(seed: Seed) -> np.random.Generator:
    """Return a generator. None draws on NumPy's global state, so ``np.random.seed`` governs it."""
    if seed is None or isinstance(seed, np.random.RandomState):
        return np.random.default_rng(check_random_state(seed).randint(2**31, size=4))
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(at_least(seed, "random_state", 0))
