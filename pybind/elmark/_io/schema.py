"""What a model's file and its pickle hold: stated fields, so that private names can change."""

import importlib
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

FORMAT_VERSION = 2

# The only classes that a file can name, each with the module that makes it public.
PUBLIC_MODULES = {
    "ELM": "elmark",
    "ELMClassifier": "elmark",
    "ELMRegressor": "elmark",
    "HPELM": "elmark",
    "HybridHMM": "elmark",
    "IOHMM": "elmark",
    "NeuralNet": "elmark",
    "TandemHMM": "elmark",
    "ChordModel": "elmark.chords",
    "Bernoulli": "elmark.distributions",
    "Beta": "elmark.distributions",
    "Categorical": "elmark.distributions",
    "Gamma": "elmark.distributions",
    "LogNormal": "elmark.distributions",
    "NegativeBinomial": "elmark.distributions",
    "Normal": "elmark.distributions",
    "Poisson": "elmark.distributions",
    "StudentT": "elmark.distributions",
    "VonMises": "elmark.distributions",
    "BaseHMM": "elmark.hmm",
    "CategoricalHMM": "elmark.hmm",
    "ConvergenceMonitor": "elmark.hmm",
    "GaussianHMM": "elmark.hmm",
    "GMMHMM": "elmark.hmm",
    "HMM": "elmark.hmm",
    "MultinomialHMM": "elmark.hmm",
    "PoissonHMM": "elmark.hmm",
    "RegressionHMM": "elmark.hmm",
    "VariationalCategoricalHMM": "elmark.vhmm",
    "VariationalGaussianHMM": "elmark.vhmm",
}


def public_class(name: str) -> Any:
    """Return a class of `PUBLIC_MODULES`."""
    return getattr(importlib.import_module(PUBLIC_MODULES[name]), name)


class Saved:
    """An object whose state is its constructor's settings, its `_FIELDS`, and what a user added.

    Put it before scikit-learn's base class, whose state is the object's ``__dict__``.
    """

    _FIELDS: ClassVar[Mapping[str, str]] = {}
    """The attribute behind each name in a file. A name stays for ever; its attribute may change."""
    _UNSAVED: ClassVar[frozenset[str]] = frozenset()
    """Attributes that are made again from the others."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("elmark.") and cls.__name__ in PUBLIC_MODULES:
            cls.__module__ = PUBLIC_MODULES[cls.__name__]  # which is what a pickle names

    def __getstate__(self) -> dict[str, Any]:
        rest = {name: value for name, value in vars(self).items() if name not in self._UNSAVED}
        settings = {name: rest.pop(name) for name in _defaults(type(self)) if name in rest}
        fields = {field: rest.pop(name) for field, name in self._FIELDS.items() if name in rest}
        return {"format": FORMAT_VERSION, "settings": settings, "fields": fields, "extra": rest}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = self._current(state)
        defaults = _defaults(type(self))
        vars(self).update(
            {
                name: default
                for name, default in defaults.items()
                if default is not inspect.Parameter.empty and not hasattr(type(self), name)
            },
            **state["extra"],
        )
        vars(self).update(state["settings"])
        vars(self).update((self._FIELDS[field], value) for field, value in state["fields"].items())

    @classmethod
    def _current(cls, state: dict[str, Any]) -> dict[str, Any]:
        """Return a state of any format version in the present one."""
        if state.keys() != {"format", "settings", "fields", "extra"}:
            return cls._from_version_1(dict(state))
        if state["format"] > FORMAT_VERSION:
            raise ValueError(f"this {cls.__name__} was saved by a newer elmark; install that one")
        return state

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        """Version 1 held the ``__dict__``, where a field has underscores before or after it."""
        state: dict[str, Any] = {"format": 2, "settings": {}, "fields": {}, "extra": {}}
        settings = _defaults(cls)
        for name, value in attributes.items():
            if name != (field := name.strip("_")) and field in cls._FIELDS:
                state["fields"][field] = value
            else:
                state["settings" if name in settings else "extra"][name] = value
        return state


def fields(*attributes: str, **private: str) -> dict[str, str]:
    """Return `Saved._FIELDS`. Public attributes, whose names cannot change, need no other."""
    return {name.removesuffix("_"): name for name in attributes} | private


def _defaults(kind: type) -> dict[str, Any]:
    """Return the settings of elmark's own class, which a user's may derive from."""
    own = next(base for base in kind.__mro__ if base.__module__.partition(".")[0] == "elmark")
    return {name: p.default for name, p in inspect.signature(own).parameters.items()}
