"""A table in a text file. pandas parses it, once its header and its separator are found.

The *body* is the file's text from the header on. Its *cells* are an array of texts by row and
column, whose first row is the header.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.files import SAVE_AS_UTF_8, read_text
from ennui.sheets.decimals import usual_decimal_mark
from ennui.sheets.rows import (
    NO_ROWS,
    ROWS_ABOVE_HEADER,
    are_blank,
    is_row_counter,
    make_sheet,
    refuse_values_as_headers,
    too_many_rows,
)
from ennui.sheets.sheet import NO_VALUE, Sheet

_SEPARATORS = ",;\t| "
_LONGEST_HEADER = 100_000
_MOST_CELLS = 500_000_000
_MISSING_QUOTE = "runs on over several lines. Is a quotation mark missing?"


def read_text_file(
    path: Path,
    is_wanted: Callable[[str], bool],
    is_numeric: Callable[[str], bool],
    most_rows: int,
    encoding: str | None,
) -> Sheet:
    """Read a CSV file or the like. Titles, comments and blank rows are passed over."""
    text = _read_text(path, encoding)
    line_count = _count_lines(text)
    if line_count > 2 * most_rows + ROWS_ABOVE_HEADER:  # every other line may be blank
        raise too_many_rows(most_rows)

    lines_above, separator, headers = _find_header(text, is_wanted)
    refuse_values_as_headers(headers, is_wanted)
    header_number = lines_above + 1
    body = text.split("\n", lines_above)[-1].lstrip("# ")
    numeric = [index for index, header in enumerate(headers) if is_numeric(header)]
    frame = _parse(body, separator, headers, numeric, header_number)
    cells, numeric_columns = _cells_and_numbers(frame, headers)
    headers = _parsed_headers(cells[0], least=len(headers))

    has_values = _rows_with_values(cells, body, separator, len(headers))
    kept = np.flatnonzero(has_values)
    rows = cells[1:] if has_values[1:].all() else cells[kept]  # a slice copies nothing
    row_numbers = header_number + kept

    if separator != "," and _has_row_names(rows, len(headers), body):
        headers.insert(0, "")
    width = len(headers)
    _refuse_long_rows(rows, row_numbers, width, separator)
    rows = rows[:, :width]
    if separator == " " and not all(rows[:, -1]):
        _refuse_short_rows(_count_cells(body, separator)[kept], row_numbers, width)
    if lines_above + len(cells) < line_count:  # some row spans several lines
        _refuse_swallowed_rows(rows, row_numbers, separator)

    columns = list(rows.T)
    for index, numbers in numeric_columns.items():
        columns[index] = numbers[kept]
    sheet = make_sheet(headers, columns, row_numbers, most_rows)
    sheet.separator = separator
    has_gaps = not has_values[1 : kept[-1]].all()
    if has_gaps and width > 1:
        sheet.empty_row = _first_empty_row(body, separator, width, header_number)
    return sheet


def _read_text(path: Path, encoding: str | None) -> str:
    """Read a table's text. An error names the key `encoding` only if the user has that key."""
    if encoding is None:
        advice = SAVE_AS_UTF_8
    else:
        advice = (
            'If it is text, state its encoding: encoding = "cp1252" for a CSV from Excel on '
            'Windows, or encoding = "utf-16" for "Unicode text".'
        )
    advice += " If it is another format, export a CSV, or pass a DataFrame in Python."
    text = read_text(path, encoding=encoding or "utf-8", advice=advice)
    if "\0" in text:  # pandas would cut its cell short there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"line {line} has a NUL character. {advice}")
    return text


def _count_lines(text: str) -> int:
    breaks = text.count("\n")
    return breaks if text.endswith("\n") else breaks + 1


# Finding the header


def _find_header(text: str, is_wanted: Callable[[str], bool]) -> tuple[int, str, list[str]]:
    """Give the number of lines above the header, the separator, and the header's cells.

    Titles and comments may stand above the header, so it is the row with the most wanted names.
    """
    candidates = []
    first_lines = itertools.islice(re.finditer("^.*", text, re.MULTILINE), ROWS_ABOVE_HEADER)
    for lines_above, match in enumerate(first_lines):
        line = match[0][:_LONGEST_HEADER]
        is_comment = line.lstrip().startswith("#")  # NumPy writes its header as one
        for separator, cells in _ways_to_split(line):
            wanted = sum(map(is_wanted, cells))
            is_delimited = separator != " "  # a title has spaces too
            if wanted > 2 and is_delimited and not is_comment:
                return lines_above, separator, cells
            merit = (  # each of these settles the ties that those before it leave
                wanted > 0,
                not is_comment,
                wanted > 0 and is_delimited,
                wanted,
                -lines_above,
                len(cells) if is_delimited else 0,
            )
            candidates.append((merit, lines_above, separator, cells))
    if not candidates:
        raise BadInput(NO_ROWS)
    _, lines_above, separator, cells = max(candidates, key=lambda candidate: candidate[0])
    return lines_above, separator, cells


def _ways_to_split(line: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each separator that a line may have as a header, with the cells that it gives."""
    line = line.lstrip("# ").rstrip(" ")
    if line.lower().startswith("sep="):  # Excel's own note of the separator
        return
    for separator in _SEPARATORS:
        if separator == "," or separator in line:  # a lone column has none, and counts as a CSV
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield separator, cells


# Parsing the body


def _parse(
    body: str, separator: str, headers: list[str], numeric: list[int], header_number: int
) -> Any:
    """Parse all rows, the header included, into a DataFrame as wide as the longest.

    Cells are text. But if the `numeric` columns hold nothing else, they are numbers, which pandas
    reads several times faster than Python does. `header_number` is the header's row in the file.
    """
    import pandas as pd

    # Before pandas 3.1 the default conversion may miss the last digit. 3.1 deprecates the option.
    release = tuple(map(int, pd.__version__.split(".")[:2]))
    exact_floats = {"float_precision": "round_trip"} if release < (3, 1) else {}

    def read_csv(width: int, as_numbers: list[int], names: range | None = None) -> Any:
        return pd.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=names,
            dtype={index: object for index in range(width) if index not in as_numbers},
            # Taken as missing, a column's header does not stop it from being numbers.
            na_values={index: [*NO_VALUE, headers[index]] for index in as_numbers},
            keep_default_na=False,
            decimal=usual_decimal_mark(separator),
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **exact_floats,
        )

    try:
        frame = read_csv(len(headers), numeric)
        are_numbers = all(frame[index].dtype.kind == "f" for index in numeric)
        if are_numbers and frame.shape[1] == len(headers):
            return frame
        return read_csv(frame.shape[1], as_numbers=[])
    except pd.errors.ParserError as error:
        if "Expected" not in str(error):
            raise _explain(error, header_number) from None

    # Some row is longer than the header, and pandas has to be told how long.
    counts = _count_cells(body, separator)
    longest = counts.max()
    if len(counts) * longest > _MOST_CELLS:
        raise BadInput(f"row {header_number + int(counts.argmax())} has {longest:,} cells.")
    try:
        return read_csv(longest, as_numbers=[], names=range(longest))
    except pd.errors.ParserError as error:
        raise _explain(error, header_number) from None


def _explain(error: Exception, header_number: int) -> BadInput:
    """Put an error of pandas' parser in the user's terms."""
    unclosed = re.search(r"inside string starting at row (\d+)", str(error))
    if unclosed:
        return BadInput(f"row {header_number + int(unclosed[1])} {_MISSING_QUOTE}")
    return BadInput(f"cannot be parted into cells: {error}")


def _count_cells(body: str, separator: str) -> Array:
    """Count the cells in each row. pandas does not tell them: it pads a short row."""
    lines = body.removesuffix("\n").split("\n")
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return np.array([len(row) for row in rows])
    except csv.Error as error:
        raise BadInput(f"cannot be parted into cells: {error}.") from None


def _cells_and_numbers(frame: Any, headers: list[str]) -> tuple[Array, dict[int, Array]]:
    """Give all cells as text, and the columns that were parsed as numbers by their position.

    In such a column the text only shows whether a cell is filled, which is all that the checks of
    the rows ask.
    """
    cells = np.empty(frame.shape, object, order="F")
    numeric_columns = {}
    for index, column in frame.items():
        values = column.to_numpy()
        if values.dtype == float:
            numeric_columns[index] = values
            cells[:, index] = "0"
            cells[np.isnan(values), index] = ""
            cells[0, index] = headers[index]
        else:
            cells[:, index] = values
    return cells, numeric_columns


def _parsed_headers(first_row: Array, least: int) -> list[str]:
    """Give the header as pandas parsed it, without the padding beyond its `least` cells."""
    headers = [cell.strip() for cell in first_row]
    while len(headers) > least and not headers[-1]:
        headers.pop()
    return headers


# Telling which rows hold values


def _rows_with_values(cells: Array, body: str, separator: str, width: int) -> Array:
    """Say which rows are neither the header, nor blank, nor a comment."""
    passed_over = are_blank(cells)
    if width == 1 and '\n""\n' in body:  # in a lone column, R's and pandas' empty cell
        passed_over &= _count_cells(body, separator) == 0
    if "#" in body:
        passed_over |= _are_comments(cells, separator)
    passed_over[0] = True
    return ~passed_over


def _are_comments(cells: Array, separator: str) -> Array:
    """Say which rows are comments.

    An id may begin with #, so a comment is alone in its row or has a space after the #.
    """
    is_comment = np.zeros(len(cells), bool)
    for row, first in enumerate(cells[:, 0].tolist()):
        if first.startswith("#") and first not in NO_VALUE:
            has_space = first.startswith("# ") or (first == "#" and separator == " ")
            is_comment[row] = has_space or not any(cells[row, 1:])
    return is_comment


def _first_empty_row(body: str, separator: str, width: int, header_number: int) -> int | None:
    """Give the number of the first row of separators alone, if values follow it.

    Unlike a blank line, such a row was written as part of the table.
    """
    empty_row = separator * (width - 1)
    break_before = body.rstrip(f"\n{separator}").find(f"\n{empty_row}\n")
    if break_before < 0:
        return None
    return header_number + body.count("\n", 0, break_before) + 1


# Checking the rows against the header


def _has_row_names(rows: Array, width: int, body: str) -> bool:
    """Say whether each row begins with a name that has no header, as R's write.table has it."""
    has_one_more_cell = len(rows) > 0 and rows.shape[1] == width + 1 and all(rows[:, -1])
    if not has_one_more_cell:
        return False
    return is_row_counter(rows[:, 0]) or f'\n"{rows[0, 0]}"' in body


def _refuse_long_rows(rows: Array, row_numbers: Array, width: int, separator: str) -> None:
    """Refuse a row that has a value beyond the header's last cell."""
    filled_beyond = rows[:, width:] != ""
    if not filled_beyond.any():
        return
    row = int(filled_beyond.any(axis=1).argmax())
    count = width + 1 + np.flatnonzero(filled_beyond[row])[-1]
    advice = "Each column needs a name"
    if separator == ",":
        advice += ", and decimals need a point, as in 0.5"
    raise BadInput(f"row {row_numbers[row]} has {count} cells, and the header {width}. {advice}.")


def _refuse_short_rows(counts: Array, row_numbers: Array, width: int) -> None:
    """Refuse a row that lacks a cell, where spaces part them: the later cells would move left."""
    is_short = counts < width
    if is_short.any():
        row = is_short.argmax()
        raise BadInput(
            f"row {row_numbers[row]} has {counts[row]} cells, and the header {width}. "
            "Spaces cannot show which are empty: write NA there, or part cells by commas."
        )


def _refuse_swallowed_rows(rows: Array, row_numbers: Array, separator: str) -> None:
    """Refuse a cell that holds whole rows, as it does between two stray quotation marks.

    Such a cell has exactly one row's separators for each of its line breaks.
    """
    separators_in_a_row = rows.shape[1] - 1
    for column in rows.T:
        for cell in dict.fromkeys(column.tolist()):
            if "\n" not in cell or separator not in cell:
                continue
            if cell.count(separator) == cell.count("\n") * separators_in_a_row:
                row = (column == cell).argmax()
                raise BadInput(f"row {row_numbers[row]} {_MISSING_QUOTE}")
