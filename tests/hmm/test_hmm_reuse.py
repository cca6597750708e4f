"""Calls share prepared models and trainers, and no result may show it."""

import copy
import functools
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elmark
from elmark import hmm, trellis
from hmm_models import FAMILIES, START, A, assert_same_parameters, gauss, random_model, two_level

DISTRIBUTIONS = ("startprob_", "transmat_", "emissionprob_", "weights_")


class InHalves(hmm.ConvergenceMonitor):
    """A monitor of the user's makes a fit take its E-steps and M-steps apart."""


def with_inputs():
    rng = np.random.default_rng(0)
    U = rng.normal(5, 1, (200, 2))
    X = two_level() + U[:, 0]
    model = hmm.RegressionHMM(2, transitions="logistic", n_iter=2, random_state=0)
    return model.fit(X, inputs=U), X, U


@pytest.mark.parametrize("family", [*FAMILIES, "regression"])
def test_every_change_in_place_is_seen(family):
    if family == "regression":
        model, X, U = with_inputs()
    else:
        model, U = random_model(family), None
        X = model.sample(50, 0)[0]
    for name in (*model._ATTRIBUTES.values(), "transition_coef_", "input_origin_"):
        if (values := getattr(model, name, None)) is None:
            continue
        before = model.score(X, inputs=U)
        values[...] = np.roll(values, 1, -1) if name in DISTRIBUTIONS else values * 1.1
        assert before != model.score(X, inputs=U) == copy.deepcopy(model).score(X, inputs=U), name


def test_changed_settings_lists_and_shapes_are_seen():
    model, x = gauss(transmat=copy.deepcopy(A), n_stages=[1, 1]), two_level()
    scores = [model.score(x)]
    model.transmat_[0].reverse()
    scores.append(model.score(x))
    model.n_stages[1] = 3
    scores.append(model.score(x))
    assert len(set(scores)) == 3
    assert model.set_params(precision="single").predict_proba(x).dtype == np.float32
    model.set_params(precision="double").score(x)
    model.means_ = model.means_.view(np.int64)
    assert model.score(x) == copy.deepcopy(model).score(x) != scores[-1]
    model.means_ = model.means_.reshape(1, 2)
    with pytest.raises(ValueError, match="means_ must have shape"):
        model.score(x)


def test_a_hook_added_later_is_used(monkeypatch):
    model = gauss(n_iter=1)
    model.fit(two_level()).score([0])
    monkeypatch.setattr(hmm.GaussianHMM, "_do_mstep", lambda self, stats: None)
    assert_same_parameters(gauss(n_iter=1).fit(two_level()), gauss())
    model._compute_log_likelihood = lambda X: np.full((len(X), 2), -3.0)
    assert model.score([0]) == pytest.approx(-3)


def test_the_back_end_of_the_moment_is_used():
    model, previous = random_model("gmm-full"), elmark.backend()
    X = model.sample(500, 0)[0]
    model.predict_proba(X)
    elmark.set_backend("generic")
    try:
        assert_array_equal(model.predict_proba(X), copy.deepcopy(model).predict_proba(X))
    finally:
        elmark.set_backend(previous)


def test_trellis_sees_a_change_in_place():
    start, loglik = np.array(START), np.log([[1, 0.5]])
    assert trellis.log_likelihood(start, np.array(A), loglik) == pytest.approx(np.log(0.8))
    start[:] = 0, 1
    assert trellis.log_likelihood(start, np.array(A), loglik) == pytest.approx(np.log(0.5))


def test_inference_leaves_no_trace_on_the_model():
    model = random_model("poisson")
    before = pickle.dumps(model)
    model.score([[1, 2, 3, 4]])
    assert pickle.dumps(model) == before
    alive = weakref.ref(model), weakref.ref(model._prepared().engine)
    del model
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("training", ["baum-welch", "viterbi"])
def test_fits_with_equal_settings_are_independent(family, training):
    def fitted(seed, monitor=None):
        model = random_model(family, seed, n_iter=3, training=training)
        model.monitor_ = monitor or model.monitor_
        X = model.sample(100, seed)[0]
        return model.fit(X * (1 + seed / 8) if "-" in family else X)

    with ThreadPoolExecutor(3) as threads:
        models = list(threads.map(fitted, [0, 1, 2] * 3))
    for seed, model in zip([0, 1, 2] * 3, models, strict=True):
        assert_same_parameters(model, fitted(seed, InHalves(None, 3)))


def test_viterbi_training_takes_plain_steps():
    x = gauss([0, 1.5]).sample(1000, 0)[0]
    whole, halves = (hmm.GaussianHMM(2, training="viterbi", random_state=0) for _ in range(2))
    halves.monitor_ = InHalves(None, 1)
    assert_same_parameters(whole.fit(x), halves.fit(x))


def test_a_fit_leaves_the_arrays_that_it_was_given():
    model = random_model("gmm-diag", n_iter=2)
    given = dict(vars(model))
    model.fit(model.sample(100, 0)[0])
    vars(model).update(given)
    assert_same_parameters(model, random_model("gmm-diag"))


def test_a_prior_may_change_in_place_between_fits():
    prior, stays = np.ones((2, 2)), []
    for _ in range(2):
        stays.append(gauss(transmat_prior=prior, n_iter=1).fit(two_level()).transmat_[0, 0])
        prior += 1e6
    assert stays == pytest.approx([0.99, 0.5], abs=0.02)


def test_settings_that_only_compare_equal_are_checked():
    gauss(n_iter=2).fit(two_level())
    with pytest.raises(ValueError, match="n_iter must be an integer"):
        gauss(n_iter=2.0).fit(two_level())


def test_a_numpy_number_may_give_way_to_a_list():
    model, x = gauss(n_stages=np.int64(2)), two_level()
    model.score(x)
    assert model.set_params(n_stages=[2, 3]).score(x) == gauss(n_stages=[2, 3]).score(x)


def test_a_hook_that_passes_for_the_built_in_one_is_used(monkeypatch):
    skip = functools.wraps(hmm.GaussianHMM._do_mstep)(lambda self, stats: None)
    monkeypatch.setattr(hmm.GaussianHMM, "_do_mstep", skip)
    assert_same_parameters(gauss(n_iter=1).fit(two_level()), gauss())


def test_settings_that_init_changes_hold_in_every_restart():
    class Tuned(hmm.GaussianHMM):
        def _init(self, X, lengths=None):
            super()._init(X, lengths)
            self.params, self.means_weight, self.means_prior = "mc", 1e12, next(priors)
            self.transmat_ = np.array(A)

    priors = iter([1000, 3])
    model = Tuned(2, n_init=2, n_iter=3, random_state=0).fit(two_level())
    assert model.means_.ravel() == pytest.approx([3, 3])
    assert_array_equal(model.transmat_, A)


def test_a_replaced_report_may_change_the_model():
    model = gauss(n_iter=3)
    first, report = dict(vars(model)), model.monitor_.report
    model.monitor_.report = lambda log_prob: (report(log_prob), vars(model).update(first))
    assert len(set(model.fit(two_level()).monitor_.history)) == 1


def test_a_stray_attribute_does_not_reach_other_models():
    _, X, U = with_inputs()
    stray, plain = (hmm.RegressionHMM(2, n_iter=11, random_state=0) for _ in range(2))
    stray.means_weight = 1000
    stray.fit(X, inputs=U)
    assert np.ptp(plain.fit(X, inputs=U).intercept_) == pytest.approx(6, abs=1)


def test_a_prepared_model_does_not_hold_what_its_parameters_were_views_of():
    model, large = gauss(), np.full((100, 2, 2), 0.5)
    model.transmat_ = large[0]
    model.score([0])
    trellis.viterbi(START, large[1], np.zeros((3, 2)))
    model.transmat_, alive = A, weakref.ref(large)
    del large
    assert alive() is None


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("index", [(..., 0), None])
def test_fit_blames_a_parameter_that_lacks_an_axis(family, index):
    model = random_model(family)
    X, name = model.sample(20, 0)[0], model._ATTRIBUTES[model._key()]
    setattr(model, name, getattr(model, name)[index] if index else 1.0)
    with pytest.raises(ValueError, match=f"{name} must have shape"):
        model.fit(X)
