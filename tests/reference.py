"""What inference must give: by enumerating paths, and by plain log-domain recursions."""

import itertools
from types import SimpleNamespace

import numpy as np


def log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, dtype=np.longdouble))


def logsumexp(values, axis=None):
    highest = np.maximum(values.max(axis, keepdims=True), -np.finfo(float).max)
    return (log(np.exp(values - highest).sum(axis, keepdims=True)) + highest).squeeze(axis)


class LogSteps(np.ndarray):
    """A transmat that is (T, N, N) logarithms: entry t is of the step into frame t."""


def _log_steps(transmat, n_frames):
    if isinstance(transmat, LogSteps):
        return np.asarray(transmat)
    return np.broadcast_to(log(transmat), (n_frames, *np.shape(transmat)))


def path_log_prob(startprob, transmat, loglik, path, lengths=None):
    path = np.asarray(path)
    log_trans = _log_steps(transmat, len(path))
    steps = np.r_[0, log_trans[np.arange(1, len(path)), path[:-1], path[1:]]][: len(path)]
    firsts = [0] if lengths is None else (np.cumsum(lengths) - lengths)[np.asarray(lengths) > 0]
    steps[firsts] = log(startprob)[path[firsts]]
    return float(steps.sum() + np.asarray(loglik, np.longdouble)[np.arange(len(path)), path].sum())


def enumerate_paths(startprob, transmat, loglik):
    """All paths of one short sequence, and their joint log probabilities."""
    n_frames, n_states = np.shape(loglik)
    paths = np.array(list(itertools.product(range(n_states), repeat=n_frames)))
    return paths, np.array([path_log_prob(startprob, transmat, loglik, path) for path in paths])


def _one_sequence(log_start, log_steps, loglik, keep_steps):
    log_alpha, log_beta = np.empty_like(loglik), np.empty_like(loglik)
    log_c = np.empty(len(loglik), np.longdouble)
    predicted = best = log_start
    for t, frame in enumerate(loglik):
        log_trans = log_steps[(t + 1) % len(loglik)]
        log_c[t] = -logsumexp(predicted + frame)
        log_alpha[t] = predicted + frame + log_c[t]
        predicted = logsumexp(log_alpha[t, :, None] + log_trans, 0)
        viterbi = best + frame
        best = (viterbi[:, None] + log_trans).max(0)
    log_beta[-1] = log_c[-1]
    transitions = np.zeros((len(loglik) if keep_steps else 1, *log_trans.shape), np.longdouble)
    for t in range(len(loglik) - 2, -1, -1):
        ahead = log_steps[t + 1] + loglik[t + 1] + log_beta[t + 1]
        log_beta[t] = logsumexp(ahead, 1) + log_c[t]
        transitions[(t + 1) * keep_steps] += np.exp(log_alpha[t, :, None] + ahead)
    return log_alpha, log_beta, log_c, transitions, viterbi.max()


def infer(startprob, transmat, loglik, lengths=None):
    """Every result for a batch of nonzero probability, in extended precision where there is one."""
    loglik = np.asarray(loglik, np.longdouble)
    cuts, varies = (
        [] if lengths is None else np.cumsum(lengths)[:-1],
        isinstance(transmat, LogSteps),
    )
    sequences, steps = np.split(loglik, cuts), np.split(_log_steps(transmat, len(loglik)), cuts)
    pairs = zip(steps, sequences, strict=True)
    parts = [_one_sequence(log(startprob), a, b, varies) for a, b in pairs if len(b)]
    transitions = np.concatenate([p[3] for p in parts])
    log_alpha, log_beta, log_c = (np.concatenate([p[k] for p in parts]) for k in range(3))
    scores = np.zeros(len(sequences))
    scores[[len(s) > 0 for s in sequences]] = [-p[2].sum() for p in parts]
    return SimpleNamespace(
        log_prob=float(-log_c.sum()),
        scores=scores,
        log_alpha=log_alpha.astype(float),
        log_beta=log_beta.astype(float),
        log_c=log_c.astype(float),
        posteriors=np.exp(log_alpha + log_beta - log_c[:, None]).astype(float),
        starts=sum(np.exp(p[0][0] + p[1][0] - p[2][0]) for p in parts).astype(float),
        transitions=(transitions if varies else transitions.sum(0)).astype(float),
        viterbi=float(sum(p[4] for p in parts)),
    )
