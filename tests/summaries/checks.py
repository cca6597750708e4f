"""Checks that any part must pass."""

import numpy as np

from elmark.distributions._part import take
from elmark.hmm.fit._coordinates import Coordinates
from elmark.hmm.fit._steps import Steps
from elmark.hmm.inference._prepared import Prepared


def assert_gradient(estimator, X, lengths=None, *, states=None, inputs=None):
    """Compare the exact gradient with differences of the score, near a fitted model."""
    model, parameters, data = estimator._as_fitted(X, lengths, states, inputs)
    assert_gradient_of(model, parameters, data)


@np.errstate(all="ignore")
def assert_gradient_of(model, parameters, data, step=1e-5):
    coordinates = Coordinates(model, parameters)
    point = np.random.default_rng(0).normal(0, 0.1, (1, coordinates.size))
    batch = coordinates.batch(point)
    np.testing.assert_allclose(coordinates.points(batch), point, atol=1e-7)
    exact = coordinates.gradient(point, batch, Steps(model, data).gradient(batch)[1])[0]

    def scores(sign):
        moved = coordinates.batch(point + sign * step * np.eye(coordinates.size))
        return np.array([Prepared(model, take(moved, k)).score(data) for k in range(len(exact))])

    assert abs(exact).max() > 0.1
    np.testing.assert_allclose(exact, (scores(1) - scores(-1)) / (2 * step), rtol=1e-5, atol=1e-5)
