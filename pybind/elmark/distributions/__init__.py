"""What the states of a hidden Markov model emit. Each family is one file."""

from elmark.distributions._bernoulli import Bernoulli
from elmark.distributions._beta import Beta
from elmark.distributions._categorical import Categorical
from elmark.distributions._gamma import Gamma
from elmark.distributions._log_normal import LogNormal
from elmark.distributions._negative_binomial import NegativeBinomial
from elmark.distributions._normal import Normal
from elmark.distributions._own import Distribution
from elmark.distributions._poisson import Poisson
from elmark.distributions._student_t import StudentT
from elmark.distributions._von_mises import VonMises

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Distribution",
    "Gamma",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
    "VonMises",
]
