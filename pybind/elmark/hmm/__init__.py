"""Hidden Markov models over the columns of a table, and those with hmmlearn's interface."""

from elmark.hmm.estimators._base import BaseHMM
from elmark.hmm.estimators._categorical import CategoricalHMM
from elmark.hmm.estimators._estimator import UnusedStateWarning
from elmark.hmm.estimators._gaussian import GaussianHMM
from elmark.hmm.estimators._gmm import GMMHMM
from elmark.hmm.estimators._multinomial import MultinomialHMM
from elmark.hmm.estimators._poisson import PoissonHMM
from elmark.hmm.estimators._regression import RegressionHMM
from elmark.hmm.estimators._select import Selection, select
from elmark.hmm.estimators._table_model import HMM
from elmark.hmm.fit._monitor import ConvergenceMonitor
from elmark.hmm.inference._duration_limit import DurationLimitWarning
from elmark.hmm.inference._forecast import Forecast
from elmark.hmm.inference._stream import Stream, StreamUpdate
from elmark.hmm.summaries._summary import Summary

__all__ = [
    "GMMHMM",
    "HMM",
    "BaseHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "DurationLimitWarning",
    "Forecast",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
    "RegressionHMM",
    "Selection",
    "Stream",
    "StreamUpdate",
    "Summary",
    "UnusedStateWarning",
    "select",
]
