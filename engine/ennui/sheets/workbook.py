"""A table in an Excel workbook."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput, note
from ennui.sheets.rows import (
    NO_ROWS,
    ROWS_ABOVE_HEADER,
    are_blank,
    make_sheet,
    refuse_values_as_headers,
)
from ennui.sheets.sheet import Sheet, Unreadable
from ennui.sheets.worksheets import Worksheet, read_worksheets

WORKBOOK_SUFFIX = ".xlsx"


def read_workbook(path: Path, is_wanted: Callable[[str], bool], most_rows: int) -> Sheet:
    """Read the one worksheet that has the wanted names. Notes and the like may stand beside it."""
    worksheets = read_worksheets(path)
    if not worksheets:
        raise BadInput(NO_ROWS)
    wanted_by_row = {
        name: _count_wanted(worksheet.cells, is_wanted) for name, worksheet in worksheets.items()
    }
    chosen = _choose_worksheet(worksheets, wanted_by_row)
    if len(worksheets) > 1:
        note(f'{path.name}: of its sheets, "{chosen}" is read.')

    cells = worksheets[chosen].cells
    filled_rows = np.flatnonzero(~are_blank(cells))
    wanted = wanted_by_row[chosen]
    header_row = int(np.argmax(wanted) if any(wanted) else filled_rows[0])
    headers = list(cells[header_row])
    for header in headers:
        if isinstance(header, Unreadable):
            raise header.error("the header")
    refuse_values_as_headers(headers, is_wanted)

    header_end = _last_row_of_header(worksheets[chosen], header_row, is_wanted)
    value_rows = filled_rows[filled_rows > header_end]
    row_numbers = value_rows + 1
    sheet = make_sheet(headers, list(cells[value_rows].T), row_numbers, most_rows)
    sheet.is_from_workbook = True
    before_gaps = np.flatnonzero(np.diff(row_numbers) > 1)
    if len(before_gaps):
        sheet.empty_row = int(row_numbers[before_gaps[0]]) + 1
    return sheet


def _last_row_of_header(
    worksheet: Worksheet, header_row: int, is_wanted: Callable[[str], bool]
) -> int:
    """Find where the header ends, since a wanted name may be merged with the cells below it."""
    headers = worksheet.cells[header_row]
    ends = [
        bottom
        for (top, left), (bottom, right) in worksheet.merged
        if top <= header_row and any(is_wanted(str(name)) for name in headers[left : right + 1])
    ]
    return max([header_row, *ends])


def _count_wanted(cells: Array, is_wanted: Callable[[str], bool]) -> list[int]:
    """Count the wanted names in each row that could be the header."""
    counts = []
    for row in cells[:ROWS_ABOVE_HEADER]:
        names = set(map(str, row))  # a name in merged cells counts once
        counts.append(sum(map(is_wanted, names)))
    return counts


def _choose_worksheet(worksheets: dict[str, Worksheet], wanted_by_row: dict[str, list[int]]) -> str:
    """Name the worksheet with the most wanted names in one row, and refuse a second much like it.

    A list of people, or of means, is not like it: that has fewer of the names and far fewer rows.
    """
    wanted = {name: max(counts) for name, counts in wanted_by_row.items()}
    best = max(worksheets, key=lambda name: wanted[name])
    alike = []
    for name, worksheet in worksheets.items():
        has_as_many_names = wanted[name] > 0 and wanted[name] == wanted[best]
        has_over_half_the_names = 2 * wanted[name] > wanted[best]
        has_over_a_quarter_of_the_rows = 4 * len(worksheet.cells) > len(worksheets[best].cells)
        if has_as_many_names or (has_over_half_the_names and has_over_a_quarter_of_the_rows):
            alike.append(name)
    if len(alike) > 1:
        raise BadInput(
            f"has several sheets with such columns: {', '.join(alike)}. Save each that you mean "
            "as a file of its own."
        )
    return best
