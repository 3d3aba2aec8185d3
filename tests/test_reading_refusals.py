"""Data that is ambiguous or wrong is refused, with a message that names the cause."""

import ennui
import pandas as pd
import pytest
from choices import TASK
from lab_tables import BIDS, CLEAN, FULL, as_events, as_tree, fit_of, saved, scores, with_screens

REFUSED = {
    'participant = "subjID" .* participant = false': lambda: saved(
        CLEAN.rename(columns={"participant": "subjID"})
    ),
    'block = "game" .* block = false': lambda: CLEAN.rename(columns={"block": "game"}),
    'block = "iBlock"': lambda: CLEAN.rename(columns={"block": "iBlock"}),
    'repeat for each "code".* participant = false': lambda: CLEAN.rename(
        columns={"participant": "code"}
    ),
    "24 trials of participant kiwi are a copy": lambda: pd.concat([CLEAN, CLEAN[:24]]),
    r"options = \[1, 2\] and missed = \[0\]": lambda: CLEAN.assign(
        choice=(CLEAN.choice + 1).fillna(0)
    ),
    "row 5 has only empty cells": lambda: saved(CLEAN[["choice", "reward"]]),
    'trial = "trial_num"': lambda: CLEAN.rename(columns={"trial": "trial_num"}),
    'add trial = "trials.thisN"': lambda: FULL.drop(columns="trial").assign(
        **{
            "trials.thisRepN": 0,
            "trials.thisTrialN": FULL.index % 4,
            "trials.thisN": FULL.trial - 1,
            "trials.thisIndex": FULL.index * 3 % 4,
        }
    ),
    'add block = "blocks.thisN"': lambda: FULL.drop(columns="block").assign(
        session="001", **{"blocks.thisN": FULL.block - 1}
    ),
    "does not count the trials, so add trial = false": lambda: FULL.drop(columns="trial").assign(
        trial_count=8
    ),
    'forced = "forced_choice"': lambda: CLEAN.assign(forced_choice=0),
    "kiwi would have missed 48 of 72 .* events": lambda: as_events(FULL, 3),
    "missed 24 of 48 .* mostly_missed = true": lambda: as_events(FULL, 2),
    "missed 42 of 66 .* trial = false": lambda: FULL.assign(trial=3 * FULL.index),
    "missed 21 of 45 .* trial = false": lambda: FULL.assign(trial=2 * FULL.index),
    r"row 5: .* missed = \[-1\]": lambda: saved(CLEAN.fillna(-1)),
    "row 5 has 4 cells, and the header 6": lambda: saved(CLEAN.assign(rt=1), sep=" "),
    "the row of names is missing": lambda: saved(CLEAN, header=False),
    "two columns for reward": lambda: saved(CLEAN.assign(x=1).rename(columns={"x": "reward"})),
    'row 7: participant is "Kiwi", and elsewhere "kiwi"': lambda: saved(
        CLEAN.assign(participant=CLEAN.participant.mask(CLEAN.index == 5, "Kiwi"))
    ),
    'row 7: participant is "ki wi"': lambda: saved(
        CLEAN.assign(participant=CLEAN.participant.mask(CLEAN.index == 5, "ki wi"))
    ),
    "row 7: block is #REF!": lambda: saved(
        CLEAN.assign(block=CLEAN.block.astype(str).mask(CLEAN.index == 5, "#REF!"))
    ),
    "row 7: block is empty": lambda: saved(CLEAN.assign(block=CLEAN.block.mask(CLEAN.index == 5))),
    r'row 10: trial 1 is repeated .* \["session", "block"\]': lambda: saved(CLEAN.assign(block=1)),
    "row 2 runs on": lambda: saved(CLEAN.assign(x=['"a', "b", '"c'] + ["d"] * 69), quoting=3),
    'b.csv: has no column "block", unlike a.csv': lambda: (
        saved(CLEAN, "a.csv") and saved(CLEAN.drop(columns="block"), "b.csv") and "*.csv"
    ),
    "b.csv, row 2: the choice": lambda: (
        saved(CLEAN[:24], "a.csv") and saved(CLEAN[24:].assign(choice=7), "b.csv") and "."
    ),
    'not UTF-8 text.* encoding = "cp1252"': lambda: saved(CLEAN.assign(x="ü"), encoding="cp1252"),
    'not UTF-8 text.* encoding = "utf-16"': lambda: saved(CLEAN, encoding="utf-16"),
    'NUL character.* encoding = "utf-16"': lambda: saved(CLEAN, encoding="utf-16-le"),
    "export a CSV, or pass a DataFrame": lambda: saved(CLEAN, "data.csv.gz"),
    "not 'BEGIN TASK'.* where = ": lambda: with_screens(CLEAN),
    "trial 1 is repeated .* where = ": lambda: FULL.loc[FULL.index.repeat(2)],
    'block = "file" if the task begins anew': lambda: (
        as_tree(CLEAN, BIDS) or "bids/sub-{participant}/**/*.csv"
    ),
    'has "kiwi" in its column "participant", but "01"': lambda: (
        as_tree(CLEAN, BIDS, drop=[]) or "bids/sub-{participant}/**/*.csv"
    ),
    "kiwi.csv: row 5 has only empty cells": lambda: (
        saved(CLEAN[["choice", "reward"]], "kiwi.csv") and "{participant}.csv"
    ),
    "has different texts where": lambda: (
        saved(CLEAN[:24], "raw/kiwi/lark.csv") and "raw/{participant}/{participant}.csv"
    ),
    "matches no file": lambda: "nowhere/*.csv",
    "cannot be read as a workbook": lambda: saved(CLEAN, "data.xlsx"),
}


@pytest.mark.parametrize(("message", "make"), REFUSED.items(), ids=REFUSED)
def test_what_is_ambiguous_or_wrong_is_refused_by_every_way_in(message, make):
    data = make()
    for use in (ennui.fit, ennui.recover):
        with pytest.raises(ennui.BadInput, match=message):
            use(fit_of(data))
    for use in (ennui.follow, ennui.likelihood):
        with pytest.raises(ennui.BadInput, match=message):
            use("bandit", data)


def test_a_workbook_with_two_sheets_of_trials_is_ambiguous():
    with pd.ExcelWriter("data.xlsx") as book:
        for person, own in CLEAN.groupby("participant"):
            own.to_excel(book, sheet_name=person)
    with pytest.raises(ennui.BadInput, match=r"several sheets .*: kiwi, lark, moth"):
        scores("data.xlsx")


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-16", "is not UTF-16 text"), ("excel", "must name a text"), (8, "must name a text")],
)
def test_a_wrong_encoding_is_refused(encoding, message):
    with pytest.raises(ennui.BadInput, match=message):
        scores(saved(CLEAN), encoding=encoding)


def test_mostly_missed_trials_can_be_meant():
    rows, skipping = as_events(FULL, 3), FULL.assign(trial=3 * FULL.trial)
    task = TASK | {"arm_mean": [0, 0], "mostly_missed": True}
    first, second = (ennui.likelihood("bandit", each, **task)([]) for each in (rows, skipping))
    assert first == pytest.approx(second)
    assert ennui.fit(fit_of(rows, mostly_missed=True)).trials.sum() == 72
