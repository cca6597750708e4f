import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from elmark import distributions as dist
from elmark import hmm


class OwnLogNormal(dist.Distribution):
    """The built-in family is its reference."""

    parameters: ClassVar = {"meanlog": "real", "sdlog": "positive"}

    def log_density(self, x, meanlog, sdlog):
        return -(((np.log(x) - meanlog) / sdlog) ** 2) / 2 - np.log(x * sdlog * np.sqrt(2 * np.pi))

    def estimate(self, x, weights):
        mean = np.average(np.log(x), weights=weights)
        return {
            "meanlog": mean,
            "sdlog": np.average((np.log(x) - mean) ** 2, weights=weights) ** 0.5,
        }

    def sample(self, rng, meanlog, sdlog):
        return rng.lognormal(meanlog, sdlog)

    def cdf(self, x, meanlog, sdlog):
        return stats.norm.cdf(np.log(x), meanlog, sdlog)


class OwnBernoulli(dist.Distribution):
    parameters: ClassVar = {"probability": "probability"}
    is_discrete = True

    def log_density(self, x, probability):
        return np.log(np.where(x == 1, probability, 1 - probability))

    def estimate(self, x, weights):
        return {"probability": np.average(x, weights=weights)}

    def cdf(self, x, probability):
        return np.where(x == 1, 1, 1 - probability)


def draw_table(n_rows=600):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=n_rows // 10).repeat(10)
    table = {
        "time": rng.lognormal(2 * states, 0.5 + 0.3 * states),
        "count": rng.poisson(2 + 3 * states),
        "hit": rng.binomial(1, 0.2 + 0.5 * states),
    }
    return {k: np.where(rng.random(n_rows) < 0.1, np.nan, values) for k, values in table.items()}


TABLE = draw_table()
OWN = {"time": OwnLogNormal(), "count": dist.Poisson(), "hit": OwnBernoulli()}
BUILT_IN = {"time": dist.LogNormal(), "count": dist.Poisson(), "hit": dist.Bernoulli()}


def fitted(families, table=TABLE):
    return hmm.HMM(2, families, random_state=0, tol=1e-9).fit(table)


@pytest.mark.parametrize("columns", [["time"], ["time", "hit"], ["time", "count", "hit"]])
def test_it_gives_what_the_built_in_family_gives(columns):
    own, built_in = (fitted({k: each[k] for k in columns}) for each in (OWN, BUILT_IN))
    assert own.score(TABLE) == pytest.approx(built_in.score(TABLE), abs=1e-5)
    assert_allclose(own.predict_proba(TABLE), built_in.predict_proba(TABLE), atol=1e-4)
    assert own.aic(TABLE) == pytest.approx(built_in.aic(TABLE))
    found, expected = own.summary(TABLE), built_in.summary(TABLE)
    assert list(found.names) == list(expected.names)
    assert_allclose(found.standard_errors, expected.standard_errors, 1e-3)
    assert_allclose(own.residuals(TABLE), built_in.residuals(TABLE), atol=1e-3)


def test_it_samples_streams_and_pickles():
    families = {"count": dist.Poisson(), "time": OwnLogNormal()}
    own = pickle.loads(pickle.dumps(fitted(families)))
    built_in = fitted(families | {"time": dist.LogNormal()})
    assert_allclose(*(model.sample(50)[0]["time"] for model in (own, built_in)), 1e-3)
    stream = own.stream()
    stream.push(TABLE)
    assert stream.log_prob == pytest.approx(own.score(TABLE))


def test_it_fits_an_array_in_a_file_as_in_memory(tmp_path):
    h5py = pytest.importorskip("h5py")
    X, families = np.column_stack(list(TABLE.values())), dict(enumerate(OWN.values()))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=X)
        assert fitted(families, stored).score(stored) == pytest.approx(fitted(families, X).score(X))


def test_a_value_without_a_density_is_named():
    table = TABLE | {"time": np.where(np.arange(600) == 77, -1, TABLE["time"])}
    with pytest.raises(ValueError, match=r"(time.*77|77.*time).*OwnLogNormal"):
        fitted({"count": dist.Poisson(), "time": OwnLogNormal()}, table)


def test_what_it_lacks_is_explained(tmp_path):
    model = fitted(OWN)
    with pytest.raises(NotImplementedError, match=r"write OwnBernoulli\.sample"):
        model.sample(3)
    with pytest.raises(TypeError, match="in Python"):
        model.export_c(tmp_path / "model.h", "model")
    with pytest.raises(TypeError, match="OwnLogNormal"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        ({"parameters": ["probability"]}, ValueError, "range of each parameter"),
        ({"parameters": {"probability": "unit"}}, ValueError, "range of each parameter"),
        ({"estimate": lambda self, x, weights: 0.5}, TypeError, "must return a dict"),
    ],
)
def test_a_mistake_in_the_class_is_explained(members, error, message):
    with pytest.raises(error, match=message):
        fitted({"hit": type("Mistaken", (OwnBernoulli,), members)()})
