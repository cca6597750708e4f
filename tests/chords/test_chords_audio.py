import subprocess
import sys

import numpy as np
import pytest
import songs
from scipy.optimize import nnls

from elmark import chords
from elmark.chords._front_end import SAMPLE_RATE, chroma_of, fit_notes, note_spectra

pytest.importorskip("av")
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


def hum(hertz, harmonics, level, seconds=6):
    rng, t = np.random.default_rng(0), np.arange(seconds * 22050) / 22050
    partials = [np.sin(2 * np.pi * k * hertz * t + rng.uniform(0, 7)) / k for k in harmonics]
    return level * (sum(partials) + rng.normal(0, 0.05, len(t)))


@pytest.mark.parametrize("level", [1e-3, 0.1])
@pytest.mark.parametrize("harmonics", [(1, 2, 3), range(1, 12, 2), range(2, 60)])
@pytest.mark.parametrize("hertz", [50, 49.93, 60.04])
def test_mains_hum_is_no_chord(hertz, harmonics, level):
    assert chords.recognize(hum(hertz, harmonics, level), sample_rate=22050) == [(0, 6, "N")]


def test_hum_is_no_chord_before_and_after_a_song():
    samples = np.pad(SOUND, 3 * 22050) + hum(50, range(1, 8), 3e-3, seconds=14)
    first, *song, last = chords.recognize(samples, sample_rate=22050)
    assert (first.label, last.label) == ("N", "N")
    assert (first.end, last.start) == pytest.approx((3, 11), abs=0.4)
    assert [label for *_, label in song] == list(songs.PROGRESSION)


@pytest.mark.parametrize(("root", "cents"), [(43, 0), (43, 35), (46, 0), (46, 50), (47, -49)])
def test_chords_on_the_pitch_of_the_mains_are_not_hum(root, cents):
    notes = root + np.array([0, 12, 16, 19]) + cents / 100
    assert chroma_of(struck(notes, SAMPLE_RATE))[:40].any(axis=1).all()


def struck(notes, rate=22050):
    """Three seconds of piano strings: sharp partials, of which the high ones die first."""
    t, k = np.arange(3 * rate) / rate, np.arange(1, 9)[:, None]
    hertz = 440 * 2 ** ((np.array(notes) - 69) / 12)
    partials = np.sin(2 * np.pi * hertz[:, None, None] * k * np.sqrt(1 + 2e-4 * k**2) * t)
    sound = (partials * np.exp(-t * k) / k).sum(axis=(0, 1)) / 10
    return (sound + np.random.default_rng(0).normal(0, 1e-3, len(t)) * np.exp(-t)).astype("f")


@pytest.mark.parametrize("silence", [0, 2, 10])
@pytest.mark.parametrize("label", songs.PROGRESSION)
def test_a_lone_chord_is_that_chord(label, silence):
    samples = np.pad(struck(songs.PROGRESSION[label]), silence * 22050)
    [chord] = [s for s in chords.recognize(samples, sample_rate=22050) if s.label != "N"]
    assert chord.label == label
    assert chord.end - chord.start > 2.5


@pytest.mark.parametrize(
    "samples",
    [
        SOUND,
        SOUND.tolist(),
        np.c_[SOUND, -SOUND],
        np.array([SOUND, SOUND], np.float64),
        (SOUND * 30000).astype(np.int16),
        (SOUND * 100 + 128).astype(np.uint8),
    ],
    ids=["mono", "list", "channels last", "channels first", "int16", "uint8"],
)
def test_samples_and_their_rate(samples):
    found = chords.recognize(samples, sample_rate=22050.0)
    songs.assert_is_the_progression(found)
    assert found[-1].end == 8


def test_samples_give_what_their_file_gives(tmp_path):
    expected = recognized(tmp_path, SOUND, subtype="FLOAT")
    assert chords.recognize(SOUND, sample_rate=22050) == expected


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (SOUND, None, "sample_rate="),
        ("song.wav", 22050, "either a path"),
        (SOUND, 44.1, "44.1 Hz"),
        (SOUND, np.nan, "nan Hz"),
        ([], 22050, "no samples"),
        (np.zeros((99, 99)), 22050, r"shape \(99, 99\)"),
        (np.ma.masked_less(SOUND, 0), 22050, "missing"),
        (SOUND * 1j, 22050, "real numbers"),
    ],
)
def test_bad_samples_are_named(samples, rate, message):
    with pytest.raises((TypeError, ValueError), match=message):
        chords.recognize(samples, sample_rate=rate)


def test_files_without_usable_samples_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no sound"):
        recognized(tmp_path, np.zeros(0))
    with pytest.raises(ValueError, match="NaN"):
        recognized(tmp_path, np.where(SOUND.max() == SOUND, np.nan, SOUND), subtype="FLOAT")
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
    monkeypatch.setitem(sys.modules, "av", None)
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
