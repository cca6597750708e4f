"""What a network remembers of the samples that were added to it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elmark._data.rows import Rows, summed
from elmark.elm._checks import Array, require_in_range
from elmark.elm.solvers._gram import Gram
from elmark.elm.solvers._layer import Layer, Pace
from elmark.elm.solvers._losses import balanced_weights


class TrainingData(NamedTuple):
    """Sums that never change: adding a batch gives new ones, in the memory of the batch's.

    Automatic class weights are open until the last sample has come, so those samples have a count
    and sums for each class.
    """

    sums: Gram | None = None
    classes: Mapping[int, tuple[int, Gram]] = {}

    def stored(self) -> dict[str, Any]:
        """Return plain values, for a pickle."""
        classes = {label: (count, *sums) for label, (count, sums) in self.classes.items()}
        return {"gram": self.sums and tuple(self.sums), "classes": classes}

    @classmethod
    def restored(cls, field: dict[str, Any]) -> "TrainingData":
        """Undo `stored`."""
        classes = {
            label: (count, Gram(*sums)) for label, (count, *sums) in field["classes"].items()
        }
        return cls(field["gram"] and Gram(*field["gram"]), classes)

    def is_empty(self) -> bool:
        """Tell whether there are no samples."""
        return self.sums is None and not self.classes

    def with_sums(self, batch: Gram) -> "TrainingData":
        """Return these data and a batch whose weights are settled."""
        if self.sums is not None:
            batch.add(self.sums)
        return TrainingData(batch, self.classes)

    def with_class_sums(self, label: int, count: int, batch: Gram) -> "TrainingData":
        """Return these data and `count` samples of one class."""
        if label in self.classes:
            earlier_count, earlier = self.classes[label]
            count += earlier_count
            batch.add(earlier)
        return TrainingData(self.sums, {**self.classes, label: (count, batch)})

    def with_data(self, batch: "TrainingData") -> "TrainingData":
        """Return these data and those of `batch`, which is used up."""
        data = self if batch.sums is None else self.with_sums(batch.sums)
        for label, (count, sums) in batch.classes.items():
            data = data.with_class_sums(label, count, sums)
        return data

    def merged(self, other: "TrainingData") -> "TrainingData":
        """Return the data of both, and change neither."""
        return self.with_data(other.converted(lambda array: array.copy()))

    def converted(self, convert: Callable[[Any], Any]) -> "TrainingData":
        """Return these data with `convert` applied to each array."""
        classes = {k: (n, Gram(*map(convert, sums))) for k, (n, sums) in self.classes.items()}
        return TrainingData(self.sums and Gram(*map(convert, self.sums)), classes)

    def class_weights(self) -> Array | None:
        """Return the automatic class weights as they stand, if any samples wait for them."""
        if not self.classes:
            return None
        _, any_sums = next(iter(self.classes.values()))
        labels = range(len(any_sums.th))
        return balanced_weights(np.array([self.classes.get(label, [0])[0] for label in labels]))

    def total(self, xp: Any) -> Gram | None:
        """Return the weighted sums of all samples."""
        weights = self.class_weights()
        if weights is None:
            return self.sums
        _, any_sums = next(iter(self.classes.values()))
        total = Gram.zeros(xp, len(any_sums.hh), len(weights))
        for label in sorted(self.classes):
            total.add(self.classes[label][1], float(weights[label]))
        return self.with_sums(total).sums


def sums_by_class(layer: Layer, X: Rows, T: Rows, pace: Pace) -> TrainingData:
    """Return the data of samples whose classes are to weigh alike, once all samples are known."""
    inner_pace = pace.within(X, T)

    def extend(data: TrainingData, X: Array, T: Array) -> TrainingData:
        require_in_range(layer.precision, X=X, T=T)
        classes = T.argmax(axis=1)
        for label in np.unique(classes).tolist():
            members = np.flatnonzero(classes == label)
            sums = layer.sums(X[members], T[members], None, inner_pace)
            data = data.with_class_sums(label, len(members), sums)
        return data

    summarise = partial(extend, TrainingData())
    return summed(summarise, TrainingData.merged, (X, T), extend=extend, steps=pace.steps)
