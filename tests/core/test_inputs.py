"""Transitions that depend on inputs, and regression emissions."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import problems
import reference
from elmark import trellis
from elmark._core.engine import Emissions, Engine, Family, Logistic
from elmark._core.sequences import Sequences

close = functools.partial(assert_allclose, rtol=1e-9, atol=1e-9)


@functools.cache
def make(kind, seed, n, frames, chain="dense", likelihoods="mild", typical_length=None):
    """Return the engine's arguments, the data's, the steps of each frame and the reference."""
    rng = np.random.default_rng(seed)
    startprob, transmat, loglik, lengths = problems.make(
        seed, n, frames, chain, likelihoods, typical_length
    )
    if kind == "tables":
        count = 4 + seed % 2  # lanes pick from up to four tables; a fifth is never used
        transmat = problems.normalised(
            np.array([problems.CHAINS[chain](rng, n) for _ in range(count)])
        )
        inputs = rng.integers(0, 4, frames)
        steps, features = reference.log(transmat)[inputs], np.eye(count)[inputs]
    else:
        coefficients = np.dstack(
            [reference.log(transmat).astype(float), rng.normal(size=(n, n, 2))]
        )
        inputs = rng.normal(7, 1, (frames, 2))
        features = np.c_[np.ones(frames), inputs - 7]
        logits = coefficients[..., 0] + np.einsum("ijk,tk->tij", coefficients[..., 1:], inputs - 7)
        steps = logits.astype(np.longdouble) - reference.logsumexp(logits, 2)[..., None]
        transmat = Logistic(coefficients, np.full(2, 7.0))
    steps = steps.view(reference.LogSteps)
    expected = reference.infer(startprob, steps, loglik, lengths)
    expected.features, expected.steps = features, steps
    return (startprob, transmat, Emissions()), (loglik, lengths, None, inputs), expected


kinds = pytest.mark.parametrize("kind", ["tables", "logistic"])
SETTINGS = [
    (0, 1, 9),
    (1, 2, 1),
    (2, 2, 3000, "sticky"),
    (3, 3, 2000, "dense", "mild", 7),
    (4, 5, 100, "zeros", "sharp"),
    (5, 4, 1500, "left_to_right", "comebacks", 40),
    (6, 7, 1500, "tiny", "comebacks"),
    (7, 19, 800, "dense", "long_gap", 300),
    (8, 37, 200, "banded", "sharp", 10),
    (9, 3, 700, "identity", "comebacks"),
    (10, 3, 2000, "sticky", "mild", 300),
    (12, 4, 2000, "zeros", "mild", 30),
]


@kinds
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_inference_agrees_with_the_reference(backend, kind, settings):
    model, batch, expected = make(kind, *settings)
    engine, data = Engine(*model), Sequences(*batch)
    joint = functools.partial(
        reference.path_log_prob, model[0], expected.steps, batch[0], lengths=batch[1]
    )
    close(engine.score_sequences(data), expected.scores)
    log_prob, path = engine.viterbi(data)
    close([log_prob, joint(path)], expected.viterbi)
    assert np.isfinite(joint(engine.sample_path(data, 0)[1]))
    close(engine.forward(data)[1], expected.log_alpha)

    counts = engine.expected_counts(data, posteriors=True)
    close(counts.posteriors, expected.posteriors)
    by_feature = np.einsum("tij,tk->ijk", expected.transitions, expected.features)
    if kind == "tables":
        close(counts.transitions, by_feature.transpose(2, 0, 1))
        close(trellis.backward(*model[:2], *batch[:2], inputs=batch[3]), expected.log_beta)
    else:
        close(counts.transitions, by_feature)
        weights = expected.transitions.sum(2, keepdims=True) * np.exp(expected.steps).astype(float)
        close(counts.curvature, np.einsum("tij,tk,tl->ijkl", weights, *[expected.features] * 2))


@kinds
def test_single_precision(backend, kind):
    model, batch, expected = make(kind, *SETTINGS[3])
    counts = Engine(*model, dtype=np.float32).expected_counts(Sequences(*batch), posteriors=True)
    assert_allclose(counts.posteriors, expected.posteriors, atol=1e-4)
    assert counts.log_prob == pytest.approx(expected.log_prob, rel=1e-6)


def test_the_worked_case():
    tables = [[[0.9, 0.1], [0.2, 0.8]], [[0.1, 0.9], [0.7, 0.3]]]
    problem = [0.6, 0.4], tables, np.log([[0.7, 0.2], [0.3, 0.8]])[[0, 0, 1, 0, 1]]
    inputs = [1, 0, 1, 1, 0]
    assert trellis.log_likelihood(*problem, inputs=inputs) == pytest.approx(-3.092298, abs=1e-6)
    log_prob, path = trellis.viterbi(*problem, inputs=inputs)
    assert log_prob == pytest.approx(-3.680723, abs=1e-6)
    assert_array_equal(path, [0, 0, 1, 0, 0])


@kinds
def test_best_paths_are_the_top_of_the_enumeration(kind):
    model, batch, expected = make(kind, 0, 3, 5)
    _, every = reference.enumerate_paths(model[0], expected.steps, batch[0])
    close(Engine(*model).best_paths(Sequences(*batch), 30)[0], np.sort(every)[::-1][:30])


@kinds
@pytest.mark.parametrize("settings", [SETTINGS[2], SETTINGS[4]], ids=str)
def test_a_stream_takes_inputs_with_its_frames(backend, kind, settings):
    model, (loglik, _, _, inputs), expected = make(kind, *settings)
    engine = Engine(*model)
    stream, parts = engine.stream(len(loglik)), np.split(np.arange(len(loglik)), [1, 2, 2, 40])
    filtered = [stream.push(Sequences(loglik[rows], inputs=inputs[rows]))[0] for rows in parts]
    close(np.concatenate(filtered), np.exp(expected.log_alpha))
    close(stream.log_prob, expected.log_prob)
    assert_array_equal(stream.finish(), engine.viterbi(Sequences(loglik, inputs=inputs))[1])


@kinds
def test_sampled_states_follow_the_inputs(kind):
    model, batch, expected = make(kind, 0, 3, 6000)
    states = Engine(*model).sample_states(np.random.default_rng(1).random(6000), inputs=batch[3])
    chances = np.exp(expected.steps[np.arange(1, 6000), states[:-1]]).astype(float)
    surprise = expected.features[1:].T @ (np.eye(3)[states[1:]] - chances)
    assert np.abs(surprise).max() < 4 * np.sqrt(6000 / 4)


@kinds
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e200])
def test_the_first_input_of_a_sequence_is_not_read_and_others_are_checked(backend, kind, bad):
    model, (loglik, lengths, _, inputs), expected = make(kind, *SETTINGS[3])
    firsts = (np.cumsum(lengths) - lengths)[lengths > 0]
    inputs = inputs.astype(float)
    inputs[firsts] = bad
    close(
        Engine(*model).expected_counts(Sequences(loglik, lengths, None, inputs)).start,
        expected.starts,
    )
    row = np.setdiff1d(np.arange(1500, 2000), firsts)[0]
    inputs[row] = bad
    with pytest.raises(ValueError, match=rf"inputs\[{row}"):
        Engine(*model).score(Sequences(loglik, lengths, None, inputs))


@pytest.mark.parametrize(
    ("transmat", "inputs", "message"),
    [
        ([np.eye(2)] * 2, None, "need inputs"),
        (np.eye(2), [0, 0, 0], "do not depend on any"),
        ([np.eye(2)] * 2, [0, 1], r"inputs must have shape \(3, 1\)"),
        (
            [np.eye(2)] * 2,
            [0, 1, 2],
            r"inputs\[2\] is 2, but input symbols are whole numbers from 0 to 1",
        ),
        ([np.eye(2), np.ones((2, 2))], [0, 0, 0], r"transmat\[1\] rows must sum to 1"),
        (Logistic(np.full((2, 2, 2), np.nan)), [0, 0, 0], "intercept from state 0 to 0 is nan"),
    ],
)
def test_bad_arguments_are_named(transmat, inputs, message):
    with pytest.raises(ValueError, match=message):
        trellis.log_likelihood([1, 0], transmat, np.zeros((3, 2)), inputs=inputs)


@pytest.mark.parametrize(("regressors", "outputs"), [(1, 1), (5, 2), (2, 6)])
def test_regression(backend, regressors, outputs):
    rng, d = np.random.default_rng(0), regressors + outputs
    means, slopes = rng.normal(size=(3, 1, d)), rng.normal(size=(3, 1, outputs, regressors))
    covariances = np.eye(outputs) + rng.random((3, 1, 1, 1))
    X = rng.normal(size=(600, d))
    X[5, regressors:] = np.nan
    z = X[:, None] - means[:, 0]
    residuals = z[..., regressors:] - np.einsum("nor,tnr->tno", slopes[:, 0], z[..., :regressors])
    densities = [
        stats.multivariate_normal(cov=c[0]).logpdf(residuals[:, i])
        for i, c in enumerate(covariances)
    ]
    startprob, transmat, _, _ = problems.make(0, 3, 1)
    expected = reference.infer(startprob, transmat, np.nan_to_num(np.transpose(densities)))

    emissions = Emissions(Family.GAUSSIAN, means, covariances, coefficients=slopes)
    engine = Engine(startprob, transmat, emissions)
    counts = engine.expected_counts(Sequences(X))
    close(counts.log_prob, expected.log_prob)
    z[5] = 0
    close(counts.second[:, 0], np.einsum("tn,tni,tnj->nij", expected.posteriors, z, z))
    X[7, 0] = np.nan
    with pytest.raises(ValueError, match=r"X\[7, 0\] is nan, but regressors must be finite"):
        engine.score(Sequences(X))
