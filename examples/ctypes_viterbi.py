"""Decode the rolls of a casino that sometimes loads its die, through ctypes and the C API."""

import ctypes

import numpy as np
from numpy.ctypeslib import as_ctypes

import elmark

c = elmark.ctypes_library()


def check(status: int) -> None:
    """Raise the library's own account of a failed call."""
    if status < 0:
        raise RuntimeError(c.elmark_last_error().decode())


def main() -> None:
    """Print the rolls, and below each whether the die was fair or loaded."""
    startprob = np.array([0.5, 0.5])
    transmat = np.array([[0.95, 0.05], [0.1, 0.9]])
    emissionprob = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
    text = "315116246446644245311321631164152133625144543631656626566666"
    symbols = np.array([int(roll) - 1 for roll in text], dtype=np.uint8)

    chain = c.elmark_chain(2, as_ctypes(startprob), as_ctypes(transmat.ravel()))
    emissions = c.elmark_emissions(c.ELMARK_CATEGORICAL, 2, 6, as_ctypes(emissionprob.ravel()))
    frames = c.elmark_matrix(symbols.ctypes.data, c.ELMARK_UINT8, len(symbols), 1)
    data = c.elmark_sequences(frames, n_sequences=1)

    hmm = ctypes.POINTER(c.elmark_hmm)()
    check(c.elmark_hmm_create(chain, emissions, c.ELMARK_FLOAT64, hmm))
    log_prob, path = ctypes.c_double(), np.empty(len(symbols), dtype=np.int64)
    try:
        check(c.elmark_hmm_viterbi(hmm, data, log_prob, as_ctypes(path)))
    finally:
        c.elmark_hmm_destroy(hmm)
    print(text)
    print("".join("FL"[state] for state in path))
    print(f"log probability {log_prob.value:.4f}")


if __name__ == "__main__":
    main()
