"""The flags and keywords of `ELM.train`."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

_TASKS = {"r": None, "c": "c", "wc": "wc", "ml": "ml", "mc": "ml"}
_METHODS = ("V", "CV", "LOO")


class Flags(NamedTuple):
    """What the flags ask for. `method` is None where all neurons are kept."""

    classification: str | None
    method: str | None
    sparse_ranking: bool


def as_classification(name: object, outputs: int) -> str | None:
    """Return "c", "wc" or "ml", or None for regression."""
    key = str(name or "r").lower()
    if key not in _TASKS:
        raise ValueError(f"classification must be 'c', 'wc', 'ml' or '', not {name!r}")
    if key == "c" and outputs == 1:
        return "ml"  # two classes, on either side of 0.5
    if key == "wc" and outputs < 2:
        raise ValueError(f"{key!r} needs an output for each class, but the ELM has only one")
    return _TASKS[key]


def parse_flags(flags: Sequence[object], classification: str | None, outputs: int) -> Flags:
    """Read flags in any case. Without one for the task, `classification` holds."""
    if not flags:
        return Flags(classification, None, False)
    names = [str(flag).upper() if isinstance(flag, str) else "" for flag in flags]
    for flag, name in zip(flags, names, strict=True):
        if name not in (*_METHODS, "OP") and name.lower() not in _TASKS:
            raise ValueError(f"unknown flag {flag!r}; use V, CV, LOO, OP, c, wc, ml or r")
    tasks = {as_classification(name, outputs) for name in names if name.lower() in _TASKS}
    methods = set(names).intersection(_METHODS)
    if len(tasks) > 1:
        raise ValueError("give only one of the flags c, wc, ml and r")
    if len(methods) > 1:
        raise ValueError("give only one of the flags V, CV and LOO")
    if "OP" in names and not methods:
        raise ValueError("OP only ranks the neurons; add V, CV or LOO to choose how many to keep")
    return Flags(next(iter(tasks), classification), next(iter(methods), None), "OP" in names)


def check_keywords(flags: Flags, **given: object) -> None:
    """Refuse a missing keyword, and warn of one that the flags have no use for."""
    in_force = {flags.method, flags.classification, "OP" if flags.sparse_ranking else None}
    for name, flag in {"Xv": "V", "Tv": "V", "k": "CV", "kmax": "OP", "w": "wc"}.items():
        if given[name] is None and flag == flags.method:
            raise ValueError(f"{flag} needs the keyword argument {name}")
        if given[name] is not None and flag not in in_force:
            warnings.warn(f"{name} has no effect without the flag {flag!r}", stacklevel=3)
