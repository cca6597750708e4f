"""Bass and treble chroma from sound, by the method of Mauch and Dixon (2010).

A spectrum with three bins per semitone is tuned, whitened, and explained as a non-negative sum of
notes, which are then folded into one octave.
"""

import functools
import math

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from elmark.chords._hum import is_hum
from elmark.chords._timeline import FRAME_SECONDS

Table = NDArray[np.float32]

SAMPLE_RATE = 11025
_HOP, _WINDOW = round(FRAME_SECONDS * SAMPLE_RATE), 4096
_LEAD = 1024  # samples before a frame's time; chroma then changes when Billboard's does
_BLOCK_FRAMES = 256

_NOTES = np.arange(84)  # semitones above A0
_A0_HERTZ = 27.5
_BINS = np.arange(-3, 3 * len(_NOTES)) / 3  # the same unit
_N_PARTIALS, _PARTIAL_DECAY = 20, 0.7
_WHITENING_BINS = 19
_RUMBLE_SHARE = 0.01
_FIT_STEPS = 60

# A frame is silent if its strongest partial is this far below full scale, or below the song's.
_SILENT_AMPLITUDE, _SILENT_RATIO = 1e-5, 1e-3


def chroma_of(samples: Table) -> Table:
    """Return the (frames, 24) chroma of one channel at SAMPLE_RATE."""
    spectrum = _log_frequency_spectrum(samples)
    middles = _HOP * np.arange(len(spectrum)) + _WINDOW // 2 - _LEAD
    spectrum[is_hum(samples, SAMPLE_RATE, middles)] = 0
    retuning = _retuning(spectrum)
    blocks = np.array_split(spectrum, math.ceil(len(spectrum) / _BLOCK_FRAMES))
    return np.vstack([fit_notes(_whitened(block @ retuning)) @ _folding() for block in blocks])


def _bump(distance: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return a raised cosine that falls from 1 to 0 at a distance of 1."""
    return np.asarray((1 + np.cos(np.pi * np.clip(distance, -1, 1))) / 2, np.float64)


def _log_frequency_spectrum(samples: Table) -> Table:
    """Return the (frames, bins) amplitudes, with zeros for silent frames."""
    n_frames = math.ceil(len(samples) / _HOP)
    padded = np.pad(samples - samples.mean(), (_LEAD, _WINDOW))
    frames = sliding_window_view(padded, _WINDOW)[::_HOP][:n_frames]
    window = (np.hanning(_WINDOW) * 4 / _WINDOW).astype(np.float32)
    spectrum, peaks = np.empty((n_frames, len(_BINS)), np.float32), np.empty(n_frames)
    for start in range(0, n_frames, _BLOCK_FRAMES):
        rows = slice(start, start + _BLOCK_FRAMES)
        amplitudes = np.abs(scipy.fft.rfft(frames[rows] * window))[:, 2:]  # no direct current
        peaks[rows] = amplitudes.max(axis=1)
        energy = np.cumsum(amplitudes**2, axis=1)
        amplitudes[:, :-1] *= energy[:, 1:] >= _RUMBLE_SHARE * energy[:, -1:]
        spectrum[rows] = amplitudes @ _log_frequency_map()[2:]
    spectrum[peaks < max(_SILENT_AMPLITUDE, _SILENT_RATIO * np.quantile(peaks, 0.95))] = 0
    return spectrum


@functools.cache
def _log_frequency_map() -> Table:
    """Return weights that interpolate the Fourier bins and average them over each log bin."""
    offsets = np.linspace(-1, 1, 65)[:, None]
    shares = _bump(offsets) / _bump(offsets).sum()
    positions = _A0_HERTZ * 2 ** ((_BINS + offsets / 3) / 12) * _WINDOW / SAMPLE_RATE
    weights = np.zeros((_WINDOW // 2 + 1, len(_BINS)))
    for neighbour in (positions.astype(int), positions.astype(int) + 1):
        np.add.at(
            weights, (neighbour, np.arange(len(_BINS))), shares * _bump(positions - neighbour)
        )
    return weights.astype(np.float32)


def _retuning(spectrum: Table) -> Table:
    """Return the interpolation that puts the song's notes on every third bin."""
    phase = np.angle(spectrum.sum(axis=0, dtype=np.float64) @ np.exp(2j * np.pi * _BINS))
    distances = 3 * np.abs(_BINS[:, None] - _BINS - phase / (2 * np.pi))
    return np.asarray(np.maximum(1 - distances, 0), np.float32)


def _whitened(spectrum: Table) -> Table:
    """Return how far each bin stands above its neighbours, in their standard deviations."""
    excess = spectrum - spectrum @ _running_mean()
    spread = np.sqrt(excess**2 @ _running_mean())
    return np.asarray(np.maximum(excess, 0) / np.where(spread > 0, spread, 1))


@functools.cache
def _running_mean() -> Table:
    weights = sum(
        weight * np.eye(len(_BINS), k=offset - _WHITENING_BINS // 2)
        for offset, weight in enumerate(np.hamming(_WHITENING_BINS))
    )
    return np.asarray(weights / np.sum(weights, axis=0), np.float32)


@functools.cache
def note_spectra() -> Table:
    """Return the (notes, bins) spectrum of each note, whose partials decay geometrically."""
    partials = np.arange(1, _N_PARTIALS + 1)[:, None, None]
    distances = _BINS - _NOTES[:, None] - 12 * np.log2(partials)
    spectra = _PARTIAL_DECAY ** (partials - 1) * _bump(2 * distances)
    return np.asarray(spectra.sum(axis=0), np.float32)


def fit_notes(spectrum: Table) -> Table:
    """Return the non-negative least-squares strength of each note that has a fundamental.

    Projected gradient steps with Nesterov's momentum solve all frames at once.
    """
    notes = note_spectra()
    gram = notes @ notes.T
    smallest, largest = np.linalg.eigvalsh(gram)[[0, -1]].tolist()
    momentum = 1 - 2 / (1 + math.sqrt(largest / smallest))
    has_fundamental = spectrum[:, 2:-1].reshape(len(spectrum), -1, 3).any(axis=2)
    pull = np.where(has_fundamental, spectrum @ notes.T / largest, -np.inf)
    descent = np.eye(len(gram), dtype=np.float32) - gram / largest
    strengths = ahead = np.zeros_like(pull)
    for _ in range(_FIT_STEPS):
        previous, strengths = strengths, np.maximum(ahead @ descent + pull, 0)
        ahead = strengths + momentum * (strengths - previous)
    return strengths


@functools.cache
def _folding() -> Table:
    """Return each note's weight in the 12 bass and the 12 treble columns."""
    pitch_classes = np.eye(12)[_NOTES % 12]
    bass, treble = _bump((_NOTES - 17.5) / 19), _bump((_NOTES - 41.5) / 42)
    return np.hstack([bass[:, None] * pitch_classes, treble[:, None] * pitch_classes], dtype="f")
