"""Groups of neurons of one kind: drawn at random, checked, joined and pruned."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elmark.elm._checks import Array, Precision, as_count, as_shape, require_in_range

HPELM_KINDS = ("lin", "sigm", "tanh", "rbf_l1", "rbf_l2", "rbf_linf")
KINDS = (*HPELM_KINDS, "relu")
RADIAL_NORMS = {"rbf_l1": 1, "rbf_l2": 2, "rbf_linf": np.inf}


class Neurons(NamedTuple):
    """`number` neurons of the kind `func`. The arrays are read-only."""

    number: int
    func: str | np.ufunc
    W: Array
    B: Array


def random_source(random_state: Any) -> Any:
    """Return what to draw from. None stands for NumPy's global generator."""
    if random_state is None:
        return np.random
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    return np.random.RandomState(as_count(random_state, "random_state", least=0))


def require_kind(func: object) -> None:
    """Raise a ValueError unless `func` is the name of a kind, or an elementwise function."""
    if not (func.nin == func.nout == 1 if isinstance(func, np.ufunc) else func in KINDS):
        raise ValueError(f"func must be one of {KINDS} or a ufunc of one argument, not {func!r}")


def checked_neurons(
    number: object, func: Any, W: object, B: object, inputs: int, precision: Precision
) -> Neurons:
    """Return a group with its own copies of `W` and `B`, or raise ValueError."""
    number = as_count(number, "number")
    require_kind(func)
    weights, biases = as_shape(W, "W", (inputs, number)), as_shape(B, "B", (number,))
    require_in_range(precision, W=weights, B=biases)
    group = _frozen(func, weights.astype(precision, order="C"), biases.astype(precision))
    if func in RADIAL_NORMS and group.B.min() <= 0:
        index = group.B.argmin()
        raise ValueError(f"B[{index}] is {biases[index]}; the width of a neuron must be positive")
    return group


def with_random_defaults(
    number: object, func: Any, W: object, B: object, inputs: int, random: Any
) -> tuple[int, Any, object, object]:
    """Fill in `W` and `B` where they are None, with the numbers that hpelm would draw."""
    number = as_count(number, "number")
    require_kind(func)
    if W is None and func == "lin":
        number = min(number, inputs)
        W = np.eye(inputs, number)
    elif W is None:
        W = random.standard_normal((inputs, number))
        W *= 1 if func in RADIAL_NORMS else 3 / inputs**0.5
    if B is None:
        draws = random.standard_normal(number)  # for "lin" too, so that later draws agree
        B = np.zeros(number) if func == "lin" else draws
        if func in RADIAL_NORMS:
            B = np.abs(draws) * inputs
    return number, func, W, B


def joined(groups: Sequence[Neurons], new: Neurons) -> list[Neurons]:
    """Return the groups with `new` at the end of its kind's group, or else last."""
    for i, old in enumerate(groups):
        if old.func == new.func:
            both = _frozen(old.func, np.hstack([old.W, new.W]), np.hstack([old.B, new.B]))
            return [*groups[:i], both, *groups[i + 1 :]]
    return [*groups, new]


def pruned(groups: Sequence[Neurons], keep: Array) -> list[Neurons]:
    """Return the neurons that a mask over all groups keeps."""
    bounds = itertools.accumulate((group.number for group in groups), initial=0)
    masks = [keep[start:end] for start, end in itertools.pairwise(bounds)]
    return [
        _frozen(group.func, group.W.compress(mask, axis=1), group.B[mask])
        for group, mask in zip(groups, masks, strict=True)
        if mask.any()
    ]


def _frozen(func: str | np.ufunc, W: Array, B: Array) -> Neurons:
    # Layers keep packed copies, which would miss a change made in place.
    W.flags.writeable = B.flags.writeable = False
    return Neurons(len(B), func, W, B)
