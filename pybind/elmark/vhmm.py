"""Hidden Markov models that variational Bayes fits, with hmmlearn's interface."""

from elmark.hmm.estimators._variational import VariationalCategoricalHMM, VariationalGaussianHMM

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]
