"""What a graph must give: by enumerating paths, and by a plain log-domain recursion."""

import itertools
from types import SimpleNamespace

import numpy as np

from reference import logsumexp


def random_weights(rng, n_states, spread=1.0, forbidden=0.0, n_columns=None):
    """Start, transitions, end and columns. State 0 keeps every length possible."""
    start, transitions, end = (
        np.where(rng.random(shape) < forbidden, -np.inf, rng.uniform(-spread, spread, shape))
        for shape in (n_states, (n_states, n_states), n_states)
    )
    start[0], transitions[0, 0], end[0] = rng.uniform(-spread, spread, 3)
    return start, transitions, end, n_columns and rng.integers(n_columns, size=n_states)


def _by_state(weights, scores):
    scores = np.asarray(scores, np.longdouble)
    return scores if weights[3] is None else scores[:, weights[3]]


def path_weight(weights, scores, path):
    start, transitions, end, _ = weights
    own = _by_state(weights, scores)[np.arange(len(path)), path]
    return start[path[0]] + transitions[path[:-1], path[1:]].sum() + end[path[-1]] + own.sum()


def _results(weights, scores, log_z, best, posteriors, transitions):
    by_column = np.zeros(np.shape(scores))
    columns = np.arange(len(transitions)) if weights[3] is None else weights[3]
    np.add.at(by_column.T, columns, posteriors.T.astype(float))
    return SimpleNamespace(
        log_z=float(log_z),
        best=float(best),
        posteriors=posteriors.astype(float),
        start=posteriors[0].astype(float),
        transitions=transitions.astype(float),
        end=posteriors[-1].astype(float),
        scores=by_column,
    )


def enumerated(weights, scores):
    n, frames = len(weights[0]), np.arange(len(scores))
    paths = np.array(list(itertools.product(range(n), repeat=len(scores))))
    totals = np.array([path_weight(weights, scores, path) for path in paths])
    log_z = logsumexp(totals)
    shares = np.exp(totals - log_z)[:, None]
    posteriors, transitions = np.zeros((len(scores), n)), np.zeros((n, n))
    np.add.at(posteriors, (frames, paths), shares)
    np.add.at(transitions, (paths[:, :-1], paths[:, 1:]), shares)
    return _results(weights, scores, log_z, totals.max(), posteriors, transitions)


def recursion(weights, scores):
    start, transitions, end = (np.asarray(w, np.longdouble) for w in weights[:3])
    own = _by_state(weights, scores)
    alpha, beta = np.empty_like(own), np.empty_like(own)
    alpha[0] = best = start + own[0]
    for t in range(1, len(own)):
        alpha[t] = logsumexp(alpha[t - 1, :, None] + transitions, 0) + own[t]
        best = (best[:, None] + transitions).max(0) + own[t]
    log_z, counts = logsumexp(alpha[-1] + end), np.zeros_like(transitions)
    beta[-1] = end
    for t in range(len(own) - 2, -1, -1):
        ahead = transitions + own[t + 1] + beta[t + 1]
        beta[t] = logsumexp(ahead, 1)
        counts += np.exp(alpha[t, :, None] + ahead - log_z)
    posteriors = np.exp(alpha + beta - log_z)
    return _results(weights, scores, log_z, (best + end).max(), posteriors, counts)
