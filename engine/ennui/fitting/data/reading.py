"""People's data: which rows of a table are trials, whose they are, and in which order they came.

A CSV of choices reaches a likelihood's kernel in four steps:

1. `table.read_data_table` reads the files, and finds the column for each role.
2. `read_data`, here, drops the rows that `where` leaves out and those that are no trials. It labels
   the others by participant and by block.
3. `order.time_order` puts each participant's rows in the order of time.
4. `trials.observations` makes them into the records that one model's kernel takes.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ennui import limits
from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.errors import BadInput, located
from ennui.fitting.data.choices import Coding
from ennui.fitting.data.columns import (
    BLOCK,
    CHOICE,
    EFFECT,
    TRIAL,
    WHERE_ADVICE,
    Roles,
    response_role,
)
from ennui.fitting.data.keys import DataKeys
from ennui.fitting.data.order import Order, time_order
from ennui.fitting.data.people import Trials, find_people, joined_labels
from ennui.fitting.data.table import DataTable, read_data_table
from ennui.fitting.likelihood import has_key, likelihood_of
from ennui.sheets import location_of
from ennui.sheets.names import PARTICIPANT
from ennui.sheets.sheet import Sheet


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
        return joined_labels(self.columns, self.columns)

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
    columns: Sheet  # the same rows, with every column under its own header
    roles: Roles
    people: Grouping
    person_of: Array | None  # each participant's person, if some people are several participants
    blocks: Grouping
    trial_numbers: Array | None  # if there is a column of them
    order: Order
    keys: DataKeys
    location: str  # the words that begin a message about the data

    @property
    def labels(self) -> Array:
        """The participants' labels, sorted."""
        return self.people.labels

    def effect_header(self, name: str) -> str:
        """Find the header of a column that an effect names, or refuse data that have none."""
        if headers := self.table.headers.get(EFFECT + name):
            return headers[0]
        with located("the data"):
            return self.columns.require(name)

    def numbers(self, header: str) -> Array:
        """Read a column that must have a number in every trial."""
        numbers = self.columns.numbers(header)
        is_usable = abs(numbers) <= limits.MAGNITUDE  # NaN is not
        self.columns.refuse(~is_usable, lambda _: f"{header} has no value.")
        return numbers


def read_data(
    given: Any,
    folder: Path,
    models: Sequence[Model],
    columns: Any,
    keys: DataKeys,
    effects: Iterable[str] = (),
) -> Data:
    """Read the data that these models' likelihoods need.

    `given` is a path, which is taken from `folder`, or a table from Python. `columns` is the fit
    file's [columns], and `effects` are the names of the columns that its effects may need.
    """
    likelihoods = [likelihood_of(model) for model in models]
    scored_roles = {response_role(likelihood) for likelihood in likelihoods}
    if len(scored_roles) > 1:
        listed = " and ".join(sorted(scored_roles))
        raise BadInput(f"the candidates score {listed}, so their evidence cannot be compared.")

    def is_parameter(key: str) -> bool:
        return any(has_key(model, key) for model in models)

    roles = Roles(likelihoods, columns, is_parameter, effects)
    [scored_role] = scored_roles
    if keys.coding.missed_codes and scored_role not in roles.names:
        raise BadInput("missed lists codes of choices, and this model reads none. Leave it out.")
    table = read_data_table(given, folder, roles, keys)
    location = location_of(given)
    with located(location):
        rows = np.flatnonzero(table.is_kept)
        if not len(rows):
            raise BadInput("where keeps no row, since none has all of its values together.")
        kept = table if table.is_kept.all() else table._replace(sheet=table.sheet.select(rows))
        rows = rows[_find_trial_rows(kept, roles, keys.coding, scored_role)]
        sheet = table.sheet
        if len(rows) < len(sheet):
            sheet = sheet.select(rows)
        people = _group_by(sheet, table.headers.get(PARTICIPANT, []))
        blocks = _group_by(sheet, table.headers.get(BLOCK, []), within=people.codes)
        by_role = _under_role_names(sheet, table.headers)
        trial_numbers = None
        if TRIAL in table.headers and TRIAL in roles.placing:
            trial_numbers = _read_trial_numbers(by_role)
        person_of = None
        if len(people.columns) > 1 or roles.person is not None:
            stated = None if roles.person is None else list(map(sheet.require, roles.person))
            trials = Trials(people.codes, blocks.codes, trial_numbers)
            person_of = find_people(people.columns, trials, stated)
    return Data(
        table=table,
        rows=rows,
        sheet=by_role,
        columns=sheet,
        roles=roles,
        people=people,
        person_of=person_of,
        blocks=blocks,
        trial_numbers=trial_numbers,
        order=time_order(people.codes, blocks.codes, blocks.numbers, trial_numbers),
        keys=keys,
        location=location,
    )


def _find_trial_rows(table: DataTable, roles: Roles, coding: Coding, scored_role: str) -> Array:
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

    lacks_response = _lacks_response(table, roles, coding, scored_role)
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


def _lacks_response(table: DataTable, roles: Roles, coding: Coding, scored_role: str) -> Array:
    """Say which rows have no choice, or none of the model's own values, such as a reward."""
    sheet = table.sheet
    own_headers = []
    for role, headers in table.headers.items():
        if role != scored_role and not roles.describes_trials(role):
            own_headers.append(headers[0])
    lacks_response = np.zeros(len(sheet), bool)
    if own_headers:
        lacks_response |= np.all([sheet.lacks_value(header) for header in own_headers], axis=0)
    if scored_role in table.headers:
        lacks_response |= sheet.matches(table.headers[scored_role][0], coding.is_missed)
    return lacks_response


def has_full_response(table: DataTable, roles: Roles, coding: Coding, scored_role: str) -> Array:
    """Say which rows could be scored: they have an option or a number, and the model's values."""
    has_response = ~_lacks_response(table, roles, coding, scored_role)
    if CHOICE in table.headers:
        has_response &= table.sheet.matches(table.headers[CHOICE][0], coding.is_option)
    return has_response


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
    try:
        numbers = sheet.numbers(TRIAL)
    except BadInput as error:
        raise BadInput(f"{error} {WHERE_ADVICE}") from None
    sheet.refuse(
        ~np.isfinite(numbers) | (numbers != numbers.round()),
        lambda row: f"trial must be a whole number. {WHERE_ADVICE}",
    )
    return numbers
