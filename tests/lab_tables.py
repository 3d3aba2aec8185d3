"""One clean table of choices, and the ways in which labs save such a table."""

from pathlib import Path

import ennui
import numpy as np
import pandas as pd
from choices import BETA, TASK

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


def names_of(blocks):
    return blocks.map({1: "calm", 2: "None", 3: "calm"})


def as_events(table, count):
    """A row for each event, of which one in `count` is the choice."""
    rows = table.drop(columns="trial").loc[table.index.repeat(count)].reset_index(drop=True)
    rows.loc[rows.index % count > 0, ["choice", "reward"]] = np.nan
    return rows
