"""Quiet and active periods in the yearly count of major earthquakes, 1900-2006.

The counts are the USGS's, as Zucchini and MacDonald use them in *Hidden Markov Models for Time
Series*. The file has the columns year and count.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from elmark import hmm


def main() -> None:
    """Choose the number of regimes by AIC, list them, and forecast."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--plot", type=Path, metavar="IMAGE", help="also draw the regimes")
    arguments = parser.parse_args()
    years, counts = np.loadtxt(arguments.csv, dtype=int, delimiter=",", skiprows=1, unpack=True)

    models = [hmm.PoissonHMM(n, random_state=0).fit(counts) for n in (1, 2, 3, 4)]
    print("states  log-likelihood     AIC  rates")
    for model in models:
        rates = " ".join(f"{rate:.1f}" for rate in np.sort(model.lambdas_[:, 0]))
        print(
            f"{model.n_components:6} {model.score(counts):15.3f} {model.aic(counts):7.1f}  {rates}"
        )

    best = min(models, key=lambda model: model.aic(counts))
    best.state_labels = [f"{rate:.1f} a year" for rate in best.lambdas_[:, 0]]
    path = best.predict(counts)
    print(f"\nregimes of the {best.n_components}-state model")
    for label, run in itertools.groupby(zip(years, path, strict=True), key=lambda pair: pair[1]):
        span = [year for year, _ in run]
        print(f"  {span[0]}-{span[-1]}  {label}")

    forecast = best.forecast(counts)
    print(f"\nexpected in {years[-1] + 1}: {forecast.mean[0, 0]:.1f}")

    if arguments.plot:
        from elmark import plot

        axes = plot.states(counts, path, x=years)
        axes.set(xlabel="year", ylabel="major earthquakes")
        axes.figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
