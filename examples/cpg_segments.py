"""Segments of a DNA sequence that are rich in CpG: a C followed by a G.

Written for the human HLA class I region, INSDC record BA000025.2, as a gzipped FASTA file. Most of
a vertebrate genome has lost its CpGs; islands that keep them mark the starts of genes.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from elmark import hmm


def read_bases(path: Path) -> NDArray[np.uint8]:
    """Return the letters of the first record, in upper case."""
    record = gzip.decompress(path.read_bytes()).split(b">")[1]
    return np.frombuffer(b"".join(record.splitlines()[1:]).upper(), np.uint8)


def main() -> None:
    """Learn two regimes from the whole sequence, and list the longest islands."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fasta", type=Path)
    bases = read_bases(parser.parse_args().fasta)
    is_c, is_g = bases == ord("C"), bases == ord("G")
    is_cpg = np.append(is_c[:-1] & is_g[1:], False)

    model = hmm.CategoricalHMM(2, init_params="", state_labels=["background", "island"])
    model.startprob_ = [0.5, 0.5]
    model.transmat_ = [[0.9999, 0.0001], [0.001, 0.999]]
    model.emissionprob_ = [[0.99, 0.01], [0.9, 0.1]]
    in_island = model.fit(is_cpg).predict(is_cpg) == "island"

    def describe(where: slice | NDArray[np.bool_]) -> str:
        c, g, cpg = is_c[where].mean(), is_g[where].mean(), is_cpg[where].mean()
        return f"GC {c + g:.0%}, CpG observed/expected {cpg / (c * g):.2f}"

    islands = np.flatnonzero(np.diff(in_island, prepend=False, append=False)).reshape(-1, 2)
    print(f"{len(islands)} islands cover {in_island.mean():.1%} of {len(bases):,} bases")
    print(f"islands:    {describe(in_island)}")
    print(f"background: {describe(~in_island)}\n")
    for start, end in sorted(islands, key=lambda island: island[0] - island[1])[:10]:
        print(f"{start:9,} {end:9,}  {describe(slice(start, end))}")


if __name__ == "__main__":
    main()
