import math
import pickle
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from elmark import distributions as dist
from elmark import hmm, vhmm


def series(n=600, seed=0):
    model = hmm.GaussianHMM(2)
    model.startprob_, model.transmat_ = [0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]]
    model.means_, model.covars_ = [[0.0], [2.5]], [[1.0], [0.5]]
    return model.sample(n, random_state=seed)


def notes(summary):
    return {name: note for name, note in zip(summary.names, summary.notes, strict=True) if note}


@pytest.fixture(scope="module")
def fitted():
    X = series()[0]
    return hmm.GaussianHMM(2, random_state=0).fit(X), X


def test_known_states_give_the_textbook_errors():
    X, states = series()
    summary = hmm.GaussianHMM(2).fit(X, states=states).summary(X, states=states)
    for state in range(2):
        own, after = X[states == state], states[1:][states[:-1] == state]
        sd, n, leave = own.std(), len(own), np.mean(after != state)
        error = math.sqrt(leave * (1 - leave) / len(after))
        assert summary[f"mean[{state}]"] == pytest.approx((own.mean(), sd / n**0.5), rel=1e-4)
        assert summary[f"sd[{state}]"] == pytest.approx((sd, sd / (2 * n) ** 0.5), rel=1e-4)
        assert summary[f"transition[{state}, {state}]"] == pytest.approx(
            (1 - leave, error), rel=1e-4
        )
        assert summary[f"duration[{state}]"] == pytest.approx(
            (1 / leave, error / leave**2), rel=1e-4
        )


def test_one_state_is_least_squares_even_far_from_the_origin():
    rng = np.random.default_rng(0)
    inputs = rng.normal([1.7e9, 0], [1e3, 1e-9], (200, 2))
    X = rng.normal(size=(200, 2)) @ [[1, 0.5], [0, 1]]
    summary = hmm.RegressionHMM(1).fit(X, inputs=inputs).summary(X, inputs=inputs)
    scaled = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    errors = summary["sd[0]"][0] * np.sqrt(np.linalg.inv(scaled.T @ scaled).diagonal())
    found = [summary[f"coef[0, {k}]"][1] for k in range(2)]
    assert_allclose(found, errors / inputs.std(axis=0), rtol=1e-3)
    r, error = summary["correlation[0, 1]"]
    assert error == pytest.approx((1 - r * r) / 200**0.5, rel=1e-3)


def test_criteria_and_shares_are_the_models(fitted):
    model, X = fitted
    summary = model.summary(X)
    expected = model.score(X), model.aic(X), model.bic(X), model.get_stationary_distribution()[1]
    assert_allclose(
        (summary.log_likelihood, summary.aic, summary.bic, summary["share[1]"][0]), expected
    )
    assert notes(summary) == {"start[0]": "boundary", "start[1]": "boundary"}


def test_intervals_keep_to_their_ranges():
    X = series(40, seed=3)[0]
    model = hmm.GaussianHMM(2, random_state=0).fit(X)
    wide, usual = (model.summary(X, level=p).to_frame().dropna() for p in (0.9999, 0.95))
    assert (wide.lower < usual.lower).all()
    assert (wide.filter(regex="sd|transition|share", axis=0).lower > 0).all()
    assert (wide.filter(regex="transition|share", axis=0).upper < 1).all()
    assert (wide.filter(like="duration", axis=0).lower > 1).all()
    with pytest.raises(ValueError, match="level"):
        model.summary(X, level=95)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6)])
@pytest.mark.parametrize("kind", ["diag", "full"])
def test_units_do_not_matter(kind, scale, shift):
    X, inputs = series()[0], np.random.default_rng(1).normal(size=600)

    def errors(X, inputs):
        model = hmm.GaussianHMM(2, kind, transitions="logistic", random_state=0)
        return model.fit(X, inputs=inputs).summary(X, inputs=inputs).to_frame().standard_error

    plain, moved = errors(X, inputs), errors(X * scale + shift, inputs / scale)
    moved[moved.index.str.contains("mean|sd|coef")] /= scale
    assert plain.count() == 12
    assert_allclose(moved, plain, rtol=5e-3)


def test_a_rate_of_zero_and_a_step_never_taken_are_boundaries():
    X = np.random.default_rng(0).poisson(np.repeat([[0, 2], [5, 9]], 100, axis=0))
    summary = hmm.PoissonHMM(2, random_state=0).fit(X).summary(X)
    marked = {"rate[0, 0]", "transition[1, 0]", "transition[1, 1]", "duration[1]"}
    marked |= {"share[0]", "share[1]", "start[0]", "start[1]"}
    assert notes(summary) == dict.fromkeys(marked, "boundary")
    assert np.isnan(summary.standard_errors).sum() == np.isnan(summary.intervals[:, 0]).sum() == 8
    assert summary["rate[1, 1]"][1] == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_a_variance_at_its_floor_is_a_boundary(kind):
    X = np.random.default_rng(0).normal(5, 1, 400) * np.tile(np.repeat([0, 1], 50), 4)
    summary = hmm.GaussianHMM(2, kind, random_state=0).fit(X).summary(X)
    assert notes(summary)["sd[0]"] == "boundary"
    assert summary["sd[1]"][1] == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("size", [300, 3000, 100_000])
def test_a_family_that_runs_to_its_limit_has_a_boundary(size):
    rng = np.random.default_rng(0)
    X = {"light": rng.uniform(size=size), "even": rng.binomial(20, 0.2, size)}
    summary = (
        hmm.HMM(1, {"light": dist.StudentT(), "even": dist.NegativeBinomial()}).fit(X).summary(X)
    )
    assert notes(summary)["light.df"] == notes(summary)["even.size"] == "boundary"
    assert summary["even.mean"][1] == pytest.approx(2 / size**0.5, rel=0.05)


def test_equal_states_leave_the_transitions_unidentified():
    X = series()[0]
    model = hmm.GaussianHMM(2, init_params="")
    model.startprob_, model.transmat_ = [0.5, 0.5], np.full((2, 2), 0.5)
    model.means_, model.covars_ = np.zeros((2, 1)), np.ones((2, 1))
    assert notes(model.fit(X).summary(X))["transition[0, 1]"] == "not identified"


def test_only_what_collinear_regressors_touch_is_unidentified():
    X, (a, b) = series()[0], np.random.default_rng(1).normal(size=(2, 600))
    inputs = pd.DataFrame({"a": a, "twice": 2 * a, "b": b})
    summary = hmm.RegressionHMM(2, random_state=0).fit(X, inputs=inputs).summary(X, inputs=inputs)
    lost = {name for name, note in notes(summary).items() if note == "not identified"}
    assert lost == {f"coef[{state}, {name}]" for state in (0, 1) for name in ("a", "twice")}


def test_a_curved_ridge_is_unidentified():
    """Pairs of binary symbols give three frequencies, for seven parameters."""
    X = np.random.default_rng(0).multinomial(1, [0.4, 0.1, 0.2, 0.3], 500).argmax(axis=1)
    X, lengths = np.column_stack(divmod(X, 2)).reshape(-1, 1), [2] * 500
    summary = hmm.CategoricalHMM(2, random_state=0).fit(X, lengths).summary(X, lengths)
    assert np.isnan(summary.to_frame().filter(like="probability", axis=0).standard_error).all()


def test_what_is_not_learned_is_fixed():
    X = series()[0]
    model = hmm.GaussianHMM(2, params="mc", init_params="smc", random_state=0)
    model.transmat_ = np.array([[0.9, 0.1], [0.1, 0.9]])
    summary = model.fit(X).summary(X)
    assert notes(summary)["transition[0, 1]"] == notes(summary)["duration[0]"] == "fixed"
    assert summary.n_parameters == 4
    assert set(model.set_params(params="").summary(X).notes) == {"fixed"}


def test_other_data_are_remarked_on(fitted):
    model, X = fitted
    assert "can rise" not in str(model.summary(X))
    assert "can rise" in str(model.summary(X + 0.2))


def test_sparse_transitions_and_single_precision_give_the_same_errors(fitted):
    model, X = fitted
    other = pickle.loads(pickle.dumps(model)).set_params(precision="single")
    other.transmat_ = scipy.sparse.csr_array(model.transmat_)
    found = other.summary(X).to_frame().standard_error
    assert_allclose(found, model.summary(X).to_frame().standard_error[found.index], rtol=1e-5)


def test_dask_gives_the_same_summary(fitted):
    model, X = fitted
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=250)
    assert_allclose(
        model.summary(lazy).standard_errors, model.summary(X).standard_errors, rtol=1e-4
    )
    assert_allclose(model.residuals(lazy), model.residuals(X))


def test_names_stay_text():
    names = ["<script>alert(1)</script>", "a\n\x1b[2J & $b$"]
    X = pd.DataFrame(np.hstack([series()[0], series(seed=1)[0]]), columns=names)
    summary = hmm.GaussianHMM(2, state_labels=["<i>", "&"], random_state=0).fit(X).summary(X)
    assert summary.names[0] == f"mean[<i>, {names[0]}]"
    assert "\x1b" not in str(summary)
    assert "mean[&, a\\n\\x1b[2J & $b$]" in str(summary)
    page = ET.fromstring(summary._repr_html_().replace("<br>", "<br/>").replace("\x1b", ""))
    assert next(page.iter("td")).text == summary.names[0]


def test_the_table_gives_three_digits_of_each_error(fitted):
    model, X = fitted
    summary = model.summary(X)
    name, *numbers = str(summary).splitlines()[4].split()
    expected = *summary[name], *summary.intervals[0]
    assert numbers == [f"{value:.4f}" for value in expected]
    assert pytest.importorskip("polars").DataFrame is type(summary.to_frame("polars"))
    with pytest.raises(KeyError, match="mean"):
        summary["nothing"]


def test_a_method_that_cannot_serve_says_so():
    class Laplace(hmm.GaussianHMM):
        def _compute_log_likelihood(self, X):
            return -abs(X - self.means_.T)

    X = series()[0]
    own = Laplace(2, n_iter=2, random_state=0).fit(X)
    for method in "summary", "residuals":
        with pytest.raises(NotImplementedError, match=f"{method} cannot serve Laplace"):
            getattr(own, method)(X)
    with pytest.raises(NotImplementedError, match="summary cannot serve VariationalGaussianHMM"):
        vhmm.VariationalGaussianHMM(2, random_state=0).fit(X).summary(X)


def test_impossible_data_and_too_many_parameters_are_refused():
    model = hmm.CategoricalHMM(2, n_features=3, random_state=0).fit([0, 1, 0, 0, 1, 1])
    with pytest.raises(ValueError, match="row 2"):
        model.summary([0, 1, 2])
    X = np.arange(3000)
    with pytest.raises(ValueError, match="at most 2,000 free parameters"):
        hmm.CategoricalHMM(1, n_iter=1).fit(X).summary(X)


def test_select_finds_the_number_of_states():
    X, model = series()[0], hmm.GaussianHMM(random_state=0)
    selection = hmm.select(model, X, [3, 1, 2], lengths=[200, 400])
    assert selection.best is selection.models[1]
    assert selection.best.n_components == 2
    assert not hasattr(model, "means_")
    assert_allclose(selection.bic, [each.bic(X, [200, 400]) for each in selection.models])
    assert_allclose(selection.to_frame().aic[3], selection.models[2].aic(X, [200, 400]))
    assert str(selection).splitlines()[2].endswith("lowest BIC")
    with pytest.raises(ValueError, match=r"range\(1, 6\)"):
        hmm.select(model, X, 3)
