"""The one reader of tables in files, on Apache Arrow: delimited text and Parquet."""

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise ImportError("tables in files need pyarrow: pip install 'elmark[tables]'") from error

from elmark._data.files.reader import NumberBlock, Table, number_blocks, read_table

__all__ = ["NumberBlock", "Table", "number_blocks", "read_table"]
