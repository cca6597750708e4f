"""The one check that a table's columns are those that a model was fitted on.

Names are kept as text, so 3 is "3" and a name of several levels is "('a', 'b')".
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elmark._core.tables import is_instance, is_series, is_table, names_of

_NAMELESS = frozenset((np.ndarray, list, tuple, float, int))


def column_names(X: Any) -> list[str] | None:
    """Return the names in a data frame, in the first of a list of them, or that of a series."""
    if isinstance(X, list | tuple):
        return next((_texts(names_of(item)) for item in _named_items(X) if is_table(item)), None)
    if is_table(X):
        return _texts(names_of(X)) or None
    name = getattr(X, "name", None) if is_series(X) and not _holds_sequences(X) else None
    return None if name is None or _texts([name]) == [""] else _texts([name])


def require_columns(X: Any, expected: Sequence[str], name: str = "X") -> None:
    """Refuse tables whose columns would be read as other features than they are.

    A series is one column, or one row with the names in its index.
    """
    wanted = list(expected)
    for item in _named_items(X) if isinstance(X, list | tuple) else [X]:
        names = _row_names(item, wanted)
        if names is None and (len(wanted) == 1 or is_table(item)):
            names = column_names(item)
        if names is not None and not _agree(names, wanted):
            raise ValueError(
                f"{name} has the columns {names}, but the model needs {wanted}; "
                "select or rename them, or pass an array to go by position"
            )


def check_columns(
    model: object, X: Any, *, reset: bool, attribute: str = "feature_names_in_", name: str = "X"
) -> None:
    """Compare the names of X with those in ``model.<attribute>``, which `reset` first replaces."""
    if reset:
        vars(model).pop(attribute, None)
        if names := column_names(X):
            setattr(model, attribute, np.array(names, dtype=object))
    if type(X) is not np.ndarray and hasattr(model, attribute):
        require_columns(X, getattr(model, attribute), name)


def _named_items(items: Sequence[Any]) -> Sequence[Any]:
    return () if _NAMELESS.issuperset(map(type, items)) else items


def _texts(names: Any) -> list[str]:
    return [str(_plain(name)) for name in names]


def _plain(name: Any) -> Any:
    """Return a name without NumPy's scalars, which print in another way within a tuple."""
    if isinstance(name, tuple):
        return tuple(map(_plain, name))
    return name.item() if isinstance(name, np.number | np.str_) else name


def _is_pandas(series: Any) -> bool:
    return is_instance(series, "pandas", "Series")


def _holds_sequences(series: Any) -> bool:
    return _is_pandas(series) and len(series) > 0 and np.ndim(series.iloc[0]) > 0


def _row_names(series: Any, wanted: list[str]) -> list[str] | None:
    """Return the index of a pandas series that stands for one row."""
    if not _is_pandas(series) or len(series) != len(wanted) or _holds_sequences(series):
        return None
    names = _texts(series.index)
    is_row = len(wanted) > 1 or names == wanted or isinstance(series.index[0], str)
    return names if is_row and (len(wanted) > 1 or column_names(series) != wanted) else None


def _agree(names: list[str], wanted: list[str]) -> bool:
    """Tell whether names are equal. Beside real names, pandas' own 0, 1, 2 are as good as none."""
    positions = _texts(range(len(wanted)))
    are_real = not any(map(str.isdigit, wanted if names == positions else names))
    return names == wanted or (positions in (names, wanted) and are_real)
