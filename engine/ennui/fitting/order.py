"""The order in which each person did their trials, from that person's rows alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ennui.fitting.data import Labelling
from ennui.models.declaration import Array


class Order(NamedTuple):
    rows: Array  # person by person, each in the order of time
    guessed: Array  # the people whose blocks' order the table does not show


class _Rows(NamedTuple):
    """Each row's person, block label and trial number, person by person in the file's order.

    Every other order here keeps people in their places, so a mask in it still tells of its person.
    """

    person: Array
    block: Array
    trial: Array

    def anywhere(self, mask: Array) -> Array:
        """For each row, whether a mask of the steps between rows holds for any of its person's."""
        found = np.zeros(self.person[-1] + 1, bool)
        found[self.person[1:][mask]] = True
        return np.asarray(found[self.person])

    def repeats_within(self, groups: Array) -> tuple[Array, Array]:
        """The order by group and trial; and whether a number repeats in any group of a person."""
        order = np.lexsort((self.trial, groups))
        return order, self.anywhere(_alike(groups[order]) & _alike(self.trial[order]))

    def falls_within(self, groups: Array) -> Array:
        """Whether the trial number ever falls, down the file, in any group of a person."""
        order = groups.argsort(kind="stable")
        return self.anywhere(_alike(groups[order]) & (np.diff(self.trial[order]) < 0))


def _alike(values: Array) -> Array:
    """For each step between rows, whether the value stays."""
    return np.asarray(values[1:] == values[:-1])


def time_order(people: Labelling, blocks: Labelling, trials: Array | None) -> Order:
    """Put each person's rows in order.

    - If no trial number repeats, they go by trial.
    - If the numbers repeat and the rows were shuffled or sorted, they go by block and then by
      trial. Blocks with numbers go by those, and others as they first come.
    - Otherwise, and without trial numbers, they stay as in the file.
    """
    by_person = people.codes.argsort(kind="stable")
    nobody = np.zeros(0, np.int64)
    if trials is None:
        return Order(by_person, nobody)
    rows = _Rows(people.codes[by_person], blocks.codes[by_person], trials[by_person])
    by_trial, repeats = rows.repeats_within(rows.person)
    order = np.where(repeats, by_person, by_person[by_trial])

    label = pd.factorize(rows.person * (rows.block.max() + 1) + rows.block)[0]  # as they first come
    is_shuffled = rows.falls_within(label)
    label_returns = rows.anywhere(np.diff(label) < 0)
    if not (repeats & (is_shuffled | label_returns)).any():
        return Order(order, nobody)
    is_shuffled &= ~rows.repeats_within(label)[1]  # or its label stands for several blocks
    is_sorted_by_trial = label_returns & ~rows.falls_within(rows.person)
    is_scattered = repeats & (is_shuffled | is_sorted_by_trial)

    rank, is_number = _numeric_ranks(blocks)
    changes = _alike(rows.person) & ~_alike(rows.block)
    is_named = ~is_number[rows.block]
    has_named_blocks = rows.anywhere(changes & (is_named[1:] | is_named[:-1]))
    place = np.where(has_named_blocks, label, rank[rows.block])
    by_block = np.lexsort((rows.trial, place, rows.person))
    guessed = np.unique(rows.person[is_scattered & has_named_blocks])
    return Order(np.where(is_scattered, by_person[by_block], order), guessed)


def _numeric_ranks(blocks: Labelling) -> tuple[Array, Array]:
    """Each block label's rank as a number, or as several; and whether it is one."""
    columns = list(blocks.columns.values()) or [blocks.labels]
    numbers = np.array([pd.to_numeric(labels, errors="coerce") for labels in columns], float)
    return np.lexsort(numbers[::-1]).argsort(), ~np.isnan(numbers).any(axis=0)
