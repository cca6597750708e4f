"""Extreme learning machines. `ELM` is here under the path that hpelm gives it."""

from elmark.elm.hpelm._model import ELM

__all__ = ["ELM"]
