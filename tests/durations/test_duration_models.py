"""Semi-Markov models through the estimators."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from scipy import optimize, stats
from semi_markov import FAMILIES, runs, share_right, three_regimes
from sklearn.base import clone

import elmark
from elmark import hmm
from summaries.checks import assert_gradient

families = pytest.mark.parametrize("family", FAMILIES)
X, TRUTH = three_regimes(1, 3000)


def fitted(family, **settings):
    return hmm.GaussianHMM(3, durations=family, random_state=0, **settings).fit(X)


def mean_durations(model):
    means = model.duration_probabilities(2000) @ np.arange(1, 2001)
    return means[np.ravel(model.means_).argsort()]


@families
def test_durations_make_predict_better_on_new_data(family):
    model = hmm.GaussianHMM(3, durations=family, random_state=0).fit(three_regimes(0)[0])
    assert model.monitor_.converged
    assert np.diff(model.monitor_.history).min() > -1e-7
    np.testing.assert_allclose(mean_durations(model), [16, 31, 46], rtol=0.1)
    new, truth = three_regimes(2)
    assert share_right(model.means_, model.predict(new), truth) >= 0.94 - 0.01 * (family == "table")
    assert model.score(new) > hmm.GaussianHMM(3, random_state=0).fit(three_regimes(0)[0]).score(new)


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_the_m_step_maximises_the_censored_likelihood(family):
    rng = np.random.default_rng(0)
    lengths = rng.integers(5, 30, 300)
    durations = 1 + rng.negative_binomial(4, 0.25, (300, 30))
    paths = [(np.arange(30) % 2).repeat(d)[:n] for d, n in zip(durations, lengths, strict=True)]
    states = np.concatenate(paths)
    model = hmm.GaussianHMM(2, durations=family, n_iter=1, random_state=0)
    model.fit(states + rng.normal(size=len(states)), lengths, states=states)
    ended = np.array([n for path in paths for state, n in runs(path)[:-1] if state == 0])
    censored = np.array([runs(path)[-1][1] for path in paths if path[-1] == 0])

    def loss(logs):
        excess, shape = np.exp(logs)
        law = stats.nbinom(shape, shape / (shape + excess))
        law = stats.poisson(excess) if family == "poisson" else law
        return -law.logpmf(ended - 1).sum() - law.logsf(censored - 2).sum()

    excess, shape = np.exp(optimize.minimize(loss, [2, 1], method="Nelder-Mead", tol=1e-9).x)
    assert model.duration_means_[0] == pytest.approx(1 + excess, rel=1e-5)
    assert family == "poisson" or model.duration_shapes_[0] == pytest.approx(shape, rel=1e-4)


def test_a_table_keeps_the_peaks_that_the_data_show():
    rng, lengths = np.random.default_rng(0), [25] * 2000
    durations = rng.choice([3, 4, 12], (2000, 10), p=[0.3, 0.2, 0.5])
    states = np.concatenate([(np.arange(10) % 2).repeat(d)[:25] for d in durations])
    model = hmm.GaussianHMM(2, durations="table", n_iter=2, random_state=0)
    model.fit(states + rng.normal(size=len(states)), lengths, states=states)
    # Censoring hides many of the long ones.
    found = model.duration_probabilities(12)[:, [2, 3, 11]]
    np.testing.assert_allclose(found, [[0.3, 0.2, 0.5]] * 2, atol=0.02)


@families
def test_no_duration_of_new_data_is_cut_off(family):
    model, states = fitted(family), np.repeat([0, 1], [3000, 1])
    score = model.score(np.full(3001, np.nan), states=states)
    assert -np.inf < score < -20


@families
def test_a_limit_warns_where_it_binds(family):
    model = fitted(family, max_duration=200)
    assert model.score(X) == pytest.approx(fitted(family).score(X), abs=1)
    model.means_ = model.means_ * 1000
    with pytest.warns(hmm.DurationLimitWarning, match="max_duration=200"):
        path = model.predict(np.repeat(model.means_[:1], 500, axis=0))
    assert max(length for _, length in runs(path)) <= 200
    with pytest.warns(hmm.DurationLimitWarning, match="max_duration=25"):
        model = fitted(family, max_duration=25)
    assert np.diff(model.monitor_.history).min() > -1e-7
    assert model.duration_probabilities(25).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("kind", "frames"),
    [
        (hmm.GMMHMM, lambda rng: X),
        (hmm.PoissonHMM, lambda rng: rng.poisson(1 + 4 * TRUTH)[:, None]),
        (hmm.CategoricalHMM, lambda rng: (TRUTH + (rng.random(3000) < 0.2)) % 3),
        (hmm.MultinomialHMM, lambda rng: rng.multinomial(3, (0.2 + 0.4 * np.eye(3))[TRUTH])),
    ],
)
def test_any_emissions_with_missing_values_and_several_sequences(kind, frames):
    data = frames(np.random.default_rng(0)).astype(float)
    data[::17] = np.nan
    model = kind(3, durations="poisson", random_state=0).fit(data, [1000, 0, 2000])
    np.testing.assert_allclose(np.sort(model.duration_means_), [16, 31, 46], rtol=0.15)


class Laplace(hmm.BaseHMM):
    def _compute_log_likelihood(self, X):
        return -1.3 * abs(X - np.arange(3))


def test_likelihoods_from_a_hook():
    model = Laplace(3, durations="poisson").fit(X)
    np.testing.assert_allclose(model.duration_means_, [16, 31, 46], rtol=0.15)
    assert model.forecast(X, n_steps=2).states.sum(axis=1) == pytest.approx(1)


@families
def test_a_subclass_and_dask_give_the_same_fit(family):
    class Same(hmm.GaussianHMM):
        def _accumulate_sufficient_statistics(self, *arguments):
            super()._accumulate_sufficient_statistics(*arguments)

    settings, lengths = {"durations": family, "random_state": 0, "n_iter": 4}, [1200, 1800]
    expected = hmm.GaussianHMM(3, **settings).fit(X, lengths)
    blocks = pytest.importorskip("dask.array").from_array(X, chunks=500)
    for model, data in ((Same(3, **settings), X), (hmm.GaussianHMM(3, **settings), blocks)):
        model.fit(data, lengths)
        np.testing.assert_allclose(mean_durations(model), mean_durations(expected), rtol=1e-6)
        np.testing.assert_array_equal(model.predict(data, lengths), expected.predict(X, lengths))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_plain_left_right_matrix_is_a_start(form):
    rng = np.random.default_rng(0)
    paths = [np.repeat([0, 1, 2], 1 + rng.poisson([8, 20, 5])) for _ in range(60)]
    model = hmm.GaussianHMM(3, durations="poisson", init_params="c")
    model.startprob_, model.means_ = [1, 0, 0], [[0], [1], [2]]
    model.transmat_ = form([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])
    model.fit([3 * path[:, None] + rng.normal(size=(len(path), 1)) for path in paths])
    np.testing.assert_allclose(model.duration_means_[:2], [9, 21], rtol=0.1)
    assert model.get_stationary_distribution() == pytest.approx([0, 0, 1])
    assert not model.duration_probabilities(50)[2].any()


@families
def test_one_state(family):
    model = hmm.GaussianHMM(1, durations=family).fit(X)
    assert model.aic(X) == pytest.approx(hmm.GaussianHMM(1).fit(X).aic(X))


@families
def test_viterbi_training_never_falls(family):
    assert np.diff(fitted(family, training="viterbi").monitor_.history).min() > -1e-9


@families
def test_files_pickles_and_clones(family, tmp_path):
    model = fitted(family)
    model.save(tmp_path / "model.elmark")
    assert not model.__getstate__()["extra"]
    for other in (elmark.load(tmp_path / "model.elmark"), pickle.loads(pickle.dumps(model))):
        assert other.score(X) == model.score(X)
    assert clone(model).fit(X).score(X) == model.score(X)


@families
@pytest.mark.parametrize("limit", [None, 150])
def test_the_gradient_is_exact(family, limit):
    assert_gradient(fitted(family, max_duration=limit, n_iter=3), X[:600], [250, 350])


@families
def test_summary_and_residuals(family):
    model = fitted(family)
    summary, order = model.summary(X), np.ravel(model.means_).argsort()
    rows = [list(summary.names).index(f"duration[{state}]") for state in order]
    np.testing.assert_allclose(summary.estimates[rows], mean_durations(model))
    # About 32 segments of each state were seen, and their ends only roughly.
    assert (summary.standard_errors[rows] / np.sqrt(np.array([15, 30, 45]) / 32) > 0.7).all()
    assert (summary.standard_errors[rows] < 3).all()
    assert stats.kstest(np.ravel(model.residuals(X)), "norm").pvalue > 0.01


def test_forecasts_know_the_age_of_a_state():
    model = fitted("poisson")
    expected = model.filter(np.vstack([X[:500], np.full((40, 1), np.nan)]))[500:]
    states = model.forecast(X, [500, 0, 2500], n_steps=40).states
    np.testing.assert_allclose(states[0], expected, atol=1e-12)
    np.testing.assert_allclose(states[1, 0], model.startprob_, atol=1e-12)
    shares = np.bincount(model.sample(200_000, 0)[1]) / 200_000
    np.testing.assert_allclose(shares, model.get_stationary_distribution(), atol=0.01)


@pytest.mark.parametrize("settings", [{"durations": "poisson"}, {"n_stages": 4}, {}])
def test_plot(settings):
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    from elmark import plot

    ax = plot.durations(hmm.GaussianHMM(3, random_state=0, **settings).fit(X))
    assert [0.99 < steps.get_data().values.sum() < 1 + 1e-9 for steps in ax.patches] == [True] * 3
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"durations": "gamma"}, "durations must be 'poisson' or"),
        ({"max_duration": 5}, "max_duration needs durations"),
        ({"durations": "table", "max_duration": 0}, "max_duration must be an integer"),
        ({"durations": "table", "max_duration": 10**9}, "max_duration must be at most"),
        ({"durations": "table", "n_stages": 2}, "cannot be combined with n_stages"),
        ({"durations": "table", "transitions": "logistic"}, "with transitions='logistic'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        hmm.GaussianHMM(2, **settings).fit(X)


@pytest.mark.parametrize(
    ("family", "name", "value", "message"),
    [
        ("poisson", "transmat_", np.full((3, 3), 1 / 3), "a state cannot follow itself"),
        ("poisson", "duration_means_", [5, 0.5, 5], r"duration_means\[1\] is 0.5"),
        ("poisson", "duration_means_", [5, 5], "duration_means must have shape"),
        ("negative-binomial", "duration_shapes_", [1, 1, np.nan], r"duration_shapes\[2\]"),
        ("table", "duration_hazards_", [[0.5, 2]] * 3, r"duration_hazards\[0, 1\] is 2"),
        ("table", "duration_hazards_", [[0.5, 0]] * 3, "the last of duration_hazards"),
    ],
)
def test_bad_parameters(family, name, value, message):
    model = fitted(family, n_iter=0)
    setattr(model, name, value)
    with pytest.raises(ValueError, match=message):
        model.score(X)


def test_methods_that_cannot_serve_say_so():
    model = fitted("poisson", n_iter=0)
    with pytest.raises(NotImplementedError, match="stream cannot serve a model with durations"):
        model.stream()
    with pytest.raises(NotImplementedError, match="best_paths cannot serve"):
        model.best_paths(X, 2)
