"""Several files as one table, as when each participant has a file of their own."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ennui.arrays import Array
from ennui.errors import BadInput, note
from ennui.exports import is_export
from ennui.sheets.patterns import as_glob, fields_of
from ennui.sheets.sheet import Sheet, natural_order
from ennui.sheets.workbook import WORKBOOK_SUFFIX

_TABLE_SUFFIXES = (".csv", ".tsv", WORKBOOK_SUFFIX)
_PLAIN_TEXT_SUFFIXES = (".txt", ".dat")


def list_files(given: str | Path, folder: Path) -> dict[Path, dict[str, str]] | None:
    """List the files of a folder, or those that match a pattern. Give None for one file's path.

    Each file comes with its text for each `{name}` of the pattern.
    """
    named = Path(given).expanduser()
    path = folder / named
    has_wildcards = glob.escape(as_glob(named)) != str(named)
    files: dict[Path, dict[str, str]]
    if path.is_dir():
        files = {file: {} for file in _tables_in(path)}
        if not files:
            suffixes = ", ".join(_TABLE_SUFFIXES + _PLAIN_TEXT_SUFFIXES)
            raise BadInput(f"{given} has no file that ends in {suffixes}.")
    elif not path.exists() and has_wildcards:
        # Path.glob takes no absolute pattern.
        matches = glob.glob(as_glob(named), root_dir=folder, recursive=True)  # noqa: PTH207
        files = {
            folder / match: fields_of(named, Path(match))
            for match in matches
            if _may_be_data(folder / match)
        }
        if not files:
            raise BadInput(f"{given} matches no file.")
    else:
        return None
    return dict(sorted(files.items(), key=lambda item: natural_order(item[0].as_posix())))


def _tables_in(folder: Path) -> list[Path]:
    """List a folder's tables. Plain text may be notes or mazes, so it counts only if alone."""
    files = sorted(filter(_may_be_data, folder.iterdir()))
    tables = [path for path in files if path.suffix.lower() in _TABLE_SUFFIXES]
    texts = [path for path in files if path.suffix.lower() in _PLAIN_TEXT_SUFFIXES]
    if tables and texts:
        note(f"{folder}: {texts[0].name} and other plain text files are not read as data.")
    return tables or texts


def _may_be_data(path: Path) -> bool:
    """Say whether a path is a file, but no hidden one, lock file of Excel's or table of Ennui's."""
    return path.is_file() and not path.name.startswith((".", "~$")) and not is_export(path)


def common_folder(files: Sequence[Path]) -> Path:
    """Find the deepest folder that holds all these files."""
    return Path(os.path.commonpath([path.parent for path in files]))


def unique_stems(files: Sequence[Path]) -> list[str]:
    """Name each file by its stem or, if stems repeat, by its path from their common folder."""
    stems = [path.stem for path in files]
    if len(set(stems)) == len(files):
        return stems
    folder = common_folder(files)
    file_of: dict[str, Path] = {}
    for path in files:
        name = path.relative_to(folder).with_suffix("").as_posix()
        first = file_of.setdefault(name, path)
        if first != path:
            raise BadInput(f"{first} and {path} may hold the same data. Match one kind, as *.csv.")
    return list(file_of)


def stack_sheets(by_file: Mapping[str, Sheet]) -> Sheet:
    """Put the sheets of several files one under another. A column that one lacks is empty there."""
    sheets = list(by_file.values())
    columns = {}
    for sheet in sheets:
        for header in sheet.columns:
            if header not in columns:
                columns[header] = _stack_column(sheets, header)
    file_names = np.array(list(by_file), object)
    # With a comma for its mark, a sheet still reads the numbers that have a point.
    has_commas = any(sheet.decimal_mark == "," for sheet in sheets)
    return Sheet(
        columns,
        row_numbers=np.concatenate([sheet.row_numbers for sheet in sheets]),
        files=file_names.repeat([len(sheet) for sheet in sheets]),
        decimal_mark="," if has_commas else ".",
    )


def _stack_column(sheets: list[Sheet], header: str) -> Array:
    pieces = []
    for sheet in sheets:
        if header in sheet.columns:
            pieces.append(sheet.columns[header])
        else:
            pieces.append(np.full(len(sheet), "", object))
    return np.concatenate(pieces)
