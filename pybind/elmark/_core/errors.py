"""Errors that carry their position as data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray


class RowError(ValueError):
    """A bad value in one row of the data called `name`.

    The message is `template` with the number in place of its first ``{row}``, so code that passed
    on a part of the data can renumber the error: see `rows_numbered`.
    """

    column: int | None = None
    """Known for a frame's value that is outside the support of its family."""

    def __init__(self, name: str, row: int, template: str) -> None:
        self.name = name
        self.template = template
        self.renumber(row)

    def renumber(self, row: int) -> None:
        """Make the error speak of another row."""
        self.row = int(row)
        self.args = (self.template.replace("{row}", str(self.row), 1),)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.name, self.row, self.template), vars(self)


@contextmanager
def rows_numbered(numbers: int | Sequence[int] | NDArray[np.integer]) -> Iterator[None]:
    """Renumber a `RowError` from inside: row i becomes ``numbers[i]``, or ``numbers + i``."""
    try:
        yield
    except RowError as error:
        if isinstance(numbers, int | np.integer):
            error.renumber(int(numbers) + error.row)
        else:
            error.renumber(numbers[error.row])
        raise
