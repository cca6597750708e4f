"""``elmark decode``."""

import argparse
import codecs
import io
import sys
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from elmark import hmm
from elmark._data.files import Table
from elmark._io.model_file import load
from elmark.cli._files import errors_in, protect, table_of, write

# What a spreadsheet would run as a formula. It keeps as text what follows an apostrophe.
_FORMULA = r"^[=+\-@\t\r]"


def run(arguments: argparse.Namespace) -> None:
    """Write a table with the state of each row, and the probability of each state."""
    protect([arguments.model, arguments.table], [arguments.output], may_be_tables=True)
    model = load(arguments.model)
    if not isinstance(model, hmm.HMM | hmm.BaseHMM):
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, and no HMM for tables")
    table = table_of(arguments)
    X, inputs = _data(model, table)
    with errors_in(table):
        path, posteriors = model.predict(X, inputs=inputs), model.predict_proba(X, inputs=inputs)
    labels = range(model.n_components) if model.state_labels_ is None else model.state_labels_
    names = ["state", *(f"p_{label}" for label in labels)]
    while not set(names).isdisjoint(table.columns.column_names):
        names = [f"hmm_{name}" for name in names]
    if names[0] != "state":
        print(f"elmark decode: the new columns are {names}, as the table has such", file=sys.stderr)
    states = np.asarray(path)
    result = table.columns.append_column(
        names[0], [states if states.dtype.kind == "i" else states.astype(str)]
    )
    for name, values in zip(names[1:], np.asarray(posteriors).T, strict=True):
        result = result.append_column(name, [values.astype(np.float64).round(9)])
    is_parquet = arguments.output is not None and arguments.output.suffix.lower() == ".parquet"
    content = _parquet(result) if is_parquet else _csv(result)
    if arguments.output and not is_parquet and not content.isascii():
        content = codecs.BOM_UTF8 + content  # without which Excel takes it for another encoding
    write(arguments.output, content)


def _data(model: Any, table: Table) -> tuple[Any, Any]:
    """Return X and the inputs. A model of hmmlearn's kind reads the columns that it has seen."""
    features, inputs = (getattr(model, f"{of}_names_in_", None) for of in ("feature", "input"))
    if isinstance(model, hmm.HMM):
        numeric = set(model.feature_names_in_).difference(map(str, model.levels_))
        # This names the line of a cell that is no number.
        table.numbers([name for name in table.columns.column_names if name in numeric])
        return table.columns, None
    X = table.numbers(table.columns.column_names if features is None else features)
    return X, None if inputs is None else table.numbers(inputs)


def _parquet(table: Any) -> bytes:
    pyarrow.parquet.write_table(table, content := io.BytesIO())
    return content.getvalue()


def _csv(table: Any) -> bytes:
    def as_text(cells: Any) -> Any:
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        is_text = cells.type in (pa.string(), pa.large_string())
        return pc.replace_substring_regex(cells, f"({_FORMULA})", r"'\1") if is_text else cells

    names = as_text(pa.array(table.column_names)).to_pylist()
    pyarrow.csv.write_csv(
        pa.table(list(map(as_text, table.columns)), names), content := io.BytesIO()
    )
    return content.getvalue()
