"""The McGill Billboard songs, and the score that MIREX gives a recogniser on them."""

import csv
import gzip
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import mir_eval
import numpy as np

Segments = Sequence[tuple[float, float, str]]

_CHROMA_UNIT = 0.02
_VALIDATE_EVERY = 5


class Song(NamedTuple):
    """Chroma, and the annotators' chords."""

    chroma: np.ndarray
    segments: Segments


def load(validate: bool = False) -> tuple[list[Song], list[Song]]:
    """Return the songs to train on and the songs to score.

    With `validate`, both come from the training songs, and no title is in both.
    """
    if "ELMARK_DATA" not in os.environ:
        raise SystemExit("set ELMARK_DATA to the folder that holds billboard/")
    folder = Path(os.environ["ELMARK_DATA"], "billboard")
    chroma, segments = {}, defaultdict(list)
    for path in folder.glob("chroma_*.npz"):
        with np.load(path) as arrays:
            chroma.update(arrays)
    with gzip.open(folder / "labels.tsv.gz", "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            segments[row["id"]].append((float(row["start"]), float(row["end"]), row["label"]))
    training, scored = [], []
    with (folder / "index.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            song = Song(chroma[row["id"]] * np.float32(_CHROMA_UNIT), segments[row["id"]])
            if not validate:
                (scored if row["split"] == "test" else training).append(song)
            elif row["split"] == "train":
                (training if int(row["song"]) % _VALIDATE_EVERY else scored).append(song)
    return training, scored


def recall(
    references: Iterable[Segments], estimates: Iterable[Segments], vocabulary: str = "majmin"
) -> float:
    """Return the percentage of all time, within the vocabulary, that has the right chord."""
    right = total = 0.0
    for reference, estimate in zip(references, estimates, strict=True):
        true_times, true_labels = _intervals(reference)
        times, labels = mir_eval.util.adjust_intervals(
            *_intervals(estimate), true_times.min(), true_times.max(), "N", "N"
        )
        times, true_labels, labels = mir_eval.util.merge_labeled_intervals(
            true_times, true_labels, times, labels
        )
        pairs, indices = np.unique([true_labels, labels], axis=1, return_inverse=True)
        outcomes = getattr(mir_eval.chord, vocabulary)(*pairs.tolist())[indices.ravel()]
        durations = times[:, 1] - times[:, 0]
        right += durations[outcomes == 1].sum()
        total += durations[outcomes >= 0].sum()
    return 100 * right / total


def _intervals(segments: Segments) -> tuple[np.ndarray, list[str]]:
    return np.array([segment[:2] for segment in segments]), [label for *_, label in segments]
