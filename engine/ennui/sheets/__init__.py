"""Tables as people have them: files from Excel, R, MATLAB, NumPy or pandas, and DataFrames.

`read_sheet` turns any of them into a `Sheet`, by way of `text`, `workbook` or `frames`. It knows
nothing of what the columns mean: the caller says which names it wants.

pandas is imported only inside the functions that use it, so that a study without a table starts
sooner.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ennui.sheets.frames import read_frame
from ennui.sheets.sheet import ROW_NAME, Sheet
from ennui.sheets.text import read_text_file
from ennui.sheets.workbook import WORKBOOK_SUFFIX, read_workbook

__all__ = ["ROW_NAME", "Sheet", "is_path", "location_of", "read_sheet"]


def read_sheet(
    table: Any,
    folder: Path,
    is_wanted: Callable[[str], bool],
    most_rows: int,
    is_numeric: Callable[[str], bool] = lambda header: False,
    encoding: str | None = None,
) -> Sheet:
    """Read a file, whose path is taken from `folder`, or a DataFrame, or a mapping of columns.

    `is_wanted` says whether a text is the name of a wanted column. A file's header is found by it.
    `is_numeric` says whether a column is wanted only as numbers, so that its text need not be kept.
    `encoding` is that of a text file. It is None for a table whose user has no key to state one.
    """
    if not is_path(table):
        return read_frame(table, most_rows)
    path = folder / Path(table).expanduser()
    if path.suffix.lower() == WORKBOOK_SUFFIX:
        return read_workbook(path, is_wanted, most_rows)
    return read_text_file(path, is_wanted, is_numeric, most_rows, encoding)


def is_path(table: Any) -> bool:
    """Say whether a table is given by its path, and not as an object from Python."""
    return isinstance(table, str | Path)


def location_of(table: Any) -> str:
    """Give the words that begin a message about this table: its path, if it has one."""
    return f"{table}:" if is_path(table) else ""
