"""A table from Python: a DataFrame, or a mapping of names to columns."""

from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.sheets.rows import is_row_counter, unique_headers
from ennui.sheets.sheet import ROW_NAME, Sheet, as_text, object_array


def read_frame(table: Any, most_rows: int) -> Sheet:
    """Make a sheet of a DataFrame, or of a mapping of names to lists, arrays or Series.

    An index becomes a column too, unless it has no name and just counts the rows.
    """
    if not hasattr(table, "items"):
        raise BadInput("must be a file's path, a DataFrame, or a mapping of names to columns.")
    items = list(table.items())
    headers, repeated = unique_headers([str(name) for name, _ in items])
    given = {header: values for header, (_, values) in zip(headers, items, strict=True)}
    index = _align_series(given)
    columns = {header: _as_column(header, values) for header, values in given.items()}
    row_count = _common_length(columns, most_rows)
    categories = {
        header: [as_text(level) for level in values.dtype.categories.tolist()]
        for header, values in given.items()
        if str(getattr(values, "dtype", "")) == "category"
    }
    if index is None:
        return Sheet(columns, np.arange(row_count), repeated=repeated, categories=categories)
    _add_index_columns(columns, index)
    return Sheet(columns, np.asarray(index), repeated=repeated, categories=categories)


def _align_series(given: dict[str, Any]) -> Any:
    """Put every Series in `given` in the order of the first. Give that one's index, or None."""
    # Asking for a method of theirs finds them without importing pandas.
    series = {name: values for name, values in given.items() if hasattr(values, "reindex_like")}
    if not series:
        return None
    first = next(iter(series))
    index = series[first].index
    for name, values in series.items():
        if values.index.equals(index):
            continue
        can_be_aligned = index.is_unique and values.index.sort_values().equals(index.sort_values())
        if not can_be_aligned:
            raise BadInput(f"{name} has another index than {first}.")
        given[name] = values.reindex(index)
    return index


def _as_column(header: str, values: Any) -> Array:
    """Make an array of one dimension. Where the values have more, each cell holds a list."""
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise BadInput(f"{header} must be a list of values, not {values!r}.")
    if not hasattr(values, "dtype"):
        return object_array(values)
    array = np.asarray(values)
    if array.ndim == 1:
        return array
    if array.shape[1:] == (1,):  # a column as MATLAB has it
        return array[:, 0]
    return object_array(array.tolist())


def _common_length(columns: dict[str, Array], most_rows: int) -> int:
    """Count the rows, and refuse columns of unequal length."""
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        shown = ", ".join(f"{header} has {len(column)}" for header, column in columns.items())
        raise BadInput(f"needs lists of equal length, but {shown or 'there is none'}.")
    count = lengths.pop()
    if not 0 < count <= most_rows:
        raise BadInput(f"has {count:,} rows, and may have from 1 to the limit of {most_rows:,}.")
    return count


def _add_index_columns(columns: dict[str, Array], index: Any) -> None:
    """Add a column for each level of the index that says something, unless its name is taken."""
    for level, name in enumerate(index.names):
        labels = np.asarray(index.get_level_values(level))
        if name is not None:
            columns.setdefault(str(name), labels)
        elif not is_row_counter(labels):
            header = ROW_NAME if level == 0 else f"{ROW_NAME}_{level}"
            columns.setdefault(header, labels)
