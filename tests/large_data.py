import os
import signal

import h5py
import numpy as np

import elmark


def samples(rng, count=400):
    """Return inputs, two real targets, and three unequal classes in sorted order."""
    X = rng.standard_normal((count, 4))
    X = X[X[:, 0].argsort()]
    labels = np.digitize(X[:, 0], [-1, 0.2])
    return X, np.sin(X[:, :2]) + 0.1 * rng.standard_normal((count, 2)), np.eye(3)[labels]


def network(kind=elmark.HPELM, outputs=2, neurons=20, **options):
    model = kind(4, outputs, **{"norm": 1e-3, "random_state": 1} | options)
    model.add_neurons(neurons, "tanh")
    return model


def contents(path):
    with h5py.File(path) as file:
        (name,) = file.keys() - {"_p_elmark"}
        return file[name][...]


def die_once(block, marker, calls_before):
    """Return the block, but kill the first worker that comes after so many calls."""
    with marker.open("ab") as file:
        file.write(b".")
        file.flush()
        if file.tell() == calls_before + 1:
            os.kill(os.getpid(), signal.SIGKILL)
    return block
