"""A feed-forward network, and the parts for training it on a criterion of your own."""

from elmark.network._adam import Adam
from elmark.network._estimator import NeuralNet
from elmark.network._trace import Trace

__all__ = ["Adam", "NeuralNet", "Trace"]
