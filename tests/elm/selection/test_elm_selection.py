"""Error curves against explicit refits of every size, and what is done with them."""

import numpy as np
import pytest
from elm_reference import classification, hidden, machine, regression, ridge
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark.elm.selection._ranking import sparse_regression_order
from elmark.elm.solvers._gram import Gram

NEURONS, NORM, W = 13, 0.05, np.array([1, 3, 9.0])
tasks = pytest.mark.parametrize("task", ["r", "c", "wc", "ml"])
rankings = pytest.mark.parametrize("ranking", [(), ("OP",)])


class Refits:
    """A model of two kinds of neuron, and the slow way to score it."""

    def __init__(self, task, ranking, accelerator, rng):
        self.X, self.T = classification(rng, 61)
        self.ranking, self.weights = ranking, self.T @ W if task == "wc" else np.ones(61)
        random = np.random.RandomState(0)
        self.model = elmark.ELM(4, 3, task, W, 25, accelerator, norm=NORM, random_state=random)
        self.model.add_neurons(NEURONS - 3, "sigm")
        self.model.add_neurons(3, "rbf_l2")
        self.H = hidden(self.model, self.X)
        state = random.get_state()
        self.shuffled = random.permutation(NEURONS)
        random.set_state(state)

    def order(self, rows):
        H, weighted = self.H[rows], self.H[rows].T * self.weights[rows]
        sums = Gram(weighted @ H, (weighted @ self.T[rows]).T.copy())
        return sparse_regression_order(sums, NEURONS, np.float64) if self.ranking else self.shuffled

    def predict(self, neurons, training, rows):
        H = self.H[:, neurons]
        return H[rows] @ ridge(H[training], self.T[training], NORM, self.weights[training])

    def curve(self, training, rows):
        order = self.order(training)
        predictions = (self.predict(order[:m], training, rows) for m in range(1, NEURONS + 1))
        return np.array([self.model.error(self.T[rows], Y) for Y in predictions])

    def check(self, curve, training):
        assert_allclose(self.model.error_curve, curve, rtol=1e-9)
        size = self.model.nnet.L
        assert curve[size - 1] <= 1.01 * curve.min()
        expected = self.predict(self.order(training)[:size], training, slice(None))
        assert_allclose(self.model.predict(self.X), expected, atol=1e-9)


@tasks
@rankings
def test_validation(task, ranking, accelerator, rng):
    case, training, rows = Refits(task, ranking, accelerator, rng), slice(40), slice(40, None)
    case.model.train(
        case.X[training], case.T[training], "V", *ranking, Xv=case.X[rows], Tv=case.T[rows]
    )
    case.check(case.curve(training, rows), training)


@tasks
@rankings
def test_cross_validation(task, ranking, accelerator, rng):
    case, part = Refits(task, ranking, accelerator, rng), np.arange(61) % 4
    test_error = case.model.train(case.X, case.T, "CV", *ranking, k=4)
    rounds = [(part == i, part == (i + 1) % 4) for i in range(4)]
    case.check(np.mean([case.curve(~(v | t), v) for v, t in rounds], axis=0), slice(None))
    test_curve = np.mean([case.curve(~(v | t), t) for v, t in rounds], axis=0)
    assert test_error == pytest.approx(test_curve[case.model.nnet.L - 1])


def check_leave_one_out(case):
    case.model.train(case.X, case.T, "LOO", *case.ranking)
    order, rows = case.order(slice(None)), np.arange(61)
    curve = [
        case.model.error(case.T, [case.predict(order[:m], rows != i, i) for i in rows])
        for m in range(1, NEURONS + 1)
    ]
    case.check(np.array(curve), slice(None))


@tasks
@rankings
def test_leave_one_out(task, ranking, accelerator, rng):
    check_leave_one_out(Refits(task, ranking, accelerator, rng))


@tasks
def test_leave_one_out_on_every_back_end(task, backend, rng):
    check_leave_one_out(Refits(task, (), None, rng))


def test_pruning_finds_the_useful_neurons(accelerator, rng):
    X = rng.standard_normal((300, 30))
    model = machine(30, 2, 30, "lin", accelerator=accelerator)
    model.add_neurons(40, "sigm")
    model.train(X, X[:, [4, 17]] + 1e-3 * rng.standard_normal((300, 2)), "LOO", "OP", kmax=2)
    ((_, kind, weights, _),) = model.nnet.neurons
    assert kind == "lin"
    assert_array_equal(weights, np.eye(30)[:, [4, 17]])


@rankings
@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(("method", "options"), [("LOO", {}), ("CV", {"k": 5})])
def test_far_too_many_neurons(method, options, precision, ranking, accelerator, rng):
    X, T = regression(rng, 1080, 2, 1)
    model = machine(2, 1, 150, precision=precision, accelerator=accelerator)
    model.add_neurons(*model.nnet.neurons[0])
    model.add_neurons(1, "lin", np.zeros((2, 1)))
    model.train(X[:80], T[:80], method, *ranking, **options)
    assert len(model.error_curve) == 301
    assert np.isfinite(model.error_curve).all()
    assert np.median((model.predict(X) - T) ** 2) < 0.02


def test_targets_of_zero(rng):
    model = machine(4, 1)
    model.train(rng.standard_normal((30, 4)), np.zeros(30), "LOO", "OP")
    assert model.nnet.B.tolist() == [[0]]
