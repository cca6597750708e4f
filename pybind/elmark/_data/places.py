"""Makes an error that a block of rows has caused name its place in the whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from elmark._core.errors import RowError

_ROW = re.compile(r"(\b(?:[XT]v?|[Yy]|inputs|states|sample_weight|wc|data)\[|\(row )(\d+)")


@contextmanager
def located(numbers: range) -> Iterator[None]:
    """Rewrite row i as ``numbers[i]`` in the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, RowError):
            error.renumber(numbers.start + numbers.step * error.row)
        elif type(error) is ValueError:
            first, step = numbers.start, numbers.step
            error.args = (_ROW.sub(lambda at: f"{at[1]}{first + step * int(at[2])}", str(error)),)
        raise
