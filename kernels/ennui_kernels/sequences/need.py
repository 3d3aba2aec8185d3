"""The agent's transition matrix T, and need, which is one row of inv(I - γ T).

Need is read only in a bout, so a move changes T alone, and each bout solves for its row. That is
Gaussian elimination, which a matrix like I - γ T allows with no exchange of rows. Cells are
numbered row by row, so T is 0 away from a band along its diagonal, and only that band is stored.

An edge from every end to every start would fill the band out. So they meet in one more state, the
*hub*, which comes last and takes no time to pass through.
"""

from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay.table import NONE
from ennui_kernels.replay.world import MAZE_ACTIONS, World
from ennui_kernels.simd import natural, rolled
from ennui_kernels.stopping import stopped


class Transitions(NamedTuple):
    """T as a list of edges.

    In order they are: each pair; each end to the hub; each end to the start that follows it in a
    cycle, or to the hub again if that is not known; and the hub to each start.
    """

    origin: Integers
    arrival: Integers
    chance: Floats
    hub: int


class Band(NamedTuple):
    """Room for the matrix A, the transpose of I - γ T, and then for its factors L and U.

    For first[i] <= k < i, A[i, k] is lower[offset[i] + k] and A[k, i] is upper[offset[i] + k]. All
    else off the diagonal is 0, and stays so in the factors.
    """

    first: Integers
    offset: Integers
    lower: Floats
    upper: Floats
    diagonal: Floats


def new_transitions(worlds: World, sole_start: Integers) -> Transitions:
    """List the edges of a maze, which is the only one of `worlds`.

    `sole_start` has, for each end, the place in `starts` of the only one that reaches it, or NONE.
    """
    moves = worlds.next_state[0]
    starts = worlds.starts[0]
    ends = worlds.ends
    hub = len(worlds.cell_of)
    is_foreseen = (sole_start != NONE) & (len(starts) > 1)
    following = np.where(is_foreseen, starts[(sole_start + 1) % len(starts)], hub)
    states = np.arange(len(moves)) // MAZE_ACTIONS
    origin = np.concatenate([states, ends, ends, np.full(len(starts), hub)])
    arrival = np.concatenate([moves, np.full(len(ends), hub), following, starts])
    return Transitions(origin, arrival, np.zeros(len(origin)), hub)


def new_band(transitions: Transitions) -> Band:
    """Allocate the narrowest band that holds every edge."""
    origin, arrival, _, hub = transitions
    states = hub + 1
    first = np.arange(states)
    np.minimum.at(first, np.maximum(origin, arrival), np.minimum(origin, arrival))
    ends = np.cumsum(np.arange(states) - first)
    lower, upper = np.zeros((2, ends[-1]))
    return Band(first, ends - np.arange(states), lower, upper, diagonal=np.zeros(states))


@helper
def reset_transitions(transitions: Transitions, world: World, in_a_cycle: bool) -> None:
    """Make T the uniform policy's. An end leads to all starts, or to the next of a cycle."""
    chance = transitions.chance
    pairs = len(world.next_state)
    ends = len(world.ends)
    for pair in range(pairs):
        chance[pair] = 0.0 if world.is_terminal[pair // MAZE_ACTIONS] else 1 / MAZE_ACTIONS
    for end in range(ends):
        chance[pairs + end] = 0.0 if in_a_cycle else 1.0
        chance[pairs + ends + end] = 1.0 if in_a_cycle else 0.0
    for edge in range(pairs + 2 * ends, len(chance)):
        chance[edge] = 1 / len(world.starts)


@helper
def learn_transition(transitions: Transitions, pair: int, rate: float) -> None:
    """Move the row of T of the state that a move left, by `rate`, toward where it led."""
    first_pair = pair - pair % MAZE_ACTIONS
    for own in range(first_pair, first_pair + MAZE_ACTIONS):
        transitions.chance[own] *= 1.0 - rate
    transitions.chance[pair] += rate


@subroutine
def set_needs(
    needs: Floats, transitions: Transitions, band: Band, origin: int, gamma: float, stop: Integers
) -> None:
    """Fill `needs` with the discounted visits to each state that are expected from `origin`."""
    _fill(band, transitions, gamma)
    _factorise(band, stop)
    first, offset, lower, upper, diagonal = band
    for i in rolled(len(needs)):  # solve L y = onehot(origin)
        total = 1.0 if i == origin else 0.0
        needs[i] = total - _dot(lower, offset[i], needs, 0, first[i], i)
    for i in range(len(needs) - 1, -1, -1):  # and then U needs = y
        need = needs[i] / diagonal[i]
        needs[i] = need
        for k in range(natural(first[i]), i):
            needs[k] -= upper[natural(offset[i] + k)] * need


@helper
def _fill(band: Band, transitions: Transitions, gamma: float) -> None:
    """Put A into the band."""
    for entry in range(len(band.lower)):
        band.lower[entry] = 0.0
        band.upper[entry] = 0.0
    for state in range(len(band.diagonal)):
        band.diagonal[state] = 1.0
    for edge in rolled(len(transitions.chance)):
        row = transitions.arrival[edge]
        column = transitions.origin[edge]
        discount = 1.0 if column == transitions.hub else gamma
        share = discount * transitions.chance[edge]
        if column < row:
            band.lower[band.offset[row] + column] -= share
        elif column > row:
            band.upper[band.offset[column] + row] -= share
        else:
            band.diagonal[row] -= share


@helper
def _factorise(band: Band, stop: Integers) -> None:
    """Turn A into L and U, a row of L and a column of U at a time. L's diagonal is all ones."""
    first, offset, lower, upper, diagonal = band
    for i in rolled(len(diagonal)):
        if stopped(stop):
            return
        for j in range(natural(first[i]), i):
            shared = max(first[i], first[j])
            entry = natural(offset[i] + j)
            lower[entry] -= _dot(lower, offset[i], upper, offset[j], shared, j)
            lower[entry] /= diagonal[j]
            upper[entry] -= _dot(lower, offset[j], upper, offset[i], shared, j)
        diagonal[i] -= _dot(lower, offset[i], upper, offset[i], first[i], i)


@helper
def _dot(a: Floats, a_offset: int, b: Floats, b_offset: int, first: int, end: int) -> float:
    """Add up a[a_offset + k] b[b_offset + k], for k from `first` to before `end`."""
    total = 0.0
    for turn in rolled(end - first):
        k = first + turn
        total += a[natural(a_offset + k)] * b[natural(b_offset + k)]
    return total
