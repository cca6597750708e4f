"""``elmark chords``."""

import argparse
import io
import os
import sys
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from elmark._io.model_file import load, write_whole
from elmark.chords._model import ChordModel
from elmark.chords._recognition import recognize_recording
from elmark.chords._recordings import read_recording
from elmark.chords._text_files import format_lab

_STANDARD_INPUT = Path("/dev/stdin")
_RECORDING_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aac", ".m4a", ".wma"),
    *(".mp4", ".mov", ".webm", ".mka", ".mkv", ".csv", ".gz"),
)


def run(arguments: argparse.Namespace) -> int:
    """Do every file that can be done. Return 1 if one could not, and 2 if none was tried."""
    files = list(
        dict.fromkeys(_STANDARD_INPUT if name == "-" else Path(name) for name in arguments.files)
    )
    try:
        job = _Job(files, arguments)
    except (ImportError, OSError, ValueError) as error:
        _report(error)
        return 2
    status = 0
    for file in tqdm(files, unit="file", disable=None if len(files) > 1 else True):
        try:
            job.do(file)
        except BrokenPipeError:
            return 1
        except (ImportError, OSError, ValueError) as error:
            _report(error)
            status = 1
    return status


class _Job:
    def __init__(self, files: list[Path], arguments: argparse.Namespace) -> None:
        self._vocabulary, self._force = arguments.vocabulary, arguments.force
        self._has_headings = len(files) > 1
        self._named = {Path(name) for name in (arguments.output, arguments.plot) if name}
        self._labs = _targets(files, arguments.output, ".lab") if arguments.output else {}
        self._pictures: dict[Path, Path] = {}
        if arguments.plot is not None:
            from elmark.chords import _picture

            beside_labs = {file: lab.with_suffix(".png") for file, lab in self._labs.items()}
            chosen = _targets(files, arguments.plot or ".", ".png")
            self._pictures = chosen if arguments.plot else beside_labs or chosen
            for path in self._pictures.values():
                _picture.format_of(path)
        inputs = [*files, *map(Path, filter(None, [arguments.model]))]
        _protect(inputs, [*self._labs.values(), *self._pictures.values()])
        self._model = None if arguments.model is None else load(arguments.model)
        if not isinstance(self._model, ChordModel | None):
            raise ValueError(f"{arguments.model} holds no chord model")

    def do(self, file: Path) -> None:
        recording = read_recording("-" if file == _STANDARD_INPUT else file)
        segments = recognize_recording(recording, self._vocabulary, self._model)
        if self._labs:
            self._write(self._labs[file], format_lab(segments).encode())
        else:
            heading = f"# {str(file)!r}\n" if self._has_headings else ""
            tqdm.write(heading + format_lab(segments), end="")
        if self._pictures:
            from elmark.chords import _picture

            path, picture = self._pictures[file], io.BytesIO()
            figure = _picture.draw(recording, segments)
            figure.savefig(picture, format=_picture.format_of(path))
            self._write(path, picture.getvalue())

    def _write(self, path: Path, content: bytes) -> None:
        # A name that we chose may be that of the user's own labels.
        may_replace = self._force or path in self._named
        if not may_replace and path.is_file() and path.read_bytes() != content:
            raise ValueError(f"{path} exists and is kept; --force replaces it")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)


def _targets(files: list[Path], place: str, suffix: str) -> dict[Path, Path]:
    """Return where each file's result goes: to `place`, or under it as the files are laid out."""
    if not (Path(place).is_dir() or place.endswith(("/", os.sep))):
        if len(files) == 1:
            return {files[0]: Path(place)}
        if Path(place).exists() or Path(place).suffix == suffix:
            raise ValueError(f"the results of several files need a folder, not {place}")
    whole = {file: file.parent.resolve() / file.name for file in files}
    common = os.path.commonpath([path.parent for path in whole.values()])
    names = {file: Path(place, path.relative_to(common)) for file, path in whole.items()}
    uses = Counter(name.with_suffix(suffix) for name in set(names.values()))
    return {
        file: name.with_suffix(
            suffix if uses[name.with_suffix(suffix)] == 1 else name.suffix + suffix
        )
        for file, name in names.items()
    }


def _protect(inputs: list[Path], outputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken or (
            path.suffix.lower() in _RECORDING_SUFFIXES and path.exists()
        ):
            raise ValueError(f"{path} is a recording or an input, and is not overwritten")


def _report(error: Exception) -> None:
    cause = str(error)
    if isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    tqdm.write(f"elmark chords: {cause}", file=sys.stderr)
