"""Whether a file writes its decimals with a point or a comma."""

import re
from collections.abc import Iterable

from ennui.errors import BadInput
from ennui.sheets.sheet import NUMERAL, Sheet

_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,500


def usual_decimal_mark(separator: str) -> str:
    """Give the mark that goes with a separator. Semicolons usually go with decimal commas."""
    return "," if separator == ";" else "."


def settle_decimal_mark(sheet: Sheet, headers: Iterable[str]) -> None:
    """Set the sheet's decimal mark to the one that the numbers in these columns use.

    A sheet that uses both is refused. So is one whose mark is unusual for its separator, and may
    everywhere be a thousands mark.
    """
    if sheet.separator == ",":
        return
    text_headers = [header for header in headers if sheet.columns[header].dtype == object]
    point_example, point_is_decimal = _find_mark(sheet, text_headers, ".")
    comma_example, comma_is_decimal = _find_mark(sheet, text_headers, ",")
    if point_example and comma_example:
        raise BadInput(
            f"{point_example}, but {comma_example}. Use one decimal mark, and none for thousands."
        )

    usual = usual_decimal_mark(sheet.separator)
    if point_example:
        sheet.decimal_mark = "."
    elif comma_example:
        sheet.decimal_mark = ","
    else:
        sheet.decimal_mark = usual
    if sheet.decimal_mark != usual and not (point_is_decimal or comma_is_decimal):
        raise BadInput(
            f"{point_example or comma_example}, which is ambiguous. Leave out a thousands mark; "
            "for a decimal, add a 0."
        )


def _find_mark(sheet: Sheet, headers: list[str], mark: str) -> tuple[str, bool]:
    """Describe a number that has this mark, and say whether it surely marks decimals there.

    A sure example comes before a doubtful one. If no number has the mark, the description is "".
    """
    doubtful_example = ""
    for header in headers:
        cells = sheet.columns[header].tolist()
        if mark not in "".join(cells):  # spares most columns the loop
            continue
        for row, cell in enumerate(map(str.strip, cells)):
            if mark not in cell or not NUMERAL.fullmatch(cell):
                continue
            example = f'{sheet.row_name(row)} has {header} "{cell}"'
            if not _MAY_BE_THOUSANDS.fullmatch(cell):
                return example, True
            if not doubtful_example:
                doubtful_example = example
    return doubtful_example, False
