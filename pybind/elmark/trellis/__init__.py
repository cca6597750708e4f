"""Inference on your own scores.

`Graph` takes log weights of any size. The functions take an HMM's probabilities, and all have the
same arguments:

startprob : (N,) array
    P(first state).
transmat : (N, N) array or scipy.sparse matrix, or (K, N, N) array
    ``transmat[i, j]`` is P(next state j | state i). Banded, sparse and stay-or-jump matrices are
    detected, and cost in proportion to their structure.
loglik : (T, N) array
    log P(frame t | state i); -inf is allowed. It is read in place. float32 selects single
    precision, for the arithmetic and for the arrays that are returned.
lengths : sequence of int, optional
    Divides the frames into independent sequences. Log probabilities are totals over them.
inputs : (T,) array of int, optional
    With K matrices: ``transmat[inputs[t]]`` governs the step from frame t - 1 to frame t. The first
    input of a sequence is not read.

Data of probability zero have the log-likelihood -inf, and everything else about them is a
ValueError that names the sequence and the frame.
"""

from elmark.trellis._functions import (
    backward,
    expected_counts,
    forward,
    log_likelihood,
    posteriors,
    viterbi,
)
from elmark.trellis._graph import Graph, GraphCounts

__all__ = [
    "Graph",
    "GraphCounts",
    "backward",
    "expected_counts",
    "forward",
    "log_likelihood",
    "posteriors",
    "viterbi",
]
