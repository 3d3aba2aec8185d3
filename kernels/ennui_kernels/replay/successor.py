"""The successor representation M, from which need is read: a row of vectors a state."""

import math

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay.world import World
from ennui_kernels.simd import (
    Vectors,
    fma,
    highest,
    larger,
    rolled,
    vectors,
)
from ennui_kernels.stopping import stopped

BLOCK = 16
"""States to a vector. It fills several registers, so that their instructions overlap."""


def new_rows(states: int, *count: int) -> Vectors:
    return vectors(*count, -(-states // BLOCK), width=BLOCK)


@helper
def highest_product(needs: Vectors, gains: Vectors) -> float:
    """The highest need × gain of any state; -inf if nothing can be replayed."""
    top = larger(needs[0] * gains[0], -math.inf)  # 0 × -inf is NaN, which `larger` passes over
    for block in rolled(len(needs) - 1):
        top = larger(needs[block + 1] * gains[block + 1], top)
    return highest(top)


@subroutine
def set_identity(successor: Vectors) -> None:
    for state in range(len(successor)):
        clear_row(successor[state])
        successor[state].flat[state] = 1.0


@helper
def learn_successor(
    successor: Vectors, state: int, arrival: int, gamma: float, rate: float
) -> None:
    """The TD rule: M[s] += rate * (onehot(s) + gamma * M[s'] - M[s])."""
    row, ahead = successor[state], successor[arrival]
    for block in rolled(len(row)):
        row[block] = fma(rate * gamma, ahead[block], (1.0 - rate) * row[block])
    row.flat[state] += rate


@subroutine
def _absorb(successor: Vectors, state: int, change: Vectors) -> None:
    """Keep M = inv(I - gamma T) as row `state` of T moves by d (Sherman & Morrison, 1950).

    `change` is gamma d M.
    """
    scale = 1.0 / (1.0 - change.flat[state])
    for origin in range(len(successor)):
        row = successor[origin]
        weight = row.flat[state] * scale
        if weight != 0.0:
            add_row(row, weight, change)


@helper
def clear_row(row: Vectors) -> None:
    for block in rolled(len(row)):
        row[block] = 0.0


@helper
def add_row(total: Vectors, weight: float, row: Vectors) -> None:
    for block in rolled(len(total)):
        total[block] = fma(weight, row[block], total[block])


@helper
def scale_row(row: Vectors, factor: float) -> None:
    for block in rolled(len(row)):
        row[block] = factor * row[block]


@subroutine
def mean_row(mean: Vectors, successor: Vectors, states: Integers, factor: float) -> None:
    """`factor` times the mean of these states' rows."""
    clear_row(mean)
    for state in states:
        add_row(mean, 1.0, successor[state])
    scale_row(mean, factor / len(states))


@subroutine
def add_transitions(
    successor: Vectors, state: int, arrivals: Integers, gamma: float, scratch: Vectors
) -> None:
    """Make the state's row of T, so far zero, lead evenly to `arrivals`."""
    mean_row(scratch, successor, arrivals, gamma)
    _absorb(successor, state, scratch)


@subroutine
def set_uniform_successor(
    successor: Vectors, world: World, gamma: float, scratch: Vectors, stop: Integers
) -> None:
    """M = inv(I - gamma T) for the uniform policy, with terminal rows of T at zero.

    Built a row of T at a time, since LAPACK's last digits depend on its number of threads.
    """
    set_identity(successor)
    states, actions = world.offered.shape
    for state in range(states):
        offered = 0
        for action in range(actions):
            offered += world.offered[state, action]
        if offered and not stopped(stop):
            clear_row(scratch)
            first = world.first_outcome[actions * state]
            for outcome in range(first, world.first_outcome[actions * (state + 1)]):
                add_row(scratch, world.chance[outcome], successor[world.arrival[outcome]])
            scale_row(scratch, gamma / offered)
            _absorb(successor, state, scratch)


@subroutine
def learn_transition(
    successor: Vectors, state: int, arrival: int, gamma: float, rate: float, scratch: Vectors
) -> None:
    """Move T[s] by `rate` towards onehot(s'). T is not stored: gamma T[s] M = M[s] - onehot(s)."""
    row, ahead = successor[state], successor[arrival]
    for block in rolled(len(scratch)):
        scratch[block] = rate * (gamma * ahead[block] - row[block])
    scratch.flat[state] += rate
    _absorb(successor, state, scratch)
