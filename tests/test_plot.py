import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, poisson

from elmark import ELM, hmm

plt = pytest.importorskip("matplotlib.pyplot")
plot = pytest.importorskip("elmark.plot")

LABELS = [r"$\cost$", "_rest"]


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def model():
    x = np.random.default_rng(0).normal(np.repeat([0, 6, 0], 20))
    return hmm.GaussianHMM(2, state_labels=LABELS, random_state=0).fit(x)


def drawn(ax, texts):
    """Return texts after drawing, which fails on a label that is read as mathematics."""
    ax.figure.canvas.draw()
    return [text.get_text() for text in texts]


def test_each_run_of_states_is_shaded():
    ax = plot.states(
        [1, 2, np.nan, 4], [LABELS[1], LABELS[1], LABELS[0], LABELS[1]], x=[0, 2, 4, 8]
    )
    shading = ax.collections[0]
    spans = [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in shading.get_paths()]
    assert spans == [(-1, 3), (3, 6), (6, 10)]
    legend = ax.get_legend()
    assert drawn(ax, legend.get_texts()) == LABELS
    colours = np.array([patch.get_facecolor() for patch in legend.get_patches()])
    assert_allclose(shading.get_facecolor(), colours[[1, 0, 1]])


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_data_frame_gives_its_dates(zone):
    table = pd.DataFrame({"a": [1, 2, 3], "b": 0}, pd.date_range("2020-01-01", periods=3, tz=zone))
    ax = plot.states(table, [0, 0, 1])
    assert len(ax.lines) == 2
    assert np.ptp(ax.get_xlim()) == pytest.approx(3)


def test_posteriors_are_stacked(model):
    ax = plot.posteriors(model.predict_proba([0, 3, 6]), model.state_labels_)
    assert drawn(ax, ax.get_legend().get_texts()) == LABELS
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(1)


@pytest.mark.parametrize("path", [["a", "a"], [1, 1]])
def test_a_state_has_one_colour_in_every_picture(path):
    shaded = plot.states([1, 2], path, ["z", "a"]).collections[0]
    stacked = plot.posteriors([[0, 1], [0, 1]], ["z", "a"]).collections[1]
    assert_array_equal(shaded.get_facecolor()[0, :3], stacked.get_facecolor()[0, :3])


def test_transitions_tell_zero_from_small(model):
    model.transmat_ = scipy.sparse.csr_array([[1 - 1e-5, 1e-5], [0, 1]])
    ax = plot.transitions(model)
    assert drawn(ax, ax.get_xticklabels()) == LABELS
    assert drawn(ax, ax.texts) == [">0.999", "1e-05", "1"]
    assert_array_equal(ax.images[0].get_array().mask, [[0, 0], [1, 0]])


def test_convergence_draws_the_history(model):
    ax = plt.subplots()[1]
    assert plot.convergence(model, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_ydata(), model.monitor_.history)
    with pytest.raises(ValueError, match="call fit"):
        plot.convergence(hmm.GaussianHMM())


def test_the_error_curve_marks_the_chosen_size():
    x = np.linspace(-2, 2, 200)
    elm = ELM(1, 1, random_state=0)
    elm.add_neurons(30, "sigm")
    with pytest.raises(ValueError, match="LOO"):
        plot.error_curve(elm)
    elm.train(x, np.sin(3 * x) + np.random.default_rng(0).normal(0, 0.1, 200), "LOO")
    curve, choice = plot.error_curve(elm).lines
    assert_array_equal(curve.get_xydata(), np.column_stack([np.arange(1, 31), elm.error_curve]))
    assert choice.get_xydata().tolist() == [[elm.nnet.L, elm.error_curve[elm.nnet.L - 1]]]


def test_mismatched_arguments_draw_nothing():
    with pytest.raises(ValueError, match="one state per row"):
        plot.states([1, 2], [0])
    with pytest.raises(ValueError, match="1 labels for 2 states"):
        plot.posteriors([[0.5, 0.5]], ["a"])
    assert not plt.get_fignums()


def test_a_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import elmark.plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "elmark[plot]" in result.stderr


def test_transitions_that_depend_on_inputs():
    model = hmm.GaussianHMM(2, transitions="table")
    model.startprob_, model.transmat_ = [1, 0], [np.eye(2), [[0.25, 0.75], [0.5, 0.5]]]
    assert_allclose(plot.transitions(model, inputs=1).images[0].get_array(), model.transmat_[1])
    with pytest.raises(ValueError, match="choose one with inputs="):
        plot.transitions(model)


@pytest.fixture(scope="module")
def driven():
    """A model whose transitions follow a covariate, with its data."""
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"other": rng.normal(size=600), LABELS[0]: np.sin(np.arange(600) / 20)})
    is_high = inputs[LABELS[0]] + rng.normal(0, 0.5, 600) > 0
    X = pd.DataFrame({"noise": rng.normal(size=600), LABELS[0]: rng.normal(5 * is_high)})
    model = hmm.GaussianHMM(2, transitions="logistic", state_labels=LABELS, random_state=0)
    return model.fit(X, inputs=inputs), X, inputs


def test_densities_are_weighted_by_their_shares(driven):
    model, X, inputs = driven
    ax = plot.densities(model, X, inputs=inputs, column=LABELS[0])
    shares = model.predict_proba(X, inputs=inputs).mean(axis=0)
    for state, line in enumerate(ax.lines[:2]):
        x, y = line.get_data()
        sd = model.covars_[state, 1, 1] ** 0.5
        assert_allclose(y, shares[state] * norm.pdf(x, model.means_[state, 1], sd), atol=1e-4)
    assert drawn(ax, [ax.xaxis.label]) == LABELS[:1]
    with pytest.raises(ValueError, match="no feature 'nothing'"):
        plot.densities(model, X, inputs=inputs, column="nothing")


def test_counts_have_masses():
    X = np.random.default_rng(0).poisson(3, 200)
    x, y = plot.densities(hmm.PoissonHMM(1).fit(X), X).lines[0].get_data()
    assert_allclose(y, poisson.pmf(x, X.mean()))


def test_residuals_are_paired_within_sequences(driven):
    model, X, inputs = driven
    left, right = plot.residuals(model, X, [3] * 200, inputs=inputs, column=1)
    values = model.residuals(X, [3] * 200, inputs=inputs)[:, 1]
    assert left.lines[-1].get_ydata()[0] == values.min()
    rows = (values - values.mean()).reshape(200, 3) / values.std()
    _, second = right.collections[0].get_segments()
    assert second[1, 1] == pytest.approx(np.mean(rows[:, 0] * rows[:, 2]))
    assert drawn(left, [left.yaxis.label]) == [f"residual of {LABELS[0]}"]


def test_long_run_probabilities_lie_in_their_band(driven, model):
    logistic, X, inputs = driven
    ax = plot.stationary(logistic, X, inputs=inputs, covariate=LABELS[0])
    x, y = ax.lines[1].get_data()
    row = pd.DataFrame([[logistic.input_origin_[0], x[40]]], columns=inputs.columns)
    assert y[40] == pytest.approx(logistic.get_stationary_distribution(row)[1])
    assert ax.collections[1].get_paths()[0].contains_point((x[40], y[40]))
    with pytest.raises(ValueError, match="no covariates"):
        plot.stationary(model, [0, 6, 0])


def test_the_lowest_criterion_is_ringed():
    X = np.random.default_rng(0).normal(np.repeat([0, 6, 0], 50))
    selection = hmm.select(hmm.GaussianHMM(random_state=0), X, range(1, 4))
    ax = plot.criteria(selection)
    assert drawn(ax, ax.get_legend().get_texts()) == ["AIC", "BIC"]
    assert ax.lines[-1].get_xydata().tolist() == [[2, selection.bic[1]]]
