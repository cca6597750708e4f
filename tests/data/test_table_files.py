"""Tables in text and Parquet files."""

import bz2
import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import elmark
from elmark._data.files import read_table, reader
from large_data import contents

TABLE = [[1.5, -2], [3000, 0.25], [1, 0]]


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CELLS", 4)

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
        'Results of 2024\n\n"width\n2 sides","a, b",\n"1.5", \u22122,\n3000,0.25,\n\n1,0,\n,,\n',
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
        ('1,2\n3,"4\n', {}, "line 2: a quote is not closed"),
        ("1,2\n".encode("utf-16"), {}, "not UTF-8"),
        ('y\n1.0\n""\n3.0\n', {}, "line 3, column 1: the cell is empty"),
        ('y\n1.0\n""\n', {}, "line 3, column 1: the cell is empty"),
        ('y\n""\n1.0\n', {}, "line 2, column 1: the cell is empty"),
        ("y\n1.0\n\n3.0\n", {}, "line 3, column 1: the cell is empty"),
        ("y\n\n3.0\n", {}, "line 2, column 1: the cell is empty"),
        ("y\n?\n1\n2\n", {}, r"line 2, column 1: '\?' is not a number"),
        ("?\n1\n2\n", {}, r"line 1, column 1: '\?'"),
        ("y\nabout 1.5\n2\n", {}, "line 2"),
        ("body mass\nabout 1.5\n2\n", {}, "line 2"),
        ("y\nnot weighed\n2\n", {}, "line 2"),
        ("a,b\nlost\n1.5,2\n", {}, "line 2 has 1 values, but the rows below have 2"),
        ("y\nlost\n1\n", {}, "line 2, column 1: 'lost'"),
        ("body mass\nmissing\n1\n", {}, "line 2, column 1: 'missing'"),
        ("a,b\n-,?\n1,2\n", {}, "line 2, column 1: '-' .* skiprows=2"),
        ("a,b\n1,2\n,\n5,6\n", {}, "line 3"),
        ("a,b\n,\n5,6\n", {}, "line 2"),
        (",\n5,6\n", {}, "line 1"),
        ("y\n1,5\n2,25\n", {}, "line 2: '1,5' may be one number or two"),
        ("a,b\n", {}, "no rows of numbers"),
        ("1\n2\n3\n4\n5\n6.5\n", {"dtype": int}, "line 6, column 1 is 6.5, which int64 cannot"),
        ("9007199254740993\n", {"dtype": int}, "too many digits"),
        ("1,1e40\n", {"dtype": "f4"}, "line 1, column 2 .* float32 cannot hold"),
        (gzip.compress(b"1\n" * 99, mtime=0)[:-9], {"name": "a.gz"}, "a.gz: Compressed file ended"),
    ],
)
def test_bad_text_is_located_and_the_old_file_stays(text, options, message, convert, tmp_path):
    convert("7")
    with pytest.raises(ValueError, match=message):
        convert(text, **options)
    assert contents(tmp_path / "out.h5") == 7


@pytest.mark.parametrize(
    "top",
    [
        "",
        "y\n",
        "Mass, kg\n",
        'A report\n""\ny\n',
        "sep=;\ny\n",
        "Results of 2024\ny\n",
        "Results\n\ny\n(kg)\n",
    ],
)
def test_one_column_with_a_decimal_comma(top, convert):
    assert_array_equal(convert(top + "1,5\n2,25\n3\n\n", decimal=","), [[1.5], [2.25], [3]])


def test_a_decimal_mark_that_comes_late(convert):
    assert_array_equal(convert("1;2\n" * 5 + "1,5;2\n")[-1], [1.5, 2])


def test_parquet_becomes_hdf5(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CELLS", 4)
    source, target = tmp_path / "a.parquet", tmp_path / "a.h5"
    table = pd.DataFrame({"a": [1, 2, 300], "b": pd.array([4, None, 6])}, index=[9, 5, 7])
    table.to_parquet(source)
    elmark.make_hdf5(source, target)
    assert_array_equal(contents(target), [[1, 4], [2, np.nan], [300, 6]])
    table.fillna(5).to_parquet(source)
    with pytest.raises(ValueError, match=r"a\.parquet: row 3, column 'a' is 300"):
        elmark.make_hdf5(source, target, np.int8)
    assert read_table(source).columns["b"].to_pylist() == [4, 5, 6]


@pytest.fixture
def table_of(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CELLS", 4)

    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,n,x,ok\nżubr,,,TRUE\n007,2,1.5,FALSE\n",
        "Results, final\n\nid;n;x;ok;\nżubr;NA;;true;\n007;2;1,5;false;\n;;;;\n",
        'Results,,,\n,,,\nid, n, x, ok\n"żubr", NA, NaN, True\n\n007, +2, 15e-1, False\n',
        "id    n  x   ok\nżubr NA  NA  TRUE\n007   2  1.5 FALSE\n",
    ],
)
def test_named_and_typed_columns(text, table_of):
    columns = table_of(text).columns
    expected = {"id": ["żubr", "007"], "n": [None, 2], "x": [None, 1.5], "ok": [True, False]}
    assert columns.to_pydict() == expected
    assert list(map(str, columns.schema.types[1:])) == ["int64", "double", "bool"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,a\n2,b\n", {"0": [1, 2], "1": ["a", "b"]}),
        ("id,2020\n1,5\n", {"id": [1], "2020": [5]}),
        ("zip\n02134\n\n10001\n", {"zip": ["02134", None, "10001"]}),
        ("a,b\n1,2\n,\n5,6\n", {"a": [1, None, 5], "b": [2, None, 6]}),
        ('word,tag\n"a,\nb",X\n5" disk,Y\n', {"word": ["a,\nb", '5" disk'], "tag": ["X", "Y"]}),
        ("w,t\na,X\nb,X\nc;1,Y\n", {"w": ["a", "b", "c;1"], "t": ["X", "X", "Y"]}),
        ('A report\n""\ny\n1\n', {"y": [1]}),
        ("state\nat rest\nmoving\n", {"state": ["at rest", "moving"]}),
    ],
)
def test_no_row_is_taken_for_a_heading(text, expected, table_of):
    assert table_of(text).columns.to_pydict() == expected


def test_errors_of_a_table_name_the_file_line_and_column(table_of):
    table = table_of('# remark\nnote,x,y\n"two\nlines",1,\n\nb,oops,2\n')
    assert_array_equal(table.numbers(["y"]), [[np.nan], [2]])
    with pytest.raises(ValueError, match=r"t\.csv: line 6, column 'x': 'oops' is not a number"):
        table.numbers(["y", "x"])
    for text, message in [
        ("a,b\n1,2\n3\n", "line 3 has 1 values"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\n1,ö\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("a,b\n", "it has no rows"),
    ]:
        with pytest.raises(ValueError, match=rf"t\.csv: {message}"):
            table_of(text)
