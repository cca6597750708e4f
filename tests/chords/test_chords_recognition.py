import ast
import csv
import gzip
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import songs

import elmark
from elmark import chords
from elmark.chords._examples import Example
from elmark.chords._model import shipped_model
from elmark.chords._training import label_gradient
from elmark.chords._vocabulary import ROOTS, labels_of


def transposed(chroma, semitones):
    return np.roll(chroma.reshape(-1, 2, 12), semitones, axis=2).reshape(-1, 24)


def test_the_shipped_model_is_small_and_finds_plain_chords():
    assert len((resources.files(chords) / "billboard.elmark").read_bytes()) < 3_000_000
    songs.assert_is_the_progression(chords.recognize_chroma(songs.chroma()))


def test_transposing_the_chroma_transposes_the_chords():
    plain = chords.recognize_chroma(songs.chroma())
    higher = chords.recognize_chroma(transposed(songs.chroma(), 5))
    up = {
        f"{root}:{kind}": f"{ROOTS[(index + 5) % 12]}:{kind}"
        for index, root in enumerate(ROOTS)
        for kind in ("maj", "min")
    }
    assert higher == [(start, end, up.get(label, "N")) for start, end, label in plain]


@pytest.mark.parametrize("unit", [1e-30, 50, 1e60])
def test_units_do_not_matter(unit):
    assert chords.recognize_chroma(unit * songs.chroma()) == chords.recognize_chroma(songs.chroma())


def test_sevenths_are_an_option():
    chroma = songs.chroma()
    chroma[129:, 12 + ROOTS.index("F")] += 2
    assert "G:7" in [label for *_, label in chords.recognize_chroma(chroma, "sevenths")]
    assert "G:maj" in [label for *_, label in chords.recognize_chroma(chroma)]


@pytest.mark.parametrize("n_frames", [1, 5, 300])
def test_silence_is_no_chord(n_frames):
    found = chords.recognize_chroma(np.zeros((n_frames, 24)))
    assert found == [(0, n_frames * chords.FRAME_SECONDS, "N")]


def test_a_pause_within_a_chord_is_no_chord():
    chroma = np.tile(songs.chroma()[:40], (4, 1))
    chroma[60:90] = 0
    assert [label for *_, label in chords.recognize_chroma(chroma)] == ["C:maj", "N", "C:maj"]


def test_no_chord_is_discounted_only_in_brief_passages():
    model = shipped_model()
    plain = chords.ChordModel(model.network, model.transitions)
    song = np.vstack([songs.chroma(seed) for seed in range(3)])
    song[-150:] *= np.geomspace(1, 1e-2, 150)[:, None]
    song = np.pad(song, [(40, 40), (0, 0)])
    assert model.decode(song) == plain.decode(song)


def test_bad_chroma_is_named():
    assert chords.recognize_chroma(np.empty((0, 24))) == []
    with pytest.raises(ValueError, match=r"\(frames, 24\).*\(24, 172\)"):
        chords.recognize_chroma(songs.chroma().T)
    for value in (np.nan, np.inf, -1):
        chroma = songs.chroma()
        chroma[7, 3] = value
        with pytest.raises(ValueError, match=r"chroma\[7, 3\]"):
            chords.recognize_chroma(chroma)
    with pytest.raises(ValueError, match="vocabulary must be"):
        chords.recognize_chroma(songs.chroma(), "jazz")


def test_a_model_trained_in_one_key_knows_them_all(tmp_path):
    (tmp_path / "song.lab").write_text(chords.format_lab(songs.LABELS))
    np.savetxt(tmp_path / "song.csv", songs.chroma(1), delimiter=",")
    model = chords.train(
        [tmp_path / "song.csv", songs.chroma(2)],
        [tmp_path / "song.lab", songs.LABELS],
        hidden_layer_sizes=[8],
        n_epochs=2,
    )
    model.save(tmp_path / "model")
    found = chords.recognize_chroma(
        transposed(songs.chroma(3), 1), model=elmark.load(tmp_path / "model")
    )
    assert [label for *_, label in found] == ["C#:maj", "Bb:min", "F#:maj", "Ab:maj"]
    steps = model.transitions["majmin"][:24, :24]
    assert np.roll(steps, 2, axis=(0, 1)) == pytest.approx(steps)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "1 songs, but labels for 0"),
        ([[(0, 8, "H:maj")]], r"songs\[0\]: 'H:maj'"),
        ([[(0, 8, "X")]], "no frame is labelled"),
        ([[(0, 2000, "C"), (2000, 4000, "G")]], "lasts 8.0 s, but has a chord at 2000"),
    ],
)
def test_training_names_what_is_wrong(labels, message):
    with pytest.raises(ValueError, match=message):
        chords.train([songs.chroma()], labels)


def test_labels_a_semitone_off_are_moved_onto_the_chroma():
    example = Example.of(transposed(songs.chroma(), -1), songs.LABELS)
    assert labels_of("majmin")[example.states("majmin")[0]] == "B:maj"


def test_the_training_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, 3, 12, 6))
    classes = rng.random((3, 12, 6)) < 0.2

    def loss(z):
        return -np.log((np.exp(z) * classes).sum(axis=(1, 2)) / np.exp(z).sum(axis=(1, 2))).sum()

    slope = (loss(logits + 1e-6 * direction) - loss(logits - 1e-6 * direction)) / 2e-6
    assert np.vdot(label_gradient(logits, classes), direction) == pytest.approx(slope)


def test_the_recogniser_needs_only_the_public_interface():
    for path in Path(chords._model.__file__).parent.glob("*.py"):
        imports = [n for n in ast.walk(ast.parse(path.read_text())) if type(n) is ast.ImportFrom]
        foreign = [n.module for n in imports if not n.module.startswith("elmark.chords")]
        plumbing = {"elmark._core.blas", "elmark._io.model_file", "elmark._io.schema"}
        assert {name for name in foreign if "._" in name} <= plumbing


def test_the_classes_of_billboards_labels_agree_with_mir_eval(data_dir):
    mir_eval = pytest.importorskip("mir_eval")
    with gzip.open(data_dir / "billboard/labels.tsv.gz", "rt") as file:
        labels = {row["label"] for row in csv.DictReader(file, delimiter="\t")}
    labels = np.array(sorted(label for label in labels if "/" not in label))
    times = chords.FRAME_SECONDS * np.arange(len(labels) + 1)
    example = Example.of(
        np.zeros((len(labels), 24)), [*zip(times, times[1:], labels, strict=False)]
    )
    for vocabulary in ("majmin", "sevenths"):
        ours = np.array([*labels_of(vocabulary), "X"])[example.states(vocabulary)]
        assert set(getattr(mir_eval.chord, vocabulary)(labels, ours)) == {-1, 1}
