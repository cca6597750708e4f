"""Each family's likelihoods and statistics, against scipy's densities and the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import problems
import reference
from elmark._core.engine import Emissions, Engine, Family
from elmark._core.sequences import Sequences

SIZES = [(1, 1, 5), (2, 1, 900), (3, 2, 1), (5, 3, 37), (7, 5, 700), (18, 9, 300)]
sizes = pytest.mark.parametrize(("n", "d", "frames"), SIZES)
precisions = pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-3)])
gaps = pytest.mark.parametrize("missing", [0, 0.3])


def run(emissions, X, loglik, dtype, tolerance):
    """Check inference; return the engine's counts and the reference posteriors."""
    startprob, transmat, _, lengths = problems.make(0, *loglik.shape[::-1], typical_length=200)
    expected = reference.infer(startprob, transmat, loglik, lengths)
    engine, data = Engine(startprob, transmat, emissions, dtype=dtype), Sequences(X, lengths)
    assert engine.viterbi(data)[0] == pytest.approx(expected.viterbi, tolerance, tolerance)
    counts = engine.expected_counts(data, posteriors=True)
    assert counts.log_prob == pytest.approx(expected.log_prob, tolerance, tolerance)
    assert_allclose(counts.posteriors, expected.posteriors, atol=tolerance)
    return counts, expected.posteriors


def with_gaps(rng, X, share, whole=False):
    lost = rng.random((len(X), 1 if whole else X.shape[1])) < share
    return np.where(lost, np.nan, X) if share else X


@pytest.mark.parametrize(("n", "d", "frames"), SIZES + [(3, d, 900) for d in (8, 14, 15, 30, 31)])
@precisions
@gaps
def test_categorical(backend, n, d, frames, dtype, tolerance, missing):
    rng = np.random.default_rng(n)
    table = problems.normalised(rng.random((n, d + 1)))
    symbols = rng.integers(0, d + 1, (frames, 1))
    X = with_gaps(rng, symbols, missing)
    loglik = np.where(np.isnan(X), 0, np.log(table.T[symbols[:, 0]]))
    counts, posteriors = run(Emissions(Family.CATEGORICAL, table), X, loglik, dtype, tolerance)
    assert_allclose(counts.first, posteriors.T @ (np.arange(d + 1) == X), tolerance, tolerance)
    assert_allclose(counts.weights, counts.first.sum(1))


@pytest.mark.parametrize("symbols", [3, 15, 16, 31, 32])
@pytest.mark.parametrize("offset", [0, -0.5, -100, 2.0**52, np.inf])
def test_every_size_of_alphabet_refuses_other_symbols(backend, symbols, offset):
    table = np.full((2, symbols), 1 / symbols)
    engine = Engine([0.5, 0.5], np.full((2, 2), 0.5), Emissions(Family.CATEGORICAL, table))
    X = np.zeros((3000, 1))
    X[1234] = symbols + offset
    for call in (engine.score, engine.viterbi):
        with pytest.raises(ValueError, match=r"1234.*symbols are whole numbers"):
            call(Sequences(X))


@sizes
@precisions
@gaps
def test_poisson(backend, n, d, frames, dtype, tolerance, missing):
    rng = np.random.default_rng(n)
    rates = rng.random((n, d)) * 9
    rates[1:, 0] *= rng.random(n - 1) < 0.5
    X = with_gaps(rng, rng.poisson(3, (frames, d)), missing)
    loglik = np.nansum(stats.poisson.logpmf(X[:, None], rates), axis=2)
    counts, posteriors = run(Emissions(Family.POISSON, rates), X, loglik, dtype, tolerance)
    weights = posteriors * ~np.isnan(X).all(1, keepdims=True)
    assert_allclose(counts.missing, weights.T @ np.isnan(X), tolerance, tolerance)
    completed = np.where(np.isnan(X[:, None]), rates, X[:, None])
    assert_allclose(counts.weights, weights.sum(0), tolerance, tolerance)
    assert_allclose(counts.first, np.einsum("tn,tnd->nd", weights, completed), tolerance, tolerance)


@sizes
@gaps
@pytest.mark.parametrize("trials", [6, 5000])
def test_multinomial(backend, n, d, frames, missing, trials):
    rng = np.random.default_rng(n)
    table = problems.normalised(rng.random((n, d + 1)))
    draws = rng.multinomial(trials, table[0], frames)
    X = with_gaps(rng, draws, missing, whole=True)
    loglik = stats.multinomial.logpmf(draws[:, None], trials, table) * ~np.isnan(X[:, :1])
    counts, posteriors = run(Emissions(Family.MULTINOMIAL, table), X, loglik, "f8", 1e-9)
    assert_allclose(counts.first, posteriors.T @ np.nan_to_num(X), 1e-9, 1e-9)


def conditional(x, mean, covariance):
    """The log density of the known features, and the mean and covariance given them."""
    known = ~np.isnan(x)
    inner = covariance[np.ix_(known, known)]
    gain, deviation = covariance[:, known] @ np.linalg.inv(inner), (x - mean)[known]
    distance = deviation @ np.linalg.solve(inner, deviation)
    log_density = -(np.linalg.slogdet(2 * np.pi * inner)[1] + distance) / 2
    return log_density, mean + gain @ deviation, covariance - gain @ covariance[known]


@pytest.mark.parametrize(("n", "d", "frames"), [(1, 1, 5), (3, 2, 1), (2, 5, 300), (5, 9, 70)])
@precisions
@gaps
@pytest.mark.parametrize("m", [1, 3])
@pytest.mark.parametrize("full", [False, True])
def test_gaussian_mixtures(backend, n, d, frames, dtype, tolerance, missing, m, full):
    rng = np.random.default_rng(n)
    means, weights = rng.normal(50, 1, (n, m, d)), problems.normalised(rng.random((n, m)))
    centres = means + rng.normal(size=means.shape)
    factors = rng.normal(size=(n, m, d, d)) * (1 if full else np.eye(d))
    matrices = factors @ factors.swapaxes(2, 3) + np.eye(d) / 2
    covariances = matrices if full else np.diagonal(matrices, axis1=2, axis2=3)
    X = with_gaps(rng, rng.normal(50, 2, (frames, d)), missing)

    parts = [conditional(x, means[c], matrices[c]) for x in X for c in np.ndindex(n, m)]
    logs, completed, spread = (
        np.reshape(values, (frames, n, m, *np.shape(values[0])))
        for values in zip(*parts, strict=True)
    )
    logs = logs + np.log(weights)
    emissions = Emissions(Family.GAUSSIAN, means, covariances, weights, centres)
    counts, posteriors = run(emissions, X, special.logsumexp(logs, 2), dtype, tolerance)

    shares = posteriors[:, :, None] * special.softmax(logs, 2)
    shares[np.isnan(X).all(1)] = 0
    imputed = np.einsum("tnm,td->nmd", shares, np.isnan(X)) * (not full)
    assert_allclose(counts.missing, imputed, tolerance, tolerance)
    z = completed - centres
    second = np.einsum("tnm,tnmij->nmij", shares, z[..., None] * z[..., None, :] + spread)
    assert_allclose(counts.weights, shares.sum(0), tolerance, tolerance)
    assert_allclose(counts.first, np.einsum("tnm,tnmd->nmd", shares, z), tolerance, 10 * tolerance)
    expected = second if full else np.diagonal(second, axis1=2, axis2=3)
    assert_allclose(counts.second, expected, tolerance, 10 * tolerance)

    startprob, transmat, _, lengths = problems.make(0, n, frames, typical_length=200)
    _, gradient = Engine(startprob, transmat, emissions, dtype=dtype).gradient(
        Sequences(X, lengths)
    )
    slopes = np.linalg.solve(matrices, (means - completed)[..., None])[..., 0]
    assert_allclose(gradient, np.einsum("tnm,tnmd->td", shares, slopes), tolerance, 10 * tolerance)


@pytest.mark.parametrize("full", [False, True])
def test_states_far_apart_lose_no_digits(backend, full):
    means = np.array([[0, 0], [1e12, -1e12], [1e12 + 1, -1e12]])[:, None]
    X = means[np.arange(60) % 3, 0] + np.random.default_rng(0).normal(size=(60, 2))
    covariances = np.ones((3, 1, 2))[..., None] * np.eye(2) if full else np.ones((3, 1, 2))
    loglik = stats.norm.logpdf(X[:, None] - means[:, 0]).sum(2)
    run(Emissions(Family.GAUSSIAN, means, covariances), X, loglik, "f8", 1e-9)


def test_denormal_emission_probabilities_count(backend):
    table = np.array([[1, 1e-320], [1, 3e-320]])
    X = np.array([[0], [1], [1], [0]])
    run(Emissions(Family.CATEGORICAL, table), X, reference.log(table).T[X[:, 0]], "f8", 1e-9)


@pytest.mark.parametrize("frames", [7, 3000])
def test_labels_forbid_other_states(backend, frames):
    startprob, transmat, loglik, _ = problems.make(0, 5, frames)
    labels = np.random.default_rng(0).integers(-5, 5, frames).clip(-1)
    labels[0] = -1
    allowed = (labels[:, None] < 0) | (labels[:, None] == np.arange(5))
    expected = reference.infer(startprob, transmat, np.where(allowed, loglik, -np.inf))
    counts = Engine(startprob, transmat, Emissions()).expected_counts(
        Sequences(loglik, None, labels)
    )
    assert counts.log_prob == pytest.approx(expected.log_prob, 1e-12)
    assert_allclose(counts.transitions, expected.transitions, 1e-9)


@pytest.mark.parametrize("frames", [7, 3000])
def test_tied_states_are_reported_as_their_emitters(backend, frames):
    emitter = np.array([0, 0, 2, 1, 1, 1, 2])
    startprob, transmat, loglik, _ = problems.make(0, 7, frames, "zeros")
    loglik = loglik[:, :3]
    expected = reference.infer(startprob, transmat, loglik[:, emitter])
    engine, data = (
        Engine(startprob, transmat, Emissions(), emitter_of_state=emitter),
        Sequences(loglik),
    )
    assert_allclose(engine.posteriors(data)[1], expected.posteriors @ np.eye(3)[emitter], atol=1e-9)
    assert_allclose(
        engine.filter(data)[1], np.exp(expected.log_alpha) @ np.eye(3)[emitter], atol=1e-9
    )
    _, states = Engine(startprob, transmat, Emissions()).viterbi(Sequences(loglik[:, emitter]))
    assert_array_equal(engine.viterbi(data)[1], emitter[states])


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 1e-5)])
@pytest.mark.parametrize("size", [10**3, 10**6, 10**9])
def test_large_counts_do_not_cancel(backend, dtype, tolerance, size):
    # By Stirling's series, at the rate itself and one count above it.
    at_rate = -np.log(2 * np.pi * size) / 2 - 1 / (12 * size) + 1 / (360 * size**3)
    emissions = Emissions(Family.POISSON, np.array([[size, 0.3]]))
    X = np.array([[size, np.nan], [size + 1, np.nan], [np.nan, np.nan]])
    logs = Engine([1], [[1]], emissions, dtype=dtype).log_likelihoods(Sequences(X))
    assert_allclose(logs[:, 0], [at_rate, at_rate - np.log1p(1 / size), 0], atol=tolerance)

    emissions = Emissions(Family.MULTINOMIAL, np.array([[0.5, 0.5]]))
    score = Engine([1], [[1]], emissions, dtype=dtype).score(Sequences(np.array([[size, size]])))
    even_split = -np.log(np.pi * size) / 2 - 1 / (8 * size) + 1 / (192 * size**3)
    assert score == pytest.approx(even_split, abs=tolerance)


@pytest.mark.parametrize(("means", "variance"), [([0, 1], 1e-42), ([0, 1], 1e40), ([0, 1e39], 1)])
def test_single_precision_refuses_gaussians_beyond_its_range(means, variance):
    emissions = Emissions(
        Family.GAUSSIAN, np.reshape(means, (2, 1, 1)), np.full((2, 1, 1), variance)
    )
    with pytest.raises(ValueError, match="out of range in this precision"):
        Engine([1, 0], np.full((2, 2), 0.5), emissions, dtype="f4")
