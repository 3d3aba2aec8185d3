"""People's data as one table, whether it is a file, several files or a DataFrame."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.errors import BadInput, bare, located
from ennui.fitting.columns import CHOICE, FORCED, LABEL_ROLES, TRIAL, Roles, unused_headers
from ennui.fitting.data_keys import DataKeys
from ennui.sheets import Sheet, is_path, location_of, read_sheet
from ennui.sheets.decimals import settle_decimal_mark
from ennui.sheets.folders import common_folder, list_files, stack_sheets, unique_stems
from ennui.sheets.names import PARTICIPANT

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
        return _read_several(given, files, roles, keys)
    with located(location_of(given)):
        table = _read_one(given, folder, roles, keys)
        keys.where.refuse_unmatched([table.sheet])
    return table


def _read_several(given: str | Path, files: list[Path], roles: Roles, keys: DataKeys) -> DataTable:
    """Read these files as one table, under the first one's headers."""
    folder = common_folder(files)
    tables = []
    sheets = {}
    row_count = 0
    for path, stem in zip(files, unique_stems(files), strict=True):
        with located(f"{path}:"):
            table = _read_one(path, Path(), roles, keys, stem)
            tables.append(table)
            sheets[str(path.relative_to(folder))] = _under_the_same_headers(table, tables[0])
        row_count += len(table.sheet)
        if row_count > limits.DATA_ROWS:
            raise BadInput(f"{given} has more than the limit of {limits.DATA_ROWS:,} rows.")
    with located(location_of(given)):
        keys.where.refuse_unmatched([table.sheet for table in tables])
    return DataTable(
        sheet=stack_sheets(sheets),
        headers=tables[0].headers,
        is_kept=np.concatenate([table.is_kept for table in tables]),
        files=files,
        folder=folder,
        participants_are_known=True,
    )


def _read_one(
    given: Any, folder: Path, roles: Roles, keys: DataKeys, stem: str | None = None
) -> DataTable:
    """Read one file, or a table from Python.

    A file that is one of several has a `stem`. That fills the column "file" if [columns] asks for
    it, and is the participant if no column is.
    """
    sheet = read_sheet(
        given, folder, roles.is_wanted, limits.DATA_ROWS, roles.is_numeric, keys.encoding
    )
    wants_file = roles.is_given(_FILE) or _FILE in map(bare, keys.where.values)
    if stem and wants_file and not sheet.find(_FILE):
        sheet.columns[_FILE] = np.full(len(sheet), stem, object)
    is_kept = keys.where.keeps(sheet)
    kept = sheet if is_kept.all() else sheet.select(is_kept)
    headers = roles.find_headers(kept)
    kept.refuse_unreadable(itertools.chain.from_iterable(headers.values()))
    if FORCED in headers and headers[FORCED][0] in keys.where.headers(sheet):
        raise BadInput(
            f'where cannot select by "{headers[FORCED][0]}": the agent must learn from forced '
            "trials, and they are not scored anyway."
        )
    sheet.decimal_mark = _decimal_mark(kept, headers, roles)
    _refuse_doubtful_empty_row(sheet, headers, roles)
    if stem and PARTICIPANT not in headers:
        header = next(name for name in (PARTICIPANT, _FILE, "file_stem") if not sheet.find(name))
        sheet.columns = {header: np.full(len(sheet), stem, object)} | sheet.columns
        headers[PARTICIPANT] = [header]

    participants_are_known = PARTICIPANT in headers or PARTICIPANT in roles.given
    if not is_path(given):
        return DataTable(sheet, headers, is_kept, [], folder, participants_are_known)
    path = folder / Path(given).expanduser()
    return DataTable(sheet, headers, is_kept, [path], path.parent, participants_are_known)


def _decimal_mark(sheet: Sheet, headers: dict[str, list[str]], roles: Roles) -> str:
    """Find the decimal mark of the columns that hold numbers."""
    # In a label, such as the id 3.10, a point is no decimal mark.
    labels = {*LABEL_ROLES, *roles.optional} - {TRIAL}
    of_labels = {header for role in labels for header in headers.get(role, [])}
    of_numbers = [header for role in headers if role not in labels for header in headers[role]]
    settle_decimal_mark(sheet, [header for header in of_numbers if header not in of_labels])
    return sheet.decimal_mark


def _refuse_doubtful_empty_row(sheet: Sheet, headers: dict[str, list[str]], roles: Roles) -> None:
    """Refuse a row of empty cells in a table of responses alone, where a missed trial looks so."""
    if CHOICE not in headers or not sheet.empty_row:
        return
    has_placing_column = any(role in headers for role in roles.placing)
    if not has_placing_column and not unused_headers(sheet, headers):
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
