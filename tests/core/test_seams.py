"""A sequence that comes in stretches gives what it gives whole."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import problems
from elmark._core.engine import Emissions, Engine, Logistic
from elmark._core.native import new, pointer
from elmark._core.sequences import Sequences

N = 5


def stretch(frames, inputs, first, end, *messages):
    data = Sequences(frames[first:end], inputs=None if inputs is None else inputs[first : end + 1])
    data.seams = data.struct.seams = new("elmark_seams *", (*map(pointer, messages), first))
    return data


def in_stretches(engine, run, frames, inputs, cuts, *, maximise=False):
    """Return the total of the forward passes, and the result of `run` on each stretch."""
    spans = list(itertools.pairwise([0, *cuts, len(frames)]))
    predictions = [None, *np.empty((len(cuts), N)), None]
    posteriors = [None, *np.empty((len(cuts), N)), None]
    forward = (lambda data: engine.viterbi(data)[0]) if maximise else engine.score
    total = sum(
        forward(stretch(frames, inputs, *span, *predictions[k : k + 2], None, None))
        for k, span in enumerate(spans)
    )
    results = [
        run(stretch(frames, inputs, *span, *predictions[k : k + 2], *posteriors[k : k + 2][::-1]))
        for k, span in reversed(list(enumerate(spans)))
    ]
    return total, results[::-1]


@pytest.mark.parametrize("kind", ["fixed", "tables", "logistic"])
@pytest.mark.parametrize(
    ("chain", "likelihoods"),
    [("dense", "mild"), ("sticky", "long_gap"), ("left_to_right", "comebacks")],
)
def test_stretches_agree_with_the_whole(backend, kind, chain, likelihoods):
    rng, cuts = np.random.default_rng(0), [1, 2, 700, 5000, 8999]
    startprob, transmat, frames, _ = problems.make(0, N, 9000, chain, likelihoods)
    inputs = None
    if kind == "tables":
        transmat = problems.normalised(transmat * rng.random((3, N, N)))
        inputs = rng.integers(0, 3, len(frames))
    elif kind == "logistic":
        with np.errstate(divide="ignore"):
            transmat = Logistic(np.dstack([np.log(transmat), rng.normal(size=(N, N))]))
        inputs = rng.normal(size=len(frames))
    engine, whole = Engine(startprob, transmat, Emissions()), Sequences(frames, inputs=inputs)

    def count(data):
        return engine.expected_counts(data, posteriors=True)

    expected = count(whole)
    total, parts = in_stretches(engine, count, frames, inputs, cuts)
    assert_allclose([total, sum(part.log_prob for part in parts)], expected.log_prob, rtol=1e-12)
    assert_allclose(np.vstack([part.posteriors for part in parts]), expected.posteriors, atol=1e-9)
    assert_allclose(sum(part.start for part in parts), expected.start, atol=1e-9)
    assert_allclose(sum(part.transitions for part in parts), expected.transitions, atol=1e-7)

    for run in (engine.viterbi, lambda data: engine.sample_path(data, 3)):
        log_prob, path = run(whole)
        total, parts = in_stretches(
            engine, run, frames, inputs, cuts, maximise=run == engine.viterbi
        )
        assert total == pytest.approx(log_prob, rel=1e-12)
        assert_array_equal(np.concatenate([part[1] for part in parts]), path)


@pytest.mark.parametrize(
    ("run", "prediction", "next_posterior", "cause"),
    [
        ("score", np.full(N, np.nan), None, "not a log probability"),
        ("posteriors", None, None, "needs next_posterior"),
        ("posteriors", None, np.ones(N), "next_posterior must sum to 1"),
        ("viterbi", None, np.full(N, 5.0), "not from a call that gives a path"),
    ],
)
def test_bad_messages_are_refused(run, prediction, next_posterior, cause):
    startprob, transmat, frames, _ = problems.make(0, N, 20)
    messages = prediction, np.empty(N), next_posterior, None
    with pytest.raises(ValueError, match=cause):
        getattr(Engine(startprob, transmat, Emissions()), run)(
            stretch(frames, None, 0, 9, *messages)
        )
