"""Participants and other columns that come from the names of files."""

import re
from pathlib import Path

import ennui
import numpy as np
import pytest
from lab_tables import (
    BIDS,
    CLEAN,
    PEOPLE,
    as_folder,
    as_tree,
    fit_of,
    saved,
)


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
