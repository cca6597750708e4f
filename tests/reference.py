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


def path_log_prob(startprob, transmat, loglik, path, lengths=None):
    path = np.asarray(path)
    steps = log(np.r_[1, np.asarray(transmat)[path[:-1], path[1:]]])[: len(path)]
    firsts = [0] if lengths is None else (np.cumsum(lengths) - lengths)[np.asarray(lengths) > 0]
    steps[firsts] = log(startprob)[path[firsts]]
    return float(steps.sum() + np.asarray(loglik, np.longdouble)[np.arange(len(path)), path].sum())


def enumerate_paths(startprob, transmat, loglik):
    """All paths of one short sequence, and their joint log probabilities."""
    n_frames, n_states = np.shape(loglik)
    paths = np.array(list(itertools.product(range(n_states), repeat=n_frames)))
    return paths, np.array([path_log_prob(startprob, transmat, loglik, path) for path in paths])


def _one_sequence(log_start, log_trans, loglik):
    log_alpha, log_beta = np.empty_like(loglik), np.empty_like(loglik)
    log_c = np.empty(len(loglik), np.longdouble)
    predicted = best = log_start
    for t, frame in enumerate(loglik):
        log_c[t] = -logsumexp(predicted + frame)
        log_alpha[t] = predicted + frame + log_c[t]
        predicted = logsumexp(log_alpha[t, :, None] + log_trans, 0)
        viterbi = best + frame
        best = (viterbi[:, None] + log_trans).max(0)
    log_beta[-1] = log_c[-1]
    transitions = np.zeros_like(log_trans)
    for t in range(len(loglik) - 2, -1, -1):
        ahead = log_trans + loglik[t + 1] + log_beta[t + 1]
        log_beta[t] = logsumexp(ahead, 1) + log_c[t]
        transitions += np.exp(log_alpha[t, :, None] + ahead)
    return log_alpha, log_beta, log_c, transitions, viterbi.max()


def infer(startprob, transmat, loglik, lengths=None):
    """Every result for a batch of nonzero probability, in extended precision where there is one."""
    loglik = np.asarray(loglik, np.longdouble)
    sequences = np.split(loglik, [] if lengths is None else np.cumsum(lengths)[:-1])
    parts = [_one_sequence(log(startprob), log(transmat), s) for s in sequences if len(s)]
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
        transitions=sum(p[3] for p in parts).astype(float),
        viterbi=float(sum(p[4] for p in parts)),
    )
