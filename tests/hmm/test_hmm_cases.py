"""Small inputs that HMM libraries are known to get wrong. Values come from enumerating paths."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

from elmark import demo, hmm
from hmm_models import (
    COVARIANCE_TYPES,
    agreement,
    cat,
    gauss,
    random_model,
    sticky,
    two_level,
    with_parameters,
)


class Given(hmm.BaseHMM):
    def _compute_log_likelihood(self, X):
        return X


class TestInference:
    def test_a_state_far_behind_wins_in_the_end(self):
        model, x = gauss([0, 40], [1, 0], [[0.5, 0.5], [0, 1]]), [0, 40, 0, 0]
        score, posteriors = model.score_samples(x)
        assert score == pytest.approx(-805.755196, abs=1e-6)
        assert_array_equal(model.predict(x), [0, 0, 0, 0])
        assert_allclose(posteriors, [[1, 0]] * 4, atol=1e-9)

    def test_forbidden_transitions_are_never_taken(self):
        model = with_parameters(Given(2), startprob=[0.5, 0.5], transmat=np.eye(2))
        X = np.log([[1, 1e-200]] * 4 + [[1e-200, 1]] * 5)
        assert model.score(X) == pytest.approx(-1842.761222, abs=1e-6)
        assert_array_equal(model.predict(X), [1] * 9)

    @pytest.mark.parametrize("implementation", ["log", "scaling"])
    def test_an_outlier_does_not_underflow(self, implementation):
        model, x = gauss(implementation=implementation), [0, 3, 60, 0]
        assert model.score(x) == pytest.approx(-1632.708961, abs=1e-6)
        assert_array_equal(model.predict(x), [0, 1, 1, 0])

    @pytest.mark.parametrize("precision", ["double", "single"])
    def test_a_long_sum_of_float32_keeps_its_digits(self, precision):
        model = with_parameters(
            Given(2, precision=precision), startprob=[1, 0], transmat=sticky(2, 0.75)
        )
        assert model.score(np.full((200_000, 2), -1.1, np.float32)) == pytest.approx(
            -220_000, rel=1e-6
        )

    @pytest.mark.parametrize("method", ["decode", "predict_proba", "filter", "fit"])
    def test_impossible_data_is_located(self, method):
        assert cat().score([1, 1, 2, 1]) == -np.inf
        with pytest.raises(ValueError, match=r"(?=.*sequence 1)(?=.*frame 2)"):
            getattr(cat(), method)([0, 1, 1, 2, 1], [1, 4])

    @pytest.mark.parametrize("symbol", [-1, 3, 0.5])
    def test_a_bad_symbol_is_located(self, symbol):
        with pytest.raises(ValueError, match=rf"X\[2.*{symbol}"):
            cat().score([0, 1, symbol, 1])

    def test_an_empty_sequence_adds_nothing(self):
        x, lengths = [0, 1, 1, 0, 0, 1], [3, 0, 3]
        assert cat().score(x, lengths) == pytest.approx(-4.490209, abs=1e-6)
        assert cat().decode(x, lengths)[0] == pytest.approx(-6.057172, abs=1e-6)

    @pytest.mark.parametrize("lengths", [[-2, 8], [3, 2]])
    def test_bad_lengths(self, lengths):
        with pytest.raises(ValueError, match="lengths"):
            cat().score([0, 1, 1, 0, 0, 1], lengths)

    def test_map_decoding_gives_the_joint_probability_of_its_path(self):
        assert cat(algorithm="map").decode([0, 1, 1, 0])[0] == pytest.approx(-3.948203, abs=1e-6)

    @pytest.mark.parametrize(
        "x", [[0.2, np.nan, 2.9, 3.1], np.ma.array([0.2, 99, 2.9, 3.1], mask=[0, 1, 0, 0])]
    )
    def test_a_missing_frame_is_marginalised(self, x):
        score, posteriors = gauss().score_samples(x)
        assert score == pytest.approx(-5.230293, abs=1e-6)
        assert posteriors[1, 1] == pytest.approx(0.491081, abs=1e-6)

    def test_filtering_does_not_look_ahead(self):
        assert gauss().filter([0, 1.4, 3, 3])[1, 1] == pytest.approx(0.080076, abs=1e-6)
        assert gauss().predict_proba([0, 1.4, 3, 3])[1, 1] == pytest.approx(0.407308, abs=1e-6)

    @pytest.mark.parametrize(
        ("model", "X", "message"),
        [
            (gauss(transmat=[[1.2, -0.2], [0.2, 0.8]]), [0, 1], r"transmat\[0"),
            (gauss(), np.zeros((2, 3)), "3 columns"),
            (gauss(), [[0, 1, 2], [3, 4, 5]], "3 columns"),
            (gauss(), [0, np.inf], r"X\[1.*inf"),
        ],
    )
    def test_invalid_input_gives_no_number(self, model, X, message):
        with pytest.raises(ValueError, match=message):
            model.score(X)

    def test_the_gradient_of_the_score(self):
        gradient = gauss().score_gradient([0.5, 1.4, 2])
        assert_allclose(gradient, [[-0.341342], [-0.724962], [-0.587746]], atol=1e-6)
        assert gauss().score([0.5, 1.4, 2]) == pytest.approx(-5.916997, abs=1e-6)

    def test_the_weather_chain(self):
        model = with_parameters(
            hmm.CategoricalHMM(3),
            startprob=[0, 0, 1],
            transmat=[[0.4, 0.3, 0.3], [0.2, 0.6, 0.2], [0.1, 0.1, 0.8]],
            emissionprob=np.eye(3),
        )
        assert np.exp(model.score([2, 2, 2, 0, 0, 2, 1, 2])) == pytest.approx(1.536e-4)
        assert_allclose(model.get_stationary_distribution(), np.array([2, 3, 6]) / 11)


class TestFitting:
    @pytest.mark.parametrize("data_seed", range(3))
    def test_every_seed_reaches_the_best_optimum(self, data_seed):
        truth = gauss([0, 4, 8, 12], [0.25] * 4, sticky(4, 0.94))
        X = truth.sample(400, data_seed)[0]
        best = truth.fit(X).score(X)
        scores = [hmm.GaussianHMM(4, random_state=seed).fit(X).score(X) for seed in range(20)]
        assert min(scores) > best - 0.01

    @pytest.mark.parametrize("kind", COVARIANCE_TYPES)
    @pytest.mark.parametrize(("factor", "shift"), [(1e-4, 0), (1, 1e9), (-1e100, 0), (1e-100, 0)])
    def test_units_do_not_matter(self, kind, factor, shift):
        x = two_level()
        plain = hmm.GaussianHMM(2, kind, random_state=0).fit(x)
        moved = sklearn.clone(plain).fit(x * factor + shift)
        assert_array_equal(moved.predict(x * factor + shift), np.repeat([0, 1], 100))
        assert_allclose(moved.covars_ / factor**2, plain.covars_, rtol=1e-5)

    def test_an_unused_state_stays_valid_and_is_reported(self):
        model, x = gauss([0, 6, 1000], [1 / 3] * 3, sticky(3, 0.8)), two_level()
        with pytest.warns(hmm.UnusedStateWarning, match=r"\[2\]"):
            model.fit(x)
        assert_array_equal(model.unused_states_, [2])
        assert_allclose(model.means_[:, 0], [x[:100].mean(), x[100:].mean(), 1000], atol=1e-3)
        assert_allclose(model.transmat_.sum(axis=1), 1)
        assert np.isfinite(model.score(x))

    def test_a_state_that_is_never_left_keeps_a_distribution(self):
        x = [0.1, -0.2, 0.3, 0, -0.1, 0.2, 50]
        model = hmm.GaussianHMM(2, random_state=0).fit(x)
        assert_allclose(model.transmat_.sum(axis=1), 1)
        assert_array_equal(model.predict(x), [0] * 6 + [1])
        assert model.covars_[0, 0, 0] == pytest.approx(np.var(x[:6]))

    @pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
    def test_min_covar_is_a_floor(self, kind):
        x = np.append(np.zeros(50), np.random.default_rng(0).normal(5, 1, 50))
        model = hmm.GaussianHMM(2, kind, min_covar=0.1, random_state=0).fit(x)
        assert model.covars_[:, 0, 0] == pytest.approx([0.1, x[50:].var()])

    @pytest.mark.parametrize("precision", ["double", "single"])
    @pytest.mark.parametrize("kind", ["full", "tied"])
    @pytest.mark.parametrize("other", [lambda a: 2 * a, lambda a: np.full_like(a, 7e6)])
    def test_singular_data_gives_a_finite_fit(self, kind, other, precision):
        a = two_level() * 1e6
        X = np.column_stack([a, other(a)])
        model = hmm.GaussianHMM(2, kind, random_state=0, precision=precision).fit(X)
        assert np.isfinite(model.score(X))
        assert agreement(model.predict(X), np.repeat([0, 1], 100)) == 1

    @pytest.mark.parametrize("kind", COVARIANCE_TYPES)
    def test_a_mixture_variance_is_about_the_new_mean(self, kind):
        shape = {"spherical": (1, 1), "full": (1, 1, 1, 1)}.get(kind, (1, 1, 1))
        model = with_parameters(
            hmm.GMMHMM(covariance_type=kind, n_iter=1, init_params="stw"),
            means=[[[0]]],
            covars=np.ones(shape),
        )
        assert model.fit([1, 2, 3, 4, 5]).covars_.item() == pytest.approx(2)

    def test_the_global_seed_does_not_matter(self):
        X = random_model("gmm-diag").sample(40, 0)[0]
        means = []
        for seed in (1, 2):
            np.random.seed(seed)
            means.append(hmm.GMMHMM(3, 10, random_state=5, n_iter=3).fit(X).means_)
        assert_array_equal(*means)

    def test_running_out_of_iterations_is_not_convergence(self):
        model, x = gauss([2.9, 3.1], n_iter=2), two_level()
        assert not model.fit(x).monitor_.converged
        assert model.monitor_.iter == 2
        assert model.set_params(n_iter=200).fit(x).monitor_.converged
        assert model.monitor_.n_iter == 200
        assert 2 < model.monitor_.iter < 200

    @pytest.mark.parametrize("family", ["gaussian", "gmm"])
    @pytest.mark.parametrize("kind", COVARIANCE_TYPES)
    def test_covariances_can_be_assigned_to_themselves(self, family, kind):
        model = random_model(f"{family}-{kind}")
        X = model.sample(50, 0)[0]
        score, covars = model.score(X), model.covars_.copy()
        model.covars_ = model.covars_
        assert model.score(X) == score
        assert_array_equal(model.covars_, covars)

    def test_structural_zeros_are_not_parameters(self):
        x = two_level()
        model = gauss([0, 6], [1, 0], [[0.5, 0.5], [0, 1]]).fit(x)
        assert model.aic(x) == pytest.approx(-2 * model.score(x) + 2 * (1 + 2 + 2))

    def test_zeros_that_were_learned_are_parameters(self):
        x = two_level() + np.repeat([0, 100], 100)
        model = gauss([0, 106]).fit(x).fit(x)
        assert model.startprob_[1] == model.transmat_[1, 0] == 0
        assert model.bic(x) == pytest.approx(-2 * model.score(x) + np.log(200) * (1 + 2 + 2 + 2))


class TestPublishedFits:
    @pytest.mark.parametrize("seed", range(3))
    def test_earthquakes(self, data_dir, seed):
        counts = np.loadtxt(data_dir / "earthquakes.csv", delimiter=",", skiprows=1)[:, 1]
        two, three = (hmm.PoissonHMM(n, random_state=seed).fit(counts) for n in (2, 3))
        assert two.score(counts) == pytest.approx(-341.8787, abs=1e-4)
        assert three.score(counts) == pytest.approx(-328.5275, abs=1e-4)
        assert np.sort(three.lambdas_[:, 0]) == pytest.approx([13.134, 19.713, 29.710], abs=3e-3)

    @pytest.mark.parametrize("seed", range(3))
    def test_response_times(self, data_dir, seed):
        times = np.loadtxt(data_dir / "speed.csv", delimiter=",", skiprows=1, usecols=1)
        model = hmm.GaussianHMM(2, random_state=seed).fit(times)
        assert model.score(times) == pytest.approx(-88.7306, abs=1e-4)

    def test_phage_lambda(self):
        genome, model = demo.lambda_genome(), demo.starting_model()
        assert model.score(genome) == pytest.approx(-66925.277634, abs=1e-6)
        path = model.fit(genome).predict(genome)
        assert model.score(genome) == pytest.approx(-66678.0713, abs=1e-4)
        changes = np.flatnonzero(path[1:] != path[:-1]) + 1
        assert_array_equal(changes, [176, 22499, 31224, 33186, 38365, 46493])
