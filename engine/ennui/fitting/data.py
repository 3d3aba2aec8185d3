"""People's data: which rows of a table are trials, and whose they are."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui.errors import BadInput, located
from ennui.fitting.choices import Coding
from ennui.fitting.columns import BLOCK, CHOICE, TRIAL, Roles, Table, read_table
from ennui.models.declaration import Array
from ennui.models.likelihoods import Likelihood
from ennui.sheets import place_of
from ennui.sheets.names import PARTICIPANT
from ennui.sheets.sheet import NO_VALUE, Sheet, object_array


@dataclass(frozen=True)
class Labelling:
    """Rows sorted into kinds, such as people or blocks, by the labels in some columns."""

    codes: Array  # each row's kind. They are numbered in the order of their labels
    columns: dict[str, Array]  # each kind's label, by header

    @property
    def labels(self) -> Array:
        """One for each kind. With no column, all rows are of the kind 0."""
        if len(self.columns) < 2:
            return next(iter(self.columns.values()), np.zeros(1, np.int64))
        parts = zip(*self.columns.values(), strict=True)
        return object_array(["/".join(map(str, each)) for each in parts])


@dataclass(frozen=True)
class Data:
    table: Table
    rows: Array  # of the table: those that are trials
    sheet: Sheet  # those rows, with each column under its role's name
    people: Labelling
    blocks: Labelling
    coding: Coding
    place: str  # how a message about the data begins

    @property
    def labels(self) -> Array:
        """The participants', sorted."""
        return self.people.labels


def _labelling(sheet: Sheet, headers: list[str]) -> Labelling:
    each = {header: sheet.required_labels(header) for header in headers}
    if len(each) == 1:
        ((codes, labels),) = each.values()
        return Labelling(codes, {headers[0]: labels})
    codes = firsts = np.zeros(len(sheet), np.int64)
    for own, labels in each.values():
        combined = codes * len(labels) + own
        _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    return Labelling(codes, {header: labels[own[firsts]] for header, (own, labels) in each.items()})


def _trial_rows(table: Table, coding: Coding) -> Array:
    """All rows but those with no response and no place, such as instructions."""
    sheet, headers = table.sheet, table.headers
    if CHOICE in headers:
        silent = sheet.is_among(headers[CHOICE][0], coding.is_missed)
    else:
        silent = np.ones(len(sheet), bool)
        for role in headers.keys() - {PARTICIPANT, BLOCK, TRIAL}:
            silent &= sheet.is_among(headers[role][0], NO_VALUE.__contains__)
    without_response = sheet.select(np.flatnonzero(silent))
    unplaced = np.zeros(len(without_response), bool)
    for header in headers.get(PARTICIPANT, []) + headers.get(BLOCK, []):
        unplaced |= without_response.is_empty(header)
    for header in headers.get(TRIAL, []):
        unplaced |= without_response.is_among(header, NO_VALUE.__contains__)
    silent[silent] = unplaced
    if silent.all():
        raise BadInput("has no trials: no row has a response, or says where it belongs.")
    return np.flatnonzero(~silent)


def read_data(
    given: Any, folder: Path, likelihoods: Iterable[Likelihood], columns: Any, coding: Coding
) -> Data:
    """Read the data that these likelihoods need. A path is taken from `folder`."""
    table = read_table(given, folder, Roles(likelihoods, columns))
    with located(place_of(given)):
        rows = _trial_rows(table, coding)
        sheet = table.sheet if len(rows) == len(table.sheet) else table.sheet.select(rows)
        people = _labelling(sheet, table.headers.get(PARTICIPANT, []))
        blocks = _labelling(sheet, table.headers.get(BLOCK, []))
    by_role = {role: sheet.columns[headers[0]] for role, headers in table.headers.items()}
    sheet = dataclasses.replace(sheet, columns=by_role, repeated=frozenset())
    return Data(table, rows, sheet, people, blocks, coding, place_of(given))
