"""Chord labels in Harte syntax, and the classes that the recogniser tells apart."""

import functools
import re

import numpy as np
from numpy.typing import NDArray

ROOTS = ("A", "Bb", "B", "C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab")  # as the chroma columns
NO_CHORD = "N"
QUALITIES = ("maj", "min", "7", "maj7", "min7")
N_KINDS = len(QUALITIES) + 1
"""Each root has a class for each quality and, last, a share of "no chord"."""

# For each quality of a vocabulary, the QUALITIES that it stands for.
VOCABULARIES: dict[str, dict[str, tuple[str, ...]]] = {
    "majmin": {"maj": ("maj", "7", "maj7"), "min": ("min", "min7")},
    "sevenths": {quality: (quality,) for quality in QUALITIES},
}

_LETTERS = {"A": 0, "B": 2, "C": 3, "D": 5, "E": 7, "F": 8, "G": 10}
_MAJOR_SCALE = (0, 2, 4, 5, 7, 9, 11)
_SHORTHANDS = {
    **dict.fromkeys(("7", "9", "11", "13"), (4, 7, 10)),
    **dict.fromkeys(("maj7", "maj9", "maj11", "maj13"), (4, 7, 11)),
    **dict.fromkeys(("min7", "min9", "min11", "min13"), (3, 7, 10)),
    "maj": (4, 7),
    "min": (3, 7),
    "maj6": (4, 7, 9),
    "min6": (3, 7, 9),
    "minmaj7": (3, 7, 11),
    "aug": (4, 8),
    "aug7": (4, 8, 10),
    "dim": (3, 6),
    "dim7": (3, 6, 9),
    "hdim7": (3, 6, 10),
    "sus2": (2, 7),
    "sus4": (5, 7),
    "5": (7,),
    "1": (),
    "": (),
}
_DEGREE = r"[b#]*(?:1[0-3]|[1-9])"
_LABEL = re.compile(
    rf"(?P<root>[A-G][b#]*)"
    rf"(?::(?=[^/])(?P<shorthand>\w*)(?:\((?P<degrees>\*?{_DEGREE}(?:,\*?{_DEGREE})*)\))?)?"
    rf"(?:/{_DEGREE})?"
)


def labels_of(vocabulary: str) -> list[str]:
    """Return a vocabulary's labels: root by root, and "N" last."""
    if vocabulary not in VOCABULARIES:
        raise ValueError(f"vocabulary must be one of {list(VOCABULARIES)}, not {vocabulary!r}")
    return [*(f"{root}:{kind}" for root in ROOTS for kind in VOCABULARIES[vocabulary]), NO_CHORD]


@functools.cache
def membership(vocabulary: str) -> NDArray[np.float32]:
    """Return the (12 * N_KINDS, labels) table of which label each class counts as."""
    groups = VOCABULARIES[vocabulary].values()
    per_root = [[kind in group for group in groups] for kind in (*QUALITIES, NO_CHORD)]
    no_chord = classes_of(NO_CHORD).reshape(-1, 1)
    return np.hstack([np.kron(np.eye(12), per_root), no_chord]).astype(np.float32)


def classes_of(label: str) -> NDArray[np.bool_]:
    """Return the (12, N_KINDS) mask of the classes that agree with a label.

    A chord with no major or minor triad tells only its root, and "X" tells nothing.
    """
    mask = np.zeros((12, N_KINDS), dtype=bool)
    if label == NO_CHORD:
        mask[:, -1] = True
    elif label == "X":
        mask[:] = True
    else:
        root, notes = _parse(label)
        spellings = [set(_SHORTHANDS[quality]) for quality in QUALITIES]
        same_triad = [_triad(spelling) == _triad(notes) for spelling in spellings]
        same_chord = [spelling == notes - {8, 9} for spelling in spellings]
        mask[root, :-1] = next(filter(any, (same_chord, same_triad)), True)
    return mask


def template(root: int, quality: str) -> NDArray[np.float64]:
    """Return 1 for each pitch class of a chord, and 0 for the others."""
    return np.roll(np.isin(range(12), (0, *_SHORTHANDS[quality])), root).astype(np.float64)


def triad_templates() -> NDArray[np.float64]:
    """Return the (24, 12) templates of the chords of "majmin"."""
    return np.array([template(root, kind) for root in range(12) for kind in VOCABULARIES["majmin"]])


def root_of(note: str) -> int:
    """Return a note's index in ROOTS, however it is spelt."""
    return (_LETTERS[note[0]] + _alteration(note)) % 12


def _parse(label: str) -> tuple[int, set[int]]:
    """Return the root, and the other notes within an octave of it in semitones above it."""
    match = _LABEL.fullmatch(label)
    shorthand = "maj" if match is None or match["shorthand"] is None else match["shorthand"]
    if match is None or shorthand not in _SHORTHANDS:
        raise ValueError(f"{label!r} is not a chord in Harte syntax, such as C, F#:min7 or N")
    notes = set(_SHORTHANDS[shorthand])
    for degree in match["degrees"].split(",") if match["degrees"] else ():
        octave, step = divmod(int(degree.lstrip("*b#")) - 1, 7)
        note = 12 * octave + _MAJOR_SCALE[step] + _alteration(degree)
        notes = notes - {note} if degree.startswith("*") else notes | {note}
    return root_of(match["root"]), notes & set(range(1, 12))


def _alteration(name: str) -> int:
    return name.count("#") - name.count("b")


def _triad(notes: set[int]) -> set[int]:
    return {note for note in notes if note <= 7}
