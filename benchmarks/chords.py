"""Five chord recognisers on the McGill Billboard songs.

    python -m benchmarks.chords [--validate] [--only NAME ...] [--save PATH]

--validate scores a fifth of the training songs, and no test song.
"""

import argparse
import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

import elmark
from benchmarks.chords_data import Segments, Song, load, recall
from benchmarks.harness import Table, machine
from elmark import chords, hmm, trellis
from elmark.chords._examples import Example
from elmark.chords._timeline import segments_of
from elmark.chords._tracks import from_each_root
from elmark.chords._vocabulary import labels_of, triad_templates

Recogniser = Callable[[Any], Segments]
Trained = Iterator[tuple[str, Recogniser]]

_LABELS = np.array(labels_of("majmin"))
_CHUNK_STEPS = 64
# Groups of the windows of `chords.features`, to be averaged: the present, the half second before
# and after, the wider surroundings, and the present of the repeats.
_GROUPS = [[6, 7], [4, 5], [8, 9], [0, 1, 12, 13], [16, 21]]
_PRESENT, _SURROUNDINGS = slice(2), slice(None)  # of their channels


class Described(NamedTuple):
    """A song, with the (steps, 12, channels) features that three of the systems share."""

    song: Song
    steps: np.ndarray


def describe(song: Song) -> Described:
    """Add the bass and treble means of each group of windows."""
    windows = chords.features(song.chroma)
    windows = windows.reshape(len(windows), 12, -1, 2)
    return Described(song, np.dstack([windows[:, :, group].mean(axis=2) for group in _GROUPS]))


def training_set(songs: list[Described], channels: slice) -> tuple[Any, Any, list[int]]:
    """Return frames, states and lengths: the songs in chunks, each transposed at random."""
    rng, X, y = np.random.default_rng(0), [], []
    for song, steps in songs:
        states = Example.of(*song).states("majmin")[:: chords.STRIDE]
        for start in range(0, len(steps), _CHUNK_STEPS):
            chunk, shift = slice(start, start + _CHUNK_STEPS), rng.integers(12)
            frames = np.roll(steps[chunk, :, channels], shift, axis=1)
            X.append(frames.reshape(len(frames), -1))
            is_chord = (states[chunk] >= 0) & (states[chunk] < 24)
            y.append(np.where(is_chord, (states[chunk] + 2 * shift) % 24, states[chunk]))
    return np.vstack(X), np.concatenate(y), list(map(len, y))


def recognise(predict: Callable[..., Any], channels: slice, song: Described) -> Segments:
    """Return the chords that a function from frames to states finds."""
    states = predict(song.steps[..., channels].reshape(len(song.steps), -1))
    return segments_of(_LABELS[states].repeat(chords.STRIDE)[chords.STRIDE // 2 :])


def templates(_: list[Song]) -> Trained:
    """Match the treble with triads, and smooth with a chain that prefers to stay."""
    patterns = np.vstack([triad_templates(), np.full(12, 0.4)]) / 3**0.5
    transmat = 0.99 * np.eye(25) + 0.01 / 25

    def match(song: Song) -> Segments:
        treble = song.chroma[:, 12:] + 0.01
        cosines = treble @ patterns.T / np.linalg.norm(treble, axis=1, keepdims=True)
        return segments_of(_LABELS[trellis.viterbi(np.full(25, 0.04), transmat, 5 * cosines)[1]])

    yield "Templates", match


def gmm(songs: list[Described]) -> Trained:
    """Fit Gaussians to each chord's chroma."""
    X, y, lengths = training_set(songs, _PRESENT)
    model = hmm.GMMHMM(25, 2, 0.01, 2, 2, covariance_type="full", n_iter=10, random_state=0)
    yield "GMM-HMM", partial(recognise, model.fit(X, lengths, states=y).predict, _PRESENT)


def tandem(songs: list[Described]) -> Trained:
    """Fit a network and a GMM-HMM apart, and then together."""
    X, y, lengths = training_set(songs, _SURROUNDINGS)
    network = elmark.NeuralNet(128, max_iter=3, batch_size=512, precision="single")
    model = elmark.TandemHMM(network, n_epochs=0, random_state=0)
    model.fit(X, y, lengths)
    yield "Tandem, trained apart", partial(recognise, model.predict, _SURROUNDINGS)
    model = copy.copy(model).set_params(n_epochs=3).refine(X, y, lengths)
    yield "Tandem, then jointly", partial(recognise, model.predict, _SURROUNDINGS)


class EachRoot(ClassifierMixin, BaseEstimator):
    """Asks one classifier whether each root has a major chord, a minor one, none, or is wrong."""

    def __init__(self, classifier: Any, every: int = 8, n_other_roots: int = 5) -> None:
        self.classifier = classifier
        self.every = every
        self.n_other_roots = n_other_roots

    def fit(self, X: np.ndarray, y: np.ndarray) -> "EachRoot":
        """Show it some of the steps, each from its own root and from a few others."""
        tracks, y = X[:: self.every].reshape(-1, 12, X.shape[1] // 12), y[:: self.every, None]
        shifts = np.random.default_rng(0).integers(1, 12, (len(y), 1 + self.n_other_roots))
        shifts[:, 0] = 0
        pitches = ((y // 2 + shifts)[..., None] + np.arange(12)) % 12
        rows = tracks[np.arange(len(y))[:, None, None], pitches].reshape(shifts.size, -1)
        kinds = np.where(y == 24, 2, np.where(shifts == 0, y % 2, 3))
        self.classifier_ = clone(self.classifier).fit(rows, kinds.ravel())
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return a score for each of the 25 labels."""
        rows = from_each_root(X.reshape(len(X), 12, -1))
        scores = self.classifier_.decision_function(rows).reshape(len(X), 12, 4)
        return np.column_stack([scores[..., :2].reshape(-1, 24), scores[..., 2].mean(axis=1)])


def elm(songs: list[Described]) -> Trained:
    """Give a chain the probabilities of an extreme learning machine."""
    classifier = EachRoot(elmark.ELMClassifier(1500, precision="single", random_state=0))
    model = elmark.HybridHMM(classifier).fit(*training_set(songs, _SURROUNDINGS))
    yield "ELM-HMM", partial(recognise, model.predict, _SURROUNDINGS)


def network(songs: list[Song], path: str | None) -> Trained:
    """Train the shipped model anew."""
    model = chords.train(*zip(*songs, strict=True))
    if path:
        model.save(path)
    yield "Network-HMM", lambda song: model.decode(song.chroma)


def shipped(_: list[Song]) -> Trained:
    """Use the model as it is installed."""
    yield "Network-HMM, as shipped", lambda song: chords.recognize_chroma(song.chroma)


def main() -> None:
    """Print the table."""
    systems = {system.__name__: system for system in (templates, gmm, tandem, elm, network)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validate", action="store_true", help="score a fifth of the training set")
    parser.add_argument("--only", nargs="+", choices=[*systems, "shipped"], default=list(systems))
    parser.add_argument("--save", metavar="PATH", help="keep the network-HMM")
    arguments = parser.parse_args()
    if arguments.validate and "shipped" in arguments.only:
        parser.error("the shipped model was trained on the validation songs")
    systems |= {"network": partial(network, path=arguments.save), "shipped": shipped}

    training, scored = load(arguments.validate)
    print(f"{machine()}\n{len(training)} songs to train, {len(scored)} to score; processor time")
    table = Table("System", "recall, %", "training, s", "decoding, ms a song")
    if {"gmm", "tandem", "elm"} & set(arguments.only):
        began = time.process_time()
        described = list(map(describe, training)), list(map(describe, scored))
        seconds = (time.process_time() - began) / (len(training) + len(scored))
        table.row("Features for GMM, tandem and ELM", None, seconds * len(training), 1000 * seconds)
    for name in arguments.only:
        known, new = described if name in ("gmm", "tandem", "elm") else (training, scored)
        training_seconds, began = 0.0, time.process_time()
        for title, recogniser in systems[name](known):
            trained = time.process_time()
            training_seconds += trained - began
            estimates = list(map(recogniser, new))
            milliseconds = 1000 * (time.process_time() - trained) / len(scored)
            percent = recall([song.segments for song in scored], estimates)
            table.row(title, f"{percent:.2f}", f"{training_seconds:.0f}", milliseconds)
            began = time.process_time()


if __name__ == "__main__":
    main()
