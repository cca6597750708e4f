"""The core's semi-Markov recursions, against enumeration and against a log-domain reference."""

import numpy as np
import pytest
import scipy.sparse
from scipy import stats
from scipy.special import logsumexp, softmax
from semi_markov import FAMILIES, Chain, every_path, log_domain, path_scores, random_chain, runs

from elmark._core.engine import Engine
from elmark._core.parameters import Emissions
from elmark._core.sequences import Sequences

families = pytest.mark.parametrize("family", FAMILIES)


def shares(paths, weights, n=3):
    return np.einsum("p,ptj->tj", weights, paths[..., None] == np.arange(n))


def assert_enumerated(chain, loglik, labels=None):
    n_frames, n = loglik.shape
    paths, data = every_path(n, n_frames), Sequences(loglik, labels=labels)
    if labels is not None:
        paths = paths[((paths == labels) | (labels < 0)).all(axis=1)]
    scores, engine = path_scores(chain, loglik, paths), chain.engine(n_frames + 1)
    weights = np.exp(scores - logsumexp(scores))
    assert engine.score(data) == pytest.approx(logsumexp(scores), rel=1e-12)
    best, path = engine.viterbi(data)
    assert best == pytest.approx(scores.max(), rel=1e-12)
    np.testing.assert_array_equal(path, paths[scores.argmax()])
    counts = engine.expected_counts(data, posteriors=True)
    np.testing.assert_allclose(counts.posteriors, shares(paths, weights, n), atol=1e-12)
    np.testing.assert_array_equal(engine.map_path(data)[1], counts.posteriors.argmax(axis=1))

    steps, durations = np.zeros((n, n)), np.zeros((n, 2, n_frames + 1))
    for path, weight in zip(paths, weights, strict=True):
        segments = runs(path)
        for k, (state, length) in enumerate(segments):
            is_last = k == len(segments) - 1
            durations[state, int(is_last), length - 1] += weight * (not chain.jumps[state, state])
            if not is_last:
                steps[state, segments[k + 1][0]] += weight
    np.testing.assert_allclose(counts.transitions * (1 - np.eye(n)), steps, atol=1e-12)
    np.testing.assert_allclose(counts.durations, durations, atol=1e-12)
    np.testing.assert_allclose(counts.start, counts.posteriors[0], atol=1e-12)


@families
@pytest.mark.parametrize("limit", [0, 3])
@pytest.mark.parametrize("n_frames", [1, 2, 6])
def test_enumeration(backend, family, limit, n_frames):
    rng = np.random.default_rng(n_frames)
    assert_enumerated(random_chain(rng, family, limit=limit), rng.normal(0, 2, (n_frames, 3)))


@pytest.mark.parametrize("density", [0.15, 1])
def test_more_states_than_a_vector_has(backend, density):
    rng, n = np.random.default_rng(0), 19
    chain = random_chain(rng, "poisson", n, scale=1)
    jumps = chain.jumps * ((rng.random((n, n)) < density) | np.roll(np.eye(n, dtype=bool), 1, 1))
    chain = chain._replace(jumps=jumps / jumps.sum(axis=1, keepdims=True))
    assert_exact(chain, rng.normal(0, 3, (60, n)))
    loglik = np.full((3, n), -np.inf)
    loglik[0, 1::2], loglik[1], loglik[2, ::3] = 0, rng.normal(size=n), 0
    paths = every_path(n, 3)
    paths = paths[np.isfinite(loglik[range(3), paths].sum(axis=1))]
    weights, steps = softmax(path_scores(chain, loglik, paths)), np.zeros((n, n))
    np.add.at(steps, (paths[:, :-1], paths[:, 1:]), weights[:, None])
    found = chain.engine(4).expected_counts(Sequences(loglik)).transitions
    np.testing.assert_allclose(found, steps * (1 - np.eye(n)), atol=1e-12)
    drawn = chain.engine().sample_path(Sequences(np.tile(loglik, (4000, 1)), [3] * 4000), 7)[1]
    drawn = shares(drawn.reshape(-1, 3), np.full(4000, 1 / 4000), n)
    np.testing.assert_allclose(drawn, shares(paths, weights, n), atol=0.04)


@families
def test_known_states_and_zero_likelihoods(family):
    rng = np.random.default_rng(1)
    loglik = rng.normal(0, 2, (7, 3))
    loglik[[1, 2, 5], [0, 2, 1]] = -np.inf
    assert_enumerated(random_chain(rng, family), loglik, np.array([-1, -1, -1, 1, -1, -1, 2]))


@families
def test_a_state_that_is_never_left(family):
    rng = np.random.default_rng(2)
    jumps = np.array([[0, 0.7, 0.3], [0, 0, 1], [0, 0, 1]])
    assert_enumerated(random_chain(rng, family)._replace(jumps=jumps), rng.normal(0, 1, (7, 3)))


@families
def test_filtering_and_prediction(family):
    rng = np.random.default_rng(3)
    chain, loglik = random_chain(rng, family), rng.normal(0, 1, (5, 3))
    filtered = chain.engine().filter(Sequences(loglik))[1]
    predicted = np.exp(chain.engine().predictions(Sequences(loglik))[1])
    for t in range(5):
        paths = every_path(3, t + 1)
        for found, last in ((filtered, loglik[t]), (predicted, np.zeros(3))):
            scores = path_scores(chain, np.vstack([loglik[:t], last]), paths)
            expected = shares(paths, np.exp(scores - logsumexp(scores)))[t]
            np.testing.assert_allclose(found[t], expected, atol=1e-12)


@families
def test_drawn_paths_follow_the_posterior(family):
    rng = np.random.default_rng(4)
    chain, loglik, paths = random_chain(rng, family), rng.normal(0, 0.5, (3, 3)), every_path(3, 3)
    scores = path_scores(chain, loglik, paths)
    drawn = chain.engine().sample_path(Sequences(np.tile(loglik, (20_000, 1)), [3] * 20_000), 7)[1]
    counts = np.bincount(drawn.reshape(-1, 3) @ [9, 3, 1], minlength=27)
    assert stats.chisquare(counts, 20_000 * np.exp(scores - logsumexp(scores))).pvalue > 1e-3


@families
def test_simulated_durations_follow_their_law(family):
    rng = np.random.default_rng(5)
    chain = random_chain(rng, family, scale=6)
    segments = np.array(runs(chain.engine().sample_states(rng.random(100_000), 2)))
    assert segments[0, 0] == 2
    for state, expected in enumerate(np.exp(chain.logs(8)[0])):
        own = np.flatnonzero(segments[:-1, 0] == state)
        found = np.bincount(segments[own, 1], minlength=9)[1:9] / len(own)
        np.testing.assert_allclose(found, expected, atol=0.025)
        following = np.bincount(segments[own + 1, 0], minlength=3) / len(own)
        np.testing.assert_allclose(following, chain.jumps[state], atol=0.025)


def assert_exact(chain, loglik):
    score, best, posteriors = log_domain(chain, loglik)
    engine, data = chain.engine(), Sequences(loglik)
    assert engine.score(data) == pytest.approx(score, rel=1e-10)
    np.testing.assert_allclose(engine.posteriors(data)[1], posteriors, atol=1e-9)
    found, path = engine.viterbi(data)
    assert found == pytest.approx(best, rel=1e-10)
    assert path_scores(chain, loglik, [path])[0] == pytest.approx(best, rel=1e-10)


@families
@pytest.mark.parametrize("gap", [0.3, 30, 3000])
def test_segments_far_longer_and_shorter_than_the_model_expects(backend, family, gap):
    rng = np.random.default_rng(6)
    truth = np.repeat([0, 1, 2, 0, 2, 1], [5, 330, 1, 40, 2, 60])
    loglik = rng.normal(size=(len(truth), 3)) - gap * (truth[:, None] != np.arange(3))
    assert_exact(random_chain(rng, family, scale=12), loglik)


def test_durations_whose_probabilities_underflow():
    rng = np.random.default_rng(7)
    truth = np.repeat([0, 1, 0, 1], [3, 4, 300, 2])
    loglik = rng.normal(size=(len(truth), 2)) - 900 * (truth[:, None] != np.arange(2))
    means = np.array([[2000.0], [1.001]])
    assert_exact(Chain(np.full(2, 0.5), 1 - np.eye(2), "poisson", means), loglik)


def test_a_table_with_gaps_and_a_least_duration():
    rng = np.random.default_rng(8)
    hazards = np.zeros((2, 40))
    hazards[0, [19, 20, 39]], hazards[1, 24:] = [0.3, 0.5, 0.2], 0.3
    assert_exact(Chain(np.full(2, 0.5), 1 - np.eye(2), "table", hazards), rng.normal(size=(300, 2)))


@families
@pytest.mark.parametrize("size", [1e7, 1e12, 1e19, 1e200])
def test_a_wild_likelihood_costs_no_digits_after_it(family, size):
    rng = np.random.default_rng(9)
    chain, loglik = random_chain(rng, family, scale=8), rng.normal(size=(80, 3))
    loglik[[10, 30, 31], [0, 1, 1]] = -size
    assert_exact(chain, loglik)


@families
def test_a_state_whose_likelihoods_are_all_wild(family):
    rng = np.random.default_rng(16)
    chain, loglik = random_chain(rng, family, scale=8), rng.normal(size=(80, 3))
    loglik[5:70, 1] = -(10 ** rng.uniform(14, 40, 65))
    assert_exact(chain, loglik)


def test_a_wild_likelihood_that_every_path_needs():
    rng = np.random.default_rng(10)
    chain = random_chain(rng, "poisson")._replace(start=np.array([1.0, 0, 0]))
    loglik = rng.normal(size=(30, 3))
    usual = chain.engine().posteriors(Sequences(loglik))
    loglik[0, 0] -= 1e12
    score, posteriors = chain.engine().posteriors(Sequences(loglik))
    assert score == pytest.approx(usual[0] - 1e12, rel=1e-14)
    np.testing.assert_allclose(posteriors, usual[1], atol=1e-12)


@pytest.mark.parametrize("family", ["negative-binomial", "table"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_geometric_durations_give_the_plain_model(backend, family, is_sparse):
    rng = np.random.default_rng(11)
    chain, leave = random_chain(rng, family, n=5), rng.uniform(0.02, 0.5, (5, 1))
    plain = Engine(chain.start, chain.jumps * leave + np.diag(1 - leave[:, 0]), Emissions())
    parameters = leave if family == "table" else np.hstack([1 / leave, np.ones((5, 1))])
    jumps = scipy.sparse.csr_array(chain.jumps) if is_sparse else chain.jumps
    engine = chain._replace(parameters=parameters, jumps=jumps).engine()
    data = Sequences(rng.normal(0, 1.5, (6000, 5)), [3000, 0, 1, 2999, 0])
    np.testing.assert_allclose(engine.score_sequences(data), plain.score_sequences(data), 1e-12)
    for method in (Engine.posteriors, Engine.filter, Engine.viterbi):
        found, expected = method(engine, data), method(plain, data)
        assert found[0] == pytest.approx(expected[0], rel=1e-12)
        np.testing.assert_allclose(found[1], expected[1], atol=1e-11)


@families
def test_threads_change_no_bit(set_threads, family):
    rng = np.random.default_rng(12)
    engine = random_chain(rng, family, scale=10).engine(400)
    lengths = rng.integers(0, 400, 60)
    data, results = Sequences(rng.normal(size=(lengths.sum(), 3)), lengths), []
    for count in (1, 3):
        set_threads(count)
        counts = engine.expected_counts(data, posteriors=True)
        results.append([*counts, *engine.viterbi(data), *engine.sample_path(data, 1)])
    np.testing.assert_equal(*results)


def test_single_precision():
    rng = np.random.default_rng(13)
    chain, data = random_chain(rng, "poisson", scale=10), Sequences(rng.normal(size=(3000, 3)))
    found = chain.engine(dtype=np.float32).posteriors(data)[1]
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, chain.engine().posteriors(data)[1], atol=1e-5)


@pytest.mark.parametrize("method", [Engine.posteriors, Engine.viterbi, Engine.filter])
def test_an_impossible_frame_is_named(method):
    engine = random_chain(np.random.default_rng(14), "poisson", limit=4).engine()
    data = Sequences(np.zeros((12, 3)), [3, 9], np.array([-1] * 4 + [1] * 8))
    assert engine.score(data) == -np.inf
    with pytest.raises(ValueError, match=r"sequence 1 .* its frame 5 \(row 8"):
        method(engine, data)


@pytest.mark.parametrize("method", [Engine.score, Engine.viterbi])
def test_a_bad_value_is_named(method):
    loglik = np.zeros((3000, 3))
    loglik[2900, 1] = np.nan
    with pytest.raises(ValueError, match=r"loglik\[2900, 1\]"):
        method(random_chain(np.random.default_rng(15), "poisson").engine(), Sequences(loglik))
