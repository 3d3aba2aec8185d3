"""The order in which each person did their trials, from that person's rows alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ennui.arrays import Array

_SHORTEST_BLOCKS = 3  # labels that change more often than this are interleaved


class Order(NamedTuple):
    rows: Array  # person by person, each in the order of time
    guessed: list[int]  # the people whose blocks' order the table does not show


def _repeats(*columns: Array) -> bool:
    """Whether any two rows agree in all of these."""
    order = np.lexsort(columns)
    return bool(np.all([np.diff(column[order]) == 0 for column in columns], axis=0).any())


def _are_scattered(block: Array, trial: Array) -> bool:
    """Whether a person's rows were shuffled, sorted or interleaved. A label is then a block."""
    stretches = 1 + np.count_nonzero(np.diff(block))
    is_interleaved = stretches > max(len(np.unique(block)), len(block) / _SHORTEST_BLOCKS)
    if _repeats(block, trial):  # a label stands for several blocks, unless sorting mixed those
        return bool(is_interleaved and (np.diff(trial) >= 0).all())
    by_label = block.argsort(kind="stable")
    falls = (np.diff(block[by_label]) == 0) & (np.diff(trial[by_label]) < 0)
    return bool(is_interleaved or falls.any())


def _were_sorted_as_text(numbers: Array) -> bool:
    """Whether ten or more numbered blocks stand in the order 1, 10, 11, 2, …"""
    shown = numbers[np.append(True, np.diff(numbers) != 0)]
    if len(shown) < 10 or (np.diff(shown) > 0).all():
        return False
    texts = [f"{number:g}" for number in shown]
    return texts == sorted(texts)


def _order_of_one(block: Array, number: Array, trial: Array | None) -> tuple[Array, bool]:
    """A person's rows in order, and whether that of their blocks is a guess.

    `number` is each row's block label as a number, or NaN.
    """
    as_in_the_file = np.arange(len(block))
    if trial is not None and not _repeats(trial):
        return trial.argsort(), False
    is_scattered = trial is not None and _are_scattered(block, trial)
    within_block = as_in_the_file if trial is None else trial
    if not np.isnan(number).any() and (is_scattered or _were_sorted_as_text(number)):
        return np.lexsort((within_block, block, number)), False
    if is_scattered:
        as_they_come = pd.factorize(block)[0]
        return np.lexsort((within_block, as_they_come)), bool(as_they_come.any())
    return as_in_the_file, False


def _doubtful_people(person: Array, block: Array, number: Array, trial: Array | None) -> Array:
    """Those whose rows may be out of order. This spares most people a look of their own."""
    same_person = np.diff(person) == 0
    same_block = same_person & (np.diff(block) == 0)
    doubtful = same_person & (np.diff(number) < 0)
    if trial is not None:
        rises = np.diff(trial) > 0
        firsts = np.flatnonzero(np.append(True, ~same_block))
        # A block that does not count on must begin as the one before it did.
        begins_alike = np.zeros(len(person), bool)
        begins_alike[firsts[1:]] = np.diff(trial[firsts]) == 0
        doubtful |= same_person & ~rises & ~begins_alike[1:]
        is_short = np.diff(firsts, append=len(person)) < _SHORTEST_BLOCKS
        return np.union1d(person[1:][doubtful], person[firsts[is_short]])
    return np.unique(person[1:][doubtful])


def time_order(people: Array, blocks: Array, block_numbers: Array, trials: Array | None) -> Order:
    """Put each person's rows in order. `block_numbers` has an entry for each label.

    - If no trial number repeats, they go by trial.
    - If the numbers repeat and the rows are scattered, they go by block and then by trial. Blocks
      with numbers go by those, and others as they first come.
    - Otherwise they stay as in the file, unless numbered blocks were sorted as text.
    """
    rows = people.argsort(kind="stable")
    person, block = people[rows], blocks[rows]
    number = block_numbers[block]
    trial = None if trials is None else trials[rows]
    edges = np.append(0, np.bincount(person).cumsum())
    guessed = []
    for who in _doubtful_people(person, block, number, trial).tolist():
        own = slice(edges[who], edges[who + 1])
        order, is_guess = _order_of_one(
            block[own], number[own], None if trial is None else trial[own]
        )
        rows[own] = rows[own][order]
        if is_guess:
            guessed.append(who)
    return Order(rows, guessed)
