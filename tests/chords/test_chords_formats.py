"""Sound files are read whole, or refused."""

import functools
import io
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import songs

from elmark import chords

av = pytest.importorskip("av")
soundfile = pytest.importorskip("soundfile")

BY_FFMPEG = {
    "m4a": ("ipod", "aac"),
    "webm": ("webm", "libopus"),
    "opus": ("ogg", "libopus"),
    "tagged mp3": ("mp3", "libmp3lame"),
    "piped mp3": ("mp3", "libmp3lame"),
    "piped flac": ("flac", "flac"),
    "piped webm": ("webm", "libopus"),
}
UNCOMPRESSED = ["wav", "aiff", "w64", "rf64", "caf"]
COMPRESSED = ["flac", "ogg", "mp3", *BY_FFMPEG]
ID3V1 = b"TAG" + b"x" * 125


@functools.cache
def encoded(kind):
    file = io.BytesIO()
    if kind not in BY_FFMPEG:
        soundfile.write(file, songs.sound(), 22050, format=kind)
        return file.getvalue()
    container, codec = BY_FFMPEG[kind]
    frame = av.AudioFrame.from_ndarray(songs.sound(48000)[None], "flt", "mono")
    frame.sample_rate, frame.pts = 48000, 0
    target = SimpleNamespace(write=file.write) if "piped" in kind else file
    with av.open(target, "w", format=container) as output:
        stream = output.add_stream(codec, rate=48000, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.fixture
def recognized(tmp_path, monkeypatch):
    def recognize(content, name="song"):
        Path(name).write_bytes(content)
        return chords.recognize(name)

    monkeypatch.chdir(tmp_path)
    return recognize


@pytest.mark.parametrize("kind", UNCOMPRESSED + COMPRESSED)
def test_each_format_is_read(recognized, kind):
    found = recognized(encoded(kind))
    songs.assert_is_the_progression(found)
    assert found[-1].end == pytest.approx(8, abs=0.05)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((kind, kind) for kind in UNCOMPRESSED + COMPRESSED),
        ("ogg", "opus"),
        ("mp3", "tagged mp3"),
        ("tagged mp3", "piped mp3"),
    ],
)
def test_joined_files_are_read_whole(recognized, first, second):
    found = recognized(encoded(first) + encoded(second))
    assert [s.label for s in found if s.end - s.start > 0.35] == 2 * list(songs.PROGRESSION)
    assert found[-1].end == pytest.approx(16, abs=0.1)


@pytest.mark.parametrize(("first", "second"), [("wav", "flac"), ("ogg", "mp3"), ("mp3", "ogg")])
def test_joined_files_of_two_formats_are_refused(recognized, first, second):
    with pytest.raises(ValueError, match="different formats"):
        recognized(encoded(first) + encoded(second))


@pytest.mark.parametrize("kind", ["mp3", "tagged mp3", "piped mp3"])
def test_padding_and_tags_around_an_mp3_are_no_damage(recognized, kind):
    picture = b"ID3\3\0\0\0\0\x40\0" + np.random.default_rng(0).bytes(8192)
    for before, after in [(bytes(417), b""), (b"", bytes(3000)), (picture, ID3V1), (b"", picture)]:
        found = recognized(before + encoded(kind) + after)
        songs.assert_is_the_progression(found)
        assert found[-1].end == pytest.approx(8, abs=0.05)


def test_a_tag_need_not_be_utf8(recognized):
    with soundfile.SoundFile(file := io.BytesIO(), "w", 22050, 1, format="wav") as output:
        output.title = "Cafe"
        output.write(songs.sound())
    content = file.getvalue().replace(b"Cafe", "Café".encode("latin-1"), 1)
    songs.assert_is_the_progression(recognized(content))


@pytest.mark.parametrize("kind", [*UNCOMPRESSED, *COMPRESSED[:-3], "piped flac"])
def test_a_file_cut_short_is_refused(recognized, kind):
    whole = encoded(kind)
    for before in (b"", whole):
        with pytest.raises(ValueError, match=r"song: .*damaged"):
            recognized(before + whole[: len(whole) * 3 // 4])


@pytest.mark.parametrize("kind", COMPRESSED)
def test_a_file_with_a_hole_is_refused(recognized, kind):
    content = bytearray(encoded(kind))
    start, size = len(content) // 2, len(content) // 10
    content[start : start + size] = np.random.default_rng(0).bytes(size)
    with pytest.raises(ValueError, match=r"song: .*damaged"):
        recognized(content)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"text" * 99, "not WAV"), (bytes(999), "not WAV")]
)
def test_other_files_are_refused(recognized, content, cause):
    with pytest.raises(ValueError, match=f"song.mp3: .*{cause}"):
        recognized(content, "song.mp3")


def test_a_pipe_may_hold_a_format_that_ends_with_its_index(recognized):
    expected = recognized(encoded("m4a"))
    with subprocess.Popen(["cat", "song"], stdout=subprocess.PIPE) as cat:
        assert chords.recognize(f"/dev/fd/{cat.stdout.fileno()}") == expected


def test_a_name_is_only_a_local_file(recognized):
    expected = recognized(encoded("wav"), "a.wav")
    for url in ("file:a.wav", "concat:a.wav|a.wav"):
        with pytest.raises(FileNotFoundError):
            chords.recognize(url)
    assert recognized(encoded("wav"), "concat:b.wav") == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ffconcat", "ffconcat version 1.0\nfile a.mp3\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\na.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(recognized, name, text):
    recognized(encoded("mp3"), "a.mp3")
    with pytest.raises(ValueError, match="not WAV"):
        recognized(text.encode(), name)
