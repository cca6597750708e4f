"""Draws chords above the chroma that they came from."""

import math
from collections.abc import Sequence
from pathlib import Path

from elmark.chords._recordings import Recording
from elmark.chords._timeline import FRAME_SECONDS, Segment
from elmark.chords._vocabulary import NO_CHORD, ROOTS

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ImportError("--plot needs matplotlib: pip install 'elmark[plot]'") from error

_FORMATS = ("png", "pdf", "svg", "jpg")
_ROW_SECONDS, _MOST_ROWS = 40, 20


def format_of(path: Path) -> str:
    """Return the kind of picture that a file's name asks for."""
    if (name := path.suffix[1:].lower()) not in _FORMATS:
        raise ValueError(f"{path}: a picture's name must end in one of {', '.join(_FORMATS)}")
    return name


def draw(recording: Recording, segments: Sequence[Segment]) -> Figure:
    """Return a figure that is read in rows, like a score."""
    n_rows = min(math.ceil(recording.duration / _ROW_SECONDS), _MOST_ROWS)
    n_frames = math.ceil(len(recording.chroma) / n_rows)
    figure = Figure(figsize=(14, 0.4 + 2 * n_rows), layout="constrained")
    for row, ax in enumerate(figure.subplots(n_rows, squeeze=False)[:, 0]):
        treble = recording.chroma[row * n_frames : (row + 1) * n_frames, 12:]
        start, end = row * n_frames * FRAME_SECONDS, (row + 1) * n_frames * FRAME_SECONDS
        extent = (start, start + len(treble) * FRAME_SECONDS, -0.5, 11.5)
        ax.imshow(treble.T, cmap="Greys", origin="lower", aspect="auto", extent=extent, vmin=0)
        for segment in segments:
            if segment.start < end and segment.end > start:
                _draw_chord(ax, max(segment.start, start), min(segment.end, end), segment.label)
        ax.set(xlim=(start, end), ylim=(-0.5, 15.5))
        ax.set_yticks(range(12), ROOTS, fontsize=7)
    figure.supxlabel("seconds", fontsize=10)
    return figure


def _draw_chord(ax: Axes, start: float, end: float, label: str) -> None:
    root = label.partition(":")[0]
    colour = "0.8" if label == NO_CHORD else colormaps["hsv"](ROOTS.index(root) / 12)
    ax.fill_between([start, end], 11.5, 15.5, facecolor=colour, edgecolor="white", alpha=0.45)
    name = label.replace(":maj7", "maj7").replace(":maj", "").replace(":min", "m").replace(":", "")
    rotation = 90 if end - start < 0.25 * len(name) else 0
    ax.text((start + end) / 2, 13.5, name, ha="center", va="center", size=8, rotation=rotation)
