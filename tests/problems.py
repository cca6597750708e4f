"""Seeded inference problems of every kind that the core treats differently."""

import numpy as np


def normalised(weights):
    return weights / weights.sum(-1, keepdims=True)


def _band(n, below, above):
    distance = np.arange(n) - np.arange(n)[:, None]
    return (distance >= -below) & (distance <= above)


CHAINS = {
    "dense": lambda rng, n: rng.random((n, n)) + 0.01,
    "sticky": lambda rng, n: rng.random((n, n)) * 1e-3 + np.eye(n),
    "zeros": lambda rng, n: rng.random((n, n)) * (rng.random((n, n)) < 0.4) + np.eye(n) / 10,
    "tiny": lambda rng, n: 10.0 ** -rng.choice([0, 1, 40, 200, 320], (n, n)) + np.eye(n),
    "left_to_right": lambda rng, n: _band(n, 0, 1) * rng.random((n, n)) + 20 * np.eye(n),
    "banded": lambda rng, n: _band(n, 1, 2) * (rng.random((n, n)) + 0.1),
    "wide_band": lambda rng, n: _band(n, 4, 3) * rng.random((n, n)),
    "window": lambda rng, n: np.maximum(7.1 - abs(np.arange(n) - np.arange(n)[:, None]), 0),
    "identity": lambda rng, n: np.eye(n),
    "cycle": lambda rng, n: np.roll(np.eye(n), 1, axis=1),
    "jump_by_row": lambda rng, n: rng.random((n, 1)) / n + np.diag(rng.random(n) * 5),
    "jump_by_column": lambda rng, n: normalised(rng.random(n)) + 9 * np.eye(n),
}


def _with_long_gap(rng, shape):
    """Informative but for one stretch, in which no guess at a seam comes right."""
    loglik = rng.normal(0, 4, shape)
    loglik[len(loglik) * 2 // 5 : len(loglik) * 3 // 5] *= 1e-3
    return loglik


def _with_comebacks(rng, shape):
    """Mild, but for rare frames that put states thousands of nats apart."""
    return rng.normal(0, 1, shape) * np.where(rng.random((shape[0], 1)) < 0.03, 3000, 1)


LIKELIHOODS = {
    "mild": lambda rng, shape: rng.normal(-5, 2, shape),
    "sharp": lambda rng, shape: -rng.exponential(400, shape),
    "comebacks": _with_comebacks,
    "long_gap": _with_long_gap,
    "forbidden": lambda rng, shape: np.where(rng.random(shape) < 0.4, -np.inf, -rng.random(shape)),
}


def ragged_lengths(rng, n_frames, typical):
    """Lengths of very different sizes, with 0 and 1 among them."""
    cuts = rng.integers(0, n_frames + 1, n_frames // typical + 1)
    cuts = np.r_[
        0, 0, min(1, n_frames), cuts, cuts[:2], np.minimum(cuts[:2] + 1, n_frames), n_frames
    ]
    return np.diff(np.sort(cuts))


def make(seed, n_states, n_frames, chain="dense", likelihoods="mild", typical_length=None):
    """Return (startprob, transmat, loglik, lengths) of nonzero probability."""
    rng = np.random.default_rng(seed)
    transmat = normalised(CHAINS[chain](rng, n_states))
    startprob = rng.random(n_states) * (rng.random(n_states) < 0.7)
    startprob[0] += 0.1
    loglik = LIKELIHOODS[likelihoods](rng, (n_frames, n_states))
    lengths = ragged_lengths(rng, n_frames, typical_length) if typical_length else None
    if likelihoods == "forbidden":  # keep one path open
        firsts = {0} if lengths is None else set(np.cumsum(lengths) - lengths)
        for t in range(n_frames):
            state = 0 if t in firsts else rng.choice(n_states, p=transmat[state])  # noqa: F821
            loglik[t, state] = -1
    return normalised(startprob), transmat, loglik, lengths
