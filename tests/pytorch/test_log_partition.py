"""`elmark.torch.log_partition` against enumeration and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graph_reference import enumerated, random_weights

torch = pytest.importorskip("torch")

from elmark.torch import log_partition  # noqa: E402


def leaves(*arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


@pytest.mark.parametrize("spread", [1, 1000])
def test_against_enumeration(spread):
    rng = np.random.default_rng(0)
    weights = random_weights(rng, 4, spread, forbidden=0.3, n_columns=3)
    lengths, factors = [4, 1, 3] * 12, rng.normal(size=36)
    scores = np.tile(rng.uniform(-spread, spread, (3, 4, 3)), (12, 1, 1))
    exact = [enumerated(weights, scores[k, : lengths[k]]) for k in range(3)] * 12
    inputs = leaves(scores, *weights[:3])
    values = log_partition(*inputs, torch.tensor(weights[3]), lengths=lengths)
    assert_allclose(values.detach(), [e.log_z for e in exact], rtol=1e-9)
    by_scores, *by_weights = torch.autograd.grad(values, inputs, torch.tensor(factors))
    for k, length in enumerate(lengths):
        assert_allclose(by_scores[k, :length], factors[k] * exact[k].scores, atol=1e-9)
    for gradient, name in zip(by_weights, ["start", "transitions", "end"], strict=True):
        wanted = sum(f * getattr(e, name) for f, e in zip(factors, exact, strict=True))
        assert_allclose(gradient, wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "lengths"), [((2, 4, 3), None), ((6, 3), [4, 0, 2]), ((5, 3), None)]
)
def test_gradcheck_on_a_list_of_edges(shape, lengths):
    rng = np.random.default_rng(1)
    sources, targets = torch.tensor([[2, 0, 1, 0, 1], [0, 1, 2, 0, 1]])

    def call(scores, start, weights):
        return log_partition(scores, start, (sources, targets, weights), lengths=lengths)

    inputs = leaves(*(rng.normal(size=size) for size in (shape, 3, 5)))
    assert torch.autograd.gradcheck(call, inputs)


@pytest.mark.parametrize("shape", [(3, 2, 2), (6, 2)])
def test_a_sequence_without_a_path_adds_nothing_to_the_gradient(shape):
    scores = np.zeros((3, 2, 2))
    scores[1, 1] = -np.inf
    scores, start, transitions = leaves(scores.reshape(shape), np.zeros(2), np.zeros((2, 2)))
    values = log_partition(scores, start, transitions, lengths=[2, 2, 2])
    assert_allclose(values.detach(), [np.log(4), -np.inf, np.log(4)])
    values[values.isinf()] = 0
    values.sum().backward()
    assert_allclose(scores.grad.reshape(3, 4), [[0.5] * 4, [0] * 4, [0.5] * 4])
    assert_allclose(transitions.grad, 0.5)
