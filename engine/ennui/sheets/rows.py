"""From a header and the rows under it to a sheet: what the readers of tables have in common."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput, bare
from ennui.sheets.sheet import NUMERAL, ROW_NAME, Sheet, as_text

ROWS_ABOVE_HEADER = 200
"""How far down a file its header is looked for."""
NO_ROWS = "needs a row of names, and rows of values under it."

_WORDS_FOR_TOTAL = ("total", "totals", "sum")


def make_sheet(
    headers: Sequence[str], columns: Sequence[Array], row_numbers: Array, most_rows: int
) -> Sheet:
    """Make a sheet of a file's columns.

    A column without a header is dropped if it is empty or is a row counter. Otherwise it is
    named by its position.
    """
    if len(row_numbers) == 0:
        raise BadInput(NO_ROWS)
    if len(row_numbers) > most_rows:
        raise too_many_rows(most_rows)
    if _ends_in_totals(columns):
        raise BadInput(f"row {row_numbers[-1]} is the total of those above it. Delete it.")

    kept_headers = []
    kept_columns = []
    for index, (header, column) in enumerate(zip(headers, columns, strict=True)):
        if _is_unnamed(header):
            if not any(column) or is_row_counter(column):
                continue
            header = ROW_NAME if index == 0 else f"column_{index + 1}"
        kept_headers.append(header)
        kept_columns.append(column)
    unique, repeated = unique_headers(kept_headers)
    return Sheet(dict(zip(unique, kept_columns, strict=True)), row_numbers, repeated=repeated)


def too_many_rows(most_rows: int) -> BadInput:
    return BadInput(f"has more than the limit of {most_rows:,} rows.")


def are_blank(rows: Array) -> Array:
    """Say which rows have only empty cells."""
    blank = np.asarray(rows[:, 0] == "")
    # Only the few rows that begin with an empty cell need a look at the rest.
    blank[blank] = (rows[blank] == "").all(axis=1)
    return blank


def refuse_values_as_headers(headers: Sequence[str], is_wanted: Callable[[str], bool]) -> None:
    """Refuse a file without a header, whose first row has a number and no wanted name."""
    numbers = [header for header in headers if NUMERAL.fullmatch(header)]
    if numbers and not any(map(is_wanted, headers)):
        raise BadInput(
            f'the row of names is missing: the first row has values, such as "{numbers[0]}". '
            "Add a header that names each column."
        )


def is_row_counter(column: Array) -> bool:
    """Say whether a column just counts the rows, from 0 or from 1."""
    if as_text(column[0]) not in ("0", "1"):
        return False
    try:
        numbers = column.astype(float)
    except (TypeError, ValueError):
        return False
    return bool((np.diff(numbers) == 1).all())


def unique_headers(headers: list[str]) -> tuple[list[str], frozenset[str]]:
    """Number each header that came before, as in "rt (2)". Give all, and those that repeated."""
    unique: dict[str, None] = {}  # a set that keeps its order
    repeated = set()
    for header in headers:
        name = header
        number = 1
        while name in unique:
            repeated.add(header)
            number += 1
            name = f"{header} ({number})"
        unique[name] = None
    return list(unique), frozenset(repeated)


def _is_unnamed(header: str) -> bool:
    """Say whether a header is empty, or is what pandas writes in place of an empty one."""
    return not header or bool(re.fullmatch(r"Unnamed: \d+", header))


def _ends_in_totals(columns: Sequence[Array]) -> bool:
    """Say whether the last row is a spreadsheet's totals: a word says so, and a column adds up."""
    if len(columns[0]) <= 2:
        return False
    last_row = [str(column[-1]) for column in columns]
    if not any(bare(cell) in _WORDS_FOR_TOTAL for cell in last_row):
        return False
    for column in columns:
        with contextlib.suppress(ValueError):
            *above, last = [float(str(cell).replace(",", ".")) for cell in column]
            if last != 0 and math.isclose(sum(above), last, rel_tol=1e-6):
                return True
    return False
