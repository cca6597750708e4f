"""Families and constraints written against the hooks."""

import numpy as np
import pytest
from hmm_models import START, A, agreement, gauss, two_level, with_parameters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import check_random_state

from elmark import hmm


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
    with pytest.raises(TypeError, match="derive from BaseHMM"):
        model.fit(x)


def test_altered_posteriors_are_never_ignored():
    def weighted(self, stats, X, lattice, posteriors, *rest):
        hmm.GaussianHMM._accumulate_sufficient_statistics(
            self, stats, X, lattice, 2 * posteriors, *rest
        )

    with pytest.raises(TypeError, match="derive from BaseHMM"):
        subclassed(gauss(), _accumulate_sufficient_statistics=weighted).fit(two_level())
