"""The one reader of tables in files, on Apache Arrow: delimited text and Parquet."""

from typing import Any

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise ImportError("tables in files need pyarrow: pip install 'elmark[tables]'") from error

from elmark._data.files.reader import NumberBlock, Table, number_blocks, read_table
from elmark._io.atomic import FilePath

__all__ = ["NumberBlock", "Table", "number_blocks", "read_columns", "read_table"]


def read_columns(
    path: FilePath,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    skiprows: int | None = None,
) -> Any:
    """Return a CSV or Parquet file as a pyarrow table, read as ``elmark fit`` reads it.

    The options are those of `make_hdf5`, and are needed only where a file is ambiguous.
    """
    return read_table(path, delimiter, skiprows, decimal).columns
