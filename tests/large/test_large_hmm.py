"""HMMs give from HDF5 datasets, Dask arrays and memory maps what they give from memory."""

import copy

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from elmark import hmm
from elmark._data import stored
from elmark.hmm.init import _subsample
from large_data import die_once
from memory import peak_bytes

da = pytest.importorskip("dask.array")

# Empty ones, some within a block, some across a border, and two that span several blocks.
LENGTHS = [0, 1, 30, 0, 0, 80, 700, 0, 19, 40, 40, 590, 0]
T = sum(LENGTHS)


def gaussian(transmat=None, **settings):
    model = hmm.GaussianHMM(3, **{"init_params": ""} | settings)
    model.startprob_ = np.array([0.5, 0.3, 0.2])
    model.transmat_ = 0.85 * np.eye(3) + 0.05 if transmat is None else transmat
    model.means_, model.covars_ = np.array([[0.0, 0], [2, 1], [4, -1]]), np.ones((3, 2))
    return model


@pytest.fixture(scope="module")
def sample():
    X, states = gaussian().sample(T, 0)
    X[0], X[::17, 1] = np.nan, np.nan
    return X, states


def assert_same_fit(model, local):
    assert_allclose(model.monitor_.history, local.monitor_.history, rtol=1e-9)
    for name, expected in vars(local).items():
        if name.endswith("_") and name != "_found_labels":
            value = getattr(model, name)
            if scipy.sparse.issparse(value):
                value, expected = value.toarray(), expected.toarray()
            assert_allclose(value, expected, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("lengths", [None, LENGTHS], ids=["one", "many"])
@pytest.mark.parametrize("settings", [{"state_labels": list("abc")}, {"n_stages": 2}], ids=str)
def test_every_query(lengths, settings, large, sample):
    model, X, rows = gaussian(**settings), sample[0], large(sample[0])
    for name in ("score", "score_sequences", "predict_proba", "filter", "score_gradient", "bic"):
        method = getattr(model, name)
        assert_allclose(np.asarray(method(rows, lengths)), method(X, lengths), 1e-9, 1e-9)
    for algorithm in ("viterbi", "map"):
        ours, local = (model.decode(data, lengths, algorithm) for data in (rows, X))
        assert float(ours[0]) == pytest.approx(local[0], rel=1e-9)
        assert_array_equal(np.asarray(ours[1]), local[1], strict=True)
    assert_allclose(model.forecast(rows, lengths)[0], model.forecast(X, lengths)[0])
    assert_allclose(model.stream().push(rows).filtered, model.filter(X))


def test_a_state_that_falls_far_behind_wins_across_blocks(large):
    model = gaussian(np.eye(3), n_iter=1)
    X = np.repeat([[0.0, 0], [4, -1]], [600, 601], axis=0)
    X[:, 1] = np.nan
    model.means_[1] = 100
    assert model.score(large(X)) == pytest.approx(model.score(X), rel=1e-12)
    assert_allclose(np.asarray(model.predict_proba(large(X))), model.predict_proba(X), atol=1e-9)
    assert (np.asarray(model.predict(large(X))) == 2).all()


def test_sampled_paths_follow_the_posterior_and_differ_between_blocks(dataset_of, small_blocks):
    model, X = gaussian(), np.full((3000, 2), np.nan)
    lengths = np.full(30, 100)
    paths = model.sample_paths(dataset_of(X), lengths, n_paths=2, random_state=0)
    assert len(np.unique(paths.reshape(60, 100), axis=0)) == 60
    shares = np.bincount(paths.ravel(), minlength=3) / paths.size
    assert_allclose(shares, model.predict_proba(X, lengths).mean(axis=0), atol=0.08)


def cases():
    def fresh(kind, *arguments, **settings):
        return kind(3, *arguments, random_state=0, **settings)

    band = scipy.sparse.csr_array([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]])
    yield "full", fresh(hmm.GaussianHMM, "full", n_init=2), {}
    yield "mixture", fresh(hmm.GMMHMM, 2), {}
    yield "symbols", fresh(hmm.CategoricalHMM), {}
    yield "counts", fresh(hmm.PoissonHMM), {}
    yield "trials", fresh(hmm.MultinomialHMM), {}
    yield "sparse", gaussian(band), {}
    yield "viterbi", gaussian(training="viterbi"), {}
    yield "known states", fresh(hmm.GaussianHMM), {"states"}
    yield "tables", fresh(hmm.GaussianHMM, transitions="table"), {"inputs"}
    yield "logistic", gaussian(transitions="logistic"), {"inputs"}
    yield "regression", fresh(hmm.RegressionHMM, transitions="logistic"), {"inputs"}


@pytest.mark.parametrize(("case", "model", "extras"), [*cases()], ids=[case[0] for case in cases()])
def test_fits(case, model, extras, large, sample, rng):
    X, states = sample
    X = {
        "symbols": np.where(rng.random(T) < 0.8, states, rng.integers(0, 5, T)),
        "counts": rng.poisson(1 + 4 * states),
        "trials": rng.multinomial(6, (np.eye(3) + 0.2)[states] / 1.6),
        "full": np.c_[X, 7 * (np.arange(T) == 1001)],
    }.get(case, X)
    inputs = rng.integers(0, 3, T) if case == "tables" else rng.normal(size=(T, 2))
    given = {"states": np.where(rng.random(T) < 0.2, states, -1), "inputs": inputs}
    local, model = (copy.deepcopy(model).set_params(n_iter=2) for _ in range(2))
    local.fit(X, LENGTHS, **{name: given[name] for name in extras})
    model.fit(large(X), LENGTHS, **{name: large(given[name]) for name in extras})
    assert_same_fit(model, local)
    path = model.predict(large(X), **{name: given[name] for name in extras})
    assert_array_equal(np.asarray(path), local.predict(X, **{name: given[name] for name in extras}))


def test_the_start_finds_a_rare_regime_in_a_long_sequence(large, rng, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(_subsample, "_MOST_WINDOWS", 500)
    X = rng.normal(np.repeat([0.0, 5, 0, 40, 5], [15_000, 15_000, 9000, 70, 15_000]))
    rows = large(X)
    rows = rows.rechunk(9000) if isinstance(rows, da.Array) else rows
    model, local = (hmm.GaussianHMM(3, random_state=0, n_iter=2).fit(data) for data in (rows, X))
    assert_same_fit(model, local)
    assert_allclose(np.sort(model.means_.ravel()), [0, 5, 40], atol=0.5)


def test_sequences_as_a_list_or_along_an_axis(large, sample):
    model, X = gaussian(), sample[0]
    for cube in (X.reshape(-1, 20, 2), X.reshape(3, -1, 2)):
        assert_allclose(model.score_sequences(large(cube)), model.score_sequences(cube))
    parts = np.split(X, [5, 5, 900])
    ours, local = (
        hmm.GaussianHMM(3, n_iter=2, random_state=0).fit(data)
        for data in (list(map(large, parts)), parts)
    )
    assert_same_fit(ours, local)
    assert model.score(large(X[:0])) == 0


def test_masked_frames_and_named_states_in_dask(sample):
    X, names = np.ma.masked_invalid(sample[0]), np.array(list("abc"))[sample[1]]
    X.data[X.mask] = 1e6
    frames, states = da.from_array(X, chunks=(400, 1), asarray=False), da.from_array(names, 333)
    model = hmm.GaussianHMM(3, n_iter=2, random_state=0).fit(frames, LENGTHS, states=states)
    local = hmm.GaussianHMM(3, n_iter=2, random_state=0).fit(X, LENGTHS, states=names)
    assert_same_fit(model, local)
    assert_array_equal(model.predict(frames).compute(), local.predict(X), strict=True)


class Walk(hmm.BaseHMM):
    """States differ in the size of their steps, so a frame needs the one before."""

    def _init(self, X, lengths=None):
        super()._init(X, lengths)
        self.variances_ = np.var(X) * np.array([0.01, 1])

    def _squares(self, X):
        return (X if self._independent_frames else np.diff(X, axis=0, prepend=X[:1])) ** 2

    def _compute_log_likelihood(self, X):
        return -(np.log(self.variances_) + self._squares(X) / self.variances_) / 2

    def _initialize_sufficient_statistics(self):
        return {"weight": 0, "squares": 0}

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *_):
        assert_array_equal(lattice, self._compute_log_likelihood(X))
        stats["weight"] += posteriors.sum(axis=0)
        stats["squares"] += self._squares(X)[:, 0] @ posteriors

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.variances_ = stats["squares"] / stats["weight"]


@pytest.mark.parametrize("is_independent", [False, True])
def test_a_family_of_the_users(is_independent, large, rng, monkeypatch):
    monkeypatch.setattr(Walk, "_independent_frames", is_independent)
    X = rng.standard_t(3, T).cumsum()
    model, local = (Walk(2, n_iter=2).fit(data, LENGTHS) for data in (large(X), X))
    assert_same_fit(model, local)
    assert_array_equal(model.predict(large(X), LENGTHS), local.predict(X, LENGTHS))
    monkeypatch.setattr(_subsample, "_VALUES_FOR_HOOKS", 500)
    assert Walk(2, n_iter=1).fit(large(X), LENGTHS).variances_.min() > 0


def test_errors_name_their_place_in_the_whole(large, sample):
    model, X = gaussian(np.eye(3)), sample[0].copy()
    states, bad = np.full(T, -1), X.copy()
    bad[777, 1] = np.inf
    for rows, sequence, frame in (([120, 400], 6, 289), ([880, 881], 10, 11)):
        states[:], states[rows] = -1, [0, 1]
        assert model.score(large(X), LENGTHS, states=states) == -np.inf
        for method in (model.predict, model.predict_proba, model.fit):
            with pytest.raises(
                ValueError, match=rf"sequence {sequence} .* {frame} \(row {rows[1]}"
            ):
                np.asarray(method(large(X), LENGTHS, states=states))
    states[999] = 3
    for call, message in [
        (lambda: model.score(large(bad), LENGTHS), r"X\[777, 1\] is inf"),
        (lambda: hmm.GaussianHMM(2).fit(large(bad)), r"X\[777, 1\] is inf"),
        (lambda: model.score(large(X), states=large(states)), r"states\[999\] is 3"),
        (lambda: model.score(large(X), [5]), "lengths sum to 5"),
        (lambda: model.score(large(X[:, :1])), "has 1 columns"),
        (lambda: model.score(large(X), inputs=large(X)), "no effect"),
        (lambda: hmm.GaussianHMM(2).fit(large(X * np.nan)), "only missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("place", ["hdf5", "memory map"])
def test_a_fit_never_holds_the_sequence(place, dataset_of, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 1 << 18)
    X = rng.normal(np.repeat([0.0, 5] * 500, 2000))
    np.save(tmp_path / "X.npy", X)
    rows = dataset_of(X) if place == "hdf5" else np.load(tmp_path / "X.npy", mmap_mode="r")
    model = hmm.GaussianHMM(2, n_iter=2, random_state=0)
    assert peak_bytes(lambda: model.fit(rows).score(rows)) < X.nbytes / 3


@pytest.mark.parametrize("algorithm", ["viterbi", "map"])
def test_paths_are_lazy_and_outlive_the_model(algorithm, sample):
    model, X, seen = gaussian(algorithm=algorithm, state_labels=[7, 8, 9]), sample[0], []
    lazy = da.from_array(X, chunks=(100, 2)).map_blocks(lambda x: seen.append(1) or x, meta=X[:0])
    expected, path = model.predict(X, [30] * 50), model.predict(lazy, [30] * 50)
    model.means_[...] = 0
    assert not seen
    assert path.chunks == lazy.chunks[:1]
    assert_array_equal(path[:100].compute(), expected[:100])
    assert len(seen) == 2


def test_on_a_cluster_with_a_killed_worker(client, sample, tmp_path, small_blocks):
    X = sample[0]
    chunks = da.from_array(X, chunks=(250, 2))
    local, model = gaussian(n_iter=3).fit(X, LENGTHS), gaussian(n_iter=3)
    # The survey takes 6 calls, and so does each iteration.
    model.fit(chunks.map_blocks(die_once, tmp_path / "calls", 16, meta=X[:0]), LENGTHS)
    assert (tmp_path / "calls").stat().st_size > 24
    assert_same_fit(model, local)
    kept = chunks.persist()
    assert model.score(kept, LENGTHS) == pytest.approx(local.score(X, LENGTHS), rel=1e-9)
    assert_array_equal(model.predict(kept, LENGTHS).compute(), local.predict(X, LENGTHS))


def test_states_may_be_a_list_of_large_arrays(large, sample):
    parts, states = (np.split(array, [400]) for array in sample)
    expected = gaussian().score(parts, states=states)
    for X in (parts, list(map(large, parts))):
        for given in (list(map(large, states)), [states[0], large(states[1])]):
            assert gaussian().score(X, states=given) == pytest.approx(expected, rel=1e-9)


def test_a_ragged_dataset_holds_a_sequence_in_each_item(dataset_of, sample):
    def ragged(parts):
        items = np.empty(len(parts), pytest.importorskip("h5py").vlen_dtype(parts[0].dtype))
        items[:] = parts
        return items

    X, states = np.split(sample[0][:, 0], [400]), np.split(sample[1], [400])
    local = hmm.GaussianHMM(3, n_iter=2).fit(X, states=states)
    for hold in (ragged, lambda parts: dataset_of(ragged(parts))):
        assert_same_fit(hmm.GaussianHMM(3, n_iter=2).fit(hold(X), states=hold(states)), local)


def test_a_lazy_result_ignores_a_later_change_to_the_columns(sample):
    X, inputs = sample[0][1:, :1], np.random.default_rng(0).normal(size=(T - 1, 2))
    model = hmm.RegressionHMM(2, regressor_columns=[0], n_iter=1).fit(X, inputs=inputs)
    expected, lazy = (model.filter(rows, inputs=inputs) for rows in (X, da.from_array(X)))
    model.regressor_columns[0] = 1
    assert_allclose(lazy.compute(), expected, atol=1e-9)
