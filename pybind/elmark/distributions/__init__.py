"""What the states of a hidden Markov model emit. Each family is one file."""

from elmark.distributions._categorical import Categorical
from elmark.distributions._normal import Normal
from elmark.distributions._own import Distribution
from elmark.distributions._poisson import Poisson

__all__ = ["Categorical", "Distribution", "Normal", "Poisson"]
