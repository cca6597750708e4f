"""CTC and monotonic alignment by their definitions: enumeration, and a plain log-domain lattice."""

import itertools

import numpy as np


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def collapse(labels, blank=0):
    return [label for label, _ in itertools.groupby(labels) if label != blank]


def enumerate_ctc(scores, target, blank=0):
    """Return the best score, the log of the sum, and the posteriors of the classes."""
    n_frames, n_classes = scores.shape
    paths = itertools.product(range(n_classes), repeat=n_frames)
    paths = np.array([path for path in paths if collapse(path, blank) == list(target)])
    if not len(paths):
        return -np.inf, -np.inf, None
    weights = scores[np.arange(n_frames), paths].sum(axis=1)
    total = np.logaddexp.reduce(weights)
    return weights.max(), total, np.tensordot(np.exp(weights - total), np.eye(n_classes)[paths], 1)


def _lattice(combine, scores, may_skip, n_starts):
    predictions = np.full(scores.shape, -np.inf)
    predictions[0, :n_starts] = 0
    for t in range(1, len(scores)):
        row = np.concatenate([[-np.inf, -np.inf], predictions[t - 1] + scores[t - 1]])
        skips = np.where(may_skip, row[:-2], -np.inf)
        predictions[t] = combine(combine(row[2:], row[1:-1]), skips)
    return predictions


def _skips(states):
    return np.concatenate([[False, False], states[2:] != states[:-2]])[: len(states)]


def reference_ctc(scores, target, blank=0):
    """Return what `enumerate_ctc` does."""
    states = np.full(2 * len(target) + 1, blank)
    states[1::2] = target
    by_state = scores[:, states].astype(np.float64)
    best = (_lattice(np.maximum, by_state, _skips(states), 2) + by_state)[-1, -2:].max()
    alpha = _lattice(np.logaddexp, by_state, _skips(states), 2) + by_state
    beta = _lattice(np.logaddexp, by_state[::-1, ::-1], _skips(states[::-1]), 2)[::-1, ::-1]
    total = np.logaddexp.reduce(alpha[-1, -2:])
    if total == -np.inf:
        return best, total, None
    return best, total, np.exp(alpha + beta - total) @ np.eye(scores.shape[1])[states]


def reference_monotonic(scores):
    """Return the best score."""
    scores = scores.astype(np.float64)
    return (_lattice(np.maximum, scores, False, 1) + scores)[-1, -1]
