"""The k best paths, sampled paths, and streams."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import problems
import reference
from elmark._core.engine import Emissions, Engine, Family
from elmark._core.sequences import Sequences


def prepared(*settings):
    startprob, transmat, loglik, _ = problems.make(*settings)
    return Engine(startprob, transmat, Emissions()), loglik, (startprob, transmat, loglik)


@pytest.mark.parametrize(
    "settings",
    [(0, 3, 6), (1, 3, 6, "zeros", "forbidden"), (2, 20, 2, "jump_by_row"), (3, 21, 2, "banded")],
)
@pytest.mark.parametrize("k", [1, 40, 10**12])
def test_best_paths_are_the_top_of_the_enumeration(backend, settings, k):
    engine, loglik, problem = prepared(*settings)
    _, every = reference.enumerate_paths(*problem)
    log_probs, paths = engine.best_paths(Sequences(loglik), k)
    assert_allclose(log_probs, np.sort(every[every > -np.inf])[::-1][:k], rtol=1e-12)
    assert_allclose([reference.path_log_prob(*problem, p) for p in paths], log_probs, rtol=1e-12)
    assert len(np.unique(paths, axis=0)) == len(paths)


def test_best_paths_of_a_long_sequence_start_with_viterbi():
    engine, loglik, problem = prepared(0, 6, 20000)
    log_probs, paths = engine.best_paths(Sequences(loglik), 3)
    assert_array_equal(paths[0], engine.viterbi(Sequences(loglik))[1])
    assert_allclose([reference.path_log_prob(*problem, p) for p in paths], log_probs, rtol=1e-12)


@pytest.mark.parametrize("chain", ["dense", "zeros"])
def test_sampled_paths_follow_the_posterior(backend, chain):
    engine, loglik, problem = prepared(0, 3, 4, chain)
    paths, log_probs = reference.enumerate_paths(*problem)
    draws = 40000
    _, sampled = engine.sample_path(Sequences(np.tile(loglik, (draws, 1)), [4] * draws), 7)
    seen = np.bincount(sampled.reshape(draws, 4) @ 3 ** np.arange(3, -1, -1), minlength=len(paths))
    expected = draws * np.exp(log_probs - np.logaddexp.reduce(log_probs))
    assert not seen[expected == 0].any()
    assert np.all(np.abs(seen - expected) < 5 * np.sqrt(expected) + 3)


def test_a_sampled_path_is_possible_across_seams(backend):
    engine, loglik, problem = prepared(0, 5, 30000, "zeros", "comebacks")
    first, second = (engine.sample_path(Sequences(loglik), seed)[1] for seed in (1, 2))
    assert np.isfinite(reference.path_log_prob(*problem, first))
    assert 0.1 < np.mean(first != second) < 0.9


@pytest.mark.parametrize(
    "settings",
    [
        (0, 3, 150),
        (1, 4, 150, "tiny", "sharp"),
        (2, 20, 90, "banded"),
        (3, 70, 80),
        (4, 20, 80, "jump_by_row"),
    ],
)
@pytest.mark.parametrize("lag", [0, 3, 500])
def test_a_stream_decides_from_the_best_path_so_far(backend, settings, lag):
    engine, loglik, _ = prepared(*settings)
    stream = engine.stream(lag)
    for _ in range(2):  # finishing starts it anew
        pushed = [stream.push(Sequences(part)) for part in np.split(loglik, [1, 2, 2, 9, 70])]
        log_prob, filtered = engine.filter(Sequences(loglik))
        assert stream.log_prob == pytest.approx(log_prob, rel=1e-12)
        assert_allclose(np.concatenate([p[0] for p in pushed]), filtered, atol=1e-11)
        expected = [
            engine.viterbi(Sequences(loglik[: t + lag + 1]))[1][t] for t in range(len(loglik))
        ]
        assert_array_equal(np.concatenate([*(p[1] for p in pushed), stream.finish()]), expected)


def test_a_long_push_equals_viterbi():
    engine, loglik, _ = prepared(0, 7, 60000)
    stream = engine.stream(100)
    filtered, decided = stream.push(Sequences(loglik))
    assert_allclose(filtered, engine.filter(Sequences(loglik))[1], atol=1e-10)
    assert_array_equal(np.r_[decided, stream.finish()], engine.viterbi(Sequences(loglik))[1])


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_refused_push_changes_nothing(bad):
    engine, loglik, _ = prepared(0, 3, 20)
    stream = engine.stream(50)
    stream.push(Sequences(loglik[:10]))
    with pytest.raises(ValueError, match=r"loglik\[1, 0\]|its frame 11 "):
        stream.push(Sequences(np.array([[0, 0, -9], [bad] * 3])))
    stream.push(Sequences(loglik[10:]))
    assert stream.log_prob == pytest.approx(engine.score(Sequences(loglik)), rel=1e-12)
    assert_array_equal(stream.finish(), engine.viterbi(Sequences(loglik))[1])


def test_sampled_states_follow_the_chain():
    startprob, transmat, _, _ = problems.make(0, 20, 1, "banded")
    uniforms = np.r_[0, 1 - 2.0**-53, np.random.default_rng(0).random(400000)]
    states = Engine(startprob, transmat, Emissions()).sample_states(uniforms)
    steps = np.bincount(states[:-1] * 20 + states[1:], minlength=400).reshape(20, 20)
    expected = steps.sum(1, keepdims=True) * transmat
    assert not steps[transmat == 0].any()
    assert np.all(np.abs(steps - expected) <= 5 * np.sqrt(expected) + 1)


@pytest.mark.parametrize("frames", [0, 3, 2000])
def test_log_likelihoods_alone(backend, frames):
    rates = np.array([[1.0], [4.0], [9.0]])
    X = np.random.default_rng(0).poisson(3, (frames, 1))
    engine = Engine([1, 0, 0], np.eye(3), Emissions(Family.POISSON, rates))
    assert_allclose(engine.log_likelihoods(Sequences(X)), stats.poisson.logpmf(X, rates.T))


@pytest.mark.parametrize("with_inputs", [False, True])
def test_a_stream_keeps_every_digit_of_a_state_that_lags_far(backend, with_inputs):
    loglik = np.random.default_rng(0).normal(0, 0.01, (400, 2))
    loglik[0], loglik[-1] = (0, -1e9), (-1e9, 0)
    transmat = np.array([np.eye(2)] if with_inputs else np.eye(2))
    stream = Engine([0.5, 0.5], transmat, Emissions()).stream(None)
    for frame in loglik:
        filtered, _ = stream.push(Sequences(frame[None], inputs=[0] if with_inputs else None))
    lead = (loglik[1:-1, 0] - loglik[1:-1, 1]).sum()
    assert filtered[0, 0] == pytest.approx(1 / (1 + np.exp(-lead)), abs=1e-9)


def test_many_sequences_are_sampled_as_each_alone():
    rng = np.random.default_rng(0)
    engine = Engine(np.full(4, 1 / 4), rng.dirichlet(np.ones(4), (3, 4)), Emissions())
    offsets, firsts = np.array([0, 7, 7, 8, 60]), np.array([-1, 0, 2, 3])
    uniforms, inputs = rng.random(60), rng.integers(3, size=(60, 1))
    parts = np.split(np.arange(60), offsets[1:-1])
    each = [
        engine.sample_states(uniforms[rows], first, inputs[rows])
        for rows, first in zip(parts, firsts.tolist(), strict=True)
    ]
    assert_array_equal(engine.sample_sequences(uniforms, offsets, firsts, inputs), np.hstack(each))
