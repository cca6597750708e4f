"""``elmark show``."""

import argparse
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from elmark._io.model_file import load
from elmark._io.schema import Saved

_MOST_VALUES = 200


def run(arguments: argparse.Namespace) -> None:
    """Print the kind, the settings and the parameters of a saved model."""
    with np.printoptions(precision=4, suppress=True, linewidth=100):
        print(*_described(load(arguments.model)), sep="\n")


def _described(model: Saved) -> Iterator[str]:
    yield type(model).__name__
    learned = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    values = dict(model.__getstate__()["settings"])
    values |= {name: getattr(model, name, None) for name in learned}
    if hasattr(model, "nnet"):
        values["neurons"] = [
            f"{n} {getattr(f, '__name__', f)}" for n, f, _, _ in model.nnet.neurons
        ]
        values["output weights"] = model.nnet.B
    yield from _entries({name: value for name, value in values.items() if value is not None})


def _entries(values: Mapping[Any, Any]) -> Iterator[str]:
    for name, value in values.items():
        first, *rest = _text(value).splitlines() or [""]
        label = name if isinstance(name, str) and name.isprintable() else repr(name)
        yield f"  {label}: {first}".rstrip()
        yield from (textwrap.indent(line, "    ") for line in rest)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "\n" + textwrap.dedent("\n".join(_entries(value)))
    if hasattr(value, "fit"):
        return "\n".join(line.removeprefix("  ") for line in _described(value))
    if isinstance(value, list) and len(value) > _MOST_VALUES:
        return f"a list of {len(value):,}"
    if isinstance(value, list) and any(isinstance(item, np.ndarray) for item in value):
        return f"arrays of the shapes {[np.shape(item) for item in value]}"
    if not isinstance(value, np.ndarray):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if value.size > _MOST_VALUES:
        return f"an array of shape {value.shape}"
    return "\n" * (value.ndim > 1) + np.array2string(value)
