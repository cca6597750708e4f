"""A network whose outputs are a GMM-HMM's observations, trained on the HMM's gradient."""

import copy
import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state, check_scalar

from elmark._io.schema import fields
from elmark.hmm import GMMHMM
from elmark.hybrid._frames import Array, Frames, count_chain, encode
from elmark.hybrid._labeller import SequenceLabeller
from elmark.network import Adam, NeuralNet

_FRAMES_PER_STEP = 512
_EM_STEPS = 10
_VARIANCE_FLOOR = 1e-3  # as a share of the observations' variance


class TandemHMM(SequenceLabeller):
    """Labels sequences with a network and a GMM-HMM (Bengio, De Mori, Flammia and Kompe 1992).

    `fit` trains the network to classify frames through a linear bottleneck, fits the HMM to the
    bottleneck's values, and then trains both on log P(labels | frames).

    Parameters
    ----------
    network : NeuralNet, optional
        Gives the hidden layers, and the settings for training on single frames.
    n_outputs : int, optional
        The width of the bottleneck. By default one less than the number of labels, and at most 16.
    n_mix, covariance_type
        As for `GMMHMM`.
    context, pseudocount
        As for `HybridHMM`.
    n_epochs : int
        Passes of joint training. With 0 the two parts stay separately trained.
    piece_length : int
        Joint training cuts the sequences into pieces of this many frames. With 1, the transitions
        play no part in it.
    learning_rate : float
        For joint training.
    random_state : int or RandomState, optional
        Also seeds a `network` that has no seed.

    Attributes
    ----------
    classes_ : array
    network_ : NeuralNet
        From windows of frames to observations.
    hmm_ : GMMHMM
        Its states are indices into `classes_`.
    history_ : list of float
        log P(labels | frames) per frame of the pieces, before joint training and after each epoch.
    """

    _FIELDS = fields("network_", "hmm_", "history_", **SequenceLabeller._FIELDS)

    def __init__(
        self,
        network: NeuralNet | None = None,
        *,
        n_outputs: int | None = None,
        n_mix: int = 1,
        covariance_type: str = "diag",
        context: Any = 0,
        pseudocount: float = 0.1,
        n_epochs: int = 3,
        piece_length: int = 16,
        learning_rate: float = 0.001,
        random_state: Any = None,
    ) -> None:
        self.network = network
        self.n_outputs = n_outputs
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.context = context
        self.pseudocount = pseudocount
        self.n_epochs = n_epochs
        self.piece_length = piece_length
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit(self, frames: Frames, states: Array) -> None:
        rng = check_random_state(self.random_state)
        self.network_ = self._bottleneck_network(frames, states, rng.randint(2**31))
        observations = self._observations(frames)
        hmm = GMMHMM(
            len(self.classes_),
            self.n_mix,
            min_covar=_VARIANCE_FLOOR * float(observations.var(axis=0).mean()) or None,
            covariance_type=self.covariance_type,
            n_iter=_EM_STEPS,
            params="mcw",
            init_params="mcw",
            random_state=rng.randint(2**31),
        )
        hmm.startprob_, hmm.transmat_ = count_chain(
            states, frames, len(self.classes_), self.pseudocount
        )
        self.hmm_: GMMHMM = hmm.fit(observations, frames.lengths, states=states).set_params(
            init_params=""
        )
        self._train_jointly(frames, states, rng)

    def refine(self, X: Any, y: Any, lengths: Any = None) -> Self:
        """Train a fitted model jointly for `n_epochs` more, on the same data or on others."""
        frames, draft = self._frames(X, lengths), copy.deepcopy(self)
        states = encode(y, self.classes_, len(frames))
        draft._train_jointly(frames, states, check_random_state(self.random_state))
        self.__dict__ = draft.__dict__
        return self

    def _bottleneck_network(self, frames: Frames, states: Array, seed: int) -> NeuralNet:
        """Train a classifier with a linear last hidden layer, and return it cut after that."""
        network: NeuralNet = NeuralNet() if self.network is None else clone(self.network)
        network.set_params(output_activation="identity", partitions=None, loss=None)
        if network.random_state is None:
            network.random_state = seed
        hidden, names = np.atleast_1d(network.hidden_layer_sizes).tolist(), network.activation
        width = min(len(self.classes_) - 1, 16) if self.n_outputs is None else self.n_outputs
        classifier = clone(network).set_params(
            hidden_layer_sizes=[*hidden, width],
            activation=[*([names] * len(hidden) if isinstance(names, str) else names), "identity"],
            output_activation="softmax",
        )
        (known,) = np.nonzero(states >= 0)
        classifier.fit(frames.windows(known), states[known])
        network.initialize(classifier.n_features_in_, width)
        network.parameters_[:] = classifier.parameters_[: len(network.parameters_)]
        network.offset_, network.scale_ = classifier.offset_, classifier.scale_
        return network

    def _train_jointly(self, frames: Frames, states: Array, rng: np.random.RandomState) -> None:
        check_scalar(self.n_epochs, "n_epochs", Integral, min_val=0)
        check_scalar(self.piece_length, "piece_length", Integral, min_val=1)
        check_scalar(self.learning_rate, "learning_rate", Real, min_val=0)
        if not (states >= 0).any():
            raise ValueError("y has no known label")
        cuts = np.union1d(frames.bounds, np.arange(0, len(frames), self.piece_length))
        lengths = np.diff(cuts)
        n_steps = min(math.ceil(len(frames) / _FRAMES_PER_STEP), len(lengths))
        optimiser = Adam(self.network_.parameters_, self.n_epochs * n_steps, self.learning_rate)
        startprob = self.hmm_.startprob_
        counts = np.bincount(states[states >= 0], minlength=len(startprob)) + 1
        self.hmm_.startprob_ = counts / counts.sum()  # a piece may begin anywhere
        self.history_ = [_criterion(self.hmm_, self._observations(frames), lengths, states)]
        for _ in range(self.n_epochs):
            for batch in np.array_split(rng.permutation(len(lengths)), n_steps):
                rows = np.concatenate([np.arange(cuts[i], cuts[i + 1]) for i in batch])
                trace = self.network_.trace(frames.windows(rows))
                gradient = label_gradient(self.hmm_, trace.outputs, lengths[batch], states[rows])
                optimiser.step(-trace.backward(gradient / len(rows)))
            self.history_.append(self._reestimate(self._observations(frames), lengths, states))
        self.hmm_.startprob_ = startprob

    def _reestimate(self, observations: Array, lengths: Array, states: Array) -> float:
        """Refit the Gaussians, unless that would lower the criterion, and return the criterion."""
        candidates = [self.hmm_]
        if np.isin(range(len(self.classes_)), states).all():
            candidates.append(copy.deepcopy(self.hmm_).fit(observations, lengths, states=states))
        criteria = [_criterion(hmm, observations, lengths, states) for hmm in candidates]
        self.hmm_ = candidates[np.argmax(criteria)]
        return max(criteria)

    def _observations(self, frames: Frames) -> Array:
        nothing = np.empty((0, self.network_.layer_sizes_[-1]))
        return np.vstack([nothing, *map(self.network_.forward, frames.blocks())])

    def observations(self, X: Any, lengths: Any = None) -> Array:
        """Return the network's outputs, which are the frames of `hmm_`."""
        return self._observations(self._frames(X, lengths))

    def _path(self, frames: Frames) -> Array:
        return self.hmm_.predict(self._observations(frames), frames.lengths)

    def _posteriors(self, frames: Frames) -> Array:
        return self.hmm_.predict_proba(self._observations(frames), frames.lengths)

    def _log_score(self, frames: Frames, states: Array | None) -> float:
        return self.hmm_.score(self._observations(frames), frames.lengths, states=states)


def _criterion(hmm: GMMHMM, observations: Array, lengths: Array, states: Array) -> float:
    clamped = hmm.score(observations, lengths, states=states)
    return (clamped - hmm.score(observations, lengths)) / len(observations)


def label_gradient(hmm: GMMHMM, observations: Array, lengths: Array, states: Array) -> Array:
    """Return d log P(states | observations) / d observations.

    The clamped gradient alone would draw all outputs to one point; the free one holds them apart.
    """
    clamped = hmm.score_gradient(observations, lengths, states=states)
    return clamped - hmm.score_gradient(observations, lengths)
