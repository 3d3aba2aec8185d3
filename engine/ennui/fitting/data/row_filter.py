"""The key `where`, which keeps the rows of people's data that have certain values."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import plain
from ennui.errors import BadInput, located, suggestion
from ennui.fitting.data.choices import folded, spelling
from ennui.sheets.sheet import NO_LABEL, NO_VALUE, Sheet

Value = str | float | bool

_MOST_SHOWN = 20  # of a column's values, in a message


class RowFilter:
    """The rows to keep: those that have, in each of some columns, one of the values listed for it.

    Attributes
    ----------
    values
        The values to keep, by the name of their column. If there are none, all rows are kept.
    """

    def __init__(self, where: Any = None) -> None:
        if not isinstance(where, Mapping | None):
            raise BadInput(
                'where must give the values to keep by column, as in { screen = "choice" }; '
                f"not {where!r}."
            )
        self.values = {
            str(name): _checked_values(name, given) for name, given in (where or {}).items()
        }

    def headers(self, sheet: Sheet) -> list[str]:
        """Find the header of each column that is named."""
        with located("where: the data"):
            return [sheet.require(name) for name in self.values]

    def keeps(self, sheet: Sheet) -> Array:
        """Say which rows are kept."""
        is_kept = np.ones(len(sheet), bool)
        for header, values in zip(self.headers(sheet), self.values.values(), strict=True):
            sheet.refuse_unreadable([header])
            codes, texts = sheet.distinct(header)
            is_listed = [any(_matches(sheet, text, value) for value in values) for text in texts]
            is_kept &= np.array(is_listed)[codes]
        return is_kept

    def refuse_unmatched(self, sheets: Sequence[Sheet]) -> None:
        """Refuse a value that no row of these sheets has, since it is probably mistyped."""
        for name, values in self.values.items():
            cells = [
                (sheet, text) for sheet in sheets for text in sheet.distinct(sheet.require(name))[1]
            ]
            for value in values:
                if not any(_matches(sheet, text, value) for sheet, text in cells):
                    quoted = json.dumps(value, ensure_ascii=False)
                    texts = list(dict.fromkeys(text for _, text in cells if text))
                    hint = suggestion(value, texts) if len(texts) <= _MOST_SHOWN else ""
                    raise BadInput(f'where: no row has {quoted} in "{name}". {hint}'.strip())


def _checked_values(name: Any, given: Any) -> list[Value]:
    """Check what `where` gives for one column: a value, or a list of them."""
    values = plain(given)
    if not isinstance(values, list):
        values = [values]
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise BadInput(
            f'where must give "{name}" a text, a number, true or false, or a list of those; '
            f"not {given!r}."
        )
    return list(values)


def _matches(sheet: Sheet, text: str, value: Value) -> bool:
    """Say whether a cell's text stands for a value, however the file spells it."""
    if isinstance(value, bool):
        flag = False if text in NO_VALUE else sheet.flag(text)
        return flag is value
    if value == "":
        return text in NO_LABEL
    if isinstance(value, str):
        return folded(text) == folded(value)
    if isinstance(value, float):
        with contextlib.suppress(ValueError):
            return sheet.number(text.replace(",", ".")) == value
    return spelling(text) == spelling(value)
