"""People's data as one table, whether it is a file, several files or a DataFrame."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.errors import BadInput, bare, located
from ennui.fitting.data.choices import spelling
from ennui.fitting.data.columns import (
    BLOCK,
    CHOICE,
    FORCED,
    LABEL_ROLES,
    TRIAL,
    Roles,
    unused_headers,
)
from ennui.fitting.data.file_names import refuse_shared_people
from ennui.fitting.data.keys import DataKeys
from ennui.sheets import Sheet, is_path, location_of, read_sheet
from ennui.sheets.decimals import settle_decimal_mark
from ennui.sheets.folders import common_folder, list_files, stack_sheets, unique_stems
from ennui.sheets.names import PARTICIPANT, is_usual_name
from ennui.sheets.sheet import NO_LABEL

_FILE = "file"  # under [columns], this header stands for the name of each row's file


class DataTable(NamedTuple):
    """A CSV of choices as the researcher gave it: every row and column, under its own headers.

    Several files are one table here. Results by trial are added to these rows.
    """

    sheet: Sheet
    headers: dict[str, list[str]]  # by role, for each role that is filled
    is_kept: Array  # by row: whether `where` keeps it
    files: list[Path]  # none, if the table came from Python
    folder: Path  # where the files that its cells name, such as mazes, are
    participants_are_known: bool  # it has a column for them, or [columns] says that there is none


def read_data_table(given: Any, folder: Path, roles: Roles, keys: DataKeys) -> DataTable:
    """Read a file, a folder or a pattern of files, or a table from Python."""
    files = list_files(given, folder) if is_path(given) else None
    if files is not None:
        return _read_several(given, files, folder, roles, keys)
    with located(location_of(given)):
        table = _read_one(given, folder, roles, keys)
        keys.where.refuse_unmatched([table.sheet])
    return table


def _read_several(
    given: str | Path,
    fields_by_file: Mapping[Path, Mapping[str, str]],
    fits_folder: Path,
    roles: Roles,
    keys: DataKeys,
) -> DataTable:
    """Read these files as one table, under the first one's headers."""
    files = list(fields_by_file)
    folder = common_folder(files)
    tables = []
    sheets = {}
    row_count = 0
    for path, stem in zip(files, unique_stems(files), strict=True):
        with located(f"{path}:"):
            table = _read_one(path, Path(), roles, keys, stem, fields_by_file[path])
            tables.append(table)
            sheets[str(path.relative_to(folder))] = _under_the_same_headers(table, tables[0])
        row_count += len(table.sheet)
        if row_count > limits.DATA_ROWS:
            raise BadInput(f"{given} has more than the limit of {limits.DATA_ROWS:,} rows.")
    with located(location_of(given)):
        keys.where.refuse_unmatched([table.sheet for table in tables])
        used = [table for table in tables if table.is_kept.any()]
        if used and not any(table.participants_are_known for table in tables):
            refuse_shared_people([table.files[0] for table in used], fits_folder)
        _refuse_joined_files(used, fields_by_file, roles)
    return DataTable(
        sheet=stack_sheets(sheets),
        headers=tables[0].headers,
        is_kept=np.concatenate([table.is_kept for table in tables]),
        files=files,
        folder=folder,
        participants_are_known=True,
    )


def _read_one(
    given: Any,
    folder: Path,
    roles: Roles,
    keys: DataKeys,
    stem: str | None = None,
    fields: Mapping[str, str] = {},
) -> DataTable:
    """Read one file, or a table from Python.

    A file that is one of several has a `stem`. That fills the column "file" if [columns] asks for
    it, and is the participant if no column is. The `fields` of its path become columns too.
    """
    sheet = read_sheet(
        given, folder, roles.is_wanted, limits.DATA_ROWS, roles.is_numeric, keys.encoding
    )
    own_headers = list(sheet.columns)
    _add_fields(sheet, fields)
    wants_file = roles.is_given(_FILE) or _FILE in map(bare, keys.where.values)
    if stem and wants_file and not sheet.find(_FILE):
        sheet.columns[_FILE] = np.full(len(sheet), stem, object)
    is_kept = keys.where.keeps(sheet)
    kept = sheet if is_kept.all() else sheet.select(is_kept)
    headers = roles.find_headers(
        kept, sessions=[name for name in fields if is_usual_name(name, BLOCK)]
    )
    kept.refuse_unreadable(itertools.chain.from_iterable(headers.values()))
    if FORCED in headers and headers[FORCED][0] in keys.where.headers(sheet):
        raise BadInput(
            f'where cannot select by "{headers[FORCED][0]}": the agent must learn from forced '
            "trials, and they are not scored anyway."
        )
    sheet.decimal_mark = _decimal_mark(kept, headers, roles)
    _refuse_doubtful_empty_row(sheet, own_headers, headers, roles)
    participants_are_known = PARTICIPANT in headers or PARTICIPANT in roles.given
    if stem and PARTICIPANT not in headers:
        header = next(name for name in (PARTICIPANT, _FILE, "file_stem") if not sheet.find(name))
        sheet.columns = {header: np.full(len(sheet), stem, object)} | sheet.columns
        headers[PARTICIPANT] = [header]

    if not is_path(given):
        return DataTable(sheet, headers, is_kept, [], folder, participants_are_known)
    path = folder / Path(given).expanduser()
    return DataTable(sheet, headers, is_kept, [path], path.parent, participants_are_known)


def _add_fields(sheet: Sheet, fields: Mapping[str, str]) -> None:
    """Make a column of each field of a file's path. One that the file has too must agree."""
    for name, text in fields.items():
        if header := sheet.find(name):
            _, texts = sheet.distinct(header)
            for own in texts:
                if own not in NO_LABEL and spelling(own) != spelling(text):
                    raise BadInput(
                        f'has "{own}" in its column "{header}", but "{text}" for {{{name}}} in its '
                        "path. In the pattern, write * or another name there."
                    )
            del sheet.columns[header]
    columns = {name: np.full(len(sheet), text, object) for name, text in fields.items()}
    sheet.columns = columns | sheet.columns


def _refuse_joined_files(
    tables: list[DataTable], fields_by_file: Mapping[Path, Mapping[str, str]], roles: Roles
) -> None:
    """Refuse two files whose paths name one participant, if nothing says how they follow on."""
    first_file_of: dict[tuple[str, ...], Path] = {}
    for table in tables:
        [path] = table.files
        fields = fields_by_file[path]
        is_settled = BLOCK in roles.given or BLOCK in table.headers or TRIAL in table.headers
        person_headers = table.headers[PARTICIPANT]
        if BLOCK not in roles.names or is_settled or not fields.keys() >= set(person_headers):
            return
        first = first_file_of.setdefault(tuple(fields[name] for name in person_headers), path)
        if first != path:
            raise BadInput(
                f"{first} and {path} belong to one participant, and have no blocks or trial "
                f'numbers. Under [columns], add block = "{_FILE}" if the task begins anew in each '
                "file, or block = false if it goes on."
            )


def _decimal_mark(sheet: Sheet, headers: dict[str, list[str]], roles: Roles) -> str:
    """Find the decimal mark of the columns that hold numbers."""
    # In a label, such as the id 3.10, a point is no decimal mark.
    labels = {*LABEL_ROLES, *roles.optional} - {TRIAL}
    of_labels = {header for role in labels for header in headers.get(role, [])}
    of_numbers = [header for role in headers if role not in labels for header in headers[role]]
    settle_decimal_mark(sheet, [header for header in of_numbers if header not in of_labels])
    return sheet.decimal_mark


def _refuse_doubtful_empty_row(
    sheet: Sheet, own_headers: list[str], headers: dict[str, list[str]], roles: Roles
) -> None:
    """Refuse a row of empty cells in a table of responses alone, where a missed trial looks so.

    `own_headers` are those in the file, and not from its path.
    """
    if CHOICE not in headers or not sheet.empty_row:
        return
    placing = [header for role in roles.placing for header in headers.get(role, [])]
    if set(own_headers).isdisjoint([*placing, *unused_headers(sheet, headers)]):
        raise BadInput(
            f"row {sheet.empty_row} has only empty cells, and may be a missed trial. If so, write "
            "NA as its choice; if not, delete it."
        )


def _under_the_same_headers(table: DataTable, first: DataTable) -> Sheet:
    """Give a file's sheet the headers that the first file has for the same roles."""
    in_only_one = table.headers.keys() ^ first.headers.keys()
    if in_only_one:
        role = min(in_only_one)
        has = "has a" if role in table.headers else "has no"
        raise BadInput(
            f'{has} column "{role}", unlike {first.files[0].name}. If one of them holds no '
            'trials, name the others by a pattern, such as "s*.csv".'
        )
    renamed: dict[str, str] = {}
    for role, headers in table.headers.items():
        renamed.update(zip(headers, first.headers[role], strict=True))
    columns = {}
    for header, column in table.sheet.columns.items():
        columns[renamed.get(header, header)] = column
    return dataclasses.replace(table.sheet, columns=columns)
