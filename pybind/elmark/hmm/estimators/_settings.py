"""Checks of settings and parameters that several models share."""

import copy
import math
import numbers
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from elmark._core.arrays import Doubles, doubles, require_finite
from elmark.distributions._part import InputColumns

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None

MAX_INITIALISED = 16_384
_LETTERS = frozenset("stmcwelb")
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


def amounts(values: object, name: str, shape: tuple[int, ...]) -> Doubles:
    """Return a `prior` that counts something, and so cannot be negative."""
    if (doubles(values, name) < 0).any():
        raise ValueError(f"{name} must not be negative, but it is {values!r}")
    return prior(values, name, shape)


def letters(value: Any, name: str, *, strict: bool) -> None:
    """Check `params` or `init_params`. If `strict`, only built-in families' letters may occur."""
    if not isinstance(value, Collection) or not all(isinstance(code, str) for code in value):
        raise ValueError(f"{name} must be a string of letters, not {value!r}")
    unknown = {code for code in value if code.isalpha()} - _LETTERS
    if strict and unknown and not set(value) >= _LETTERS:
        raise ValueError(
            f"{name} has the letters {''.join(sorted(unknown))!r}, which name no parameter; "
            "they are in lower case"
        )


def input_columns(estimator: object, name: str) -> InputColumns:
    """Return a copy of a setting that picks columns of the inputs, if the estimator has it."""
    return InputColumns(copy.copy(getattr(estimator, name, None)), name)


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


def legacy_generator(seed: Seed) -> np.random.RandomState:
    """Return the kind of generator that code written for hmmlearn draws on."""
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    return check_random_state(seed)  # type: ignore[no-any-return]
