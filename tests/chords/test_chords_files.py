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


def timed(chroma, times):
    return "\n".join(",".join(map(str, [t, *row])) for t, row in zip(times, chroma, strict=True))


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
        LAB.replace("\n", "\t0.93\tsecond verse\n"),
        "".join(f"{row}\t{line}\n" for row, line in enumerate(LAB.splitlines())),
        "".join(f"song.wav\t{line}\n" for line in LAB.splitlines()),
        "time chord\n0 N\n1.5 Bb9sus4\n3.25 F#m/A\n4 N\n",
        '0, 1.5, N.C.\n1.5, 3.25, "Bb:sus4(b7,9)"\n3.25, 4, F♯m/A\n',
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
        (LAB + "4 5 H7\n", "line 4: 'H7' is not a chord"),
        (LAB + "4 5 A min\n", "line 4: write the chord as one field"),
        (LAB + "4 5 C 5.0 6.0 G\n", "line 4: the row has a second time and chord"),
        (LAB + "4 C\n", "line 4: expected start, end and label"),
        ("0 C\n2 G\n1 F\n", "line 2: a segment cannot last from 2 to 1"),
        (",N\n2,G\n", "line 1: expected"),
        ("about 0.5,N\n2,G\n", "line 1: 'about 0.5'"),
        ("0,C\n1.5,H\n", "line 2: 'H' is not a chord"),
        ("n/a C\n2 G\n", "line 1: 'n/a'"),
        ("0,0,1,5,C\n1,5,3,7,G\n", "line 1: which of the 4 numbers"),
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
        ("a.csv.gz", gzip.compress(TABLE.encode(), mtime=0)),
        ("a.CSV", "\ufeff" + TABLE.replace("\n", "\r\n") + ",,,\r\n"),
        ("a.csv", "file,time,A,Bb\n" + TABLE),
        ("a.csv", TABLE.replace(",", ";").replace(".", ",")),
        ("a.csv", "\n".join(",".join(map(str, row)) for row in [range(24), *CHROMA])),
        ("a.csv", TABLE.replace(",", ", ")),
        ("a.csv", TABLE.replace(",", " , ")),
        ("a.csv", TABLE.replace(",", ",\t")),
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
        ("a.csv", TABLE.replace(TABLE.splitlines()[3], ""), "line 5: the time is 0.18"),
        ("a.csv", timed(CHROMA, range(5)), "line 2: rows are 1 apart"),
        ("a.csv", timed(CHROMA, [1e9] * 5), "line 1: the first time"),
        ("a.csv", timed(CHROMA[:, 1:], 0.046 * np.arange(5)), "a time and 23 values"),
        ("a.csv", "C,C#,D,Eb,E,F,F#,G,Ab,A,Bb,B," * 2 + "\n" + TABLE, "line 1: .*rising from A"),
        ("a.csv", TABLE[:-30], "line 5: expected a time and 24 values"),
        ("a.csv", TABLE.replace("0.092879819", "0.2"), "line 3: the time is 0.2"),
        ("a.csv", TABLE.replace(f",{CHROMA[0, 5]!s},", ",,"), "line 1: '' is not"),
        (
            "a.csv",
            TABLE.replace(f",{CHROMA[0, 5]!s},", ",-1,"),
            "line 1: chroma cannot be negative",
        ),
        ("a.csv.gz", gzip.compress(TABLE.encode(), mtime=0)[:-20], "damaged"),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_bad_tables_are_located(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        chords.read_recording(saved(tmp_path, name, text))


@pytest.mark.parametrize("start", [0, 8192 / 44100, 30])
@pytest.mark.parametrize("hop", [2048 / 44100, 2048 / 48000, 512 / 44100, 0.1])
def test_chords_are_at_the_times_of_the_table(tmp_path, start, hop):
    times = np.arange(0, 7.98, hop)
    rows = songs.chroma()[(times / chords.FRAME_SECONDS + 1e-6).astype(int)]
    found = chords.recognize(saved(tmp_path, "a.csv", timed(rows, (start + times).round(3))))
    if start == 30:
        assert found.pop(0) == (0, pytest.approx(start, abs=0.25), "N")
    songs.assert_is_the_progression([(a - start, b - start, label) for a, b, label in found])
    assert found[-1].end == pytest.approx(start + 8, abs=0.05)


def test_a_last_chord_without_an_end_lasts_to_the_end(tmp_path):
    segments = chords.read_lab(saved(tmp_path, "a.lab", "0,C\n1.5,G7\n"))
    assert segments == [(0, 1.5, "C"), (1.5, np.inf, "G:7")]
    assert chords.read_lab(saved(tmp_path, "b.lab", chords.format_lab(segments))) == segments


def test_the_symbols_of_lead_sheets_become_harte_labels(tmp_path):
    expected = {
        **{"Am": "A:min", "G7": "G:7", "CM7": "C:maj7", "Cm7": "C:min7", "Bbmaj7": "Bb:maj7"},
        **{"F#m7b5": "F#:hdim7", "B°": "B:dim", "C+": "C:aug", "Dsus": "D:sus4", "E5": "E:5"},
        **{"G/B": "G:maj/3", "Am7/G": "A:min7/b7", "C6/9": "C:maj6(9)", "Cadd9": "C:maj(9)"},
        **{"E7#9": "E:7(#9)", "G7(b5)": "G:7(*5,b5)", "Ab5": "Ab:5", "C/3": "C/3", "NC": "N"},
    }
    text = "".join(f"{time} {time + 1} {symbol}\n" for time, symbol in enumerate(expected))
    labels = [label for *_, label in chords.read_lab(saved(tmp_path, "a.lab", text))]
    assert labels == list(expected.values())
    pytest.importorskip("mir_eval").chord.encode_many(labels)


def test_billboards_files_as_published(data_dir):
    folder = data_dir / "billboard"
    chroma = chords.read_recording(folder / "as_published/bothchroma.csv.gz").chroma
    with np.load(folder / "chroma_train_1.npz") as archive:
        assert np.abs(chroma - 0.02 * archive["0003"]).max() < 0.0101
    starts, ends, _ = zip(*chords.read_lab(folder / "as_published/full.lab"), strict=True)
    assert starts[1:] == ends[:-1]
