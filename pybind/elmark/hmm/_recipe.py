"""What a model's settings decide about its fits. Models with equal settings share the answer."""

import functools
import inspect
from operator import itemgetter
from typing import Any

import numpy as np

from elmark._core.trainer import Trainer
from elmark.hmm._step import Trainable

# No recipe reads these, and they differ between models that are otherwise alike.
_UNREAD = ("random_state", "state_labels", "n_trials", "n_features", "verbose")
_MOST_SPARE_BYTES = 1 << 16


class Recipe:
    """Settings that have been checked, and what follows from them."""

    def __init__(self, model: Trainable, *, is_plain: bool) -> None:
        model._check_settings()
        self.is_plain = is_plain
        """Whether no code of the user's takes part."""
        self.transitions = model._transitions()
        self.learned = model._learned()
        self.suits_the_core = (
            (is_plain or not _has_say_in_steps(model))
            and model.n_stages is None
            and self.transitions.has_closed_form
            and model._learns_emissions()
        )
        """Whether Python has nothing to add between the E-step and the M-step, or after them."""
        is_given = is_plain and model._PARAMETERS.keys().isdisjoint(model.init_params)
        self.given = set(model._PARAMETERS.values()) if is_given else None
        """The attributes which, if they are all set, leave nothing to initialise."""
        self._spare: dict[str, Trainer] = {}

    def borrow_trainer(self, model: Trainable) -> Trainer:
        """Return a trainer with the model's parameters. A new one costs several small steps."""
        trainer = self._spare.pop("trainer", None)  # atomic, so that threads never share one
        if trainer is None or not trainer.load(model._arrays()):
            return model._trainer(model._emissions(), self.learned)
        return trainer

    def give_back(self, trainer: Trainer) -> None:
        """Keep a trainer for the next fit, if it is small."""
        if trainer.n_bytes <= _MOST_SPARE_BYTES:
            self._spare["trainer"] = trainer


def _has_say_in_steps(model: Trainable) -> bool:
    """Tell whether a subclass has hooks in the step, or properties in place of parameters."""
    names = model._PARAMETERS.values()
    return model._has_own_step() or any(hasattr(type(model), name) for name in names)


def recipe_for(model: Trainable) -> Recipe:
    """Return the model's recipe, or raise ValueError for a setting."""
    if not model._is_plain():
        return Recipe(model, is_plain=False)
    kind: Any = type(model)
    try:
        return _shared_recipe(kind, *_settings_of(kind)[1](model.__dict__))
    except (TypeError, KeyError):  # a setting is an array, which may change, or a class default
        return Recipe(model, is_plain=True)


@functools.cache
def _settings_of(kind: type) -> tuple[list[str], Any]:
    names = [name for name in inspect.signature(kind).parameters if name not in _UNREAD]
    return names, itemgetter(*names)


@functools.lru_cache(maxsize=64, typed=True)
def _shared_recipe(kind: Any, *settings: object) -> Recipe:
    if not all(value is None or np.isscalar(value) for value in settings):
        raise TypeError
    return Recipe(kind._with(zip(_settings_of(kind)[0], settings, strict=True)), is_plain=True)
