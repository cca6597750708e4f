"""Graphs and HMMs whose structure selects the kernel for narrow bands or for delay lines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm, trellis
from elmark._core.graph import Batch, GraphEngine, Weights


def reference(start, edges, end, scores):
    """Return the best path's weight, that path, log Z, the posteriors and the edges' counts."""
    sources, targets, weights = edges

    def lattice(combine, first, sources, targets, scores):
        rows = np.full(scores.shape, -np.inf)
        rows[0] = first
        for t in range(1, len(scores)):
            combine.at(rows[t], targets, (rows[t - 1] + scores[t - 1])[sources] + weights)
        return rows

    delta = lattice(np.maximum, start, sources, targets, scores) + scores
    path = [(delta[-1] + end).argmax()]
    for row in delta[-2::-1]:
        into = targets == path[-1]
        path.append(sources[into][(row[sources[into]] + weights[into]).argmax()])
    alpha = lattice(np.logaddexp, start, sources, targets, scores) + scores
    beta = lattice(np.logaddexp, end, targets, sources, scores[::-1])[::-1]
    log_z = np.logaddexp.reduce(alpha[-1] + end)
    uses = np.exp(alpha[:-1, sources] + weights + (scores + beta)[1:, targets] - log_z).sum(axis=0)
    return (delta[-1] + end).max(), path[::-1], log_z, np.exp(alpha + beta - log_z), uses


def band(rng, n, steps):
    sources = np.repeat(np.arange(n), len(steps))
    targets = sources + np.tile(steps, n)
    return sources[targets < n], targets[targets < n]


def delay_lines(rng, lengths):
    tails = np.cumsum(lengths) - 1
    inner = np.setdiff1d(np.arange(tails[-1]), tails)
    linked = (rng.random((len(lengths),) * 2) < 0.5) | np.eye(len(lengths), dtype=bool)
    before, after = linked.nonzero()
    names = rng.permutation(tails[-1] + 1)
    heads = tails + 1 - lengths
    return names[np.r_[inner, tails[before]]], names[np.r_[inner + 1, heads[after]]]


GRAPHS = {
    "left to right": lambda rng: band(rng, 70, (0, 1)),
    "with skips": lambda rng: band(rng, 300, (0, 1, 2)),
    "no stays": lambda rng: band(rng, 1100, (1, 2)),
    "short lines": lambda rng: delay_lines(rng, rng.integers(8, 12, 9)),
    "long lines": lambda rng: delay_lines(rng, rng.integers(33, 200, 5)),
    "a ring": lambda rng: delay_lines(rng, [50]),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("anchored", "n_columns"), [(False, 3), (True, 40), (False, None)])
@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_the_reference(backend, name, anchored, n_columns, dtype):
    rng = np.random.default_rng(0)
    sources, targets = GRAPHS[name](rng)
    n, edges = targets.max() + 1, (sources, targets, 3 * rng.normal(size=len(sources)))
    start, end = rng.normal(size=(2, n))
    if "lines" not in name:
        start[n // 2 :] = -np.inf
    lengths = [601, 257, 129, 1, 0, 30]
    if anchored:
        start[n // 7 :], end[: n // 2], lengths = -np.inf, -np.inf, [530, 385]
    columns = n_columns and rng.integers(n_columns, size=n)
    scores = (5 * rng.normal(size=(601, len(lengths), n_columns or n))).astype(dtype).swapaxes(0, 1)
    graph = trellis.Graph(start, edges, end, columns)
    best, paths = graph.viterbi(scores, lengths)
    log_z, posteriors = graph.posteriors(scores, lengths)
    tolerance = 1e-9 if dtype == np.float64 else 2e-5
    assert_allclose(graph.log_partition(scores, lengths), log_z, rtol=tolerance)
    counts, sums = graph.expected_counts(scores, lengths), 0
    for k in np.flatnonzero(lengths):
        own = scores[k, : lengths[k]].astype(np.float64)
        expected = reference(start, edges, end, own[:, columns] if n_columns else own)
        assert_allclose([best[k], log_z[k]], [expected[0], expected[2]], rtol=tolerance)
        assert_array_equal(paths[k, : lengths[k]], expected[1])
        assert_allclose(posteriors[k, : lengths[k]], expected[3], atol=tolerance)
        by_column = expected[3] @ np.eye(n_columns)[columns] if n_columns else expected[3]
        assert_allclose(counts.scores[k, : lengths[k]], by_column, atol=tolerance)
        sums += np.r_[expected[3][0], expected[4], expected[3][-1]]
    found = np.r_[counts.start, counts.transitions, counts.end]
    assert_allclose(found, sums, 5 * tolerance, 5 * tolerance)


def test_each_of_many_sequences_counts_with_its_factor(backend, set_threads):
    rng, n = np.random.default_rng(0), 40
    edges = (*band(rng, n, (0, 1)), rng.normal(size=2 * n - 1))
    start = np.r_[0, [-np.inf] * (n - 1)]
    scores, factors = rng.normal(size=(70, 256, n)), rng.normal(size=70)
    each = [reference(start, edges, 0, own)[3:] for own in scores]
    posteriors, uses = map(np.array, zip(*each, strict=True))
    engine, results = GraphEngine(Weights(start, edges, None, None), scores.dtype, n), []
    for threads in (1, 3):
        set_threads(threads)
        results.append(engine.gradient(Batch(scores), None, factors))
    assert_array_equal(results[0].transitions, results[1].transitions)
    assert_allclose(results[0].transitions, factors @ uses, atol=1e-9)
    assert_allclose(results[0].end, factors @ posteriors[:, -1], atol=1e-9)
    assert_allclose(results[0].scores, factors[:, None, None] * posteriors, atol=1e-9)


@pytest.mark.parametrize("name", ["left to right", "long lines"])
def test_bad_scores_are_named(name):
    sources, targets = GRAPHS[name](np.random.default_rng(0))
    n = targets.max() + 1
    graph = trellis.Graph(np.zeros(n), (sources, targets, np.zeros(len(sources))))
    scores = np.zeros((500, n))
    scores[300] = -np.inf
    assert graph.log_partition(scores) == -np.inf
    with pytest.raises(ValueError, match=r"no path .* frame 300"):
        graph.viterbi(scores)
    scores[400, 5] = np.nan
    with pytest.raises(ValueError, match="frame 400 in column 5 is nan"):
        graph.viterbi(scores)


def test_a_left_to_right_hmm(backend, set_threads):
    rng, n = np.random.default_rng(0), 100
    model = hmm.GaussianHMM(n)
    model.startprob_ = np.eye(n)[0]
    model.transmat_ = 0.9 * np.eye(n) + 0.1 * np.eye(n, k=1)
    model.transmat_[-1, -1] = 1
    model.means_, model.covars_ = 3 * rng.normal(size=(n, 1)), np.ones((n, 1))
    frames = model.sample(900, random_state=0)[0]
    scores = -0.5 * ((frames - model.means_.T) ** 2 + np.log(2 * np.pi))
    sources, targets = model.transmat_.nonzero()
    edges = (sources, targets, np.log(model.transmat_[sources, targets]))
    best, path, log_z, posteriors, _ = reference(np.r_[0, [-np.inf] * (n - 1)], edges, 0, scores)
    thrice, results = (np.tile(frames, (3, 1)), [900] * 3), []
    for threads in (1, 3):
        set_threads(threads)
        results.append((*model.decode(*thrice), *model.score_samples(*thrice)))
    expected = (3 * best, path * 3, 3 * log_z, np.tile(posteriors, (3, 1)))
    for one, three, value in zip(*results, expected, strict=True):
        assert_array_equal(one, three)
        assert_allclose(one, value, rtol=1e-9, atol=1e-9)
