"""A table's columns, read as labels, numbers or flags, with errors that name the row."""

import contextlib
import dataclasses
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ennui.errors import BadInput, bare, suggestion

Cells: TypeAlias = NDArray[Any]

ROW_NAME = "row_name"
NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "<NA>", "NULL"))
"""How programs write a label that is missing. "None" may well be a label."""
NO_VALUE = NO_LABEL | {"na", "None", "none", "NONE", "null", "undefined", ".", "[]"}
"""How they write a missing number or choice."""

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "off"), False)
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0)?")
NUMERAL = re.compile(r"[+−-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")
_SAMPLE = 2000
_STRAY = 4  # a label is taken for a slip if one that looks like it has so many times its rows


@dataclass
class Sheet:
    """A table's columns, by header. A file's cells are text, and a DataFrame's are as given."""

    columns: dict[str, Cells]
    row_numbers: Cells  # as a spreadsheet shows them, or a DataFrame's index
    files: Cells | None = None  # of each row, if there are several
    repeated: frozenset[str] = frozenset()  # the headers that came more than once
    empty_row: int | None = None  # the first that was passed over for having only empty cells
    separator: str = ","
    decimal_mark: str = "."

    def __len__(self) -> int:
        return len(self.row_numbers)

    def select(self, rows: Cells) -> "Sheet":
        return dataclasses.replace(
            self,
            columns={header: column[rows] for header, column in self.columns.items()},
            row_numbers=self.row_numbers[rows],
            files=None if self.files is None else self.files[rows],
        )

    def row_name(self, row: int) -> str:
        file = "" if self.files is None else f"{self.files[row]}, "
        return f"{file}row {self.row_numbers[row]}"

    def place(self, row: int) -> str:
        """How a message about this row begins."""
        return f"{self.row_name(row)}:"

    def refuse(self, faulty: Cells, reason: Callable[[int], str]) -> None:
        """Raise an error at the first faulty row, if there is one."""
        if faulty.any():
            row = int(faulty.argmax())
            raise BadInput(f"{self.place(row)} {reason(row)}")

    def find(self, *names: str) -> str | None:
        """The header that is one of these names, but perhaps for case and punctuation."""
        for name in names:
            found = [header for header in self.columns if bare(header) == bare(name)]
            if name in found:
                found = [name]
            if len(found) > 1 or self.repeated.intersection(found):
                raise BadInput(f"has two columns for {name}. Rename or delete one.")
            if found:
                return found[0]
        return None

    def require(self, *names: str, advice: str = "") -> str:
        if (header := self.find(*names)) is None:
            hint = suggestion(names[0], self.columns)
            raise BadInput(f'has no column "{names[0]}". {hint} {advice}'.strip())
        return header

    def distinct(self, header: str) -> tuple[Cells, Cells]:
        """Each row's place among the column's distinct texts, and those texts."""
        import pandas as pd

        try:
            codes, cells = pd.factorize(self.columns[header])
        except TypeError:  # a cell holds a list
            codes, cells = pd.factorize(object_array([*map(str, self.columns[header])]))
        texts = [as_text(cell) for cell in cells.tolist()]
        if (codes < 0).any():  # pandas numbers what is missing -1
            texts.append("")
        merged, texts = pd.factorize(object_array(texts))
        return merged[codes], np.asarray(texts)

    def cells(self, header: str) -> Cells:
        """The column as text, without padding."""
        codes, texts = self.distinct(header)
        return np.asarray(texts[codes])

    def is_among(self, header: str, test: Callable[[str], bool]) -> Cells:
        """Which rows have a text that passes the test."""
        codes, texts = self.distinct(header)
        return np.asarray(np.array([test(text) for text in texts], bool)[codes])

    def is_empty(self, header: str) -> Cells:
        """Which rows have no label."""
        return self.is_among(header, NO_LABEL.__contains__)

    def labels(self, header: str) -> tuple[Cells, Cells]:
        """Each row's place among the column's labels, and those labels in their natural order.

        Labels are text, so 3.1 and 3.10 differ. If all are plain whole numbers, they are given so.
        """
        codes, texts = self.distinct(header)
        texts = _composed(texts)
        if (numbers := _as_whole_numbers(texts)) is not None:
            labels, places = np.unique(numbers, return_inverse=True)
            return places[codes], labels
        labels = object_array(sorted(sorted(set(texts)), key=natural_order))
        place = {label: index for index, label in enumerate(labels)}
        return np.array([place[text] for text in texts])[codes], labels

    def required_labels(self, header: str, within: Cells | None = None) -> tuple[Cells, Cells]:
        """As `labels`, where each row needs one, and a slip of the keyboard must not make one.

        With `within`, a group for each row, labels that look alike matter only in one group.
        """
        codes, labels = self.labels(header)
        if labels.dtype != object:
            return codes, labels
        empty = np.array([label in NO_LABEL for label in labels])
        self.refuse(
            empty[codes], lambda row: f"{header} is empty. If the row is no trial, delete it."
        )
        counts = np.bincount(codes)
        commonest: dict[str, int] = {}
        for code in np.argsort(-counts, kind="stable").tolist():
            look = unicodedata.normalize("NFKC", labels[code]).casefold()
            usual = commonest.setdefault(look.removesuffix(".0").rstrip("."), code)
            if counts[usual] > _STRAY * counts[code] and (
                within is None or np.isin(within[codes == code], within[codes == usual]).any()
            ):
                raise BadInput(
                    f'{self.place(int((codes == code).argmax()))} {header} is "{labels[code]}", '
                    f'and elsewhere "{labels[usual]}". Write them alike, or clearly apart.'
                )
        return codes, labels

    def numbers(self, header: str) -> NDArray[np.float64]:
        """The column as numbers, with NaN for what is missing."""
        column = self.columns[header]
        if column.dtype.kind in "fiub":
            return column.astype(float)
        with contextlib.suppress(TypeError, ValueError):
            if len(set(column[:_SAMPLE].tolist())) > _SAMPLE / 2:  # or each text is read once
                return self._plain_numbers(column)
        codes, texts = self.distinct(header)
        numbers = np.empty(len(texts))
        for code, text in enumerate(texts):
            try:
                if text.lower() in ("true", "false"):
                    numbers[code] = text.lower() == "true"
                else:
                    numbers[code] = np.nan if text in NO_VALUE else self.number(text)
            except ValueError:
                hint = " Write decimals with a point, and no thousands mark." if "," in text else ""
                place = self.place(int((codes == code).argmax()))
                raise BadInput(f"{place} {header} must be a number, not {text!r}.{hint}") from None
        return np.asarray(numbers[codes])

    def _plain_numbers(self, column: Cells) -> NDArray[np.float64]:
        """All at once, which works if every cell is a number or is missing."""
        import pandas as pd

        joined = "\0".join(column.tolist())
        if (plain := self._as_python_writes(joined)) != joined:
            column = object_array(plain.split("\0"))
        with contextlib.suppress(ValueError):
            return column.astype(float)
        return np.where(pd.Index(column, object).isin(NO_VALUE), np.nan, column).astype(float)

    def _as_python_writes(self, text: str) -> str:
        if "_" in text:  # Python alone would read 1_2 as twelve
            raise ValueError(text)
        return text.replace(self.decimal_mark, ".").replace("−", "-")

    def number(self, text: str) -> float:
        """Raises ValueError if the text is none."""
        return float(self._as_python_writes(text))

    def truth(self, text: str) -> bool | None:
        """None if the text is neither true nor false."""
        try:
            return {0.0: False, 1.0: True}.get(self.number(text))
        except ValueError:
            return _TRUTHS.get(text.lower())

    def flags(self, header: str) -> NDArray[np.bool_]:
        """The column as true or false. What is missing is false."""
        codes, texts = self.distinct(header)
        truths = [text not in NO_VALUE and self.truth(text) for text in texts]
        unknown = np.array([truth is None for truth in truths])
        self.refuse(
            unknown[codes],
            lambda row: f"{header} must be true or false, not {texts[codes[row]]!r}.",
        )
        return np.asarray(np.array(truths, bool)[codes])

    def inferred(self, header: str) -> Cells:
        """The column as whole numbers, numbers or text, whichever loses nothing."""
        column = self.columns[header]
        if column.dtype.kind in "ib":
            return column
        if column.dtype.kind == "f":
            return _whole_if_all_are(column)
        codes, texts = self.distinct(header)
        if not re.search(r"\0(0\d|\d{16})", "\0" + "\0".join(texts)):
            with contextlib.suppress(BadInput):
                if not any(text.lower() in ("true", "false") for text in texts[:3]):
                    return _whole_if_all_are(self.numbers(header))
        return np.asarray(_composed(texts)[codes])


def object_array(items: Any) -> Cells:
    return np.fromiter(items, object, len(items))


def as_text(cell: Any) -> str:
    """A cell as a file would have it, without padding."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def _composed(texts: Cells) -> Cells:
    """With each accent as part of its letter. macOS may store the two apart."""
    return object_array([unicodedata.normalize("NFC", text) for text in texts])


def _whole_if_all_are(numbers: Cells) -> Cells:
    whole = (numbers == numbers.round()).all() and abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if whole else numbers


def _as_whole_numbers(texts: Cells) -> Cells | None:
    """None unless all are written as whole numbers, and no two become one."""
    if not all(map(_WHOLE.fullmatch, texts)):
        return None
    numbers = texts.astype(float).astype(np.int64)
    return numbers if len(set(numbers.tolist())) == len(texts) else None


def natural_order(text: str) -> list[Any]:
    """A key that sorts s2 before s10."""
    pieces = re.split("([0-9]{1,18})", text)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
