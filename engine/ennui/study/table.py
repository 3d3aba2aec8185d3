"""A study's conditions or participants from a table, which has a row for each.

A column that is named after a parameter sets it, and `label` names the rows. Any other column,
such as an id or a group, may be *carried*: copied into the result, with no effect on the runs.
"""

import json
import operator
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.model import RESERVED
from ennui.declare.output import PHASE
from ennui.declare.parameter import Parameter, checked_column, plain
from ennui.errors import BadInput, bare, located, nearest, note, suggestion
from ennui.sheets import ROW_NAME, Sheet, is_path, location_of, read_sheet
from ennui.sheets.decimals import settle_decimal_mark
from ennui.sheets.names import PARTICIPANT, is_labs_own_id, is_usual_name
from ennui.sheets.sheet import NUMERAL, object_array
from ennui.study.design import LABEL
from ennui.study.keys import Keys

PARTICIPANT_LABEL = "participant_label"  # a result's `label` is its conditions'

_VALUES_TRIED = 20
_SHORTEST_MISSPELT = 3  # a shorter word is one letter from too many others
_PERSONAL = re.compile(r"@|^[^\W\d]+,? [^\W\d]{2,}")  # an address, or a name of two words


def read_table(
    given: Any, keys: Keys, folder: Path, carry: Sequence[str] | None = None
) -> tuple[dict[str, Array], list[str]]:
    """Read a file's path, a DataFrame or a mapping of columns, and tell the user what was taken.

    Gives the columns by name, and the names of those that are carried. All columns that are no
    parameters are carried; or, if `carry` is given, only those and an id.
    """

    def is_wanted(header: str) -> bool:
        return bare(header) == LABEL or _parameter_named(header, keys) is not None

    location = location_of(given)
    with located(location):
        sheet = read_sheet(given, folder, is_wanted, limits.CONDITIONS)
        columns, carried, left_out = _read_columns(sheet, keys, is_path(given), carry)
    if carried or left_out:
        parameters = [name for name in columns if name != LABEL and name not in carried]
        text = f"{location} Taken as parameters: {', '.join(parameters) or 'none'}."
        text += f" Carried into the result: {', '.join(carried) or 'none'}."
        if left_out:
            text += f" {_left_out_note(left_out)}"
        note(text)
    return columns, carried


def _read_columns(
    sheet: Sheet, keys: Keys, from_file: bool, carry: Sequence[str] | None
) -> tuple[dict[str, Array], list[str], list[str]]:
    """Sort a sheet's columns into parameters, label, carried and left out, and read the kept."""
    named = {header: _parameter_named(header, keys) for header in sheet.columns}
    parameters = {header: parameter for header, parameter in named.items() if parameter}
    numeric = [header for header in parameters if parameters[header].kind in (int, float)]
    settle_decimal_mark(sheet, numeric)
    label_header = sheet.find(LABEL)
    others = [header for header in sheet.columns if header not in (*parameters, label_header)]
    asked_for = {}  # by header: the name that `carry` gives it
    for name in carry or ():
        asked_for[sheet.require(name, advice="It is named under carry.")] = name

    unexplained = [header for header in others if header not in asked_for]
    _refuse_misspelt(sheet, unexplained, parameters, keys)
    if not parameters and not label_header:
        raise BadInput(
            f"none of its columns ({', '.join(sheet.columns)}) is a parameter of "
            f"{keys.model.name}. A row of names must stand above the values."
        )

    left_out = []
    if carry is not None:
        id_header = _find_id(sheet, others)
        left_out = [header for header in unexplained if header != id_header]
    sheet.refuse_unreadable(header for header in sheet.columns if header not in left_out)

    columns = {}
    carried = []
    for header in sheet.columns:
        if header in left_out:
            continue
        if header in parameters:
            name = parameters[header].name
            column = _read_parameter(sheet, header, parameters[header], from_file)
        elif header == label_header:
            name = LABEL
            column = _read_labels(sheet, header, from_file)
        else:
            name = _carried_name(asked_for.get(header, header), keys)
            column = _read_carried(sheet, header)
            carried.append(name)
        if name in columns or (header in parameters and header in sheet.repeated):
            raise BadInput(f"has two columns for {name}.")
        columns[name] = column
    return columns, carried, left_out


# Parameters


def _parameter_named(header: str, keys: Keys) -> Parameter | None:
    """Find the parameter that a header names, though its case or punctuation may differ."""
    by_bare_name = {bare(key): key for key in keys.every()}
    for key in (header, header.lower(), by_bare_name.get(bare(header))):
        if key and keys.whole(key) in by_bare_name.values():
            return keys.find(key)
    return None


def _read_parameter(sheet: Sheet, header: str, parameter: Parameter, from_file: bool) -> Array:
    """Read and check a parameter's column. A file's cells are text, and are converted first."""
    if not from_file:
        return checked_column(parameter, sheet.columns[header], sheet.location)
    cells = sheet.cells(header)
    sheet.refuse(cells == "", lambda row: f"{parameter.name} is empty. Give a value.")
    values = object_array([_cell_value(sheet, parameter, cell) for cell in cells])
    return checked_column(parameter, values, sheet.location)


def _cell_value(sheet: Sheet, parameter: Parameter, cell: str) -> Any:
    """Convert a cell to the parameter's kind, or leave it as text for the parameter to refuse."""
    if parameter.kind is str:
        return cell.lower() if cell.lower() in parameter.choices else cell
    if parameter.kind is bool:
        flag = sheet.flag(cell)
        return cell if flag is None else flag
    try:
        return json.loads(cell) if cell.startswith("[") else sheet.number(cell)
    except ValueError:
        return cell


def _refuse_misspelt(
    sheet: Sheet, headers: list[str], parameters: dict[str, Parameter], keys: Keys
) -> None:
    """Refuse a header that looks like a misspelt parameter, which would silently keep its default.

    `parameters` are those that have a column already.
    """
    present = [parameter.name for parameter in parameters.values()]
    absent = [key for key in keys.every() if key not in present]
    for header in headers:
        meant = _misspelt_key(header, absent)
        if meant is None:
            continue
        # A column `pain` of words is no misspelt `gain`.
        _, texts = sheet.distinct(header)
        parameter = keys.find(meant)
        if any(_could_be_value(sheet, text, parameter) for text in texts[:_VALUES_TRIED]):
            raise BadInput(
                f'the header "{header}" is not a parameter of {keys.model.name}. Did you mean '
                f'"{meant}"? If not, give the column another name.'
            )


def _misspelt_key(header: str, keys: list[str]) -> str | None:
    """Find the key that a header is one typo from, or that it is the Greek letter of.

    Anything in brackets, such as a unit, is ignored.
    """
    typed = bare(re.sub(r"\(.*\)|\[.*\]", "", header))
    if len(typed) == 1:
        typed = unicodedata.name(typed, "").removeprefix("GREEK SMALL LETTER ").lower()
    if len(typed) < _SHORTEST_MISSPELT:
        return None
    candidates = {bare(key): key for key in keys if _lines_up(typed, bare(key))}
    meant = nearest(typed, candidates, cutoff=(len(typed) - 1) / len(typed))
    return candidates[meant] if meant else None


def _lines_up(typed: str, name: str) -> bool:
    """Rule out names that are similar but take two edits, such as "rho" for "row"."""
    if len(typed) != len(name):
        return abs(len(typed) - len(name)) == 1 and len(name) >= _SHORTEST_MISSPELT
    return sorted(typed) == sorted(name) or sum(map(operator.ne, typed, name)) == 1


def _could_be_value(sheet: Sheet, text: str, parameter: Parameter) -> bool:
    """Say whether a cell's text is of the parameter's kind."""
    if parameter.choices:
        return text.lower() in parameter.choices
    is_flag = sheet.flag(text) is not None
    if parameter.kind is bool:
        return is_flag
    is_numeric = text.startswith("[") or bool(NUMERAL.fullmatch(text))
    if parameter.is_document:
        return len(text) > 1 and not is_numeric and not is_flag
    return is_numeric


# Labels


def _read_labels(sheet: Sheet, header: str, from_file: bool) -> Array:
    cells = sheet.cells(header) if from_file else sheet.columns[header]
    sheet.refuse(cells == "", lambda row: "label is empty. Give one.")
    return labels(cells)


def labels(values: Any) -> Array:
    """Check the labels of some conditions. A number becomes text, but NaN is refused."""
    texts = []
    for value in plain(list(values)):
        is_number = isinstance(value, int | float) and value == value  # NaN differs from itself
        texts.append(str(value) if is_number else value)
    return checked_column(Parameter(LABEL, ""), texts)


# Carried columns


def _carried_name(header: str, keys: Keys) -> str:
    """Give a column a name that a result file can hold, and that means nothing else there."""
    model = keys.model
    taken = {*RESERVED, PHASE, "phase_name", *model.dimensions, *model.list_dimensions}
    taken.update(parameter.name for parameter in model.parameters)
    taken.update(output.name for output in model.all_outputs)
    taken.update(clock.name for clock in model.clocks)
    name = re.sub(r"\W+", "_", header).strip("_")
    if not name or name in taken:
        return f"table_{name}"
    return name


def _read_carried(sheet: Sheet, header: str) -> Array:
    """Read a carried column. An id is a label, so that 3.1 and 3.10 stay apart."""
    is_id = header == ROW_NAME or is_usual_name(header, PARTICIPANT)
    is_numbers_already = sheet.columns[header].dtype.kind in "fib"
    if is_id and not is_numbers_already:
        codes, ids = sheet.labels(header)
        return np.asarray(ids[codes])
    return sheet.inferred(header)


def _find_id(sheet: Sheet, headers: list[str]) -> str | None:
    """Find the column that tells people apart, if that is clear and it holds nothing personal."""
    candidates = []
    for header in headers:
        if is_labs_own_id(header) or header == ROW_NAME:
            _, texts = sheet.distinct(header)
            if not any(map(_PERSONAL.search, texts)):
                candidates.append(header)
    for plainest in ("id", PARTICIPANT):
        for header in candidates:
            if bare(header) == plainest:
                return header
    if ROW_NAME in candidates and len(candidates) > 1:  # a column with a name of its own is better
        candidates.remove(ROW_NAME)
    return candidates[0] if len(candidates) == 1 else None


def without_unnamed(
    columns: dict[str, Array], carried: list[str], keys: Keys, carry: Sequence[str]
) -> dict[str, Array]:
    """Drop from a result's table of participants what a new result may not carry.

    As in `read_table`, that is every carried column but an id and those that `carry` names.
    """
    asked_for = [_carried_name(name, keys) for name in carry]
    for name in asked_for:
        if name not in columns:
            raise BadInput(f'carry: the result has no "{name}". {suggestion(name, columns)}')
    others = [name for name in carried if name in columns and name != PARTICIPANT_LABEL]
    sheet = Sheet(columns, row_numbers=np.zeros(0))  # no message will name a row
    id_name = _find_id(sheet, others)
    left_out = [name for name in others if name != id_name and name not in asked_for]
    if left_out:
        note(_left_out_note(left_out))
    return {name: column for name, column in columns.items() if name not in left_out}


def _left_out_note(headers: list[str]) -> str:
    return f"Left out, unless you name them under carry: {', '.join(headers)}."
