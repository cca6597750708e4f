"""Hidden Markov models whose frames pass through a classifier or a network."""

from elmark.hybrid._frames import context_windows
from elmark.hybrid._hybrid import HybridHMM
from elmark.hybrid._tandem import TandemHMM

__all__ = ["HybridHMM", "TandemHMM", "context_windows"]
