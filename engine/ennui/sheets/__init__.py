"""Tables as people have them: files from Excel, R, MATLAB, NumPy or pandas, and DataFrames.

Each module imports pandas only when it reads, so that a study without a table starts sooner.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ennui.sheets.frames import read_frame
from ennui.sheets.sheet import ROW_NAME, Sheet
from ennui.sheets.text import read_text_file
from ennui.sheets.workbook import WORKBOOK, read_workbook

__all__ = ["ROW_NAME", "Sheet", "is_path", "place_of", "read_sheet"]


def is_path(table: Any) -> bool:
    return isinstance(table, str | Path)


def read_sheet(
    table: Any,
    folder: Path,
    known: Callable[[str], bool],
    most_rows: int,
    numeric: Callable[[str], bool] = lambda header: False,
) -> Sheet:
    """Read a file, whose path is taken from `folder`, or a DataFrame, or a mapping of columns.

    `known` says whether a text is the name of a wanted column. The header is found by it.
    `numeric` says whether a column is wanted only as numbers, so that its text need not be kept.
    """
    if not is_path(table):
        return read_frame(table, most_rows)
    path = folder / Path(table).expanduser()
    if path.suffix.lower() == WORKBOOK:
        return read_workbook(path, known, most_rows)
    return read_text_file(path, known, numeric, most_rows)


def place_of(table: Any) -> str:
    """How a message about this table begins."""
    return f"{table}:" if is_path(table) else ""
