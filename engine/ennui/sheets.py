"""Tables as people have them: files from Excel, R, MATLAB, NumPy or pandas, and DataFrames."""

import contextlib
import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ennui.errors import BadInput, bare, suggestion
from ennui.files import read_text

ROW_NAME = "row_name"
_MISSING = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "<NA>", "None", "NULL"))
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,500: a thousand, or a decimal?
_LINES_ABOVE_HEADER = 200


@dataclass
class Sheet:
    columns: dict[str, NDArray[Any]]  # a file's cells are text
    row_numbers: Sequence[Any]  # as a spreadsheet shows them, or a DataFrame's index
    separator: str = ","
    decimal_mark: str = "."

    def __len__(self) -> int:
        return len(self.row_numbers)

    def select(self, rows: NDArray[Any]) -> "Sheet":
        columns = {name: column[rows] for name, column in self.columns.items()}
        numbers = [self.row_numbers[row] for row in rows]
        return Sheet(columns, numbers, self.separator, self.decimal_mark)

    def place(self, index: int) -> str:
        return f"row {self.row_numbers[index]}:"

    def refuse(self, faulty: NDArray[Any], reason: Callable[[int], str]) -> None:
        if faulty.any():
            raise BadInput(f"{self.place(int(faulty.argmax()))} {reason(int(faulty.argmax()))}")

    def find(self, *names: str) -> str | None:
        """The header that is one of these names, but perhaps for case and punctuation."""
        for name in names:
            found = [header for header in self.columns if bare(header) == bare(name)]
            if name in found or len(found) == 1:
                return name if name in found else found[0]
            if found:
                raise BadInput(f"has two columns for {name}: {' and '.join(found)}.")
        return None

    def require(self, *names: str, advice: str = "") -> str:
        if (header := self.find(*names)) is None:
            hint = suggestion(names[0], self.columns)
            raise BadInput(f'has no column "{names[0]}". {hint} {advice}'.strip())
        return header

    def texts(self, header: str) -> NDArray[Any]:
        """With "" for what is missing."""
        cells = (_text(cell) for cell in self.columns[header].tolist())
        return np.array(["" if cell in _MISSING else cell for cell in cells], object)

    def numbers(self, header: str) -> NDArray[np.float64]:
        """With NaN for what is missing."""
        if self.columns[header].dtype.kind in "fiub":
            return self.columns[header].astype(float)
        with contextlib.suppress(TypeError, ValueError):  # all at once, if every cell is plain
            if "_" not in "".join(self.columns[header]):
                return self.columns[header].astype(float)
        found = np.empty(len(self))
        for index, cell in enumerate(self.texts(header)):
            try:
                found[index] = self.number(cell or "nan")
            except ValueError:
                reason = f"{header} must be a number, not {cell!r}."
                raise BadInput(f"{self.place(index)} {reason}") from None
        return found

    def number(self, cell: str) -> float:
        if "_" in cell:  # Python alone would read 1_2 as twelve
            raise ValueError(cell)
        return float(cell.replace(self.decimal_mark, ".").replace("−", "-"))

    def flags(self, header: str) -> NDArray[np.bool_]:
        """What is missing is false."""
        cells = self.texts(header)
        found = [self.truth(cell or "false") for cell in cells]
        unknown = np.array([flag is None for flag in found])
        self.refuse(unknown, lambda i: f"{header} must be true or false, not {cells[i]!r}.")
        return np.array(found, bool)

    def truth(self, cell: str) -> bool | None:
        try:
            return {0.0: False, 1.0: True}.get(self.number(cell))
        except ValueError:
            return _TRUTHS.get(cell.lower())

    def inferred(self, header: str) -> NDArray[Any]:
        """Whole numbers, numbers or text, whichever loses nothing."""
        if self.columns[header].dtype.kind in "fib":
            return self.columns[header]
        if not any(re.match(r"0\d|\d{16}", cell) for cell in self.texts(header)):
            try:
                numbers = self.numbers(header)
            except BadInput:
                pass
            else:
                whole = (numbers == numbers.round()).all() and abs(numbers).max() < 2**53
                return numbers.astype(np.int64) if whole else numbers
        return np.array([_text(cell) for cell in self.columns[header].tolist()], object)

    def settle_decimal_mark(self, headers: Iterable[str]) -> None:
        """Take the one mark that the numbers of these columns use."""
        if self.separator == ",":
            return
        sure, unsure = dict[str, str](), dict[str, str]()
        for header in headers:
            for index, cell in enumerate(self.columns[header]):
                for mark in ".,":
                    if mark in cell and mark not in sure and not cell.startswith("["):
                        seen = unsure if _GROUPED.fullmatch(cell) else sure
                        seen.setdefault(
                            mark, f'row {self.row_numbers[index]} has {header} "{cell}"'
                        )
        marks = unsure | sure
        if len(marks) == 2:
            raise BadInput(
                f"{marks['.']}, but {marks[',']}. Use one decimal mark, and none for thousands."
            )
        usual = "," if self.separator == ";" else "."
        self.decimal_mark = next(iter(marks), usual)
        if self.decimal_mark != usual and not sure:
            raise BadInput(
                f"{marks[self.decimal_mark]}, which is ambiguous. Leave out a thousands mark; for "
                "a decimal, add a 0."
            )


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(text: str, known: Callable[[str], bool]) -> tuple[int, str, list[str]]:
    """The number of lines above the header, the separator, and the header's cells.

    Titles and comments may stand above it, so it is the row with the most known names.
    """
    readings = []
    lines = itertools.islice(io.StringIO(text), _LINES_ABOVE_HEADER)
    for above, line in enumerate(line[:100_000].strip("\n") for line in lines):
        comment = line.lstrip().startswith("#")  # NumPy writes its header as one
        for separator in ",;\t| ":
            cells = _split(line.lstrip("# ") if comment else line, separator)
            if not any(cells) or line.lower().startswith("sep="):
                continue
            names, spaced = sum(map(known, cells)), separator == " "
            merit = bool(names), not comment, bool(names) and not spaced, names, -above
            readings.append(((*merit, 0 if spaced else len(cells)), above, separator, cells))
    if not readings:
        raise BadInput("needs a row of names, and rows of values under it.")
    return max(readings, key=lambda reading: reading[0])[1:]


def _rows(text: str, above: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows under the header that are not blank, numbered as a spreadsheet does."""
    lines = itertools.islice(io.StringIO(text), above + 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    quoted_blanks = '\n""\n' in text  # in a file of one column, R's and pandas' empty cells
    try:
        for number, row in enumerate(reader, start=above + 2):
            if any("\n" in cell and separator in cell for cell in row):
                raise BadInput(
                    f"row {number} runs on over several lines. Is a quotation mark missing?"
                )
            cells = [cell.strip() for cell in row]
            comment = cells and cells[0].startswith("#") and cells[0] not in _MISSING
            if comment and (not any(cells[1:]) or cells[0][:2] in ("#", "# ")):
                continue
            if any(cells) or (row == [""] and quoted_blanks):
                yield number, cells
    except csv.Error as error:
        raise BadInput(f"line {above + 1 + reader.line_num}: {error}.") from None


def _merely_counts(cells: Iterable[Any]) -> bool:
    texts = [_text(cell) for cell in cells]
    return any(texts == list(map(str, range(first, first + len(texts)))) for first in (0, 1))


def _ends_in_totals(sheet: Sheet) -> bool:
    """As a spreadsheet adds them, under a word that says so."""
    columns = sheet.columns.values()
    if len(sheet) > 2 and any(bare(cells[-1]) in ("total", "totals", "sum") for cells in columns):
        for cells in columns:
            with contextlib.suppress(ValueError):
                *above, last = (float(cell.replace(",", ".")) for cell in cells)
                if last and math.isclose(sum(above), last, rel_tol=1e-6):
                    return True
    return False


def _read_file(path: Path, known: Callable[[str], bool], most: int) -> Sheet:
    text = read_text(path)
    too_many = BadInput(f"has more than the limit of {most:,} rows.")
    if text.count("\n") > 2 * most + _LINES_ABOVE_HEADER:
        raise too_many
    above, separator, header = _find_header(text, known)
    numbered = list(_rows(text, above, separator))
    if len(numbered) > most:
        raise too_many
    if not numbered:
        raise BadInput("needs a row of names, and rows of values under it.")
    numbers, rows = [number for number, _ in numbered], [row for _, row in numbered]
    if separator != "," and all(len(row) == len(header) + 1 and row[-1] for row in rows):
        first_cells = [row[0] for row in rows]
        if _merely_counts(first_cells) or f'\n"{first_cells[0]}"' in text:
            header = ["", *header]  # R's write.table gives the row names no header cell
    for number, row in numbered:
        if any(row[len(header) :]):
            hint = ", and decimals need a point, as in 0.5" if separator == "," else ""
            raise BadInput(
                f"row {number} has {len(row)} cells, and the header {len(header)}. "
                f"Each column needs a name{hint}."
            )
        row[:] = (row + [""] * len(header))[: len(header)] if len(row) != len(header) else row
    columns = {}
    for index, (name, cells) in enumerate(zip(header, zip(*rows, strict=True), strict=True)):
        unnamed = not name or re.fullmatch(r"Unnamed: \d+", name)
        if unnamed and (not any(cells) or _merely_counts(cells)):
            continue
        name = (f"column_{index + 1}" if index else ROW_NAME) if unnamed else name
        if name in columns:
            raise BadInput(f"has two columns for {name}.")
        columns[name] = np.array(cells, object)
    sheet = Sheet(columns, numbers, separator)
    if _ends_in_totals(sheet):
        raise BadInput(f"row {numbers[-1]} is the total of those above it. Delete it.")
    return sheet


def _from_python(table: Any, most: int) -> Sheet:
    if not hasattr(table, "keys"):
        raise BadInput("must be a file's path, a DataFrame, or a mapping of names to columns.")
    given = {str(name): table[name] for name in table.keys()}  # noqa: SIM118 (a DataFrame)
    indexed = {name: column for name, column in given.items() if hasattr(column, "reindex_like")}
    if indexed:
        index = next(iter(indexed.values())).index
        for name, column in indexed.items():
            if not column.index.equals(index):
                if not index.is_unique or not column.index.sort_values().equals(
                    index.sort_values()
                ):
                    raise BadInput(f"{name} has another index than {next(iter(indexed))}.")
                given[name] = column.reindex(index)
        for level, name in enumerate(index.names):
            labels = index.get_level_values(level)
            if name is not None or not _merely_counts(labels):
                given.setdefault(str(name or ROW_NAME + f"_{level}" * bool(level)), labels)
    columns = {}
    for name, column in given.items():
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise BadInput(f"{name} must be a list of values, not {column!r}.")
        columns[name] = np.asarray(column) if hasattr(column, "dtype") else _objects(column)
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1:
        shown = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise BadInput(f"needs lists of equal length, but {shown or 'there is none'}.")
    if not 0 < (count := max(lengths.values())) <= most:
        raise BadInput(f"has {count:,} rows, and may have from 1 to the limit of {most:,}.")
    return Sheet(columns, index.tolist() if indexed else range(count))


def _objects(items: Any) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def read_sheet(table: Any, folder: Path, known: Callable[[str], bool], most_rows: int) -> Sheet:
    """`table` is a path from `folder`, or columns. `known` tells the names in a header."""
    if isinstance(table, str | Path):
        return _read_file(folder / Path(table).expanduser(), known, most_rows)
    return _from_python(table, most_rows)


def place_of(table: Any) -> str:
    """How a message about this table begins."""
    return f"{table}:" if isinstance(table, str | Path) else ""
