"""The quasi-Newton finish of a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from elmark import hmm
from elmark.hmm.fit._em import EM


@pytest.fixture
def X():
    """States that overlap so much that EM crawls."""
    truth = begun(hmm.GaussianHMM, means=(0, 0.6))
    return truth.sample(3000, random_state=0)[0]


def begun(kind, means=(-1, 2), **settings):
    model = kind(2, init_params="", **settings)
    model.startprob_, model.transmat_ = np.full(2, 0.5), np.array([[0.8, 0.2], [0.3, 0.7]])
    model.means_, model.covars_ = np.array(means, float)[:, None], np.ones((2, 1))
    return model


@pytest.fixture
def finishes(monkeypatch):
    """Whether each finish was kept."""
    kept, finish = [], EM._finish
    monkeypatch.setattr(EM, "_finish", lambda *args: kept.append(finish(*args)) or kept[-1])
    return kept


def never_falls(model):
    return np.diff(model.monitor_.history).min() > -1e-9


def test_a_crawl_ends_at_the_maximum(X, finishes):
    model = begun(hmm.GaussianHMM).fit(X)
    assert finishes == [True]
    assert model.monitor_.converged
    assert never_falls(model)
    assert model.score(X) > begun(hmm.GaussianHMM, tol=1e-7, n_iter=9999).fit(X).score(X) - 2e-3


def test_few_steps_from_given_parameters_are_those_of_em(X, finishes):
    inputs = np.sin(np.arange(len(X)))
    begun(hmm.GaussianHMM, transitions="logistic", n_iter=20).fit(X, inputs=inputs)
    begun(hmm.GaussianHMM, tol=1e-3, n_iter=100).fit(X)
    hmm.GaussianHMM(2, tol=0, n_iter=40, random_state=0).fit(X)
    assert not finishes


def test_a_subclass_that_calls_super_and_dask_get_the_same_model(X, finishes):
    class Same(hmm.GaussianHMM):
        def _do_mstep(self, stats):
            super()._do_mstep(stats)

        def _compute_log_likelihood(self, X):
            return super()._compute_log_likelihood(X)

    lazy = pytest.importorskip("dask.array").from_array(X, chunks=3000)
    plain, *others = (
        begun(hmm.GaussianHMM).fit(X),
        begun(Same).fit(X),
        begun(hmm.GaussianHMM).fit(lazy),
    )
    assert finishes == [True] * 3
    for other in others:
        assert_allclose(other.means_, plain.means_, atol=1e-6)
        assert_allclose(other.monitor_.history, plain.monitor_.history)


@pytest.mark.parametrize(("highest", "is_kept"), [(5.0, True), (0.2, False)])
def test_a_constraint_keeps_the_last_word(X, finishes, monkeypatch, highest, is_kept):
    monkeypatch.setattr("elmark.hmm.fit._em._CRAWL", 0)

    class Capped(hmm.GaussianHMM):
        n_steps = 0

        def _do_mstep(self, stats):
            super()._do_mstep(stats)
            self.covars_ = np.minimum(self.covars_[:, 0], highest)
            self.n_steps += 1

    model = Capped(2, random_state=0).fit(X)
    assert finishes == [is_kept]
    assert model.covars_.max() <= highest
    assert np.diff(model.monitor_.history)[1:].min() > -1e-9  # the start was not constrained
    assert model.n_steps == model.monitor_.iter
