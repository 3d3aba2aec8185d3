"""A table in a text file. pandas parses it, once its header and its separator are found."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui.errors import BadInput
from ennui.files import read_text
from ennui.sheets.decimals import usual_decimal_mark
from ennui.sheets.rows import (
    NO_ROWS,
    ROWS_ABOVE_HEADER,
    are_blank,
    merely_counts,
    refuse_values_as_names,
    sheet_of,
    too_many_rows,
)
from ennui.sheets.sheet import NO_VALUE, Cells, Sheet

_SEPARATORS = ",;\t| "
_LONGEST_HEADER = 100_000
_MOST_CELLS = 500_000_000
_MISSING_QUOTE = "runs on over several lines. Is a quotation mark missing?"


class _Header(NamedTuple):
    lines_above: int
    separator: str
    cells: list[str]


def _find_header(text: str, known: Callable[[str], bool]) -> _Header:
    """Titles and comments may stand above the header, so it is the row with most known names."""
    readings = []
    lines = re.finditer("^.*", text, re.MULTILINE)
    for above, match in zip(range(ROWS_ABOVE_HEADER), lines, strict=False):
        line = match[0][:_LONGEST_HEADER]
        is_comment = line.lstrip().startswith("#")  # NumPy writes its header as one
        line = line.lstrip("# ").rstrip(" ")
        for separator in (each for each in _SEPARATORS if each == "," or each in line):
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip() for cell in row]
            if not any(cells) or line.lower().startswith("sep="):
                continue
            names = sum(map(known, cells))
            is_parted = separator != " "  # a title has spaces too
            merit = names > 0, not is_comment, names > 0 and is_parted, names, -above
            readings.append(((*merit, len(cells) * is_parted), _Header(above, separator, cells)))
            if names > 2 and is_parted and not is_comment:
                return readings[-1][1]
    if not readings:
        raise BadInput(NO_ROWS)
    return max(readings, key=lambda reading: reading[0])[1]


def _cell_counts(text: str, separator: str) -> Cells:
    """The cells in each row. pandas does not tell them: it pads a short row."""
    lines = text.removesuffix("\n").split("\n")
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return np.array([len(row) for row in rows])
    except csv.Error as error:
        raise BadInput(f"cannot be parted into cells: {error}.") from None


def _parse(text: str, header: _Header, numeric: list[int]) -> Any:
    """All rows from the header on, as wide as the longest, in a DataFrame.

    Cells are text. But if the `numeric` columns hold nothing else, they are numbers, which pandas
    reads several times faster than Python does.
    """
    import pandas as pd

    def parse(width: int, numeric: list[int], names: range | None = None) -> Any:
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if header.separator == " " else header.separator,
            header=None,
            names=names,
            dtype={index: object for index in range(width) if index not in numeric},
            na_values={index: [*NO_VALUE, header.cells[index]] for index in numeric},
            keep_default_na=False,
            decimal=usual_decimal_mark(header.separator),
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )

    try:
        try:
            frame = parse(len(header.cells), numeric)
            are_numbers = all(frame[index].dtype.kind == "f" for index in numeric)
            if are_numbers and frame.shape[1] == len(header.cells):
                return frame
            return parse(frame.shape[1], [])
        except pd.errors.ParserError as error:
            if "Expected" not in str(error):
                raise
            counts = _cell_counts(text, header.separator)  # some row is longer than the header
            if len(counts) * counts.max() > _MOST_CELLS:
                row = header.lines_above + 1 + int(counts.argmax())
                raise BadInput(f"row {row} has {counts.max():,} cells.") from None
            return parse(counts.max(), [], range(counts.max()))
    except pd.errors.ParserError as error:
        if unclosed := re.search(r"inside string starting at row (\d+)", str(error)):
            row = header.lines_above + 1 + int(unclosed[1])
            raise BadInput(f"row {row} {_MISSING_QUOTE}") from None
        raise BadInput(f"cannot be parted into cells: {error}") from None


def _are_comments(rows: Cells, separator: str) -> Cells:
    """An id may begin with #, so a comment is alone in its row or has a space after it."""
    comments = np.zeros(len(rows), bool)
    for index, first in enumerate(rows[:, 0].tolist()):
        if first.startswith("#") and first not in NO_VALUE:
            has_space = first.startswith("# ") or (first == "#" and separator == " ")
            comments[index] = has_space or not any(rows[index, 1:])
    return comments


def _refuse_swallowed_rows(rows: Cells, numbers: Cells, separator: str) -> None:
    """Between two stray quotation marks, whole rows become one cell."""
    for column in rows.T:
        for cell in dict.fromkeys(column.tolist()):
            if "\n" in cell and cell.count(separator) == cell.count("\n") * (rows.shape[1] - 1) > 0:
                raise BadInput(f"row {numbers[(column == cell).argmax()]} {_MISSING_QUOTE}")


def _refuse_long_rows(rows: Cells, numbers: Cells, width: int, separator: str) -> None:
    beyond = rows[:, width:] != ""
    if beyond.any():
        row = int(beyond.any(axis=1).argmax())
        count = width + 1 + np.flatnonzero(beyond[row])[-1]
        hint = ", and decimals need a point, as in 0.5" if separator == "," else ""
        raise BadInput(
            f"row {numbers[row]} has {count} cells, and the header {width}. "
            f"Each column needs a name{hint}."
        )


def _refuse_short_rows(counts: Cells, numbers: Cells, width: int) -> None:
    if (short := counts < width).any():
        raise BadInput(
            f"row {numbers[short.argmax()]} has {counts[short.argmax()]} cells, and the header "
            f"{width}. Spaces cannot show which are empty: write NA there, or part cells by commas."
        )


def _has_row_names(rows: Cells, width: int, text: str) -> bool:
    """R's write.table gives the row names no cell in the header."""
    if not len(rows) or rows.shape[1] != width + 1 or not all(rows[:, -1]):
        return False
    return merely_counts(rows[:, 0]) or f'\n"{rows[0, 0]}"' in text


def _cells_and_numbers(frame: Any, header: _Header) -> tuple[Cells, dict[int, Cells]]:
    """The cells as text, and the columns of numbers by place.

    Of those, the text shows only which cells are filled. The checks of a table's shape ask that.
    """
    table, numbers = np.empty(frame.shape, object, order="F"), {}
    for index, column in frame.items():
        values = column.to_numpy()
        if values.dtype == float:
            numbers[index] = values
            table[:, index] = "0"
            table[np.isnan(values), index] = ""
            table[0, index] = header.cells[index]
        else:
            table[:, index] = values
    return table, numbers


def read_text_file(
    path: Path, known: Callable[[str], bool], numeric: Callable[[str], bool], most_rows: int
) -> Sheet:
    text = read_text(path)
    line_count = text.count("\n") + (not text.endswith("\n"))
    if line_count > 2 * most_rows + ROWS_ABOVE_HEADER:
        raise too_many_rows(most_rows)
    if "\0" in text:  # pandas would cut the cell short there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"line {line} has a NUL character. Save the file as UTF-8 text.")
    header = _find_header(text, known)
    refuse_values_as_names(header.cells, known)
    separator = header.separator
    text = text.split("\n", header.lines_above)[-1].lstrip("# ")
    as_numbers = [index for index, cell in enumerate(header.cells) if numeric(cell)]
    table, parsed = _cells_and_numbers(_parse(text, header, as_numbers), header)

    names = [cell.strip() for cell in table[0]]
    while len(names) > len(header.cells) and not names[-1]:
        names.pop()
    skipped = are_blank(table)
    if len(names) == 1 and '\n""\n' in text:  # in a lone column, R's and pandas' empty cell
        skipped &= _cell_counts(text, separator) == 0
    if "#" in text:
        skipped |= _are_comments(table, separator)
    skipped[0] = True
    kept = np.flatnonzero(~skipped)
    rows = table[kept] if skipped[1:].any() else table[1:]
    numbers = header.lines_above + 1 + kept

    if separator != "," and _has_row_names(rows, len(names), text):
        names.insert(0, "")
    _refuse_long_rows(rows, numbers, len(names), separator)
    rows = rows[:, : len(names)]
    if separator == " " and not all(rows[:, -1]):
        _refuse_short_rows(_cell_counts(text, separator)[kept], numbers, len(names))
    if header.lines_above + len(table) < line_count:
        _refuse_swallowed_rows(rows, numbers, separator)
    columns = [parsed[i][kept] if i in parsed else column for i, column in enumerate(rows.T)]
    sheet = sheet_of(names, columns, numbers, most_rows)
    if len(names) > 1 and skipped[1 : kept[-1]].any():
        at = text.rstrip(f"\n{separator}").find(f"\n{separator * (len(names) - 1)}\n")
        sheet.empty_row = header.lines_above + text.count("\n", 0, at) + 2 if at >= 0 else None
    sheet.separator = separator
    return sheet
