"""People's data as labs keep it: each form gives what the clean table gives."""

from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from lab_tables import (
    BIDS,
    CLEAN,
    FULL,
    PARAMS,
    as_folder,
    as_tree,
    as_workbook,
    fit_of,
    names_of,
    saved,
    scores,
    with_other_rows,
    with_screens,
)


def as_sessions(table):
    """A file a block, whose names do not sort as text."""
    for (person, block), own in table.groupby(["participant", "block"]):
        saved(own.drop(columns="block"), f"raw/{person}/day{block + 8}.csv")
    return "raw/**/*.csv"


def with_practice(table, **cells):
    """With five trials of practice before each person's own."""
    practice = FULL[(FULL.block == 2) & (FULL.trial <= 5)].assign(**{"block": 1} | cells)
    return pd.concat([practice, table]).sort_values("participant", kind="stable")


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


def test_labels_stay_as_they_were_written():
    ids = np.repeat(["3.10", "3.1", "3.2"], 24)
    fit = ennui.fit(fit_of(saved(CLEAN.assign(participant=ids))))
    assert fit.participant.values.tolist() == ["3.1", "3.2", "3.10"]
    followed = ennui.follow("bandit", "data.csv", fit=fit)
    assert followed.participant.tolist() == ids.tolist()
    assert followed.log_likelihood[:24].sum() == pytest.approx(fit.log_likelihood[0, 2].item())
    numbered = ennui.fit(fit_of(saved(CLEAN.assign(participant=np.repeat([10, 2, 7], 24)))))
    assert numbered.participant.values.tolist() == [2, 7, 10]


def test_a_fit_says_what_it_read(caplog):
    table = with_other_rows(CLEAN.drop(index=12).assign(forced=CLEAN.trial == 2), screen="hello")
    ennui.fit(fit_of(saved(table.assign(rt=0.4))))
    assert caplog.messages == [
        "Read 3 participants, 9 blocks: 57 scored, 9 forced and 6 missed trials. "
        "Passed over, as no trial: 9 rows. Columns not used: screen, rt."
    ]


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
