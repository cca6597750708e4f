import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import songs

from elmark import chords
from elmark.chords._model import shipped_model
from elmark.cli import main

pytest.importorskip("av")
soundfile = pytest.importorskip("soundfile")
SOUND = songs.sound()


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_song(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("song.wav", SOUND, 22050)


def test_mir_eval_reads_what_is_printed(capsys):
    mir_eval = pytest.importorskip("mir_eval")
    assert main(["chords", "song.wav"]) == 0
    assert main(["chords", "song.wav", "-o", "song.lab"]) == 0
    assert capsys.readouterr() == (Path("song.lab").read_text(), "")
    intervals, labels = mir_eval.io.load_labeled_intervals("song.lab")
    truth = np.array([segment[:2] for segment in songs.LABELS]), list(songs.PROGRESSION)
    assert mir_eval.chord.evaluate(*truth, intervals, labels)["majmin"] > 0.9


def test_each_bad_file_costs_one_line_and_the_others_are_done(capfd):
    Path("empty.wav").touch()
    soundfile.write("cut.mp3", SOUND, 22050)
    Path("cut.mp3").write_bytes(Path("cut.mp3").read_bytes()[:9000])
    assert main(["chords", "empty.wav", "gone.wav", "cut.mp3", "song.wav", "-o", "out"]) == 1
    empty, gone, cut = capfd.readouterr().err.splitlines()
    assert empty == "elmark chords: empty.wav: the file is empty"
    assert gone == "elmark chords: gone.wav: No such file or directory"
    assert cut.startswith("elmark chords: cut.mp3: the file is cut short")
    assert list(Path("out").iterdir()) == [Path("out/song.lab")]


def test_a_dash_is_standard_input(capsys):
    assert main(["chords", "song.wav"]) == 0
    program = "from elmark.cli import main; main(['chords', '-'])"
    sound = Path("song.wav").read_bytes()
    printed = subprocess.check_output([sys.executable, "-c", program], input=sound)
    assert printed.decode() == capsys.readouterr().out


def test_files_of_one_name_keep_their_own_results():
    for folder in ("a", "b"):
        Path(folder).mkdir()
        np.savetxt(f"{folder}/bothchroma.csv", songs.chroma(), delimiter=",")
    soundfile.write("song.flac", SOUND, 22050)
    files = ["a/bothchroma.csv", "b/bothchroma.csv", "song.flac", "song.wav"]
    assert main(["chords", *files, "-o", "out"]) == 0
    for name in ("a/bothchroma", "b/bothchroma", "song.flac", "song.wav"):
        songs.assert_is_the_progression(chords.read_lab(f"out/{name}.lab"))


@pytest.mark.parametrize("option", ["-o", "--plot"])
@pytest.mark.parametrize("target", ["./song.wav", "other.wav"])
def test_no_recording_is_overwritten(option, target, capsys):
    content = Path("song.wav").read_bytes()
    Path("other.wav").write_bytes(content)
    assert main(["chords", option, target, "song.wav"]) == 2
    assert Path(target).read_bytes() == content
    assert Path(target).name in capsys.readouterr().err


def test_labels_in_the_folder_are_kept_unless_forced(capsys):
    Path("song.lab").write_text("0 8 N\n")
    assert main(["chords", "song.wav", "-o", "."]) == 1
    assert Path("song.lab").read_text() == "0 8 N\n"
    assert "--force" in capsys.readouterr().err
    assert main(["chords", "song.wav", "-o", ".", "--force"]) == 0
    songs.assert_is_the_progression(chords.read_lab("song.lab"))


def test_a_plot_and_a_model_of_ones_own():
    pytest.importorskip("matplotlib")
    shipped_model().save("own")
    assert main(["chords", "song.wav", "--model", "own", "-o", "out/", "--plot"]) == 0
    assert Path("out/song.png").read_bytes().startswith(b"\x89PNG")
    shipped_model().network.save("network")
    assert main(["chords", "song.wav", "--model", "network"]) == 2
