import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_score

import elmark


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "accuracy"])
@pytest.mark.parametrize(
    "model",
    [
        elmark.HybridHMM(elmark.ELMClassifier(20, random_state=0)),
        elmark.TandemHMM(elmark.NeuralNet((8,)), n_epochs=1, random_state=0),
        elmark.NeuralNet((8,), random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_scores_them_as_classifiers(model, scoring):
    y = np.arange(600) // 25 % 2
    X = np.random.default_rng(0).normal(size=(600, 2)) + 3 * y[:, None]
    scores = cross_val_score(model, X, y, scoring=scoring, cv=KFold(2), error_score="raise")
    assert scores.min() > (-0.3 if scoring == "neg_log_loss" else 0.9)
