"""Hidden Markov models and extreme learning machines on one SIMD, threaded C core."""

import importlib
from typing import TYPE_CHECKING, Any

from elmark._core.runtime import backend, get_num_threads, set_backend, set_num_threads, version

if TYPE_CHECKING:
    from elmark import align, distributions, hmm, tasks, trellis, vhmm
    from elmark._core.embedding import ctypes_library, get_include, get_library
    from elmark._data.conversion import make_hdf5
    from elmark._data.files import read_columns as read_columns
    from elmark._data.normalization import normalize_hdf5
    from elmark._io.model_file import load, save
    from elmark._io.pickles import load_pickle
    from elmark.elm.estimators._models import ELMClassifier, ELMRegressor
    from elmark.elm.hpelm._file_model import HPELM
    from elmark.elm.hpelm._model import ELM
    from elmark.hybrid import HybridHMM, TandemHMM
    from elmark.iohmm import IOHMM
    from elmark.network import NeuralNet

__version__ = version()

# Loaded on first use, so that importing the package costs neither scipy nor scikit-learn.
_SUBMODULES = (
    "align",
    "base",
    "chords",
    "distributions",
    "elm",
    "hmm",
    "hp_elm",
    "hybrid",
    "modules",
    "network",
    "plot",
    "stats",
    "tasks",
    "trellis",
    "utils",
    "vhmm",
)
_MODULE_OF = {
    "ELM": "elmark.elm.hpelm._model",
    "ELMClassifier": "elmark.elm.estimators._models",
    "ELMRegressor": "elmark.elm.estimators._models",
    "HPELM": "elmark.elm.hpelm._file_model",
    "IOHMM": "elmark.iohmm",
    "HybridHMM": "elmark.hybrid",
    "NeuralNet": "elmark.network",
    "TandemHMM": "elmark.hybrid",
    "ctypes_library": "elmark._core.embedding",
    "get_include": "elmark._core.embedding",
    "get_library": "elmark._core.embedding",
    "load": "elmark._io.model_file",
    "load_pickle": "elmark._io.pickles",
    "make_hdf5": "elmark._data.conversion",
    "normalize_hdf5": "elmark._data.normalization",
    "read_columns": "elmark._data.files",
    "save": "elmark._io.model_file",
}

__all__ = [
    "ELM",
    "HPELM",
    "IOHMM",
    "ELMClassifier",
    "ELMRegressor",
    "HybridHMM",
    "NeuralNet",
    "TandemHMM",
    "align",
    "backend",
    "ctypes_library",
    "distributions",
    "get_include",
    "get_library",
    "get_num_threads",
    "hmm",
    "load",
    "load_pickle",
    "make_hdf5",
    "normalize_hdf5",
    "save",
    "set_backend",
    "set_num_threads",
    "tasks",
    "trellis",
    "vhmm",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"elmark.{name}")
    if name in _MODULE_OF:
        return getattr(importlib.import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'elmark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES})
