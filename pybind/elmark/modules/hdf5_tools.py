"""The tools for HDF5 files, under the path that hpelm gives them."""

from elmark._data.conversion import make_hdf5
from elmark._data.normalization import normalize_hdf5

__all__ = ["make_hdf5", "normalize_hdf5"]
