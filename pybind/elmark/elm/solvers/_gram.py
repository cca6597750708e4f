"""The sufficient statistics of training. Those of two sets of samples add up."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elmark._core.runtime import require_memory

_LEAST_ALIGNED = 64
_STRIPS = 16
_STRIP_VALUES = (1 << 16, 1 << 24)  # worth a call; quick enough for Ctrl-C


@functools.lru_cache(maxsize=16)
def triangle(size: int) -> Sequence[tuple[slice, slice]]:
    """Return strips of rows that cover the lower triangle of a square, and little else."""
    least, most = (max(1, values // size) for values in _STRIP_VALUES)
    step = min(max(size // _STRIPS, least), most)
    return [(slice(start, start + step), slice(0, start + step)) for start in range(0, size, step)]


def zero_square(xp: Any, size: int) -> Any:
    """Return a square of zeros. A large one starts on a cache line, as NumPy's own do not."""
    if size < _LEAST_ALIGNED:
        return xp.zeros((size, size))
    values = xp.zeros(size * size + 8)
    skip = -values.ctypes.data % 64 // 8 if xp is np else 0
    return values[skip : skip + size * size].reshape(size, size)


def lower_copy(xp: Any, square: Any) -> Any:
    """Return a C-ordered square that has the same lower triangle."""
    if len(square) < _LEAST_ALIGNED:
        return square.copy()
    result = zero_square(xp, len(square))
    for strip in triangle(len(square)):
        result[strip] = square[strip]
    return result


def largest(array: Any) -> float:
    """Return ``array.max()``, which on a few values takes NumPy four times as long."""
    values = array.ravel()
    return float(values[values.argmax()])


def symmetric(xp: Any, lower: Any) -> Any:
    """Return the symmetric matrix that has this lower triangle."""
    return xp.where(xp.tri(len(lower), dtype=bool), lower, lower.T)


class Gram(NamedTuple):
    """H'H, of which only the lower triangle counts, and T'H. Both are double in any precision."""

    hh: Any
    th: Any

    @classmethod
    def zeros(cls, xp: Any, neurons: int, outputs: int) -> "Gram":
        """Return the sums of no samples, as arrays of the namespace `xp`."""
        # The solve takes as much again, and had better not fail after the samples.
        if xp is np and neurons + outputs >= _LEAST_ALIGNED:
            require_memory(16 * neurons * (neurons + outputs), f"training {neurons:,} neurons")
        return cls(zero_square(xp, neurons), xp.zeros((outputs, neurons)))

    def add(self, other: "Gram", factor: float = 1) -> None:
        """Add `other` times `factor`, in place."""
        for strip in triangle(len(self.hh)):
            ours = self.hh[strip]
            ours += other.hh[strip] if factor == 1 else factor * other.hh[strip]
        ours = self.th
        ours += other.th if factor == 1 else factor * other.th

    def merged(self, other: "Gram", xp: Any = np) -> "Gram":
        """Return the sums of the samples of both, and change neither."""
        total = Gram.zeros(xp, len(self.hh), len(self.th))
        total.add(self)
        total.add(other)
        return total

    def take(self, xp: Any, neurons: Any, are_sorted: bool = False) -> "Gram":
        """Return the sums of some neurons, in the order given."""
        neurons = xp.asarray(neurons)
        hh = self.hh if are_sorted else symmetric(xp, self.hh)
        hh = hh.take(neurons, axis=0).take(neurons, axis=1)
        return Gram(hh, self.th.take(neurons, axis=1))
