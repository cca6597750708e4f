"""Fits under default settings, their options, and what a failed one leaves behind."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hmm_models import (
    COVARIANCE_TYPES,
    FAMILIES,
    agreement,
    assert_same_parameters,
    cat,
    gauss,
    random_model,
    sticky,
    two_level,
    unfitted,
    with_parameters,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

import elmark
from elmark import hmm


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


class TestInvariance:
    @pytest.mark.parametrize("family", ["gaussian-diag", "gaussian-full", "gmm-diag", "gmm-tied"])
    def test_each_feature_may_have_its_own_units(self, family):
        X = random_model(family).sample(6000, 0)[0]
        moved = X * [1e-6, 1, -1e5, 3] + [0, 1e8, 0, -7]
        paths = [unfitted(family, random_state=0).fit(data).predict(data) for data in (X, moved)]
        assert_array_equal(*paths)

    @pytest.mark.parametrize("family", ["categorical", "gaussian-full", "gmm-diag"])
    def test_threads_do_not_change_a_bit(self, family, set_threads):
        X, models = random_model(family).sample(40_000, 0)[0], []
        for n in (1, 3):
            with threadpool_limits(n, "blas"):
                set_threads(n)
                models.append(unfitted(family, random_state=0, n_iter=5).fit(X))
        assert_same_parameters(*models)

    @pytest.mark.parametrize("kind", COVARIANCE_TYPES)
    def test_a_mean_that_moves_far_leaves_an_exact_variance(self, kind):
        x = 1e9 + np.arange(1.0, 6)
        model = hmm.GaussianHMM(1, kind, n_iter=1, init_params="st")
        assert with_parameters(model, means=[[0]], covars=[[[1]]]).fit(
            x
        ).covars_.item() == pytest.approx(2)

    def test_the_order_of_sequences_does_not_matter(self):
        X = np.random.default_rng(0).normal(size=(4, 40, 2))
        scores = [hmm.GMMHMM(3, 2, random_state=0).fit(data).score(X) for data in (X, X[::-1])]
        assert scores[0] == pytest.approx(scores[1])

    def test_the_floor_leaves_narrow_states_alone(self):
        noise = np.random.default_rng(0).normal(size=(3, 100)) * [[1e-3], [1], [1]]
        x = (noise + np.array([[0], [50], [1e7]])).ravel()
        model = hmm.GaussianHMM(3, random_state=0).fit(x)
        assert_allclose(model.covars_.ravel(), noise.var(axis=1), rtol=1e-6)

    @pytest.mark.parametrize("family", ["categorical", "poisson", "gaussian-full", "gmm-diag"])
    def test_single_precision_is_close(self, family):
        X = random_model(family).sample(2000, 0)[0]
        double, single = (
            random_model(family, precision=name, n_iter=5, tol=0).fit(X)
            for name in ("double", "single")
        )
        assert_same_parameters(double, single, rtol=1e-3, atol=1e-3)
        assert single.predict_proba(X).dtype == np.float32


class TestKnownStates:
    def test_full_labels_give_plain_counts(self):
        model = hmm.CategoricalHMM(2).fit([0, 1, 1, 2, 0], [3, 2], states=[0, 0, 1, 1, 0])
        assert_allclose(model.startprob_, [0.5, 0.5])
        assert_allclose(model.transmat_, [[0.5, 0.5], [1, 0]])
        assert_allclose(model.emissionprob_, [[2 / 3, 1 / 3, 0], [0, 0.5, 0.5]])
        assert model.monitor_.converged

    @pytest.mark.parametrize("family", ["poisson", "gaussian-diag", "gmm-full"])
    @pytest.mark.parametrize("n_frames", [500, 50_000])
    def test_a_few_labels_name_the_states(self, family, n_frames):
        X, states = random_model(family).sample(n_frames, 0)
        states, known = (states + 1) % 3, np.full(n_frames, -1)
        for state in range(3):
            known[np.flatnonzero(states == state)[-40::15]] = state
        model = unfitted(family, random_state=0).fit(X, states=known)
        assert np.mean(model.predict(X) == states) > 0.97

    @pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
    def test_text_labels_come_back_in_paths(self, container):
        x, names = two_level(), ["low"] * 100 + ["high"] * 100
        model = hmm.GaussianHMM(2).fit(x, states=container(names))
        assert model.state_labels_.tolist() == ["high", "low"]
        assert model.predict(x).tolist() == names
        assert model.sample(1, currstate="high")[1].tolist() == ["high"]
        assert model.fit(x).state_labels_ is None

    @pytest.mark.parametrize("unknown", [-1, None, np.nan])
    def test_labels_of_any_type_with_gaps(self, unknown):
        x, labels = two_level(), [("C", "maj"), 7]
        known = [[labels[0]] + [unknown] * 149, [unknown] * 49 + [7]]
        model = hmm.GaussianHMM(2, state_labels=labels, random_state=0)
        model.fit([x[:150], x[150:]], states=known)
        assert model.predict(x).tolist() == [labels[0]] * 100 + [7] * 100

    @pytest.mark.parametrize(
        ("states", "message"),
        [
            ([0, 2, 1], r"states\[1\] is 2"),
            ([0, 0.5, 1], r"states\[1\] is 0.5"),
            (np.array([0, 1, -2]), r"states\[2\] is -2"),
            ([0, 1], "2 states for 3 frames"),
            (list("abc"), "3 distinct labels, but n_components is 2"),
        ],
    )
    def test_bad_labels(self, states, message):
        with pytest.raises(ValueError, match=message):
            hmm.GaussianHMM(2).fit([1, 2, 3], states=states)

    def test_labels_that_the_chain_forbids_are_located(self):
        model = gauss(startprob=[1, 0], transmat=[[0.5, 0.5], [0, 1]], init_params="mc")
        known = np.full(20_000, -1)
        known[15_000:15_002] = 1, 0
        with pytest.raises(ValueError, match="frame 15001"):
            model.fit(np.tile(two_level(), 100), states=known)

    def test_viterbi_training_counts_along_the_best_path(self):
        x = gauss([0, 2]).sample(300, 0)[0]
        log_prob, path = gauss().decode(x)
        model = gauss(training="viterbi", n_iter=1).fit(x)
        assert_same_parameters(model, gauss(n_iter=1).fit(x, states=path), rtol=1e-12)
        assert model.monitor_.history[0] == pytest.approx(log_prob)
        assert model.set_params(n_iter=100).fit(x).monitor_.converged


@pytest.mark.parametrize(
    "form", [scipy.sparse.csr_array, scipy.sparse.dia_matrix, scipy.sparse.lil_array]
)
@pytest.mark.parametrize("settings", [{}, {"transmat_prior": 1.5}, {"n_stages": 2}])
def test_sparse_transitions_fit_as_dense_ones(form, settings):
    transmat = np.array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0, 0.7]])
    dense, sparse = (
        gauss([0, 3, 6], [1, 0, 0], matrix, n_iter=3, **settings)
        for matrix in (transmat, form(transmat))
    )
    x = dense.sample(300, 0)[0]
    assert_allclose(sparse.fit(x).transmat_.toarray(), dense.fit(x).transmat_, rtol=1e-9)
    assert sparse.transmat_.nnz == 6
    assert sparse.aic(x) == pytest.approx(dense.aic(x))


class TestProgress:
    def test_verbose_shows_a_bar(self, capsys):
        model = gauss(verbose=True).fit(two_level())
        output = capsys.readouterr()
        assert not output.out
        assert f"log_prob={model.monitor_.history[-1]:.4f}" in output.err

    def test_a_monitor_of_ones_own_stops_the_fit(self):
        class Impatient(hmm.ConvergenceMonitor):
            @property
            def converged(self):
                return self.iter == 2

        model = gauss()
        monitor = model.monitor_ = Impatient(model.tol, model.n_iter, model.verbose)
        assert model.fit(two_level()).monitor_ is monitor
        assert monitor.iter == 2

    def test_a_failed_fit_changes_nothing(self):
        model = hmm.GaussianHMM(2, random_state=0).fit(two_level())
        before = pickle.dumps(model)
        with pytest.raises(ValueError, match="means_weight"):
            model.set_params(means_weight=[1, 2, 3]).fit(np.ones((9, 4)), states=list("ababababa"))
        assert pickle.dumps(model.set_params(means_weight=0)) == before

    def test_an_interrupted_fit_keeps_its_last_whole_step(self):
        class Interrupted(hmm.GaussianHMM):
            def _do_mstep(self, stats):
                if self.monitor_.iter == 2:
                    self.means_[:] = np.nan
                    raise KeyboardInterrupt
                super()._do_mstep(stats)

        model = gauss([2.9, 3.1])
        model.__class__ = Interrupted
        with pytest.raises(KeyboardInterrupt):
            model.fit(two_level())
        assert_same_parameters(model, gauss([2.9, 3.1], n_iter=2).fit(two_level()))
        assert not model.monitor_.converged


class TestEstimatorProtocol:
    @pytest.mark.parametrize("family", FAMILIES)
    def test_clone_pickle_and_save(self, family, tmp_path):
        X = random_model(family).sample(200, 0)[0]
        model = unfitted(family, random_state=0, n_iter=4, state_labels=["a", 2, ("c",)])
        settings = model.get_params()
        model.fit(X).save(tmp_path / "model")
        assert model.get_params() == settings
        for twin in (
            pickle.loads(pickle.dumps(model)),
            elmark.load(tmp_path / "model"),
            sklearn.clone(model).fit(X),
        ):
            assert_same_parameters(twin, model)
            assert_array_equal(twin.predict(X), model.predict(X))
            assert twin.aic(X) == model.aic(X)
            assert twin.monitor_.history == model.monitor_.history

    def test_a_missing_parameter_is_named(self):
        with pytest.raises(NotFittedError, match="startprob_"):
            hmm.PoissonHMM().score([1])
        with pytest.raises(NotFittedError, match="has no covars_"):
            with_parameters(hmm.GaussianHMM(), startprob=[1], transmat=[[1]], means=[[0]]).sample()

    @pytest.mark.parametrize(
        "setting",
        [
            {"n_components": 0},
            {"n_iter": 1.5},
            {"n_init": 0},
            {"tol": "small"},
            {"training": "gibbs"},
            {"precision": "half"},
            {"covariance_type": "banded"},
            {"min_covar": -1},
            {"random_state": -1},
            {"n_stages": [1, 2, 3]},
            {"n_stages": 10**9},
            {"state_labels": ["a", "a"]},
            {"transmat_prior": np.nan},
            {"params": None},
            {"params": "STMC"},
            {"init_params": "xyz"},
            {"startprob_prior": -1},
            {"transmat_prior": [[1, -2], [1, 1]]},
            {"means_weight": -1},
            {"covars_prior": -1},
            {"covars_weight": -1},
        ],
        ids=str,
    )
    def test_a_bad_setting_is_named(self, setting):
        with pytest.raises(ValueError, match=next(iter(setting))):
            hmm.GaussianHMM(**{"n_components": 2} | setting).fit(two_level())

    @pytest.mark.parametrize(
        "model",
        [
            hmm.PoissonHMM(2, lambdas_prior=-1),
            hmm.PoissonHMM(2, lambdas_weight=-1),
            hmm.CategoricalHMM(2, emissionprob_prior=-1),
            hmm.GMMHMM(2, 2, weights_prior=-1),
            hmm.GMMHMM(2, 2, covars_weight=-1),
            hmm.GMMHMM(2, 2, covars_prior=-9),
        ],
        ids=str,
    )
    def test_a_negative_prior_is_refused(self, model):
        with pytest.raises(ValueError, match="negative"):
            model.fit(np.arange(40) % 7)

    @pytest.mark.parametrize("method", ["fit", "score"])
    def test_labels_are_not_taken_for_lengths(self, method):
        X, y = load_iris(return_X_y=True)
        with pytest.raises(ValueError, match="states="):
            getattr(hmm.GaussianHMM(3).fit(X), method)(X, y)

    @pytest.mark.parametrize(
        "X", [[0, 1, 2, 1], [[0], [1], [2]], np.ones((5, 1)), [np.ones((4, 1))]]
    )
    def test_symbols_are_not_taken_for_counts(self, X):
        for call in (hmm.MultinomialHMM(2).fit, random_model("multinomial").score):
            if np.shape(X) != (4,) or call.__name__ == "fit":  # four counts are one frame
                with pytest.raises(ValueError, match="use CategoricalHMM"):
                    call(X)

    @pytest.mark.parametrize(
        ("kind", "covars"),
        [
            ("diag", [[[1, 0.5], [0.5, 1]]] * 2),
            ("spherical", [[1, 2], [1, 1]]),
            ("tied", [np.eye(2), 2 * np.eye(2)]),
            ("full", np.ones((2, 2))),
        ],
    )
    def test_covariances_of_another_type_are_refused(self, kind, covars):
        with pytest.raises(ValueError, match=kind):
            hmm.GaussianHMM(2, kind).covars_ = covars


@pytest.mark.parametrize("family", ["poisson", "gaussian-diag", "gaussian-spherical"])
def test_one_step_reaches_the_estimate_from_what_is_seen_of_a_mostly_missing_feature(family):
    model = random_model(family, n_iter=1)
    X, states = model.sample(3000, 0)
    X = X + 5.0
    X[np.arange(3000) % 50 > 0, 1] = X[:, 3] = np.nan
    name = "lambdas_" if family == "poisson" else "means_"
    unseen = getattr(model, name)[:, 3]
    model.fit(X, states=states)
    assert_allclose(getattr(model, name)[:, 3], unseen, atol=1e-4)
    for state in range(3):
        seen = X[states == state, :3]
        means = np.nanmean(seen, axis=0)
        assert_allclose(getattr(model, name)[state, :3], means, rtol=1e-5)
        if family != "poisson":
            variances = np.nanmean((seen - means) ** 2, axis=0 if "diag" in family else None)
            assert_allclose(model.covars_[state].diagonal()[:3], variances, rtol=1e-4)
