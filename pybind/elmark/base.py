"""The base classes, under the path that hmmlearn gives them."""

from elmark.hmm import BaseHMM, ConvergenceMonitor

DECODER_ALGORITHMS = frozenset(("viterbi", "map"))
_BaseHMM = BaseHMM

__all__ = ["DECODER_ALGORITHMS", "BaseHMM", "ConvergenceMonitor", "_BaseHMM"]
