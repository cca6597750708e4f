"""The density of ``hmmlearn.stats``."""

from typing import Any

from elmark._core.arrays import Reals, doubles, real_array
from elmark._core.engine import log_likelihoods
from elmark._core.parameters import Emissions, Family

__all__ = ["log_multivariate_normal_density"]


def log_multivariate_normal_density(
    X: Any, means: Any, covars: Any, covariance_type: str = "diag"
) -> Reals:
    """Return the log density of each row of X under each Gaussian, (n_samples, n_components).

    `covars` are in the compact shape of their type, as `GaussianHMM` takes them.
    """
    covars, kind = doubles(covars, "covars"), covariance_type
    if kind not in ("spherical", "diag", "tied", "full"):
        raise ValueError(f"unknown covariance_type {kind!r}")
    if kind == "spherical" and covars.ndim == 2:
        covars, kind = (covars[:, 0], kind) if covars.shape[1] == 1 else (covars, "diag")
    emissions = Emissions(Family.GAUSSIAN, doubles(means, "means"), covars, covariance_type=kind)
    return log_likelihoods(emissions, real_array(X, "X"))
