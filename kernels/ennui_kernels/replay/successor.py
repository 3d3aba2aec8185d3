"""The successor representation M, from which need is read.

M[s, k] is the discounted number of visits to k that are expected from s. For a policy whose
transition matrix is T, it is inv(I - γ T). A row of M is stored as a few SIMD vectors, its blocks,
and `row.flat[k]` is one entry.
"""

import math

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay.world import World, count_offered
from ennui_kernels.simd import Vectors, fma, rolled, vectors
from ennui_kernels.stopping import stopped

BLOCK = 16
"""States to a vector. It fills several registers, so that their instructions overlap."""


def new_rows(states: int, *count: int) -> Vectors:
    """Allocate one row of zeros with an entry a state, or `count` such rows."""
    return vectors(*count, math.ceil(states / BLOCK), width=BLOCK)


@subroutine
def set_identity(successor: Vectors) -> None:
    """Make M the identity, as it is where no move is expected."""
    for state in range(len(successor)):
        _clear_row(successor[state])
        successor[state].flat[state] = 1.0


@helper
def learn_successor(
    successor: Vectors, state: int, arrival: int, gamma: float, rate: float
) -> None:
    """Learn from a move by the TD rule: M[s] += rate (onehot(s) + γ M[s'] - M[s])."""
    row = successor[state]
    ahead = successor[arrival]
    for block in rolled(len(row)):
        row[block] = fma(rate * gamma, ahead[block], (1.0 - rate) * row[block])
    row.flat[state] += rate


@subroutine
def set_uniform_successor(
    successor: Vectors, world: World, gamma: float, scratch: Vectors, stop: Integers
) -> None:
    """Set M to inv(I - γ T) for the uniform policy, with terminal rows of T at zero.

    It is built a row of T at a time, since LAPACK's last digits depend on its number of threads.
    """
    set_identity(successor)
    states, actions = world.offered.shape
    for state in range(states):
        offered_count = count_offered(world.offered[state])
        if offered_count == 0 or stopped(stop):
            continue
        first = world.first_outcome[actions * state]
        end = world.first_outcome[actions * (state + 1)]
        _clear_row(scratch)
        for outcome in range(first, end):
            _add_row(scratch, world.chance[outcome], successor[world.arrival[outcome]])
        _scale_row(scratch, gamma / offered_count)
        _update_inverse(successor, state, scratch)


@subroutine
def _update_inverse(successor: Vectors, state: int, change: Vectors) -> None:
    """Keep M = inv(I - γ T) as row `state` of T moves by d (Sherman & Morrison, 1950).

    `change` is γ d M.
    """
    scale = 1.0 / (1.0 - change.flat[state])
    for origin in range(len(successor)):
        row = successor[origin]
        weight = row.flat[state] * scale
        if weight != 0.0:
            _add_row(row, weight, change)


@helper
def _clear_row(row: Vectors) -> None:
    for block in rolled(len(row)):
        row[block] = 0.0


@helper
def _add_row(total: Vectors, weight: float, row: Vectors) -> None:
    for block in rolled(len(total)):
        total[block] = fma(weight, row[block], total[block])


@helper
def _scale_row(row: Vectors, factor: float) -> None:
    for block in rolled(len(row)):
        row[block] = factor * row[block]
