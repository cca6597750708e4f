from dataclasses import replace

import numpy as np
import pytest
from checks import assert_gradient_of

from elmark import hmm
from elmark._core.sequences import Sequences
from elmark._core.stationary import stationary
from elmark.distributions._gaussian import Gaussian
from elmark.hmm._model import Model
from elmark.hmm.inference._prepared import Prepared
from elmark.hmm.transitions._fixed import Transitions
from elmark.hmm.transitions._logistic import LogisticTransitions
from elmark.hmm.transitions._start import Start, StationaryStart


def problem(n, lengths, *, covariates):
    rng = np.random.default_rng(n)
    size = sum(lengths)
    data = Sequences(rng.normal(0, 2, (size, 1)), np.array(lengths))
    parameters = {
        "startprob": np.full(n, 1 / n),
        "transmat": rng.dirichlet(np.ones(n), n) / 2 + np.eye(n) / 2,
        "means": np.linspace(-2, 2, n)[:, None],
        "covars": np.ones((n, 1)),
    }
    transitions, dtype = Transitions(), np.dtype(float)
    if covariates:
        data = data.replaced(inputs=rng.normal(1, 1, (size, 2)))
        transitions = LogisticTransitions().for_data(data, dtype)
        parameters["transition_coef"] = rng.normal(size=(n, n, 2)) * (1 - np.eye(n))[..., None]
    emissions = Gaussian().for_data(data, n, dtype)
    model = Model(n, StationaryStart(), transitions, emissions, dtype, frozenset(parameters))
    return model, parameters, data


def test_shares_keep_their_digits_in_a_sticky_chain():
    shares, is_unique = stationary(np.array([[1, 1e-30, 0], [0, 1, 1e-20], [1e-25, 0, 1]]))
    expected = np.array([1e30, 1e20, 1e25])
    np.testing.assert_allclose(shares, expected / expected.sum(), rtol=1e-14)
    assert is_unique


def test_shares_of_reducible_chains():
    shares, is_unique = stationary(np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]))
    assert shares.tolist() == [0, 0, 1]
    assert is_unique
    shares, is_unique = stationary(np.eye(4))
    np.testing.assert_allclose(shares, 0.25)
    assert not is_unique


@pytest.mark.parametrize("covariates", [False, True])
@pytest.mark.parametrize("n", [2, 3, 9])
@pytest.mark.parametrize("lengths", [[60], [3, 0, 1, 7] * 20, [3000, 5]])
def test_gradient(n, lengths, covariates):
    assert_gradient_of(*problem(n, lengths, covariates=covariates))


@pytest.mark.parametrize("n", [2, 9])
@pytest.mark.parametrize("lengths", [[40], [3, 1, 7] * 20])
def test_each_sequence_starts_under_its_first_matrix(n, lengths):
    model, parameters, data = problem(n, lengths, covariates=True)
    engine, free = Prepared(model, parameters).engine, replace(model, start=Start())
    scores, best, path = engine.score_sequences(data), 0, engine.viterbi(data)
    for score, end, length in zip(scores, np.cumsum(lengths), lengths, strict=True):
        rows = slice(end - length, end)
        one = Sequences(data.frames[rows]).replaced(inputs=data.inputs[rows])
        matrix = model.transitions.matrices(parameters, one.inputs[:1], "inputs")[0]
        start = np.linalg.matrix_power(matrix, 4096)[0]
        given = Prepared(free, parameters | {"startprob": start}).engine
        assert score == pytest.approx(given.score(one), rel=1e-9)
        best += given.viterbi(one)[0]
        np.testing.assert_allclose(engine.stream(2).push(one)[0], given.filter(one)[1], atol=1e-9)
        uniforms = np.random.default_rng(end).random(length)
        drawn = [each.sample_states(uniforms, -1, one.inputs) for each in (engine, given)]
        np.testing.assert_array_equal(*drawn)
    assert path[0] == pytest.approx(best, rel=1e-9)


def test_a_missing_first_covariate_is_refused():
    model, parameters, data = problem(2, [5, 5], covariates=True)
    data.inputs[5, 1] = np.nan
    with pytest.raises(ValueError, match=r"inputs\[5, 1\] is nan"):
        Prepared(model, parameters).score(data)


def test_a_panel_with_many_starts_and_few_switches_reaches_the_optimum():
    rng = np.random.default_rng(5)
    states = rng.integers(3, size=3000).repeat(10)
    table = {"id": np.arange(3000).repeat(10), "x": rng.normal(2.0 * states)}
    scores = [
        hmm.HMM(3, groups="id", start=start, n_iter=40, random_state=0).fit(table).score(table)
        for start in ("free", "stationary")
    ]
    assert scores[1] > scores[0] - 1  # rare switches can give any stationary distribution
