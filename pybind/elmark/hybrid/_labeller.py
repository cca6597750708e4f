"""What the two hybrids share: fitting as one transaction, and the answers of the chain."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from elmark._data.frames import column_names, require_columns
from elmark._io import model_file
from elmark.hybrid._frames import Array, Frames, encode, find_classes


class SequenceLabeller(BaseEstimator):  # type: ignore[misc]
    """A model with one state for each label."""

    context: Any
    classes_: Array

    def _fit(self, frames: Frames, states: Array) -> None:
        raise NotImplementedError

    def _path(self, frames: Frames) -> Array:
        raise NotImplementedError

    def _posteriors(self, frames: Frames) -> Array:
        raise NotImplementedError

    def _log_score(self, frames: Frames, states: Array | None) -> float:
        """Return the log of the total score of the paths that agree with `states`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, lengths: Any = None) -> Self:
        """Train on one label per frame; -1, None and NaN mean unknown.

        X takes the forms that `elmark.hmm` does. After an error the model is as it was.
        """
        frames, draft = Frames(X, lengths, self.context), copy.copy(self)
        draft.n_features_in_, draft._columns = frames.values.shape[1], column_names(X)
        draft.classes_ = find_classes(y)
        draft._fit(frames, encode(y, draft.classes_, len(frames)))
        self.__dict__ = draft.__dict__
        return self

    def _frames(self, X: Any, lengths: Any) -> Frames:
        check_is_fitted(self)
        if self._columns is not None:
            require_columns(X, self._columns)
        return Frames(X, lengths, self.context, self.n_features_in_)

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """Return the most probable sequence of labels."""
        path = self._path(self._frames(X, lengths))
        return np.asarray(self.classes_[path])

    def predict_proba(self, X: Any, lengths: Any = None) -> Array:
        """Return P(label at t | its whole sequence), in the order of `classes_`."""
        return self._posteriors(self._frames(X, lengths))

    def log_probability(self, X: Any, y: Any, lengths: Any = None) -> float:
        """Return log P(y | X)."""
        frames = self._frames(X, lengths)
        states = encode(y, self.classes_, len(frames))
        return self._log_score(frames, states) - self._log_score(frames, None)

    def score(self, X: Any, y: Any, lengths: Any = None) -> float:
        """Return the share of the labelled frames that `predict` gets right."""
        predicted, classes = self.predict(X, lengths), find_classes(y, fewest=1)
        states = encode(y, classes, len(predicted))
        return float(np.mean(predicted[states >= 0] == classes[states[states >= 0]]))

    def save(self, path: model_file.FilePath) -> None:
        """Write a file that `elmark.load` reads. All parts must be elmark's own models."""
        model_file.save(self, path)
