"""The sufficient statistics of training. Those of two sets of samples add up."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elmark._runtime import require_memory

_STRIPS = 16
_STRIP_VALUES = (1 << 16, 1 << 24)  # worth a call; quick enough for Ctrl-C


def triangle(size: int) -> Iterator[tuple[slice, slice]]:
    """Yield strips of rows that cover the lower triangle of a square, and little else."""
    least, most = (max(1, values // size) for values in _STRIP_VALUES)
    step = min(max(size // _STRIPS, least), most)
    for start in range(0, size, step):
        yield slice(start, start + step), slice(0, start + step)


def zero_square(xp: Any, size: int) -> Any:
    """Return a square of zeros that starts on a cache line, as NumPy's own do not."""
    values = xp.zeros(size * size + 8)
    skip = -values.ctypes.data % 64 // 8 if xp is np else 0
    return values[skip : skip + size * size].reshape(size, size)


def symmetric(xp: Any, lower: Any) -> Any:
    """Return the symmetric matrix that has this lower triangle."""
    return xp.where(xp.tri(len(lower), dtype=bool), lower, lower.T)


class Sums(NamedTuple):
    """H'H, of which only the lower triangle counts, and T'H. Both are double in any precision."""

    hh: Any
    th: Any

    @classmethod
    def zeros(cls, xp: Any, neurons: int, outputs: int) -> "Sums":
        """Return the sums of no samples, as arrays of the namespace `xp`."""
        if xp is np:  # the solve takes as much again, and had better not fail after the samples
            require_memory(16 * neurons * (neurons + outputs), f"training {neurons:,} neurons")
        return cls(zero_square(xp, neurons), xp.zeros((outputs, neurons)))

    def add(self, other: "Sums", factor: float = 1) -> None:
        """Add `other` times `factor`, in place."""
        for strip in triangle(len(self.hh)):
            self.hh[strip] += other.hh[strip] if factor == 1 else factor * other.hh[strip]
        self.th[...] += factor * other.th

    def merged(self, other: "Sums", xp: Any = np) -> "Sums":
        """Return the sums of the samples of both, and change neither."""
        total = Sums.zeros(xp, len(self.hh), len(self.th))
        total.add(self)
        total.add(other)
        return total

    def take(self, xp: Any, neurons: Any) -> "Sums":
        """Return the sums of some neurons, in the order given."""
        neurons = xp.asarray(neurons)
        hh = symmetric(xp, self.hh).take(neurons, axis=0).take(neurons, axis=1)
        return Sums(hh, self.th.take(neurons, axis=1))
