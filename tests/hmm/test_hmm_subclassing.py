"""Families and constraints written against the hooks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils import check_random_state

from elmark import hmm
from elmark._data import stored
from elmark.hmm.estimators._hooks import HOOKS
from hmm_models import (
    START,
    A,
    agreement,
    assert_same_parameters,
    gauss,
    random_model,
    two_level,
    unfitted,
    with_parameters,
)


class ExponentialHMM(hmm.BaseHMM):
    def _init(self, X, lengths=None):
        super()._init(X, lengths)
        if self._needs_init("r", "rates_"):
            rng = check_random_state(self.random_state)
            self.rates_ = rng.uniform(0.5, 2, self.n_components) / X.mean()

    def _compute_log_likelihood(self, X):
        return np.log(self.rates_) - X * self.rates_

    def _initialize_sufficient_statistics(self):
        return super()._initialize_sufficient_statistics() | {"weight": 0, "total": 0}

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *lattices):
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        stats["weight"] += posteriors.sum(axis=0)
        stats["total"] += X[:, 0] @ posteriors

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.rates_ = stats["weight"] / stats["total"]

    def _generate_sample_from_state(self, state, random_state):
        return [random_state.exponential(1 / self.rates_[state])]


def subclassed(model, **methods):
    model.__class__ = type("Subclass", (type(model),), methods)
    return model


@pytest.mark.parametrize("settings", [{}, {"n_init": 3}, {"_independent_frames": True}], ids=str)
def test_a_new_family_samples_fits_and_decodes(settings):
    truth = with_parameters(ExponentialHMM(2), startprob=START, transmat=A, rates=np.array([1, 30]))
    X, states = truth.sample(4000, 0)
    model = ExponentialHMM(2, random_state=0)
    vars(model).update(settings)
    model.fit(X, [1000, 0, 3000])
    assert_allclose(np.sort(model.rates_), [1, 30], rtol=0.1)
    assert agreement(model.predict(X), states) > 0.9
    assert model.monitor_.converged
    with pytest.raises(NotImplementedError, match="_get_n_fit_scalars_per_param"):
        model.aic(X)


def test_a_new_family_streams():
    model = with_parameters(ExponentialHMM(2), startprob=START, transmat=A, rates=np.array([1, 30]))
    assert_allclose(model.stream().push([0.1, 2]).filtered, model.filter([0.1, 2]))


def test_a_hook_sees_one_sequence_at_a_time():
    seen = []

    def likelihood(self, X):
        seen.append(X[:, 0].tolist())
        return np.full((len(X), 2), 0.5)

    model = subclassed(hmm.BaseHMM(2), _compute_likelihood=likelihood)
    score = with_parameters(model, startprob=START, transmat=A).score([1, 2, 3], [2, 0, 1])
    assert score == pytest.approx(3 * np.log(0.5))
    assert seen == [[1, 2], [3]]


def test_a_hook_that_is_missing_or_misshapen_is_named():
    model = with_parameters(hmm.BaseHMM(2), startprob=START, transmat=A)
    with pytest.raises(NotImplementedError, match="_compute_log_likelihood"):
        model.score([1])
    model._compute_log_likelihood = lambda X: X
    with pytest.raises(ValueError, match=r"_compute_log_likelihood must have shape \(1, 2\)"):
        model.score([1])


def test_a_built_in_family_can_be_constrained():
    def update(self, stats):
        hmm.GaussianHMM._do_mstep(self, stats)
        self.means_[0] = -1

    model = subclassed(hmm.GaussianHMM(2, random_state=0), _do_mstep=update).fit(two_level())
    assert_allclose(model.means_[:, 0], [-1, 6], atol=0.2)


def test_a_built_in_start_can_be_amended():
    def start(self, X, lengths=None):
        hmm.GaussianHMM._init(self, X, lengths)
        self.transmat_ = [[0.5, 0.5], [0, 1]]

    model = subclassed(hmm.GaussianHMM(2, random_state=0), _init=start).fit(two_level())
    assert_allclose(model.transmat_, [[0.99, 0.01], [0, 1]], atol=1e-3)


def test_an_altered_built_in_likelihood_is_never_ignored():
    def swapped(self, X):
        return hmm.GaussianHMM._compute_log_likelihood(self, X)[:, ::-1]

    model, x = subclassed(gauss(), _compute_log_likelihood=swapped), two_level()
    assert_array_equal(model.predict(x), gauss([3, 0]).predict(x))
    expected = gauss([3, 0], n_iter=1).fit(x)
    assert_same_parameters(model.set_params(n_iter=1).fit(x), expected, rtol=1e-9)


def passing_on(hook):
    return lambda self, *arguments: getattr(hmm.BaseHMM, hook)(self, *arguments)


@pytest.mark.parametrize("hook", [*HOOKS[:1], *HOOKS[2:7], "all"])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gaussian-full", {}),
        ("gmm-diag", {"n_init": 2}),
        ("categorical", {"n_stages": 2}),
        ("poisson", {"transitions": "logistic"}),
        ("gaussian-diag", {"training": "viterbi", "transitions": "table"}),
    ],
)
def test_a_subclass_that_only_calls_super_gives_the_same_model(family, settings, hook):
    X = random_model(family).sample(400, 0)[0]
    inputs = np.arange(400) // 7 % 2 if "transitions" in settings else None
    plain, other = (unfitted(family, random_state=0, **settings) for _ in range(2))
    names = [*HOOKS[:1], *HOOKS[2:7]] if hook == "all" else [hook]
    subclassed(other, **{name: passing_on(name) for name in names})
    for model in (plain, other):
        model.fit(X, [150, 250], inputs=inputs)
    assert plain.monitor_.converged
    assert other.monitor_.iter == plain.monitor_.iter
    assert_same_parameters(plain, other, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("change", ["zeroed posteriors", "other frames"])
def test_the_built_in_statistics_follow_what_a_hook_passes_on(change):
    def accumulate(self, stats, X, lattice, posteriors, *rest):
        if change == "other frames":
            X, lattice, posteriors = X[2:], lattice[2:], posteriors[2:]
        else:
            posteriors[:2] = 0
        hmm.GaussianHMM._accumulate_sufficient_statistics(
            self, stats, X, lattice, posteriors, *rest
        )

    model = subclassed(hmm.GaussianHMM(1), _accumulate_sufficient_statistics=accumulate)
    assert model.fit([100, 100, 1, 2, 3]).means_.item() == pytest.approx(2)


@pytest.mark.parametrize("change", ["preset", "added", "skipped"])
def test_hooks_see_the_counts_of_the_chain_as_in_hmmlearn(change):
    def fitted(module):
        class Hooked(module.GaussianHMM):
            def _initialize_sufficient_statistics(self):
                stats = super()._initialize_sufficient_statistics()
                stats["trans"] += 30 * (change == "preset")
                return stats

            def _accumulate_sufficient_statistics(self, stats, X, *rest):
                self.seen.append(stats["nobs"])
                if change != "skipped" or len(X) != 70:
                    super()._accumulate_sufficient_statistics(stats, X, *rest)
                stats["trans"][0, 1] += 5 * (change == "added")

        model = Hooked(2, init_params="", n_iter=2, tol=0, covars_prior=0.01, covars_weight=1)
        with_parameters(model, startprob=START, transmat=np.array(A), means=[[0.0], [3]])
        model.covars_, model.seen = np.ones((2, 1)), []
        return model.fit(two_level()[:, None], [60, 70, 40, 30])

    ours, theirs = fitted(hmm), fitted(pytest.importorskip("hmmlearn.hmm"))
    assert ours.seen == theirs.seen
    assert_same_parameters(ours, theirs, rtol=1e-9, atol=1e-12)


def test_a_hook_that_never_calls_super_only_adds_to_the_fit():
    model = subclassed(gauss(), _accumulate_sufficient_statistics=lambda self, *arguments: None)
    assert_same_parameters(model.fit(two_level()), gauss().fit(two_level()), rtol=1e-9, atol=1e-12)


def test_logistic_coefficients_count_as_parameters_of_a_new_family():
    class Counted(ExponentialHMM):
        def _get_n_fit_scalars_per_param(self):
            return {"s": 1, "t": 2, "r": 2}

    rng = np.random.default_rng(0)
    x, inputs = rng.exponential(np.repeat([1, 20], 50)), rng.normal(size=(100, 3))
    model = Counted(2, transitions="logistic", random_state=0, n_iter=3).fit(x, inputs=inputs)
    penalty = model.aic(x, inputs=inputs) + 2 * model.score(x, inputs=inputs)
    assert penalty == pytest.approx(2 * (1 + 2 * (1 + 3) + 2))


def test_a_subclass_with_its_own_constructor_is_cloned():
    class Binary(hmm.CategoricalHMM):
        def __init__(self, n_components=2):
            super().__init__(n_components, n_features=2)

    assert clone(Binary(3)).fit([0, 1, 1, 0] * 9).emissionprob_.shape == (3, 2)


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("method", ["score", "fit"])
def test_a_bad_value_deep_in_a_file_is_located(method, independent, tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    monkeypatch.setattr(stored, "BLOCK_BYTES", 1 << 14)
    model = with_parameters(ExponentialHMM(2, init_params=""), startprob=START, transmat=A)
    model.rates_, model._independent_frames = np.array([1, 30]), independent
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = np.where(np.arange(30_000) == 29_000, np.nan, 1)
        with pytest.raises(ValueError, match=r"\[29000,"):
            getattr(model, method)(file["x"], [300] * 100)
