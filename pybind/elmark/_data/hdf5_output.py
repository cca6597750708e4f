"""Keeps a failure to write, such as a full disk, away from HDF5.

HDF5 does not recover from one that comes as it closes a dataset or a file: h5py raises a
RuntimeError or nothing, and the process may crash later. So HDF5 writes through a Python file that
notes the failure and reports success, and the error is raised once HDF5 has returned.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from elmark._io.atomic import FilePath, errors_about


class Output(io.FileIO):
    """A file whose writes seem to succeed. After the first that fails, they do nothing."""

    failure: BaseException | None = None

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            with errors_about(self.name):
                yield
        except (OSError, KeyboardInterrupt) as error:
            self.failure = error

    def write(self, data: Any, /) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        with self._deferring():
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        return size

    def truncate(self, size: int | None = None, /) -> int:
        with self._deferring():
            if not self.failure:
                super().truncate(size)
        return size or 0

    def check(self) -> None:
        """Raise the failure, if there was one."""
        if self.failure:
            raise self.failure

    def watching(self, dataset: Any) -> Any:
        """Return the same dataset, such that a long job stops at the block that failed."""
        check = self.check

        class Watched(type(dataset)):  # type: ignore[misc]
            def __setitem__(self, index: Any, values: Any) -> None:
                super().__setitem__(index, values)
                check()

        return Watched(dataset.id)


@contextmanager
def output(path: FilePath, mode: str) -> Iterator[Output]:
    """Yield a file for h5py. Its failure is raised in place of whatever followed from it."""
    with Output(os.fspath(path), mode) as file:
        try:
            yield file
        finally:
            file.check()
