import numpy as np
import pytest
from scipy.special import rel_entr
from sklearn.utils.estimator_checks import parametrize_with_checks

import elmark
from elmark import NeuralNet
from elmark.network import Adam
from elmark.network._losses import loss_function

ACTIVATIONS = ["sigmoid", "arctan", "tanh", "relu", "identity", "softmax"]
RNG = np.random.default_rng(0)
CORNERS = RNG.uniform(-1, 1, (300, 2))
XOR = np.where(CORNERS.prod(axis=1) > 0, "same", "other")


def finite_differences(function, values):
    result = np.empty_like(values)
    for index in np.ndindex(values.shape):
        value = values[index]
        values[index] = value + 1e-6
        above = function()
        values[index] = value - 1e-6
        result[index] = (above - function()) / 2e-6
        values[index] = value
    return result


@pytest.mark.parametrize(
    ("hidden", "output", "partitions"),
    [*((name, name, None) for name in ACTIVATIONS), (["tanh", "relu"], "softmax", [2, 3])],
)
def test_any_output_gradient_is_back_propagated(hidden, output, partitions):
    rng = np.random.default_rng(1)
    X, direction = rng.normal(3, 2, (7, 3)), rng.normal(size=(7, 5))
    net = NeuralNet((4, 3), hidden, output, partitions=partitions, max_iter=1, random_state=0)
    net.fit(X, rng.random((7, 5)))
    net.parameters_ += rng.normal(0, 0.1, net.parameters_.shape)  # off the corner of ReLU

    def criterion():
        return np.vdot(net.forward(X), direction)

    trace = net.trace(X)
    at_parameters, at_inputs = trace.backward(direction), trace.input_gradient(direction)
    assert at_parameters == pytest.approx(finite_differences(criterion, net.parameters_), abs=1e-7)
    assert at_inputs == pytest.approx(finite_differences(criterion, X), abs=1e-7)


@pytest.mark.parametrize("name", ["squared_error", "cross_entropy", "kl"])
@pytest.mark.parametrize(
    ("output", "partitions"), [("sigmoid", None), ("softmax", None), ("softmax", [1, 3])]
)
def test_losses_match_their_definitions_and_finite_differences(name, output, partitions):
    rng = np.random.default_rng(2)
    X, targets = rng.normal(size=(6, 3)), rng.random((6, 4))
    net = NeuralNet(4, "tanh", output, partitions=partitions, random_state=0).initialize(3, 4)
    loss = loss_function(name, output, partitions)
    value, gradient = loss(net.trace(X), targets)

    wanted, got = targets, net.forward(X)
    if output == "sigmoid" and name != "squared_error":
        wanted, got = np.hstack([wanted, 1 - wanted]), np.hstack([got, 1 - got])
    terms = {
        "squared_error": (got - wanted) ** 2 / 2,
        "cross_entropy": -wanted * np.log(got),
        "kl": rel_entr(wanted, got),
    }
    assert value == pytest.approx(terms[name].sum())
    expected = finite_differences(lambda: loss(net.trace(X), targets)[0], net.parameters_)
    assert gradient == pytest.approx(expected, abs=1e-7)


def test_cross_entropy_is_exact_where_the_outputs_saturate():
    net = NeuralNet(()).initialize(1, 2)
    net.coefs_[0][:] = [[1000, -1000]]
    loss = loss_function("cross_entropy", "softmax", None)
    value, gradient = loss(net.trace([[1.0]]), np.array([[0.0, 1.0]]))
    assert value == 2000
    assert gradient.tolist() == [1, -1, 1, -1]


def test_each_partition_is_a_distribution():
    net = NeuralNet(3, partitions=[2, 3], random_state=0).initialize(2, 5)
    sums = np.add.reduceat(net.predict(CORNERS), [0, 2], axis=1)
    assert sums == pytest.approx(np.ones((300, 2)))


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_it_learns_exclusive_or(solver, precision):
    net = NeuralNet(16, solver=solver, precision=precision, max_iter=200, random_state=0)
    assert net.fit(CORNERS, XOR).score(CORNERS, XOR) > 0.95
    assert net.loss_curve_[-1] < net.loss_curve_[0] / 3
    assert net.predict_proba(CORNERS).dtype == {"double": "f8", "single": "f4"}[precision]


def test_lbfgs_finds_the_ridge_solution_over_several_blocks():
    X = RNG.normal(size=(5000, 3))
    y = X @ [1, -2, 3] + RNG.normal(size=5000)
    net = NeuralNet((), output_activation="identity", solver="lbfgs", alpha=0.5).fit(X, y)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    weights = np.linalg.solve(Z.T @ Z / 5000 + 0.5 * np.eye(3), Z.T @ y / 5000)
    assert net.predict(X) == pytest.approx(Z @ weights + y.mean(), abs=1e-3)


def test_units_do_not_matter():
    y = np.sin(3 * CORNERS[:, 0])
    net = NeuralNet(16, "tanh", "identity", max_iter=50, random_state=0)
    plain = net.fit(CORNERS, y).predict(CORNERS)
    moved = CORNERS * [1e-6, 1e3] + [0, 1e9]
    assert net.fit(moved, 1e4 * y + 7).predict(moved) == pytest.approx(1e4 * plain + 7, abs=0.01)


def test_a_saved_network_is_the_same(tmp_path):
    net = NeuralNet(5, max_iter=3).fit(CORNERS, XOR)
    net.save(tmp_path / "net")
    loaded = elmark.load(tmp_path / "net")
    assert np.array_equal(loaded.predict_proba(CORNERS), net.predict_proba(CORNERS))
    assert loaded.classes_.tolist() == ["other", "same"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "gelu"}, "'gelu'"),
        ({"activation": ["relu", "relu"]}, "2 activations for 1"),
        ({"hidden_layer_sizes": (0,)}, "size"),
        ({"partitions": [1, 2]}, "sum to the 2 outputs"),
        ({"output_activation": "identity", "loss": "kl"}, "softmax or sigmoid"),
        ({"output_activation": "sigmoid"}, "from 0 to 1"),
        ({"solver": "newton"}, "solver"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_a_refused_fit_changes_nothing(settings, message):
    net = NeuralNet(5, max_iter=1).fit(CORNERS, XOR)
    before = net.parameters_.copy()
    with pytest.raises(ValueError, match=message):
        net.set_params(**settings).fit(CORNERS, CORNERS)
    assert np.array_equal(net.parameters_, before)


def test_adam_settles_at_the_minimum_and_then_stops():
    point = np.array([3.0, -2.0])
    optimiser = Adam(point, 500, learning_rate=0.1)
    for _ in range(500):
        optimiser.step([1, 1000] * (point - 1))
    assert point == pytest.approx([1, 1], abs=1e-4)
    with pytest.raises(ValueError, match="all 500 steps"):
        optimiser.step(point)


@parametrize_with_checks(
    [
        NeuralNet(8, max_iter=20, learning_rate=0.05),
        NeuralNet(8, output_activation="identity", solver="lbfgs", max_iter=20),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
