"""Writes a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


@contextmanager
def draft_of(path: FilePath, tag: str | None = None) -> Iterator[Path]:
    """Yield an empty file that takes the place of `path` once the block has ended without error.

    Writers that exclude each other may share a `tag`, and then clear away what a killed one left.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".elmark-{tag or secrets.token_hex(8)}")
    try:
        with errors_about(path):
            _require_replaceable(target)
            draft.unlink(missing_ok=True)
            draft.touch(exist_ok=False)
        with draft.open("rb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode | 0o600)
            yield draft
            with errors_about(path):
                os.fsync(file.fileno())
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                draft.replace(target)
    except OSError as error:
        if error.filename in (draft, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _require_replaceable(target: Path) -> None:
    """Refuse what a rename would destroy although `open` would not."""
    if target.exists() and not target.is_file():
        raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "Not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


@contextmanager
def errors_about(path: FilePath) -> Iterator[None]:
    """Make an error name the user's file, and not the draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
