"""A table in an Excel workbook."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ennui.errors import BadInput, note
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

    def is_rival(name: str) -> bool:
        """A list of people, or of means, has fewer of the names and far fewer rows."""
        names, is_long = max(known_by_row[name]), 4 * len(worksheets[name]) > len(worksheets[best])
        return names == most_known > 0 or (2 * names > most_known and is_long)

    if len(rivals := list(filter(is_rival, worksheets))) > 1:
        raise BadInput(
            f"has several sheets with such columns: {', '.join(rivals)}. Save each that you mean "
            "as a file of its own."
        )
    if len(worksheets) > 1:
        note(f'{path.name}: of its sheets, "{best}" is read.')
    table = worksheets[best]
    filled = np.flatnonzero(~are_blank(table))
    above = known_by_row[best].index(most_known) if most_known else filled[0]
    names = [cell.strip() for cell in table[above]]
    refuse_values_as_names(names, known)
    kept = filled[filled > above]
    sheet = sheet_of(names, list(table[kept].T), kept + 1, most_rows)
    if len(gaps := np.flatnonzero(np.diff(kept) > 1)):
        sheet.empty_row = int(kept[gaps[0]]) + 2
    return sheet
