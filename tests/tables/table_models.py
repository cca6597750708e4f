"""Small tables and models, and what enumerating every path says of a switching autoregression."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal

from elmark import distributions as dist
from elmark import hmm

TRANSMAT = np.array([[0.85, 0.15], [0.3, 0.7]])


def panel(seed=0, lengths=(70, 40, 90)):
    """Return three people's rows, one person after another."""
    rng, count = np.random.default_rng(seed), sum(lengths)
    truth = np.cumsum(rng.random(count) < 0.1) % 2
    dose, site = rng.normal(size=count), rng.choice(["north", "east", "west"], count)
    return pd.DataFrame(
        {
            "who": np.repeat(["ann", "cy", "bo"], lengths),
            "note": rng.choice(["", "late", None], count),
            "y": 5 * truth + dose + (site == "west") + rng.normal(size=count),
            "visits": rng.poisson(1 + 6 * truth),
            "mood": np.where(rng.random(count) < 0.2 + 0.6 * truth, "good", "bad"),
            "dose": dose,
            "site": site,
            "truth": np.array(["low", "high"])[truth],
        },
        index=pd.RangeIndex(1000, 1000 + count),
    )


def interleaved(table, column="who"):
    """Return the rows by their place within their group."""
    return table.iloc[np.argsort(table.groupby(column).cumcount().to_numpy(), kind="stable")]


def panel_model(**settings):
    emissions = {
        "y": dist.Normal(["dose", "site"], lags=1, shared=["covariates"]),
        "visits": dist.Poisson(),
        "mood": dist.Categorical(),
    }
    defaults = {"transition_covariates": ["dose"], "groups": "who", "random_state": 0}
    return hmm.HMM(2, emissions, **defaults | settings)


def preset(family, outputs, seed=0, **settings):
    """Return a model of one `Normal` with random parameters, always with all their axes."""
    rng, d = np.random.default_rng(seed), len(outputs)

    def draw(setting, *shape):
        return rng.normal(size=(1 if setting in family.shared else 2, d, *shape))

    roots, own = draw("variance", d), {}
    if family.intercept:
        has_slopes = (family.covariates or family.lags) and not family.about_mean
        own["intercept" if has_slopes else "means"] = 2 * draw("intercept")
    if family.covariates:
        own["coef"] = draw("covariates", len(family.covariates))
    if family.lags:
        own["lags"] = 0.25 * draw("lags", family.lags * d)
    own["covars"] = roots @ roots.swapaxes(1, 2) / 4 + np.eye(d) / 2
    model = hmm.HMM(2, {tuple(outputs): family}, random_state=seed, **settings)
    model.startprob_, model.transmat_ = [0.4, 0.6], TRANSMAT
    model.emissions_ = {tuple(outputs): own}
    return model


def path_scores(model, table):
    """Return every path of a `preset` model, and its joint log probability by the textbook."""
    ((outputs, family),), (own,) = model.emissions.items(), model.emissions_.values()
    y, x = table[list(outputs)].to_numpy(), table[list(family.covariates)].to_numpy()
    d, p = y.shape[1], family.lags

    def of(name, state, default):
        return own[name][state % len(own[name])] if name in own else default

    def level(t, state):
        constant = of("intercept", state, of("means", state, 0))
        return constant + of("coef", state, np.zeros((d, 0))) @ x[t]

    paths, densities, scores = list(itertools.product(range(2), repeat=len(y))), {}, []
    for path in paths:
        score = np.log(model.startprob_[path[0]]) + np.log(TRANSMAT[path[:-1], path[1:]]).sum()
        for t in range(p, len(y)):
            if (key := (t, *path[t - p : t + 1])) not in densities:
                mean = level(t, path[t])
                for k in range(1, p + 1):
                    lagged = y[t - k] - family.about_mean * level(t - k, path[t - k])
                    mean = mean + of("lags", path[t], None)[:, (k - 1) * d : k * d] @ lagged
                densities[key] = multivariate_normal.logpdf(y[t], mean, of("covars", path[t], 0))
            score += densities[key]
        scores.append(score)
    return np.array(paths), np.array(scores)
