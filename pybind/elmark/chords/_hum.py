"""Detects mains hum with a harmonic sieve (Duifhuis, Willems and Sluyter, 1982).

Harmonics 4, 5 and 6 of any tone are a major triad, and chroma keeps neither their level nor their
exact frequencies. So hum has to be told from a chord here, in the spectrum.
"""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

_WINDOW, _BLOCK_WINDOWS = 8192, 64
_MAINS_HERTZ = np.add.outer([50, 60], np.linspace(-0.2, 0.2, 21)).ravel()
_MESH_HERTZ, _MESH_SHARE = 0.4, 2e-4  # a tempered major third is 8e-3 above the harmonic one
_LOWEST_HERTZ = 40
_BAND_BINS, _OVER_NOISE, _UNDER_STRONGEST = 64, 5, 3e-3
_LEAST_SHARE = 0.9


def is_hum(samples: NDArray[np.float32], rate: int, times: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Tell the `times`, in samples, at which the only partials are harmonics of 50 or 60 Hz."""
    windows = sliding_window_view(samples, min(_WINDOW, len(samples)))
    length = windows.shape[1]
    starts = np.append(np.arange(0, len(windows) - 1, _WINDOW // 4), len(windows) - 1)
    taper = np.hanning(length).astype(np.float32)
    found = np.zeros(len(samples), bool)
    for block in np.split(starts, range(_BLOCK_WINDOWS, len(starts), _BLOCK_WINDOWS)):
        amplitudes = np.abs(scipy.fft.rfft(windows[block] * taper, _WINDOW))[:, :-1]
        for start in block[_passes_sieve(amplitudes, rate / _WINDOW)]:
            found[start : start + length] = True
    return found.take(times, mode="clip")


def _passes_sieve(amplitudes: NDArray[np.float32], bin_hertz: float) -> NDArray[np.bool_]:
    rows, bins, weights = _partials(amplitudes, round(_LOWEST_HERTZ / bin_hertz))
    hertz, n = (bins * bin_hertz).astype(np.float32), len(amplitudes)
    mesh = _MESH_HERTZ + _MESH_SHARE * hertz
    passed = [
        np.bincount(rows, weights * (abs(hertz - mains * np.rint(hertz / mains)) < mesh), n)
        for mains in _MAINS_HERTZ.tolist()
    ]
    return np.asarray(np.max(passed, axis=0) > _LEAST_SHARE * np.bincount(rows, weights, n))


def _partials(
    amplitudes: NDArray[np.float32], lowest_bin: int
) -> tuple[NDArray[np.intp], NDArray[np.floating], NDArray[np.floating]]:
    """Return the row, the fractional bin and the log prominence of each peak above the noise."""
    bands = np.sort(amplitudes.reshape(len(amplitudes), -1, _BAND_BINS), axis=2)
    floor = np.maximum(
        _OVER_NOISE * bands[:, :, _BAND_BINS // 2].repeat(_BAND_BINS, axis=1),
        _UNDER_STRONGEST * amplitudes[:, lowest_bin:].max(axis=1, keepdims=True),
    )
    left, peak, right = amplitudes[:, :-2], amplitudes[:, 1:-1], amplitudes[:, 2:]
    is_partial = peak > np.maximum(np.maximum(left, right), floor[:, 1:-1])
    is_partial[:, :lowest_bin] = False
    rows, bins = at = np.nonzero(is_partial)
    offsets = 2 * (right[at] - left[at]) / (left[at] + 2 * peak[at] + right[at])  # exact for Hann
    return rows, bins + 1 + offsets, np.log(peak[at] / floor[rows, bins + 1])
