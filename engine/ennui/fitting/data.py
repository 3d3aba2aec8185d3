"""A table of trials -> each participant's rows, in order, as a likelihood's kernel takes them."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ennui import limits
from ennui.errors import BadInput, bare, located, near_miss, suggestion
from ennui.models.declaration import Array
from ennui.models.likelihoods import Likelihood, Observed
from ennui.models.values import plain
from ennui.sheets import Sheet, place_of, read_sheet
from ennui.sheets.sheet import NO_VALUE
from ennui.study.definition import Study

PARTICIPANT = "participant"
_OF_TRIALS = "block", "trial", "choice", "forced"
_MISSED = -1
_NAME_IT = "Name the file's column under [columns]."


@dataclass(frozen=True)
class Data:
    original: Sheet
    sheet: Sheet  # under the model's names
    labels: Array  # of the participants, sorted
    details: dict[str, Array]  # the several columns that a label is made of, if it is
    groups: list[Array]  # each participant's rows
    options: list[Any] | None
    place: str
    folder: Path


def _column_names(likelihoods: Iterable[Likelihood]) -> list[str]:
    names = [PARTICIPANT]
    for likelihood in likelihoods:
        names += [*(() if likelihood.read else _OF_TRIALS), *(c.name for c in likelihood.columns)]
    return list(dict.fromkeys(names))


def _renamed(sheet: Sheet, names: list[str], columns: Mapping[str, Any]) -> Sheet:
    headers = {
        name: sheet.require(columns[name]) if name in columns else sheet.find(name)
        for name in names
    }
    unused = [h for h in sheet.columns if h not in headers.values()]
    for header in unused:
        if meant := near_miss(
            header, (name for name in names if not headers[name] and len(name) > 3)
        ):
            raise BadInput(
                f'has the column "{header}", and none named "{meant}". If they are the same, add '
                f'{meant} = "{header}" under [columns]; if not, rename it.'
            )
    return dataclasses.replace(
        sheet, columns={n: sheet.columns[h] for n, h in headers.items() if h}
    )


def _labels(sheet: Sheet, header: str) -> Array:
    sheet.refuse(sheet.is_empty(header), lambda row: f"{header} is empty.")
    return sheet.inferred(header)


def read_data(
    given: Any, folder: Path, likelihoods: Iterable[Likelihood], columns: Any, options: Any
) -> Data:
    names, columns = _column_names(likelihoods), {} if columns is None else columns
    if not isinstance(columns, Mapping):
        raise BadInput("columns must map the model's names to the file's.")
    for name, header in columns.items():
        if name not in names:
            raise BadInput(
                f'[columns] "{name}" is no column of the model. {suggestion(name, names)}'
            )
        if not all(
            isinstance(h, str)
            for h in (
                header if name == PARTICIPANT and isinstance(header, list | tuple) else [header]
            )
        ):
            raise BadInput(f"[columns] {name} must be the name of a column, not {header!r}.")
    options = plain(options)
    if options is not None and (
        not isinstance(options, list) or len(set(map(_spelling, options))) < len(options)
    ):
        raise BadInput(
            f"options must list each option once, as the data writes it; not {options!r}."
        )
    who = np.atleast_1d(columns.get(PARTICIPANT, [])).tolist()
    others = {name: header for name, header in columns.items() if name != PARTICIPANT}
    wanted = set(map(bare, [*names, *who, *others.values()]))
    with located(place_of(given)):
        original = read_sheet(given, folder, lambda name: bare(name) in wanted, limits.DATA_ROWS)
        if place_of(given):
            found = (original.find(others.get(name, name)) for name in names[1:] if name != "maze")
            original.settle_decimal_mark(filter(None, found))
        sheet = _renamed(original, names[bool(who) :], others)
        who = [original.require(name) for name in who] or [original.find(PARTICIPANT)] * (
            PARTICIPANT in sheet.columns
        )
        people = pd.DataFrame(
            {name: _labels(original, name) for name in who} or {"": np.zeros(len(sheet), int)}
        )
    codes = people.groupby(list(people)).ngroup().to_numpy()
    order = codes.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    distinct = people.iloc[[rows[0] for rows in groups]]
    details = {
        name: np.array(column.tolist(), None if column.dtype.kind in "fib" else object)
        for name, column in distinct.items()
    }
    labels = (
        details.popitem()[1]
        if len(details) == 1
        else np.array(
            ["/".join(map(str, row)) for row in zip(*details.values(), strict=True)], object
        )
    )
    home = (folder / Path(given).expanduser()).parent if place_of(given) else folder
    return Data(original, sheet, labels, details, groups, options, place_of(given), home)


def _spelling(option: Any) -> str:
    """The same for 1, 1.0 and "1"."""
    text = str(option).strip().lower()
    return text.rstrip("0")[:-1] if text.replace(",", ".").rstrip("0").endswith(".") else text


def _choices(sheet: Sheet, options: Sequence[Any] | None, count: int) -> Array:
    codes, distinct = sheet.distinct(sheet.require("choice", advice=_NAME_IT))
    distinct = np.where([text in NO_VALUE for text in distinct], "", distinct)
    spelled = [_spelling(text) for text in distinct]
    if options is not None and len(options) != count:
        raise BadInput(f"options lists {len(options)}, and the model has {count}.")
    if options is None and "0" not in spelled and any(spelled):
        seen = (
            sorted(int(t) if t.isdecimal() else t for t in spelled if t)
            if all(t.isdecimal() for t in spelled if t)
            else sorted(filter(None, distinct))
        )
        likely = (
            list(range(1, count + 1)) if set(seen) <= set(range(1, count + 1)) else seen[:count]
        )
        raise BadInput(
            "no choice is 0, and choices count from 0 unless you say otherwise. Add the line "
            f"options = {json.dumps(likely, ensure_ascii=False)}, in the model's order."
        )
    known = options or list(range(count))
    position = {_spelling(option): index for index, option in enumerate(known)} | {"": _MISSED}
    choices = np.array([position.get(text, _MISSED - 1) for text in spelled])[codes]
    shown = ", ".join(map(str, known))
    sheet.refuse(
        choices < _MISSED,
        lambda i: f'the choice "{distinct[codes[i]]}" is not an option ({shown}).',
    )
    return np.asarray(choices)


def _in_order(rows: Array, blocks: Array, trials: Array | None) -> Array:
    """By block, and by trial within it. Where trials are numbered on through blocks, by those."""
    if trials is None:
        return np.asarray(rows[blocks[rows].argsort(kind="stable")])
    by_trial = rows[trials[rows].argsort(kind="stable")]
    if np.count_nonzero(np.diff(blocks[by_trial])) < len(np.unique(blocks[rows])):
        return np.asarray(by_trial)
    return np.asarray(by_trial[blocks[by_trial].argsort(kind="stable")])


def _time_trials(
    records: Array, rows: Array, sheet: Sheet, blocks: Array, trials: Array | None
) -> None:
    """Say where blocks begin, which trials were skipped, and how many are left."""
    begins = np.diff(blocks[rows], prepend=-1) != 0
    gaps = np.zeros(len(rows))
    if trials is not None:
        own, firsts = trials[rows], np.flatnonzero(begins)
        gaps = np.diff(own, prepend=0) - 1
        if (repeated := ~begins & (gaps < 0)).any():
            row, before = rows[repeated.argmax()], rows[repeated.argmax() - 1]
            raise BadInput(
                f"{sheet.place(row)} trial {trials[row]:g} is repeated, after row "
                f"{sheet.row_numbers[before]}. If these are different blocks or participants, "
                "name that column under [columns]."
            )
        gaps[firsts] = 0
    records["begins"], records["skipped"] = begins, gaps.clip(max=limits.DATA_ROWS)


def _count_from_the_start(everyone: list[Observed], trials: Array) -> None:
    """Where every block is numbered anew, one that begins late has missed its first trials."""
    firsts = [trials[each.rows[each.data["begins"]]] for each in everyone]
    lasts = [trials[each.rows[np.roll(each.data["begins"], -1)]] for each in everyone]
    if max(map(np.max, firsts)) <= min(map(np.min, lasts)):
        for each, own in zip(everyone, firsts, strict=True):
            each.data["skipped"][each.data["begins"]] = own - trials.min()


def _count_trials_left(records: Array) -> None:
    done = (records["skipped"].astype(np.int64) + 1).cumsum()
    if done[-1] > limits.DATA_ROWS:
        raise BadInput(f"its trial numbers skip past the limit of {limits.DATA_ROWS:,} trials.")
    records["trials_left"] = (
        done[np.roll(records["begins"], -1)][records["begins"].cumsum() - 1] - done
    )


def _read_trials(data: Data, likelihood: Likelihood, options: int) -> list[Observed]:
    sheet = data.sheet
    fields = [(column.name, "f8") for column in likelihood.columns]
    fields += [(name, "i4") for name in ("choice", "skipped", "trials_left")]
    fields += [(name, "?") for name in ("begins", "forced", "scored")]
    table = np.zeros(len(sheet), np.dtype((np.record, np.dtype(fields, align=True))))
    table["choice"] = _choices(sheet, data.options, options)
    chosen = table["choice"] != _MISSED
    table["forced"] = sheet.flags("forced") if "forced" in sheet.columns else False
    table["scored"] = chosen & ~table["forced"]
    for name in (column.name for column in likelihood.columns):
        table[name] = sheet.numbers(sheet.require(name, advice=_NAME_IT))
        lacking = chosen & ~(abs(table[name]) <= limits.MAGNITUDE)
        sheet.refuse(lacking, lambda row: f"this choice has no {name}.")  # noqa: B023
    blocks, trials = np.zeros(len(sheet), int), None
    if "block" in sheet.columns:
        labels = _labels(sheet, "block")
        blocks = pd.factorize(labels, sort=labels.dtype != object)[0]
    if "trial" in sheet.columns:
        trials = sheet.numbers("trial")
        sheet.refuse(
            ~np.isfinite(trials) | (trials != trials.round()),
            lambda row: "trial must be a whole number.",
        )
    everyone = [
        Observed(rows := _in_order(group, blocks, trials), table[rows]) for group in data.groups
    ]
    for each in everyone:
        _time_trials(each.data, each.rows, sheet, blocks, trials)
    if trials is not None:
        _count_from_the_start(everyone, trials)
    for each in everyone:
        _count_trials_left(each.data)
    return everyone


def observations(data: Data, study: Study) -> list[Observed]:
    """Each participant's, for the one condition of `study`."""
    likelihood, shape = study.load.model.likelihood, study.load.shapes[0]
    assert likelihood
    with located(data.place):
        if likelihood.read:
            return likelihood.read(data.sheet, data.groups, shape, data.folder)
        options = likelihood.options
        return _read_trials(
            data, likelihood, shape[options] if isinstance(options, str) else options
        )
