"""A table from Python: a DataFrame, or a mapping of names to columns."""

from typing import Any

import numpy as np

from ennui.errors import BadInput
from ennui.sheets.rows import merely_counts, named_apart
from ennui.sheets.sheet import ROW_NAME, Cells, Sheet, object_array


def _align(given: dict[str, Any]) -> Any:
    """Put every Series in the order of the first. Gives that one's index, or None."""
    series = {name: column for name, column in given.items() if hasattr(column, "reindex_like")}
    if not series:
        return None
    first = next(iter(series))
    index = series[first].index
    for name, column in series.items():
        if not column.index.equals(index):
            if not index.is_unique or not column.index.sort_values().equals(index.sort_values()):
                raise BadInput(f"{name} has another index than {first}.")
            given[name] = column.reindex(index)
    return index


def _column(name: str, values: Any) -> Cells:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise BadInput(f"{name} must be a list of values, not {values!r}.")
    if not hasattr(values, "dtype"):
        return object_array(values)
    array = np.asarray(values)
    if array.shape[1:] == (1,):  # a column as MATLAB has it
        return array[:, 0]
    return array if array.ndim == 1 else object_array(array.tolist())


def read_frame(table: Any, most_rows: int) -> Sheet:
    """An index becomes a column too, unless it has no name and merely counts."""
    if not hasattr(table, "items"):
        raise BadInput("must be a file's path, a DataFrame, or a mapping of names to columns.")
    items = list(table.items())
    names, repeated = named_apart([str(name) for name, _ in items])
    given = dict(zip(names, (column for _, column in items), strict=True))
    index = _align(given)
    columns = {name: _column(name, values) for name, values in given.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1:
        shown = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise BadInput(f"needs lists of equal length, but {shown or 'there is none'}.")
    count = max(lengths.values())
    if not 0 < count <= most_rows:
        raise BadInput(f"has {count:,} rows, and may have from 1 to the limit of {most_rows:,}.")
    if index is None:
        return Sheet(columns, np.arange(count), repeated=repeated)
    for level, name in enumerate(index.names):
        labels = np.asarray(index.get_level_values(level))
        if name is not None:
            columns.setdefault(str(name), labels)
        elif not merely_counts(labels):
            columns.setdefault(f"{ROW_NAME}_{level}" if level else ROW_NAME, labels)
    return Sheet(columns, np.asarray(index), repeated=repeated)
