"""Default fits on untidy tables, judged on rows that they have not seen."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, make_friedman1
from sklearn.model_selection import train_test_split

from elmark import ELMClassifier, ELMRegressor

r = np.random.default_rng


def held_out(X, y, rows, kind=ELMRegressor, **fit):
    return kind(random_state=0).fit(X[:rows], y[:rows], **fit).score(X[rows:], y[rows:])


@pytest.mark.parametrize(
    "weights", [2, 1000, 1e-4, r(0).integers(1, 6, 300)], ids=["2", "1000", "small", "1 to 5"]
)
def test_weights_are_no_new_evidence(weights):
    assert held_out(*load_diabetes(return_X_y=True), 300, sample_weight=weights) > 0.47


@pytest.mark.parametrize(
    ("kind", "load", "least"),
    [(ELMRegressor, load_diabetes, 0.4), (ELMClassifier, load_breast_cancer, 0.94)],
)
def test_repeated_rows_are_no_new_evidence(kind, load, least):
    X, y = load(return_X_y=True)
    rows = np.r_[r(0).integers(0, 300, 900), 300 : len(y)]
    assert held_out(X[rows], y[rows], 900, kind) > least


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_batch_that_comes_again_is_no_new_evidence(first):
    X, y = load_diabetes(return_X_y=True)
    model = getattr(ELMRegressor(random_state=0), first)(X[:300], y[:300])
    for _ in range(3):
        model.partial_fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.47


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_rows_that_recur_by_chance_are_evidence(columns):
    X = r(0).integers(0, 5 if columns == 1 else 2, (1500, columns))
    parity = X.sum(axis=1) % 2
    noisy = np.r_[parity[:1000] ^ (r(1).random(1000) < 0.1), parity[1000:]]
    assert held_out(X, parity, 1000) > 0.99
    assert held_out(X, noisy, 1000) > 0.95


@pytest.mark.parametrize("skew", [np.exp, lambda Z: -np.exp(3 * Z), lambda Z: np.sinh(3 * Z)])
def test_skewed_features(skew):
    rng = r(7)
    Z = rng.normal(size=(3000, 3))
    y = np.sin(Z[:, 0]) + Z[:, 2] / 2 + 0.01 * rng.normal(size=3000)
    assert held_out(skew(Z), y, 1000) > 0.97


def test_a_target_that_is_linear_in_skewed_features():
    X = np.exp(1.5 * r(0).normal(size=(3000, 3)))
    assert held_out(X, X @ [1, -2, 3] + r(1).normal(size=3000), 1000) > 0.99


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 10))]
)
def test_california(data_dir, seed):
    table = np.loadtxt(data_dir / "tables/california.csv.gz", delimiter=",", skiprows=1)
    X, X_test, y, y_test = train_test_split(table[:, :-1], table[:, -1], random_state=seed)
    assert ELMRegressor(random_state=seed).fit(X, y).score(X_test, y_test) > 0.75


@pytest.mark.parametrize("outliers", [np.s_[17], np.s_[17, 3], np.s_[:3000:50, 0]])
def test_outliers(outliers):
    X, y = make_friedman1(4000, noise=1, random_state=0)
    clean = held_out(X, y, 3000)
    X[outliers] = 9999
    assert held_out(X, y, 3000) > clean - 0.02


def test_many_wild_rows():
    X, y = make_friedman1(4000, noise=1, random_state=0)
    X[:90] = 1e4 * r(0).normal(size=(90, 10))
    assert held_out(X, y, 3000) > 0.87


def test_one_very_heavy_row():
    X, y = make_friedman1(4000, noise=1, random_state=0)
    assert held_out(X, y, 3000, sample_weight=np.r_[1e6, np.ones(2999)]) > 0.91


@pytest.mark.parametrize(
    ("rows", "wild", "value"),
    [
        (100, [17], 100),
        (3000, [17], 9999),
        (3000, [17, 18, 19], [-1e100, 300, 9999]),
        (3000, np.r_[:3000:33], -9999),
        (30_000, [17], 9999),
        (30_000, np.r_[:30_000:50], 1e6 * r(0).normal(size=600)),
    ],
)
def test_wild_targets(rows, wild, value):
    X, y = make_friedman1(rows + 1000, noise=1, random_state=0)
    model = ELMRegressor(100, random_state=0)
    clean = model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])
    assert model.n_outliers_ == 0
    y[wild] = value
    assert model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) > clean - 0.02
    assert model.n_outliers_ == len(wild)
    assert model.set_params(drop_outliers=False).fit(X[:rows], y[:rows]).n_outliers_ == 0


def test_a_wild_value_in_one_of_several_targets():
    X, y = make_friedman1(2000, noise=1, random_state=0)
    Y = np.c_[y, 1e6 * X[:, 0], np.zeros(2000)]
    Y[5, 0] = 9999
    model = ELMRegressor(200, random_state=0).fit(sparse.csr_array(X[:1000]), Y[:1000])
    assert model.score(X[1000:], Y[1000:]) > 0.94


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.lognormal(x, 1.5),
        lambda rng, x: rng.poisson(np.exp(x - 2)),
        lambda rng, x: rng.pareto(1.5, len(x)),
        lambda rng, x: (rng.random(len(x)) < 0.05) * rng.lognormal(x),
        lambda rng, x: x + 1000 * (x > 2),
        lambda rng, x: x + 1000 * (rng.random(len(x)) < 0.4 * (x > 1.5)),
    ],
    ids=["lognormal", "counts", "Pareto", "claims", "jump", "risk"],
)
@pytest.mark.parametrize("rows", [1000, 20_000])
def test_skewed_targets_are_left_alone(draw, rows):
    X = r(0).normal(size=(rows, 2))
    y = draw(r(1), X[:, 0])
    default, plain = (ELMRegressor(50, drop_outliers=d, random_state=0) for d in (True, False))
    assert default.fit(X, y).n_outliers_ == 0
    assert_allclose(default.predict(X), plain.fit(X, y).predict(X), atol=1e-5 * y.max())


def test_an_outlier_gets_a_bounded_prediction():
    X, y = make_friedman1(500, noise=1, random_state=0)
    assert abs(ELMRegressor(random_state=0).fit(X, y).predict(X[:1] + 1e9)) < 5 * y.max()


def test_wide_linear_data():
    X, slopes = r(0).normal(size=(5000, 1000)), r(1).normal(size=1000)
    model = ELMRegressor(random_state=0).fit(X[:4000], X[:4000] @ slopes)
    assert model.score(X[4000:], X[4000:] @ slopes) > 0.99
    assert_allclose(model.linear_coef_, [slopes], atol=1e-3)


def test_a_feature_too_rare_for_the_subsample():
    X = np.c_[r(0).normal(size=100_000), np.arange(100_000) < 3]
    y = X[:, 0] + 50 * X[:, 1]
    assert ELMRegressor(20, random_state=0).fit(X, y).score(X, y) > 0.9999


def test_many_classes_go_in_blocks():
    y = r(0).integers(0, 1000, 100_000)
    X = 5 * r(1).normal(size=(1000, 10))[y] + r(2).normal(size=(100_000, 10))
    tracemalloc.start()
    try:
        accuracy = np.mean(ELMClassifier(200, random_state=0).fit(X, y).predict(X) == y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert accuracy > 0.5
    assert peak < 120e6


@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
def test_a_text_column_is_named(kind):
    table = pytest.importorskip("pandas").DataFrame({"age": [1, 2, 3], "city": list("abc")})
    with pytest.raises(ValueError, match="city"):
        kind().fit(table, [0, 1, 0])


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_give_the_dense_fit(form):
    X = r(0).poisson(0.3, (5000, 20))
    y = X[:, 0] * X[:, 1] + X[:, 2] + r(1).normal(size=5000) > 0
    expected = ELMClassifier(40, random_state=0).fit(X, y).predict_proba(X)
    model = ELMClassifier(40, random_state=0).fit(form(X), y)
    assert_allclose(model.predict_proba(form(X)), expected, atol=1e-9)
    model = ELMClassifier(40, random_state=0).partial_fit(X[:99], y[:99], [False, True])
    assert_allclose(model.partial_fit(form(X[99:]), y[99:]).predict_proba(X), expected, atol=1e-9)
    X = X.astype(float)
    X[4321, 7] = np.nan
    with pytest.raises(ValueError, match=r"X\[4321, 7\] is NaN"):
        model.predict(form(X))


def test_very_wide_sparse_rows():
    y = r(0).integers(0, 2, 1000)
    words = np.c_[
        r(1).integers(0, 10**6, (1000, 10)), r(2).integers(0, 20, (1000, 2)) * 2 + y[:, None]
    ]
    X = sparse.csr_array((np.ones(12_000), words.ravel(), range(0, 12_001, 12)), (1000, 10**6))
    assert held_out(X, y, 700, ELMClassifier) > 0.95


def test_the_number_of_neurons_follows_the_data():
    X, noise = r(0).normal(size=(12_000, 6)), r(1).normal(size=12_000)
    cases = [(X[:10], noise[:10]), (X, X[:, 0] + noise), (X, np.sin(X[:, 0] * X[:, 1]))]
    sizes = [ELMRegressor(random_state=0).fit(*case).n_neurons_ for case in cases]
    assert_array_equal(sizes, [1000, 500, 1100])
