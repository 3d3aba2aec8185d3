"""Conditions or participants from a table. A column that is no parameter is carried along."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.errors import BadInput, bare, located, near_miss, note
from ennui.models.declaration import PHASE, RESERVED, Array, Parameter
from ennui.models.values import checked_column, plain
from ennui.sheets import Sheet, place_of, read_sheet
from ennui.study.design import LABEL
from ennui.study.keys import Keys


class Table(NamedTuple):
    columns: dict[str, Array]
    carried: list[str]


def labels(values: Any) -> Array:
    texts = [str(x) if isinstance(x, int | float) and x == x else x for x in plain(list(values))]
    return checked_column(Parameter(LABEL, ""), texts)


def _parameter_named(header: str, keys: Keys) -> Parameter | None:
    spelled = {bare(key): key for key in keys.every()}
    for key in (header, header.lower(), spelled.get(bare(header))):
        if key and keys.whole(key) in spelled.values():
            return keys.find(key)
    return None


def _typed(sheet: Sheet, parameter: Parameter, cell: str) -> Any:
    """The cell's value; or its text, which the parameter's own check then refuses."""
    if parameter.kind is str:
        return next((choice for choice in parameter.choices if choice == cell.lower()), cell)
    if parameter.kind is bool:
        return cell if sheet.truth(cell) is None else sheet.truth(cell)
    with contextlib.suppress(ValueError):
        return json.loads(cell) if cell.startswith("[") else sheet.number(cell)
    return cell


def _column(sheet: Sheet, header: str, parameter: Parameter, from_file: bool) -> Array:
    cells = sheet.columns[header]
    if from_file:
        cells = sheet.cells(header)
        sheet.refuse(cells == "", lambda row: f"{parameter.name} is empty. Give a value.")
        cells = np.fromiter((_typed(sheet, parameter, cell) for cell in cells), object, len(cells))
    return checked_column(parameter, cells, sheet.place)


def _carried_name(header: str, keys: Keys) -> str:
    """One that a result file can hold, and that means nothing else there."""
    model, name = keys.model, re.sub(r"\W+", "_", header).strip("_")
    taken = {*RESERVED, PHASE, "phase_name", *model.dimensions, *model.list_dimensions}
    taken |= {p.name for p in model.parameters} | {o.name for o in model.all_outputs}
    return f"table_{name}" if not name or name in taken else name


def read_table(given: Any, keys: Keys, folder: Path) -> Table:
    """`given` is a CSV file's path, a DataFrame, or a mapping of columns."""

    def known(header: str) -> bool:
        return bare(header) == LABEL or _parameter_named(header, keys) is not None

    with located(place_of(given)):
        sheet = read_sheet(given, folder, known, limits.CONDITIONS)
        from_file = bool(place_of(given))
        parameters = {h: p for h in sheet.columns if (p := _parameter_named(h, keys))}
        taken = [parameter.name for parameter in parameters.values()]
        twice = [p.name for h, p in parameters.items() if h in sheet.repeated]
        if twice := twice or [name for name in taken if taken.count(name) > 1]:
            raise BadInput(f"has two columns for {twice[0]}.")
        if from_file:
            sheet.settle_decimal_mark(h for h, p in parameters.items() if p.kind in (int, float))
        table, absent = Table({}, []), [key for key in keys.every() if key not in taken]
        for header in sheet.columns:
            if header in parameters:
                name = parameters[header].name
                column = _column(sheet, header, parameters[header], from_file)
            elif bare(header) == LABEL:
                cells = sheet.cells(header) if from_file else sheet.columns[header]
                sheet.refuse(cells == "", lambda row: "label is empty. Give one.")
                name, column = LABEL, labels(cells)
            elif meant := near_miss(header, absent):
                raise BadInput(
                    f'the header "{header}" is not a parameter of {keys.model.name}. Did you mean '
                    f'"{meant}"? If not, give the column another name.'
                )
            else:
                name, column = _carried_name(header, keys), sheet.inferred(header)
                table.carried.append(name)
            if name in table.columns:
                raise BadInput(f"has two columns for {name}.")
            table.columns[name] = column
        if not taken and LABEL not in table.columns:
            raise BadInput(
                f"none of its columns ({', '.join(sheet.columns)}) is a parameter of "
                f"{keys.model.name}. A row of names must stand above the values."
            )
    if table.carried:
        note(
            f"{place_of(given)} Taken as parameters: {', '.join(taken) or 'none'}. "
            f"Carried into the result: {', '.join(table.carried)}."
        )
    return table
