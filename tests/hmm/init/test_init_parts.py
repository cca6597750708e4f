"""The parts of the search: clusters, discrete HMMs and the comparison of partitions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from elmark import hmm
from elmark._core.clustering import cluster, discrete_paths, on_grid, subdivide
from elmark.hmm.init._partitions import first_alike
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


class TestDiscretePaths:
    @staticmethod
    def sample(n, shift):
        """Return a model whose states emit three symbols each, and its frames and states."""
        truth = with_parameters(
            hmm.CategoricalHMM(n, init_params=""),
            startprob=np.full(n, 1 / n),
            transmat=np.roll(sticky(n, 0.9), shift, axis=1),
            emissionprob=np.eye(n).repeat(3, axis=1) / 3,
        )
        X, states = truth.sample(1200, 0)
        return truth, X[:, 0].astype(np.int64), states

    @pytest.mark.parametrize("n", [2, 3, 4, 5, 6])
    @pytest.mark.parametrize("shift", [0, 1], ids=["persistent", "alternating"])
    def test_the_best_finds_the_states_and_their_score(self, backend, n, shift):
        truth, symbols, states = self.sample(n, shift)
        offsets, rng = np.arange(0, 1201, 100), np.random.default_rng(0)
        scores, paths = discrete_paths(symbols, offsets, n, 35, 40, rng)
        assert agreement(paths[scores.argmax()], states) > 0.97
        exact = truth.fit(symbols, [100] * 12).score(symbols, [100] * 12)
        assert scores.max() == pytest.approx(exact, rel=0.02)

    def test_a_rough_path_is_mended(self):
        _, symbols, states = self.sample(4, 0)
        rng = np.random.default_rng(0)
        rough = np.where(rng.random(1200) < 0.3, 0, states)
        paths = discrete_paths(symbols, np.array([0, 1200]), 4, rough[None], 12, rng)[1]
        assert np.mean(paths[0] == states) > 0.99


def test_partitions_are_alike_however_their_states_are_numbered():
    first, other = np.random.default_rng(0).integers(3, size=(2, 500))
    assert first_alike(np.stack([first, other, (first + 1) % 3, 2 - other]), 3).tolist() == [
        0,
        1,
        0,
        1,
    ]
