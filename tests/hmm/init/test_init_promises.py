"""Converged default fits do not depend on where the data lie, and hold on new data."""

import numpy as np
import pytest

from benchmarks.fit_problems import CHAINS, KINDS, problem
from elmark import hmm
from hmm_models import assert_same_parameters
from large_fixtures import dataset_of  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::elmark.hmm.UnusedStateWarning")
SEEDS = range(2000, 2000 + len(CHAINS))


def fitted(task, X=None):
    model = task.unfitted(random_state=0).fit(task.X if X is None else X, task.lengths)
    assert model.monitor_.converged
    return model


def assert_same_fit(model, other):
    assert model.monitor_.iter == other.monitor_.iter
    assert_same_parameters(model, other, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_gives_the_fit_of_an_array(kind, seed, dataset_of):  # noqa: F811
    task = problem(kind, "small", seed)
    assert_same_fit(fitted(task, dataset_of(task.X)), fitted(task))


@pytest.mark.parametrize("kind", ["GMM", "GMM full", "Poisson"])
def test_dask_gives_the_fit_of_an_array(kind):
    task = problem(kind, "small", SEEDS[0])
    chunked = pytest.importorskip("dask.array").from_array(task.X, (len(task.X) // 3, -1))
    assert_same_fit(fitted(task, chunked), fitted(task))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_subclass_that_only_calls_super_gives_the_same_fit(kind, seed):
    task = problem(kind, "tiny", seed)

    class Subclass(getattr(hmm, task.family)):
        def _init(self, X, lengths=None):
            super()._init(X, lengths)

        def _do_mstep(self, stats):
            super()._do_mstep(stats)

    model = Subclass(**task.options, random_state=0).fit(task.X, task.lengths)
    assert_same_fit(model, fitted(task))


@pytest.mark.parametrize("kind", KINDS)
def test_new_data_score_about_as_under_the_truth(kind):

    against_truth, against_optimum = [], []
    for seed in range(2000, 2008):
        task, rng = problem(kind, "small", seed), np.random.default_rng(seed)
        truth, optimum = task.truth(), task.truth().fit(task.X, task.lengths)
        new = [truth.sample(length, rng)[0] for length in task.lengths]
        scores = [model.score(new) / len(task.X) for model in (truth, optimum, fitted(task))]
        if np.isfinite(scores[1]):  # or else a symbol is new
            against_truth.append(scores[0] - scores[2])
            against_optimum.append(scores[1] - scores[2])
    assert np.median(against_truth) < 0.02
    assert max(against_optimum) < 0.05
