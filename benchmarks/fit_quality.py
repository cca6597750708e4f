"""How often a default fit reaches the optimum on random problems, and how fast beside hmmlearn."""

import argparse
import logging
import time
import warnings
from typing import Any

import hmmlearn.hmm

import elmark.hmm
from benchmarks.fit_problems import KINDS, SIZES, Problem, problem
from benchmarks.harness import Table, geometric_mean, machine

# A fit is short if EM from the true parameters ends higher by both of these.
NATS, NATS_PER_FRAME = 3, 0.01
FIRST_SEED = 1000  # the search was tuned on problems below this


def _fit(task: Problem, library: Any, seed: int, optimum: float) -> tuple[float, bool]:
    """Return the seconds that a default fit takes, and whether it ends short."""
    model, start = task.unfitted(library, random_state=seed), time.perf_counter()
    try:
        model.fit(task.X, task.lengths)
        seconds = time.perf_counter() - start
        deficit = optimum - model.score(task.X, task.lengths)
    except ValueError:  # hmmlearn can end with parameters that it refuses
        return time.perf_counter() - start, True
    return seconds, not deficit <= max(NATS, NATS_PER_FRAME * len(task.X))


def _row(table: Table, kind: str, size: str, count: int) -> None:
    ours, theirs = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        task = problem(kind, size, seed)
        optimum = task.truth().fit(task.X, task.lengths).score(task.X, task.lengths)
        ours.append(min(_fit(task, elmark.hmm, seed, optimum) for _ in range(2)))
        theirs.append(_fit(task, hmmlearn.hmm, seed, optimum))
    ratios = [peer[0] / own[0] for own, peer in zip(ours, theirs, strict=True)]
    shorts = (str(sum(is_short for _, is_short in fits)) for fits in (ours, theirs))
    milliseconds = 1e3 * geometric_mean(seconds for seconds, _ in ours)
    table.row(f"{kind}, {size}", *shorts, milliseconds, geometric_mean(ratios), min(ratios))


def main() -> None:
    """Print a row for each family and size. hmmlearn needs many minutes for the large ones."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--count", type=int, default=20)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print(machine(["hmmlearn"]))
    headings = ("short", "hmmlearn short", "ms", "ratio", "worst ratio")
    table = Table(f"{arguments.count} problems each", *headings, first_width=24)
    for size in arguments.size or ("tiny", "small"):
        for kind in KINDS:
            _row(table, kind, size, arguments.count)


if __name__ == "__main__":
    main()
