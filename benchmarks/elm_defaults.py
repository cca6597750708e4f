"""The estimators' defaults against scikit-learn's. Run ``python -m benchmarks.elm_defaults``.

A score is R² or accuracy on a quarter of the rows, and a time is that of `fit` and `predict`.
`benchmarks.elm_tables` says how to get the tables.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neural_network, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmark
from benchmarks.elm_tables import HELD_OUT, TUNING, Problem
from benchmarks.harness import PAUSE_SECONDS, Table, machine

RIVALS = ("SVM", "MLP", "Nystroem")
MODELS = ("elmark", *RIVALS, "Boosting")
LARGE = 10_000  # rows


def model(name: str, is_regression: bool, rows: int, seed: int) -> Any:
    """Return a model with its defaults. The rivals get standardised features and targets."""
    kind = "Regressor" if is_regression else "Classifier"
    if name == "elmark":
        return getattr(elmark, f"ELM{kind}")(random_state=seed)
    if name == "Boosting":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=seed)
    ridge = linear_model.RidgeCV if is_regression else linear_model.RidgeClassifierCV
    steps = {
        "SVM": [svm.SVR() if is_regression else svm.SVC()],
        "MLP": [getattr(neural_network, f"MLP{kind}")(random_state=seed)],
        "Nystroem": [
            Nystroem(n_components=min(500, rows), random_state=seed),
            ridge(np.logspace(-4, 2, 7)),
        ],
    }
    rival = make_pipeline(StandardScaler(), *steps[name])
    if is_regression:
        return TransformedTargetRegressor(rival, transformer=StandardScaler())
    return rival


def measure(name: str, problem: Problem) -> tuple[float, float]:
    """Return the mean score and seconds: of five splits, or of one from 3,000 rows."""
    results = []
    for seed in range(5 if len(problem.y) < 3000 else 1):
        X, X_test, y, y_test = train_test_split(*problem, random_state=seed)
        estimator = model(name, problem.is_regression, len(y), seed)
        time.sleep(PAUSE_SECONDS * (len(problem.y) >= LARGE))
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            score = estimator.fit(X, y).score(X_test, y_test)
        results.append((score, time.perf_counter() - start))
    score, seconds = np.mean(results, axis=0)
    return score, seconds


def report(title: str, problems: dict[str, Problem]) -> None:
    """Print the scores, and the times on the large tables."""
    table = Table(title, "Rows", *MODELS, "Lead", first_width=16)
    rows, times = [], {}
    for label, problem in problems.items():
        scores, seconds = zip(*(measure(name, problem) for name in MODELS), strict=True)
        rows.append([*scores, scores[0] - max(scores[1 : 1 + len(RIVALS)])])
        table.row(label, len(problem.y), *(f"{value:.3f}" for value in rows[-1]))
        if len(problem.y) >= LARGE:
            times[label] = seconds
    table.row("Mean", None, *(f"{value:.3f}" for value in np.mean(rows, axis=0)))
    table = Table("Seconds", *MODELS, first_width=16)
    for label, seconds in times.items():
        table.row(label, *seconds)


def main() -> None:
    """Print the tables of one half, or of both."""
    halves = {"tuning": TUNING, "held-out": HELD_OUT}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", nargs="?", choices=halves)
    chosen = parser.parse_args().half
    print(machine(["scikit-learn"]))
    for title in [chosen] if chosen else halves:
        report(title.capitalize(), {name: load() for name, load in halves[title].items()})


if __name__ == "__main__":
    main()
