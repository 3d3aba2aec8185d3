"""People's data: which rows of a table are trials, and whose they are."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ennui.arrays import Array
from ennui.declare.likelihood import Likelihood
from ennui.errors import BadInput, located
from ennui.fitting.choices import Coding
from ennui.fitting.columns import BLOCK, CHOICE, TRIAL, DataTable, Roles, read_data_table
from ennui.fitting.order import Order, time_order
from ennui.sheets import location_of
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

    @property
    def numbers(self) -> Array:
        """Each kind's label as a number, or NaN. Of several columns, it is the kind's rank."""
        columns = list(self.columns.values()) or [self.labels]
        numbers = np.array([pd.to_numeric(each, errors="coerce") for each in columns], float)
        if len(numbers) == 1:
            return np.asarray(numbers[0])
        ranks = np.lexsort(numbers[::-1]).argsort()
        return np.where(np.isnan(numbers).any(axis=0), np.nan, ranks)


@dataclass(frozen=True)
class Data:
    table: DataTable
    rows: Array  # of the table: those that are trials
    sheet: Sheet  # those rows, with each column under its role's name
    people: Labelling
    blocks: Labelling
    trials: Array | None  # their numbers
    order: Order
    coding: Coding
    place: str  # how a message about the data begins

    @property
    def labels(self) -> Array:
        """The participants', sorted."""
        return self.people.labels


def _labelling(sheet: Sheet, headers: list[str], within: Array | None = None) -> Labelling:
    each = {header: sheet.required_labels(header, within) for header in headers}
    if len(each) == 1:
        ((codes, labels),) = each.values()
        return Labelling(codes, {headers[0]: labels})
    codes = firsts = np.zeros(len(sheet), np.int64)
    for own, labels in each.values():
        combined = codes * len(labels) + own
        _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    return Labelling(codes, {header: labels[own[firsts]] for header, (own, labels) in each.items()})


def _lacks_value(sheet: Sheet, header: str) -> Array:
    if sheet.columns[header].dtype == float:
        return np.asarray(np.isnan(sheet.columns[header]))
    return sheet.matches(header, NO_VALUE.__contains__)


def _trial_rows(table: DataTable, roles: Roles, coding: Coding) -> Array:
    """All rows but those with no response and no place, such as instructions and surveys."""
    sheet, headers = table.sheet, table.headers
    placing = [header for role in roles.placing for header in headers.get(role, [])]
    lacks_place = {header: _lacks_value(sheet, header) for header in placing}
    if not any(lacks.any() for lacks in lacks_place.values()):
        return np.arange(len(sheet))

    values = [
        headers[role][0]
        for role in headers
        if role not in (*roles.placing, *roles.optional, CHOICE)
    ]
    silent = np.full(len(sheet), bool(values))
    for header in values:
        silent &= _lacks_value(sheet, header)
    if CHOICE in headers:
        silent |= sheet.matches(headers[CHOICE][0], coding.is_missed)
    unplaced = np.zeros(len(sheet), bool)
    for header, lacks in lacks_place.items():
        codes = sheet.distinct(header)[0]
        is_a_label = np.isin(codes, codes[~silent]) & ~sheet.lacks_label(header)  # as "None" may be
        unplaced |= lacks & ~is_a_label
    if (silent & unplaced).all():
        raise BadInput("has no trials: no row has a response, or says where it belongs.")
    return np.flatnonzero(~(silent & unplaced))


def _trial_numbers(sheet: Sheet) -> Array:
    trials = sheet.numbers(TRIAL)
    sheet.refuse(
        ~np.isfinite(trials) | (trials != trials.round()),
        lambda row: "trial must be a whole number. If the row is no trial, delete it.",
    )
    return trials


def read_data(
    given: Any, folder: Path, likelihoods: Iterable[Likelihood], columns: Any, coding: Coding
) -> Data:
    """Read the data that these likelihoods need. A path is taken from `folder`."""
    roles = Roles(likelihoods, columns)
    if coding.codes and CHOICE not in roles.names:
        raise BadInput("missed lists codes of choices, and this model reads none. Leave it out.")
    table = read_data_table(given, folder, roles)
    with located(location_of(given)):
        rows = _trial_rows(table, roles, coding)
        sheet = table.sheet if len(rows) == len(table.sheet) else table.sheet.select(rows)
        people = _labelling(sheet, table.headers.get(PARTICIPANT, []))
        blocks = _labelling(sheet, table.headers.get(BLOCK, []), within=people.codes)
        by_role = {role: sheet.columns[headers[0]] for role, headers in table.headers.items()}
        sheet = dataclasses.replace(sheet, columns=by_role, repeated=frozenset())
        trials = _trial_numbers(sheet) if TRIAL in by_role and TRIAL in roles.placing else None
    order = time_order(people.codes, blocks.codes, blocks.numbers, trials)
    return Data(table, rows, sheet, people, blocks, trials, order, coding, location_of(given))
