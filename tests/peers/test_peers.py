"""Programs written for hmmlearn and hpelm work with `elmark` in place of the package's name."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark import hmm

hmmlearn = pytest.importorskip("hmmlearn")
theirs = pytest.importorskip("hmmlearn.hmm")

RANDOM = np.random.default_rng(0)
STATES = np.repeat([0, 1, 0, 1], 50)
REALS = RANDOM.normal(4.0 * STATES[:, None], size=(200, 2))
SYMBOLS = (2 * STATES + RANDOM.integers(2, size=200))[:, None]
COUNTS = np.array([RANDOM.multinomial(9, [[0.8, 0.2], [0.3, 0.7]][state]) for state in STATES])
KINDS = ["spherical", "diag", "tied", "full"]
MODELS = [
    ("CategoricalHMM", {}, SYMBOLS),
    ("MultinomialHMM", {}, COUNTS),
    ("PoissonHMM", {}, COUNTS),
    *(("GaussianHMM", {"covariance_type": kind}, REALS) for kind in KINDS),
    *(("GMMHMM", {"covariance_type": kind, "n_mix": 2}, REALS) for kind in KINDS),
]
each_model = pytest.mark.parametrize(
    ("name", "settings", "X"), MODELS, ids=[f"{name}-{settings}" for name, settings, _ in MODELS]
)


@pytest.mark.parametrize("peer", ["hmmlearn", "hpelm"])
def test_the_installed_tests_of_a_peer_pass(peer, tmp_path):
    pytest.importorskip("hpelm")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "as_peers", "-p", "no:cacheprovider"]
    command += ["--pyargs", f"{peer}.tests", "-o", "python_files=*test_*.py"]
    command += ["-k", "not kl_div"]  # a private module
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path, "HMMLEARN_SEED": "0"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]


class TestHmmlearn:
    def test_module_paths(self):
        from elmark.base import BaseHMM, ConvergenceMonitor, _BaseHMM

        assert BaseHMM is _BaseHMM is hmm.BaseHMM is elmark.base.BaseHMM
        assert ConvergenceMonitor is hmm.ConvergenceMonitor

    @pytest.mark.parametrize("kind", KINDS)
    def test_densities_and_covariances(self, kind):
        their_stats = pytest.importorskip("hmmlearn.stats")
        full = np.array([[[2, 0.5], [0.5, 1]], [[1, 0], [0, 3]], [[4, 1], [1, 4]]])
        covars = {"full": full, "tied": full[0], "diag": full[:, 0] + 1}.get(kind, full[:, 0, 0])
        arguments = REALS, REALS[:3], covars, kind
        ours = elmark.stats.log_multivariate_normal_density(*arguments)
        assert_allclose(ours, their_stats.log_multivariate_normal_density(*arguments), 1e-12)
        filled = [module.utils.fill_covars(covars, kind, 3, 2) for module in (elmark, hmmlearn)]
        assert_array_equal(*filled)

    def test_logarithms_are_normalised_in_place(self):
        logs = np.log([[1.0, 3], [2, 2]])
        elmark.utils.log_normalize(logs, axis=1)
        assert_allclose(np.exp(logs), [[0.25, 0.75], [0.5, 0.5]])

    @each_model
    @pytest.mark.parametrize("dump", ["pickle", "joblib"])
    def test_pickles_open_without_hmmlearn(self, name, settings, X, dump, tmp_path, monkeypatch):
        model, path = getattr(theirs, name)(2, random_state=1, **settings).fit(X), tmp_path / "m"
        if dump == "joblib":
            joblib.dump({"model": model}, path)
        else:
            path.write_bytes(pickle.dumps({"model": model}))
        for module in [module for module in sys.modules if module.startswith("hmmlearn")]:
            monkeypatch.setitem(sys.modules, module, None)
        ours = elmark.load_pickle(path)["model"]
        assert type(ours) is getattr(hmm, name)
        assert ours.score(X) == pytest.approx(model.score(X), rel=1e-10)
        assert_array_equal(ours.predict(X), model.predict(X))
        assert ours.monitor_.history == model.monitor_.history
        ours.save(path)
        refitted = elmark.load(path).set_params(init_params="").fit(X)
        assert refitted.score(X) > model.score(X) - 1e-2
        assert refitted.sample(5)[0].shape == (5, X.shape[1])

    def test_a_multinomial_model_of_the_old_kind_is_categorical(self, tmp_path):
        model = theirs.CategoricalHMM(2, random_state=0).fit(SYMBOLS)
        score, model.__class__ = model.score(SYMBOLS), theirs.MultinomialHMM
        (tmp_path / "old").write_bytes(pickle.dumps(model))
        assert elmark.load_pickle(tmp_path / "old").score(SYMBOLS) == pytest.approx(score)

    @each_model
    def test_a_seed_fixes_a_series_of_different_samples(self, name, settings, X):
        model = getattr(hmm, name)(2, random_state=3, **settings)
        first, second = (
            [model.sample(40)[0].tobytes() for _ in range(20)] for _ in map(model.fit, [X, X])
        )
        assert first == second
        assert len(set(first)) == 20
        assert_array_equal(model.sample(9, random_state=1)[0], model.sample(9, random_state=1)[0])
        assert model.random_state == 3

    def test_lengths_in_a_row_and_letters_in_a_list(self):
        model = hmm.GaussianHMM(2, params=["m", "c", "t"], init_params=list("stmc"), random_state=0)
        expected = hmm.GaussianHMM(2, params="mct", random_state=0).fit(REALS, [120, 80])
        assert model.fit(REALS, np.array([[120, 80]])).aic(REALS) == expected.aic(REALS)

    @pytest.mark.parametrize(("name", "settings", "X"), MODELS[:3])
    def test_init_may_draw_on_the_generator(self, name, settings, X):
        class Drawing(getattr(hmm, name)):
            def _init(self, X, lengths=None):
                super()._init(X, lengths)
                self.startprob_ = self.random_state.dirichlet([1, 1])

        first, second = (Drawing(2, random_state=5, params="t").fit(X) for _ in range(2))
        assert_array_equal(first.startprob_, second.startprob_)
        assert first.random_state == 5

    def test_a_tie_gives_a_path_as_good_as_theirs(self):
        results = []
        for module in (hmm, theirs):
            model = module.CategoricalHMM(2)
            model.startprob_ = np.array([0.5, 0.5])
            model.transmat_ = np.array([[0.75, 0.25], [0.25, 0.75]])
            model.emissionprob_ = np.array([[0.875, 0.125], [0.125, 0.875]])
            results.append((model, *model.decode(np.array([[0], [1], [0], [1]]))))
        (ours, log_prob, _), (_, their_log_prob, their_path) = results
        assert log_prob == pytest.approx(their_log_prob)
        assert ours.score([0, 1, 0, 1], states=their_path) == pytest.approx(log_prob)


class TestHpelm:
    @staticmethod
    def model(outputs=2, **settings):
        model = elmark.ELM(2, outputs, random_state=0, **settings)
        model.add_neurons(10, "tanh")
        return model

    def test_module_paths(self):
        from elmark.elm import ELM
        from elmark.hp_elm import HPELM
        from elmark.modules.hdf5_tools import make_hdf5

        assert (ELM, HPELM, make_hdf5) == (elmark.ELM, elmark.HPELM, elmark.modules.make_hdf5)

    def test_a_fractional_batch_and_weights_called_wc(self):
        first, second, T = self.model(batch=38.5), self.model(), np.eye(2)[STATES]
        first.train(REALS, T, "wc", wc=(1, 2))
        second.train(REALS, T, "wc", w=(1, 2))
        assert first.batch == 38
        assert_allclose(first.predict(REALS), second.predict(REALS), atol=1e-7)

    def test_an_elm_takes_the_names_of_files(self, tmp_path):
        X, T, expected, model = (
            str(tmp_path / "X.h5"),
            tmp_path / "T.h5",
            self.model(),
            self.model(),
        )
        elmark.make_hdf5(REALS, X)
        elmark.make_hdf5(np.eye(2)[STATES], T)
        expected.train(REALS, np.eye(2)[STATES], "V", "c", Xv=REALS, Tv=np.eye(2)[STATES])
        model.train(X, T, "V", "c", Xv=X, Tv=T)
        assert_allclose(model.predict(X), expected.predict(REALS), atol=1e-7)
        assert model.error(T, model.predict(X)) < 0.05

    def test_one_output_stands_for_two_classes(self):
        model = self.model(1, classification="c")
        model.train(REALS, STATES, "LOO")
        assert model.error(STATES, model.predict(REALS)) < 0.05
        assert model.error(1 - STATES, model.predict(REALS)) > 0.95

    def test_the_ranking_and_the_radial_neurons(self):
        X = RANDOM.normal(size=(300, 8))
        for rank in (elmark.modules.mrsr, elmark.modules.mrsr2):
            assert rank(X, X[:, [5]] * 3 + X[:, [2]], 2).tolist() == [5, 2]
        model = elmark.ELM(2, 1)
        model.add_neurons(20, "rbf_l2", *elmark.modules.rbf_param(REALS, 20))
        model.train(REALS, STATES)
        assert model.error(STATES, model.predict(REALS)) < 0.05
