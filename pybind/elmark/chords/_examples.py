"""Labelled songs, and the variations of them that the network is trained on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from elmark.chords._symbols import harte_label
from elmark.chords._timeline import frame_labels
from elmark.chords._vocabulary import (
    N_KINDS,
    QUALITIES,
    classes_of,
    membership,
    template,
    triad_templates,
)

_EXCERPT_SHARE, _EXCERPT_FRAMES = 0.15, (150, 900)
_SOLO_SHARE = 0.4  # of the excerpts
_TEMPO, _CONTRAST, _BASS_LEVEL = 0.15, 0.2, 0.3  # standard deviations of their logarithms


class Example(NamedTuple):
    """A song's chroma, and for each frame the (12, N_KINDS) classes that agree with its label."""

    chroma: NDArray[np.float32]
    classes: NDArray[np.bool_]

    @classmethod
    def of(cls, chroma: NDArray[np.float64], segments: Sequence[tuple[float, float, str]]) -> Self:
        """Join chroma and labels, a semitone apart if that is how they fit.

        A recording that lies between two tunings may be rounded one way by the front end and the
        other way by its annotator.
        """
        labels, indices = np.unique(frame_labels(segments, len(chroma)), return_inverse=True)
        classes = np.array([classes_of(harte_label(label)) for label in labels.tolist()])[indices]
        example = cls(chroma.astype(np.float32), classes)
        states = example.states("majmin")
        is_triad = (states >= 0) & (states < 24)
        agreement = triad_templates()[states[is_triad]].T @ chroma[is_triad, 12:]
        shift = max((0, 1, -1), key=lambda shift: np.trace(np.roll(agreement, shift, axis=0)))
        return example._replace(classes=np.roll(classes, shift, axis=1))

    def states(self, vocabulary: str) -> NDArray[np.intp]:
        """Return each frame's index in the vocabulary, or -1 if it could be several."""
        matches = self.classes.reshape(-1, 12 * N_KINDS) @ membership(vocabulary) > 0
        return np.where(matches.sum(axis=1) == 1, matches.argmax(axis=1), -1)

    def varied(self, rng: np.random.Generator) -> list["Example"]:
        """Return the song at another tempo and timbre, and excerpts, which have fewer repeats."""
        n_frames, length = len(self.chroma), rng.integers(*_EXCERPT_FRAMES)
        starts = rng.integers(n_frames, size=rng.poisson(_EXCERPT_SHARE * n_frames / length))
        spans = [(0, n_frames), *((start, min(start + length, n_frames)) for start in starts)]
        whole, *excerpts = (self._replayed(start, end, rng) for start, end in spans)
        return [whole, *(e._solo(rng) if rng.random() < _SOLO_SHARE else e for e in excerpts)]

    def _replayed(self, start: int, end: int, rng: np.random.Generator) -> "Example":
        tempo, contrast, bass_level = rng.lognormal(0, [_TEMPO, _CONTRAST, _BASS_LEVEL]).tolist()
        frames = np.arange(start + rng.random(), end, tempo).astype(np.intp).clip(0, end - 1)
        chroma = self.chroma[frames] ** contrast
        chroma[:, :12] *= bass_level
        return Example(chroma, self.classes[frames])

    def _solo(self, rng: np.random.Generator) -> "Example":
        """Return the chords as one instrument might play them, in random voicings, some out of key.

        In a band's recording, a minor triad without its bass note usually belongs to another chord.
        """
        changes = (self.classes != np.roll(self.classes, 1, axis=0)).any(axis=(1, 2))
        chroma, classes = self.chroma * rng.uniform(0, 0.2), self.classes.copy()
        has_bass, overtone, wander = rng.random() < 0.5, rng.uniform(0, 0.4), rng.random() < 0.5
        for frames in np.split(np.arange(len(chroma)), np.flatnonzero(changes[1:]) + 1):
            roots, kinds = np.nonzero(classes[frames[0]])
            if kinds.max() >= len(QUALITIES):
                continue
            shift, kind = rng.integers(12) * (wander and rng.random() < 0.3), rng.choice(kinds)
            root = (roots[0] + shift) % 12
            classes[frames] = False
            classes[frames, root, kind] = True
            notes = template(root, QUALITIES[kind]) * rng.lognormal(0.7, 0.4, 12)
            bass = 2 * np.eye(12)[root] if has_bass else notes * rng.random(12) ** 4 / 2
            sound = np.append(bass, notes + overtone * np.roll(notes, 7) * rng.random(12))
            chroma[frames] += sound * rng.lognormal(0, 0.15, (len(frames), 24))
        # Frames hear a little ahead, and a window blurs each change.
        return Example(uniform_filter1d(chroma, 5, axis=0, origin=-2).clip(0), classes)
