"""Public tables for `benchmarks.elm_defaults`, with categories coded as indicator columns.

They come from scikit-learn, from statsmodels, from R's mlbench (``apt install r-cran-mlbench``),
and from ``$ELMARK_DATA/tables/california.csv.gz`` (Pace and Barry 1997).
"""

import io
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets


class Problem(NamedTuple):
    """Features and targets. Targets of a float type make it a regression."""

    X: Any
    y: Any

    @property
    def is_regression(self) -> bool:
        """Whether the targets are real."""
        return bool(self.y.dtype.kind == "f")


def _problem(table: pd.DataFrame, target: str, is_regression: bool) -> Problem:
    table = table.dropna()
    X = pd.get_dummies(table.drop(columns=target)).to_numpy(float)
    y = table[target].to_numpy(float) if is_regression else pd.factorize(table[target])[0]
    return Problem(np.ascontiguousarray(X), y)


def _mlbench(name: str, target: str, is_regression: bool = False) -> Problem:
    script = f"data({name}, package='mlbench'); write.csv({name}, row.names=FALSE)"
    text = subprocess.check_output(["Rscript", "-e", script])
    return _problem(pd.read_csv(io.BytesIO(text)), target, is_regression)


def _statsmodels(name: str, target: str) -> Problem:
    import statsmodels.datasets

    return _problem(getattr(statsmodels.datasets, name).load_pandas().data, target, True)


def _california() -> Problem:
    path = Path(os.environ["ELMARK_DATA"], "tables", "california.csv.gz")
    return _problem(pd.read_csv(path), "value", True)


TUNING: dict[str, Callable[[], Problem]] = {
    "California": _california,
    "Diabetes": lambda: Problem(*datasets.load_diabetes(return_X_y=True, scaled=False)),
    "Boston": partial(_mlbench, "BostonHousing", "medv", True),
    "Letters": partial(_mlbench, "LetterRecognition", "lettr"),
    "Digits": lambda: Problem(*datasets.load_digits(return_X_y=True)),
    "Breast cancer": lambda: Problem(*datasets.load_breast_cancer(return_X_y=True)),
    "Vehicle": partial(_mlbench, "Vehicle", "Class"),
    "Vowel": partial(_mlbench, "Vowel", "Class"),
    "Ionosphere": partial(_mlbench, "Ionosphere", "Class"),
}
"""The defaults were chosen on these."""

HELD_OUT: dict[str, Callable[[], Problem]] = {
    "RAND health": partial(_statsmodels, "randhie", "mdvis"),
    "Affairs": partial(_statsmodels, "fair", "affairs"),
    "Ozone": partial(_mlbench, "Ozone", "V4", True),
    "Shuttle": partial(_mlbench, "Shuttle", "Class"),
    "Satellite": partial(_mlbench, "Satellite", "classes"),
    "DNA": partial(_mlbench, "DNA", "Class"),
    "Pima": partial(_mlbench, "PimaIndiansDiabetes", "diabetes"),
    "Glass": partial(_mlbench, "Glass", "Type"),
    "Sonar": partial(_mlbench, "Sonar", "Class"),
}
"""Only for reporting: never tune on these."""
