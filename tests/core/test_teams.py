"""Few sequences of many states, whose recursions take their steps together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_exactness import check_everything, solved
from test_promises import every_result

import problems
from elmark import trellis

SETTINGS = [
    (0, 33, 900, "dense", "mild", 300),
    (1, 64, 400, "dense", "sharp", 60),
    (2, 67, 1500, "dense", "mild", None),  # cut for a team
    (3, 65, 2000, "sticky", "long_gap", None),  # and repaired
    (4, 50, 600, "tiny", "comebacks", 150),  # members go to extended range and back
    (5, 45, 600, "zeros", "forbidden", 200),
    (6, 101, 240, "dense", "mild", 10),
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_teams_are_exact(backend, settings):
    check_everything(*solved(*settings), 1e-9)


@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[2]], ids=str)
def test_teams_in_single_precision(backend, settings):
    check_everything(*solved(*settings, dtype=np.float32), 2e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_member_gets_the_bits_that_it_would_get_alone(backend, set_threads, settings, dtype):
    startprob, transmat, loglik, lengths = problems.make(*settings)
    results = set()
    for threads in (1, 2, 3, 16):
        set_threads(threads)
        results.add(every_result((startprob, transmat, loglik.astype(dtype), lengths)))
    assert len(results) == 1


def test_members_longer_than_the_lattice_are_recomputed_from_checkpoints(set_threads):
    # So near the identity a chain never forgets, and the right answers are plain sums.
    n, lengths = 32, [130_000, 100, 70_000]
    transmat = np.eye(n) + 1e-100 * np.random.default_rng(0).random((n, n))
    loglik = np.random.default_rng(1).normal(0, 0.01, (sum(lengths), n))
    set_threads(1)
    _, _, transitions, posteriors = trellis.expected_counts(
        np.full(n, 1 / n), transmat, loglik, lengths
    )
    totals = np.add.reduceat(loglik, np.cumsum(lengths) - lengths)
    expected = problems.normalised(np.exp(totals))
    assert abs(posteriors - np.repeat(expected, lengths, axis=0)).max() < 1e-9
    assert_allclose(np.diag(transitions), np.subtract(lengths, 1) @ expected, rtol=1e-9)
