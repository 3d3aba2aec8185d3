"""Each participant's trials as records, which is how a likelihood's kernel takes them."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ennui import limits
from ennui.arrays import Array
from ennui.declare.likelihood import Likelihood, Observed
from ennui.declare.model import option_count
from ennui.errors import BadInput, located
from ennui.fitting.choices import MISSED
from ennui.fitting.columns import FORCED, NAME_IT, TRIAL, how_to_settle, unused_headers
from ennui.fitting.data import Data
from ennui.sheets import Sheet
from ennui.sheets.names import PARTICIPANT
from ennui.study.study import Study

_NO_ACCIDENT = 10  # a pattern in so many trials is not one of chance


def _records(data: Data, likelihood: Likelihood, options: int) -> Array:
    """A record for each row, with what that row alone says."""
    sheet = data.sheet
    fields = [(column.name, "f8") for column in likelihood.columns]
    fields += [(name, "i4") for name in ("choice", "skipped", "trials_left")]
    fields += [(name, "?") for name in ("begins", "forced", "scored")]
    records = np.zeros(len(sheet), np.dtype((np.record, np.dtype(fields, align=True))))
    records["choice"] = data.coding.choices(sheet, options)
    chosen = records["choice"] != MISSED
    if FORCED in sheet.columns:
        records["forced"] = sheet.flags(FORCED)
    records["scored"] = chosen & ~records["forced"]
    for name in (column.name for column in likelihood.columns):
        records[name] = sheet.numbers(sheet.require(name, advice=NAME_IT))
        lacking = chosen & ~(abs(records[name]) <= limits.MAGNITUDE)
        sheet.refuse(lacking, lambda row: f"this choice has no {name}.")  # noqa: B023
    return records


def _refuse_repeats(sheet: Sheet, rows: Array, trials: Array, begins: Array) -> None:
    repeated = ~begins & (np.diff(trials, prepend=0) <= 0)
    if repeated.any():
        at = int(repeated.argmax())
        raise BadInput(
            f"{sheet.place(rows[at])} trial {trials[at]:.0f} is repeated or out of order, after "
            f"trial {trials[at - 1]:.0f} in {sheet.row_name(rows[at - 1])}. If these are different "
            "participants, sessions or blocks, name those columns under [columns], as in "
            'block = ["session", "block"]. If they are events of one trial, keep its choice alone.'
        )


def _refuse_repeated_blocks(data: Data, records: Array) -> None:
    """Refuse a second copy of a person's rows, and several people who are taken for one.

    Both look like a label that returns, with its trials numbered anew.
    """
    rows, begins = data.order.rows, records["begins"]
    assert data.trials is not None
    places = {"person": data.people.codes[rows], "block": data.blocks.codes[rows]}
    blocks = pd.DataFrame({name: codes[begins] for name, codes in places.items()})
    if not blocks.duplicated().any():
        return
    trials = pd.DataFrame(places).assign(trial=data.trials[rows])
    again = trials.duplicated().to_numpy()
    contents = [name for name in records.dtype.names or () if name != "begins"]
    copied = trials.assign(**{f"its {name}": records[name] for name in contents}).duplicated()
    for who in np.flatnonzero(np.bincount(places["person"], copied) >= _NO_ACCIDENT).tolist():
        own = again & (places["person"] == who)
        if copied[own].all() and np.ptp(records["choice"][own]) > 0:
            raise BadInput(
                f"{data.sheet.place(rows[own.argmax()])} from here, {own.sum():,} trials of "
                f"participant {data.labels[who]} are a copy of earlier ones. Keep one copy."
            )
    if again.any() and not data.table.says_who:
        for header in unused_headers(data.table.sheet, data.table.headers):
            codes = data.table.sheet.distinct(header)[0][data.rows][rows]
            changes_with_blocks = not np.diff(codes)[~begins[1:]].any()
            if changes_with_blocks and not trials.assign(other=codes).duplicated().any():
                advice = how_to_settle(PARTICIPANT, header)
                raise BadInput(f'blocks and trials repeat for each "{header}". {advice}')


def _skipped(trials: Array, begins: Array, person: Array) -> Array:
    """The trial numbers that are skipped before each row. All three are in the order of time.

    Where all of a person's blocks count anew, one that begins late has missed its first trials.
    """
    skipped = np.diff(trials, prepend=0) - 1
    firsts, lasts = trials[begins], trials[np.roll(begins, -1)]
    owner = person[begins]
    edges = np.flatnonzero(np.diff(owner, prepend=-1))
    origin = np.minimum.reduceat(firsts, edges)
    counts_anew = np.maximum.reduceat(firsts, edges) <= np.minimum.reduceat(lasts, edges)
    skipped[begins] = np.where(counts_anew[owner], firsts - origin[owner], 0)
    if np.bincount(person, skipped + 1).max() > limits.DATA_ROWS:
        raise BadInput(f"its trial numbers skip past the limit of {limits.DATA_ROWS:,} trials.")
    return np.asarray(skipped)


def _trials_left(records: Array) -> Array:
    """The trials after each in its block, missed ones included."""
    done = (records["skipped"].astype(np.int64) + 1).cumsum()
    block = records["begins"].cumsum() - 1
    return np.asarray(done[np.roll(records["begins"], -1)][block] - done)


def _refuse_mostly_missed(data: Data, records: Array, firsts: Array) -> None:
    """If most trials would be missed, or every other one, the rows are events or screens.

    `firsts` has each person's first place among the records.
    """
    chosen = records["choice"] != MISSED
    follows_a_choice = chosen & np.roll(chosen, 1) & ~records["begins"] & (records["skipped"] == 0)

    def by_person(values: Array) -> Array:
        return np.add.reduceat(values, firsts, dtype=np.int64)

    choices, empty, skipped = by_person(chosen), by_person(~chosen), by_person(records["skipped"])
    alternates = by_person(follows_a_choice) == 0
    alternates &= by_person(chosen & ~records["begins"]) >= _NO_ACCIDENT
    alternates &= 3 * (empty + skipped) > choices
    suspect = (empty + skipped > choices) | alternates
    if not suspect.any():
        return
    who = int(suspect.argmax())
    missed = empty[who] + skipped[who]
    if skipped[who] > empty[who]:
        header = data.table.headers[TRIAL][0]
        cause = (
            f'The numbers in "{header}" skip, so they may count screens or events: then add '
            "trial = false under [columns]."
        )
    else:
        cause = "The rows may be events or screens: then keep one row for each trial."
    raise BadInput(
        f"participant {data.labels[who]} would have missed {missed:,.0f} of "
        f"{missed + choices[who]:,.0f} trials. {cause} If they were missed, add the line "
        "mostly_missed = true."
    )


def _read_choices(data: Data, likelihood: Likelihood, options: int) -> list[Observed]:
    records = _records(data, likelihood, options)
    trials, rows = data.trials, data.order.rows
    records = records.take(rows)
    person = data.people.codes[rows]
    is_next_person = np.diff(person, prepend=-1) != 0
    begins = is_next_person | (np.diff(data.blocks.codes[rows], prepend=-1) != 0)
    records["begins"] = begins
    if trials is not None:
        _refuse_repeats(data.sheet, rows, trials[rows], begins)
        _refuse_repeated_blocks(data, records)
        records["skipped"] = _skipped(trials[rows], begins, person)
    records["trials_left"] = _trials_left(records)
    firsts = np.flatnonzero(is_next_person)
    if not data.coding.mostly_missed:
        _refuse_mostly_missed(data, records, firsts)
    spans = itertools.pairwise([*firsts.tolist(), len(rows)])
    return [Observed(rows[first:end], records[first:end]) for first, end in spans]


def observations(data: Data, study: Study) -> list[Observed]:
    """Each participant's trials, for the one condition of `study`."""
    likelihood, shape = study.model.likelihood, study.shapes[0]
    assert likelihood
    with located(data.place):
        if not likelihood.read:
            return _read_choices(data, likelihood, option_count(study.model, shape))
        rows = data.people.codes.argsort(kind="stable")  # as in the file
        groups = np.split(rows, np.bincount(data.people.codes).cumsum()[:-1])
        return likelihood.read(data.sheet, groups, shape, data.table.folder)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def account_of(data: Data, everyone: Sequence[Observed]) -> str:
    """What was read, for the user to hold against what they ran."""
    fields = everyone[0].data.dtype.names or ()

    def joined(field: str) -> Array:
        return np.concatenate([observed.data[field] for observed in everyone])

    text = f"Read {_counted(len(everyone), 'participant')}"
    if len(data.table.files) > 1:
        text += f" from {len(data.table.files):,} files"
    if "begins" in fields:
        text += (
            f", {_counted(joined('begins').sum(), 'block' if 'skipped' in fields else 'episode')}"
        )
    text += f": {joined('scored').sum():,} scored"
    if "skipped" in fields:
        chosen = joined("choice") != MISSED
        forced = (chosen & joined("forced")).sum()
        text += f", {forced:,} forced and {(~chosen).sum() + joined('skipped').sum():,} missed"
    text += " trials."
    if others := len(data.table.sheet) - len(data.rows):
        text += f" Passed over, as no trial: {_counted(others, 'row')}."
    if unused := unused_headers(data.table.sheet, data.table.headers):
        text += f" Columns not used: {', '.join(unused)}."
    return text
