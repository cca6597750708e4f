"""What FFmpeg passes over in silence: files joined end to end, and some that are cut short."""

import re
from mmap import mmap
from typing import NamedTuple

UNKNOWN_BYTES = 0x7F000000  # programs that write to a pipe claim at least this size

_ID3 = rb"ID3[\x02-\x04]\0.(?P<size>[\0-\x7f]{4})"
_XING = rb"\xff[\xe2-\xfb].{2,4}\0{7,32}(?:Xing|Info)\0\0\0(?P<flags>.)(?P<count>....)"
_SIGNATURES = {
    "wav": rb"RIFF....WAVE",
    "rf64": rb"RF64....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "aiff": rb"FORM....AIF[FC]",
    "caf": rb"caff\0\x01\0\0",
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "ogg": rb"OggS\0\x02\0{8}",
    "matroska": rb"\x1aE\xdf\xa3.{1,8}B\x86\x81",
    "mp4": rb"\0\0\0.ftyp",
}
_HEADER_BYTES = 256  # signatures this near belong to one file, as those of an Ogg file's streams
_SIZE_FIELDS = {"wav": (4, 8), "rf64": (20, 28), "w64": (16, 24)}
_SIZE_SLACK = 64  # writers disagree on whether the size counts the header
_OGG_PAGE_HEADER_BYTES = 27


class Part(NamedTuple):
    """The bytes of one file among those that were joined, and what its headers tell."""

    start: int
    stop: int
    is_cut: bool
    n_mp3_frames: int  # 0 if it is not stated


def parts_of(content: mmap) -> list[Part]:
    """Split a file where the signature of its format recurs."""
    kind = next((k for k, sign in _SIGNATURES.items() if re.match(sign, content, re.S)), "mp3")
    signature = _SIGNATURES.get(kind, _ID3 + b"|" + _XING)
    after_padding = _search(rb"[^\0]", content, 0, len(content))
    parts: list[Part] = []
    start = after_padding.start() if after_padding and kind == "mp3" else 0
    while start < len(content):
        body = _after_tags(content, start)
        if parts and body + _HEADER_BYTES > len(content):  # tags at the end
            break
        following = _search(signature, content, body + _HEADER_BYTES, len(content))
        stop = following.start() if following else len(content)
        xing = _search(_XING, content, body, body + _HEADER_BYTES)
        n_frames = int.from_bytes(xing["count"]) if xing and xing["flags"][0] & 1 else 0
        parts.append(Part(start, stop, _is_cut(content, kind, start, stop), n_frames))
        start = stop
    return parts


def holds_signature(content: mmap, start: int, stop: int) -> bool:
    """Tell whether a sound file of any format begins among these bytes."""
    return any(_search(sign, content, start, stop) for sign in (_XING, *_SIGNATURES.values()))


def _search(pattern: bytes, content: mmap, start: int, stop: int) -> re.Match[bytes] | None:
    return re.compile(pattern, re.S).search(content, start, stop)


def _after_tags(content: mmap, start: int) -> int:
    """Skip ID3 tags, whose pictures may hold any bytes."""
    while tag := _search(_ID3, content, start, start + 10):
        start = tag.end() + sum(byte << 7 * i for i, byte in enumerate(reversed(tag["size"])))
    return start


def _is_cut(content: mmap, kind: str, start: int, stop: int) -> bool:
    if kind in _SIZE_FIELDS:
        first, end = _SIZE_FIELDS[kind]
        size = int.from_bytes(content[start + first : start + end], "little")
        return stop - start + _SIZE_SLACK < size < UNKNOWN_BYTES << 8 * (end - first - 4)
    if kind == "caf" and (size_at := content.find(b"data", start, stop) + 4) > start + 4:
        return size_at + 8 + int.from_bytes(content[size_at : size_at + 8], signed=True) > stop
    if kind == "ogg":  # it states no length, but its last page does
        table = content.rfind(b"OggS\0", start, stop) + _OGG_PAGE_HEADER_BYTES
        if table > stop:
            return True
        body = table + content[table - 1]
        return body + sum(content[table:body]) > stop
    return False
