"""make_hdf5 and normalize_hdf5."""

import bz2
import gzip

import h5py
import numpy as np
import pytest
from large_data import contents
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark._data import csv

TABLE = [[1.5, -2], [3000, 0.25], [1, 0]]


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "_BLOCK_CELLS", 4)

    def run(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        elmark.make_hdf5(str(tmp_path / name), str(tmp_path / "out.h5"), **options)
        return contents(tmp_path / "out.h5")

    return run


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3000,0.25\n1,0\n",
        "1.5 -2\n3e3 .25\n1 0",
        "# 3 rows\n   1.5  -2 \n\n# a remark\n3000   0.25\n1 0\n",
        "\ufeff1.5,-2\r\n3.00E+03,0.25\r\nTRUE,FALSE\r\n",
        "x1\tx2\r1.5\t-2\r3000\t0.25\r1\t0\r",
        'Results of 2024\n\n"width\n2 sides","a, b",\n"1.5", \u22122,\n3000,0.25,\n,,\n1,0,\n,,\n',
        "sep=;\nGröße;Maß\n1,5;-2\n3000;0,25\n1;0\n".encode("cp1252"),
        '1.5,-2\n"3,000",0.25\n1,0\n',
        "1,5;-2\n3.000,0;0,25\n1;0\n",
        "1,5\t-2\n3\xa0000\t0,25\n1\t0\n",
        '"1,5",-2\n3000,"0,25"\n1,0\n',
    ],
)
def test_text_as_it_is_saved(text, convert):
    assert_array_equal(convert(text), TABLE)


def test_options_and_compression(convert):
    text = b"2020|2021\n1.5|-2\n3000|0.25\n1|0\n"
    for name, pack in (("a.csv.gz", gzip.compress), ("A.TXT.BZ2", bz2.compress)):
        result = convert(pack(text), name, delimiter="|", skiprows=1, dtype="f4", comp_level=4)
        assert_array_equal(result, np.float32(TABLE), strict=True)
    assert_array_equal(convert("1,234;5\n", decimal=","), [[1.234, 5]])
    assert_array_equal(convert("0,1\n0.5,0.5\n", skiprows=0), [[0, 1], [0.5, 0.5]])
    assert_array_equal(convert("y\nnan\n2\n"), [[np.nan], [2]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n\n3,4\n5\n", {}, "line 5 has 1 values, but line 2 has 2"),
        ("1,2,3\n4,,6\n", {}, "line 2, column 2: the cell is empty"),
        ("1,2\n3,4\nTotal,6\n", {}, "line 3, column 1: 'Total' is not a number"),
        ("1x,2y\n3,4\n", {}, "line 1, column 1: '1x'"),
        ("#N/A\n3\n", {}, "line 1, column 1: '#N/A'"),
        ("NA,NA\n3,4\n", {}, "line 1, column 1: 'NA'"),
        ("1,234;5\n", {}, "line 1, column 1: '1,234' .* decimal=','"),
        ("1,5;2\n1;2\n1.25;5\n", {}, "line 3, column 1: '1.25' .* mark ','"),
        ("0,1\n0.5,0.5\n", {}, "line 1 may be a heading.* skiprows=1"),
        ('1,2\n3,"4\n', {}, "line 2: unexpected end"),
        ("1,2\n".encode("utf-16"), {}, "not UTF-8"),
        ("a,b\n", {}, "no rows of numbers"),
        ("1\n2\n3\n4\n5\n6.5\n", {"dtype": int}, "line 6, column 1 is 6.5, which int64 cannot"),
        ("9007199254740993\n", {"dtype": int}, "too many digits"),
        ("1,1e40\n", {"dtype": "f4"}, "line 1, column 2 .* float32 cannot hold"),
        (gzip.compress(b"1\n" * 99)[:-9], {"name": "a.gz"}, "a.gz: Compressed file ended"),
    ],
)
def test_bad_text_is_located_and_the_old_file_stays(text, options, message, convert, tmp_path):
    convert("7")
    with pytest.raises(ValueError, match=message):
        convert(text, **options)
    assert contents(tmp_path / "out.h5") == 7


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
