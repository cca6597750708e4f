import pickle

import numpy as np
import pytest
from elm_reference import KINDS, classification, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import elmark
from elmark import ELMClassifier, ELMRegressor


@parametrize_with_checks([ELMRegressor(), ELMClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_given_alpha_is_ridge_with_a_free_intercept(rng):
    X, T = regression(rng)
    weights = rng.random(len(X))
    model = ELMRegressor(30, alpha=0.3, random_state=0).fit(X, T + 50, weights)
    H = model._training.layer.hidden(X)[:, 1:]
    expected = Ridge(0.3).fit(H, T + 50, weights)
    assert_allclose(model.predict(X), expected.predict(H), atol=1e-9)
    assert_allclose(model.coef_, expected.coef_[:, X.shape[1] :], atol=1e-9)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-9)


@pytest.mark.parametrize(("samples", "noise"), [(150, 1), (1500, 3), (1500, 0)])
def test_automatic_alpha_is_near_the_best(samples, noise):
    X, y = make_friedman1(samples + 1000, noise=noise, random_state=1)

    def error(alpha):
        model = ELMRegressor(300, alpha=alpha, random_state=0).fit(X[:samples], y[:samples])
        return 1 - model.score(X[samples:], y[samples:])

    assert error("auto") < 1.15 * min(map(error, np.logspace(-6, 3, 10)))


@pytest.mark.parametrize("activation", [*KINDS, "relu"])
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-5), ("single", 2e-2)])
def test_units_do_not_matter(activation, precision, tolerance, rng):
    X, T = regression(rng, 400)
    model = ELMRegressor(60, activation=activation, precision=precision, random_state=0)
    plain = model.fit(X, T).predict(X)
    assert model.score(X, T) > 0.6
    X = X * [1e-12, 1, 1e20, 3] + [0, 1e9, 0, -5]
    assert_allclose((model.fit(X, 1e3 * T + 1e10).predict(X) - 1e10) / 1e3, plain, atol=tolerance)


@pytest.mark.parametrize("accelerator", [None, "basic"])
def test_relu_neurons(accelerator, rng):
    X, model = rng.standard_normal((50, 3)), elmark.ELM(3, 1, accelerator=accelerator)
    model.add_neurons(37, "relu")
    _, _, W, B = model.nnet.neurons[0]
    assert_allclose(model.project(X), np.maximum(X @ W + B, 0), atol=1e-14)


def test_repeated_features_with_other_targets_and_weights(rng):
    X, T, weights = rng.integers(0, 4, (900, 3)), rng.normal(size=(900, 2)), rng.random(900)
    weights[X[:, 0] == 0] = 0
    model = ELMRegressor(500, alpha=3, random_state=0).fit(X, T, weights)
    H = model._training.layer.hidden(X)[:, 1:]
    assert_allclose(model.predict(X), Ridge(3).fit(H, T, weights).predict(H), atol=1e-8)


def test_constant_features_and_targets(rng):
    X, T = regression(rng)
    X[:, 0], T[:, 0] = 0.1, 7
    model = ELMRegressor(50, random_state=0).fit(X, T)
    Y = model.predict(X)
    assert_allclose(Y[:, 0], 7)
    assert_array_equal(model.predict(X + np.array([99, 0, 0, 0])), Y)
    assert_allclose(model.fit(X[:, :1], T[:, 1]).predict(X[:, :1]), T[:, 1].mean())


def test_partial_fit_gives_the_fit_of_all_batches(rng):
    X, T = regression(rng, 300)
    once, thrice = (ELMRegressor(40, random_state=0).fit(X[:100], T[:100]) for _ in "12")
    once.partial_fit(X[100:], T[100:])
    for rows in np.array_split(np.arange(100, 300), 3):
        thrice.partial_fit(X[rows], T[rows])
    penalties = [once.linear_alpha_] * X.shape[1] + [once.alpha_] * 40
    H = once._training.layer.hidden(X)[:, 1:] / np.sqrt(penalties)
    assert thrice.alpha_ == pytest.approx(once.alpha_)
    assert_allclose(thrice.predict(X), Ridge(1).fit(H, T).predict(H), atol=1e-8)


def test_a_feature_may_start_to_vary_in_a_later_batch(rng):
    X = rng.standard_normal((400, 2)) * [1, 1e6]
    X[:100, 1] = 5
    y = np.sin(X[:, 0]) + np.sin(X[:, 1] / 1e6)
    model = ELMRegressor(60, random_state=0).partial_fit(X[:100], y[:100])
    assert model.partial_fit(X[100:], y[100:]).score(X, y) > 0.999


def test_a_refused_batch_changes_nothing(rng):
    X, T = classification(rng)
    y = np.array(["a", "b", "c"])[T.argmax(axis=1)]
    model = ELMClassifier(30, random_state=0).partial_fit(
        X[y != "c"], y[y != "c"], classes=["c", "b", "a"]
    )
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"y\[1\] is d"):
        model.partial_fit(X[:2], ["a", "d"])
    with pytest.raises(ValueError, match=r"X\[0, 2\] is NaN"):
        model.partial_fit(np.ma.masked_equal(X, X[0, 2]), y)
    with pytest.raises(ValueError, match=r"sample_weight\[0\] is -1"):
        model.fit(X[:2, :2], [1, 2], [-1, 1])
    assert pickle.dumps(model) == before
    assert set(model.partial_fit(X, y).predict(X)) == {"a", "b", "c"}


def test_class_weights(rng):
    X, T = classification(rng, 600, 2, (0.9, 0.1))
    y = T[:, 1] > 0
    ratio = np.sum(~y) / np.sum(y)
    plain, balanced, given = (
        ELMClassifier(40, class_weight=weights, random_state=0).fit(X, y).predict(X)
        for weights in (None, "balanced", {True: ratio})
    )
    assert balanced[y].mean() > plain[y].mean() + 0.2
    assert_array_equal(balanced, given)


@pytest.mark.parametrize(("load", "accuracy"), [(load_digits, 0.96), (load_breast_cancer, 0.94)])
def test_defaults_on_unscaled_data_are_accurate_and_calibrated(load, accuracy):
    X, y = load(return_X_y=True)
    model = ELMClassifier(random_state=0).fit(X[::2], y[::2])
    probabilities, score = model.predict_proba(X[1::2]), model.score(X[1::2], y[1::2])
    assert score > accuracy
    assert probabilities.max(axis=1).mean() == pytest.approx(score, abs=0.025)
    sharper, softer = (p / p.sum(axis=1)[:, None] for p in (probabilities**2, probabilities**0.5))
    assert log_loss(y[1::2], probabilities) < min(log_loss(y[1::2], p) for p in (sharper, softer))


def test_files_round_trip_and_training_goes_on(rng, tmp_path):
    X, T = classification(rng)
    X = pytest.importorskip("pandas").DataFrame(X, columns=list("wxyz"))
    labels = np.array(["żubr", 'a"b', "3"], object)[T.argmax(axis=1)]
    for model, y in [
        (ELMClassifier(20, class_weight={"3": 2}, precision=np.float32), labels),
        (ELMRegressor(20, random_state=np.random.RandomState(0)), T),
    ]:
        model.fit(X, y).save(tmp_path / "model")
        loaded = elmark.load(tmp_path / "model")
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert_array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.slow
def test_mnist_with_defaults(data_dir):
    with np.load(data_dir / "mnist.npz") as data:
        X, X_test = (data[name].reshape(-1, 784) for name in ("x_train", "x_test"))
        model = ELMClassifier(random_state=0).fit(X, data["y_train"])
        assert model.score(X_test, data["y_test"]) >= 0.965
