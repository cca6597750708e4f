"""Variational Bayes: its steps are hmmlearn's, and it empties the states that it does not need."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import digamma, gammaln, logsumexp, softmax

import elmark
from elmark import vhmm
from elmark._core import conjugate
from hmm_models import COVARIANCE_TYPES, agreement, random_model

FAMILIES = ["categorical", *(f"gaussian-{kind}" for kind in COVARIANCE_TYPES)]
LENGTHS = [300, 1, 199, 100]


def unfitted(family, module=vhmm, n_states=3, **settings):
    if family == "categorical":
        return module.VariationalCategoricalHMM(n_states, **settings)
    return module.VariationalGaussianHMM(n_states, family.partition("-")[2], **settings)


def distributions(model):
    return {k: v for k, v in vars(model).items() if k.endswith(("_prior_", "_posterior_"))}


@pytest.mark.parametrize("frozen", ["", "st", "c"])
@pytest.mark.parametrize("family", FAMILIES)
def test_steps_and_bounds_agree_with_hmmlearn(family, frozen):
    X = random_model(family).sample(sum(LENGTHS), 0)[0]
    theirs = unfitted(family, pytest.importorskip("hmmlearn.vhmm"), n_iter=1, random_state=0)
    theirs.fit(X, LENGTHS)
    ours = unfitted(family)
    vars(ours).update({name: np.copy(v)[()] for name, v in distributions(theirs).items()})
    for model in (ours, theirs):
        model.init_params, model.n_iter, model.tol = "", 3, 0
        model.params = "".join(code for code in model.params if code not in frozen)
        model.monitor_.n_iter, model.monitor_.tol = 3, 0
        model.fit(X, LENGTHS)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-10)
    for name, expected in distributions(theirs).items():
        assert_allclose(getattr(ours, name), expected, 1e-9, 1e-9, err_msg=name)
    assert ours.score(X) == pytest.approx(theirs.score(X), rel=1e-10)


@pytest.mark.parametrize("size", [1e-200, 1e-6, 1, 16, 1e4, 1e12])
def test_dirichlet_expectations_at_any_size(size):
    posterior, prior = size * np.random.default_rng(0).uniform(0.2, 2, (2, 3, 5))
    logs, offsets = digamma(posterior) - digamma(posterior.sum(1))[:, None], np.arange(5.0)
    assert_allclose(conjugate.dirichlet_logs(posterior, offsets), logs + offsets, 1e-12, 1e-13)
    shares, log_totals = conjugate.dirichlet_shares(posterior)
    assert_allclose(shares, softmax(logs, 1), atol=1e-12)
    assert_allclose(log_totals, logsumexp(logs, 1), 1e-12, 1e-13)
    entries = gammaln(prior) - gammaln(posterior) + (posterior - prior) * logs
    expected = entries.sum() + (gammaln(posterior.sum(1)) - gammaln(prior.sum(1))).sum()
    assert conjugate.dirichlet_divergence(posterior, prior) == pytest.approx(expected, rel=1e-10)


@pytest.mark.filterwarnings("ignore::elmark.hmm.UnusedStateWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_default_fit_raises_its_bound_and_finds_the_states(family):
    truth = random_model(family)
    X, states = truth.sample(3000, 0)
    model = unfitted(family, n_states=5, random_state=0).fit(X)
    assert model.monitor_.converged
    assert np.diff(model.monitor_.history).min() > -1e-8
    assert np.count_nonzero(np.bincount(model.predict(X)) > 3) == 3
    assert agreement(model.predict(X), states) > agreement(truth.predict(X), states) - 0.05


@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
def test_units_do_not_matter(kind):
    X = random_model(f"gaussian-{kind}").sample(500, 0)[0]
    moved = X * [1e-6, 1, -1e5, 3] + [0, 1e8, 0, -7]
    model = unfitted(f"gaussian-{kind}", random_state=0)
    assert_array_equal(model.fit(X).predict(X), model.fit(moved).predict(moved))


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_a_file_gives_the_same_fit(family, tmp_path):
    h5py = pytest.importorskip("h5py")
    X = random_model(family).sample(2000, 0)[0]
    expected = distributions(unfitted(family, random_state=0, n_init=2).fit(X))
    with h5py.File(tmp_path / "X.h5", "w") as file:
        model = unfitted(family, random_state=0, n_init=2).fit(file.create_dataset("X", data=X))
    for name, values in distributions(model).items():
        assert_allclose(values, expected[name], 1e-7, err_msg=name)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pickle_of_hmmlearn_opens(family, tmp_path):
    X = random_model(family).sample(300, 0)[0]
    theirs = unfitted(family, pytest.importorskip("hmmlearn.vhmm"), n_iter=3, random_state=0).fit(X)
    (tmp_path / "model").write_bytes(pickle.dumps(theirs))
    ours = elmark.load_pickle(tmp_path / "model")
    assert ours.score(X) == pytest.approx(theirs.score(X), rel=1e-10)
    ours.set_params(init_params="").fit(X)
    assert ours.monitor_.history[0] > theirs.monitor_.history[-1] - 1e-6


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [1, np.nan, 3], "missing values"),
        ({"transmat_prior": 0}, [1, 2, 3], "transmat_prior_.*positive"),
        ({"dof_prior": 1}, np.eye(3), "dof_prior_ must exceed 2"),
        ({"scale_prior": 2}, np.eye(3), "scale_prior must have shape"),
        ({"scale_prior": np.ones((3, 3))}, np.eye(3), "scale_prior_ must be positive definite"),
    ],
)
def test_what_has_no_posterior_is_refused(settings, X, message):
    with pytest.raises(ValueError, match=message):
        vhmm.VariationalGaussianHMM(2, **settings).fit(X)
