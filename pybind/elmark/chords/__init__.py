"""Recognises the chords of a recording, with a network and a hidden Markov model."""

from elmark.chords._features import STRIDE, features
from elmark.chords._model import ChordModel
from elmark.chords._recognition import recognize, recognize_chroma
from elmark.chords._recordings import Recording, read_recording
from elmark.chords._text_files import format_lab, read_lab
from elmark.chords._timeline import FRAME_SECONDS, Segment
from elmark.chords._training import train

__all__ = [
    "FRAME_SECONDS",
    "STRIDE",
    "ChordModel",
    "Recording",
    "Segment",
    "features",
    "format_lab",
    "read_lab",
    "read_recording",
    "recognize",
    "recognize_chroma",
    "train",
]
