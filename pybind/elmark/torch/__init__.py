"""CRF and CTC for PyTorch, computed by the C core. Needs the extra ``torch``.

CPU tensors of float32 or float64 are read in place. Others are copied to the host, half precision
as float32, and the results return to their device.
"""

from elmark.torch._crf import CRF
from elmark.torch._ctc import ctc_loss, forced_align
from elmark.torch._partition import log_partition

__all__ = ["CRF", "ctc_loss", "forced_align", "log_partition"]
