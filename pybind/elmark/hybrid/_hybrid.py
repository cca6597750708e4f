"""A classifier's probabilities as the emission scores of a hidden Markov model."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from elmark import trellis
from elmark._core.engine import Emissions, Engine
from elmark._io.atomic import FilePath
from elmark._io.export.header import Header
from elmark._io.export.hybrid import add_hybrid
from elmark._io.schema import fields
from elmark.elm.estimators._models import ELMClassifier
from elmark.hybrid._calibration import (
    LEAST_PROBABILITY,
    fit_emission_weight,
    fit_temperature,
    held_out,
    run_lengths,
)
from elmark.hybrid._frames import Array, Frames, count_chain, shifts_of
from elmark.hybrid._labeller import SequenceLabeller


class HybridHMM(SequenceLabeller):
    """Labels sequences with a classifier of frames and a Markov chain over its classes.

    A frame's emission score is ``emission_weight * log(P(label | frame) / P(label))``.

    Parameters
    ----------
    classifier : estimator
        An `ELMClassifier`, a `NeuralNet` or any scikit-learn classifier. A clone is fitted.
    context : int or sequence of int
        The classifier also sees this many frames on each side, or the frames at these offsets.
    calibrate : bool
        Corrects the classifier's confidence, by a temperature and a bias per class that suit
        frames which a first fit has not seen. This nearly doubles the time of `fit`.
    emission_weight : float or "auto"
        Neighbouring frames often repeat each other's evidence, and then deserve less than 1.
        "auto" takes the weight that labels the unseen frames best; it is 1 without `calibrate`.
    pseudocount : float
        Is added to the count of every start and transition.

    Attributes
    ----------
    classes_, priors_ : (n_classes,) array
        The labels, and their shares of the training frames.
    classifier_ : estimator
    startprob_, transmat_, biases_ : array
    temperature_, emission_weight_ : float
    """

    _FIELDS = fields(
        "classifier_",
        "priors_",
        "startprob_",
        "transmat_",
        "biases_",
        "temperature_",
        "emission_weight_",
        **SequenceLabeller._FIELDS,
    )

    def __init__(
        self,
        classifier: Any,
        *,
        context: Any = 0,
        calibrate: bool = True,
        emission_weight: float | str = "auto",
        pseudocount: float = 0.1,
    ) -> None:
        self.classifier = classifier
        self.context = context
        self.calibrate = calibrate
        self.emission_weight = emission_weight
        self.pseudocount = pseudocount

    def _fit(self, frames: Frames, states: Array) -> None:
        weight, n_classes = self.emission_weight, len(self.classes_)
        if weight != "auto" and (isinstance(weight, str) or not 0 < weight < np.inf):
            raise ValueError(f"emission_weight must be positive or 'auto', not {weight!r}")
        self.startprob_, self.transmat_ = count_chain(states, frames, n_classes, self.pseudocount)
        (known,) = np.nonzero(states >= 0)
        self.priors_ = np.bincount(states[known]) / len(known)
        self.temperature_, self.biases_ = 1.0, np.zeros(n_classes)
        self.emission_weight_ = 1.0 if weight == "auto" else float(weight)
        if self.calibrate:
            self._calibrate(frames, states, known)
        self._fit_classifier(frames, states, known)

    def _fit_classifier(self, frames: Frames, states: Array, rows: Array) -> None:
        is_plain = self.classes_.dtype != object  # else scikit-learn would refuse them
        labels = self.classes_[states[rows]] if is_plain else states[rows]
        self.classifier_ = clone(self.classifier).fit(frames.windows(rows), labels)

    def _calibrate(self, frames: Frames, states: Array, known: Array) -> None:
        held = held_out(states, known)
        if not len(held):
            return
        self._fit_classifier(frames, states, np.setdiff1d(known, held, assume_unique=True))
        scores = self._scores(frames.windows(held))
        self.temperature_, self.biases_ = fit_temperature(scores, states[held])
        if self.emission_weight == "auto":
            evidence, lengths = self._evidence(scores), run_lengths(held, frames.bounds)
            self.emission_weight_ = fit_emission_weight(
                self.priors_, self.transmat_, evidence, lengths, states[held]
            )

    def _scores(self, windows: Array) -> Array:
        """Return the classifier's log posteriors over priors, or the nearest thing that it has."""
        classifier = self.classifier_
        if hasattr(classifier, "predict_proba"):
            posteriors = classifier.predict_proba(windows) + LEAST_PROBABILITY
            return np.asarray(np.log(posteriors / self.priors_))
        if not hasattr(classifier, "decision_function"):
            return np.asarray(classifier.predict(windows)[:, None] == classifier.classes_, float)
        margins = np.asarray(classifier.decision_function(windows))
        return np.outer(margins, [0, 1]) if margins.ndim == 1 else margins

    def _evidence(self, scores: Array) -> Array:
        """Return the calibrated log posteriors over priors."""
        logits = scores / self.temperature_ + self.biases_ + np.log(self.priors_)
        return np.asarray(log_softmax(logits, axis=1) - np.log(self.priors_))

    def _emissions(self, frames: Frames) -> Array:
        parts = [self._evidence(self._scores(block)) for block in frames.blocks()]
        scores: Array = np.vstack([np.empty((0, len(self.classes_))), *parts])
        return self.emission_weight_ * scores

    def emission_scores(self, X: Any, lengths: Any = None) -> Array:
        """Return the (n_samples, n_classes) scores, which `elmark.trellis` takes as `loglik`."""
        return self._emissions(self._frames(X, lengths))

    def export_c(self, path: FilePath, name: str) -> None:
        """Write a hybrid over an `ELMClassifier` as a C header, whose identifiers begin `name`."""
        check_is_fitted(self)
        if not isinstance(self.classifier_, ELMClassifier):
            kind = type(self.classifier_).__name__
            raise TypeError(f"to be exported, the classifier must be an ELMClassifier, not {kind}")
        header = Header(name, "A hybrid of an extreme learning machine and a Markov chain")
        header.sizes(n_states=len(self.classes_), n_columns=self.n_features_in_)
        header.labels(self.classes_)
        header.strings("feature_names", getattr(self, "feature_names_in_", None))
        self.classifier_._add_to(header.section("elm"))
        add_hybrid(
            header,
            Engine(self.startprob_, self.transmat_, Emissions()),
            shifts=shifts_of(self.context),
            priors=self.priors_,
            biases=self.biases_,
            least_probability=LEAST_PROBABILITY,
            temperature=self.temperature_,
            emission_weight=self.emission_weight_,
        )
        header.write(path)

    def _path(self, frames: Frames) -> Array:
        emissions = self._emissions(frames)
        return trellis.viterbi(self.startprob_, self.transmat_, emissions, frames.lengths)[1]

    def _posteriors(self, frames: Frames) -> Array:
        emissions = self._emissions(frames)
        return trellis.posteriors(self.startprob_, self.transmat_, emissions, frames.lengths)[1]

    def _log_score(self, frames: Frames, states: Array | None) -> float:
        emissions = self._emissions(frames)
        if states is not None:
            others = states[:, None] != np.arange(len(self.classes_))
            emissions[others & (states[:, None] >= 0)] = -np.inf
        return trellis.log_likelihood(self.startprob_, self.transmat_, emissions, frames.lengths)
