"""Semi-Markov fits beside R's mhsmm: ``python -m benchmarks.durations``.

mhsmm is left out unless Rscript is on the PATH and has it. It has no start of its own, so it is
given one; elmark is timed from that start, and also with its own search.
"""

import io
import shutil
import subprocess
from typing import Any

import numpy as np

from benchmarks.harness import Table, best_time, machine
from elmark import hmm

MEANS, RATES = [-0.2, 1.2, 2.2], [20, 20, 20]
MHSMM = f"""
if (!require(mhsmm, quietly = TRUE)) quit()
x <- scan(file("stdin"), quiet = TRUE)
start <- hsmmspec(rep(1 / 3, 3), (1 - diag(3)) / 2, list(mu = c{(*MEANS,)}, sigma = rep(1, 3)),
    list(lambda = c{(*RATES,)}, shift = rep(1, 3), type = "poisson"), dnorm.hsmm)
seconds <- system.time(fit <- hsmmfit(x, start, mstep = mstep.norm, M = 100))[[3]]
cat(seconds, length(fit$loglik), tail(fit$loglik, 1), fit$yhat - 1)
"""


def simulated(seed: int, n_frames: int = 10_000) -> tuple[Any, Any]:
    """Return means 0, 1 and 2 in unit noise, which last 1 + Poisson(15, 30, 45), and the states."""
    truth = hmm.GaussianHMM(3, durations="poisson")
    truth.startprob_, truth.transmat_ = np.full(3, 1 / 3), (1 - np.eye(3)) / 2
    truth.means_, truth.covars_ = np.arange(3.0)[:, None], np.ones((3, 1))
    truth.duration_means_ = [16, 31, 46]
    return truth.sample(n_frames, seed)


def from_the_same_start(X: Any) -> hmm.GaussianHMM:
    """Fit from the parameters that mhsmm is given."""
    model = hmm.GaussianHMM(3, durations="poisson", init_params="")
    model.startprob_, model.transmat_ = np.full(3, 1 / 3), (1 - np.eye(3)) / 2
    model.means_, model.covars_ = np.array(MEANS)[:, None], np.ones((3, 1))
    model.duration_means_ = np.add(RATES, 1.0)
    return model.fit(X)


def in_mhsmm(X: Any) -> Any:
    """Return its seconds, steps and log-likelihood, and then its smoothed path; or nothing."""
    if not shutil.which("Rscript"):
        return []
    np.savetxt(text := io.StringIO(), X)
    run = subprocess.run(
        ["Rscript", "-e", MHSMM], input=text.getvalue(), capture_output=True, text=True, check=True
    )
    return np.array(run.stdout.split(), float)


def main() -> None:
    """Print each fit's time, and the share of frames that it gets right."""
    print(machine())
    X, states = simulated(0)
    headings = "ms", "steps", "log-likelihood", "frames right, %", "speed-up"
    report, peer = Table("3 states, 10,000 frames", *headings), in_mhsmm(X)
    if len(peer):
        right = 100 * np.mean(peer[3:] == states)
        report.row(
            "mhsmm, Poisson up to 100", 1e3 * peer[0], f"{peer[1]:.0f}", f"{peer[2]:.2f}", right
        )
    settings = [{"durations": name} for name in ("poisson", "negative-binomial", "table")]
    fits: dict[str, Any] = {"Poisson, from mhsmm's start": from_the_same_start}
    for setting in (*settings, {"n_stages": 10}, {"durations": None}):
        name = ", ".join(f"{key}={value!r}" for key, value in setting.items())
        fits[name] = lambda X, own=setting: hmm.GaussianHMM(3, random_state=0, **own).fit(X)
    for name, fit in fits.items():
        seconds, model = best_time(lambda fit=fit: fit(X)), fit(X)
        path = model.means_.ravel().argsort().argsort()[model.predict(X)]
        ratio = peer[0] / seconds if len(peer) and model.durations == "poisson" else None
        quality = f"{model.score(X):.2f}", 100 * np.mean(path == states)
        report.row(name, 1e3 * seconds, str(model.monitor_.iter), *quality, ratio)


if __name__ == "__main__":
    main()
