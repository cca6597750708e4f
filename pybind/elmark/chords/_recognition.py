"""From files and arrays to chords."""

import os
from typing import Any

from elmark.chords._model import ChordModel, shipped_model
from elmark.chords._recordings import Recording, read_recording, recording_of_samples
from elmark.chords._timeline import Segment


def recognize_chroma(
    chroma: Any, vocabulary: str = "majmin", model: ChordModel | None = None
) -> list[Segment]:
    """Return the (start, end, label) of each chord, with times in seconds.

    Parameters
    ----------
    chroma : (frames, 24) array
        As in the McGill Billboard data: 12 bass and 12 treble columns, each from A, and a frame
        every 2048/44100 s. Its unit does not matter.
    vocabulary : {"majmin", "sevenths"}
    model : ChordModel, optional
        By default the shipped one.
    """
    return (model or shipped_model()).decode(chroma, vocabulary)


def recognize(
    path: Any,
    vocabulary: str = "majmin",
    model: ChordModel | None = None,
    *,
    sample_rate: float | None = None,
) -> list[Segment]:
    """Return the chords of a recording, as `recognize_chroma` does.

    Parameters
    ----------
    path : path or array
        A file that `read_recording` reads, or samples: floats of full scale 1, or integers.
        Several channels may lie along either axis.
    vocabulary, model
        As for `recognize_chroma`.
    sample_rate : float
        In hertz. Samples need it, and a file has its own.
    """
    is_file = isinstance(path, str | os.PathLike)
    if is_file != (sample_rate is None):
        raise TypeError("give either a path, or samples and their sample_rate=")
    if sample_rate is None:
        return recognize_recording(read_recording(path), vocabulary, model)
    return recognize_recording(recording_of_samples(path, sample_rate), vocabulary, model)


def recognize_recording(
    recording: Recording, vocabulary: str, model: ChordModel | None
) -> list[Segment]:
    """Return chords that end where the recording does."""
    *earlier, last = recognize_chroma(recording.chroma, vocabulary, model)
    return [*earlier, last._replace(end=recording.duration)]
