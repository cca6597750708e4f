"""Reads sound files."""

import os
import re
from pathlib import Path

import numpy as np

from elmark.chords._front_end import SAMPLE_RATE, Table

try:
    import soundfile
    import soxr
except ModuleNotFoundError as error:
    raise ImportError(
        "reading audio needs soundfile and soxr: pip install 'elmark[audio]'"
    ) from error

_BLOCK_VALUES = 1 << 18
_LOWEST_RATE = 1000
# libsndfile reads a file that was cut short without complaint, and only says so in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_CONSTANT_BIT_RATE = re.compile(r"bitrate mode\s*: constant")
_UNKNOWN_SIZE, _UNKNOWN_LENGTH = 0x7F000000, 2**60  # programs that write to a pipe claim these
_LEAST_SHARE_READ = 0.9  # the rest may be tags


def read_audio(path: str | os.PathLike[str]) -> tuple[Table, float]:
    """Return a file's sound as one channel at SAMPLE_RATE, and its duration in seconds."""
    with Path(path).open("rb", buffering=0) as file:
        try:
            size = os.fstat(file.fileno()).st_size if file.seekable() else None  # None for a pipe
            if size == 0:
                raise ValueError("the file is empty")
            # A file object would be read through callbacks, which swallow Ctrl-C and read errors.
            with soundfile.SoundFile(os.dup(file.fileno())) as sound:
                channels, n_samples = _resampled(sound)
                if size:
                    _require_whole(sound, n_samples, file.tell() / size)
                if not n_samples:
                    raise ValueError("the file holds no sound")
                return _mixed(channels), n_samples / sound.samplerate
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            raise ValueError(
                f"{os.fspath(path)}: damaged, or not WAV, FLAC, Ogg or MP3 ({cause})"
            ) from error
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None


def _resampled(sound: soundfile.SoundFile) -> tuple[Table, int]:
    if sound.samplerate < _LOWEST_RATE:
        raise ValueError(f"a sample rate of {sound.samplerate} Hz is too low to hold chords")
    resampler = soxr.ResampleStream(sound.samplerate, SAMPLE_RATE, sound.channels)
    parts, n_samples = [], 0
    while len(block := sound.read(_BLOCK_VALUES // sound.channels, "float32", always_2d=True)):
        if not np.isfinite(block).all():
            raise ValueError("the sound has samples that are NaN or infinite")
        parts.append(resampler.resample_chunk(block))
        n_samples += len(block)
    return np.vstack([*parts, resampler.resample_chunk(block, last=True)]), n_samples


def _require_whole(sound: soundfile.SoundFile, n_samples: int, share_read: float) -> None:
    log, seconds = sound.extra_info, n_samples / sound.samplerate
    chunk = _SHORT_CHUNK.search(log)
    is_length_a_guess = sound.format == "MP3" and _CONSTANT_BIT_RATE.search(log)
    if is_length_a_guess and share_read < _LEAST_SHARE_READ:
        raise ValueError(
            f"only {seconds:.1f} s can be read, as the MP3 does not state its length; "
            "convert it to WAV or encode it again"
        )
    if (
        (chunk and int(chunk[2]) < int(chunk[1]) < _UNKNOWN_SIZE)
        or (not is_length_a_guess and n_samples < 0.99 * sound.frames < _UNKNOWN_LENGTH)
        or ("ended unexpectedly" in log and sound.frames > _UNKNOWN_LENGTH)  # Ogg, before 1.2.2
        or ("lacks an end-of-stream" in log and "Junk after the last page" in log)
    ):
        raise ValueError(f"the file is cut short or damaged; only {seconds:.1f} s can be read")


def _mixed(channels: Table) -> Table:
    """Average the channels, after inverting any that would cancel the loudest."""
    if not len(channels):
        return np.zeros(1, np.float32)
    loudest = channels[:, np.einsum("tc,tc->c", channels, channels).argmax()]
    signs = np.where(loudest @ channels < 0, -1, 1)
    return channels @ (signs / len(signs)).astype(np.float32)
