"""The base classes, under the path that hmmlearn gives them."""

from elmark.hmm import BaseHMM, ConvergenceMonitor
from elmark.hmm.estimators._variational import VariationalBaseHMM

DECODER_ALGORITHMS = frozenset(("viterbi", "map"))
_BaseHMM = BaseHMM

__all__ = ["DECODER_ALGORITHMS", "BaseHMM", "ConvergenceMonitor", "VariationalBaseHMM", "_BaseHMM"]
