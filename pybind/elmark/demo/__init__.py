"""Finds the AT-rich and GC-rich stretches of the phage lambda genome.

The sequence is the public INSDC record NC_001416.1, the genome of Enterobacteria phage lambda,
as Debian's bowtie2-examples package carries it.
"""

import gzip
import itertools
import time
from importlib import resources

import numpy as np
from numpy.typing import NDArray

import elmark
from elmark.hmm import CategoricalHMM


def lambda_genome() -> NDArray[np.uint8]:
    """Return the 48,502 bases, with A, C, G and T as 0 to 3."""
    fasta = gzip.decompress(resources.files(__name__).joinpath("lambda_phage.fa.gz").read_bytes())
    bases = b"".join(fasta.splitlines()[1:])
    return np.frombuffer(bases.translate(bytes.maketrans(b"ACGT", bytes(range(4)))), np.uint8)


def starting_model() -> CategoricalHMM:
    """Return two states that lean to AT and to GC and last about 1,000 bases."""
    model = CategoricalHMM(2, init_params="", tol=1e-6, state_labels=["AT-rich", "GC-rich"])
    model.startprob_ = [0.5, 0.5]
    model.transmat_ = [[0.999, 0.001], [0.001, 0.999]]
    model.emissionprob_ = [[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]]
    return model


def run() -> None:
    """Fit and decode the model, and print what it found."""
    genome, model = lambda_genome(), starting_model()
    began = time.perf_counter()
    path = model.fit(genome).predict(genome)
    seconds = time.perf_counter() - began

    monitor = model.monitor_
    print(f"Phage lambda (NC_001416.1), {len(genome):,} bases, two hidden states\n")
    print(f"log-likelihood  {monitor.history[0]:.4f} at the start")
    print(f"                {model.score(genome):.4f} after {monitor.iter} steps of Baum-Welch\n")
    print(f"{'start':>7} {'end':>7}  {'state':<8} {'GC':>6}")
    bounds = [0, *(np.flatnonzero(path[1:] != path[:-1]) + 1), len(path)]
    for start, end in itertools.pairwise(bounds):
        gc_share = np.isin(genome[start:end], (1, 2)).mean()
        print(f"{start:>7} {end:>7}  {path[start]:<8} {gc_share:>6.1%}")
    print(
        f"\nfitted and decoded in {seconds * 1e3:.1f} ms; "
        f"back end {elmark.backend()}, threads {elmark.get_num_threads()}"
    )
