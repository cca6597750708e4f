import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import elmark
from elmark import ELMClassifier, HybridHMM, NeuralNet, TandemHMM
from elmark.hybrid import context_windows
from elmark.hybrid._tandem import label_gradient

NAMES = np.array(["idle", "run", "walk"])


def activity(seed, n_runs=100):
    """Three labels in runs of 20 frames, under noise that hides them in a single frame."""
    rng = np.random.default_rng(seed)
    states = np.repeat(rng.choice(3, n_runs, p=[0.6, 0.2, 0.2]), 20)
    return rng.normal(np.array([[0, 0], [1.5, 0], [0, 1.5]])[states]), NAMES[states]


def small_network():
    return NeuralNet(8, max_iter=10, learning_rate=0.02, random_state=0)


X, Y = activity(0)
NEW_X, NEW_Y = activity(1)
MODELS = pytest.mark.parametrize(
    "model",
    [
        HybridHMM(small_network(), context=1),
        TandemHMM(small_network(), context=1, n_epochs=1, random_state=0),
    ],
    ids=["hybrid", "tandem"],
)


def test_windows_stay_within_their_sequence():
    windows = context_windows(np.arange(5), 1, lengths=[3, 0, 2])
    assert windows.tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 2], [3, 3, 4], [3, 4, 4]]
    assert context_windows([[1, 2], [3, 4]], [-5, 0]).tolist() == [[1, 2, 1, 2], [1, 2, 3, 4]]


def test_transitions_are_counted_within_sequences_and_between_known_labels():
    y = ["a", "a", "b", "a", "b", None, "a", "b", "b"]
    model = HybridHMM(GaussianNB(), calibrate=False, pseudocount=0)
    model.fit(np.arange(9.0), y, lengths=[3, 0, 4, 2])
    assert model.transmat_ == pytest.approx(np.array([[1 / 3, 2 / 3], [0, 1]]))
    assert model.startprob_ == pytest.approx([2 / 3, 1 / 3])


def test_emissions_are_posteriors_over_priors():
    model = HybridHMM(GaussianNB(), calibrate=False).fit(X, Y)
    bayes = GaussianNB().fit(X, Y)
    expected = bayes.predict_log_proba(X) - np.log(bayes.class_prior_)
    assert model.emission_scores(X) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "classifier",
    [
        small_network(),
        ELMClassifier(30, random_state=0),
        LogisticRegression(),
        LogisticRegression(class_weight={"run": 30}),
        LinearSVC(),
        DecisionTreeClassifier(random_state=0),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_the_chain_improves_on_any_classifier(classifier):
    by_frame = clone(classifier).fit(X, Y).score(NEW_X, NEW_Y)
    assert HybridHMM(classifier).fit(X, Y).score(NEW_X, NEW_Y) > by_frame + 0.18
    assert not hasattr(classifier, "classes_")


def test_evidence_that_is_repeated_is_discounted():
    plain = HybridHMM(LogisticRegression()).fit(X, Y)
    # Naive Bayes counts the copies of a column as independent; the chain does so with frames.
    copied_columns = HybridHMM(GaussianNB()).fit(np.tile(X, 4), Y)
    copied_frames = HybridHMM(LogisticRegression()).fit(X.repeat(4, axis=0), Y.repeat(4))
    assert plain.temperature_ == pytest.approx(1, rel=0.2)
    assert copied_columns.temperature_ == pytest.approx(4, rel=0.2)
    assert copied_frames.emission_weight_ < plain.emission_weight_ / 2


@MODELS
def test_the_answers_agree_with_enumerating_all_labellings(model):
    model, short = clone(model).fit(X, Y), NEW_X[18:22]
    labellings = np.array(list(itertools.product(NAMES, repeat=4)))
    chances = np.exp([model.log_probability(short, labels) for labels in labellings])
    assert chances.sum() == pytest.approx(1)
    assert model.predict(short).tolist() == labellings[chances.argmax()].tolist()
    marginals = np.tensordot(chances, labellings[..., None] == NAMES, 1)
    assert model.predict_proba(short) == pytest.approx(marginals)


@MODELS
def test_sequences_are_independent_in_every_form(model):
    model = clone(model).fit([X[:700], X[700:]], [Y[:700], Y[700:]])
    apart = np.vstack([model.predict_proba(NEW_X[:30]), model.predict_proba(NEW_X[30:50])])
    assert model.predict_proba(NEW_X[:50], [30, 0, 20]) == pytest.approx(apart)
    assert model.predict(np.empty((0, 2))).shape == (0,)


@MODELS
def test_unknown_and_rare_labels(model):
    y = Y.astype(object)
    y[::7], y[85] = None, "fall"
    model = clone(model).fit(X, y)
    assert model.classes_.tolist() == ["fall", "idle", "run", "walk"]
    assert model.score(NEW_X, NEW_Y) > 0.85


@MODELS
def test_a_saved_model_is_the_same(model, tmp_path):
    model = clone(model).fit(X, Y)
    model.save(tmp_path / "model")
    assert np.array_equal(elmark.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@MODELS
def test_bad_input_is_named_and_changes_nothing(model):
    table = pd.DataFrame(X, columns=["x", "z"])
    model = clone(model).fit(table, pd.Series(Y))
    before = model.predict_proba(table)
    with pytest.raises(ValueError, match="1999 labels for 2000 frames"):
        model.fit(X, Y[1:])
    with pytest.raises(ValueError, match="lengths sum to 5"):
        model.fit(X, Y, [5])
    with pytest.raises(ValueError, match="2 or more labels"):
        model.fit(X, ["idle"] * len(X))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, Y)
    with pytest.raises(ValueError, match="columns"):
        model.predict(table[["z", "x"]])
    assert np.array_equal(model.predict_proba(table), before)


@pytest.mark.parametrize("covariance_type", ["diag", "full"])
def test_the_joint_gradient_matches_finite_differences(covariance_type):
    model = TandemHMM(small_network(), n_mix=2, covariance_type=covariance_type, n_epochs=0)
    model.set_params(random_state=0).fit(X, Y)
    frames, states, lengths = X[:12], np.array([0, 0, 1, 1, -1, 2, 2, 2, 0, -1, 1, 1]), [5, 7]
    labels = np.where(states < 0, None, NAMES[states])
    trace = model.network_.trace(frames)
    gradient = trace.backward(label_gradient(model.hmm_, trace.outputs, lengths, states))
    direction = np.random.default_rng(0).normal(size=len(gradient))
    model.network_.parameters_ += 1e-6 * direction
    above = model.log_probability(frames, labels, lengths)
    model.network_.parameters_ -= 2e-6 * direction
    slope = (above - model.log_probability(frames, labels, lengths)) / 2e-6
    assert gradient @ direction == pytest.approx(slope, rel=1e-6)


def test_joint_training_improves_on_the_separate_start_and_does_not_collapse():
    model = TandemHMM(small_network(), context=4, n_epochs=0, random_state=0).fit(X, Y)
    start, spread = model.log_probability(NEW_X, NEW_Y), model.observations(X).std(axis=0)
    model.set_params(n_epochs=10, learning_rate=0.01).refine(X, Y)
    assert model.log_probability(NEW_X, NEW_Y) > 0.8 * start
    assert model.history_[-1] > model.history_[0]
    assert (model.observations(X).std(axis=0) > spread / 4).all()
