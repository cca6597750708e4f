"""The table of `benchmarks.elm` on small calls, awkward input and every other method."""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import elmark
from benchmarks.elm_workloads import Workload, peer, quietly, synthetic
from benchmarks.harness import Table, best_time

Call = Callable[[], object]
Row = tuple[str, Call, Call]
"""A label, elmark's call and hpelm's."""


def pair(work: Workload, kind: str = "ELM", **options: Any) -> list[Any]:
    """Return a trained model of each library."""
    models = [work.model(library, kind, **options) for library in (elmark, peer())]
    for model in models:
        quietly(model.train, work.X, work.T)
        model.classification = options.get("classification")  # hpelm's train erases it
    return models


def both(label: str, models: list[Any], method: str, *arguments: Any) -> Row:
    """Return the row of one method."""
    ours, theirs = (partial(getattr(model, method), *arguments) for model in models)
    return f"{method}: {label}", ours, theirs


def sizes() -> Iterator[Row]:
    """Yield training and prediction from tiny problems up."""
    for shape in ((50, 4, 10), (213, 7, 33), (500, 10, 100), (97, 13, 211), (3001, 301, 517)):
        work = synthetic(*shape)
        models = pair(work)
        yield both(work.label, models, "train", work.X, work.T)
        if shape[2] in (10, 100, 517):
            yield both(f"1 x {shape[1]}, {shape[2]} sigm", models, "predict", work.X[:1])
            yield both(f"10 x {shape[1]}, {shape[2]} sigm", models, "add_data", *first(work, 10))
    work = synthetic(200, 33, 1300)
    models = pair(work)
    for rows in (10, 200):
        yield both(f"{rows} x 33, 1,300 sigm", models, "add_data", *first(work, rows))
    work = synthetic(50, 4, 10)
    yield (
        "new model and LOO: " + work.label,
        *(
            lambda library=library: quietly(work.model(library).train, work.X, work.T, "LOO")
            for library in (elmark, peer())
        ),
    )


def first(work: Workload, rows: int) -> tuple[Any, Any]:
    """Return the first samples and their targets."""
    return work.X[:rows], work.T[:rows]


def layouts() -> Iterator[Row]:
    """Yield input that is not C-ordered doubles, and the hidden matrix."""
    work = synthetic(5003, 37, 301, "tanh")
    models, wide = pair(work), np.repeat(work.X, 2, axis=1)
    yield both(work.label, models, "project", work.X)
    yield both("one row of it", models, "project", work.X[:1])
    forms = {"float32": work.X.astype("f"), "strided": wide[:, ::2], "by column": work.X.copy("F")}
    for name, X in forms.items():
        yield both(f"the same, {name}", models, "train", X, work.T)
        yield both(f"the same, {name}", models, "predict", X)


def errors() -> Iterator[Row]:
    """Yield the comparisons of targets and outputs."""
    random = np.random.default_rng(0)
    for rows in (50, 100_000):
        T, Y = np.eye(10)[np.arange(rows) % 10], random.random((rows, 10))
        for task in ("", "c", "wc", "ml"):
            options = {"w": np.ones(10)} if task == "wc" else {}
            models = [library.ELM(1, 10, task, **options) for library in (elmark, peer())]
            yield both(f"{rows:,} x 10, {task or 'r'}", models, "error", T, Y)
            if task == "c":
                yield both(f"{rows:,} x 10", models, "confusion", T, Y)


def estimators() -> Iterator[Row]:
    """Yield scikit-learn's interface, which also scales, chooses a penalty and calibrates."""
    work = synthetic(10_000, 20, 300, "tanh")
    labels = np.digitize(work.T[:, 0], [-0.5, 0.5])
    for kind, y, T in (
        (elmark.ELMRegressor, work.T[:, 0], work.T),
        (elmark.ELMClassifier, labels, np.eye(3)[labels]),
    ):
        ours, theirs = kind(300, random_state=0).fit(work.X, y), pair(work._replace(T=T))[1]
        fit = partial(ours.fit, work.X, y), partial(theirs.train, work.X, T)
        yield f"{kind.__name__}.fit: {work.label}", *fit
        for X in (work.X, work.X[:1]):
            label = f"{kind.__name__}.predict: {len(X):,} x 20"
            yield label, partial(ours.predict, X), partial(theirs.predict, X)


def files(folder: Path) -> Iterator[Row]:
    """Yield what reads and writes files."""
    paths = [str(folder / name) for name in ("ours", "theirs")]
    for shape in ((50, 4, 10), (50, 784, 1000)):
        models = pair(synthetic(*shape))
        for method in ("save", "load"):
            ours, theirs = map(partial, (getattr(model, method) for model in models), paths)
            yield f"{method}: {shape[1]} inputs, {shape[2]:,} sigm", ours, theirs
    work = synthetic(20_000, 50, 200)
    fX, fT = str(folder / "X.h5"), str(folder / "T.h5")
    elmark.make_hdf5(work.X, fX)
    elmark.make_hdf5(work.T, fT)
    models = pair(work, "HPELM")
    yield (
        "make_hdf5: 20,000 x 50",
        *(
            partial(library.make_hdf5, work.X, path)
            for library, path in zip((elmark, peer()), paths, strict=True)
        ),
    )
    yield both(f"from files, {work.label}", models, "train", fX, fT)
    yield both("file to file, the same", models, "predict", fX, paths[0])


def calls(quick: bool) -> None:
    """Print the time of each call, and how many times as long hpelm takes."""
    table = Table("Call", "us", "hpelm", first_width=48)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTables has much to say of hpelm's files
        for rows in (sizes(), layouts(), errors(), estimators(), files(Path(folder))):
            for label, *contenders in rows:
                with contextlib.redirect_stdout(io.StringIO()):
                    times = [best_time(call, 2 if quick else 5) for call in contenders]
                table.row(label, times[0] * 1e6, f"{times[1] / times[0]:.2f}x")
