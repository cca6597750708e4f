"""The parts of the search: clusters, surrogate HMMs and the comparison of partitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from elmark._core.clustering import cluster, on_grid, subdivide
from elmark._core.search import Features, optima
from elmark.hmm.init._search import first_alike
from hmm_models import (
    agreement,
    sticky,
    with_parameters,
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


class TestSurrogates:
    @staticmethod
    def sample(n, shift):
        """Return symbols of which each state emits three, and the states."""
        truth = with_parameters(
            hmm.CategoricalHMM(n, init_params=""),
            startprob=np.full(n, 1 / n),
            transmat=np.roll(sticky(n, 0.9), shift, axis=1),
            emissionprob=np.eye(n).repeat(3, axis=1) / 3,
        )
        X, states = truth.sample(1200, 0)
        return X.astype(np.int64), states

    @staticmethod
    def search(features, n, n_mix=1, paths=None, **settings):
        usual = {"n_models": 16, "n_rounds": 10, "frames_per_step": 1200, "n_results": 1, "lag": 0}
        offsets, rng = np.arange(0, 1201, 100), np.random.default_rng(0)
        return optima(features, offsets, n, n_mix, paths, rng, usual | settings)

    @pytest.mark.parametrize("n", [2, 3, 4, 5, 6])
    @pytest.mark.parametrize("shift", [0, 1], ids=["persistent", "alternating"])
    @pytest.mark.parametrize("kind", ["symbols", "counts", "reals", "correlated", "regression"])
    def test_the_best_finds_the_states_and_their_steps(self, backend, n, shift, kind):
        symbols, states = self.sample(n, shift)
        rng = np.random.default_rng(1)
        u, noise = rng.normal(size=(2, 1200))
        features = {
            "symbols": Features(symbols=symbols),
            "counts": Features(counts=rng.poisson(1 + 20 * np.eye(n)[states])),
            "reals": Features(np.c_[6 * states + noise, u]),
            "correlated": Features(np.c_[u, u + states + noise / 9], are_correlated=True),
            "regression": Features(
                np.c_[u + 5, (u + 5) * states + noise / 9], are_correlated=True, n_regressors=1
            ),
        }[kind]
        found = self.search(features, n, n_models=32)
        path = found.states[0].argmax(axis=1)
        assert agreement(path, states) > 0.97
        assert_allclose(found.posteriors.sum(axis=2), 1, rtol=1e-4)
        assert_allclose(found.steps[0].sum(axis=1), np.bincount(path), atol=20)

    def test_a_rough_path_is_mended(self):
        symbols, states = self.sample(4, 0)
        rough = np.where(np.random.default_rng(0).random(1200) < 0.3, 0, states)
        found = self.search(Features(symbols=symbols), 4, 1, np.tile(rough, (16, 1)), n_rounds=0)
        assert np.mean(found.states[0].argmax(axis=1) == states) > 0.99

    @pytest.mark.parametrize("n_mix", [1, 3])
    def test_moves_mend_what_seeds_miss(self, n_mix):
        rng, n = np.random.default_rng(0), 16
        states = np.arange(1200) // 5 % n
        reals = rng.normal(8.0 * (states * n_mix + rng.integers(n_mix, size=1200)))
        features = Features(reals[:, None])
        before, after = (self.search(features, n, n_mix, n_rounds=count) for count in (0, 60))
        assert agreement(before.states[0].argmax(axis=1), states) < 0.95
        assert agreement(after.states[0].argmax(axis=1), states) > 0.99

    @pytest.mark.parametrize(
        ("settings", "message"),
        [({"n_models": 17}, "multiple of 16"), ({"n_mix": 100}, "128 components")],
    )
    def test_what_is_too_large_is_refused(self, settings, message):
        with pytest.raises(ValueError, match=message):
            self.search(Features(symbols=self.sample(2, 0)[0]), 2, **settings)


def test_partitions_are_alike_however_their_states_are_numbered():
    first, other = np.random.default_rng(0).integers(3, size=(2, 500))
    assert first_alike(np.stack([first, other, (first + 1) % 3, 2 - other]), 3).tolist() == [
        0,
        1,
        0,
        1,
    ]
