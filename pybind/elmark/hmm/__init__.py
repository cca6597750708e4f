"""Hidden Markov models with hmmlearn's constructors, attributes and methods."""

from elmark.hmm._base import BaseHMM, UnusedStateWarning
from elmark.hmm._categorical import CategoricalHMM
from elmark.hmm._forecast import Forecast
from elmark.hmm._gaussian import GaussianHMM
from elmark.hmm._gmm import GMMHMM
from elmark.hmm._monitor import ConvergenceMonitor
from elmark.hmm._multinomial import MultinomialHMM
from elmark.hmm._poisson import PoissonHMM
from elmark.hmm._regression import RegressionHMM
from elmark.hmm._stream import Stream, StreamUpdate

__all__ = [
    "GMMHMM",
    "BaseHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "Forecast",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
    "RegressionHMM",
    "Stream",
    "StreamUpdate",
    "UnusedStateWarning",
]
