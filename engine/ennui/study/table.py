"""Conditions or participants from a table. Other columns may be carried into the result."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.model import RESERVED
from ennui.declare.output import PHASE
from ennui.declare.parameter import Parameter, checked_column, plain
from ennui.errors import BadInput, bare, located, note, suggestion
from ennui.sheets import ROW_NAME, Sheet, is_path, location_of, read_sheet
from ennui.sheets.decimals import settle_decimal_mark
from ennui.sheets.names import PARTICIPANT, is_labs_own_id, is_usual_name, near_miss
from ennui.sheets.sheet import NUMERAL
from ennui.study.design import LABEL
from ennui.study.keys import Keys

PARTICIPANT_LABEL = "participant_label"  # a result's `label` is its conditions'
_VALUES_TRIED = 20
_PERSONAL = re.compile(r"@|^[^\W\d]+,? [^\W\d]{2,}")  # an address, or a name of two words
_LEFT_OUT = "Left out, unless you name them under carry: {}."


class Table(NamedTuple):
    columns: dict[str, Array]
    carried: list[str]
    left_out: list[str]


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
        return cell if sheet.flag(cell) is None else sheet.flag(cell)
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


def _could_be(sheet: Sheet, header: str, parameter: Parameter) -> bool:
    """Whether a column's first values are of the parameter's kind, as `pain` is not for `gain`."""
    for text in sheet.distinct(header)[1][:_VALUES_TRIED]:
        is_number = text.startswith("[") or bool(NUMERAL.fullmatch(text))
        if parameter.choices:
            fits = text.lower() in parameter.choices
        elif parameter.kind is bool:
            fits = sheet.flag(text) is not None
        elif parameter.is_document:
            fits = len(text) > 1 and not is_number and sheet.flag(text) is None
        else:
            fits = is_number
        if fits:
            return True
    return False


def _refuse_misspelt(sheet: Sheet, others: list[str], absent: list[str], keys: Keys) -> None:
    """A misspelt parameter would silently keep its default."""
    for header in others:
        if (meant := near_miss(header, absent)) and _could_be(sheet, header, keys.find(meant)):
            raise BadInput(
                f'the header "{header}" is not a parameter of {keys.model.name}. Did you mean '
                f'"{meant}"? If not, give the column another name.'
            )


def _id_among(sheet: Sheet, headers: list[str]) -> list[str]:
    """The column that tells people apart, if that is clear and it holds no names or addresses."""
    usual = [header for header in headers if is_labs_own_id(header) or header == ROW_NAME]
    usual = [h for h in usual if not any(map(_PERSONAL.search, sheet.distinct(h)[1]))]
    for plainest in ("id", PARTICIPANT):
        if found := [header for header in usual if bare(header) == plainest]:
            return found[:1]
    named = [header for header in usual if header != ROW_NAME] or usual
    return named if len(named) == 1 else []


def without_unnamed(
    columns: dict[str, Array], carried: list[str], keys: Keys, carry: Sequence[str]
) -> dict[str, Array]:
    """A stored table of participants, with only the carried columns that a new result may keep."""
    named = [_carried_name(name, keys) for name in carry]
    if lost := [name for name in named if name not in columns]:
        raise BadInput(f'carry: the result has no "{lost[0]}". {suggestion(lost[0], columns)}')
    others = [name for name in carried if name in columns and name != PARTICIPANT_LABEL]
    kept = *_id_among(Sheet(columns, np.zeros(0)), others), *named
    if left_out := [name for name in others if name not in kept]:
        note(_LEFT_OUT.format(", ".join(left_out)))
    return {name: column for name, column in columns.items() if name not in left_out}


def _carried_column(sheet: Sheet, header: str) -> Array:
    """An id is a label, so that 3.1 and 3.10 stay apart. Other columns may be numbers."""
    is_id = header == ROW_NAME or is_usual_name(header, PARTICIPANT)
    if not is_id or sheet.columns[header].dtype.kind in "fib":
        return sheet.inferred(header)
    codes, names = sheet.labels(header)
    return np.asarray(names[codes])


def _read(sheet: Sheet, keys: Keys, from_file: bool, carry: Sequence[str] | None) -> Table:
    parameters = {h: p for h in sheet.columns if (p := _parameter_named(h, keys))}
    taken = [parameter.name for parameter in parameters.values()]
    for header, parameter in parameters.items():
        if header in sheet.repeated or taken.count(parameter.name) > 1:
            raise BadInput(f"has two columns for {parameter.name}.")
    settle_decimal_mark(sheet, (h for h, p in parameters.items() if p.kind in (int, float)))
    label = sheet.find(LABEL)
    others = [header for header in sheet.columns if header not in (*parameters, label)]
    named = {sheet.require(name, advice="It is named under carry."): name for name in carry or ()}
    absent = [key for key in keys.every() if key not in taken]
    _refuse_misspelt(sheet, [header for header in others if header not in named], absent, keys)
    if not taken and not label:
        raise BadInput(
            f"none of its columns ({', '.join(sheet.columns)}) is a parameter of "
            f"{keys.model.name}. A row of names must stand above the values."
        )

    carried = others if carry is None else [*_id_among(sheet, others), *named]
    table = Table({}, [], [header for header in others if header not in carried])
    for header in (header for header in sheet.columns if header not in table.left_out):
        if header in parameters:
            name = parameters[header].name
            column = _column(sheet, header, parameters[header], from_file)
        elif header == label:
            cells = sheet.cells(header) if from_file else sheet.columns[header]
            sheet.refuse(cells == "", lambda row: "label is empty. Give one.")
            name, column = LABEL, labels(cells)
        else:
            name = _carried_name(named.get(header, header), keys)
            column = _carried_column(sheet, header)
            table.carried.append(name)
        if name in table.columns:
            raise BadInput(f"has two columns for {name}.")
        table.columns[name] = column
    return table


def read_table(given: Any, keys: Keys, folder: Path, carry: Sequence[str] | None = None) -> Table:
    """Read a file's path, a DataFrame, or a mapping of columns.

    All columns that are no parameters are carried; or, if `carry` is given, only those and an id.
    """

    def known(header: str) -> bool:
        return bare(header) == LABEL or _parameter_named(header, keys) is not None

    with located(location_of(given)):
        sheet = read_sheet(given, folder, known, limits.CONDITIONS)
        table = _read(sheet, keys, is_path(given), carry)
    if table.carried or table.left_out:
        taken = [name for name in table.columns if name not in (*table.carried, LABEL)]
        text = f"{location_of(given)} Taken as parameters: {', '.join(taken) or 'none'}."
        text += f" Carried into the result: {', '.join(table.carried) or 'none'}."
        if table.left_out:
            text += " " + _LEFT_OUT.format(", ".join(table.left_out))
        note(text)
    return table
