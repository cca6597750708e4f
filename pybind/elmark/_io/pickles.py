"""Opens pickles that name classes by modules which no longer exist."""

import pickle
from pathlib import Path
from typing import Any

from elmark._io.atomic import FilePath
from elmark._io.schema import PUBLIC_MODULES, public_class

_NAMED_TUPLES = {("elmark.elm._training_data", "TrainingData"), ("elmark.elm._sums", "Sums")}


def load_pickle(path: FilePath) -> Any:
    """Return the contents of a pickle, which may hold models of elmark 0.1.

    A pickle can run any code as it loads, so open only those that you trust. Pickle or `save` the
    result again to have a file that needs no translation.
    """
    with Path(path).open("rb") as file:
        return _Unpickler(file).load()


class _Fields(tuple[Any, ...]):
    """Takes the place of a private named tuple, which its model's migration reads by position."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "elmark" and name in PUBLIC_MODULES:
            return public_class(name)
        if (module, name) in _NAMED_TUPLES:
            return _Fields
        return super().find_class(module, name)
