"""`HPELM`, under the path that hpelm gives it."""

from elmark.elm.hpelm._file_model import HPELM

__all__ = ["HPELM"]
