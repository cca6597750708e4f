import gzip

import numpy as np
import pytest
import songs

from elmark import chords

LAB = "0.0\t1.5\tN\n1.5\t3.25\tBb:sus4(b7,9)\n3.25\t4.0\tF#:min/b3\n"
SEGMENTS = [(0, 1.5, "N"), (1.5, 3.25, "Bb:sus4(b7,9)"), (3.25, 4, "F#:min/b3")]
CHROMA = songs.chroma()[:5].round(3).astype(np.float32)
TABLE = "".join(
    f"{'' if frame else 'a, b.wav'.join(chr(34) * 2)},{frame * chords.FRAME_SECONDS:.9f},"
    + ",".join(map(str, row))
    + "\n"
    for frame, row in enumerate(CHROMA)
)


def saved(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        LAB,
        LAB.replace("\t", "   "),
        LAB.replace("\t", " ", 3),
        LAB.replace("\n", " \r\n\r\n"),
        "\ufeff" + LAB.strip(),
        "# a comment\nstart\tend\tchord\n" + LAB,
        LAB.replace(".", ","),
        LAB.replace("\t", ";"),
        LAB.replace("\t1.5", "\t1.500000000001").replace("\t3.25", "\t3.249"),
        "".join(reversed(LAB.splitlines(keepends=True))) + "1.5\t1.5\tC\n",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    assert chords.read_lab(saved(tmp_path, "a.lab", text)) == SEGMENTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        (LAB.encode("utf-16"), "not UTF-8"),
        (LAB + "4 5\n", "line 4: expected start, end and label"),
        (LAB + "4 nan C\n", "line 4: 'nan'"),
        (LAB + "5 4 C\n", "line 4: a segment cannot last from 5 to 4"),
        (LAB + "3.5 5 C\n", "line 4: the segment overlaps an earlier one by 0.500"),
        (LAB + "4 5 Am\n", "line 4: 'Am' is not a chord"),
        ("0:00 0:01 C\n" + LAB, "line 1: '0:00'"),
        ("n/a,9,C\n" + LAB, "line 1: 'n/a'"),
        (LAB + "#REF!;5;C\n", "line 4: '#REF!'"),
    ],
)
def test_bad_labels_are_located(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"a.lab.*{message}"):
        chords.read_lab(saved(tmp_path, "a.lab", text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", TABLE),
        ("a.csv.gz", gzip.compress(TABLE.encode())),
        ("a.CSV", "\ufeff" + TABLE.replace("\n", "\r\n") + ",,,\r\n"),
        ("a.csv", "file,time,A,Bb\n" + TABLE),
        ("a.csv", TABLE.replace(",", ";").replace(".", ",")),
        ("a.csv", "\n".join(",".join(map(str, row)) for row in [range(24), *CHROMA])),
        ("a.tsv", TABLE.replace(",", "\t")),
        ("a.txt", "\n".join(" ".join(map(str, row)) for row in CHROMA)),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_tables_as_people_save_them(tmp_path, name, text):
    assert np.array_equal(chords.read_recording(saved(tmp_path, name, text)).chroma, CHROMA)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", TABLE.replace("0.000000000", "#N/A"), "line 1: '#N/A'"),
        ("a.csv", TABLE[:-30], "line 5: expected a time and 24 values"),
        ("a.csv", TABLE.replace("0.092879819", "0.2"), "line 3: the time is 0.2"),
        ("a.csv", TABLE.replace(f",{CHROMA[0, 5]!s},", ",,"), "line 1: '' is not"),
        (
            "a.csv",
            TABLE.replace(f",{CHROMA[0, 5]!s},", ",-1,"),
            "line 1: chroma cannot be negative",
        ),
        ("a.csv.gz", gzip.compress(TABLE.encode())[:-20], "damaged"),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_bad_tables_are_located(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        chords.read_recording(saved(tmp_path, name, text))


def test_billboards_files_as_published(data_dir):
    folder = data_dir / "billboard"
    chroma = chords.read_recording(folder / "as_published/bothchroma.csv.gz").chroma
    with np.load(folder / "chroma_train_1.npz") as archive:
        assert np.abs(chroma - 0.02 * archive["0003"]).max() < 0.0101
    starts, ends, _ = zip(*chords.read_lab(folder / "as_published/full.lab"), strict=True)
    assert starts[1:] == ends[:-1]
