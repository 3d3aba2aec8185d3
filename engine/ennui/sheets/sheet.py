"""A user's table, whose columns are read as labels, numbers or flags. Errors name the row.

A column of 200,000 choices holds only a few different texts. So most methods interpret each
distinct text once, and spread the answers over the rows by their *codes*: `texts[codes]` is the
column again.
"""

import contextlib
import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ennui.arrays import Array
from ennui.errors import BadInput, bare, suggestion

ROW_NAME = "row_name"
"""The header that is given to R's row names, or to a DataFrame's index, which have none."""
NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "<NA>", "NULL"))
"""How programs write a label that is missing. "None" may well be a label."""
NO_VALUE = NO_LABEL | {"na", "None", "none", "NONE", "null", "undefined", ".", "[]"}
"""How they write a missing number or choice."""
NUMERAL = re.compile(r"[+−-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")
"""What looks like a number, with either decimal mark."""

_TRUE_WORDS = ("true", "t", "yes", "y", "on")
_FALSE_WORDS = ("false", "f", "no", "n", "off")
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0)?")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!")
_SAMPLED_ROWS = 2000  # enough to see whether a column's cells mostly differ
_TYPO_RATIO = 4  # a label is taken for a typo if one that looks like it has so many times its rows


@dataclass(frozen=True)
class Unreadable:
    """A workbook's cell that has no value: an error, or a formula that was never calculated.

    It is refused in a column that is used, and is empty in any other.
    """

    address: str  # such as "C7"
    fault: str

    def __str__(self) -> str:
        return ""

    def error(self, place: str) -> BadInput:
        """Make the error for this cell, which lies in `place`."""
        return BadInput(f"cell {self.address}, in {place}, has {self.fault}.")


@dataclass
class Sheet:
    """A table as the user has it, such as a CSV of choices: its columns, by their headers.

    A file's cells are text, unless the column was asked for as numbers. A DataFrame's are as given.
    A `row` is an index into the columns, and `row_numbers` has what the user calls it.
    """

    columns: dict[str, Array]
    row_numbers: Array  # as a spreadsheet shows them, or a DataFrame's index
    files: Array | None = None  # each row's file, if there are several
    repeated: frozenset[str] = frozenset()  # the headers that came more than once
    empty_row: int | None = None  # the number of the first row that was dropped for its empty cells
    separator: str = ","
    decimal_mark: str = "."
    is_from_workbook: bool = False  # only then may a cell be `Unreadable`
    # The levels of each column that is a pandas category, in its own order.
    categories: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def select(self, rows: Array) -> "Sheet":
        """Make a sheet of these rows alone. They keep their numbers, for messages."""
        return dataclasses.replace(
            self,
            columns={header: column[rows] for header, column in self.columns.items()},
            row_numbers=self.row_numbers[rows],
            files=None if self.files is None else self.files[rows],
        )

    # Naming a row in a message

    def row_name(self, row: int) -> str:
        """Name a row as the user would look for it, as in "kiwi.csv, row 7"."""
        name = f"row {self.row_numbers[row]}"
        if self.files is None:
            return name
        return f"{self.files[row]}, {name}"

    def location(self, row: int) -> str:
        """Give the words that begin a message about this row."""
        return f"{self.row_name(row)}:"

    def refuse(self, faulty: Array, reason: Callable[[int], str]) -> None:
        """Raise an error at the first faulty row, if there is one. `reason` is given that row."""
        if faulty.any():
            row = int(faulty.argmax())
            raise BadInput(f"{self.location(row)} {reason(row)}")

    def refuse_unreadable(self, headers: Iterable[str]) -> None:
        """Raise an error at the first `Unreadable` cell in these columns, if there is one."""
        if not self.is_from_workbook:
            return
        for header in headers:
            for cell in self.columns[header]:
                if isinstance(cell, Unreadable):
                    raise cell.error(f'the column "{header}"')

    # Finding a column

    def find(self, *names: str) -> str | None:
        """Find the header for the first of these names that has one.

        Case and punctuation may differ, but a header that matches exactly comes first.
        """
        for name in names:
            if name in self.columns:
                headers = [name]
            else:
                headers = [header for header in self.columns if bare(header) == bare(name)]
            if len(headers) > 1 or self.repeated.intersection(headers):
                raise BadInput(f"has two columns for {name}. Rename or delete one.")
            if headers:
                return headers[0]
        return None

    def require(self, *names: str, advice: str = "") -> str:
        """Find a header as `find` does, and refuse a sheet that has none."""
        header = self.find(*names)
        if header is None:
            hint = suggestion(names[0], self.columns)
            raise BadInput(f'has no column "{names[0]}". {hint} {advice}'.strip())
        return header

    # A column as text

    def distinct(self, header: str) -> tuple[Array, Array]:
        """Give each row's code, and the column's distinct texts. A missing cell's text is ""."""
        import pandas as pd

        column = self.columns[header]
        try:
            cell_codes, cells = pd.factorize(column)
        except TypeError:  # a cell holds a list
            cell_codes, cells = pd.factorize(object_array([str(cell) for cell in column]))
        texts = [as_text(cell) for cell in cells.tolist()]
        if (cell_codes < 0).any():  # what is missing has the code -1, and so takes the last text
            texts.append("")
        # Cells that differ may have one text, as 1.0 and " 1" do.
        text_codes, distinct_texts = pd.factorize(object_array(texts))
        return text_codes[cell_codes], np.asarray(distinct_texts)

    def cells(self, header: str) -> Array:
        """Read the column as text, without padding."""
        codes, texts = self.distinct(header)
        return np.asarray(texts[codes])

    def matches(self, header: str, test: Callable[[str], bool]) -> Array:
        """Say which rows have a text that passes the test."""
        codes, texts = self.distinct(header)
        passes = np.array([test(text) for text in texts], bool)
        return np.asarray(passes[codes])

    def lacks_label(self, header: str) -> Array:
        """Say which rows are empty, or have NA or the like."""
        return self.matches(header, lambda text: text in NO_LABEL)

    def lacks_value(self, header: str) -> Array:
        """Say which rows have no number or choice. Here the text "None" counts as missing."""
        column = self.columns[header]
        if column.dtype == float:
            return np.asarray(np.isnan(column))
        return self.matches(header, lambda text: text in NO_VALUE)

    # A column as labels, such as participants' ids

    def labels(self, header: str) -> tuple[Array, Array]:
        """Give each row's code, and the column's labels in their natural order.

        Labels are text, so 3.1 and 3.10 differ. If all are plain whole numbers, they are given so.
        """
        codes, texts = self.distinct(header)
        texts = _with_composed_accents(texts)
        numbers = _as_whole_numbers(texts)
        if numbers is not None:
            labels, ranks = np.unique(numbers, return_inverse=True)
            return ranks[codes], labels
        alphabetical = sorted(set(texts))  # settles ties in the natural order, as of s01 and s1
        labels = object_array(sorted(alphabetical, key=natural_order))
        rank_of = {label: rank for rank, label in enumerate(labels)}
        ranks = np.array([rank_of[text] for text in texts])
        return ranks[codes], labels

    def required_labels(self, header: str, within: Array | None = None) -> tuple[Array, Array]:
        """Read the column as `labels` does, but refuse a row with none, or with a mistyped one.

        `within` gives each row a group, such as its participant. Labels that look alike then
        matter only where they meet in one group.
        """
        codes, labels = self.labels(header)
        if labels.dtype == object:  # whole numbers are neither empty nor alike
            is_empty = np.array([label in NO_LABEL for label in labels])
            self.refuse(
                is_empty[codes],
                lambda row: f"{header} is empty. If the row is no trial, leave it out with where.",
            )
            self.refuse_spreadsheet_errors(header, codes, labels)
            self._refuse_typos(header, codes, labels, within)
        return codes, labels

    def refuse_spreadsheet_errors(self, header: str, codes: Array, labels: Array) -> None:
        """Refuse a label such as #REF!, given what `labels` read from the column."""
        self.refuse(
            np.isin(labels.astype(object), _SPREADSHEET_ERRORS)[codes],
            lambda row: f"{header} is {labels[codes[row]]}, a spreadsheet's error. Correct it.",
        )

    def _refuse_typos(self, header: str, codes: Array, labels: Array, within: Array | None) -> None:
        """Refuse a rare label that looks like a common one, as "Kiwi" does among many "kiwi"."""
        counts = np.bincount(codes)
        commonest_first = np.argsort(-counts, kind="stable")
        usual_code_of: dict[str, int] = {}
        for code in commonest_first.tolist():
            usual = usual_code_of.setdefault(appearance(labels[code]), code)
            if counts[usual] <= _TYPO_RATIO * counts[code]:
                continue
            has_typo = codes == code
            if within is None or np.isin(within[has_typo], within[codes == usual]).any():
                raise BadInput(
                    f'{self.location(int(has_typo.argmax()))} {header} is "{labels[code]}", '
                    f'and elsewhere "{labels[usual]}". Write them alike, or clearly apart.'
                )

    # A column as numbers

    def numbers(self, header: str) -> NDArray[np.float64]:
        """Read the column as numbers, with NaN for what is missing. True and false are 1 and 0."""
        column = self.columns[header]
        if column.dtype.kind in "fiub":
            return column.astype(float)
        with contextlib.suppress(TypeError, ValueError):  # text by text, the row is named
            if _cells_mostly_differ(column):
                return self._numbers_at_once(column)
        return self._numbers_text_by_text(header)

    def _numbers_at_once(self, column: Array) -> NDArray[np.float64]:
        """Convert a whole column. It fails unless each cell is the text of a number, or missing."""
        import pandas as pd

        joined = "\0".join(column.tolist())
        respelled = self._as_python_writes(joined)
        if respelled != joined:
            column = object_array(respelled.split("\0"))
        with contextlib.suppress(ValueError):
            return column.astype(float)
        is_missing = pd.Index(column, object).isin(NO_VALUE)
        return np.where(is_missing, np.nan, column).astype(float)

    def _numbers_text_by_text(self, header: str) -> NDArray[np.float64]:
        """Convert each distinct text once, and refuse the first that is no number."""
        codes, texts = self.distinct(header)
        numbers = np.empty(len(texts))
        for code, text in enumerate(texts):
            if text in NO_VALUE:
                numbers[code] = np.nan
            elif _is_true_or_false(text):
                numbers[code] = 1.0 if text.lower() == "true" else 0.0
            else:
                try:
                    numbers[code] = self.number(text)
                except ValueError:
                    row = int((codes == code).argmax())
                    message = f"{self.location(row)} {header} must be a number, not {text!r}."
                    if "," in text:
                        message += " Write decimals with a point, and no thousands mark."
                    raise BadInput(message) from None
        return np.asarray(numbers[codes])

    def number(self, text: str) -> float:
        """Read one text as a number, or raise ValueError."""
        return float(self._as_python_writes(text))

    def _as_python_writes(self, text: str) -> str:
        """Give a number's text the decimal point and the minus sign that `float` takes."""
        if "_" in text:  # Python alone would read 1_2 as twelve
            raise ValueError(text)
        return text.replace(self.decimal_mark, ".").replace("−", "-")

    # A column as true or false

    def flags(self, header: str) -> NDArray[np.bool_]:
        """Read the column as true or false. What is missing is false."""
        codes, texts = self.distinct(header)
        flags = [False if text in NO_VALUE else self.flag(text) for text in texts]
        is_neither = np.array([flag is None for flag in flags])
        self.refuse(
            is_neither[codes],
            lambda row: f"{header} must be true or false, not {texts[codes[row]]!r}.",
        )
        return np.asarray(np.array(flags, bool)[codes])

    def flag(self, text: str) -> bool | None:
        """Read one text, such as "yes" or "0", as true or false. Give None if it is neither."""
        if text.lower() in _TRUE_WORDS:
            return True
        if text.lower() in _FALSE_WORDS:
            return False
        try:
            number = self.number(text)
        except ValueError:
            return None
        return bool(number) if number in (0, 1) else None

    # A column of unknown kind

    def inferred(self, header: str) -> Array:
        """Read the column as whole numbers, numbers or text, whichever loses nothing."""
        column = self.columns[header]
        if column.dtype.kind in "ib":
            return column
        if column.dtype.kind == "f":
            return _whole_if_all_are(column)
        with contextlib.suppress(TypeError, ValueError):
            if _cells_mostly_differ(column) and not _would_lose_as_numbers(column):
                return _whole_if_all_are(self._numbers_at_once(column))
        codes, texts = self.distinct(header)
        if not _would_lose_as_numbers(texts):
            with contextlib.suppress(BadInput):
                return _whole_if_all_are(self.numbers(header))
        return np.asarray(_with_composed_accents(texts)[codes])


def object_array(items: Any) -> Array:
    """Make an array with one element for each item, even where the items are lists."""
    return np.fromiter(items, object, len(items))


def as_text(cell: Any) -> str:
    """Write a cell as a file would have it, without padding."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def natural_order(text: str) -> list[Any]:
    """Give a key that sorts s2 before s10."""
    key: list[Any] = re.split("([0-9]{1,18})", text)  # other characters and digits, in turn
    key[1::2] = [int(digits) for digits in key[1::2]]
    return key


def _with_composed_accents(texts: Array) -> Array:
    """Make each accent part of its letter. macOS may store the two apart."""
    return object_array([unicodedata.normalize("NFC", text) for text in texts])


def appearance(label: str) -> str:
    """Reduce a label to what a reader sees in it, so that "Kiwi" is "kiwi" and "3.0" is "3"."""
    folded = "".join(unicodedata.normalize("NFKC", label).casefold().split())
    return folded.removesuffix(".0").rstrip(".")


def _as_whole_numbers(texts: Array) -> Array | None:
    """Convert texts that are all written as whole numbers, unless two would become one."""
    if not all(map(_WHOLE_NUMBER.fullmatch, texts)):
        return None
    numbers = texts.astype(float).astype(np.int64)
    stay_distinct = len(set(numbers.tolist())) == len(texts)
    return numbers if stay_distinct else None


def _whole_if_all_are(numbers: Array) -> Array:
    """Convert floats to integers, if each is whole and small enough to be exact."""
    if (numbers == numbers.round()).all() and abs(numbers).max() < 2**53:
        return numbers.astype(np.int64)
    return numbers


def _cells_mostly_differ(column: Array) -> bool:
    """Say whether a column is long, and repeats too little to gain from its distinct texts."""
    sample = column[:_SAMPLED_ROWS].tolist()
    return len(set(sample)) > _SAMPLED_ROWS / 2


def _is_true_or_false(text: str) -> bool:
    return text.lower() in ("true", "false")


def _would_lose_as_numbers(texts: Array) -> bool:
    """Say whether texts have a leading zero, too many digits for a float, or are flags."""
    each_after_a_nul = "\0" + "\0".join(texts)
    if re.search(r"\0\s*(0\d|\d{16})", each_after_a_nul):
        return True
    return any(map(_is_true_or_false, texts[:3]))  # flags show within three distinct texts
