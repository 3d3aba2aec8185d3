"""The cells of a workbook's worksheets, as Excel shows them.

python-calamine reads values, errors and merged ranges. It does not report formulas, and gives one
without a stored value as an empty cell, so those are found in the workbook's XML.
"""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.files import check_readable
from ennui.sheets.sheet import NUMERAL, Unreadable, as_text

Position = tuple[int, int]
"""A cell's row and column, counted from 0."""

_FORMULA_TAG = re.compile(rb"<(\w+:)?f[ />]")
_NOT_CALCULATED = (
    "a formula with no stored value. Recalculate the workbook in Excel or LibreOffice, and save it"
)


class Worksheet(NamedTuple):
    """A worksheet's cells by row and column, each a text or `Unreadable`."""

    cells: Array
    merged: list[tuple[Position, Position]]  # the first and the last cell of each merged range


def read_worksheets(path: Path) -> dict[str, Worksheet]:
    """Read each worksheet that has a cell that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    check_readable(path)
    worksheets = {}
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            uncalculated = _find_uncalculated_formulas(path)
            for each in workbook.sheets_metadata:
                if each.typ == SheetTypeEnum.WorkSheet:
                    sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=True)
                    worksheets[each.name] = _read_cells(sheet, uncalculated[each.name])
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise BadInput(f"cannot be read as a workbook: {error}.") from None
    return {name: each for name, each in worksheets.items() if (each.cells != "").any()}


def _read_cells(sheet: Any, uncalculated: list[Position]) -> Worksheet:
    """Convert a sheet of python-calamine's, and give each cell of a merged range its value."""
    from python_calamine import CellError

    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    merged = sheet.merged_cell_ranges
    height = max([len(rows), *(row + 1 for row, _ in uncalculated)])
    width = max([len(rows[0]) if rows else 0, *(column + 1 for _, column in uncalculated)])
    cells = np.full((height, width), "", object)
    for row, values in enumerate(rows):
        for column, value in enumerate(values):
            if isinstance(value, CellError):
                fault = f"the error {value.value}. Correct it, or clear the cell"
                cells[row, column] = Unreadable(_address(row, column), fault)
            else:
                cells[row, column] = as_text(value)
    for row, column in uncalculated:
        cells[row, column] = Unreadable(_address(row, column), _NOT_CALCULATED)

    for (top, left), (bottom, right) in merged:
        block = cells[top : bottom + 1, left : right + 1]
        if block.size and not _is_heading(block, width):
            block[:] = block[0, 0]
    return Worksheet(cells, merged)


def _is_heading(block: Array, width: int) -> bool:
    """Say whether merged cells are a text across the whole sheet, such as a title or "Break"."""
    return width > 1 and block.shape[1] == width and not NUMERAL.fullmatch(str(block[0, 0]))


def _find_uncalculated_formulas(path: Path) -> dict[str, list[Position]]:
    """Find in each sheet the formulas that no spreadsheet program has calculated."""
    with zipfile.ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target_of = {link.attrib["Id"]: link.attrib["Target"] for link in links}
        awaits_calculation = any(
            settings.get("fullCalcOnLoad") in ("1", "true")
            for settings in workbook.iterfind("{*}calcPr")
        )
        found = {}
        for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
            [link] = [value for key, value in sheet.items() if key.endswith("}id")]
            target = target_of[link]
            xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
            stored = _stored_values_of_formulas(xml)
            # XlsxWriter stores 0 for every formula, and asks for a calculation on loading.
            are_placeholders = awaits_calculation and set(stored.values()) <= {"0", None}
            found[sheet.attrib["name"]] = [
                position for position, value in stored.items() if value is None or are_placeholders
            ]
    return found


def _stored_values_of_formulas(xml: bytes) -> dict[Position, str | None]:
    """Give the value that a sheet stores for each formula, or None if it stores none."""
    if not _FORMULA_TAG.search(xml):  # spares most sheets a second parsing
        return {}
    stored = {}
    for cell in ElementTree.fromstring(xml).iterfind("{*}sheetData/{*}row/{*}c"):
        if cell.find("{*}f") is not None:
            value = cell.findtext("{*}v")
            is_text = cell.get("t") == "str"  # only a text may be empty, as from IF(A1, 1, "")
            stored[_position(cell.attrib["r"])] = value if value or is_text else None
    return stored


def _position(address: str) -> Position:
    """Convert an address such as "AB3" to a position."""
    letters = address.rstrip("0123456789")
    column = 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(address.removeprefix(letters)) - 1, column - 1


def _address(row: int, column: int) -> str:
    """Convert a position to an address such as "AB3"."""
    letters = ""
    while column >= 0:
        letters = chr(ord("A") + column % 26) + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"
