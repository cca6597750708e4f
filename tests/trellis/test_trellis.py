"""`elmark.trellis` on worked cases, on arrays as users hold them, and on bad input."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import problems
import reference
from elmark import trellis

START, TRANSMAT = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
WITH_PATHS = [
    trellis.viterbi,
    trellis.posteriors,
    trellis.forward,
    trellis.backward,
    trellis.expected_counts,
]


def test_a_state_far_behind_comes_back(backend):
    loglik = np.log([[1, 1e-200]] * 4 + [[1e-200, 1]] * 5)
    problem = [0.5, 0.5], np.eye(2), loglik
    assert trellis.log_likelihood(*problem) == pytest.approx(-1842.761222, abs=1e-6)
    assert_array_equal(trellis.viterbi(*problem)[1], [1] * 9)
    assert_allclose(trellis.posteriors(*problem)[1], [[0, 1]] * 9, atol=1e-12)


def test_single_precision_keeps_a_long_sum(backend):
    problem = START, TRANSMAT, np.full((200_000, 2), -1.1, np.float32)
    assert trellis.log_likelihood(*problem) == pytest.approx(-220000, rel=1e-6)
    assert trellis.posteriors(*problem)[1].dtype == np.float32


def test_the_weather_chain_observed_directly():
    transmat = [[0.4, 0.3, 0.3], [0.2, 0.6, 0.2], [0.1, 0.1, 0.8]]
    loglik = reference.log(np.eye(3)[[2, 2, 2, 0, 0, 2, 1, 2]])
    assert np.exp(trellis.log_likelihood([0, 0, 1], transmat, loglik)) == pytest.approx(1.536e-4)


@pytest.mark.parametrize("huge", [1e12, 1e300])
def test_a_huge_likelihood_of_an_unreachable_state_costs_no_digits(backend, huge):
    problem = [1, 0], np.eye(2), [[-0.1, huge], [-0.2, huge]]
    assert trellis.log_likelihood(*problem) == pytest.approx(-0.3, rel=1e-14)
    assert trellis.viterbi(*problem)[0] == pytest.approx(-0.3, rel=1e-14)


@pytest.mark.parametrize("low", [-1e30, -np.finfo(float).max])
def test_a_very_low_number_serves_as_a_mask(backend, low):
    startprob, transmat, loglik, _ = problems.make(0, 5, 900, "zeros", "forbidden")
    masked = np.maximum(loglik, low)
    for run in (trellis.viterbi, trellis.posteriors):
        for ours, expected in zip(
            run(startprob, transmat, masked), run(startprob, transmat, loglik), strict=True
        ):
            assert_allclose(ours, expected, rtol=1e-12, atol=1e-10)


@pytest.mark.parametrize("n", [2, 3, 9, 40])
@pytest.mark.parametrize("frames", [5, 3000])
def test_ties_go_to_the_lowest_state(backend, n, frames):
    _, path = trellis.viterbi(np.full(n, 1 / n), np.full((n, n), 1 / n), np.zeros((frames, n)))
    assert not path.any()


@pytest.mark.parametrize("lengths", [None, [], [0, 0]])
def test_no_frames_have_probability_one(lengths):
    problem = START, TRANSMAT, np.empty((0, 2)), lengths
    assert trellis.log_likelihood(*problem) == 0
    assert trellis.viterbi(*problem)[1].shape == (0,)
    assert trellis.backward(*problem).shape == (0, 2)
    assert not trellis.expected_counts(*problem)[2].any()


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "hold",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        unaligned,
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: np.ma.masked_array(a, False),
        *(lambda a, dtype=dtype: a.astype(dtype) for dtype in (">f8", "i1", "i8", ">i2", "g", "O")),
    ],
)
@pytest.mark.parametrize("n", [3, 10])
def test_arrays_as_users_hold_them(hold, n):
    startprob, transmat, loglik, _ = problems.make(0, n, 700)
    loglik = loglik.round()
    expected = trellis.posteriors(startprob, transmat, loglik)[1]
    assert_array_equal(
        trellis.posteriors(startprob, np.asfortranarray(transmat), hold(loglik))[1], expected
    )


@pytest.mark.parametrize("run", WITH_PATHS)
@pytest.mark.parametrize(("lengths", "row"), [([3, 0, 4], 5), ([10, 0, 30_000], 21_234)])
def test_impossible_data_are_named(backend, run, lengths, row):
    loglik = problems.make(0, 2, sum(lengths))[2]
    loglik[row] = loglik[-1] = -np.inf
    assert trellis.log_likelihood(START, TRANSMAT, loglik, lengths) == -np.inf
    with pytest.raises(ValueError, match=f"sequence 2 .* frame {row - lengths[0]} .row {row} "):
        run(START, TRANSMAT, loglik, lengths)


def test_a_forbidden_transition_makes_data_impossible():
    with pytest.raises(ValueError, match=r"sequence 0 .* frame 2 "):
        trellis.viterbi([1, 0], np.eye(2), [[0, 0], [0, 0], [-np.inf, 0], [0, 0]])


@pytest.mark.parametrize("run", [trellis.log_likelihood, *WITH_PATHS])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("n", "frames"), [(2, 4), (2, 20_000), (19, 3000)])
def test_a_bad_log_likelihood_is_named(backend, run, value, n, frames):
    startprob, transmat, loglik, _ = problems.make(0, n, frames)
    loglik[frames - 2] = -np.inf
    loglik[frames - 2, 1] = value
    with pytest.raises(ValueError, match=rf"loglik\[{frames - 2}, 1\] is {value}"):
        run(startprob, transmat, loglik)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"startprob": [0.6, 0.6]}, "startprob must sum to 1, but sums to 1.2"),
        ({"startprob": [np.nan, 1]}, r"startprob\[0\] is nan"),
        ({"startprob": [[0.6, 0.4]]}, "startprob must be one-dimensional"),
        ({"startprob": [], "transmat": np.empty((0, 0))}, "number of states"),
        ({"transmat": [[0.5, 0.5], [1.2, -0.2]]}, r"transmat\[1, 0\] is 1.2"),
        ({"transmat": [[0.5, 0.5], [0, 0]]}, "row 1 sums to 0"),
        ({"transmat": np.eye(3)}, r"transmat must have shape \(2, 2\)"),
        ({"transmat": scipy.sparse.coo_array([[1, 0], [0, -1.0]])}, r"transmat\[1, 1\] is -1"),
        ({"loglik": np.zeros((6, 3))}, "loglik has 3 columns, but the model expects 2"),
        ({"loglik": np.zeros(6)}, "loglik must have shape"),
        ({"loglik": np.zeros((6, 2), complex)}, "loglik must hold real numbers"),
        ({"loglik": [[0, 0], [0]]}, "loglik must be a dense array"),
        ({"lengths": [-2, 8]}, r"lengths\[0\] is -2"),
        ({"lengths": [3, 2]}, "lengths sum to 5, but there are 6 frames"),
        ({"lengths": [2.5, 3.5]}, r"lengths\[0\] is 2.5"),
        ({"lengths": [2**62] * 4 + [6]}, r"lengths\[0\]"),
        ({"lengths": 6}, "lengths must be one-dimensional"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = {"startprob": START, "transmat": TRANSMAT, "loglik": np.zeros((6, 2))} | changes
    with pytest.raises(ValueError, match=message):
        trellis.log_likelihood(**arguments)


def test_small_differences_do_not_slip_through_many_seams():
    # The chain forgets only where the probe looks, so all other seams are guessed slightly wrong.
    frames = 4_000_000
    inputs = np.ones(frames, np.int8)
    for eighth in (1, 3, 5, 7):
        inputs[eighth * frames // 8 - 17000 : eighth * frames // 8 + 100] = 0
    problem = (
        [0.5, 0.5],
        [np.full((2, 2), 0.5), np.eye(2)],
        np.broadcast_to([0, -2e-14], (frames, 2)),
    )
    lead = 2e-14 * (3 * frames // 8 - 17000 - (frames // 8 + 99))
    posteriors = trellis.posteriors(*problem, inputs=inputs)[1]
    assert posteriors[frames // 4, 0] == pytest.approx(0.5 + lead / 4, abs=2e-10)


def test_a_total_beyond_the_range_is_an_error():
    with pytest.raises(ValueError, match="too large"):
        trellis.log_likelihood(START, TRANSMAT, np.full((3, 2), 8e307))


@pytest.mark.parametrize("rows", [(5, 6), (9_999, 10_000), (5, 19_000), (18_000, 19_999)])
def test_a_score_from_both_ends_sees_a_contradiction_anywhere(rows):
    loglik = np.zeros((20_000, 3))
    loglik[rows[0], 1:] = -np.inf
    problem = [0.25, 0.25, 0.5], np.eye(3), loglik
    assert trellis.log_likelihood(*problem) == pytest.approx(np.log(0.25), rel=1e-12)
    loglik[rows[1], 0] = -np.inf
    assert trellis.log_likelihood(*problem) == -np.inf


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(("n", "frames"), [(2, 5001), (3, 5001), (4, 5001), (9, 5001), (67, 300)])
def test_a_bad_value_is_found_in_any_column(backend, n, frames, bad):
    chain = np.full(n, 1 / n), np.full((n, n), 1 / n)
    for column in {0, 1, n // 2, n - 1}:
        loglik = np.random.default_rng(n).normal(-3, 2, (frames, n))
        loglik[frames - 7, column - 1] = -np.inf
        loglik[frames - 7, column] = bad
        for call in (trellis.log_likelihood, trellis.viterbi):
            with pytest.raises(ValueError, match=rf"loglik\[{frames - 7}, {column}\]"):
                call(*chain, loglik)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_the_lowest_finite_value_is_not_impossible(backend, n, dtype):
    loglik = np.zeros((9, n), dtype)
    loglik[4] = np.finfo(dtype).min
    posteriors = trellis.posteriors(np.full(n, 1 / n), np.full((n, n), 1 / n), loglik)[1]
    assert abs(posteriors - 1 / n).max() < 1e-6
