"""Whole fits with standard errors, beside other programs: ``python -m benchmarks.statistical``.

A peer is left out unless it is installed: statsmodels; depmixS4 and moveHMM, with Rscript on the
PATH; ChromHMM, which also needs ELMARK_DATA. Each runs once, and its own start-up is not counted.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import elmark
from benchmarks.harness import Table, best_time, machine
from elmark import distributions as dist
from elmark import hmm

HAMILTON = dist.Normal(lags=4, about_mean=True, shared=["lags", "variance"])
Result = tuple[float, float]
"""Seconds, and the log-likelihood."""


class Job(NamedTuple):
    """A model, the parameters that its table is drawn from, and the same fit in each peer."""

    n_rows: int
    model: hmm.HMM
    truth: dict[Any, Any]
    goal: str
    statsmodels: Callable[[Any, pd.DataFrame], Any] | None = None
    r_package: str = ""
    r_fit: str = ""
    """Code that fits `d`, and ends with the log-likelihood."""


def normal_states(n_states: int, n_rows: int, goal: str, *, covariates: bool = False) -> Job:
    """Return states that differ in mean and variance."""
    names = ["u", "v"] * covariates
    truth = {"means": 2.5 * np.arange(n_states), "covars": 1 + 0.5 * np.arange(n_states)}
    return Job(
        n_rows,
        hmm.HMM(n_states, {"y": dist.Normal()}, transition_covariates=names, start="stationary"),
        {"y": truth},
        goal,
        lambda tsa, table: tsa.MarkovRegression(
            table["y"],
            n_states,
            switching_variance=True,
            exog_tvtp=table.assign(one=1)[["one", *names]] if covariates else None,
        ),
        "depmixS4",
        f"m <- fit(depmix(y ~ 1, d, {n_states}, transition = ~ {'u + v' if covariates else 1}),"
        f" verbose = FALSE); {'' if covariates else 'standardError(m);'} logLik(m)",
    )


JOBS = {
    "2 Gaussian states, 1,000 rows": normal_states(2, 1000, "25x"),
    "3 states, 10,000 rows": normal_states(3, 10_000, "50x"),
    "Covariates on transitions, 5,000 rows": normal_states(2, 5000, "50x", covariates=True),
    "Hamilton's AR(4), 2,000 rows": Job(
        2000,
        hmm.HMM(2, {"y": HAMILTON}, start="stationary"),
        {"y": {"means": [-0.4, 1.2], "lags": [0.1, -0.05, -0.25, -0.2], "covars": 0.6}},
        "50x",
        lambda tsa, table: tsa.MarkovAutoregression(table["y"], 2, 4, switching_ar=False),
    ),
    "Gamma and von Mises, 10,000 rows": Job(
        10_000,
        hmm.HMM(2, {"step": dist.Gamma(), "angle": dist.VonMises()}),
        {
            "step": {"mean": [0.4, 3], "shape": [1, 1.5]},
            "angle": {"mean": [3, 0], "concentration": [0.6, 2]},
        },
        "next row",
        None,
        "moveHMM",
        "d$ID <- 1; d$x <- d$y <- 0; d <- d[c('ID', 'step', 'angle', 'x', 'y')];"
        "class(d) <- c('moveData', 'data.frame');"
        "m <- fitHMM(d, 2, c(0.2, 2, 0.2, 2), c(pi, 0, 1, 1)); CI(m); -m$mod$minimum",
    ),
    "3 Gaussian columns, 10,000 rows": Job(
        10_000,
        hmm.HMM(2, dict.fromkeys("abc", dist.Normal())),
        {name: {"means": [0, 1.5], "covars": [1, 1.5]} for name in "abc"},
        "",
    ),
}


def simulated(job: Job) -> pd.DataFrame:
    """Return rows from a chain that stays nine times in ten."""
    truth, n = hmm.HMM(**job.model.get_params()), job.model.n_components
    truth.startprob_, truth.emissions_ = np.full(n, 1 / n), job.truth
    truth.transmat_ = np.where(np.eye(n), 0.9, 0.1 / (n - 1))
    truth.transition_coef_ = [[[0, 0], [1, -0.5]], [[-1, 0.5], [0, 0]]]
    covariates = np.random.default_rng(0).normal(size=(job.n_rows, 2))
    return truth.sample(inputs=pd.DataFrame(covariates, columns=["u", "v"]), random_state=1)[0]


def in_elmark(job: Job, table: pd.DataFrame) -> Result:
    """Return the median over five seeds, and the lowest log-likelihood."""
    seconds, scores = [], []
    for seed in range(5):
        model = job.model.set_params(random_state=seed)
        seconds.append(best_time(lambda model=model: model.fit(table).summary(table)))
        scores.append(model.score(table))
    return float(np.median(seconds)), min(scores)


def in_statsmodels(job: Job, table: pd.DataFrame) -> Result | None:
    """Fit with its defaults, which include standard errors."""
    if job.statsmodels is None or not importlib.util.find_spec("statsmodels"):
        return None
    tsa, start = importlib.import_module("statsmodels.tsa.api"), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        result = job.statsmodels(tsa, table).fit()
    return time.perf_counter() - start, result.llf


def in_r(job: Job, table: pd.DataFrame) -> Result | None:
    """Fit with a free start. depmixS4 is timed without standard errors if there are covariates."""
    if not (job.r_package and shutil.which("Rscript")):
        return None
    script = (
        f"if (!require({job.r_package})) quit(); d <- read.csv(file('stdin')); set.seed(1);"
        f"seconds <- system.time(score <- {{{job.r_fit}}})[[3]];"
        "cat(sprintf('\\nresult %f %f', seconds, score))"
    )
    run = subprocess.run(
        ["Rscript", "-e", script], input=table.to_csv(), capture_output=True, text=True, check=True
    )
    found = re.search(r"result (\S+) (\S+)", run.stdout)
    return found and (float(found[1]), float(found[2]))


def fits(with_peers: bool) -> None:
    """Print the time of each whole fit, and how far the peers' log-likelihoods lie above ours."""
    headings = "elmark", "statsmodels", "R", "speed-up", "goal", "their log-likelihood"
    report = Table("Fit with standard errors, ms", *headings, first_width=38)
    for name, job in JOBS.items():
        seconds, score = in_elmark(job, table := simulated(job))
        peers = [peer(job, table) if with_peers else None for peer in (in_statsmodels, in_r)]
        ratio = min((peer[0] / seconds for peer in peers if peer), default=None)
        gaps = ", ".join(f"{peer[1] - score:+.3f}" for peer in peers if peer)
        report.row(
            name, 1e3 * seconds, *(peer and 1e3 * peer[0] for peer in peers), ratio, job.goal, gaps
        )


def chromhmm_step(table: pd.DataFrame) -> float | None:
    """Return the seconds of a step, from the times that it prints."""
    if not (program := shutil.which("ChromHMM")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        for cell, rows in table.groupby("cell"):
            marks = rows.drop(columns="cell").to_csv(sep="\t", index=False)
            Path(folder, f"{cell}_chr11_binary.txt").write_text(f"{cell}\tchr11\n{marks}")
        options = (
            f"-r 21 -p {elmark.get_num_threads()} -nobed -nobrowser -noenrich -noimage -noautoopen"
        )
        command = [program, "LearnModel", *options.split(), folder, f"{folder}/out", "10", "hg18"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    totals = re.findall(r"^\s*\d+\s+-[\d.]+\s+\S+\s+([\d.]+)\s*$", output, re.MULTILINE)
    return float(np.diff(np.array(totals, float)).mean())  # it prints tenths of a second


def chromatin(with_peers: bool) -> None:
    """Print the time of a step of EM, as the difference between two short fits."""
    table = pd.read_csv(Path(os.environ["ELMARK_DATA"], "tables", "chromhmm_chr11.csv.gz"))
    model = hmm.HMM(10, dist.Bernoulli(), groups="cell", n_iter=0, random_state=0).fit(table)
    model.set_params(warm_start=True, tol=-np.inf)
    few, many = (best_time(lambda n=n: model.set_params(n_iter=n).fit(table)) for n in (1, 11))
    seconds, peer = (many - few) / 10, chromhmm_step(table) if with_peers else None
    report = Table("A step of EM, ms", "elmark", "ChromHMM", "speed-up", "goal", first_width=38)
    name = "10 marks, 10 states, 1.3 million bins"
    report.row(name, 1e3 * seconds, peer and 1e3 * peer, peer and peer / seconds, "10x")


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true")
    with_peers = not parser.parse_args().no_peers
    print(machine(["statsmodels"] if importlib.util.find_spec("statsmodels") else []))
    fits(with_peers)
    if "ELMARK_DATA" in os.environ:
        chromatin(with_peers)


if __name__ == "__main__":
    main()
