"""Chords from sound: rendered progressions, one real recording, and the time for a whole song.

    python -m benchmarks.chords_audio SOUND_FONT.sf2 [--seed N] [--guitarset] [--lone | --times]

It needs the program fluidsynth and a General MIDI sound font.
"""

import argparse
import os
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.chords_data import Segments, recall
from benchmarks.harness import Table, best_time, machine
from elmark import chords

_NOTE_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_DEGREES = [(0, "maj"), (2, "min"), (4, "min"), (5, "maj"), (7, "maj"), (9, "min"), (10, "maj")]
# General MIDI programs of the chords and of the bass, and whether there are drums.
_ENSEMBLES = {
    "piano": (0, 0, False),
    "piano, no bass": (0, None, False),
    "electric piano": (4, 4, False),
    "organ": (19, 19, False),
    "nylon guitar": (24, 24, False),
    "steel guitar, no bass": (25, None, False),
    "strings": (48, 43, False),
    "brass": (61, 58, False),
    "guitar, bass and drums": (27, 33, True),
}
_N_CHORDS, _N_PIECES, _MOST_CENTS = 16, 4, 30
_N_LONE, _LONE_SECONDS = 24, 8
_TICKS_PER_SECOND = 1000


def compose(
    ensemble: tuple[int, int | None, bool], rng: np.random.Generator
) -> tuple[list[tuple[float, bytes]], Segments]:
    """Return the MIDI events and the labels of random chords in a random key, tempo and tuning."""
    program, bass, has_drums = ensemble
    bend = 8192 + round(rng.uniform(-_MOST_CENTS, _MOST_CENTS) / 200 * 8192)
    events = [(0.0, bytes([0xC0, program])), (0.0, bytes([0xC1, bass or 0]))]
    events += [(0.0, bytes([0xE0 + channel, bend % 128, bend // 128])) for channel in (0, 1)]

    def play(channel: int, note: int, start: float, seconds: float) -> None:
        events.append((start, bytes([0x90 + channel, note, rng.integers(70, 100)])))
        events.append((start + seconds - 0.02, bytes([0x80 + channel, note, 0])))

    key, beat, segments = rng.integers(12), rng.uniform(0.4, 0.65), []
    for bar in range(_N_CHORDS):
        degree, quality = _DEGREES[rng.integers(len(_DEGREES))]
        root, start, lowest = (key + degree) % 12, 4 * beat * bar, rng.integers(52, 61)
        segments.append((start, 4 * beat * (bar + 1), f"{_NOTE_NAMES[root]}:{quality}"))
        for onset in (start, start + 2 * beat):
            for interval in (0, 4 if quality == "maj" else 3, 7):
                play(0, lowest + (root + interval - lowest) % 12, onset, 2 * beat)
            if bass is not None:
                play(1, 40 + (root - 40) % 12, onset, 2 * beat)
            for offset, drum in [(0, 36), (0, 42), (1, 38), (1, 42)] if has_drums else []:
                play(9, drum, onset + offset * beat, beat)
    return events, segments


def render(events: list[tuple[float, bytes]], sound_font: str, path: Path) -> None:
    """Write the events as a WAV file."""
    track, now = b"", 0
    for seconds, message in sorted(events, key=lambda event: event[0]):
        ticks = round(seconds * _TICKS_PER_SECOND) - now
        track += bytes([0x80 | ticks >> 7, ticks & 0x7F]) + message
        now += ticks
    track += b"\x00\xff\x2f\x00"
    header = struct.pack(
        ">4sIHHH4sI", b"MThd", 6, 0, 1, _TICKS_PER_SECOND // 2, b"MTrk", len(track)
    )
    midi = path.with_suffix(".mid")
    midi.write_bytes(header + track)
    options = ["-niq", "-o", "synth.dynamic-sample-loading=1", "-r", "44100", "-F", path]
    subprocess.run(["fluidsynth", *options, sound_font, midi], check=True, capture_output=True)


def score_rendered(sound_font: str, seed: int, folder: Path) -> None:
    """Print the recall for each ensemble."""
    rng, table = np.random.default_rng(seed), Table("Rendered", "recall, %")
    references, estimates = [], []
    for name, ensemble in _ENSEMBLES.items():
        for _ in range(_N_PIECES):
            events, segments = compose(ensemble, rng)
            render(events, sound_font, folder / "piece.wav")
            references.append(segments)
            estimates.append(chords.recognize(folder / "piece.wav"))
        table.row(name, recall(references[-_N_PIECES:], estimates[-_N_PIECES:]))
    table.row("all", recall(references, estimates))


def score_lone_chords(sound_font: str, seed: int, folder: Path) -> None:
    """Print the recall on single chords of 2 to 5 s, with up to 2 s of silence on each side."""
    rng, table = np.random.default_rng(seed), Table("Lone chords", "recall, %")
    for name in ("piano", "piano, no bass", "electric piano", "nylon guitar"):
        program, bass, _ = _ENSEMBLES[name]
        events, truths = [(0.0, bytes([0xC0, program]))], []
        for index in range(_N_LONE):
            root, is_minor, lowest = rng.integers([0, 0, 48], [12, 2, 62])
            start, seconds = _LONE_SECONDS * index, rng.uniform(2, 5)
            notes = [lowest + (root + step - lowest) % 12 for step in (0, 4 - is_minor, 7)]
            for note in notes + [36 + root] * (bass is not None):
                events.append((start, bytes([0x90, note, rng.integers(70, 100)])))
                events.append((start + seconds, bytes([0x80, note, 0])))
            truths.append((start, seconds, f"{_NOTE_NAMES[root]}:{'min' if is_minor else 'maj'}"))
        render(events, sound_font, folder / "chords.wav")
        sound, rate = soundfile.read(folder / "chords.wav", dtype="float32")
        references, estimates = [], []
        for start, seconds, label in truths:
            before, after = rng.uniform(0, 2, 2)
            clip = sound[round(start * rate) : round((start + seconds + after) * rate)]
            clip = np.pad(clip, [(round(before * rate), 0), (0, 0)])
            soundfile.write(folder / "chord.wav", clip, rate)
            references.append([(before, before + seconds, label)])
            estimates.append(chords.recognize(folder / "chord.wav"))
        table.row(name, recall(references, estimates))


def score_guitarset() -> None:
    """Print the recall on each recording in ELMARK_DATA/guitarset."""
    table = Table("GuitarSet", "recall, %")
    for path in sorted(Path(os.environ["ELMARK_DATA"], "guitarset").glob("*_mic.wav")):
        labels = chords.read_lab(str(path).replace("_mic.wav", ".instructed.lab"))
        table.row(path.stem, recall([labels], [chords.recognize(path)]))


def time_a_song(sound_font: str, folder: Path) -> None:
    """Print the times for four minutes of stereo at 44.1 kHz."""
    events, _ = compose(_ENSEMBLES["guitar, bass and drums"], np.random.default_rng(0))
    render(events, sound_font, folder / "piece.wav")
    sound = np.resize(soundfile.read(folder / "piece.wav")[0], (240 * 44100, 2))
    print(machine(["av"]))
    table = Table("Four minutes", "seconds")
    for path in (folder / "song.wav", folder / "song.flac", folder / "song.mp3"):
        soundfile.write(path, sound, 44100)
        table.row(path.name, best_time(lambda path=path: chords.recognize(path)))
    chroma = chords.read_recording(path).chroma
    table.row("chroma", best_time(lambda: chords.recognize_chroma(chroma)))


def main() -> None:
    """Run the part that the arguments name."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sound_font")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--guitarset", action="store_true", help="also score the real recording")
    parser.add_argument("--lone", action="store_true", help="score single chords")
    parser.add_argument("--times", action="store_true", help="measure times, not recall")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.times:
            time_a_song(arguments.sound_font, Path(folder))
        elif arguments.lone:
            score_lone_chords(arguments.sound_font, arguments.seed, Path(folder))
        else:
            score_rendered(arguments.sound_font, arguments.seed, Path(folder))
    if arguments.guitarset:
        score_guitarset()


if __name__ == "__main__":
    main()
