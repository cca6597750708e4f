"""Trains a recogniser. All that it learns is shared by the 12 transpositions."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from tqdm.auto import tqdm

from elmark._core.blas import one_blas_thread
from elmark.chords._examples import Example
from elmark.chords._features import N_CHANNELS, STRIDE, checked_chroma, features
from elmark.chords._model import ChordModel
from elmark.chords._recordings import read_recording
from elmark.chords._text_files import read_lab
from elmark.chords._timeline import FRAME_SECONDS
from elmark.chords._tracks import Track, from_each_root
from elmark.chords._vocabulary import N_KINDS, VOCABULARIES, labels_of
from elmark.network import Adam, NeuralNet

_BATCH_STEPS, _FEWEST_BATCHES = 256, 50
_SONGS_AT_ONCE = 160
_LEARNING_RATE, _WEIGHT_DECAY, _NOISE = 0.003, 0.2, 0.3
_PSEUDOCOUNT = 0.1
_OVERHANG_SECONDS = 5


@one_blas_thread()
def train(
    songs: Iterable[Any],
    labels: Iterable[Any],
    *,
    hidden_layer_sizes: Sequence[int] = (96, 64, 64),
    n_epochs: int = 4,
    random_state: int | None = 0,
    verbose: bool = False,
) -> ChordModel:
    """Return a recogniser trained on your own songs.

    Parameters
    ----------
    songs : iterable
        Each is a (frames, 24) array, or the path of a chroma table or a sound file.
    labels : iterable
        For each song, the path of a .lab file or a list of (start, end, label).
    hidden_layer_sizes, random_state
        As for `NeuralNet`.
    n_epochs : int
        Passes over the songs, which are varied anew for each.
    verbose : bool
        Shows a progress bar.
    """
    if n_epochs < 1:
        raise ValueError(f"n_epochs must be at least 1, not {n_epochs}")
    examples = _examples(songs, labels)
    network = NeuralNet(
        hidden_layer_sizes, "relu", "identity", precision="single", random_state=random_state
    ).initialize(12 * N_CHANNELS, N_KINDS)
    network.coefs_[-1] *= 0.1
    rng = np.random.default_rng(random_state)
    n_groups = math.ceil(len(examples) / _SONGS_AT_ONCE)
    n_steps = sum(len(example.chroma) for example in examples) // STRIDE
    n_batches = max(n_steps // (n_groups * _BATCH_STEPS), _FEWEST_BATCHES)
    total = n_epochs * n_groups * n_batches
    optimiser = Adam(network.parameters_, total, _LEARNING_RATE, _WEIGHT_DECAY)
    batches = (
        batch
        for _ in range(n_epochs)
        for group in np.array_split(rng.permutation(len(examples)), n_groups)
        for batch in _batches([examples[index] for index in group], n_batches, rng)
    )
    for inputs, classes in tqdm(batches, total=total, unit="batch", disable=not verbose):
        trace = network.trace(from_each_root(inputs))
        gradient = label_gradient(trace.outputs.reshape(classes.shape), classes) / len(inputs)
        optimiser.step(trace.backward(gradient.reshape(-1, N_KINDS)))
    transitions = {name: _transitions(examples, name) for name in VOCABULARIES}
    return ChordModel(network, transitions, discount_no_chord=True)


def _examples(songs: Iterable[Any], labels: Iterable[Any]) -> list[Example]:
    if isinstance(songs, str | os.PathLike) or isinstance(labels, str | os.PathLike):
        raise TypeError("songs and labels must be lists, with one item for each song")
    songs, labels, examples = list(songs), list(labels), []
    if len(songs) != len(labels):
        raise ValueError(f"there are {len(songs)} songs, but labels for {len(labels)}")
    for index, (song, segments) in enumerate(zip(songs, labels, strict=True)):
        chroma = read_recording(song).chroma if isinstance(song, str | os.PathLike) else song
        segments = read_lab(segments) if isinstance(segments, str | os.PathLike) else segments
        try:
            examples.append(_example(checked_chroma(chroma), list(segments)))
        except ValueError as error:
            raise ValueError(f"songs[{index}]: {error}") from None
    if not any((example.states("majmin") >= 0).any() for example in examples):
        raise ValueError("no frame is labelled with a major or minor chord or with N")
    return examples


def _example(chroma: NDArray[np.float64], segments: list[tuple[float, float, str]]) -> Example:
    duration = len(chroma) * FRAME_SECONDS
    last = max((start for start, _, label in segments if label not in ("N", "X")), default=0)
    if not len(chroma) or last > duration + _OVERHANG_SECONDS:
        raise ValueError(f"it lasts {duration:.1f} s, but has a chord at {last:.1f} s")
    return Example.of(chroma, segments)


def _batches(
    examples: list[Example], count: int, rng: np.random.Generator
) -> Iterator[tuple[Track, NDArray[np.bool_]]]:
    """Yield shuffled steps of varied songs. Noise keeps the network from recognising the song."""
    variations = [variation for example in examples for variation in example.varied(rng)]
    inputs = np.concatenate([features(variation.chroma) for variation in variations])
    classes = np.concatenate([variation.classes[::STRIDE] for variation in variations])
    noise = _NOISE * rng.standard_normal((32 * _BATCH_STEPS, 12, N_CHANNELS), np.float32)
    for rows in np.resize(rng.permutation(len(inputs)), (count, _BATCH_STEPS)):
        yield inputs[rows] + noise[rng.integers(len(noise), size=len(rows))], classes[rows]


def label_gradient(logits: Track, classes: NDArray[np.bool_]) -> Track:
    """Return the gradient of -log P(one of `classes`), under a softmax over all roots and kinds."""
    free = softmax(logits, axis=(1, 2))
    gradient = free - softmax(np.where(classes, logits, -np.inf), axis=(1, 2))
    return np.where(np.abs(gradient) < 1e-12, 0, gradient)  # denormal numbers are slow


def _transitions(examples: list[Example], vocabulary: str) -> NDArray[np.float64]:
    n = len(labels_of(vocabulary))
    counts = np.full((n + 1, n + 1), _PSEUDOCOUNT)  # index -1 collects the unlabelled frames
    for example in examples:
        states = example.states(vocabulary)
        np.add.at(counts, (states[:-1], states[1:]), 1)
    orders = [
        np.append(np.roll(np.arange(n - 1), shift), n - 1) for shift in range(0, n - 1, n // 12)
    ]
    shared = np.sum([counts[np.ix_(order, order)] for order in orders], axis=0)
    return np.asarray(shared / shared.sum(axis=1, keepdims=True))
