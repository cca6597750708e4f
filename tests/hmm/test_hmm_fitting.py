"""Fits under default settings, their options, and what a failed one leaves behind."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

import elmark
from elmark import hmm
from hmm_models import (
    COVARIANCE_TYPES,
    FAMILIES,
    agreement,
    assert_same_parameters,
    gauss,
    random_model,
    two_level,
    unfitted,
    with_parameters,
)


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
        assert quick.monitor_.iter < plain.monitor_.iter / 2
        assert agreement(quick.predict(X), states) > 0.95
        assert_allclose(quick.score(X), plain.score(X), atol=0.1)
