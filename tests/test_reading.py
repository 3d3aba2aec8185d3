"""People's data as labs keep it: each form gives what the clean table gives, or names its cause."""

import re
from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from choices import BETA, TASK, paths_of
from hypothesis import given, settings
from hypothesis import strategies as st

PARAMS = TASK | {"arm_mean": [0, 0], "arm_persistence": 0.9, "finite_horizon": True}
PEOPLE = ["kiwi", "lark", "moth"]


def clean_table():
    """Three people, in three blocks of eight trials, of which a few were missed."""
    rng, row = np.random.default_rng(0), np.arange(72)
    table = pd.DataFrame(
        {
            "participant": np.repeat(PEOPLE, 24),
            "block": row // 8 % 3 + 1,
            "trial": row % 8 + 1,
            "choice": rng.integers(2, size=72).astype(float),
            "reward": rng.normal(size=72).round(2),
        }
    )
    table.loc[[3, 8, 29, 30, 60], ["choice", "reward"]] = np.nan
    return table


CLEAN = clean_table()
FULL = CLEAN.fillna(0)


def scores(data, **keys):
    """The log-likelihood of each scored trial, in the table's order."""
    return ennui.follow("bandit", data, **keys, **PARAMS).log_likelihood.dropna().to_numpy()


def fit_of(data, **keys):
    return {"model": "bandit", "data": data, "params": PARAMS, "free": {"beta": BETA}} | keys


def saved(table, name="data.csv", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(name, index=False, **options)
    return name


def with_other_rows(table, **cells):
    """With a row of these cells before each block."""
    others = table[table.trial == 1][["participant", "block"]].assign(**cells)
    return pd.concat([others, table]).sort_index(kind="stable")[[*table, *cells.keys() - {*table}]]


def as_workbook(table):
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"participant": PEOPLE, "age": 30}).to_excel(book, sheet_name="people")
        table.to_excel(book, sheet_name="trials", index=False, startrow=2)
    return "data.xlsx"


def as_folder(table):
    """Each file is saved in its own way, and other files lie among them."""
    kiwi, lark, moth = (own.drop(columns="participant") for _, own in table.groupby("participant"))
    saved(kiwi.assign(rt=0.4), "people/kiwi.csv", sep=";", decimal=",")
    saved(lark.rename(columns=str.title), "people/lark.tsv", sep="\t")
    moth.to_excel("people/moth.xlsx", index=False)
    for name in ("notes.txt", ".DS_Store", "~$moth.xlsx"):
        Path("people", name).write_text("no table")
    return "people"


def as_sessions(table):
    """A file a block, whose names do not sort as text."""
    for (person, block), own in table.groupby(["participant", "block"]):
        saved(own.drop(columns="block"), f"raw/{person}/day{block + 8}.csv")
    return "raw/**/*.csv"


def as_tree(table, name, drop=("participant", "block", "trial")):
    """A file for each person and block, named after them by the format `name`."""
    for (person, block), own in table.groupby(["participant", "block"]):
        number = PEOPLE.index(person) + 1
        path = name.format(person=person, number=number, block=block, time=7 * number + block)
        saved(own.drop(columns=list(drop)), path, na_rep="NA")


BIDS = "bids/sub-0{number}/ses-0{block}/beh/sub-0{number}_ses-0{block}_task-bandit_beh.csv"


def with_screens(table):
    """With rows of other kinds around each trial, as Gorilla writes them."""
    start = table[table.trial == 1].assign(screen=None, trial="BEGIN TASK", choice=None)
    fixation = table.assign(screen="fixation", choice=None, reward="1.000")
    response = table.assign(screen="response")
    feedback = table.assign(screen="feedback")
    return pd.concat([start, fixation, response, feedback]).sort_index(kind="stable")


def with_practice(table, **cells):
    """With five trials of practice before each person's own."""
    practice = FULL[(FULL.block == 2) & (FULL.trial <= 5)].assign(**{"block": 1} | cells)
    return pd.concat([practice, table]).sort_values("participant", kind="stable")


def names_of(blocks):
    return blocks.map({1: "calm", 2: "None", 3: "calm"})


FORMS = {
    "a label returns": lambda t: (saved(t.assign(block=names_of(t.block))), {}),
    "a label returns, and trials count on": lambda t: (
        saved(t.assign(block=names_of(t.block), trial=t.index % 24)),
        {},
    ),
    "a label returns, and counts on by itself": lambda t: (
        saved(t.assign(block=names_of(t.block), trial=t.trial + 8 * (t.block == 3))),
        {},
    ),
    "blocks restart by session": lambda t: (
        saved(t.assign(session=t.block // 3, block=2 - t.block % 2).drop(columns="trial")),
        {},
    ),
    "a block of two columns": lambda t: (
        saved(t.assign(part=t.block > 1, block=t.block // 3)),
        {"columns": {"block": ["part", "block"]}},
    ),
    "ids that are equal as numbers": lambda t: (
        saved(t.assign(participant=np.repeat(["3.1", "3.10", "3.100"], 24))),
        {},
    ),
    "one person counts from 0": lambda t: (saved(t.assign(trial=t.trial - (t.index < 24))), {}),
    "missed trials have no row": lambda t: (saved(t.dropna()), {}),
    "instructions": lambda t: (saved(with_other_rows(t, screen="welcome")), {}),
    "instructions of nobody": lambda t: (
        saved(with_other_rows(t, participant=None, reward="press space")),
        {},
    ),
    "a pause with null for its block": lambda t: (
        saved(
            pd.concat([t[:5], t[:1][["participant"]], t[5:]]).drop(columns="trial"), na_rep="null"
        ),
        {},
    ),
    "a survey": lambda t: (
        saved(pd.concat([t, pd.DataFrame({"participant": ["moth"], "choice": "It was dull"})])),
        {},
    ),
    "one person's blocks have a point": lambda t: (
        saved(t.assign(block=t.block.astype(str) + np.where(t.index < 8, ".0", ""))),
        {},
    ),
    "a first column of #": lambda t: (saved(t.assign(mask="#")[["mask", *t]]), {}),
    "columns from MATLAB": lambda t: ({n: c.to_numpy()[:, None] for n, c in t.items()}, {}),
    "a line break in a cell": lambda t: (saved(t.assign(stimulus="<p>Pick one,\n wait</p>")), {}),
    "null": lambda t: (saved(t, na_rep="null", quoting=1), {}),
    "a full stop for NA": lambda t: (saved(t, na_rep=".", sep=";", decimal=","), {}),
    "spaces": lambda t: (saved(t, "data.txt", na_rep="NA", sep=" "), {}),
    "codes": lambda t: (
        saved(t.assign(choice=(t.choice + 1).fillna(0), reward=t.reward.fillna(0))),
        {"options": [1, 2], "missed": [0, "timeout"]},
    ),
    "an option named None": lambda t: (
        saved(t.assign(choice=t.choice.map({0: "None", 1: "Some"}))),
        {"options": ["None", "Some"]},
    ),
    "keys that are punctuation": lambda t: (
        saved(t.assign(choice=t.choice.map({0: ",", 1: "."}))),
        {"options": [",", "."]},
    ),
    "unused columns": lambda t: (saved(t.assign(force=1.5, pain=3, trail=1, trial_type="a")), {}),
    "an unused column twice": lambda t: (
        saved(t.assign(a=0.4, b=0.6).rename(columns={"a": "rt", "b": "rt"})),
        {},
    ),
    "a counter of screens, declined": lambda t: (
        saved(t.drop(columns="trial").assign(trial_index=3 * t.index)),
        {"columns": {"trial": False}},
    ),
    "a column named forced, declined": lambda t: (
        t.assign(forced=True),
        {"columns": {"forced": False}},
    ),
    "Excel on Windows": lambda t: (
        saved(t.assign(choice=t.choice.map({0: "grün", 1: "weiß"})), sep=";", encoding="cp1252"),
        {"options": ["grün", "weiß"], "encoding": "cp1252"},
    ),
    "Unicode text": lambda t: (saved(t, sep="\t", encoding="utf-16"), {"encoding": "utf-16"}),
    "a byte order mark that the encoding leaves": lambda t: (
        saved(t.rename(columns={"participant": "\ufeffparticipant"}), encoding="utf-16-be"),
        {"encoding": "utf-16-be"},
    ),
    "rows of several kinds": lambda t: (
        saved(with_screens(t), sep=";"),
        {"where": {"screen": "response"}},
    ),
    "rows of several kinds, in a DataFrame": lambda t: (
        with_screens(t),
        {"where": {"Screen": "Response"}},
    ),
    "missed trials have only rows of other kinds": lambda t: (
        with_screens(t).query("screen != 'response' or choice.notna()"),
        {"where": {"screen": "response"}},
    ),
    "practice that is numbered by itself": lambda t: (
        saved(with_practice(t.dropna(), practice=True)),
        {"where": {"practice": False}},
    ),
    "practice in a block of its own": lambda t: (
        saved(with_practice(t, block="practice")),
        {"where": {"block": [1, "2", 3.0]}},
    ),
    "people and sessions from the path": lambda t: (
        as_tree(t, BIDS) or "bids/sub-{participant}/ses-{session}/*/*.csv",
        {},
    ),
    "fields under other names": lambda t: (
        as_tree(t, BIDS) or "bids/**/sub-{who}_ses-0[1-3]_*-{task}_???.csv",
        {"columns": {"participant": "who", "block": "file"}, "where": {"task": "bandit"}},
    ),
    "a field that the files have too": lambda t: (
        as_tree(t, "raw/{person}_{block}_b.csv", drop=[]) or "raw/{participant}_*.csv",
        {},
    ),
    "sessions whose blocks have one label": lambda t: (
        as_tree(t.assign(Block=1), BIDS) or "bids/**/sub-{participant}_ses-{session}_*",
        {},
    ),
    "a workbook": lambda t: (as_workbook(t), {}),
    "a folder": lambda t: (as_folder(t), {}),
    "a pattern": lambda t: (as_sessions(t), {"columns": {"block": "file"}}),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_it_is_followed_fitted_and_recovered_as_the_clean_table(form):
    data, keys = form(CLEAN)
    np.testing.assert_allclose(scores(data, **keys), scores(CLEAN), rtol=1e-12)
    function = ennui.likelihood("bandit", data, **keys, **PARAMS)
    assert function([]) == pytest.approx(scores(CLEAN).sum())
    for use in (ennui.fit, ennui.recover):
        found, expected = use(fit_of(data, **keys)), use(fit_of(CLEAN))
        np.testing.assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-6)


def test_the_clean_table_is_its_blocks_each_followed_alone():
    blocks = CLEAN.groupby(["participant", "block"])[["choice", "reward"]]
    alone = [scores(block, options=[0, 1]) for _, block in blocks]
    np.testing.assert_array_equal(scores(CLEAN), np.concatenate(alone))


@pytest.mark.parametrize("counts_on", [False, True])
@pytest.mark.parametrize(
    "reorder",
    [
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t[::-1],
        lambda t: t.sort_values("trial"),
        lambda t: t.sort_values(["block", "reward"]),
        lambda t: t.iloc[np.argsort(t.index % 8 + t.block * (t.index % 8) // 3, kind="stable")],
    ],
    ids=["shuffled", "reversed", "by trial", "by reward", "interleaved"],
)
def test_numbered_rows_may_come_in_any_order(reorder, counts_on):
    table = CLEAN.assign(trial=CLEAN.index % 24) if counts_on else CLEAN
    found, expected = (ennui.fit(fit_of(each, holdout=0.5)) for each in (reorder(table), table))
    xr.testing.assert_identical(found, expected)


@pytest.mark.parametrize("columns", [{}, {"trial": False}], ids=str)
def test_numbered_blocks_that_were_sorted_as_text_go_by_number(columns):
    table = CLEAN.fillna(0).assign(participant=1, block=CLEAN.index // 6, trial=CLEAN.index % 6)
    as_text = table.sort_values("block", key=lambda block: block.astype(str), kind="stable")
    found, expected = (
        ennui.fit(fit_of(t, holdout=0.25, columns=columns)) for t in (as_text, table)
    )
    xr.testing.assert_identical(found, expected)


def test_a_column_that_is_named_for_one_role_does_not_fill_another():
    table = CLEAN[:8].drop(columns="block")
    found = scores(table.rename(columns={"trial": "Block"}), columns={"trial": "Block"})
    np.testing.assert_array_equal(found, scores(table))


def test_a_reward_may_be_true_or_false():
    table = CLEAN.assign(reward=CLEAN.reward > 0)
    np.testing.assert_array_equal(scores(saved(table)), scores(table.astype({"reward": float})))


def test_holdout_takes_each_persons_own_last_block():
    orders = {"kiwi": "abc", "lark": "cab", "moth": "bca"}
    names = [orders[row.participant][row.block - 1] for row in CLEAN.itertuples()]
    table = CLEAN.assign(block=names)
    found, expected = (ennui.fit(fit_of(each, holdout=0.5)) for each in (table, CLEAN))
    xr.testing.assert_equal(found, expected)
    with pytest.raises(ennui.BadInput, match="cannot tell which came last"):
        ennui.fit(fit_of(table[::-1], holdout=0.5))


@st.composite
def people(draw, name):
    """One person's rows, with their own labels, numbering, gaps and order."""
    labels = draw(
        st.lists(st.sampled_from(["calm", "wild", "1", "2", "10"]), min_size=1, max_size=3)
    )
    rng, row = np.random.default_rng(draw(st.integers(0, 99))), np.arange(8 * len(labels))
    counts_on = draw(st.booleans()) or len(set(labels)) < len(labels)
    table = pd.DataFrame(
        {
            "participant": name,
            "block": np.repeat(labels, 8),
            "trial": (row if counts_on else row % 8) + draw(st.sampled_from([0, 1, 101])),
            "choice": rng.integers(2, size=len(row)),
            "reward": rng.normal(size=len(row)).round(2),
        }
    ).drop(index=list(draw(st.sets(st.sampled_from(row.tolist()), max_size=2))))
    may_shuffle = counts_on or all(map(str.isdecimal, labels))
    return table.sample(frac=1, random_state=rng) if may_shuffle and draw(st.booleans()) else table


@settings(max_examples=40)
@given(people("3.1"), people("3.10"), people("03"), st.integers(0, 9))
def test_a_persons_numbers_never_depend_on_who_else_is_in_the_file(own, first, second, seed):
    each = [first, own, second]
    turns = np.random.default_rng(seed).permutation(np.repeat(range(3), list(map(len, each))))
    mixed = pd.concat(each).iloc[turns.argsort(kind="stable").argsort()]
    keys = {"holdout": 0.3, "starts": 1, "options": [0, 1]}
    alone, together = (ennui.fit(fit_of(saved(table), **keys)) for table in (own, mixed))
    for name in (name for name in alone.data_vars if "participant" in alone[name].dims):
        np.testing.assert_array_equal(*(x[name].sel(participant="3.1") for x in (alone, together)))


def as_events(table, count):
    """A row for each event, of which one in `count` is the choice."""
    rows = table.drop(columns="trial").loc[table.index.repeat(count)].reset_index(drop=True)
    rows.loc[rows.index % count > 0, ["choice", "reward"]] = np.nan
    return rows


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


@pytest.mark.parametrize(
    ("kept", "other", "value"),
    [
        ("1.0", "10", 1),
        ("01", "1_0", 1),
        ("1", "one", "1"),
        ("0,50", "5", 0.5),
        ("3.10", "3.1", "3.10"),
        ("007", "7", "007"),
        ("TRUE", "", True),
        ("NA", "catch", ""),
        ("Zoe\u0308", "Zoe", "Zo\u00eb"),
    ],
)
def test_where_matches_a_value_however_it_is_written(kept, other, value):
    table = CLEAN.assign(kind=np.where(CLEAN.participant == "lark", kept, other))
    found = scores(saved(table, sep=";", decimal=","), where={"kind": value})
    np.testing.assert_array_equal(found, scores(CLEAN[24:48]))


def test_follow_gives_back_the_rows_that_where_leaves_out():
    where = {"participant": ["kiwi", "moth"], "block": 3}
    followed = ennui.follow("bandit", FULL, where=where)
    assert followed.log_likelihood.dropna().index.tolist() == [*range(16, 24), *range(64, 72)]
    assert len(followed) == len(FULL)


def test_where_may_leave_out_a_whole_file():
    found = scores(as_folder(CLEAN), where={"file": ["kiwi", "moth"]})
    np.testing.assert_array_equal(found, scores(CLEAN[CLEAN.participant != "lark"]))


RETURNING = FULL.assign(block=names_of(FULL.block))
BAD_WHERE = {
    'no row has "larc" in "participant". Did you mean "lark"': (
        FULL,
        {"participant": ["kiwi", "larc"]},
    ),
    'no row has 4 in "block"': (FULL, {"block": 4}),
    'where: the data has no column "blok". Did you mean "block"': (FULL, {"blok": 1}),
    "where keeps no row": (FULL.assign(x=FULL.block), {"block": 1, "x": 2}),
    "where must give the values": (FULL, "block == 1"),
    'where must give "block" a text': (FULL, {"block": []}),
    "row 4: where leaves out trial 5, which would then count as missed": (
        FULL.assign(valid=FULL.index != 4),
        {"valid": True},
    ),
    "row 8: where leaves out trial 1,": (FULL.assign(valid=FULL.index != 8), {"valid": True}),
    "row 8: where leaves out this block": (RETURNING.drop(columns="trial"), {"block": "calm"}),
    "row 8: .* would join the two": (RETURNING.assign(trial=FULL.index), {"block": "calm"}),
    "must learn from forced": (FULL.assign(forced=FULL.trial < 3), {"forced": False}),
    'participant = "subject"': (
        FULL.rename(columns={"participant": "subject"}),
        {"subject": ["kiwi", "lark"]},
    ),
}


@pytest.mark.parametrize(("message", "case"), BAD_WHERE.items(), ids=BAD_WHERE)
def test_a_where_that_would_mislead_is_refused(message, case):
    table, where = case
    with pytest.raises(ennui.BadInput, match=message):
        scores(table, where=where)


def test_trials_of_another_task_can_be_left_out_with_their_numbers():
    table = FULL.assign(task=np.where(FULL.trial == 4, "catch", "bandit"))
    found = scores(table, where={"task": "bandit"}, columns={"trial": False})
    np.testing.assert_array_equal(found, scores(FULL[FULL.trial != 4].drop(columns="trial")))


def test_a_stored_fit_keeps_how_its_data_was_read():
    path = saved(with_screens(CLEAN), encoding="utf-16")
    keys = {"where": {"screen": "response"}, "encoding": "utf-16", "draws": 100}
    ennui.fit(fit_of(path, **keys), "fit.h5")
    found = ennui.posterior("fit.h5", data=path).log_likelihood
    expected = ennui.posterior(ennui.fit(fit_of(CLEAN, draws=100)), data=CLEAN).log_likelihood
    for name in expected.data_vars:
        np.testing.assert_array_equal(found[name], expected[name])
    with pytest.raises(ennui.BadInput, match=r"where is .*response.* there, and .*feedback"):
        ennui.fit(fit_of(path, **keys | {"where": {"screen": "feedback"}}), "fit.h5")


def test_mostly_missed_trials_can_be_meant():
    rows, skipping = as_events(FULL, 3), FULL.assign(trial=3 * FULL.trial)
    task = TASK | {"arm_mean": [0, 0], "mostly_missed": True}
    first, second = (ennui.likelihood("bandit", each, **task)([]) for each in (rows, skipping))
    assert first == pytest.approx(second)
    assert ennui.fit(fit_of(rows, mostly_missed=True)).trials.sum() == 72


def test_labels_stay_as_they_were_written():
    ids = np.repeat(["3.10", "3.1", "3.2"], 24)
    fit = ennui.fit(fit_of(saved(CLEAN.assign(participant=ids))))
    assert fit.participant.values.tolist() == ["3.1", "3.2", "3.10"]
    followed = ennui.follow("bandit", "data.csv", fit=fit)
    assert followed.participant.tolist() == ids.tolist()
    assert followed.log_likelihood[:24].sum() == pytest.approx(fit.log_likelihood[0, 2].item())
    numbered = ennui.fit(fit_of(saved(CLEAN.assign(participant=np.repeat([10, 2, 7], 24)))))
    assert numbered.participant.values.tolist() == [2, 7, 10]


def test_a_files_stem_is_the_participant_and_equal_stems_stay_apart():
    assert ennui.fit(fit_of(as_folder(CLEAN))).participant.values.tolist() == PEOPLE
    for person, own in CLEAN.groupby("participant"):
        saved(own.drop(columns="participant"), f"raw/{person}/task.csv")
    followed = ennui.follow("bandit", "raw/*/task.csv")
    assert followed.participant.unique().tolist() == [f"{person}/task" for person in PEOPLE]


@pytest.mark.parametrize(
    "name",
    [
        BIDS,
        "raw/subject{number}_run{block}_{time}.csv",
        "raw/sub{number}run{block}.csv",
        "raw/{person}_session{block}.csv",
        "raw/{person}/day{block}.csv",
        "raw/Day {block}/{person}.csv",
        "raw/bandit_s{number}_block-{block}.csv",
    ],
)
def test_a_persons_files_are_refused_as_several_people_with_a_pattern_that_works(name):
    as_tree(CLEAN, f"study/{name}")
    Path("study/fit.toml").write_text('model = "bandit"\ndata = "**/*.csv"\n')
    with pytest.raises(ennui.BadInput, match="may be one person's") as error:
        ennui.fit("study/fit.toml")
    [pattern] = re.findall(r'data = "(.*?)"', str(error.value))
    found, expected = (ennui.fit(fit_of(data)) for data in (f"study/{pattern}", CLEAN))
    np.testing.assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-6)
    separate = ennui.follow("bandit", "**/*.csv", columns={"participant": False})
    assert separate.participant.nunique() == 9


def as_files(names):
    """Save one participant's trials under each of these names, with no participant column."""
    for name in names.split():
        saved(CLEAN[:24].drop(columns="participant"), f"raw/{name}.csv")
    return "raw/**/*.csv"


@pytest.mark.parametrize(
    "names",
    [
        "s01_drug_day1 s01_placebo_day2 s02_placebo_day1 s02_drug_day2",
        "20240101_s01_day1 20240102_s01_day2 20240103_s02_day1",
        "101_task_2024-01-01_10h30.45.120 101_task_2024-01-08_11h02.01.007 102_task_2024-01-09",
        "sub-01_ses-1 sub-01_ses-2 sub-02_ses-1 pilot",
        "101/pre 101/post 102/pre 102/post",
        "kiwi_day1 kiwi_day2 kiwi_day3",
        "kiwi_1 kiwi_2 lark_1 lark_2",
    ],
)
def test_files_that_may_be_one_persons_need_a_key(names):
    with pytest.raises(ennui.BadInput, match="may be one person's"):
        ennui.follow("bandit", as_files(names))


@pytest.mark.parametrize(
    "names",
    [
        "kiwi",
        "kiwi lark mary_jane",
        "sub-01_ses-1 sub-02_ses-1",
        "control_day1_01 control_day1_02 patient_day1_03",
        "01_task_2024-01-01_10h30.45.120 02_task_2024-01-01_11h02.01.007",
    ],
)
def test_files_that_name_different_people_are_a_participant_each(names):
    assert ennui.follow("bandit", as_files(names)).participant.nunique() == len(names.split())


def test_a_field_of_the_path_is_a_column():
    as_tree(CLEAN, BIDS)
    pattern = Path("bids/sub-{participant}/ses-{session}/beh/*_task-{task}_beh.csv").absolute()
    followed = ennui.follow("bandit", pattern, where={"session": 2}).dropna()
    labels = followed[["participant", "session", "task"]].drop_duplicates().to_numpy().tolist()
    assert labels == [[person, "02", "bandit"] for person in ("01", "02", "03")]


def test_a_fit_says_what_it_read(caplog):
    table = with_other_rows(CLEAN.drop(index=12).assign(forced=CLEAN.trial == 2), screen="hello")
    ennui.fit(fit_of(saved(table.assign(rt=0.4))))
    assert caplog.messages == [
        "Read 3 participants, 9 blocks: 57 scored, 9 forced and 6 missed trials. "
        "Passed over, as no trial: 9 rows. Columns not used: screen, rt."
    ]


def test_a_fit_counts_the_rows_that_where_leaves_out(caplog):
    ennui.fit(fit_of(with_screens(CLEAN).reset_index(drop=True), where={"screen": "response"}))
    assert caplog.messages == [
        "Read 3 participants, 9 blocks: 67 scored, 0 forced and 5 missed trials. "
        "Left out by where: 153 rows."
    ]


def test_paths_are_read_by_the_same_rules():
    result = ennui.simulate("replay", 2, record="events", episodes=3, maze="easy")
    table = paths_of(result).rename(columns={"state": "cell"}).drop(columns=["reward", "rests"])

    def total(data, **keys):
        return ennui.likelihood("replay", data, maze="easy", **keys)([])

    expected = total(table)
    assert total(saved(table.replace({"participant": {0: "3.1", 1: "3.10"}}))) == expected
    assert total(pd.concat([pd.DataFrame({"participant": [0, None]}), table])) == expected
    assert total(as_workbook(table)) == expected
    for person, own in table.groupby("participant"):
        saved(own.drop(columns="participant").assign(trial=1), f"walks/{person}.csv")
    assert total("walks") == expected
    with pytest.raises(ennui.BadInput, match='participant = "subject"'):
        total(table.rename(columns={"participant": "subject"}))
    with pytest.raises(ennui.BadInput, match="maze = false"):
        total(table.assign(maze_id=1))
    with pytest.raises(ennui.BadInput, match="reads none"):
        total(table, missed=[-1])
    assert total(table.assign(maze_id=1), columns={"maze": False}) == expected


@pytest.mark.parametrize(
    "options",
    [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}, {"quoting": 1}],
    ids=["points", "decimal commas", "tabs and commas", "quoted"],
)
@pytest.mark.parametrize("has_text", [False, True])
def test_a_file_gives_its_dataframes_numbers_to_the_bit(options, has_text):
    table = FULL.assign(reward=np.random.default_rng(1).normal(size=72) / 7)
    written = with_other_rows(table, screen="welcome") if has_text else table
    path = Path(saved(written, **options))
    if has_text:  # a word among the rewards makes pandas leave the column as text
        separator = options.get("sep", ",")
        path.write_text(path.read_text() + separator.join(["", "", "", "", "thanks", ""]) + "\n")
    followed = ennui.follow("bandit", path, **PARAMS)
    expected = ennui.follow("bandit", table, **PARAMS)
    np.testing.assert_array_equal(followed.log_likelihood.dropna(), expected.log_likelihood)


def walks(*episodes, count_from=0, as_cells=False):
    """Paths through the room of `walk_total`, from each episode's rows and columns."""
    Path("room.txt").write_text("S....\n.....\n..G..\n.....\n.....\n")
    visits = [(number, *place) for number, places in enumerate(episodes) for place in places]
    table = pd.DataFrame(visits, columns=["episode", "row", "column"])
    if as_cells:
        return table[["episode"]].assign(cell=5 * table.row + table.column + count_from)
    return table.assign(row=table.row + count_from, column=table.column + count_from)


def walk_total(data, **keys):
    return ennui.likelihood("replay", data, maze="room.txt", bumps=False, **keys)([])


FROM_THE_START = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2)]
FROM_ELSEWHERE = [(0, 2), (1, 2), (2, 2)]


@pytest.mark.parametrize("as_cells", [False, True])
@pytest.mark.parametrize(
    ("episodes", "evidence"),
    [
        ([FROM_THE_START, FROM_THE_START, FROM_THE_START[:3]], "begin at a start"),
        ([FROM_THE_START[1:], FROM_THE_START, FROM_THE_START[:3]], "begin at a start"),
        ([FROM_THE_START, FROM_ELSEWHERE], "end at a goal"),
    ],
)
def test_paths_that_count_from_one_need_count_from(episodes, evidence, as_cells):
    expected = walk_total(walks(*episodes))
    table = walks(*episodes, count_from=1, as_cells=as_cells)
    with pytest.raises(ennui.BadInput, match=f"{evidence}. Add count_from = 1"):
        walk_total(table)
    assert walk_total(table, count_from=1) == expected != walk_total(table, count_from=0)


def test_paths_may_begin_anywhere():
    table = walks([(1, 1), (1, 2)], [(3, 3), (3, 2)])
    assert walk_total(table) == walk_total(table, count_from=0)


def test_a_fit_of_paths_keeps_count_from():
    episodes = [FROM_THE_START] * 3
    fit = {"model": "replay", "params": {"maze": "room.txt", "rest": "never"}, "draws": 100}
    fit |= {"free": {"beta": BETA}}
    table = walks(*episodes, count_from=1)
    found = ennui.fit(fit | {"data": table, "count_from": 1}, "fit.h5")
    xr.testing.assert_equal(found, ennui.fit(fit | {"data": walks(*episodes)}))
    by_move = ennui.posterior("fit.h5", data=table).log_likelihood.to_dataset().to_dataarray()
    assert by_move.shape[-1] == 12
    assert (by_move < 0).all()
    with pytest.raises(ennui.BadInput, match="count_from is 1 there, and 0 here"):
        ennui.fit(fit | {"data": table, "count_from": 0}, "fit.h5")


def test_count_from_is_refused_where_it_does_not_suit():
    with pytest.raises(ennui.BadInput, match="row 0: row 0 is not one of 1 to 5"):
        walk_total(walks(FROM_THE_START), count_from=1)
    with pytest.raises(ennui.BadInput, match=r"row 5 is not one of 0 to 4.* count_from = 1"):
        walk_total(walks([(3, 3), (4, 3)], count_from=1))
    with pytest.raises(ennui.BadInput, match="count_from must be"):
        walk_total(walks(FROM_THE_START), count_from=2)
    with pytest.raises(ennui.BadInput, match=r"options = \[1, 2\]"):
        scores(CLEAN, count_from=1)
