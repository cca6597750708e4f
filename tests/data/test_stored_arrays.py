"""Arrays of h5py, PyTables and Dask give what the same values give in memory."""

import os
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark import hmm
from elmark._core.errors import RowError
from large_data import contents

STATES = np.repeat([0, 1] * 4, 50)
X = np.random.default_rng(0).normal(STATES * 40, 5)[:, None].round()
HOLES = np.arange(400) % 9 == 4
HOLES[:100] = False  # so the first chunk has no mask


def fit(X, **options):
    return hmm.GaussianHMM(2, random_state=0).fit(X, **options)


def test_chunks_that_were_never_written(tmp_path, small_blocks):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_chunk((50, 1))
        layout.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        space = h5py.h5s.create_simple((4000, 1))
        h5py.h5d.create(file.id, b"X", h5py.h5t.NATIVE_DOUBLE, space, layout)
        file["X"][:400] = X
        elmark.make_hdf5(file["X"], tmp_path / "copy.h5")
    assert_array_equal(contents(tmp_path / "copy.h5"), np.pad(X, [(0, 3600), (0, 0)]))


def write_virtual(path, sources, name):
    layout, size = h5py.VirtualLayout(X.shape, X.dtype), len(X) // len(sources)
    for index, source in enumerate(sources):
        layout[index * size : (index + 1) * size] = h5py.VirtualSource(source, name, (size, 1))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("X", layout)


@pytest.mark.parametrize("loss", ["file", "dataset"])
@pytest.mark.parametrize("name", ["both.h5", "nested.h5"])
def test_a_virtual_dataset_needs_all_its_sources(name, loss, tmp_path):
    elmark.make_hdf5(X[:200], tmp_path / "first.h5")
    elmark.make_hdf5(X[200:], tmp_path / "second.h5")
    write_virtual(tmp_path / "both.h5", [tmp_path / "first.h5", "second.h5"], "data")
    write_virtual(tmp_path / "nested.h5", ["both.h5"], "X")
    model = fit(X)
    with h5py.File(tmp_path / name) as file:
        assert model.score(file["X"]) == pytest.approx(model.score(X))
    (tmp_path / "second.h5").unlink()
    if loss == "dataset":
        h5py.File(tmp_path / "second.h5", "w").close()
    with h5py.File(tmp_path / name) as file, pytest.raises(OSError, match=r"second\.h5"):
        model.score(file["X"])


def delayed_masked(values):
    """Return a Dask array that does not say that its chunks are masked."""
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    masked = np.ma.array(values, copy=True)
    masked[HOLES] = -99
    masked[HOLES] = np.ma.masked
    chunks = [values[:100], masked[100:250], masked[250:]]
    return da.concatenate([da.from_delayed(dask.delayed(c), c.shape, c.dtype) for c in chunks])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2"])
@pytest.mark.parametrize("shape", [(400,), (400, 1)])
def test_masked_chunks_are_missing(shape, dtype, tmp_path):
    lazy = delayed_masked(X.astype(dtype).reshape(shape))
    expected = np.where(HOLES[:, None], np.nan, X)
    assert_allclose(fit(lazy).means_, fit(expected).means_, atol=1e-3)
    elmark.make_hdf5(lazy, tmp_path / "X.h5")
    assert_array_equal(contents(tmp_path / "X.h5"), expected)
    with pytest.raises(ValueError, match=r"X\[(103|256), 0\] is NaN"):
        elmark.ELMRegressor(5).fit(lazy.reshape(-1, 1), STATES)


@pytest.mark.parametrize("labels", [STATES, np.array(["a", "b"])[STATES]])
def test_states_in_dask(labels, large):
    dd = pytest.importorskip("dask.dataframe")
    gapped = np.where(HOLES, None, labels)
    expected = fit(X, states=gapped).means_
    for states in (delayed_masked(labels), dd.from_pandas(pd.Series(gapped.tolist()), 3)):
        for frames in (X, large(X)):
            assert_allclose(fit(frames, states=states).means_, expected, atol=1e-3)


def test_a_dask_frame_is_loaded():
    table = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(np.where(HOLES, None, STATES))})
    model, lazy = fit(table), pytest.importorskip("dask.dataframe").from_pandas(table, 3)
    assert model.score(lazy) == model.score(table)


def test_query_planning_is_refused_by_name():
    pytest.importorskip("dask.array")
    code = "import dask.array as da, elmark; elmark.hmm.GaussianHMM(2).fit(da.ones((9, 1)))"
    settings = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    result = subprocess.run([sys.executable, "-c", code], env=settings, capture_output=True)
    assert b"ValueError: Dask arrays made with the experimental" in result.stderr


def test_a_vlarray_holds_sequences(tmp_path):
    tables = pytest.importorskip("tables")
    with tables.open_file(tmp_path / "a.h5", "w") as file:
        frames = file.create_vlarray("/", "X", tables.Float64Atom(shape=(1,)))
        states = file.create_vlarray("/", "states", tables.Int64Atom())
        for rows in (slice(130), slice(130, 400)):
            frames.append(X[rows])
            states.append(STATES[rows])
        expected = fit(X, lengths=[130, 270], states=STATES)
        assert_allclose(fit(frames, states=states).transmat_, expected.transmat_)


def test_an_error_holds_its_row_in_the_whole(large):
    frames, states = np.tile(X, (3, 1)), np.tile(STATES, 3)
    frames[1100], states[1100] = np.inf, 7
    for call, name in [
        (lambda: fit(X).score(large(frames)), "X"),
        (lambda: fit(large(np.tile(X, (3, 1))), states=large(states)), "states"),
    ]:
        with pytest.raises(RowError, match=rf"{name}\[1100") as caught:
            call()
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.name, error.row, str(error)) == (name, 1100, str(caught.value))
