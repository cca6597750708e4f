"""The numerical parts of the M-step, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from elmark._core.engine import Emissions, Engine, Family
from elmark._core.fitting import Floors, feature_scales, floored, pseudo_inverse, statistics
from elmark._core.sequences import Sequences
from elmark._data.frames import row_sum_range

DOUBLE = np.dtype(np.float64)


def scatter(rng, n, rank):
    """Return a matrix with a constant feature and two equal ones, if it has room for them."""
    roots = rng.normal(size=(n, rank))
    if n > 3:
        roots[1], roots[-1] = 0, roots[0]
    return roots @ roots.T


@pytest.mark.parametrize("n", [1, 2, 3, 8, 33, 90])
def test_floors_lift_the_low_directions_alone(n):
    rng = np.random.default_rng(n)
    scales = 10.0 ** rng.integers(-6, 6, n)
    units = 1e-8 * np.outer(scales, scales)
    whitened = np.array([scatter(rng, n, rank) for rank in (0, 1, n // 2, 3 * n)])
    values, vectors = np.linalg.eigh(whitened)
    expected = (vectors * np.maximum(values, 1)[:, None]) @ vectors.mT
    batch = Emissions(Family.GAUSSIAN, np.zeros((1, 4, n)), (whitened * units)[None])
    result = floored(batch._replace(covariance_type="full"), Floors(scales))[0]
    assert_allclose(result / units, expected, atol=1e-11)


@pytest.mark.parametrize("n", [1, 2, 5, 70])
def test_pseudo_inverses(n):
    rng = np.random.default_rng(n)
    matrices = np.array([scatter(rng, n, rank) for rank in (0, n // 2, 3 * n)])
    scales = 10.0 ** rng.integers(-50, 50, n)
    units = np.outer(scales, scales)
    result = pseudo_inverse(matrices * units, np.tile(n * scales**2, (3, 1)), DOUBLE)
    assert_allclose(result * units, np.linalg.pinv(matrices, 1e-10, True), atol=1e-9)


@pytest.mark.parametrize("n_frames", [2, 3, 50, 129, 256, 1000])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32])
def test_scales_follow_the_lower_quartile_of_gaps(n_frames, form):
    rng = np.random.default_rng(n_frames)
    X = rng.normal(size=(n_frames, 5)) * [1, 1e-9, 3, 1, 0]
    X[:, 2] = X[:, 2].round()
    X[2::3, 3] = np.nan
    X = form(X)
    for column, scale in zip(X.T.astype(float), feature_scales(X), strict=True):
        sample = column[:: -(-n_frames // 256)]
        gaps = np.sort(np.diff(np.unique(sample[sample == sample])))
        assert scale == (gaps[len(gaps) // 4] * len(gaps) if len(gaps) else 1)


def test_a_rare_value_gives_a_column_its_scale():
    X = np.zeros((10_000, 2), np.int8)
    X[7777, 1] = -5
    assert feature_scales(X).tolist() == [1, 5]


def test_row_sums_pass_over_what_is_not_finite():
    assert row_sum_range(np.array([[1, 2], [np.nan, 9], [-4, 1], [np.inf, 0]])) == (-3, 3)
    assert row_sum_range(np.full((3, 1), np.nan)) == (np.inf, -np.inf)


@pytest.mark.parametrize("n_frames", [1, 5, 17, 300, 1000])
@pytest.mark.parametrize("kind", ["diag", "full", "poisson", "categorical"])
def test_statistics_from_given_posteriors_are_those_of_the_e_step(backend, kind, n_frames):
    rng = np.random.default_rng(n_frames)
    X = rng.poisson(1, (n_frames, 1 if kind == "categorical" else 2)).clip(max=1).astype(float)
    X[1::5, 0] = np.nan
    means = np.array([[0.25, 0.75], [0.6, 0.4]])
    emissions = {
        "diag": Emissions(Family.GAUSSIAN, means, np.ones((2, 2)), covariance_type="diag"),
        "full": Emissions(
            Family.GAUSSIAN, means, np.eye(2) + means[:, :1, None], covariance_type="full"
        ),
        "poisson": Emissions(Family.POISSON, means),
        "categorical": Emissions(Family.CATEGORICAL, means),
    }[kind]
    engine = Engine([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], emissions)
    labels = rng.integers(2, size=n_frames)
    for known in (None, labels):
        counts = engine.expected_counts(Sequences(X, labels=known), posteriors=True)
        given = counts.posteriors if known is None else labels
        sums = statistics(emissions, X, np.stack([0 * given, given]))
        for name in ("weights", "first", "second", "missing"):
            if (expected := getattr(counts, name)) is not None:
                assert_allclose(getattr(sums, name)[1], expected, 1e-12, 1e-12, err_msg=name)
