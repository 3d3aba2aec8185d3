"""Several files as one table."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ennui.errors import BadInput, note
from ennui.exports import is_export
from ennui.sheets.sheet import Sheet, natural_order
from ennui.sheets.workbook import WORKBOOK

_TABLES, _PLAIN_TEXT = (".csv", ".tsv", WORKBOOK), (".txt", ".dat")


def _may_be_data(path: Path) -> bool:
    """Hidden files, Excel's lock files and Ennui's own tables are not."""
    return path.is_file() and not path.name.startswith((".", "~$")) and not is_export(path)


def _tables_in(folder: Path) -> list[Path]:
    """Plain text counts only where there is no other table, since it may be notes or mazes."""
    files = sorted(filter(_may_be_data, folder.iterdir()))
    tables = [path for path in files if path.suffix.lower() in _TABLES]
    texts = [path for path in files if path.suffix.lower() in _PLAIN_TEXT]
    if tables and texts:
        note(f"{folder}: {texts[0].name} and other plain text files are not read as data.")
    return tables or texts


def files_named(given: str | Path, folder: Path) -> list[Path] | None:
    """The files of a folder, or those that match a pattern. None if `given` names one file."""
    named = Path(given).expanduser()
    if (folder / named).is_dir():
        found = _tables_in(folder / named)
        lack = f"has no file that ends in {', '.join(_TABLES + _PLAIN_TEXT)}."
    elif not (folder / named).exists() and glob.escape(str(named)) != str(named):
        matches = glob.glob(str(named), root_dir=folder, recursive=True)  # noqa: PTH207 (absolute too)
        found = [folder / match for match in matches if _may_be_data(folder / match)]
        lack = "matches no file."
    else:
        return None
    if not found:
        raise BadInput(f"{given} {lack}")
    return sorted(found, key=lambda path: natural_order(str(path)))


def common_folder(files: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([path.parent for path in files]))


def stems(files: Sequence[Path]) -> list[str]:
    """A name for each file: its stem or, where those repeat, its path from their common folder."""
    if len({path.stem for path in files}) == len(files):
        return [path.stem for path in files]
    home = common_folder(files)
    paths: dict[str, Path] = {}
    for path in files:
        first = paths.setdefault(str(path.relative_to(home).with_suffix("")), path)
        if first != path:
            raise BadInput(f"{first} and {path} may hold the same data. Match one kind, as *.csv.")
    return list(paths)


def stacked(sheets: Mapping[str, Sheet]) -> Sheet:
    """One sheet under another, by their files' names. A column that a file lacks is empty there."""
    headers = dict.fromkeys(header for sheet in sheets.values() for header in sheet.columns)
    columns = {
        header: np.concatenate(
            [s.columns.get(header, np.full(len(s), "", object)) for s in sheets.values()]
        )
        for header in headers
    }
    has_commas = any(sheet.decimal_mark == "," for sheet in sheets.values())
    return Sheet(
        columns,
        row_numbers=np.concatenate([sheet.row_numbers for sheet in sheets.values()]),
        files=np.array(list(sheets), object).repeat([len(sheet) for sheet in sheets.values()]),
        decimal_mark="," if has_commas else ".",
    )
