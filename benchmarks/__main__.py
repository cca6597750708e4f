"""The speed figures of the manual, and the README's chart. Run ``python -m benchmarks``.

--quick takes under two minutes: the main tables alone, with fewer runs and smaller ELM sets, and
without pomegranate and librosa, which lead no cell.
"""

import argparse
import os
from pathlib import Path

from benchmarks import chart, contention, elm, hmm
from benchmarks.harness import machine


def main() -> None:
    """Print the tables, and draw the chart."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--chart", type=Path, default=Path("speed.svg"), help="where to draw it")
    arguments = parser.parse_args()
    quick = arguments.quick
    print(machine([*(hmm.MAIN_PEERS if quick else hmm.PEERS), "hpelm"]))
    panels = {
        "HMMs, against the fastest peer": hmm.targets(quick),
        "ELMs, against hpelm": elm.training(True, not quick and "ELMARK_DATA" in os.environ, quick),
    }
    chart.draw(panels, machine(), arguments.chart)
    print(f"\nThe chart is in {arguments.chart}.")
    if quick:
        return
    for name, part in hmm.PARTS.items():
        if name != "targets":
            part()
    elm.selection(quick)
    elm.calls(quick)
    contention.report()


if __name__ == "__main__":
    main()
