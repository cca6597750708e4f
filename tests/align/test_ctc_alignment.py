import itertools
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from alignment_reference import collapse, enumerate_ctc, log_softmax, reference_ctc
from numpy.testing import assert_allclose, assert_array_equal

from elmark import align
from elmark._core.alignment import ctc_loss

TOLERANCES = {np.float64: 1e-9, np.float32: 2e-5}


def assert_agrees(scores, target, expected, blank=0):
    best, total, posteriors = expected
    tolerance = TOLERANCES[scores.dtype.type]
    arguments = (scores[:, None], target, [len(scores)], [len(target)], blank)
    (loss,), gradient = ctc_loss(*arguments)
    assert_allclose(-loss, total, rtol=tolerance, atol=tolerance)
    assert ctc_loss(*arguments, gradient=False)[0] == pytest.approx(loss, rel=tolerance)
    if total == -np.inf:
        assert not gradient.any()
        with pytest.raises(ValueError, match=r"cannot (fit|be aligned)"):
            align.forced(scores, target, blank)
        return
    modest = scores < 1
    found = np.exp(scores[modest]) - gradient[:, 0][modest]
    assert_allclose(found, posteriors[modest], atol=tolerance)
    score, labels = align.forced(scores, target, blank)
    assert collapse(labels, blank) == list(target)
    along_path = scores[np.arange(len(scores)), labels].sum(dtype=np.float64)
    assert_allclose([score, along_path], best, rtol=tolerance / 10, atol=tolerance)


@pytest.mark.parametrize("n_frames", [1, 2, 3, 5])
def test_every_short_target_agrees_with_enumeration(backend, n_frames):
    rng = np.random.default_rng(n_frames)
    for length, blank in itertools.product(range(4), (0, 2)):
        for target in itertools.product({0, 1, 2} - {blank}, repeat=length):
            scores = log_softmax(rng.normal(size=(n_frames, 3)))
            expected = enumerate_ctc(scores, target, blank)
            assert_allclose(reference_ctc(scores, target, blank)[:2], expected[:2])
            assert_agrees(scores, target, expected, blank)
            assert_agrees(scores.astype(np.float32), target, expected, blank)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("n_frames", "n_labels", "n_classes"),
    [(32, 0, 5), (33, 16, 40), (64, 31, 2), (65, 32, 17), (97, 96, 700), (500, 100, 32),
     (700, 330, 3), (1400, 400, 29), (4000, 30, 100), (1500, 600, 3000)],
)  # fmt: skip
def test_agrees_with_the_reference(backend, dtype, n_frames, n_labels, n_classes):
    rng = np.random.default_rng(n_frames)
    scores = log_softmax(3 * rng.normal(size=(n_frames, n_classes))).astype(dtype)
    target = rng.integers(1, n_classes, n_labels)
    assert_agrees(scores, target, reference_ctc(scores, target))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("extremes", [(-1000, 0), (-1000, 0, 1000), (-np.inf, 0, 0, 0, 0, 0)])
def test_extreme_scores(backend, dtype, extremes):
    rng = np.random.default_rng(0)
    for n_frames, n_labels in ((9, 3), (200, 60), (1200, 300)):
        scores = (rng.choice(extremes, (n_frames, 6)) - rng.random((n_frames, 6))).astype(dtype)
        target = rng.integers(1, 6, n_labels)
        expected = reference_ctc(scores, target)
        if dtype == np.float64:
            assert_agrees(scores, target, expected)
            continue
        # The scores themselves have only four decimals.
        (loss,), gradient = ctc_loss(scores[:, None], target, [n_frames], [n_labels])
        assert_allclose(-loss, expected[1], rtol=1e-6)
        if np.isfinite(loss):
            low = scores < 1
            assert_allclose(np.exp(scores[low]) - gradient[:, 0][low], expected[2][low], atol=2e-5)


def test_a_long_recording_is_searched_in_double():
    rng = np.random.default_rng(0)
    scores, target = rng.standard_normal((33_000, 8), np.float32) - 300, rng.integers(1, 8, 3000)
    single, double = align.forced(scores, target), align.forced(scores.astype(float), target)
    assert single[0] == double[0]
    assert_array_equal(single[1], double[1])


def test_a_target_that_just_fits(backend):
    target = np.random.default_rng(0).integers(1, 3, 900)
    only_path = [
        x for a, b in itertools.pairwise([*target, 0]) for x in ([a, 0] if a == b else [a])
    ]
    scores = np.zeros((len(only_path), 3), np.float32)
    assert align.forced(scores, target)[1].tolist() == only_path
    with pytest.raises(ValueError, match=f"cannot fit in its {len(scores) - 1} frames: it needs"):
        align.forced(scores[1:], target)


def test_a_batch_is_its_sequences_in_any_layout_and_on_any_threads(set_threads):
    rng = np.random.default_rng(0)
    scores = log_softmax(rng.normal(size=(300, 7, 20))).astype(np.float32)
    lengths, sizes = np.array([300, 0, 0, 41, 5, 299, 1]), np.array([90, 0, 2, 0, 9, 100, 1])
    targets = rng.integers(1, 20, (7, 100))
    for k in range(7):
        scores[lengths[k] :, k], targets[k, sizes[k] :] = np.nan, -1
    set_threads(1)
    losses, gradient = ctc_loss(scores, targets, lengths, sizes)
    assert (losses[1], losses[2], losses[4]) == (0, np.inf, np.inf)
    for k, (length, size) in enumerate(zip(lengths, sizes, strict=True)):
        alone = ctc_loss(scores[:length, k : k + 1], targets[k, :size], [length], [size])
        assert alone[0] == losses[k]
        assert_array_equal(gradient[:length, k], alone[1][:, 0])
        assert not gradient[length:, k].any()
    set_threads(3)
    layouts = [scores.transpose(o).copy().transpose(np.argsort(o)) for o in ((1, 0, 2), (1, 2, 0))]
    for other in (*layouts, np.asfortranarray(scores), scores[::-1].copy()[::-1]):
        again = ctc_loss(other, targets[targets > 0], lengths, sizes)
        assert_array_equal(again[0], losses)
        assert_array_equal(again[1], gradient)


def test_nan_gives_a_loss_of_nan_for_its_sequence_alone():
    scores = np.full((40, 2, 3), -np.log(3))
    scores[35, 1, 2] = np.nan
    losses, gradient = ctc_loss(scores, [[1, 2], [1, 2]], [40, 40], [2, 2])
    assert np.isnan(losses).tolist() == np.isnan(gradient).any(axis=(0, 2)).tolist() == [0, 1]


def test_spans_have_frames_and_confidences():
    probabilities = np.full((7, 3), 0.01)
    probabilities[range(7), [0, 1, 1, 0, 1, 2, 2]] = [0.9, 0.8, 0.6, 0.9, 0.5, 0.9, 0.7]
    found = align.spans(np.log(probabilities), [1, 1, 2])
    assert [span[:3] for span in found] == [(1, 1, 3), (1, 4, 5), (2, 5, 7)]
    assert_allclose([span.score for span in found], [0.7, 0.5, 0.8])
    assert align.spans(np.log(probabilities), []) == align.spans(np.zeros((0, 3)), []) == []


@pytest.mark.parametrize(
    ("scores", "target", "blank", "message"),
    [
        (np.zeros(4), [1], 0, r"shape \(frames, classes\)"),
        (np.zeros((4, 3)), [3], 0, "label 0 .* is 3; it must be from 0 to 2"),
        (np.zeros((4, 3)), [1, 0], 0, "label 1 .* not the blank"),
        (np.zeros((4, 3)), [1.5], 0, "whole number"),
        (np.zeros((4, 3)), [1], 3, "blank is 3"),
        (np.zeros((4, 3)), [1], -1, "blank is -1"),
        (np.zeros((0, 3)), [1], 0, "cannot fit in its 0 frames"),
        ([[0, 0], [0, np.nan]], [1], 0, "frame 1 in column 1 is nan"),
        ([[0, np.inf], [0, 0]], [1], 0, "frame 0 in column 1 is inf"),
        ([[0, -np.inf]], [1], 0, "every path has a score of -inf"),
        (np.full((99, 2), 3e38, np.float32), [1], 0, "too large"),
    ],
)
def test_bad_input_is_named(scores, target, blank, message):
    with pytest.raises(ValueError, match=message):
        align.forced(scores, target, blank)


def test_ctrl_c_stops_an_alignment():
    scores, target = np.zeros((2_000_000, 3), np.float32), np.arange(500_000) % 2 + 1
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.3)
        start = time.thread_time()
        with pytest.raises(KeyboardInterrupt):
            align.forced(scores, target)
        assert time.thread_time() - start < 2
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


AN_HOUR = """
import re
import numpy as np
from elmark import align
rng = np.random.default_rng(0)
target = np.cumsum(rng.integers(1, 31, 50_000)) % 31 + 1
planted = np.zeros(180_000, int)
planted[np.sort(rng.choice(180_000, 50_000, replace=False))] = target
scores = rng.random((180_000, 32), np.float32)
scores -= 9
scores[np.arange(180_000), planted] = -0.1
assert (align.forced(scores, target)[1] == planted).all()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_hour_of_speech_takes_under_300_megabytes():
    assert int(subprocess.check_output([sys.executable, "-c", AN_HOUR])) < 300e3 / 1.024
