"""What `fast_table` holds, and how it finds the pairs that lead into a state.

A state's actions fill a SIMD vector. The default target is a reward plus one number of the next
state, its future value, which is kept.
"""

from typing import NamedTuple

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper
from ennui_kernels.replay.links import link, unlink
from ennui_kernels.simd import (
    Vector,
    Vectors,
    natural,
    splat_like,
    with_lane,
)

_FEWEST_ACTIONS = 4  # a maze's. Narrower vectors would be no faster, and need compiling anew
MOST_ACTIONS = 256  # wider ones take too long to compile


def padded_action_count(actions: int) -> int:
    """Round a world's actions up to a vector's lanes. No state offers those that are added.

    A world that is too wide for this table keeps its own count.
    """
    if actions > MOST_ACTIONS:
        return actions
    return max(_FEWEST_ACTIONS, 1 << (actions - 1).bit_length())


class Learning(NamedTuple):
    """The settings of this table. Unlike a record's fields, they can stay in registers."""

    alpha: float
    beta: float
    gamma: float
    pessimism: float
    by_residual: bool  # Eq. 14 in place of Eq. 6
    rho: float


class FastTable(NamedTuple):
    """A state's pairs fill a vector. A last, idle state stands where no pair leads in."""

    q: Vectors
    reward: Vectors
    leads_to: Integers  # a pair that is not remembered may have any state here
    gain: Vectors
    value: Vectors
    best_gain: Vectors  # of each state, laid out like a row of the successor representation
    future: Vectors  # what arriving in a state adds to a target: γ max Q, or a terminal one's VOI
    voi: Floats
    weight: Vectors  # these three are a `Policy`
    rival_weight: Vectors
    lead: Vectors
    offered: Vectors  # these three are 1 or 0
    remembered: Vectors
    replayable: Vectors  # both offered and remembered
    # For each state and action, a list of the pairs of that action that lead in from other states.
    # It ends in the idle state's first pair.
    first_in: Integers
    next_in: Integers
    offers_change: bool  # whether a state's actions differ between the worlds
    # If false, a trace updates only Q. Gains are then wrong, and `draw_action` must not be called.
    needs_gains: bool
    actions: tuple[bool, ...]  # a `width_mark`


@helper
def state_and_action(table: FastTable, pair: int) -> tuple[int, int]:
    return natural(pair) // len(table.actions), natural(pair) % len(table.actions)


@helper
def end_of_list(table: FastTable) -> int:
    return len(table.actions) * (len(table.q) - 1)


@helper
def lead_to(table: FastTable, pair: int, arrival: int) -> None:
    """Make a pair lead to `arrival`. One that leads back to its own state is in no list."""
    actions = len(table.actions)
    state, action = state_and_action(table, pair)
    if table.leads_to[pair] != state:
        unlink(table.first_in, table.next_in, actions * table.leads_to[pair] + action, pair)
    if arrival != state:
        link(table.first_in, table.next_in, actions * arrival + action, pair)
    table.leads_to[pair] = arrival


@helper
def _gather(table: FastTable, values: Vectors, indices: Integers, state: int) -> Vector:
    """Gather into a vector the values at which a state's entries of `indices` point."""
    found = splat_like(table.q, 0.0)
    for action in range(len(found)):
        found = with_lane(found, action, values.flat[indices[natural(len(found) * state + action)]])
    return found


@helper
def inward(table: FastTable, values: Vectors, state: int) -> Vector:
    """Gather the values of the first pair of each action that leads into a state."""
    return _gather(table, values, table.first_in, state)


@helper
def target_of(table: FastTable, pair: int) -> float:
    """Compute the default target of a remembered pair."""
    return float(table.reward.flat[pair] + table.future.flat[table.leads_to[pair]])


@helper
def targets_of(table: FastTable, state: int) -> Vector:
    """Compute the default targets of a state's pairs."""
    return table.reward[state] + _gather(table, table.future, table.leads_to, state)
