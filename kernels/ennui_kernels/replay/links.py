"""Linked lists of pairs, by which a table finds the pairs that lead to a state.

`first` has each list's first pair, and `following` has each pair's next. What marks a list's end is
the table's own choice.
"""

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper


@helper
def link(first: Integers, following: Integers, list_number: int, pair: int) -> None:
    """Put a pair at the front of a list."""
    following[pair] = first[list_number]
    first[list_number] = pair


@helper
def unlink(first: Integers, following: Integers, list_number: int, pair: int) -> None:
    """Take a pair out of a list that holds it."""
    if first[list_number] == pair:
        first[list_number] = following[pair]
        return
    previous = first[list_number]
    while following[previous] != pair:
        previous = following[previous]
    following[previous] = following[pair]
