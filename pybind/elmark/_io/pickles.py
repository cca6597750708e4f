"""Opens pickles that name classes by the modules of elmark 0.1 or of hmmlearn."""

from pathlib import Path
from typing import Any

from joblib.numpy_pickle import NumpyUnpickler

from elmark._io.atomic import FilePath
from elmark._io.schema import PUBLIC_MODULES, public_class

_NAMED_TUPLES = {("elmark.elm._training_data", "TrainingData"), ("elmark.elm._sums", "Sums")}


def load_pickle(path: FilePath) -> Any:
    """Return the contents of a pickle, with elmark's models for those of hmmlearn or elmark 0.1.

    hmmlearn need not be installed. An uncompressed file from ``joblib.dump`` opens too.

    A pickle can run any code as it loads, so open only those that you trust. Pickle or `save` the
    result again to have a file that needs no translation.
    """
    with Path(path).open("rb") as file:
        return _Unpickler(path, file, ensure_native_byte_order=True).load()


class _Fields(tuple[Any, ...]):
    """Takes the place of a private named tuple, which its model's migration reads by position."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


class _OldOrNewMultinomial:
    """Before hmmlearn 0.2.8, which added `n_trials`, this was the name of `CategoricalHMM`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = public_class("MultinomialHMM" if "n_trials" in state else "CategoricalHMM")
        self.__setstate__(state)


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if (package, name) == ("hmmlearn", "MultinomialHMM"):
            return _OldOrNewMultinomial
        if package in ("elmark", "hmmlearn") and name in PUBLIC_MODULES:
            return public_class(name)
        if (module, name) in _NAMED_TUPLES:
            return _Fields
        return super().find_class(module, name)
