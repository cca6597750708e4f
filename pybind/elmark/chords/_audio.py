"""Turns sound files and samples into one channel at the front end's rate, with FFmpeg."""

import itertools
import math
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmark.chords._containers import UNKNOWN_BYTES, Part, holds_signature, parts_of
from elmark.chords._front_end import SAMPLE_RATE, Table

try:
    import av
    from av.container import InputContainer
except ModuleNotFoundError as error:
    raise ImportError("sound needs PyAV: pip install 'elmark[audio]'") from error

# FFmpeg is given a descriptor and never a name, and no format that refers to other files or URLs.
_FORMATS = (
    "aac,ac3,aiff,ape,asf,au,avi,avr,caf,eac3,flac,iff,ircam,matroska,mov,mp3,nistsphere,ogg,pvf,"
    "sds,tta,voc,w64,wav,wv,wve"
)
# Before PyAV 19, a tag that is not UTF-8 is an error by default.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_BLOCK_SAMPLES = 1 << 16
_LOWEST_RATE, _HIGHEST_RATE, _MOST_CHANNELS = 1000, 768_000, 64
_PADDING_SAMPLES = 4096  # a stated length may include the encoder's delay and padding
_TAG_OR_PADDING = re.compile(rb"\0*(TAG|APETAGEX|ID3|LYRICS|\Z)")


class Sound(NamedTuple):
    """One channel at SAMPLE_RATE, and the duration of its source in seconds."""

    samples: Table
    duration: float


def read_audio(path: str | os.PathLike[str]) -> Sound:
    """Return the whole sound of a local file, or of standard input if `path` is "-"."""
    with ExitStack() as stack:
        source = open(0, "rb", closefd=False) if path == "-" else Path(path).open("rb")  # noqa: SIM115
        file: Any = stack.enter_context(source)
        if not file.seekable():  # some formats end with their index
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, file)
            file.flush()
        try:
            return _sound_of(_file_frames(file.fileno()))
        except av.FFmpegError as error:
            cause = f"damaged, or not WAV, FLAC, Ogg, MP3, MP4 or WebM ({error.strerror})"
            raise ValueError(f"{os.fspath(path)}: {cause}") from None
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None


def sound_of_samples(samples: Any, sample_rate: float) -> Sound:
    """Return the sound of one channel or several, which lie along the shorter axis."""
    values = np.asanyarray(samples)
    if values.dtype.kind not in "fiu":
        raise TypeError(f"samples must be real numbers, not {values.dtype}")
    if values.ndim not in (1, 2) or (values.ndim == 2 and min(values.shape) > _MOST_CHANNELS):
        raise ValueError(
            f"samples must have one axis, or a second of up to {_MOST_CHANNELS} channels, "
            f"not shape {values.shape}"
        )
    if not values.size:
        raise ValueError("there are no samples")
    _check_rate(sample_rate)
    channels = np.ma.filled(values.astype(np.float32), np.nan).reshape(len(values), -1)
    if values.dtype.kind != "f":
        channels = _full_scale(channels, values.dtype)
    mono = _mixed(channels if len(channels) >= channels.shape[1] else channels.T)
    frames = (
        av.AudioFrame.from_ndarray(mono[None, start : start + _BLOCK_SAMPLES], "flt", "mono")
        for start in range(0, len(mono), _BLOCK_SAMPLES)
    )
    sound = _sound_of(_at_rate(frame, round(sample_rate)) for frame in frames)
    return sound._replace(duration=len(mono) / float(sample_rate))


def _full_scale(channels: Table, dtype: np.dtype[Any]) -> Table:
    """Scale PCM to 1. Wider integers may hold 16, 24 or 32 bits, and are taken as 16."""
    return channels / np.float32(2**7 if dtype.itemsize == 1 else 2**15)


def _at_rate(frame: av.AudioFrame, rate: int) -> av.AudioFrame:
    frame.sample_rate = rate
    return frame


def _file_frames(descriptor: int) -> Iterator[av.AudioFrame]:
    """Yield the frames of each of the files that were joined, or of the one."""
    if not os.fstat(descriptor).st_size:
        raise ValueError("the file is empty")
    options = {"fd": str(descriptor), "format_whitelist": _FORMATS}
    options["protocol_whitelist"] = "fd,subfile"
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        parts = parts_of(content)
        for number, part in enumerate(parts, 1):
            name = "the file" if len(parts) == 1 else f"part {number} of the file"
            url = f"subfile,,start,{part.start},end,{part.stop},,:fd:"
            with av.open(url, "r", container_options=options, **_ANY_TAGS) as file:
                n_bytes_read = yield from _whole_frames(file, part, name)
            if holds_signature(content, part.start + n_bytes_read, part.stop):
                raise ValueError("files of different formats were joined; give each by itself")


def _whole_frames(
    file: InputContainer, part: Part, name: str
) -> Generator[av.AudioFrame, None, int]:
    """Yield frames that fill their timestamps and the stated length. Return the bytes read."""
    if not file.streams.audio or not file.streams.audio[0].codec_context:
        raise ValueError(f"{name} holds no sound that can be decoded")
    stream = file.streams.audio[0]
    if stream.codec_context.name == "flac":  # some MP3 encoders write wrong checksums
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    slack = _PADDING_SAMPLES / max(stream.codec_context.sample_rate, _LOWEST_RATE)
    stated = _stated_seconds(file, part)
    seconds, first, last = 0.0, math.inf, -math.inf
    n_bytes, has_skipped, is_damaged = 1, False, part.is_cut
    for packet in file.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if _TAG_OR_PADDING.match(bytes(packet)) or 0 < stated < seconds + slack:
                has_skipped = True
                continue
            is_damaged = True
            break
        if packet.pos is not None and not has_skipped:
            n_bytes = max(n_bytes, packet.pos + packet.size)
        for frame in frames:
            seconds += frame.samples / frame.sample_rate
            if frame.time is not None:
                first, last = min(first, frame.time), max(last, frame.time)
            yield frame
    if is_damaged or seconds + slack < max(stated, last - first):
        raise ValueError(f"{name} is cut short or damaged; only {seconds:.1f} s can be read")
    return n_bytes


def _stated_seconds(file: InputContainer, part: Part) -> float:
    """Return the length of the sound by its header, or 0."""
    stream = file.streams.audio[0]
    if file.format.name in ("mp3", "aac", "ac3", "eac3"):  # FFmpeg's may be a guess by bit rate
        rate = max(stream.codec_context.sample_rate, _LOWEST_RATE)
        return part.n_mp3_frames * (1152 if rate >= 32000 else 576) / rate
    if file.format.name == "ogg":  # FFmpeg's is the last timestamp
        return 0
    if stream.duration and stream.time_base:
        seconds = float(stream.duration * stream.time_base)
        return seconds if seconds * (stream.codec_context.bit_rate or 0) / 8 < UNKNOWN_BYTES else 0
    if clock := stream.metadata.get("DURATION"):  # Matroska's hours:minutes:seconds
        end = sum(float(n) * 60.0**i for i, n in enumerate(reversed(clock.split(":")[-3:])))
    else:  # a film may outlast its sound
        end = (file.duration or 0) / av.time_base if len(file.streams) == 1 else 0
    return end - float((stream.start_time or 0) * (stream.time_base or 0))


def _sound_of(frames: Iterable[av.AudioFrame]) -> Sound:
    """Resample and mix each run of frames that share a rate, channels and a sample format."""
    parts, duration = [], 0.0
    runs = itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name))
    for (rate, *_), run in runs:
        _check_rate(rate)
        resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=_BLOCK_SAMPLES)
        blocks: list[Table] = []
        n_samples = 0
        for frame in run:
            n_samples += frame.samples
            frame.pts = None
            blocks += map(_channels, resampler.resample(frame))
        blocks += map(_channels, resampler.resample(None))
        # A few samples do not fill the resampler's filter.
        parts.append(_mixed(np.vstack(blocks)) if blocks else np.zeros(1, np.float32))
        duration += n_samples / rate
    if not duration:
        raise ValueError("the file holds no sound")
    return Sound(np.concatenate(parts), duration)


def _check_rate(rate: float) -> None:
    if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
        raise ValueError(
            f"the sample rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE} Hz, not {rate} Hz"
        )


def _channels(frame: av.AudioFrame) -> Table:
    return np.array(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)


def _mixed(channels: Table) -> Table:
    """Average the channels, after inverting any that would cancel the loudest."""
    if not np.isfinite(channels).all():
        raise ValueError("the sound has samples that are missing, NaN or infinite")
    loudest = channels[:, np.einsum("tc,tc->c", channels, channels).argmax()]
    signs = np.where(loudest @ channels < 0, -1, 1)
    return channels @ (signs / len(signs)).astype(np.float32)
