"""dynamax at its best: its inference, compiled and vectorised, on emissions written for XLA."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from dynamax.hidden_markov_model import inference
from jax.scipy.special import gammaln, logsumexp

from benchmarks.hmm_workloads import Array, Workload

jax.config.update("jax_enable_x64", True)

Parameters = dict[str, Any]


def compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """Return a compiled call of `function` that has its data in place and waits for its end."""
    jitted, placed = jax.jit(function), jax.tree.map(jnp.asarray, arguments)
    return lambda: jax.block_until_ready(jitted(*placed))


def gaussian_log_likelihoods(means: Any, covars: Any, X: Any) -> Any:
    """Return (T, N) log densities, through matrix products."""
    if covars.ndim == 2:
        distances = X**2 @ (1 / covars).T - 2 * X @ (means / covars).T + (means**2 / covars).sum(1)
        return -(distances + jnp.log(2 * jnp.pi * covars).sum(1)) / 2
    whitening = jnp.linalg.inv(jnp.linalg.cholesky(covars))
    white = jnp.einsum("nij,tj->tni", whitening, X) - jnp.einsum("nij,nj->ni", whitening, means)
    return -((white**2).sum(2) + jnp.linalg.slogdet(2 * jnp.pi * covars)[1]) / 2


def _components(p: Parameters, X: Any) -> Any:
    flat = (p[name].reshape(-1, *p[name].shape[2:]) for name in ("means_", "covars_"))
    return gaussian_log_likelihoods(*flat, X).reshape(len(X), *p["weights_"].shape) + jnp.log(
        p["weights_"]
    )


def _log_likelihoods(family: str, p: Parameters, X: Any) -> Any:
    if family == "CategoricalHMM":
        return jnp.log(p["emissionprob_"]).T[X[:, 0]]
    if family == "GaussianHMM":
        return gaussian_log_likelihoods(p["means_"], p["covars_"], X)
    if family == "GMMHMM":
        return logsumexp(_components(p, X), 2)
    factorials = gammaln(X + 1.0).sum(1, keepdims=True)
    if family == "PoissonHMM":
        return X @ jnp.log(p["lambdas_"]).T - p["lambdas_"].sum(1) - factorials
    return X @ jnp.log(p["emissionprob_"]).T + gammaln(X.sum(1, keepdims=True) + 1.0) - factorials


def _emission_step(family: str, p: Parameters, X: Any, weights: Any) -> tuple[Any, ...]:
    if family == "CategoricalHMM":
        counts = jnp.zeros(p["emissionprob_"].T.shape).at[X[:, 0]].add(weights)
        return (counts / counts.sum(0),)
    if family == "GMMHMM":
        weights = (weights[..., None] * jax.nn.softmax(_components(p, X), 2)).reshape(len(X), -1)
    weights = weights / weights.sum(0)
    if "covars_" not in p:
        return (weights.T @ X,)
    squares = X**2 if p["covars_"].ndim == p["means_"].ndim else X[:, :, None] * X[:, None]
    return weights.T @ X, jnp.tensordot(weights, squares, (0, 0))


def calls(workload: Workload, X: Array) -> dict[str, Callable[[], Any]]:
    """Return each operation, with results in the form of hmmlearn's."""

    def each_sequence(infer: Callable[..., Any], p: Parameters, X: Any) -> Any:
        loglik = _log_likelihoods(workload.family, p, X)
        if workload.n_sequences == 1:
            return infer(p["startprob_"], p["transmat_"], loglik)
        batch = loglik.reshape(workload.n_sequences, workload.length, -1)
        return jax.vmap(infer, (None, None, 0))(p["startprob_"], p["transmat_"], batch)

    def rows(probabilities: Any) -> Any:
        return probabilities.reshape(-1, workload.n_states)

    def em_step(p: Parameters, X: Any) -> tuple[Any, ...]:
        result = each_sequence(inference.hmm_smoother, p, X)
        steps = result.trans_probs.reshape(-1, *p["transmat_"].shape).sum(0)
        emissions = _emission_step(workload.family, p, X, rows(result.smoothed_probs))
        return steps / steps.sum(1, keepdims=True), rows(result.initial_probs).mean(0), *emissions

    def draw(*model: Any) -> Any:
        return inference.hmm_posterior_sample(jax.random.key(0), *model)[1]

    operations = {
        "score": lambda *a: each_sequence(inference.hmm_filter, *a).marginal_loglik.sum(),
        "decode": lambda *a: each_sequence(inference.hmm_posterior_mode, *a).ravel(),
        "predict_proba": lambda *a: rows(each_sequence(inference.hmm_smoother, *a).smoothed_probs),
        "EM step": em_step,
        "filter": lambda *a: rows(each_sequence(inference.hmm_filter, *a).filtered_probs),
        "score_sequences": lambda *a: each_sequence(inference.hmm_filter, *a).marginal_loglik,
        "sample_paths": lambda *a: each_sequence(draw, *a).ravel(),
    }
    parameters = workload.parameters()
    return {name: compiled(run, parameters, X) for name, run in operations.items()}


def trellis_calls(*problem: Array) -> dict[str, Callable[[], Any]]:
    """Return Viterbi and the forward pass on given log-likelihoods."""
    return {
        "viterbi": compiled(inference.hmm_posterior_mode, *problem),
        "log_likelihood": compiled(lambda *a: inference.hmm_filter(*a).marginal_loglik, *problem),
    }
