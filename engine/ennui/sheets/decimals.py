"""Whether a file writes its decimals with a point or a comma."""

import re
from collections.abc import Iterable

from ennui.errors import BadInput
from ennui.sheets.sheet import NUMERAL, Sheet

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,500: a thousand, or a decimal?


def usual_decimal_mark(separator: str) -> str:
    return "," if separator == ";" else "."


def settle_decimal_mark(sheet: Sheet, headers: Iterable[str]) -> None:
    """Take the one mark that the numbers of these columns use."""
    if sheet.separator == ",":
        return
    headers = [header for header in headers if sheet.columns[header].dtype == object]
    uses = {mark: use for mark in ".," if (use := _use_of(sheet, mark, headers))}
    if len(uses) == 2:
        raise BadInput(
            f"{uses['.'][0]}, but {uses[','][0]}. Use one decimal mark, and none for thousands."
        )
    usual = usual_decimal_mark(sheet.separator)
    sheet.decimal_mark = next(iter(uses), usual)
    if sheet.decimal_mark != usual and not uses[sheet.decimal_mark][1]:
        raise BadInput(
            f"{uses[sheet.decimal_mark][0]}, which is ambiguous. Leave out a thousands mark; "
            "for a decimal, add a 0."
        )


def _use_of(sheet: Sheet, mark: str, headers: list[str]) -> tuple[str, bool] | None:
    """Where a number has this mark, and whether it surely marks decimals there."""
    doubtful = None
    for header in headers:
        column = sheet.columns[header].tolist()
        if mark not in "".join(column):
            continue
        for row, cell in enumerate(map(str.strip, column)):
            if mark in cell and NUMERAL.fullmatch(cell):
                where = f'{sheet.row_name(row)} has {header} "{cell}"'
                if not _GROUPED.fullmatch(cell):
                    return where, True
                doubtful = doubtful or (where, False)
    return doubtful
