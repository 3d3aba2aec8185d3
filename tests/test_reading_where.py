"""Choosing the rows of people's data with `where`."""

import ennui
import numpy as np
import pytest
from lab_tables import CLEAN, FULL, as_folder, fit_of, names_of, saved, scores, with_screens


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


def test_a_fit_counts_the_rows_that_where_leaves_out(caplog):
    ennui.fit(fit_of(with_screens(CLEAN).reset_index(drop=True), where={"screen": "response"}))
    assert caplog.messages == [
        "Read 3 participants, 9 blocks: 67 scored, 0 forced and 5 missed trials. "
        "Left out by where: 153 rows."
    ]
