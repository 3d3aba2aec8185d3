"""The order in which each person did their trials, from that person's rows alone.

The arrays here have an entry for each row. `person` and `block` hold the codes of its labels,
`block_number` its block's label as a number (or NaN), and `trial` its trial number.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ennui.arrays import Array

_SHORTEST_BLOCK = 3  # labels that change more often than this are interleaved


class Order(NamedTuple):
    """The rows of a CSV of choices in the order of time, which need not be the file's."""

    rows: Array  # person by person, each from their first trial to their last
    guessed: list[int]  # the people whose blocks' order the table does not show


def time_order(person: Array, block: Array, number_of_block: Array, trial: Array | None) -> Order:
    """Put each person's rows in order. `number_of_block` has an entry for each block's code.

    - If no trial number repeats, they go by trial.
    - If the numbers repeat and the rows are scattered, they go by block and then by trial. Blocks
      with numbers go by those, and others as they first come.
    - Otherwise they stay as in the file, unless numbered blocks were sorted as text.
    """
    rows = person.argsort(kind="stable")
    person = person[rows]
    block = block[rows]
    block_number = number_of_block[block]
    if trial is not None:
        trial = trial[rows]

    bounds = np.append(0, np.bincount(person).cumsum())
    guessed = []
    for who in _doubtful_people(person, block, block_number, trial).tolist():
        own = slice(bounds[who], bounds[who + 1])
        own_trial = None if trial is None else trial[own]
        order, is_guess = _order_of_one(block[own], block_number[own], own_trial)
        rows[own] = rows[own][order]
        if is_guess:
            guessed.append(who)
    return Order(rows, guessed)


def _doubtful_people(
    person: Array, block: Array, block_number: Array, trial: Array | None
) -> Array:
    """Find those whose rows may be out of order. This spares most people a look of their own."""
    # These compare each row but the first with the one before it.
    same_person = np.diff(person) == 0
    is_doubtful = same_person & (np.diff(block_number) < 0)
    if trial is None:
        return np.unique(person[1:][is_doubtful])

    same_block = same_person & (np.diff(block) == 0)
    block_starts = np.flatnonzero(np.append(True, ~same_block))
    counts_on = np.diff(trial) > 0
    # A block that does not count on must begin as the one before it did.
    begins_alike = np.zeros(len(person), bool)
    begins_alike[block_starts[1:]] = np.diff(trial[block_starts]) == 0
    is_doubtful |= same_person & ~counts_on & ~begins_alike[1:]

    block_lengths = np.diff(block_starts, append=len(person))
    short_block_starts = block_starts[block_lengths < _SHORTEST_BLOCK]
    return np.union1d(person[1:][is_doubtful], person[short_block_starts])


def _order_of_one(block: Array, block_number: Array, trial: Array | None) -> tuple[Array, bool]:
    """Put one person's rows in order, and say whether the order of their blocks is a guess."""
    if trial is not None and not _any_row_repeats(trial):
        return trial.argsort(), False

    as_in_the_file = np.arange(len(block))
    within_block = as_in_the_file if trial is None else trial
    is_scattered = trial is not None and _are_scattered(block, trial)
    blocks_have_numbers = not np.isnan(block_number).any()
    if blocks_have_numbers and (is_scattered or _were_sorted_as_text(block_number)):
        return np.lexsort((within_block, block, block_number)), False
    if is_scattered:
        by_first_coming, distinct_blocks = pd.factorize(block)
        return np.lexsort((within_block, by_first_coming)), len(distinct_blocks) > 1
    return as_in_the_file, False


def _any_row_repeats(*columns: Array) -> bool:
    """Say whether any two rows agree in all of these columns."""
    order = np.lexsort(columns)
    as_the_row_before = [np.diff(column[order]) == 0 for column in columns]
    return bool(np.all(as_the_row_before, axis=0).any())


def _are_scattered(block: Array, trial: Array) -> bool:
    """Say whether a person's rows were shuffled, sorted or interleaved.

    If so, all the rows with one label are one block. If not, a label that returns begins another.
    """
    stretches = 1 + np.count_nonzero(np.diff(block))  # of rows with one label
    a_label_returns = stretches > len(np.unique(block))
    is_interleaved = a_label_returns and stretches > len(block) / _SHORTEST_BLOCK
    if _any_row_repeats(block, trial):
        # A label stands for several blocks, unless sorting by trial mixed those.
        is_sorted_by_trial = (np.diff(trial) >= 0).all()
        return bool(is_interleaved and is_sorted_by_trial)
    by_label = block.argsort(kind="stable")
    same_label = np.diff(block[by_label]) == 0
    trial_falls = np.diff(trial[by_label]) < 0
    return bool(is_interleaved or (same_label & trial_falls).any())


def _were_sorted_as_text(block_number: Array) -> bool:
    """Say whether ten or more numbered blocks stand in the order 1, 10, 11, 2, …"""
    begins_block = np.append(True, np.diff(block_number) != 0)
    numbers = block_number[begins_block]
    if len(numbers) < 10 or (np.diff(numbers) > 0).all():
        return False
    texts = [f"{number:g}" for number in numbers]
    return texts == sorted(texts)
