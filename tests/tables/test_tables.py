"""`hmm.HMM` on tables as people hold them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from table_models import interleaved, panel, panel_model, pd

import elmark
from elmark import distributions as dist
from elmark import hmm

TABLE = panel()
MIXED = interleaved(TABLE)


@pytest.fixture(scope="module")
def model():
    return panel_model().fit(TABLE)


@pytest.fixture(params=["pandas", "categories", "nullable", "polars", "lazy", "pyarrow", "dict"])
def held(request):
    """A function that gives a pandas table in another form."""
    if request.param in ("polars", "lazy"):
        polars = pytest.importorskip("polars")
        return lambda t: getattr(
            polars.from_pandas(t), "lazy" if request.param == "lazy" else "clone"
        )()
    return {
        "pandas": lambda t: t,
        "categories": lambda t: t.astype(dict.fromkeys(["who", "mood", "site"], "category")),
        "nullable": lambda t: t.convert_dtypes(),
        "pyarrow": lambda t: pytest.importorskip("pyarrow").Table.from_pandas(t),
        "dict": lambda t: t.to_dict("list"),
    }[request.param]


def test_it_finds_the_states_and_parameters(model):
    high = model.emissions_["visits"]["lambdas"].argmax()
    assert ((model.predict(TABLE) == high) == (TABLE["truth"] == "high")).mean() > 0.97
    assert model.levels_ == {"site": ["east", "north", "west"], "mood": ["bad", "good"]}
    assert_allclose(model.emissions_["y"]["coef"], [[1, 0, 1]], atol=0.35)
    assert_allclose(model.emissions_["mood"]["emissionprob"][high], [0.2, 0.8], atol=0.1)
    shapes = {name: values.shape for name, values in model.emissions_["y"].items()}
    assert shapes == {"intercept": (2,), "coef": (1, 3), "lags": (2, 1), "covars": (2,)}


def test_any_table_in_any_interleaving_gives_one_fit(model, held):
    table = held(MIXED)
    other = panel_model().fit(table)
    assert other.score(table) == model.score(TABLE)
    assert_array_equal(other.predict(table), model.predict(TABLE)[MIXED.index])
    assert_array_equal(other.predict_proba(table), model.predict_proba(TABLE).loc[MIXED.index])
    assert_array_equal(other.filter(table), model.filter(TABLE).loc[MIXED.index])
    simulated, states = other.sample(inputs=table, random_state=1)
    assert len(states) == len(TABLE)
    assert other.score(simulated) == model.score(model.sample(inputs=TABLE, random_state=1)[0])


def test_missing_responses_in_any_table(held):
    table = TABLE.copy()
    table.loc[1005, "y"] = table.loc[1010:1020, "mood"] = table.loc[1015:1030, "visits"] = None
    assert panel_model().fit(held(table)).score(held(table)) == panel_model().fit(table).score(
        table
    )


def test_results_have_the_index(model):
    table = MIXED.set_index([MIXED["site"], MIXED["who"].rename("person")])
    for method in (model.predict, model.predict_proba, model.filter):
        assert method(table).index.equals(table.index)
    each = model.score_sequences(table)
    assert list(each.index) == ["ann", "cy", "bo"]
    assert each["bo"] == pytest.approx(model.score(TABLE[TABLE["who"] == "bo"]))
    paths = model.sample_paths(MIXED, n_paths=2, random_state=0)
    assert_array_equal(
        paths, model.sample_paths(TABLE, n_paths=2, random_state=0)[:, MIXED.index - 1000]
    )


def test_results_are_of_the_tables_library(model):
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(TABLE)
    assert isinstance(model.predict(table), polars.Series)
    assert model.predict_proba(table).columns == ["0", "1"]
    assert isinstance(hmm.HMM(2, {"y": dist.Normal()}).fit(table).sample(3)[0], polars.DataFrame)


def test_cross_validation_needs_no_set_up():
    folds = GroupKFold(3)
    scores = cross_val_score(panel_model(), MIXED, groups=MIXED["who"], cv=folds)
    for score, (train, test) in zip(scores, folds.split(MIXED, groups=MIXED["who"]), strict=True):
        assert score == panel_model().fit(MIXED.iloc[train]).score(MIXED.iloc[test])
    search = GridSearchCV(panel_model(), {"n_components": [1, 2]}, cv=folds)
    assert search.fit(MIXED, groups=MIXED["who"]).best_params_ == {"n_components": 2}


def test_it_is_the_model_of_the_array_classes():
    columns, lengths = ["y", "dose"], [70, 40, 90]
    settings = {"random_state": 0, "tol": 1e-9}
    for emissions, kind in ((None, "diag"), ({("y", "dose"): dist.Normal()}, "full")):
        table = MIXED[["who", *columns]]
        model = hmm.HMM(2, emissions, groups="who", **settings).fit(table)
        arrays = hmm.GaussianHMM(2, kind, **settings).fit(TABLE[columns], lengths)
        assert model.bic(table) == pytest.approx(arrays.bic(TABLE[columns], lengths))


def test_known_states_may_be_a_column():
    table = MIXED[["who", "y", "truth"]].copy()
    table["truth"] = table["truth"].where(table.index % 3 > 0)
    model = hmm.HMM(2, groups="who", random_state=0).fit(table, states="truth")
    assert list(model.emissions_) == ["y"]
    assert list(model.predict_proba(table).columns) == ["high", "low"]
    assert (model.predict(table) == MIXED["truth"]).mean() > 0.93
    assert model.score(table, states="truth") == model.score(table, states=table["truth"].tolist())


def test_declared_categories_give_the_reference_level():
    table = TABLE.astype({"site": pd.CategoricalDtype(["west", "south", "north", "east"])})
    model = panel_model(transition_covariates=["site"]).fit(table)
    assert list(model.input_names_in_) == ["site=north", "site=east"]
    matrices = model.transition_matrices({"site": ["west", "east"]})
    assert_allclose(
        model.score(table),
        panel_model(transition_covariates="site").fit(TABLE).score(TABLE),
        atol=0.01,
    )
    shares = model.get_stationary_distribution({"site": "east"})
    assert_allclose(shares @ matrices[1], shares)


def test_without_an_intercept_every_level_has_a_coefficient():
    scores = [
        hmm.HMM(1, {"y": dist.Normal("site", intercept=choice)}).fit(TABLE).aic(TABLE)
        for choice in (True, False)
    ]
    assert scores[0] == pytest.approx(scores[1])


def numbers(table):
    return np.array(
        table.assign(**{c: pd.factorize(table[c])[0] + 1 for c in ("who", "mood")})[
            ["who", "y", "visits", "mood", "dose"]
        ]
    )


def array_model():
    hamilton = dist.Normal([4], lags=2, about_mean=True)
    emissions = {1: hamilton, 2: dist.Poisson(), 3: dist.Categorical()}
    return hmm.HMM(2, emissions, transition_covariates=[4], groups=0, random_state=0)


def test_an_arrays_columns_are_numbered():
    array = numbers(MIXED)
    model, frame = array_model().fit(array), pd.DataFrame(array)
    assert model.score(array) == array_model().fit(frame).score(frame)
    assert_array_equal(model.predict(array), model.predict(frame))
    assert np.isfinite(model.score(model.sample(inputs=array)[0]))
    series = hmm.HMM(2, random_state=0).fit([TABLE["y"].to_numpy()[:120, None]] * 2)
    assert series.sample(4)[0].shape == (4, 1)
    words = hmm.HMM(2, dist.Categorical(), random_state=0).fit(list(TABLE["mood"]))
    assert words.score(["good", "bad"]) < 0
    assert set(words.sample(50)[0][:, 0]) == {"good", "bad"}


def test_files_and_dask_give_the_same_fit(large):
    array = numbers(panel(lengths=(150, 1, 160)))
    expected, model = array_model().set_params(n_iter=4), array_model().set_params(n_iter=4)
    expected.fit(array), model.fit(rows := large(array))
    assert_allclose(model.score(rows), expected.score(array), rtol=1e-9)
    assert_array_equal(np.asarray(model.predict(rows)), expected.predict(array))
    ahead = {
        "n_steps": 2,
        "future_inputs": array[:6, :] * [0, 0, 0, 0, 1]
        + np.outer([1, 1, 2, 2, 3, 3], np.eye(5)[0]),
    }
    array[150, 0] = 1
    assert_allclose(
        model.forecast(large(array), **ahead).mean,
        expected.forecast(array, **ahead).mean,
        atol=1e-6,
    )
    array[222, 2] = -1
    with pytest.raises(ValueError, match="row 222 of X: column 2 is -1"):
        model.score(large(array))
    with pytest.raises(ValueError, match="interleaved"):
        model.score(large(numbers(MIXED)))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("visits", -2, "is -2"),
        ("visits", "many", "is 'many', but it must be a number"),
        ("y", np.inf, "is infinite"),
        ("dose", np.nan, "is missing"),
        ("site", None, "is missing, but a response depends on it"),
        ("who", None, "is missing, but it tells the sequences apart"),
        ("site", "south", "is 'south', but the model knows only 'east', 'north', 'west'"),
        ("mood", "so-so", "is 'so-so', but the model knows only 'bad', 'good'"),
    ],
)
def test_errors_name_the_column_and_the_row(model, column, value, message):
    table = MIXED.astype({column: object})
    table.loc[1075, column] = value
    where = rf"row {MIXED.index.get_loc(1075)} \(index 1075\) of X: column '{column}' {message}"
    calls = [model.score, model.predict, model.bic, model.predict_proba]
    for call in calls + [panel_model().fit] * ("knows" not in message):
        with pytest.raises(ValueError, match=where):
            call(table)


def test_an_impossible_row_is_named_with_its_group():
    model = hmm.HMM(2, {"visits": dist.Poisson()}, groups="who").fit(TABLE.assign(visits=0))
    with pytest.raises(ValueError, match=r"group 'bo' has probability zero.*row 5 \(index 1111"):
        model.predict(MIXED.assign(visits=MIXED.index == 1111))


def test_a_covariate_may_be_missing_where_nothing_needs_it(model):
    table = TABLE.copy()
    table.loc[[1000, 1070], ["dose", "site"]] = None
    assert model.score(table) == model.score(TABLE)
    with pytest.raises(ValueError, match=r"row 0 .* 'dose' is missing, but the transition"):
        panel_model(start="stationary").fit(table)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.score(TABLE.drop(columns="site")), "no column 'site'; its columns are 'who'"),
        (lambda m: m.score(TABLE.drop(columns="who")), "no column 'who'"),
        (lambda m: m.score(TABLE.rename(columns={"note": "y"})), "2 columns named 'y'"),
        (lambda m: m.score(TABLE, [100, 100]), "takes no lengths"),
        (lambda m: m.score(TABLE, inputs=TABLE), "columns of X"),
        (lambda m: m.score([TABLE, TABLE]), "list of tables"),
        (lambda m: m.forecast(TABLE), r"needs future_inputs.*\['dose', 'site'\]"),
        (lambda m: m.forecast(TABLE, future_inputs=TABLE[69:71]), "rows for the groups 'bo'"),
        (
            lambda m: m.forecast(TABLE.assign(y=np.nan), future_inputs=TABLE[["dose", "site"]][:1]),
            "row 69 .* 'y' is missing",
        ),
        (lambda m: m.sample(5), "needs inputs"),
        (lambda m: m.stream().push(TABLE), "one sequence"),
        (lambda m: hmm.HMM(2).fit(TABLE), "row 0 .* 'who' is 'ann', but it must be a number"),
        (lambda m: hmm.HMM(2, {"y": dist.Normal}).fit(TABLE), "must be a family"),
        (lambda m: hmm.HMM(2, {"y": dist.Normal()}).fit(TABLE[:0]), "no rows"),
        (lambda m: hmm.HMM(2, {"site": dist.Bernoulli()}).fit(TABLE), "has 3 values"),
        (lambda m: panel_model(transition_covariates=["y"]).fit(TABLE), "named twice"),
        (lambda m: panel_model().fit(TABLE.astype({"dose": str})), "has 200 levels"),
    ],
)
def test_bad_calls(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


def test_forecasts_go_by_group(model):
    future = pd.DataFrame({"who": ["bo", "ann", "cy"] * 2, "dose": np.arange(6.0), "site": "west"})
    forecast = model.forecast(MIXED, n_steps=2, future_inputs=future)
    assert forecast.mean.shape == (3, 2, 4)
    alone = model.forecast(TABLE[110:], n_steps=2, future_inputs=future[["dose", "site"]][::3])
    assert_allclose(forecast.mean[2], alone.mean[0])
    assert_allclose(forecast.mean[..., 2:].sum(axis=2), 1)


def test_parameters_can_be_set_and_fitted_from():
    model = hmm.HMM(2, {"visits": dist.Poisson(), "y": dist.Normal()}, warm_start=True)
    with pytest.raises(NotFittedError):
        model.score(TABLE)
    model.startprob_, model.transmat_ = [1, 0], [[0.9, 0.1], [0, 1]]
    model.emissions_ = {"visits": {"lambdas": [1, 7]}, "y": {"means": [0, 5], "covars": [2, 2]}}
    before = model.score(TABLE)
    assert model.fit(TABLE).score(TABLE) > before
    assert model.transmat_[1, 0] == 0
    assert model.aic(TABLE) == pytest.approx(-2 * model.score(TABLE) + 2 * 7)
    model.emissions_["y"]["means"] = [1, 2, 3]
    with pytest.raises(ValueError, match=r"emissions_\['y'\]\['means'\] must have shape \(2,\)"):
        model.score(TABLE)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = panel_model().fit(TABLE)
    before = model.score(TABLE)
    with pytest.raises(ValueError, match="visits"):
        model.fit(TABLE.assign(visits=-1, mood="new"))
    assert model.score(TABLE) == before


def test_saving_pickling_and_cloning(model, tmp_path):
    model.save(tmp_path / "model.elmark")
    for copy in (
        elmark.load(tmp_path / "model.elmark"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(TABLE),
    ):
        assert copy.get_params() == model.get_params()
        assert copy.bic(MIXED) == model.bic(MIXED)
