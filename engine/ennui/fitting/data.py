"""People's data: which rows of a table are trials, whose they are, and in which order they came.

A CSV of choices reaches a likelihood's kernel in four steps:

1. `columns.read_data_table` reads the files, and finds the column for each role.
2. `read_data`, here, drops the rows that are no trials, and labels the others by participant and
   by block.
3. `order.time_order` puts each participant's rows in the order of time.
4. `trials.observations` makes them into the records that one model's kernel takes.
"""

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
from ennui.sheets.sheet import Sheet, object_array


@dataclass(frozen=True)
class Grouping:
    """The trials of a CSV grouped by participant, or by block.

    The groups are numbered from 0 in the order of their labels. Several columns may make up a
    label, such as site and id. With no column, all trials are one group.
    """

    codes: Array  # each trial's group
    columns: dict[str, Array]  # each group's label in each of those columns, by header

    @property
    def labels(self) -> Array:
        """Each group's label. Those of several columns are joined, as in "york/3"."""
        columns = list(self.columns.values())
        if not columns:
            return np.zeros(1, np.int64)
        if len(columns) == 1:
            return columns[0]
        joined = ["/".join(map(str, pieces)) for pieces in zip(*columns, strict=True)]
        return object_array(joined)

    @property
    def numbers(self) -> Array:
        """Each group's label as a number, or NaN. Of several columns, it is the group's rank."""
        columns = list(self.columns.values()) or [self.labels]
        numbers = np.array([pd.to_numeric(column, errors="coerce") for column in columns], float)
        if len(columns) == 1:
            return np.asarray(numbers[0])
        ranks = np.lexsort(numbers[::-1]).argsort()  # lexsort's last key comes first
        has_text = np.isnan(numbers).any(axis=0)
        return np.where(has_text, np.nan, ranks)


@dataclass(frozen=True)
class Data:
    """The trials in a CSV of choices, with whose each is and when it came.

    Trials stay in the file's order here, and all the candidates of a fit share them.
    """

    table: DataTable  # all that was given, instructions and unused columns included
    rows: Array  # the table's rows that are trials
    sheet: Sheet  # those rows alone, with each column under its role's name
    people: Grouping
    blocks: Grouping
    trial_numbers: Array | None  # if there is a column of them
    order: Order
    coding: Coding
    location: str  # the words that begin a message about the data

    @property
    def labels(self) -> Array:
        """The participants' labels, sorted."""
        return self.people.labels


def read_data(
    given: Any, folder: Path, likelihoods: Iterable[Likelihood], columns: Any, coding: Coding
) -> Data:
    """Read the data that these likelihoods need.

    `given` is a path, which is taken from `folder`, or a table from Python. `columns` is the fit
    file's [columns].
    """
    roles = Roles(likelihoods, columns)
    if coding.missed_codes and CHOICE not in roles.names:
        raise BadInput("missed lists codes of choices, and this model reads none. Leave it out.")
    table = read_data_table(given, folder, roles)
    location = location_of(given)
    with located(location):
        rows = _find_trial_rows(table, roles, coding)
        sheet = table.sheet
        if len(rows) < len(sheet):
            sheet = sheet.select(rows)
        people = _group_by(sheet, table.headers.get(PARTICIPANT, []))
        blocks = _group_by(sheet, table.headers.get(BLOCK, []), within=people.codes)
        sheet = _under_role_names(sheet, table.headers)
        trial_numbers = None
        if TRIAL in table.headers and TRIAL in roles.placing:
            trial_numbers = _read_trial_numbers(sheet)
    order = time_order(people.codes, blocks.codes, blocks.numbers, trial_numbers)
    return Data(table, rows, sheet, people, blocks, trial_numbers, order, coding, location)


def _find_trial_rows(table: DataTable, roles: Roles, coding: Coding) -> Array:
    """Find the rows that are trials.

    A row is none, as instructions and surveys are, if it has no response and also lacks its
    participant, block or trial. A missed trial has those three.
    """
    sheet = table.sheet
    gaps = {}  # by placing column: the rows that lack a value there
    for role in roles.placing:
        for header in table.headers.get(role, []):
            gaps[header] = sheet.lacks_value(header)
    if not any(lacks_value.any() for lacks_value in gaps.values()):
        return np.arange(len(sheet))

    lacks_response = _lacks_response(table, roles, coding)
    is_unplaced = np.zeros(len(sheet), bool)
    for header, lacks_value in gaps.items():
        # A word such as "None" is a label after all, if a row with a response has it too.
        codes, _ = sheet.distinct(header)
        is_a_label = np.isin(codes, codes[~lacks_response]) & ~sheet.lacks_label(header)
        is_unplaced |= lacks_value & ~is_a_label
    is_trial = ~(lacks_response & is_unplaced)
    if not is_trial.any():
        raise BadInput("has no trials: no row has a response, or says where it belongs.")
    return np.flatnonzero(is_trial)


def _lacks_response(table: DataTable, roles: Roles, coding: Coding) -> Array:
    """Say which rows have no choice, or none of the model's own values, such as a reward."""
    sheet = table.sheet
    other_roles = (*roles.placing, *roles.optional, CHOICE)
    own_headers = [table.headers[role][0] for role in table.headers if role not in other_roles]
    lacks_response = np.zeros(len(sheet), bool)
    if own_headers:
        lacks_response |= np.all([sheet.lacks_value(header) for header in own_headers], axis=0)
    if CHOICE in table.headers:
        lacks_response |= sheet.matches(table.headers[CHOICE][0], coding.is_missed)
    return lacks_response


def _group_by(sheet: Sheet, headers: list[str], within: Array | None = None) -> Grouping:
    """Group the rows by their labels in these columns. `within` is as for `required_labels`."""
    labelled = {header: sheet.required_labels(header, within) for header in headers}
    if not labelled:
        return Grouping(np.zeros(len(sheet), np.int64), {})
    if len(labelled) == 1:
        codes, labels = labelled[headers[0]]
        return Grouping(codes, {headers[0]: labels})

    # Each column splits the groups so far. Numbering them anew keeps the codes small.
    groups = np.zeros(len(sheet), np.int64)
    for codes, labels in labelled.values():
        combined = groups * len(labels) + codes
        _, first_rows, groups = np.unique(combined, return_index=True, return_inverse=True)
    columns = {}
    for header, (codes, labels) in labelled.items():
        columns[header] = labels[codes[first_rows]]
    return Grouping(groups, columns)


def _under_role_names(sheet: Sheet, headers: dict[str, list[str]]) -> Sheet:
    """Keep each role's column, or the first of its several, under the role's own name."""
    columns = {role: sheet.columns[headers[role][0]] for role in headers}
    return dataclasses.replace(sheet, columns=columns, repeated=frozenset())


def _read_trial_numbers(sheet: Sheet) -> Array:
    numbers = sheet.numbers(TRIAL)
    sheet.refuse(
        ~np.isfinite(numbers) | (numbers != numbers.round()),
        lambda row: "trial must be a whole number. If the row is no trial, delete it.",
    )
    return numbers
