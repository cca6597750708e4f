import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
import reference
from elmark import IOHMM

TABLES = [[[0.9, 0.1], [0.2, 0.8]], [[0.1, 0.9], [0.7, 0.3]]]
MODEL = IOHMM("ab", [("s", 0), None], ["x", 2.5], [0.6, 0.4], TABLES, [[0.7, 0.3], [0.2, 0.8]])
XS, YS = "babba", ["x", "x", 2.5, "x", 2.5]


def test_the_worked_case():
    assert MODEL.score(XS, YS) == pytest.approx(-3.092298, abs=1e-6)
    states, log_prob = MODEL.viterbi(XS, YS)
    assert states == [MODEL.states[i] for i in (0, 0, 1, 0, 0)]
    assert log_prob == pytest.approx(-3.680723, abs=1e-6)


def test_the_weather_chain():
    chain = [[0.4, 0.3, 0.3], [0.2, 0.6, 0.2], [0.1, 0.1, 0.8]]
    weather = IOHMM([()], "rcs", "rcs", [0, 0, 1], [chain], np.eye(3))
    assert np.exp(weather.score(itertools.repeat(()), "sssrrscs")) == pytest.approx(1.536e-4)


@pytest.mark.parametrize("seed", range(3))
def test_inference_and_a_step_agree_with_enumeration(seed):
    model = IOHMM.init(range(3), range(3), range(4), seed)
    xs, ys = np.array([2, 0, 1, 1, 0, 1]), np.array([3, 0, 2, 2, 1, 0])
    steps = np.log(model.transmat[xs]).view(reference.LogSteps)
    paths, joint = reference.enumerate_paths(
        model.startprob, steps, np.log(model.emissionprob.T[ys])
    )
    assert model.score(xs, ys) == pytest.approx(np.logaddexp.reduce(joint))
    assert model.viterbi(xs, ys) == (paths[joint.argmax()].tolist(), pytest.approx(joint.max()))

    counts = np.zeros((2, 3, 3))
    np.add.at(counts, (xs[1:], paths[:, :-1], paths[:, 1:]), np.exp(joint)[:, None])
    better = next(model.baum_welch(xs, ys))[0]
    assert_allclose(better.transmat[:2], counts / counts.sum(axis=2, keepdims=True))
    assert_array_equal(better.transmat[2], model.transmat[2])


def test_baum_welch_never_falls_and_recovers_the_parameters():
    truth = IOHMM("ab", "st", "xy", [1, 0], TABLES, [[0.9, 0.1], [0.2, 0.8]])
    xs = np.random.default_rng(0).choice(["a", "b"], 30_000)
    ys = truth.simulate(xs, random_state=1)[1]
    steps = list(itertools.islice(IOHMM.init("ab", "st", "xy", 0).baum_welch(xs, ys), 300))
    assert np.diff([log_prob for _, log_prob in steps]).min() > -1e-8
    for model, log_prob in steps[:2]:
        assert log_prob == pytest.approx(model.score(xs, ys), rel=1e-12)
    model = steps[-1][0]
    order = model.emissionprob[:, 1].argsort()
    assert_allclose(model.emissionprob[order], truth.emissionprob, atol=0.02)
    assert_allclose(model.transmat[:, order][:, :, order], truth.transmat, atol=0.02)


def test_with_emission_counts_along_the_viterbi_path():
    model = MODEL.with_emission(XS, YS)
    assert_allclose(model.emissionprob, [[0.75, 0.25], [0, 1]])
    assert_array_equal(model.transmat, TABLES)
    assert_allclose(MODEL.with_emission("a", "x").emissionprob, [[1, 0], [0.2, 0.8]])


def test_init_is_uniform_on_the_simplex():
    rows = IOHMM.init(range(2000), "abc", "x", 0).transmat.reshape(-1, 3)
    assert_allclose((rows > 0.5).mean(axis=0), 0.25, atol=0.02)


def test_the_longer_is_cut_with_a_warning_unless_it_may_be_endless():
    expected = MODEL.score(XS, YS)
    assert MODEL.score(itertools.cycle(XS), YS) == expected
    assert MODEL.score(itertools.cycle(XS), iter(YS)) == expected
    assert MODEL.score([None, *XS[1:]], YS) == expected
    with pytest.warns(UserWarning, match="xs has 7 items and ys has 5") as caught:
        assert MODEL.score(XS + "a?", YS) == expected
    assert caught[0].filename == __file__
    assert MODEL.viterbi([], []) == ([], 0)
    assert MODEL.simulate([]) == ([], [])
    with pytest.raises(ValueError, match="endless"):
        MODEL.simulate(itertools.repeat("a"))


def test_bad_labels_and_parameters_are_named():
    with pytest.raises(ValueError, match=r"xs\[1\] is 'c', which is not in inputs"):
        MODEL.baum_welch("ac", "xx")
    with pytest.raises(ValueError, match=r"ys\[0\] is \['x'\]"):
        MODEL.score("a", [["x"]])
    with pytest.raises(ValueError, match="states has the label 's' more than once"):
        IOHMM.init("a", "sts", "x")
    with pytest.raises(ValueError, match=r"transmat\[0\] rows must sum to 1"):
        IOHMM("a", "s", "x", [1], [[[0.5]]], [[1]])


def test_a_model_is_an_immutable_value_that_can_be_saved(tmp_path):
    MODEL.save(tmp_path / "model")
    for twin in (elmark.load(tmp_path / "model"), pickle.loads(pickle.dumps(MODEL))):
        assert {twin} == {MODEL} != {MODEL.with_emission(XS, YS)}
        with pytest.raises(ValueError, match="read-only"):
            twin.transmat[0] = 0
        with pytest.raises(AttributeError):
            twin.states = ()
