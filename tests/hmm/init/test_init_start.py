"""The start of a default fit, on problems whose optimum is known."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from elmark import hmm
from hmm_models import (
    FAMILIES,
    agreement,
    cat,
    gauss,
    random_model,
    sticky,
    two_level,
    unfitted,
    with_parameters,
)


def assert_reaches_the_optimum(model, truth, X, lengths=None):
    """Compare with EM from the true parameters; optima within 3 nats differ only by noise."""
    assert model.fit(X, lengths).score(X, lengths) > truth.fit(X, lengths).score(X, lengths) - 3
    assert model.monitor_.converged


class TestStart:
    @pytest.mark.parametrize("n_frames", [600, 12_000])
    @pytest.mark.parametrize("family", FAMILIES)
    def test_each_family_reaches_the_optimum(self, family, n_frames):
        truth = random_model(family, seed=2)
        assert_reaches_the_optimum(
            unfitted(family, random_state=0), truth, truth.sample(n_frames, 0)[0]
        )

    def test_states_that_differ_in_spread_alone(self):
        truth = with_parameters(gauss([0, 0, 0], [1, 0, 0], sticky(3, 0.98)), covars=[1, 9, 100])
        assert_reaches_the_optimum(
            hmm.GaussianHMM(3, random_state=0), truth, truth.sample(3000, 0)[0]
        )

    def test_states_that_alternate(self):
        truth = gauss([0, 3, 6], [1, 0, 0], np.roll(sticky(3, 0.9), 1, axis=1))
        assert_reaches_the_optimum(
            hmm.GaussianHMM(3, random_state=0), truth, truth.sample(600, 0)[0]
        )

    @pytest.mark.parametrize("seed", range(2))
    def test_many_states(self, seed):
        truth = with_parameters(
            hmm.GaussianHMM(25, init_params=""),
            startprob=np.full(25, 1 / 25),
            transmat=sticky(25, 0.9),
            means=np.random.default_rng(seed).normal(size=(25, 24)),
            covars=np.ones((25, 24)),
        )
        X = truth.sample(10_000, seed)[0]
        assert_reaches_the_optimum(hmm.GaussianHMM(25, random_state=0), truth, X)

    def test_mixtures_that_interleave(self):
        truth = with_parameters(
            hmm.GMMHMM(6, 4, init_params=""),
            startprob=np.full(6, 1 / 6),
            transmat=sticky(6, 0.95),
            means=np.random.default_rng(0).normal(0, 2, (6, 4, 12)),
            covars=np.ones((6, 4, 12)),
            weights=np.full((6, 4), 1 / 4),
        )
        X = truth.sample(8000, 0)[0]
        assert_reaches_the_optimum(hmm.GMMHMM(6, 4, random_state=0), truth, X)

    def test_mostly_missing_frames(self):
        truth = gauss([0, 4, 8, 12], [0.25] * 4, sticky(4, 0.97))
        X = truth.sample(3000, 0)[0]
        X[np.random.default_rng(0).random(3000) < 0.8] = np.nan
        assert_reaches_the_optimum(hmm.GaussianHMM(4, random_state=0), truth, X)

    def test_given_means_keep_their_order(self):
        model = with_parameters(hmm.GaussianHMM(2, init_params="stc"), means=[[5], [1]])
        assert_array_equal(model.fit(two_level()).predict(two_level()), np.repeat([1, 0], 100))

    @pytest.mark.parametrize(
        ("model", "X", "message"),
        [
            (hmm.GaussianHMM(10**7), [1, 2], "n_components is 10,000,000"),
            (hmm.GMMHMM(2, 10**9), [1, 2], "n_mix is 2,000,000,000"),
            (hmm.GaussianHMM(), [1e200, 2e200], "column 0.*rescale"),
            (hmm.GaussianHMM(), [1e-200, 2e-200], "column 0.*rescale"),
            (hmm.PoissonHMM(), [np.nan, np.nan], "only missing values"),
        ],
    )
    def test_what_cannot_be_started_is_refused(self, model, X, message):
        with pytest.raises(ValueError, match=message):
            model.fit(X)

    def test_a_brief_regime_in_long_data(self):
        x = gauss([0, 5]).sample(300_000, 0)[0]
        x[123_400:123_450] += 40
        path = hmm.GaussianHMM(3, random_state=0).fit(x).predict(x)
        assert_array_equal(np.flatnonzero(path == path[123_400]), np.arange(123_400, 123_450))

    def test_a_symbol_too_rare_for_a_sample(self):
        x = cat().sample(100_000, 0)[0]
        x[77_777] = 5
        assert hmm.CategoricalHMM(2, random_state=0, n_iter=3).fit(x).emissionprob_[:, 5].any()

    def test_a_left_to_right_model(self):
        rng = np.random.default_rng(0)
        paths = [np.repeat(range(4), rng.integers(5, 30, 4)) for _ in range(200)]
        series = [rng.normal(np.array([0, 4, 0, -4])[path]) for path in paths]
        transmat = (np.eye(4) + np.eye(4, k=1)) / [[2], [2], [2], [1]]
        model = hmm.GaussianHMM(4, init_params="mc", random_state=0)
        with_parameters(model, startprob=[1, 0, 0, 0], transmat=transmat).fit(series)
        assert_array_equal(model.transmat_ > 0, transmat > 0)
        assert np.mean(model.predict(series) == np.concatenate(paths)) > 0.99

    def test_rounded_values_do_not_draw_a_state_onto_one_of_them(self):
        x, states = gauss([0, 2, 8], [1, 0, 0], sticky(3, 0.97)).sample(1000, 0)
        model = hmm.GaussianHMM(3, random_state=0, n_init=3).fit(x.round())
        assert agreement(model.predict(x.round()), states) > 0.95

    @pytest.mark.filterwarnings("ignore::elmark.hmm.UnusedStateWarning")
    @pytest.mark.parametrize("family", FAMILIES)
    @pytest.mark.parametrize("rows", [[0], [0, 1], [0] * 30])
    def test_too_little_data_still_gives_a_valid_model(self, family, rows):
        X = random_model(family).sample(2, 0)[0][rows]
        model = unfitted(family, random_state=0).fit(X)
        assert np.isfinite(model.score(X))
        assert np.isfinite(model.sample(5)[0]).all()

    def test_restarts_keep_the_best(self):
        X = np.random.default_rng(0).normal(size=(150, 2))
        gains = []
        for seed in range(3):
            once, best = (hmm.GaussianHMM(7, random_state=seed, n_init=n).fit(X) for n in (1, 4))
            gains.append(best.score(X) - once.score(X))
            assert best.monitor_.history[-1] == pytest.approx(best.score(X), abs=1e-3)
            assert best.random_state == seed
        assert min(gains) >= 0
        assert max(gains) > 1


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
