import subprocess
import sys

import numpy as np
import pytest
import songs
from scipy.optimize import nnls

from elmark import chords
from elmark.chords._front_end import SAMPLE_RATE, chroma_of, fit_notes, note_spectra

soundfile = pytest.importorskip("soundfile")
SOUND = songs.sound()


def recognized(folder, samples, rate=22050, name="song.wav", **options):
    soundfile.write(folder / name, samples, rate, **options)
    return chords.recognize(folder / name)


def test_the_note_fit_is_non_negative_least_squares():
    spectra = np.random.default_rng(0).random((5, note_spectra().shape[1]), np.float32) ** 8
    expected = [nnls(note_spectra().T, spectrum)[0] for spectrum in spectra]
    assert fit_notes(spectra) == pytest.approx(np.array(expected), abs=1e-3)


@pytest.mark.parametrize("cents", [-45, 0, 30])
def test_chroma_starts_at_a_in_any_tuning(cents):
    a_minor = chroma_of(songs.sound(SAMPLE_RATE, cents))[55:75].mean(axis=0)
    assert a_minor[:12].argmax() == 0
    assert set(a_minor[12:].argsort()[-3:]) == {0, 3, 7}


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [
        ("a.wav", 8000, 1),
        ("a.WAV", 96000, 6),
        ("a.flac", 44100, 2),
        ("é.ogg", 22050, 2),
        ("a.mp3", 48000, 2),
    ],
)
def test_any_format_rate_and_channel_count(tmp_path, name, rate, channels):
    found = recognized(tmp_path, np.tile(songs.sound(rate)[:, None], channels), rate, name)
    songs.assert_is_the_progression(found)
    assert (found[0].start, found[-1].end) == (0, pytest.approx(8))


@pytest.mark.parametrize(
    "samples",
    [np.c_[SOUND, -SOUND], np.c_[0 * SOUND, SOUND], SOUND / 1000, SOUND / 10 + 0.5, SOUND * 32768],
    ids=["opposite polarity", "one channel", "quiet", "direct current", "integer scale"],
)
def test_recordings_as_they_come(tmp_path, samples):
    songs.assert_is_the_progression(recognized(tmp_path, samples, subtype="FLOAT"))


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(1),
        np.zeros(66150),
        np.full(66150, 0.1),
        np.random.default_rng(0).integers(-1, 2, 66150, dtype=np.int16),
        np.random.default_rng(0).normal(0, 0.01, 220500),
    ],
    ids=["one sample", "zeros", "constant", "dither", "hiss"],
)
def test_silence_is_no_chord(tmp_path, samples):
    assert recognized(tmp_path, samples) == [(0, len(samples) / 22050, "N")]


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_damaged_files_are_refused(tmp_path, suffix):
    path = tmp_path / f"song.{suffix}"
    soundfile.write(path, SOUND, 22050)
    whole = path.read_bytes()
    damages = [(b"", "empty"), (b"text" * 99, "not WAV"), (whole[: len(whole) * 3 // 4], "damaged")]
    for content, cause in damages:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"song.{suffix}: .*{cause}"):
            chords.recognize(path)


def test_files_without_usable_samples_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no sound"):
        recognized(tmp_path, np.zeros(0))
    with pytest.raises(ValueError, match="NaN"):
        recognized(tmp_path, np.full(9, np.nan), subtype="FLOAT")
    with pytest.raises(ValueError, match="1 Hz"):
        recognized(tmp_path, SOUND, rate=1)


def test_a_wav_file_from_a_pipe_has_no_length_and_is_whole(tmp_path):
    expected = recognized(tmp_path, SOUND)
    content = bytearray((tmp_path / "song.wav").read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    (tmp_path / "song.wav").write_bytes(content)
    assert chords.recognize(tmp_path / "song.wav") == expected
    with subprocess.Popen(["cat", tmp_path / "song.wav"], stdout=subprocess.PIPE) as cat:
        assert chords.recognize(f"/dev/fd/{cat.stdout.fileno()}") == expected


def test_the_format_is_that_of_the_content(tmp_path):
    songs.assert_is_the_progression(recognized(tmp_path, SOUND, name="a.raw", format="FLAC"))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    monkeypatch.delitem(sys.modules, "elmark.chords._audio", raising=False)
    with pytest.raises(ImportError, match=r"elmark\[audio\]"):
        chords.recognize("song.wav")


def test_a_real_guitar(data_dir):
    stem = data_dir / "guitarset/00_BN1-129-Eb_comp"
    times = np.arange(0, 22.3, 0.01)
    found = chords.recognize(f"{stem}_mic.wav")
    heard = [next(label for _, end, label in found if time < end) for time in times]
    played = np.array(["Eb", "Ab", "Eb", "Bb", "Ab", "Eb"])
    ends = [end for _, end, _ in chords.read_lab(f"{stem}.instructed.lab")]
    assert np.mean(np.char.add(played[np.searchsorted(ends, times)], ":maj") == heard) > 0.75
