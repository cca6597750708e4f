"""Default fits against those that other programs have published."""

from typing import Any, NamedTuple

import pandas as pd
import pytest

from elmark import distributions as dist
from elmark import hmm


class Case(NamedTuple):
    file: str
    emissions: Any
    settings: dict
    log_likelihood: float
    estimates: dict
    """By name in the summary, with {0} and {1} for the published states; each with its error."""
    slack: float = 1e-3
    n_states: int = 2
    prepare: Any = None


def stays(p00, p10):
    return {"transition[{0}, {0}]": p00, "transition[{1}, {0}]": p10}


def pair(name, first, second, last=""):
    return {f"{name}[{{0}}{last}]": first, f"{name}[{{1}}{last}]": second}


HAMILTON = dist.Normal(lags=4, about_mean=True, shared=["lags", "variance"])
STATIONARY = {"start": "stationary"}
SPEED = {"rt": dist.Normal(), "corr": dist.Categorical()}
CASES = {
    "hamilton (EViews)": Case(
        "tables/hamilton_gnp.csv",
        {"rgnp": HAMILTON},
        STATIONARY,
        -181.26339,
        stays((0.754673, 0.096519), (0.095915, 0.037736))
        | pair("rgnp.mean", (-0.358811, 0.264540), (1.163516, 0.074519))
        | {
            "rgnp.lag[1]": (0.013486, 0.119994),
            "rgnp.lag[2]": (-0.057521, 0.137663),
            "rgnp.lag[3]": (-0.246983, 0.106910),
            "rgnp.lag[4]": (-0.212923, 0.110531),
        },
    ),
    "filardo (statsmodels)": Case(
        "tables/filardo.csv",
        {"dlip": HAMILTON},
        STATIONARY | {"transition_covariates": ["leading"]},
        -586.5718,
        pair("dlip.mean", (0.517298, 0.07714), (-0.865888, 0.15303)),
        prepare=lambda table: table.assign(leading=table["dmdlleading"].shift())[1:],
    ),
    "fedfunds (Stata)": Case(
        "tables/fedfunds.csv",
        {"fedfunds": dist.Normal(shared=["variance"])},
        STATIONARY,
        -508.63592,
        stays((0.9820939, 0.0104002), (0.0503587, 0.0268434))
        | pair("fedfunds.mean", (3.70877, 0.1767083), (9.556793, 0.2999889)),
    ),
    "fedfunds, one lag (Stata)": Case(
        "tables/fedfunds.csv",
        {"fedfunds": dist.Normal(lags=1, shared=["variance"])},
        STATIONARY,
        -264.71069,
        pair("fedfunds.lag", (0.7631424, 0.0337234), (1.061174, 0.0185031), ", 1"),
    ),
    "areturns (Stata)": Case(
        "tables/areturns.csv",
        {"areturns": dist.Normal(lags=1)},
        STATIONARY,
        -745.7977,
        stays((0.7530865, 0.0634387), (0.6825357, 0.0662574)),
    ),
    "speed (depmixS4)": Case(
        "speed.csv",
        SPEED,
        {"groups": "series"},
        -296.107777,
        {"transition[{0}, {0}]": (0.898849, 0.023800), "transition[{1}, {1}]": (0.916403, 0.017919)}
        | pair("rt.mean", (5.520538, 0.017022), (6.391761, 0.015986))
        | pair("corr.probability", (0.527934, 0.037121), (0.901484, 0.019465), ", cor"),
    ),
    "speed, pay-off (depmixS4)": Case(
        "speed.csv",
        SPEED,
        {"groups": "series", "transition_covariates": ["before"]},
        -248.972202,
        {},
        prepare=lambda table: table.assign(before=table.groupby("series")["Pacc"].shift()),
    ),
    "biofam (seqHMM)": Case(
        "tables/biofam3c.csv.gz",
        dict.fromkeys(["married", "children", "left"], dist.Categorical()),
        {"groups": "id"},
        -14245.0,
        {},
        0.05,
        5,
    ),
    "elk (moveHMM)": Case(
        "tables/elk.csv",
        {"step": dist.Gamma(zero_mass=True), "angle": dist.VonMises()},
        {"groups": "ID", "transition_covariates": ["dist_water"]},
        -1884.7466,
        {},
    ),
    "chromatin (ChromHMM)": Case(
        "tables/chromhmm_chr11.csv.gz", dist.Bernoulli(), {"groups": "cell"}, -742604, {}, 0.5, 10
    ),
}
MARKS = {"chromatin (ChromHMM)": pytest.mark.slow}


def fits(case, data_dir, seeds):
    table = pd.read_csv(data_dir / case.file)
    table = case.prepare(table) if case.prepare else table
    models = (
        hmm.HMM(case.n_states, case.emissions, random_state=s, **case.settings) for s in seeds
    )
    return table, [model.fit(table) for model in models]


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, ())) for name in CASES])
def test_nine_seeds_in_ten_reach_the_published_fit(name, data_dir):
    case = CASES[name]
    table, models = fits(case, data_dir, range(10))
    gains = [model.score(table) - case.log_likelihood for model in models]
    assert sum(gain > -case.slack for gain in gains) >= 9, gains
    for model, gain in zip(models, gains, strict=True):
        if case.estimates and abs(gain) < case.slack:
            assert_estimates(model.summary(table), case.estimates)


def assert_estimates(summary, published):
    key, (value, _) = next(iter(published.items()))
    order = min([(0, 1), (1, 0)], key=lambda order: abs(summary[key.format(*order)][0] - value))
    for key, (value, error) in published.items():
        found = summary[key.format(*order)]
        assert found[0] == pytest.approx(value, abs=0.03 * error), key
        assert found[1] == pytest.approx(error, rel=0.02), key
