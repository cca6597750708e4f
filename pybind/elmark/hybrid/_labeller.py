"""What the two hybrids share: fitting as one transaction, and the answers of the chain."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from elmark._data.columns import check_columns
from elmark._io import model_file
from elmark._io.schema import Saved, fields
from elmark.hybrid._frames import Array, Frames, encode, find_classes


class SequenceLabeller(Saved, BaseEstimator):  # type: ignore[misc]
    """A model with one state for each label."""

    context: Any
    classes_: Array

    _FIELDS = fields("classes_", "n_features_in_", "feature_names_in_")

    @classmethod
    def _from_version_1(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        attributes.pop("_sklearn_version", None)
        if (names := attributes.pop("_columns", None)) is not None:
            attributes["feature_names_in_"] = np.array(names, dtype=object)
        return super()._from_version_1(attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags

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
        check_columns(draft, X, reset=True)
        draft.n_features_in_ = frames.values.shape[1]
        draft.classes_ = find_classes(y)
        draft._fit(frames, encode(y, draft.classes_, len(frames)))
        self.__dict__ = draft.__dict__
        return self

    def _frames(self, X: Any, lengths: Any) -> Frames:
        check_is_fitted(self)
        check_columns(self, X, reset=False)
        return Frames(X, lengths, self.context, self.n_features_in_)

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """Return the most probable sequence of labels."""
        path = self._path(self._frames(X, lengths))
        return np.asarray(self.classes_[path])

    def predict_proba(self, X: Any, lengths: Any = None) -> Array:
        """Return P(label at t | its whole sequence), in the order of `classes_`."""
        posteriors = self._posteriors(self._frames(X, lengths))
        return posteriors.clip(max=1, out=posteriors)  # scikit-learn refuses one rounded past 1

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
