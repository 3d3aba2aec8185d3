"""A table in an Excel workbook."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ennui.errors import BadInput
from ennui.files import check_readable
from ennui.sheets.rows import (
    NO_ROWS,
    ROWS_ABOVE_HEADER,
    are_blank,
    refuse_values_as_names,
    sheet_of,
)
from ennui.sheets.sheet import Cells, Sheet

WORKBOOK = ".xlsx"


def _worksheets(path: Path) -> dict[str, Cells]:
    """The cells of those that have any, as text."""
    import pandas as pd
    from python_calamine import CalamineError

    check_readable(path)
    try:
        frames = pd.read_excel(
            path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise BadInput(f"cannot be read as a workbook: {error}.") from None
    return {name: np.asarray(frame, object) for name, frame in frames.items() if frame.size}


def read_workbook(path: Path, known: Callable[[str], bool], most_rows: int) -> Sheet:
    """Read the one worksheet that has the wanted names. Notes and the like may stand beside it."""
    worksheets = _worksheets(path)
    if not worksheets:
        raise BadInput(NO_ROWS)
    known_by_row = {
        name: [sum(known(cell.strip()) for cell in row) for row in table[:ROWS_ABOVE_HEADER]]
        for name, table in worksheets.items()
    }
    best = max(worksheets, key=lambda name: max(known_by_row[name]))
    most_known = max(known_by_row[best])
    rivals = [name for name in worksheets if 2 * max(known_by_row[name]) > most_known]
    if len(rivals) > 1:
        raise BadInput(
            f"has several sheets with such columns: {', '.join(rivals)}. Save each that you mean "
            "as a file of its own."
        )
    table = worksheets[best]
    filled = np.flatnonzero(~are_blank(table))
    above = known_by_row[best].index(most_known) if most_known else filled[0]
    names = [cell.strip() for cell in table[above]]
    refuse_values_as_names(names, known)
    kept = filled[filled > above]
    return sheet_of(names, table[kept], kept + 1, most_rows)
