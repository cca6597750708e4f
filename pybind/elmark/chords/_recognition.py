"""From files and arrays to chords."""

from typing import Any

from elmark.chords._model import ChordModel, shipped_model
from elmark.chords._recordings import Recording, read_recording
from elmark.chords._text_files import FilePath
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
    path: FilePath, vocabulary: str = "majmin", model: ChordModel | None = None
) -> list[Segment]:
    """Return the chords of a file that `read_recording` reads, as `recognize_chroma` does."""
    return recognize_recording(read_recording(path), vocabulary, model)


def recognize_recording(
    recording: Recording, vocabulary: str, model: ChordModel | None
) -> list[Segment]:
    """Return chords that end where the recording does."""
    *earlier, last = recognize_chroma(recording.chroma, vocabulary, model)
    return [*earlier, last._replace(end=recording.duration)]
