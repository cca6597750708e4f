"""make_hdf5 and normalize_hdf5."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from large_data import contents


def test_arrays_and_shapes(large, rng, tmp_path):
    X, path = rng.standard_normal((300, 3)), tmp_path / "out.h5"
    np.save(tmp_path / "X.npy", X)
    for source in (X, X.tolist(), tmp_path / "X.npy", large(X)):
        elmark.make_hdf5(source, path)
        assert_array_equal(contents(path), X)
    elmark.make_hdf5(X[:, 0], path)
    assert_array_equal(contents(path), X[:, :1])
    elmark.make_hdf5((5, 2), path, np.float32)
    assert_array_equal(contents(path), np.zeros((5, 2), np.float32), strict=True)
    X = X.round()
    X[250, 1] = 300
    with pytest.raises(ValueError, match=r"data\[250, 1\] is 300.0, which int8"):
        elmark.make_hdf5(large(X), path, np.int8)


@pytest.mark.parametrize("batch", [None, 1])
@pytest.mark.parametrize("values", [[10, 20, 30], [10.0, 20, 30], 1e9 + np.array([1, 2, 3])])
def test_normalisation(values, batch, file_of):
    path = file_of(np.array(values))
    mean, std = elmark.normalize_hdf5(path, batch=batch)
    assert_allclose([mean, std], [[np.mean(values)], [np.std(values)]], rtol=1e-12)
    for arguments in ((), (mean, std)):  # neither applies it again
        assert_array_equal(elmark.normalize_hdf5(path, *arguments), (mean, std))
    assert_allclose(contents(path), [-1.2247449, 0, 1.2247449], atol=1e-7)


def test_normalisation_keeps_the_rest(rng, file_of, small_blocks):
    X = np.float32(rng.normal(5, [1, 0, 100], (300, 3)))
    X[:100, 0] = np.nan
    path, other = file_of(X, "group/X", compression="gzip"), file_of(X[100:110])
    with h5py.File(path, "a") as file:
        file["group/X"].attrs["unit"] = "µm"
    mean, std = elmark.normalize_hdf5(path)
    assert_allclose(mean, np.nanmean(X, axis=0, dtype=float))
    assert_allclose(std, np.nanstd(X, axis=0, dtype=float) + np.array([0, 1, 0]))
    elmark.normalize_hdf5(other, mean.tolist(), std * [1, 0, 1])
    with h5py.File(path) as file:
        result = file["group/X"]
        assert (result.attrs["unit"], result.compression) == ("µm", "gzip")
        assert_array_equal(result, np.float32((X - mean) / std), strict=True)
        assert_array_equal(contents(other), result[100:110])


def test_a_failed_normalisation_changes_nothing(file_of, small_blocks):
    X = np.ones((300, 2), np.float32)
    X[280, 1] = np.inf
    path = file_of(X)
    for arguments, message in [
        ((), r"data\[280, 1\] is infinite"),
        (([1, 1], [2, 2]), r"data\[280, 1\] would be too large"),
        (([1], [2]), "1 values for 2 columns"),
        (([1, 1],), "both mean and std"),
    ]:
        with pytest.raises(ValueError, match=message):
            elmark.normalize_hdf5(path, *arguments)
    assert_array_equal(contents(path), X)


@pytest.mark.parametrize("calls", [0, 1, 2])
def test_files_that_hpelm_made_measured_or_normalised(calls, hpelm, rng, tmp_path):
    X, path, scaling = rng.normal(5, [3, 0], (50, 2)), str(tmp_path / "X.h5"), ()
    hpelm.make_hdf5(X, path)
    for _ in range(calls):
        scaling = hpelm.normalize_hdf5(path, *scaling)
    mean, std = elmark.normalize_hdf5(path)
    assert_allclose(mean, X.mean(axis=0))
    assert_allclose(contents(path), (X - mean) / std, atol=1e-9)
    assert contents(path)[:, 0].std() == pytest.approx(1)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("f8", {"scaleoffset": 0}), ("f4", {"scaleoffset": 1, "compression": "gzip"}), ("f2", {})],
)
def test_normalisation_keeps_distinct_values_apart(dtype, options, rng, file_of):
    path = file_of(rng.exponential(300, (1000, 1)).astype(dtype), **options)
    X = contents(path)
    mean, std = elmark.normalize_hdf5(path)
    assert len(np.unique(contents(path))) == len(np.unique(X)) > 400
    assert_allclose(contents(path) * std + mean, X, atol=1e-3)


@pytest.mark.parametrize("own", [{}, {"normalized": False}])
def test_a_files_own_attributes_are_no_record_of_normalisation(own, rng, file_of):
    X = rng.normal(50, 10, (100, 2))
    path = file_of(X, "data")
    with h5py.File(path, "a") as file:
        file["data"].attrs.update(mean=[50.0, 50], std=[10.0, 10], **own)
    for _ in range(2):
        assert_allclose(elmark.normalize_hdf5(path), [X.mean(axis=0), X.std(axis=0)])
    assert_allclose(contents(path), (X - X.mean(axis=0)) / X.std(axis=0))
    with h5py.File(path) as file:
        assert_array_equal(file["data"].attrs["raw_mean"], [50, 50])


FULL_DISK = """
import errno, os, resource, numpy as np, elmark
X = np.random.default_rng(0).normal(size=(2000, 4))
model = elmark.HPELM(4, 1)
model.add_neurons(100, "tanh")
elmark.make_hdf5(X, "X.h5")
np.savetxt("X.csv", X)
calls = [
    ("out.h5", lambda: elmark.make_hdf5(X, "out.h5")),
    ("out.h5", lambda: elmark.make_hdf5("X.csv", "out.h5", comp_level=1)),
    ("out.h5", lambda: model.project("X.h5", "out.h5")),
    ("X.h5", lambda: elmark.normalize_hdf5("X.h5")),
    (("HH.h5", "HT.h5"), lambda: model.add_data(X, X[:, 0], fHH="HH.h5", fHT="HT.h5")),
]
for limit in (10, 1000, 30_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for names, call in calls:
        try:
            call()
        except OSError as error:
            print(error.errno == errno.EFBIG and error.filename in names)
print(sorted(os.listdir()))
"""


def test_a_full_disk_is_an_os_error_about_the_users_file(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", FULL_DISK], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "True\n" * 15 + "['HH.h5.lock', 'HT.h5', 'X.csv', 'X.h5']\n"
