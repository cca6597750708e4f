"""What the commands on tables share: their files, and their errors of one line."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elmark._core.errors import RowError
from elmark._data.files import Table, read_table
from elmark._io.model_file import write_whole

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet")


def reading_options(arguments: argparse.Namespace) -> dict[str, object]:
    """Return the options of `read_table` that the user has given."""
    given = {name: getattr(arguments, name) for name in ("delimiter", "decimal", "skiprows")}
    return {name: value for name, value in given.items() if value is not None}


def table_of(arguments: argparse.Namespace) -> Table:
    """Read the command's table."""
    return read_table(arguments.table, **reading_options(arguments))  # type: ignore[arg-type]


@contextmanager
def errors_in(table: Table) -> Iterator[None]:
    """Make a model's errors speak of the file and its lines."""
    try:
        yield
    except RowError as error:
        cause = error.template.removeprefix("row {row} of X: ").replace(" (row {row} of X)", "")
        raise ValueError(f"{table.place(error.row)}: {cause}".replace("{row}", "...")) from error
    except ValueError as error:
        raise ValueError(f"{table.path}: {error}") from error


def protect(inputs: list[Path], outputs: list[Path | None], *, may_be_tables: bool) -> None:
    """Refuse, before any work, to write over an input or to write one file twice."""
    taken = list(inputs)
    for path in filter(None, outputs):
        is_other_table = not may_be_tables and path.suffix.lower() in _TABLE_SUFFIXES
        if any(_is_same(path, other) for other in taken) or (is_other_table and path.exists()):
            raise ValueError(f"{path} is a table or is in use here, and is not overwritten")
        if not path.absolute().parent.is_dir():
            raise ValueError(f"{path}: its folder does not exist")
        taken.append(path)


def _is_same(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def write(path: Path | None, content: bytes) -> None:
    """Write a file whole or not at all. None is the standard output."""
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        write_whole(path, content)
