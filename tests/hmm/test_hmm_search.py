"""The parts of a default fit: clustering, the test of a guess, the search, and momentum."""

import numpy as np
import pytest
from hmm_models import (
    FAMILIES,
    agreement,
    assert_same_parameters,
    gauss,
    random_model,
    sticky,
    unfitted,
    with_parameters,
)
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from elmark._core.clustering import cluster, on_grid, subdivide


def mixture(transmat, means):
    n, m, _ = means.shape
    return with_parameters(
        hmm.GMMHMM(n, m, init_params=""),
        startprob=np.full(n, 1 / n),
        transmat=transmat,
        means=means,
        covars=np.ones(means.shape),
        weights=np.full((n, m), 1 / m),
    )


class TestClusters:
    @pytest.mark.parametrize("shaped", [False, True])
    def test_none_of_many_is_missed(self, shaped):
        rng = np.random.default_rng(0)
        truth = rng.integers(60, size=6000)
        points = on_grid(rng.normal(rng.normal(0, 10, (60, 7))[truth]))
        labels = cluster(points, 60, rng, shaped=shaped)
        assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 60

    def test_gaussians_may_lie_inside_each_other(self):
        rng, truth = np.random.default_rng(0), np.arange(1000) % 2
        points = on_grid(rng.normal(size=(1000, 6)) * np.array([0.2, 2])[truth, None])
        assert agreement(cluster(points, 2, rng, shaped=True), truth) > 0.98

    def test_a_group_is_divided_whatever_the_order_of_its_points(self):
        rng = np.random.default_rng(0)
        points, order = on_grid(rng.normal(size=(500, 3))), rng.permutation(500)
        groups = rng.integers(3, size=500)
        labels, shuffled = (
            subdivide(points[rows], groups[rows], 2, np.random.default_rng(1), shaped=True)
            for rows in (slice(None), order)
        )
        assert_array_equal(labels // 2, groups)
        assert_array_equal(labels[order], shuffled)


class TestMixtures:
    def test_states_that_never_last(self):
        transmat = np.roll(sticky(5, 0.8), 1, axis=1)
        truth = mixture(transmat, np.random.default_rng(0).normal(0, 2, (5, 3, 8)))
        X, states = truth.sample(4000, 0)
        assert agreement(hmm.GMMHMM(5, 3, random_state=0).fit(X).predict(X), states) > 0.98

    @pytest.mark.parametrize("seed", range(3))
    def test_many_gaussians_end_above_the_model_that_made_the_data(self, seed):
        truth = mixture(sticky(12, 0.8), np.random.default_rng(0).normal(0, 0.85, (12, 4, 13)))
        X = truth.sample(20_000, 0)[0]
        assert hmm.GMMHMM(12, 4, random_state=seed).fit(X).score(X) > truth.score(X)


class TestMomentum:
    @pytest.mark.parametrize("family", FAMILIES)
    def test_the_history_never_falls(self, family):
        X = random_model(family).sample(400, 0)[0]
        model = unfitted(family, random_state=0, tol=1e-6).set_params(n_components=4).fit(X)
        assert np.diff([*model.monitor_.history, model.score(X)]).min() > -1e-8

    def test_it_reaches_the_same_optimum_in_fewer_steps(self):
        x = gauss([0, 0.7]).sample(3000, 0)[0]
        quick, plain = gauss([-1, 2]).fit(x), gauss([-1, 2], tol=3e-4, n_iter=5000).fit(x)
        assert quick.monitor_.converged
        assert quick.monitor_.iter < plain.monitor_.iter / 2
        assert quick.score(x) > plain.score(x) - 1e-2

    def test_the_first_steps_from_given_parameters_are_plain(self):
        x, stepwise = gauss([0, 0.7]).sample(500, 0)[0], gauss([-1, 2], n_iter=1)
        for _ in range(20):
            stepwise.fit(x)
        assert_same_parameters(gauss([-1, 2], n_iter=20).fit(x), stepwise, rtol=1e-12)

    def test_a_mostly_missing_feature_converges_with_full_covariances(self):
        X, states = random_model("gaussian-full").sample(4000, 0)
        X[np.arange(4000) % 50 > 0, 1] = np.nan
        quick = unfitted("gaussian-full", random_state=0).fit(X)
        plain = random_model("gaussian-full", tol=quick.monitor_.tol, n_iter=5000).fit(X)
        assert quick.monitor_.converged
        assert quick.monitor_.iter < plain.monitor_.iter / 3
        assert agreement(quick.predict(X), states) > 0.95
        assert_allclose(quick.score(X), plain.score(X), atol=0.1)
