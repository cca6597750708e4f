"""`trellis.Graph` against enumeration and a log-domain reference, and its promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
from elmark import trellis
from graph_reference import enumerated, path_weight, random_weights, recursion


def as_edges(weights):
    start, transitions, end, columns = weights
    sources, targets = np.nonzero(transitions > -np.inf)
    order = np.random.default_rng(0).permutation(len(sources))
    sources, targets = sources[order], targets[order]
    return start, (sources, targets, transitions[sources, targets]), end, columns


def check(weights, sequences, expected, tolerance=1e-9, edges=False):
    given = as_edges(weights) if edges else weights
    graph, scores = trellis.Graph(*given), np.concatenate(sequences)
    lengths = [len(s) for s in sequences]
    close = {"rtol": tolerance, "atol": tolerance}
    log_z = [e.log_z for e in expected]
    assert_allclose(graph.log_partition(scores, lengths), log_z, **close)

    best, path = graph.viterbi(scores, lengths)
    paths = np.split(path, np.cumsum(lengths)[:-1])
    assert_allclose(best, [e.best for e in expected], **close)
    taken = [float(path_weight(weights, *pair)) for pair in zip(sequences, paths, strict=True)]
    assert_allclose(taken, best, **close)

    values, posteriors = graph.posteriors(scores, lengths)
    assert posteriors.dtype == scores.dtype
    assert_allclose(values, log_z, **close)
    assert_allclose(posteriors, np.concatenate([e.posteriors for e in expected]), **close)

    counts = graph.expected_counts(scores, lengths)
    transitions = sum(e.transitions for e in expected)
    assert_allclose(counts.log_partition, log_z, **close)
    assert_allclose(counts.start, sum(e.start for e in expected), **close)
    assert_allclose(counts.end, sum(e.end for e in expected), **close)
    assert_allclose(
        counts.transitions, transitions[given[1][:2]] if edges else transitions, **close
    )
    assert_allclose(counts.scores, np.concatenate([e.scores for e in expected]), **close)


@pytest.mark.parametrize("spread", [1, 1000])
@pytest.mark.parametrize("forbidden", [0, 0.5])
@pytest.mark.parametrize(("n_states", "n_columns"), [(1, None), (3, None), (4, 2), (3, 7)])
def test_against_enumeration(backend, n_states, n_columns, forbidden, spread):
    rng = np.random.default_rng(n_states)
    weights = random_weights(rng, n_states, spread, forbidden, n_columns)
    sequences = [rng.uniform(-spread, spread, (t, n_columns or n_states)) for t in (4, 1, 2, 3)]
    expected = [enumerated(weights, s) for s in sequences]
    for exact, scores in zip(expected, sequences, strict=True):
        for name, value in vars(recursion(weights, scores)).items():
            assert_allclose(value, getattr(exact, name), atol=1e-12)
        check(weights, [scores], [exact])
    check(weights, sequences * 10, expected * 10)
    check(weights, sequences * 10, expected * 10, edges=True)


def structured(rng, kind, spread):
    n = {"few": 3, "dense": 11, "pruned": 90}.get(kind, 24)
    start, transitions, end, _ = random_weights(rng, n, spread, 0.9 * (kind == "sparse"))
    if kind == "switching":
        transitions = np.where(np.eye(n), spread / 2, -spread / 2)
    if kind == "band":
        steps = np.arange(n) - np.arange(n)[:, None]
        transitions[(steps < 0) | (steps > 2)] = -np.inf
    if kind == "dead ends":
        transitions[n // 2 :] = -np.inf
    return start, transitions, end, rng.integers(5, size=n) if kind == "band" else None


@pytest.fixture(scope="module", params=[3, 60, 1000])
def spread(request):
    return request.param


@pytest.fixture(
    scope="module", params=["few", "dense", "pruned", "sparse", "switching", "band", "dead ends"]
)
def problem(request, spread):
    rng = np.random.default_rng(spread)
    weights = structured(rng, request.param, spread)
    n_columns = len(weights[0]) if weights[3] is None else 6
    lengths = [150, *rng.integers(1, 12, 5)]
    sequences = [rng.normal(0, 3, (t, n_columns)).astype(np.float32) for t in lengths]
    return weights, sequences, [recursion(weights, s) for s in sequences]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_against_the_reference(backend, problem, spread, dtype):
    weights, sequences, expected = problem
    sequences = [s.astype(dtype) for s in sequences]
    tolerance = 1e-9 if dtype == np.float64 else 2e-5 + 1e-6 * spread
    check(weights, sequences[:1], expected[:1], tolerance)
    check(weights, sequences * 8, expected * 8, tolerance)


@pytest.mark.parametrize("kind", ["few", "switching", "faint", "two classes"])
def test_a_long_sequence_in_chunks_or_from_both_ends(kind, set_threads):
    rng = np.random.default_rng(1)
    weights = structured(rng, "switching" if kind == "switching" else "few", 4)
    if kind == "faint":  # the largest weight is on a step that no path takes
        weights = (*(np.pad(w, (0, 1), constant_values=-np.inf) for w in weights[:3]), None)
        weights[1][-1, -1] = 705
    if kind == "two classes":
        weights[1][0, 1:] = weights[1][1:, 0] = -np.inf
    scores = rng.normal(0, 1, (3000 if kind == "switching" else 12000, len(weights[0])))
    check(weights, [scores], [recursion(weights, scores)])
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(trellis.Graph(*weights).expected_counts(scores))
    for one, other in zip(*results, strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_weight_that_underflows_is_not_lost(backend, dtype):
    graph = trellis.Graph([0, -np.inf], [[0, -120], [-np.inf, 0]], [-np.inf, 0])
    assert graph.log_partition(np.zeros((2, 2), dtype)) == pytest.approx([-120], abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("mask", [-1e4, -1e30, np.finfo(np.float32).min, np.finfo(float).min])
def test_a_very_low_weight_acts_as_forbidden(backend, dtype, mask):
    rng = np.random.default_rng(2)
    weights = random_weights(rng, 9, forbidden=0.7)
    scores = rng.normal(size=(40, 20, 9)).astype(dtype)
    masked = trellis.Graph(*(np.maximum(w, mask) for w in weights[:3]))
    pairs = masked.expected_counts(scores), trellis.Graph(*weights).expected_counts(scores)
    for got, wanted in zip(*pairs, strict=True):
        assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_ties_among_whole_weights_go_to_the_lowest_state(backend):
    graph = trellis.Graph([3, 7], [[7, 3], [3, -1]], [0, 4])  # every path of two frames weighs 10
    best, path = graph.viterbi(np.zeros((2, 2)))
    assert best == [10]
    assert_array_equal(path, [0, 0])


def test_the_functions_are_the_special_case():
    rng = np.random.default_rng(3)
    start, transmat = rng.dirichlet(np.ones(5)), rng.dirichlet(np.ones(5), 5)
    loglik, lengths = rng.normal(size=(90, 5)), [40, 0, 50]
    graph = trellis.Graph(reference.log(start), reference.log(transmat))
    log_prob, *counts = trellis.expected_counts(start, transmat, loglik, lengths)
    got = graph.expected_counts(loglik, lengths)
    assert got.log_partition.sum() == pytest.approx(log_prob, rel=1e-12)
    for ours, theirs in zip((got.start, got.transitions, got.scores), counts, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)
    path = trellis.viterbi(start, transmat, loglik, lengths)[1]
    assert_array_equal(graph.viterbi(loglik, lengths)[1], path)


def test_a_huge_weight_that_no_path_uses_keeps_the_stated_precision(backend):
    rng = np.random.default_rng(4)
    weights = random_weights(rng, 9)
    weights[0][-1] = weights[1][:, -1] = -np.inf
    weights[1][-1, 0] = 1e5
    scores = rng.normal(size=(300, 9))
    check(weights, [scores], [recursion(weights, scores)])
