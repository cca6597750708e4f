"""The helpers of ``hpelm.modules``."""

from elmark.modules.hdf5_tools import make_hdf5, normalize_hdf5
from elmark.modules.mrsr import mrsr
from elmark.modules.mrsr2 import mrsr2
from elmark.modules.rbf_param import rbf_param

__all__ = ["make_hdf5", "mrsr", "mrsr2", "normalize_hdf5", "rbf_param"]
