"""Each participant's trials as records, which is how a likelihood's kernel takes them.

A record of a choice has the model's own columns, such as `reward`, and these fields:

    choice        the option's index, or MISSED
    skipped       the trials just before it that have no row, and count as missed
    trials_left   the trials after it in its block, missed ones included
    begins        whether it is the first of a block
    forced        whether the participant was told what to choose
    scored        whether it counts in the likelihood, being neither missed nor forced

Where a likelihood scores a number, that column stands in place of `choice`, and is NaN if missed.
"""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ennui import limits
from ennui.arrays import Array
from ennui.declare.likelihood import Likelihood, Observed
from ennui.declare.model import Model, arguments_of, option_count
from ennui.declare.parameter import checked_column
from ennui.errors import BadInput, bare, counted, located
from ennui.fitting.data.choices import MISSED
from ennui.fitting.data.columns import (
    FORCED,
    MISSING_COLUMN_ADVICE,
    TRIAL,
    WHERE_ADVICE,
    how_to_settle,
    response_role,
    unused_headers,
)
from ennui.fitting.data.gaps import refuse_misleading_gaps
from ennui.fitting.data.reading import Data
from ennui.fitting.likelihood import continuous_parameter, require_changing
from ennui.sheets import Sheet
from ennui.sheets.names import PARTICIPANT
from ennui.study.study import Study

_FIELDS = [
    ("skipped", "i4"),
    ("trials_left", "i4"),
    ("begins", "?"),
    ("forced", "?"),
    ("scored", "?"),
]
_TOO_MANY_FOR_CHANCE = 10  # a pattern in so many trials is no accident


def observations(data: Data, study: Study) -> list[Observed]:
    """Give each participant's trials, for the model and the one condition of `study`."""
    model = study.model
    shape = study.shapes[0]
    likelihood = model.likelihood
    assert likelihood
    options = option_count(model, shape)
    stated = _keys_for_reader(data, likelihood)
    with located(data.location):
        if likelihood.read:  # it reads the table in its own way, such as a path through a maze
            rows = _rows_by_person(data)
            everyone = likelihood.read(data.sheet, rows, shape, data.table.folder, **stated)
        else:
            everyone = _read_choices(data, likelihood, options)
        by_option = _read_by_option(data, likelihood, options)
    return [
        observed._replace(option_count=options, by_option=_at_rows(by_option, observed.rows))
        for observed in everyone
    ]


def _keys_for_reader(data: Data, likelihood: Likelihood) -> dict[str, int]:
    """Give `count_from` as an argument of the likelihood's own reader, if it is stated."""
    if data.keys.count_from is None:
        return {}
    if not likelihood.read or "count_from" not in arguments_of(likelihood.read)[0]:
        raise BadInput(
            "count_from is for paths through a maze. For choices that count from 1, give options, "
            "as in options = [1, 2]."
        )
    return {"count_from": data.keys.count_from}


def _at_rows(columns: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: column[rows] for name, column in columns.items()}


def _read_by_option(data: Data, likelihood: Likelihood, options: int) -> dict[str, Array]:
    """Read each role that has a column for each option, by row and option."""
    found = {}
    for column in likelihood.by_option:
        headers = data.table.headers.get(column.name, [])
        if headers and len(headers) != options:
            raise BadInput(
                f"[columns] {column.name} lists {len(headers)}, and there are {options} options."
            )
        if headers:
            found[column.name] = np.column_stack([data.numbers(header) for header in headers])
    return found


def refuse_given_twice(from_columns: Iterable[str], given: Collection[str]) -> None:
    """Refuse a parameter that comes from a column, and is given a value or a range too."""
    for key in from_columns:
        if key in given:
            raise BadInput(f"{key} comes from a column, so it cannot be given again. Keep one.")


def read_parameters(data: Data, model: Model, keys: Iterable[str]) -> dict[str, Array]:
    """Read the columns that give these parameters of a model, trial by trial."""
    found = {}
    for key in keys:
        parameter = continuous_parameter(model, key)
        require_changing(model, key)
        one_number = dataclasses.replace(parameter, along=None)
        with located(data.location):
            numbers = data.numbers(data.table.headers[key][0])
            found[key] = checked_column(one_number, numbers, data.columns.location)
    return found


def with_columns(
    everyone: Sequence[Observed], parameters: Mapping[str, Array], covariates: Array | None
) -> list[Observed]:
    """Give each participant their own rows of the parameters' columns, and of the effects'."""
    return [
        observed._replace(
            parameters=_at_rows(parameters, observed.rows),
            covariates=None if covariates is None else covariates[observed.rows],
        )
        for observed in everyone
    ]


def has_response(records: Array, likelihood: Likelihood) -> Array:
    """Mark the trials that were not missed."""
    if likelihood.response:
        return np.asarray(~np.isnan(records[likelihood.response.name]))
    return np.asarray(records["choice"] != MISSED)


def _rows_by_person(data: Data) -> list[Array]:
    """List each participant's rows, in the file's order."""
    rows = data.people.codes.argsort(kind="stable")
    ends = np.bincount(data.people.codes).cumsum()
    return np.split(rows, ends[:-1])


def _read_choices(data: Data, likelihood: Likelihood, options: int) -> list[Observed]:
    """Make everyone's records in the order of time, check them, and part them by participant."""
    rows = data.order.rows
    records = _records_by_row(data, likelihood, options).take(rows)
    person = data.people.codes[rows]
    block = data.blocks.codes[rows]
    begins_person = np.diff(person, prepend=-1) != 0
    begins_block = begins_person | (np.diff(block, prepend=-1) != 0)
    records["begins"] = begins_block
    if data.trial_numbers is not None:
        trial = data.trial_numbers[rows]
        _refuse_repeated_trials(data.sheet, rows, trial, begins_block)
        _refuse_repeated_blocks(data, records, person, block, trial, response_role(likelihood))
        records["skipped"] = _count_skipped(trial, begins_block, person)
    refuse_misleading_gaps(data, records, response_role(likelihood))
    records["trials_left"] = _count_trials_left(records)

    person_starts = np.flatnonzero(begins_person)
    if not data.keys.coding.mostly_missed and not likelihood.response:  # ratings are often sparse
        _refuse_mostly_missed(data, records, person_starts)
    spans = itertools.pairwise([*person_starts.tolist(), len(rows)])
    return [Observed(rows[start:end], records[start:end]) for start, end in spans]


def _records_by_row(data: Data, likelihood: Likelihood, options: int) -> Array:
    """Make a record for each row, in the file's order, with what that row alone says."""
    sheet = data.sheet
    own_fields = [(column.name, "f8") for column in likelihood.columns]
    response = likelihood.response
    response_field = (response.name, "f8") if response else ("choice", "i4")
    layout = np.dtype([*own_fields, response_field, *_FIELDS], align=True)
    records = np.zeros(len(sheet), np.dtype((np.record, layout)))
    if response:
        records[response.name] = data.keys.coding.read_responses(sheet, response.name)
    else:
        records["choice"] = data.keys.coding.read_choices(sheet, options)
    chose = has_response(records, likelihood)
    if FORCED in sheet.columns:
        records["forced"] = sheet.flags(FORCED)
    records["scored"] = chose & ~records["forced"]
    for column in likelihood.columns:
        records[column.name] = _read_own_column(
            sheet, column.name, chose, response_role(likelihood)
        )
    return records


def _read_own_column(sheet: Sheet, name: str, chose: Array, noun: str) -> Array:
    """Read a column of the model's own, which needs a number wherever there is a choice."""
    numbers = sheet.numbers(sheet.require(name, advice=MISSING_COLUMN_ADVICE))
    is_usable = abs(numbers) <= limits.MAGNITUDE  # NaN is not
    sheet.refuse(chose & ~is_usable, lambda row: f"this {noun} has no {name}. {WHERE_ADVICE}")
    return numbers


# From here on, arrays with an entry for each trial are person by person, in the order of time.


def _count_skipped(trial: Array, begins_block: Array, person: Array) -> Array:
    """Count the trial numbers that are skipped before each trial.

    Where all of a person's blocks count anew, one that begins late has missed its first trials.
    """
    skipped = np.diff(trial, prepend=0) - 1

    # By block
    first_trial = trial[begins_block]
    last_trial = trial[np.roll(begins_block, -1)]
    owner = person[begins_block]

    # By person
    first_blocks = np.flatnonzero(np.diff(owner, prepend=-1))
    earliest_start = np.minimum.reduceat(first_trial, first_blocks)
    latest_start = np.maximum.reduceat(first_trial, first_blocks)
    earliest_end = np.minimum.reduceat(last_trial, first_blocks)
    counts_anew = latest_start <= earliest_end

    skipped[begins_block] = np.where(counts_anew[owner], first_trial - earliest_start[owner], 0)
    trials_by_person = np.bincount(person, weights=skipped + 1)
    if trials_by_person.max() > limits.DATA_ROWS:
        raise BadInput(f"its trial numbers skip past the limit of {limits.DATA_ROWS:,} trials.")
    return np.asarray(skipped)


def _count_trials_left(records: Array) -> Array:
    """Count the trials after each in its block, missed ones included."""
    trials_so_far = (records["skipped"].astype(np.int64) + 1).cumsum()
    ends_block = np.roll(records["begins"], -1)
    trials_by_block_end = trials_so_far[ends_block]
    block_index = records["begins"].cumsum() - 1
    return np.asarray(trials_by_block_end[block_index] - trials_so_far)


def _refuse_repeated_trials(sheet: Sheet, rows: Array, trial: Array, begins_block: Array) -> None:
    """Refuse a trial number that does not rise within its block."""
    fails_to_rise = ~begins_block & (np.diff(trial, prepend=0) <= 0)
    if fails_to_rise.any():
        at = int(fails_to_rise.argmax())
        raise BadInput(
            f"{sheet.location(rows[at])} trial {trial[at]:.0f} is repeated or out of order, after "
            f"trial {trial[at - 1]:.0f} in {sheet.row_name(rows[at - 1])}. If these are different "
            "participants, sessions or blocks, name those columns under [columns], as in "
            f'block = ["session", "block"]. {WHERE_ADVICE}'
        )


def _refuse_repeated_blocks(
    data: Data, records: Array, person: Array, block: Array, trial: Array, response: str
) -> None:
    """Refuse a second copy of a person's rows, and several people who are taken for one.

    Both look like a block's label that returns with its trials numbered anew, which is allowed.
    """
    begins_block = records["begins"]
    blocks = pd.DataFrame({"person": person[begins_block], "block": block[begins_block]})
    if not blocks.duplicated().any():
        return
    trials = pd.DataFrame({"person": person, "block": block, "trial": trial})
    comes_again = trials.duplicated().to_numpy()
    _refuse_copied_trials(data, records, trials, comes_again, response)
    if comes_again.any() and not data.table.participants_are_known:
        _refuse_merged_people(data, trials, begins_block)


def _refuse_copied_trials(
    data: Data, records: Array, trials: pd.DataFrame, comes_again: Array, response: str
) -> None:
    """Refuse a person whose trials that come again all have the same contents as before.

    `trials` has the person, block and number of each, and `comes_again` marks its duplicates.
    """
    fields = [name for name in records.dtype.names or () if name != "begins"]
    contents = {f"its {name}": records[name] for name in fields}
    is_copy = trials.assign(**contents).duplicated().to_numpy()
    person = trials["person"].to_numpy()
    copies_by_person = np.bincount(person, weights=is_copy)
    for who in np.flatnonzero(copies_by_person >= _TOO_MANY_FOR_CHANCE).tolist():
        own_repeats = comes_again & (person == who)
        # Someone who always makes the same choice may well repeat a block exactly.
        choices_vary = len(np.unique(records[response][own_repeats])) > 1
        if is_copy[own_repeats].all() and choices_vary:
            row = data.order.rows[own_repeats.argmax()]
            raise BadInput(
                f"{data.sheet.location(row)} from here, {own_repeats.sum():,} trials of "
                f"participant {data.labels[who]} are a copy of earlier ones. Keep one copy."
            )


def _refuse_merged_people(data: Data, trials: pd.DataFrame, begins_block: Array) -> None:
    """Refuse an unused column that tells the repeated trials apart, as a participant's id would."""
    table = data.table
    for header in unused_headers(table.sheet, table.headers):
        codes_by_row, _ = table.sheet.distinct(header)
        codes = codes_by_row[data.rows][data.order.rows]
        changes_within_a_block = np.diff(codes)[~begins_block[1:]].any()
        if changes_within_a_block:
            continue
        if not trials.assign(other=codes).duplicated().any():
            advice = how_to_settle(PARTICIPANT, header)
            raise BadInput(f'blocks and trials repeat for each "{header}". {advice}')


def _refuse_mostly_missed(data: Data, records: Array, person_starts: Array) -> None:
    """Refuse a person who would have missed most trials, or every other one.

    The rows, or the trial numbers, then probably stand for events or screens.
    """

    def sum_by_person(values: Array) -> Array:
        return np.add.reduceat(values, person_starts, dtype=np.int64)

    chose = records["choice"] != MISSED
    chose_within_block = chose & ~records["begins"]
    chose_twice_running = chose_within_block & np.roll(chose, 1) & (records["skipped"] == 0)

    choices = sum_by_person(chose)
    empty = sum_by_person(~chose)
    skipped = sum_by_person(records["skipped"])
    missed = empty + skipped
    alternates = (
        (sum_by_person(chose_twice_running) == 0)
        & (sum_by_person(chose_within_block) >= _TOO_MANY_FOR_CHANCE)
        & (3 * missed > choices)
    )
    is_suspect = (missed > choices) | alternates
    if not is_suspect.any():
        return

    who = int(is_suspect.argmax())
    if skipped[who] > empty[who]:
        header = data.table.headers[TRIAL][0]
        cause = (
            f'The numbers in "{header}" skip, so they may count screens or events: then add '
            "trial = false under [columns]."
        )
    else:
        cause = f"The rows may be events or screens. {WHERE_ADVICE}"
    raise BadInput(
        f"participant {data.labels[who]} would have missed {missed[who]:,.0f} of "
        f"{missed[who] + choices[who]:,.0f} trials. {cause} If the trials were missed, add "
        "the line mostly_missed = true."
    )


def account_of(data: Data, everyone: Sequence[Observed], likelihood: Likelihood) -> str:
    """Say what was read, for the user to hold against the experiment that they ran."""
    fields = everyone[0].data.dtype.names or ()
    are_choices = "skipped" in fields  # and not what a likelihood read in its own way

    def of_everyone(field: str) -> Array:
        return np.concatenate([observed.data[field] for observed in everyone])

    text = f"Read {counted(len(everyone), 'participant')}"
    if data.person_of is not None:
        text += f", who are {len(set(data.person_of)):,} people"
    if len(data.table.files) > 1:
        text += f" from {len(data.table.files):,} files"
    if "begins" in fields:
        noun = "block" if are_choices else "episode"
        text += f", {counted(of_everyone('begins').sum(), noun)}"
    text += f": {of_everyone('scored').sum():,} scored"
    if are_choices:
        chose = np.concatenate([has_response(each.data, likelihood) for each in everyone])
        forced = (chose & of_everyone("forced")).sum()
        missed = (~chose).sum() + of_everyone("skipped").sum()
        text += f", {forced:,} forced and {missed:,} missed"
    text += " trials."

    kept = int(data.table.is_kept.sum())
    if data.keys.where.values:
        text += f" Left out by where: {counted(len(data.table.sheet) - kept, 'row')}."
    passed_over = kept - len(data.rows)
    if passed_over:
        text += f" Passed over, as no trial: {counted(passed_over, 'row')}."
    selecting = set(map(bare, data.keys.where.values))
    unused = unused_headers(data.table.sheet, data.table.headers)
    unused = [header for header in unused if bare(header) not in selecting]
    if unused:
        text += f" Columns not used: {', '.join(unused)}."
    return text
