"""Which of a table's columns fills each role, such as participant, choice or reward."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui import limits
from ennui.declare.likelihood import Likelihood
from ennui.errors import BadInput, bare, located, suggestion
from ennui.sheets import Sheet, is_path, location_of, read_sheet
from ennui.sheets.decimals import settle_decimal_mark
from ennui.sheets.folders import common_folder, list_files, stack_sheets, unique_stems
from ennui.sheets.names import PARTICIPANT, is_usual_name

BLOCK, TRIAL, CHOICE, FORCED = "block", "trial", "choice", "forced"
LABELS = PARTICIPANT, BLOCK  # each may be made of several columns
FILE = "file"
NAME_IT = "Name the file's column under [columns]."


class DataTable(NamedTuple):
    """People's data as it was given."""

    sheet: Sheet
    headers: dict[str, list[str]]  # of each role that is filled
    files: list[Path]
    folder: Path  # where the files that its cells name are
    says_who: bool  # it has participants, or is known to have none


class Roles:
    """The roles that some likelihoods have, and what [columns] says of them."""

    def __init__(self, likelihoods: Iterable[Likelihood], columns: Any) -> None:
        names, optional, placing = [PARTICIPANT], [PARTICIPANT], [PARTICIPANT]
        numeric = []
        for likelihood in likelihoods:
            if not likelihood.read:
                names += [BLOCK, TRIAL, CHOICE, FORCED]
                optional += [BLOCK, TRIAL, FORCED]
                placing += [BLOCK, TRIAL]
                numeric += [TRIAL, *(column.name for column in likelihood.columns)]
            names += [column.name for column in likelihood.columns]
            optional += likelihood.optional
            placing += likelihood.placing
        self.names = list(dict.fromkeys(names))
        self.optional = list(dict.fromkeys(optional))
        self.placing = list(dict.fromkeys(placing))  # they say where a row belongs
        if not isinstance(columns, Mapping | None):
            raise BadInput("columns must map the model's names to the file's.")
        self.named = {role: self._checked(role, given) for role, given in (columns or {}).items()}
        self.asked = {bare(header) for headers in self.named.values() for header in headers}
        self._wanted = self.asked | set(map(bare, self.names))
        textual = [role for role in self.names if role not in numeric or role in LABELS]
        self._numeric = self._bare_headers(numeric) - self._bare_headers(textual)

    def _bare_headers(self, roles: list[str]) -> set[str]:
        return {bare(header) for role in roles for header in self.named.get(role, [role])}

    def _checked(self, role: str, given: Any) -> list[str]:
        """The headers that [columns] gives for a role. With `false` there are none."""
        if role not in self.names:
            hint = suggestion(role, self.names)
            raise BadInput(f'[columns] "{role}" is no column of the model. {hint}')
        if given is False and role in self.optional:
            return []
        is_list = role in LABELS and isinstance(given, list | tuple)
        headers = list(given) if is_list else [given]
        if not all(isinstance(header, str) for header in headers):
            raise BadInput(f"[columns] {role} must be the name of a column, not {given!r}.")
        return headers

    def is_wanted(self, header: str) -> bool:
        return bare(header) in self._wanted

    def is_numeric(self, header: str) -> bool:
        return bare(header) in self._numeric

    def headers_in(self, sheet: Sheet) -> dict[str, list[str]]:
        """The headers of each role that the sheet fills."""
        found = {}
        for role in self.names:
            if self.named.get(role):
                found[role] = [sheet.require(header) for header in self.named[role]]
            elif role not in self.named and (header := sheet.find(role)):
                # E-Prime's Block may count the trials, and is then no block.
                others = [other for other in self.named if other != PARTICIPANT]
                if role not in self.optional or bare(header) not in self._bare_headers(others):
                    found[role] = [header]
        unused = unused_headers(sheet, found)
        for role in self.optional:
            if role not in found and role not in self.named:
                _refuse_namesakes(role, unused)
        return found


def unused_headers(sheet: Sheet, headers: Mapping[str, list[str]]) -> list[str]:
    used = {header for each in headers.values() for header in each}
    return [header for header in sheet.columns if header not in used]


def how_to_settle(role: str, header: str) -> str:
    """The two lines of which one says whether a column fills a role."""
    quoted = json.dumps(header, ensure_ascii=False)
    return (
        f"Under [columns], add {role} = {quoted} if that is the {role}, or {role} = false if "
        "there is none."
    )


def _refuse_namesakes(role: str, unused: list[str]) -> None:
    """A role is unfilled, so a column with one of its usual names makes the table ambiguous."""
    for header in unused:
        if is_usual_name(header, role):
            advice = how_to_settle(role, header)
            raise BadInput(f'has the column "{header}", and none named "{role}". {advice}')


def _read_one(given: Any, folder: Path, roles: Roles, stem: str | None = None) -> DataTable:
    """Read one table. With a `stem` it is one of several files, whose name may be a column."""
    sheet = read_sheet(given, folder, roles.is_wanted, limits.DATA_ROWS, roles.is_numeric)
    if stem and FILE in roles.asked and not sheet.find(FILE):
        sheet.columns[FILE] = np.full(len(sheet), stem, object)
    headers = roles.headers_in(sheet)
    only_responses = not (headers.keys() & {*roles.placing} or unused_headers(sheet, headers))
    if CHOICE in headers and only_responses and sheet.empty_row:
        raise BadInput(
            f"row {sheet.empty_row} has only empty cells, and may be a missed trial. If so, write "
            "NA as its choice; if not, delete it."
        )
    if stem and PARTICIPANT not in headers:
        header = next(name for name in (PARTICIPANT, FILE, "file_stem") if not sheet.find(name))
        sheet.columns = {header: np.full(len(sheet), stem, object)} | sheet.columns
        headers[PARTICIPANT] = [header]
    labels = {*LABELS, *roles.optional} - {TRIAL}
    settle_decimal_mark(sheet, (headers[role][0] for role in headers if role not in labels))
    says_who = PARTICIPANT in headers or PARTICIPANT in roles.named
    if not is_path(given):
        return DataTable(sheet, headers, [], folder, says_who)
    path = folder / Path(given).expanduser()
    return DataTable(sheet, headers, [path], path.parent, says_who)


def _under_the_same_headers(table: DataTable, first: DataTable) -> Sheet:
    """A file's sheet, with the headers that the first file has for the same roles."""
    if uneven := sorted(table.headers.keys() ^ first.headers.keys()):
        has = "has a" if uneven[0] in table.headers else "has no"
        raise BadInput(
            f'{has} column "{uneven[0]}", unlike {first.files[0].name}. If one of them holds no '
            'trials, name the others by a pattern, such as "s*.csv".'
        )
    renamed: dict[str, str] = {}
    for role, headers in table.headers.items():
        renamed |= dict(zip(headers, first.headers[role], strict=True))
    columns = {renamed.get(header, header): c for header, c in table.sheet.columns.items()}
    return dataclasses.replace(table.sheet, columns=columns)


def read_data_table(given: Any, folder: Path, roles: Roles) -> DataTable:
    """Read a file, a folder or a pattern of files, or a table from Python."""
    files = list_files(given, folder) if is_path(given) else None
    if files is None:
        with located(location_of(given)):
            return _read_one(given, folder, roles)
    home, first = common_folder(files), None
    sheets, rows = {}, 0
    for path, stem in zip(files, unique_stems(files), strict=True):
        with located(f"{path}:"):
            table = _read_one(path, Path(), roles, stem)
            first = first or table
            sheets[str(path.relative_to(home))] = _under_the_same_headers(table, first)
        rows += len(table.sheet)
        if rows > limits.DATA_ROWS:
            raise BadInput(f"{given} has more than the limit of {limits.DATA_ROWS:,} rows.")
    assert first
    return DataTable(stack_sheets(sheets), first.headers, files, home, says_who=True)
