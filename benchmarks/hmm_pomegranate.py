"""pomegranate in double precision, with its data in place and its checks turned off."""

from collections.abc import Callable
from typing import Any

import torch
from pomegranate.distributions import Categorical, Normal, Poisson
from pomegranate.hmm import DenseHMM

from benchmarks.hmm_workloads import Array, Workload

torch.set_default_dtype(torch.float64)


def _emitters(workload: Workload, p: dict[str, torch.Tensor]) -> list[Any]:
    if workload.family == "CategoricalHMM":
        return [Categorical(row[None], check_data=False) for row in p["emissionprob_"]]
    if workload.family == "PoissonHMM":
        return [Poisson(row, check_data=False) for row in p["lambdas_"]]
    kind = workload.options["covariance_type"]
    states = zip(p["means_"], p["covars_"], strict=True)
    return [Normal(mean, covar, kind, check_data=False) for mean, covar in states]


def calls(workload: Workload, X: Array) -> dict[str, Callable[[], Any]]:
    """Return each operation, with results in the form of hmmlearn's, if it has the family."""
    if workload.family in ("GMMHMM", "MultinomialHMM"):
        return {}
    batch = torch.tensor(X).reshape(workload.n_sequences, workload.length, -1)

    parameters = workload.parameters()

    def build() -> DenseHMM:
        p = {name: torch.tensor(value) for name, value in parameters.items()}
        ends = torch.ones(workload.n_states)  # so that a sequence may end anywhere at no cost
        return DenseHMM(
            _emitters(workload, p), p["transmat_"], p["startprob_"], ends, check_data=False
        )

    def em_step() -> Any:
        trained = build()
        trained.summarize(batch)
        trained.from_summaries()
        steps = trained.edges.exp()
        return steps / steps.sum(1, keepdim=True)

    model = build()
    return {
        "score": lambda: model.log_probability(batch).sum(),
        "decode": lambda: model.viterbi(batch).ravel(),
        "predict_proba": lambda: model.predict_proba(batch).reshape(len(X), -1),
        "EM step": em_step,
    }
