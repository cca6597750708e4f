"""The recogniser: one network scores every root, and a Markov chain joins its scores."""

import functools
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from elmark import trellis
from elmark._core.blas import one_blas_thread
from elmark._io.model_file import load, save
from elmark._io.schema import Saved
from elmark.chords._features import STRIDE, Song, checked_chroma
from elmark.chords._text_files import FilePath
from elmark.chords._timeline import Segment, segments_of
from elmark.chords._tracks import Track, from_each_root
from elmark.chords._vocabulary import labels_of, membership
from elmark.network import NeuralNet

_BLOCK_STEPS = 64
_SHARE_OF_REPEATS = 0.4
_SILENT_FRAMES = 20  # shorter rests may belong to a chord
_BRIEF_FRAMES = 400  # the span of the network's context
_LEAST_PROBABILITY = 1e-9


class ChordModel(Saved):
    """A trained recogniser, from `train` or `elmark.load`.

    Attributes
    ----------
    network : NeuralNet
        From a step's features, as heard from one root, to the logits of that root's classes.
    transitions : dict
        For each vocabulary, the probabilities of the next frame's label.
    discount_no_chord : bool
        Whether N is less likely where a brief passage has one clear chord. `train` sets it.
    """

    def __init__(
        self,
        network: NeuralNet,
        transitions: dict[str, NDArray[Any]],
        discount_no_chord: bool = False,
    ) -> None:
        self.network = network
        self.transitions = transitions
        self.discount_no_chord = discount_no_chord

    @one_blas_thread()
    def decode(self, chroma: Any, vocabulary: str = "majmin") -> list[Segment]:
        """Return the most probable chords of (frames, 24) chroma."""
        labels, values = np.array(labels_of(vocabulary)), checked_chroma(chroma)
        if not len(values):
            return []
        probabilities = self._probabilities(Song(values))
        by_step = probabilities @ membership(vocabulary)
        scores = _by_frame(np.log(by_step + _LEAST_PROBABILITY), len(values))
        is_silent = _is_silent(values)
        scores[is_silent, :-1] = -np.inf
        if self.discount_no_chord:
            discount = np.log1p(_LEAST_PROBABILITY - _clarity(probabilities) ** 2)
            is_brief = _run_lengths(is_silent) < _BRIEF_FRAMES
            scores[is_brief, -1:] += _by_frame(discount, len(values))[is_brief]
        startprob = np.full(len(labels), 1 / len(labels))
        path = trellis.viterbi(startprob, self.transitions[vocabulary], scores)[1]
        return segments_of(labels[path])

    def _probabilities(self, song: Song) -> Track:
        """Return each step's class probabilities, in which its repeats have a say."""
        features = song.features()
        blocks = np.split(features, range(_BLOCK_STEPS, len(features), _BLOCK_STEPS))
        logits = np.vstack([self.network.forward(from_each_root(block)) for block in blocks])
        own = softmax(logits.reshape(len(features), -1), axis=1)
        repeated = (song.bars.mean(own) + song.phrases.mean(own)) / 2
        return np.asarray(own + _SHARE_OF_REPEATS * (repeated - own))

    def save(self, path: FilePath) -> None:
        """Write a file that `elmark.load` reads."""
        save(self, path)


@functools.cache
def shipped_model() -> ChordModel:
    """Return the model that was trained on the McGill Billboard songs."""
    with resources.as_file(resources.files(__package__) / "billboard.elmark") as path:
        model: ChordModel = load(path)
    return ChordModel(model.network, model.transitions, discount_no_chord=True)


def _clarity(probabilities: Track) -> Track:
    """Return the probability of each step's likeliest triad, given that it has a chord.

    Annotators end a song with N while its last chord still rings, so a network learns that
    whatever is next to silence is N. A brief passage is all next to silence, and ends no song.
    """
    triads = probabilities @ membership("majmin")[:, :-1].astype(np.float64)
    return np.asarray(triads.max(axis=1) / (triads.sum(axis=1) + _LEAST_PROBABILITY))[:, None]


def _by_frame(by_step: Track, n_frames: int) -> NDArray[np.float64]:
    """Interpolate, so that a chord can change at any frame."""
    frames, steps = np.arange(n_frames), STRIDE * np.arange(len(by_step))
    return np.column_stack([np.interp(frames, steps, column) for column in by_step.T])


def _is_silent(chroma: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Tell the frames of long rests, and of a recording that is nothing else."""
    is_rest = np.asarray(~chroma.any(axis=1))
    return np.asarray(is_rest & (_run_lengths(is_rest) >= min(_SILENT_FRAMES, len(chroma))))


def _run_lengths(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return, for each frame, the length of the run of equal flags that it is in."""
    runs = np.cumsum(np.diff(flags, prepend=False))
    return np.asarray(np.bincount(runs)[runs])
