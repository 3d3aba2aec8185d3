"""The keys that say how people's data is written, in a fit file or as arguments of `follow`."""

from collections.abc import Mapping
from typing import Any

from ennui.declare.parameter import Parameter, checked_value
from ennui.errors import BadInput
from ennui.fitting.data.choices import Coding
from ennui.fitting.data.row_filter import RowFilter

DATA_KEYS = "missed", "mostly_missed", "where", "encoding", "count_from"
"""A fit stores those of these that it was given. It always stores `options`."""

_COUNT_FROM = Parameter("count_from", 0, ge=0, le=1)


class DataKeys:
    """The checked values of `options` and `DATA_KEYS`, from a mapping that may have other keys.

    Attributes
    ----------
    coding
        What the cells of the choice column mean.
    where
        Which rows are kept.
    encoding
        That of the text files.
    count_from
        The number of a maze's first cell, row and column, or None if it is not stated.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.coding = Coding(
            given.get("options"), given.get("missed"), given.get("mostly_missed", False)
        )
        self.where = RowFilter(given.get("where"))
        self.encoding = _checked_encoding(given.get("encoding"))
        self.count_from: int | None = None
        if given.get("count_from") is not None:
            self.count_from = checked_value(_COUNT_FROM, given["count_from"])


def _checked_encoding(given: Any) -> str:
    if given is None:
        return "utf-8"
    try:
        "".encode(given)
    except (LookupError, TypeError):
        raise BadInput(
            f'encoding must name a text encoding, such as "cp1252" or "utf-16", not {given!r}.'
        ) from None
    return str(given)
