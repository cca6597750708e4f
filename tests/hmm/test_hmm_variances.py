"""Default variances hold on data that the fit has not seen, and leave a regular fit alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from hmm_models import COVARIANCE_TYPES, agreement, gauss, two_level


def variances(model):
    return model.covars_.diagonal(axis1=1, axis2=2)


def clip(rng, centres):
    rounded = rng.normal(centres.repeat(5, axis=0)).round()
    return np.hstack([rounded, rng.choice([0, 1, -1], (15, 2), p=[0.92, 0.04, 0.04])])


def accuracy_on_new_clips(seed):
    rng = np.random.default_rng(seed)
    classes = rng.normal(0, 3, (12, 3, 2))
    models = [hmm.GaussianHMM(3, random_state=0).fit([clip(rng, c), clip(rng, c)]) for c in classes]
    truth = np.arange(12).repeat(20)
    clips = [clip(rng, classes[k]) for k in truth]
    return np.mean(np.argmax([m.score_sequences(clips) for m in models], axis=0) == truth)


def test_models_of_a_few_rounded_clips_classify_new_ones():
    # Some draws of the classes are harder: one in 15 is under 95% even from the true segments.
    assert np.mean([accuracy_on_new_clips(seed) for seed in range(10)]) >= 0.97


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
@pytest.mark.parametrize(("step", "shift"), [(1, 0), (0.01, 100), (1e6, -3e6)])
def test_no_variance_is_finer_than_the_grid(kind, step, shift):
    rng = np.random.default_rng(0)
    x = np.r_[np.zeros(100), rng.normal(9, 0.1, 100).round(), [1, 8]]
    model = hmm.GaussianHMM(2, kind, random_state=0).fit(x * step + shift)
    assert_allclose(variances(model), step**2 / 12, rtol=1e-6)


def test_a_one_beside_rounding_errors_about_zero_is_no_fill_value():
    rng = np.random.default_rng(0)
    x = np.repeat([0, 1, 0, 1], 100) + 1e-17 * rng.integers(-3, 4, 400)
    assert_allclose(variances(hmm.GaussianHMM(2, random_state=0).fit(x)), 1 / 12)


def test_a_one_beside_tiny_probabilities_is_no_fill_value():
    rng = np.random.default_rng(0)
    x = np.where(np.repeat([0, 1, 0, 1], 100), 1, 10 ** -rng.uniform(20, 60, 400))
    assert variances(hmm.GaussianHMM(2, random_state=0).fit(x)).min() > 1e-30


def test_a_fill_value_is_no_step_of_the_grid():
    rng = np.random.default_rng(0)
    x = rng.binomial(3, np.repeat([0.1, 0.9, 0.1, 0.9], 100)).astype(float)
    x[[5, 300]] = 1e20
    for seed in range(4):
        means = hmm.GaussianHMM(3, random_state=seed).fit(x).means_.ravel()
        assert_allclose(np.sort(means), [0.3, 2.7, 1e20], atol=0.15)


def test_the_grid_survives_rounding_error():
    prices = (
        100 + 0.01 * np.random.default_rng(0).choice([0, 1, -1], 500, p=[0.8, 0.1, 0.1]).cumsum()
    )
    model = hmm.GaussianHMM(2, random_state=0).fit(np.diff(prices))
    assert variances(model).min() >= 0.999 * 0.01**2 / 12


def test_a_rare_regime_is_not_taken_for_a_coarse_grid():
    x = np.zeros(100_000)
    x[50_001:50_301] = np.random.default_rng(0).normal(100, 0.1, 300)
    model = hmm.GaussianHMM(2, random_state=0).fit(x)
    assert variances(model).max() == pytest.approx(x[50_001:50_301].var(), rel=1e-3)


@pytest.mark.parametrize("kind", ["diag", "full", "spherical"])
@pytest.mark.parametrize("n_far", [1, 2, 3])
def test_no_variance_collapses_on_a_handful_of_frames(kind, n_far):
    rng = np.random.default_rng(n_far)
    X = rng.normal(size=(200, 3))
    X[100 : 100 + n_far] = 30 + 1e-4 * rng.normal(size=(n_far, 3))
    model = hmm.GaussianHMM(2, kind, random_state=0).fit(X)
    assert np.linalg.eigvalsh(model.covars_).min() > 1e-3
    assert np.diff(model.monitor_.history).min(initial=0) > -1e-8


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_too_many_states_still_score_new_data(kind):
    rng = np.random.default_rng(0)
    for seed in range(10):
        seen, unseen = rng.normal(size=(2, 40, 2))
        assert hmm.GaussianHMM(4, kind, random_state=seed).fit(seen).score(unseen) > -40 * 8


def test_min_covar_takes_the_place_of_both_floors():
    model = hmm.GaussianHMM(2, min_covar=1e-4, random_state=0).fit([0, 0, 0, 5, 5, 5, 5])
    assert_allclose(variances(model), 1e-4)


def test_a_regular_fit_is_the_maximum_likelihood_one():
    x = two_level()
    assert_array_equal(gauss().fit(x).covars_, gauss(min_covar=0).fit(x).covars_)


def test_states_do_not_copy_a_binary_column(data_dir, caplog):
    pd = pytest.importorskip("pandas")
    table = pd.read_csv(data_dir / "speed.csv")
    X = np.column_stack([table["rt"], table["corr"] == "cor"])
    model = hmm.GaussianHMM(2, random_state=0).fit(X)
    assert model.score(X) < 0
    assert agreement(model.predict(X), (table["rt"] > 5.95).to_numpy(int)) > 0.9
    assert "two values in the columns [1]" in caplog.text
    assert "Bernoulli" in caplog.text
