"""From path enumeration to the plain reference, and from that to every back end."""

import functools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import problems
import reference
from elmark import trellis
from elmark._core.engine import Emissions, Engine, Family
from elmark._core.sequences import Sequences


@pytest.mark.parametrize("chain", ["dense", "zeros", "left_to_right"])
@pytest.mark.parametrize("likelihoods", ["mild", "sharp", "forbidden"])
def test_reference_agrees_with_enumeration(chain, likelihoods):
    startprob, transmat, loglik, _ = problems.make(0, 3, 5, chain, likelihoods)
    paths, log_probs = reference.enumerate_paths(startprob, transmat, loglik)
    total = np.logaddexp.reduce(log_probs)
    weights = np.exp(log_probs - total)
    visits = np.eye(3)[paths]
    result = reference.infer(startprob, transmat, loglik)
    assert result.log_prob == pytest.approx(total, rel=1e-12)
    assert result.viterbi == pytest.approx(log_probs.max(), rel=1e-12)
    assert_allclose(result.posteriors, np.einsum("p,pti->ti", weights, visits), atol=1e-11)
    steps = np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:])
    assert_allclose(result.transitions, steps, atol=1e-11)


@functools.cache
def solved(*settings, dtype=np.float64):
    startprob, transmat, loglik, lengths = problems.make(*settings)
    problem = startprob, transmat, loglik.astype(dtype), lengths
    return problem, reference.infer(*problem)


def check_everything(problem, expected, tolerance, as_sparse=False):
    startprob, transmat, loglik, lengths = problem
    given = (
        startprob,
        scipy.sparse.csr_array(transmat) if as_sparse else transmat,
        loglik,
        lengths,
    )
    close = functools.partial(assert_allclose, rtol=tolerance, atol=tolerance)

    close(trellis.log_likelihood(*given), expected.log_prob)
    log_prob, path = trellis.viterbi(*given)
    close(log_prob, expected.viterbi)
    close(reference.path_log_prob(startprob, transmat, loglik, path, lengths), expected.viterbi)
    log_prob, posteriors = trellis.posteriors(*given)
    close(log_prob, expected.log_prob)
    close(posteriors, expected.posteriors)

    log_prob, starts, transitions, posteriors = trellis.expected_counts(*given)
    close(log_prob, expected.log_prob)
    close(starts, expected.starts)
    close(transitions.toarray() if as_sparse else transitions, expected.transitions)
    close(posteriors, expected.posteriors)

    _, log_alpha, log_c = trellis.forward(*given)
    close(log_alpha, expected.log_alpha)
    close(log_c, expected.log_c)
    close(trellis.backward(*given), expected.log_beta)

    engine, data = Engine(*given[:2], Emissions(), dtype=loglik.dtype), Sequences(loglik, lengths)
    close(engine.score_sequences(data), expected.scores)
    close(engine.filter(data)[1], np.exp(expected.log_alpha))
    chosen = np.take_along_axis(expected.posteriors, engine.map_path(data)[1][:, None], 1)
    close(chosen[:, 0], expected.posteriors.max(1))


def random_settings(seed):
    rng = np.random.default_rng(seed)
    chains, likelihoods = list(problems.CHAINS), list(problems.LIKELIHOODS)
    n_states = int(rng.choice([1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 17, 23, 37]))
    n_frames = int(rng.choice([1, 2, 9, 70, 300, 1100, 2500]))
    return (
        seed,
        n_states,
        min(n_frames, 16000 // n_states),
        chains[seed % len(chains)],
        likelihoods[seed // len(chains) % len(likelihoods)],
        [None, 4, 60][rng.integers(3)],
    )


@pytest.mark.parametrize("settings", [random_settings(seed) for seed in range(150)], ids=str)
def test_double_precision(backend, settings):
    check_everything(*solved(*settings), 1e-9, as_sparse=settings[0] % 7 == 0)


@pytest.mark.parametrize("seed", range(50))
def test_single_precision(backend, seed):
    settings = random_settings(seed)
    # Single precision rounds a gap between log-likelihoods, and so a posterior, by 1e-7 of the gap.
    tolerance = 2e-2 if settings[4] in ("sharp", "comebacks") else 2e-4
    check_everything(*solved(*settings, dtype=np.float32), tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        (1, 2, 12000, "sticky", "long_gap", None),
        (2, 5, 9000, "sticky", "long_gap", 3000),
        (3, 3, 6000, "tiny", "comebacks", None),
        (4, 6, 6000, "zeros", "forbidden", None),
        (5, 19, 3000, "jump_by_column", "long_gap", None),
        (6, 45, 900, "banded", "sharp", None),
        (7, 45, 900, "banded", "mild", 50),
        (10, 46, 900, "wide_band", "mild", 20),
        (11, 71, 300, "wide_band", "comebacks", 20),
        (12, 3, 12000, "left_to_right", "comebacks", None),
        (13, 4, 9001, "cycle", "forbidden", None),
        (14, 61, 1500, "sticky", "mild", None),
        (15, 67, 700, "dense", "long_gap", 40),
        (16, 130, 90, "zeros", "forbidden", None),
        (17, 50, 400, "tiny", "comebacks", 20),
        (18, 150, 700, "wide_band", "mild", None),
        (19, 131, 300, "window", "mild", None),
        (20, 131, 300, "window", "sharp", 20),
        (8, 200, 30, "dense", "mild", None),
        (9, 390, 6, "zeros", "sharp", None),
    ],
    ids=str,
)
def test_long_sequences_and_many_states(backend, settings):
    check_everything(*solved(*settings), 1e-9)


def test_ties_between_many_states_go_to_the_lowest(backend):
    n = 70
    loglik = np.random.default_rng(0).integers(-3, 1, (400, n)).astype(float)
    _, path = trellis.viterbi(np.full(n, 1 / n), np.full((n, n), 1 / n), loglik, [10] * 40)
    assert (path == loglik.argmax(1)).all()


def test_an_unreachable_leader_costs_no_digits_where_both_ends_meet(backend):
    startprob, transmat, loglik, _ = problems.make(0, 2, 20_000, "identity")
    loglik[:, 1] = loglik[:, 0] + 1e-4
    expected = trellis.posteriors(startprob * 0 + 0.5, transmat, loglik)[1]
    with_leader = np.c_[loglik, np.full(len(loglik), 1e4)]
    posteriors = trellis.posteriors([0.5, 0.5, 0], np.eye(3), with_leader)[1]
    assert_allclose(expected[:, 1], 1 / (1 + np.exp(-2)), atol=1e-9)
    assert_allclose(posteriors[:, :2], expected, atol=1e-9)


def test_labels_and_gaussian_statistics_from_both_ends(backend):
    startprob, transmat, _, _ = problems.make(0, 4, 1, "left_to_right")
    rng, means = np.random.default_rng(1), np.arange(4.0).reshape(4, 1, 1)
    states = np.repeat(np.arange(4), [1000, 4000, 2000, 5000])
    frames = rng.normal(states, 2)[:, None]
    labels = np.where(rng.random(len(states)) < 0.002, states, -1)
    engine = Engine(startprob, transmat, Emissions(Family.GAUSSIAN, means, means * 0 + 4))
    loglik = engine.log_likelihoods(Sequences(frames))
    loglik[(labels[:, None] >= 0) & (labels[:, None] != np.arange(4))] = -np.inf
    expected = reference.infer(startprob, transmat, loglik)
    data = Sequences(frames, labels=labels)
    counts = engine.expected_counts(data)
    assert_allclose(counts.transitions, expected.transitions, rtol=1e-9, atol=1e-9)
    first = (expected.posteriors * (frames - means.ravel())).sum(0)
    assert_allclose(counts.first.ravel(), first, rtol=1e-9)
    assert engine.viterbi(data)[0] == pytest.approx(expected.viterbi, rel=1e-12)
    slopes = (expected.posteriors * (means.ravel() - frames)).sum(1) / 4
    assert_allclose(engine.gradient(data)[1].ravel(), slopes, atol=1e-9)


@pytest.mark.parametrize(("dtype", "huge"), [(np.float64, 1e20), (np.float32, 1e10)])
@pytest.mark.parametrize("n", [3, 7, 11])
@pytest.mark.parametrize("lengths", [None, [5] * 16])
def test_posteriors_sum_to_one_beside_huge_log_likelihoods(backend, dtype, huge, n, lengths):
    startprob, transmat = np.eye(n)[0], np.eye(n)
    transmat[:2, :2] = [[0.999, 0.001], [0.3, 0.7]]
    loglik = np.zeros((80, n), dtype)
    for sign in (1, -1):
        loglik[:, :2] = sign * huge
        posteriors = trellis.posteriors(startprob, transmat, loglik, lengths)[1]
        assert_allclose(posteriors.sum(1), 1, atol=1e-5)
        assert not posteriors[:, 2:].any()
