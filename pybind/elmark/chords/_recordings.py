"""The chroma of a file, be it sound or a table."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmark._core.blas import one_blas_thread
from elmark.chords._front_end import chroma_of
from elmark.chords._text_files import FilePath, read_chroma
from elmark.chords._timeline import FRAME_SECONDS

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")


class Recording(NamedTuple):
    """A file's (frames, 24) chroma, and its duration in seconds."""

    chroma: NDArray[np.float32]
    duration: float


@one_blas_thread()
def read_recording(path: FilePath) -> Recording:
    """Analyse a sound file, or read a table like Billboard's bothchroma.csv.

    `path` is a local file, or "-" for sound on standard input.
    """
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        chroma = read_chroma(path)
        return Recording(chroma, len(chroma) * FRAME_SECONDS)
    from elmark.chords._audio import read_audio  # tables do not need the audio extra

    samples, duration = read_audio(path)
    return Recording(chroma_of(samples), duration)


@one_blas_thread()
def recording_of_samples(samples: Any, sample_rate: float) -> Recording:
    """Analyse sound that is already in memory."""
    from elmark.chords._audio import sound_of_samples

    mono, duration = sound_of_samples(samples, sample_rate)
    return Recording(chroma_of(mono), duration)
