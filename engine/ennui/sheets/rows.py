"""From a file's rows of text to a sheet: what text files and workbooks have in common."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from ennui.errors import BadInput, bare
from ennui.sheets.sheet import NUMERAL, ROW_NAME, Cells, Sheet, as_text

ROWS_ABOVE_HEADER = 200
NO_ROWS = "needs a row of names, and rows of values under it."


def too_many_rows(most: int) -> BadInput:
    return BadInput(f"has more than the limit of {most:,} rows.")


def are_blank(rows: Cells) -> Cells:
    blank = np.asarray(rows[:, 0] == "")
    blank[blank] = (rows[blank] == "").all(axis=1)
    return blank


def refuse_values_as_names(header: Sequence[str], known: Callable[[str], bool]) -> None:
    """A first row with a number and no wanted name holds values."""
    numbers = [cell for cell in header if NUMERAL.fullmatch(cell)]
    if numbers and not any(map(known, header)):
        raise BadInput(
            f'the row of names is missing: the first row has values, such as "{numbers[0]}". '
            "Add a header that names each column."
        )


def _ends_in_totals(columns: Sequence[Cells]) -> bool:
    """As a spreadsheet adds them, under a word that says so."""
    words = (bare(str(column[-1])) for column in columns)
    if len(columns[0]) > 2 and any(word in ("total", "totals", "sum") for word in words):
        for column in columns:
            with contextlib.suppress(ValueError):
                *above, last = (float(str(cell).replace(",", ".")) for cell in column)
                if last and math.isclose(sum(above), last, rel_tol=1e-6):
                    return True
    return False


def sheet_of(header: Sequence[str], given: Sequence[Cells], numbers: Cells, most: int) -> Sheet:
    """Name these columns. One without a name is dropped if it says nothing."""
    if not len(numbers):
        raise BadInput(NO_ROWS)
    if len(numbers) > most:
        raise too_many_rows(most)
    if _ends_in_totals(given):
        raise BadInput(f"row {numbers[-1]} is the total of those above it. Delete it.")
    names, columns = [], []
    for index, (name, column) in enumerate(zip(header, given, strict=True)):
        if not name or re.fullmatch(r"Unnamed: \d+", name):
            if not any(column) or merely_counts(column):
                continue
            name = f"column_{index + 1}" if index else ROW_NAME
        names.append(name)
        columns.append(column)
    names, repeated = named_apart(names)
    return Sheet(dict(zip(names, columns, strict=True)), numbers, repeated=repeated)


def merely_counts(column: Cells) -> bool:
    """Whether a column only numbers the rows, from 0 or from 1."""
    if as_text(column[0]) not in ("0", "1"):
        return False
    with contextlib.suppress(TypeError, ValueError):
        return bool((np.diff(column.astype(float)) == 1).all())
    return False


def named_apart(headers: list[str]) -> tuple[list[str], frozenset[str]]:
    """The headers, with a number after any that came before; and those that did."""
    names: dict[str, None] = {}
    repeated = set()
    for header in headers:
        name, number = header, 1
        while name in names:
            repeated.add(header)
            number += 1
            name = f"{header} ({number})"
        names[name] = None
    return list(names), frozenset(repeated)
