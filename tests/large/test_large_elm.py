"""ELMs give from HDF5 datasets and Dask arrays what they give from memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import elmark
from elmark._data.rows import summed
from large_data import die_once, network, samples

da = pytest.importorskip("dask.array")


@pytest.mark.parametrize(
    "flags", [("r",), ("wc",), ("V", "c"), ("CV", "wc"), ("LOO", "OP")], ids=" ".join
)
def test_training_and_selection(flags, large, rng):
    X, _, T = samples(rng)
    results = []
    for place in (np.asarray, large):
        model = network(elmark.ELM, 3)
        options = {"V": {"Xv": place(X[::3] * 1.1), "Tv": T[::3]}, "CV": {"k": 3}}
        returned = model.train(place(X), place(T), *flags, **options.get(flags[0], {}))
        Y = model.predict(place(X))
        curve = [] if model.error_curve is None else model.error_curve
        results.append([returned or 0, curve, model.error(T, Y), Y, model.project(place(X))])
    for local, ours in zip(*results, strict=True):
        assert_allclose(np.asarray(ours), local, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    "options", [{"accelerator": "basic"}, {"classification": "wc"}, {}], ids=str
)
def test_batches(options, large, rng):
    X, _, T = samples(rng)
    ours, local = (network(elmark.ELM, 3, **options) for _ in range(2))
    for model in (ours, local):
        model.add_neurons(3, np.sin)
    for rows in (slice(150), slice(0), slice(150, None)):
        ours.add_data(large(X[rows]), T[rows])
    ours.nnet.solve()
    local.train(X, T)
    assert_allclose(ours.nnet.B, local.nnet.B, atol=1e-9)


def test_estimators(large, rng, monkeypatch):
    monkeypatch.setattr("elmark.elm.estimators._subsample.CAPACITY", 150)
    X, T, classes = samples(rng)
    X[:, 1], X[:, 2], X[:300, 3] = X[:, 1] * 1e-3 + 50, X[:, 2].clip(0), 2
    labels, weights = 5 * classes.argmax(axis=1), rng.integers(0, 3, 400)
    weights[:140] = 0  # whole blocks
    for model, y, methods in [
        (elmark.ELMRegressor(30, random_state=0), T, ["predict"]),
        (elmark.ELMRegressor(30, random_state=0, activation="rbf_l2"), T[:, 0], ["predict"]),
        (
            elmark.ELMClassifier(30, random_state=0, class_weight="balanced"),
            labels,
            ["predict", "predict_proba", "decision_function"],
        ),
    ]:
        local = clone(model).fit(X[:300], y[:300], sample_weight=weights[:300])
        model.fit(large(X[:300]), large(y[:300]), sample_weight=large(weights[:300]))
        if y is not labels:
            local.partial_fit(X[300:], y[300:])
            model.partial_fit(large(X[300:]), y[300:])
        assert model.alpha_ == pytest.approx(local.alpha_)
        for name in methods:
            result, expected = getattr(model, name)(large(X)), getattr(local, name)(X)
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            assert_allclose(np.asarray(result), expected, atol=1e-8, rtol=0)
        score = model.score(large(X), large(y), weights)
        assert score == pytest.approx(local.score(X, y, weights), abs=1e-9)


def test_errors_name_the_row_in_the_whole(large, rng):
    X, T, classes = samples(rng)
    bad, labels = X.copy(), classes.argmax(axis=1)
    bad[333, 1] = np.nan
    classifier, weights = elmark.ELMClassifier(5), np.where(np.arange(400) == 250, -1, 1)
    for call, message in [
        (lambda: network(elmark.ELM).train(large(bad), T), r"X\[333, 1\] is NaN"),
        (lambda: network(elmark.ELM).train(X, large(bad[:, :2])), r"T\[333, 1\] is NaN"),
        (lambda: network(elmark.ELM).train(large(X), T[1:]), "samples differ"),
        (lambda: classifier.fit(large(bad), labels), r"X\[333, 1\] is NaN"),
        (lambda: classifier.fit(X, large(bad[:, 1].round())), r"y\[333\] is missing"),
        (lambda: classifier.fit(large(X), large(T[:, 0])), "continuous"),
        (lambda: classifier.fit(large(X), labels, weights), r"sample_weight\[250\] is -1"),
        (lambda: classifier.partial_fit(large(X), weights, [0, 1]), r"y\[250\] is -1"),
        (lambda: classifier.fit(X, labels).predict(large(T)), "2 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_dask_arrays_of_every_build(rng):
    X, T, _ = samples(rng)
    local, whole = network(elmark.ELM), da.from_array(X, chunks=(90, 3))
    local.train(X, T)
    padded = da.concatenate([whole, whole + 100])
    for array in (
        whole,
        padded[padded[:, 0] < 50],
        da.ma.masked_array(whole),
        whole.astype(object),
    ):
        model = network(elmark.ELM)
        model.train(array, da.from_array(T, chunks=77))
        assert_allclose(model.predict(array).compute(), local.predict(X), atol=1e-9)
    with pytest.raises(ValueError, match=r"X\[399, 0\] is NaN"):
        model.train(da.ma.masked_equal(whole, X[399, 0]), T)


def test_predictions_are_lazy_and_outlive_a_refit(rng):
    X, T, _ = samples(rng)
    seen = []
    lazy = da.from_array(X, chunks=100).map_blocks(lambda x: seen.append(1) or x, meta=X[:0])
    model = elmark.ELMRegressor(10, random_state=0).fit(X, T)
    expected, result = model.predict(X), model.predict(lazy)
    model.fit(X, -T)
    assert not seen
    assert_array_equal(result[:100].compute(), expected[:100])
    assert len(seen) == 1


def test_on_a_cluster_with_a_killed_worker(client, rng, tmp_path):
    X, _, T = samples(rng, 1200)
    labels = np.array(["low", "middle", "high"])[T.argmax(axis=1)]
    local = elmark.ELMClassifier(30, alpha=0.01, random_state=0).fit(X, labels)
    chunks = da.from_array(X, chunks=(100, 4))
    # The first pass takes 12 calls, so this is while the sums are merged.
    fatal = chunks.map_blocks(die_once, tmp_path / "calls", 20, meta=X[:0])
    model = clone(local).fit(fatal, da.from_array(labels, chunks=500))
    assert (tmp_path / "calls").stat().st_size > 24
    kept = chunks.persist()
    assert_allclose(model.predict_proba(kept).compute(), local.predict_proba(X), atol=1e-9, rtol=0)
    assert_array_equal(model.predict(kept).compute(), local.predict(X))
    assert model.score(kept, labels) == pytest.approx(local.score(X, labels))


def test_tasks_take_one_thread_each(client):
    client.run(elmark.set_num_threads, 3)
    assert summed(lambda _: elmark.get_num_threads(), max, [da.ones(8, chunks=1)]) == 1
    assert set(client.run(elmark.get_num_threads).values()) == {3}
