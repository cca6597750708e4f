"""Paths, streams, forecasts and samples, against enumeration and long simulations."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from elmark._core.engine import Engine
from elmark._core.sequences import Sequences
from hmm_models import (
    FAMILIES,
    START,
    A,
    assert_same_parameters,
    every_path,
    gauss,
    random_model,
    sticky,
    with_parameters,
)

X = np.array([0.3, 1.6, 2.2, 1.1, 1.9])
PATHS, JOINT = every_path(START, A, scipy.stats.norm.pdf(X[:, None], [0, 3]))


def test_scores_of_sequences():
    scores = gauss().score_sequences(np.tile(X, 2), [5, 0, 2, 3])
    assert scores == pytest.approx(
        [np.log(JOINT.sum()), 0, gauss().score(X[:2]), gauss().score(X[2:])]
    )


def test_known_states_restrict_the_paths():
    known, agrees = [-1, 0, -1, 1, -1], (PATHS[:, 1] == 0) & (PATHS[:, 3] == 1)
    joint = JOINT * agrees
    assert gauss().score(X, states=known) == pytest.approx(np.log(joint.sum()))
    assert_array_equal(gauss().predict(X, states=known), PATHS[joint.argmax()])
    assert_allclose(gauss().predict_proba(X, states=known)[:, 1], joint @ PATHS / joint.sum())


@pytest.mark.parametrize("k", [1, 7, 100])
def test_best_paths(k):
    log_probs, paths = gauss(state_labels="ab").best_paths(X, k)
    order = np.argsort(-JOINT)[:k]
    assert_allclose(log_probs, np.log(JOINT[order]))
    assert_array_equal(paths == "b", PATHS[order])


def test_sampled_paths_follow_the_posterior():
    paths = gauss().sample_paths(X, n_paths=4000, random_state=0)
    frequencies = np.bincount(paths @ 2 ** np.arange(5)[::-1], minlength=32) / 4000
    assert_allclose(frequencies, JOINT / JOINT.sum(), atol=0.02)
    assert_array_equal(paths[:3], gauss().sample_paths(X, n_paths=3, random_state=0))


class TestStream:
    @pytest.mark.parametrize("lag", [0, 3, 100])
    def test_each_decision_is_that_of_viterbi_lag_frames_later(self, lag):
        model = random_model("gaussian-full", state_labels=["x", "y", "z"])
        frames = model.sample(40, 0)[0] / 3
        stream = model.stream(lag)
        updates = [
            stream.push(part) for part in (frames[0], frames[1:1], frames[1:25], *frames[25:])
        ]
        assert_allclose(
            np.concatenate([update.filtered for update in updates]), model.filter(frames), atol=1e-9
        )
        assert stream.log_prob == pytest.approx(model.score(frames))
        path = np.concatenate([*(update.states for update in updates), stream.finish()])
        assert path.tolist() == [model.predict(frames[: t + lag + 1])[t] for t in range(40)]

    def test_it_outlives_a_bad_frame_and_a_change_to_the_model(self):
        model = gauss()
        stream = model.stream()
        stream.push(X[0])
        model.means_ += 100
        with pytest.raises(ValueError, match="inf"):
            stream.push([1, np.inf])
        stream.push(X[1:])
        assert stream.log_prob == pytest.approx(np.log(JOINT.sum()))


class TestForecast:
    def test_states_are_the_posteriors_of_missing_frames(self):
        forecast = gauss().forecast(X, n_steps=3)
        states = gauss().predict_proba(np.append(X, [np.nan] * 3))[5:]
        assert_allclose(forecast.states, states)
        assert_allclose(forecast.mean[:, 0], 3 * states[:, 1])
        assert_allclose(forecast.variance[:, 0], 1 + 9 * states.prod(axis=1))

    def test_each_sequence_has_its_own(self):
        states = gauss().forecast([X, [], X[:2]], n_steps=2).states
        assert_allclose(states[1], [START, np.dot(START, A)])
        assert_allclose(states[2], gauss().forecast(X[:2], n_steps=2).states)

    @pytest.mark.parametrize("family", FAMILIES)
    def test_the_distant_future_looks_like_a_long_sample(self, family):
        model = random_model(family)
        frames = model.sample(100_000, 0)[0]
        forecast = model.forecast(frames[:5], n_steps=200)
        values = np.eye(4)[frames[:, 0]] if family == "categorical" else frames
        assert_allclose(forecast.states[-1], model.get_stationary_distribution())
        assert_allclose(forecast.mean[-1], values.mean(axis=0), atol=0.04 * values.std())
        assert_allclose(forecast.variance[-1], values.var(axis=0), rtol=0.05)


class TestSample:
    @pytest.mark.parametrize("family", FAMILIES)
    def test_a_long_sample_gives_back_the_parameters(self, family):
        frames, states = random_model(family).sample(60_000, 0)
        counted = random_model(family, params="temclw", n_iter=1).fit(frames, states=states)
        assert_same_parameters(counted, random_model(family), rtol=0.05, atol=0.06)

    @pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
    def test_every_kind_of_seed_repeats(self, seed):
        assert_array_equal(gauss().sample(9, seed(3))[0], gauss(random_state=seed(3)).sample(9)[0])

    def test_the_first_state_can_be_chosen(self):
        assert gauss(startprob=[1, 0]).sample(3, currstate=1)[1][0] == 1
        with pytest.raises(ValueError, match="currstate is 2"):
            gauss().sample(currstate=2)

    @pytest.mark.parametrize("family", FAMILIES)
    def test_no_frames(self, family):
        assert len(random_model(family).sample(0)[0]) == 0


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("startprob", "transmat", "expected"),
    [
        ([1], [[1]], [1]),
        ([1, 0], [[0, 1], [1, 0]], [0.5, 0.5]),
        ([1, 0], [[1, 1e-18], [3e-18, 1]], [0.75, 0.25]),
        ([1, 0], [[0.5, 0.5], [0, 1]], [0, 1]),
        ([0.5, 0.5, 0], [[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.625, 0.375]),
    ],
)
def test_stationary_distribution(form, startprob, transmat, expected):
    model = with_parameters(
        hmm.BaseHMM(len(startprob)), startprob=startprob, transmat=form(transmat)
    )
    assert_allclose(model.get_stationary_distribution(), expected, atol=1e-12)


class TestDurations:
    def model(self, **settings):
        return gauss([0, 2, 4], [0.5, 0.2, 0.3], sticky(3, 0.7), n_stages=[4, 1, 2], **settings)

    def test_durations_are_negative_binomial(self):
        states = self.model().sample(300_000, 0)[1]
        starts = np.flatnonzero(np.diff(states, prepend=-1))
        for state, stages in enumerate([4, 1, 2]):
            durations = np.diff(starts)[states[starts[:-1]] == state]
            expected = scipy.stats.nbinom.pmf(np.arange(20) - stages, stages, 0.3)
            assert_allclose(np.bincount(durations)[:20] / len(durations), expected, atol=0.012)
        assert_allclose(self.model().get_stationary_distribution(), np.array([4, 1, 2]) / 7)

    def test_inference_is_that_of_the_unrolled_chain(self):
        model = gauss(n_stages=[2, 1])
        unrolled = gauss([0, 0, 3], [0.6, 0, 0.4], [[0.9, 0.1, 0], [0, 0.9, 0.1], [0.2, 0, 0.8]])
        assert model.score(X) == pytest.approx(unrolled.score(X))
        assert_array_equal(model.predict(X), unrolled.predict(X) // 2)
        assert_allclose(model.predict_proba(X)[:, 1], unrolled.predict_proba(X)[:, 2])
        assert_allclose(model.forecast(X, n_steps=4).mean, unrolled.forecast(X, n_steps=4).mean)

    @pytest.mark.parametrize("n_stages", [[2, 1], [3, 2], [70, 1]])
    @pytest.mark.parametrize("stay", [0.3, 0.9])
    def test_best_paths_are_distinct_in_states(self, n_stages, stay):
        model = gauss([0, 1], transmat=sticky(2, stay), n_stages=n_stages)
        x = np.random.default_rng(0).normal(0.5, 1, 8)
        paths = np.array(list(np.ndindex((2,) * len(x))))
        values = np.full(len(paths), -np.inf)
        # Each path counts with its best way through the stages, which `decode` would sum over.
        through_stages = Engine(*model._prepared().engine.arguments[:4])
        for row, path in enumerate(paths):
            if model.score(x, states=path) > -np.inf:
                values[row] = through_stages.viterbi(Sequences(x[:, None], labels=path))[0]
        log_probs, best = model.best_paths(x, 1000)
        assert_allclose(log_probs, np.sort(values[values > -np.inf])[::-1])
        assert_allclose(log_probs, values[best @ 2 ** np.arange(8)[::-1]])
        assert len(np.unique(best, axis=0)) == len(best)
        assert_array_equal(model.best_paths(x, 3)[1], best[:3])

    def test_tables_are_unrolled_one_by_one(self):
        tables, inputs = [[[0.9, 0.1], [0.2, 0.8]], [[0, 1], [0.7, 0.3]]], np.arange(len(X)) % 2
        model = gauss(transmat=tables, transitions="table", n_stages=[2, 1])
        tables = [[[p, q, 0], [0, p, q], [r, 0, s]] for (p, q), (r, s) in tables]
        unrolled = gauss([0, 0, 3], [0.6, 0, 0.4], tables, transitions="table")
        assert model.score(X, inputs=inputs) == pytest.approx(unrolled.score(X, inputs=inputs))
        future = {"n_steps": 3, "inputs": inputs, "future_inputs": [1, 1, 0]}
        assert_allclose(model.forecast(X, **future).mean, unrolled.forecast(X, **future).mean)

    def test_a_default_fit_recovers_tables(self):
        tables, settings = [sticky(3, 0.8), sticky(3, 0.4)], {"n_stages": [4, 1, 2]}
        inputs = np.random.default_rng(0).integers(2, size=30_000)
        truth = gauss([0, 3, 6], [0.5, 0.2, 0.3], tables, transitions="table", **settings)
        x, states = truth.sample(len(inputs), 0, inputs=inputs)
        known = np.where(np.arange(len(x)) % 500, -1, states)
        model = hmm.GaussianHMM(3, transitions="table", random_state=0, **settings)
        model.fit(x, states=known, inputs=inputs)
        assert np.diff(model.monitor_.history).min() > -1e-8
        assert_allclose(model.transmat_, tables, atol=0.04)

    def test_long_rows_of_stages_are_fitted(self):
        x = gauss(transmat=sticky(2, 0.4), n_stages=40).sample(20_000, 0)[0]
        assert_allclose(gauss(n_stages=40).fit(x).transmat_, sticky(2, 0.4), atol=0.02)

    def test_a_default_fit_recovers_the_chain(self):
        x, states = self.model().sample(30_000, 0)
        known = np.where(np.arange(len(x)) % 500, -1, states)
        model = hmm.GaussianHMM(3, n_stages=[4, 1, 2], random_state=0).fit(x, states=known)
        assert np.diff(model.monitor_.history).min() > -1e-8
        assert_allclose(model.transmat_, sticky(3, 0.7), atol=0.03)

    def test_an_unsupervised_fit_beats_geometric_durations(self):
        x = gauss([0, 1.5], transmat=sticky(2, 0.5), n_stages=10).sample(6000, 0)[0]
        staged, plain = (hmm.GaussianHMM(2, n_stages=n, random_state=0).fit(x) for n in (10, None))
        assert staged.score(x) > plain.score(x) + 50
        assert_allclose(staged.transmat_, 0.5, atol=0.02)
