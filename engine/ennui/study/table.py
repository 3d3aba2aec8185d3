"""Conditions from a CSV file, as Excel, R and pandas save them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ennui import limits
from ennui.errors import BadInput, located
from ennui.files import read_text
from ennui.models.declaration import Array, Parameter
from ennui.study.values import checked_column

_HEADER_FIRST = 'The first row must give each column a parameter\'s name, or "label"'
_WHOLE = re.compile(r"\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,500: a thousand, or a decimal?


def _separator(text: str) -> str | None:
    """None for a file of one column. Only the header is looked at: it has no decimal commas."""
    header = next((line for line in io.StringIO(text) if line.strip()), "")
    try:
        return csv.Sniffer().sniff(header, delimiters=",;\t").delimiter
    except csv.Error:
        return None


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with the numbers that a spreadsheet gives them."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for number, row in enumerate(reader, start=1):
            if number > 2 * limits.CONDITIONS:
                raise BadInput(f"has more rows than the limit of {limits.CONDITIONS:,} conditions.")
            if any("\n" in cell and separator in cell for cell in row):
                raise BadInput(
                    f"row {number} runs on over several lines. Is a quotation mark missing?"
                )
            # In a file of one column, R and pandas write an empty cell as "".
            if any(cells := [cell.strip() for cell in row]) or (row == [""] and '\n""' in text):
                yield number, cells
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}.") from None


def _named_columns(
    text: str, separator: str | None
) -> tuple[list[int], list[tuple[str, Sequence[str]]]]:
    found = _rows(text, separator or ",")
    _, header = next(found, (0, list[str]()))
    numbered = list(found)
    if not numbered:
        raise BadInput("needs a row of parameter names, and under it a row for each condition.")
    numbers, rows = [number for number, _ in numbered], [row for _, row in numbered]
    counted = (len(r) == len(header) + 1 and r[0] == str(n) for n, r in enumerate(rows, start=1))
    if separator in (";", "\t") and all(counted) and rows[0][-1]:
        header = ["", *header]  # R's write.table gives the row numbers no header cell
    for number, row in numbered:
        if any(row[len(header) :]):
            hint = "" if separator in (";", "\t") else ", and decimals need a point, as in 0.5"
            raise BadInput(
                f"row {number} has {len(row)} cells, and the header {len(header)}. "
                f"{_HEADER_FIRST}{hint}."
            )
        row[:] = (row + [""] * len(header))[: len(header)] if len(row) != len(header) else row
    columns: list[tuple[str, Sequence[str]]] = []
    for index, (name, cells) in enumerate(zip(header, zip(*rows, strict=True), strict=True)):
        row_numbers = (
            index == 0
            and not name
            and all(map(_WHOLE.fullmatch, cells))
            and len(set(cells)) == len(cells)
        )
        if name:
            columns.append((name, cells))
        elif any(cells) and not row_numbers:
            raise BadInput(f"column {index + 1} has no name. {_HEADER_FIRST}.")
    return numbers, columns


def _decimal_mark(
    numeric: dict[str, Sequence[str]], separator: str | None, numbers: list[int]
) -> str:
    """The one mark that the file's numbers use."""
    if separator not in (";", "\t"):
        return "."
    sure, unsure = dict[str, str](), dict[str, str]()
    for name, cells in numeric.items():
        for number, cell in zip(numbers, cells, strict=True):
            for mark in ".,":
                if mark in cell and mark not in sure:
                    seen = unsure if _GROUPED.fullmatch(cell) else sure
                    seen.setdefault(mark, f'row {number} has {name} "{cell}"')
    marks = unsure | sure
    if len(marks) == 2:
        raise BadInput(
            f"{marks['.']}, but {marks[',']}. Use one decimal mark, and none for thousands."
        )
    usual = "," if separator == ";" else "."
    mark = next(iter(marks), usual)
    if mark != usual and not sure:
        raise BadInput(
            f"{marks[mark]}, which is ambiguous. Leave out a thousands mark; for a "
            "decimal, add a 0."
        )
    return mark


def _typed(parameter: Parameter, cell: str, mark: str) -> Any:
    """The cell's value; or its text, which the parameter's own check then refuses."""
    try:
        if parameter.kind is bool:
            return _BOOLEAN.validate_python(cell)
        return json.loads(cell) if cell.startswith("[") else float(cell.replace(mark, "."))
    except (ValueError, ValidationError):
        return cell


_BOOLEAN = TypeAdapter(bool)


def read_table(path: Path, find: Callable[[str], Parameter]) -> dict[str, Array]:
    """A checked column for each parameter that `find` knows by its header."""
    text = read_text(path)
    with located(f"{path}:"):
        separator = _separator(text)
        numbers, named = _named_columns(text, separator)
        columns: dict[str, tuple[Parameter, Sequence[str]]] = {}
        for header, cells in named:
            try:
                parameter = find(header)
            except BadInput:
                with located("the header"):
                    parameter = find(header.lower())
            if parameter.name in columns:
                raise BadInput(f"has two columns for {parameter.name}.")
            if "" in cells:
                raise BadInput(
                    f"row {numbers[cells.index('')]}: {parameter.name} is empty. Give a value."
                )
            columns[parameter.name] = parameter, cells
        numeric = {
            name: [cell if cell[0] != "[" else "" for cell in cells] if parameter.along else cells
            for name, (parameter, cells) in columns.items()
            if parameter.kind in (int, float)
        }
        mark = _decimal_mark(numeric, separator, numbers)
        return {
            name: checked_column(
                parameter,
                cells
                if parameter.kind is str
                else [_typed(parameter, cell, mark) for cell in cells],
                lambda index: f"row {numbers[index]}:",
            )
            for name, (parameter, cells) in columns.items()
        }
