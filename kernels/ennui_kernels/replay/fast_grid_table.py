"""The table of `table.py`, tuned for the bundled target and gains in a grid that does not change.

A state's four actions fill a SIMD vector, and the geometry tells which pairs lead to it.

Eq. 6 is fused as follows. Let an action have the weight w = exp(β q), let its rivals' weights sum
to o, and let a backup move q by d, which multiplies w by g = exp(β d). Its probability moves by

    w g / (w g + o) - w / (w + o) = w o (g - 1) / ((w + o) (w g + o)).

With lead = Σ over the rivals b of w[b] (q - q[b]), the new q exceeds their value by d + lead / o.
The gain is the product of the two:

    w (g - 1) (o d + lead) / ((w + o) (w g + o)).

w, o and lead change only with the state's own Q, so they are kept. Where β q or β d is too large
for this, the plain equation takes over.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Integers, Records
from ennui_kernels.compiler import helper, subroutine, tuned
from ennui_kernels.replay import fast_table
from ennui_kernels.replay import table as plain
from ennui_kernels.replay.equations import backup, future_value, policy_gain, residual_gain
from ennui_kernels.replay.fast_table import Learning, target_of
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.world import World
from ennui_kernels.simd import (
    Vector,
    Vectors,
    exp_and_expm1,
    first_at_least,
    fma,
    highest,
    join_quads,
    larger,
    quad,
    rolled,
    split_quads,
    swap_halves,
    swap_pairs,
    vectors,
    with_lane,
)
from ennui_kernels.softmax import MODERATE

ACTIONS = 4  # up, down, right, left
_OPPOSITE = [1, 0, 3, 2]
_LOWEST_LOG_WEIGHT = -400.0  # so that no weight, and no sum of rivals, rounds to 0


def covers(runs: Records, is_fixed_grid: bool) -> bool:
    """Tell whether this table serves these runs.

    It serves what `fast_table` does, in a fixed grid: a maze whose walls and terminal cells are the
    same in every phase, and whose open cells each offer all four moves.
    """
    return is_fixed_grid and fast_table.covers(runs)


class GridTable(NamedTuple):
    """A state's pairs fill a vector. A last, idle state stands for the walls."""

    q: Vectors
    reward: Vectors
    leads_to: Integers
    gain: Vectors
    value: Vectors
    best_gain: Vectors  # these two are as in `FastTable`
    future: Vectors
    weight: Vectors  # w, o and lead of the derivation above
    rival_weight: Vectors
    lead: Vectors
    barred: Vectors  # added to the gains: 0 where a pair can be replayed, else -inf
    ways_in: Integers  # for each pair (s, a), the state from which a leads to s, or the idle one


class _Policy(NamedTuple):
    """w, o and lead of the derivation above, for four pairs."""

    weight: Vector
    rival_weight: Vector
    lead: Vector


def new_grid_table(moves: Integers) -> GridTable:
    """Allocate the table of the grid in which each pair leads to `moves[pair]`."""
    idle = len(moves) // ACTIONS
    ways_in = moves.reshape(-1, ACTIONS)[:, _OPPOSITE].astype(np.uint16)
    is_bump = ways_in == np.arange(idle)[:, None]
    ways_in[is_bump] = idle
    q, reward, gain, weight, rival_weight, lead, barred = vectors(7, idle + 1, width=ACTIONS)
    value, future = vectors(2, idle + 1, width=1)
    return GridTable(
        q=q,
        reward=reward,
        leads_to=np.zeros(ACTIONS * (idle + 1), np.uint32),
        gain=gain,
        value=value,
        best_gain=new_rows(idle + 1),
        future=future,
        weight=weight,
        rival_weight=rival_weight,
        lead=lead,
        barred=barred,
        ways_in=ways_in.ravel(),
    )


# The interface of `table.py`

tuned(plain.settings_of, GridTable)(fast_table.learning_of)
tuned(plain.change_settings, GridTable)(fast_table.change_learning)
tuned(plain.error_of, GridTable)(fast_table.error_of)


@tuned(plain.action_count, GridTable)
def _action_count(table: GridTable) -> int:
    return ACTIONS


@tuned(plain.forget, GridTable)
def _forget(table: GridTable, world: World, known_map: bool, learning: Learning) -> None:
    for block in range(len(table.best_gain)):
        table.best_gain[block] = -math.inf
    for state in range(len(table.q)):
        table.q[state] = 0.0
        table.reward[state] = 0.0
        table.weight[state] = 1.0
        table.rival_weight[state] = ACTIONS - 1.0
        table.lead[state] = 0.0
        table.value.flat[state] = 0.0
        table.future.flat[state] = 0.0
        is_known = known_map and state < len(world.is_terminal) and not world.is_terminal[state]
        first_gain = 0.0 if is_known else -math.inf
        table.barred[state] = first_gain
        table.gain[state] = first_gain
        table.best_gain.flat[state] = first_gain
    for pair in range(len(world.next_state)):
        table.leads_to[pair] = world.next_state[pair]


@tuned(plain.see, GridTable)
def _see(table: GridTable, state: int, offered: Flags, learning: Learning) -> None:
    """Do nothing, since this grid never changes."""


@tuned(plain.remember, GridTable)
def _remember(table: GridTable, pair: int, arrival: int, reward: float) -> None:
    table.leads_to[pair] = arrival
    # A needless store of one number would stall the next load of its vector.
    if table.barred.flat[pair] != 0.0 or table.reward.flat[pair] != reward:
        table.barred.flat[pair] = 0.0
        table.reward.flat[pair] = reward


@tuned(plain.back_up, GridTable)
def _back_up(table: GridTable, pair: int, learning: Learning) -> None:
    q = table.q.flat[pair]
    state = pair // ACTIONS
    action = pair % ACTIONS
    new_q = backup(q, target_of(table, pair), learning.alpha)
    if new_q != q:
        set_q(table, state, action, new_q, learning)
    elif table.gain.flat[pair] != 0.0:  # its outcome is new
        _set_gains(table, state, with_lane(table.gain[state], action, 0.0))


@tuned(plain.change_q, GridTable)
def _change_q(table: GridTable, pair: int, new_q: float, learning: Learning) -> None:
    set_q(table, pair // ACTIONS, pair % ACTIONS, new_q, learning)


@tuned(plain.voi_of, GridTable)
def _voi_of(table: GridTable, state: int) -> float:
    return float(table.future.flat[state])


@tuned(plain.set_voi, GridTable)
def _set_voi(table: GridTable, state: int, voi: float, learning: Learning) -> None:
    table.future.flat[state] = voi
    _rescore(table, state, learning, True)


@tuned(plain.refresh_all, GridTable)
def _refresh_all(table: GridTable, learning: Learning) -> None:
    states = len(table.q) - 1
    for state in rolled(states):
        # Where nothing is remembered Q is still 0, and any VOI must stay.
        if highest(table.barred[state]) == 0.0:
            _set_future(table, state, 0, table.q[state][0], learning)  # no Q changes
            _set_any_policy(table, state, learning.beta)
    for state in rolled(states):
        _rescore(table, state, learning, False)


@tuned(plain.draw_action, GridTable)
def _draw_action(table: GridTable, state: int, draw: float) -> int:
    weight = table.weight.flat
    pair = ACTIONS * state
    first = weight[pair]
    first_two = first + weight[pair + 1]
    first_three = first_two + weight[pair + 2]
    mark = draw * (first_three + weight[pair + 3])
    # Count the boundaries that the mark has passed. Branches on a random number would mispredict.
    return int(mark >= first) + int(mark >= first_two) + int(mark >= first_three)


@tuned(plain.log_policy, GridTable)
def _log_policy(table: GridTable, state: int, action: int, beta: float) -> float:
    weight = table.weight[state]
    total = weight[0] + table.rival_weight[state][0]
    shortfall = table.q.flat[ACTIONS * state + action] - highest(table.q[state])
    return float(beta * shortfall - math.log(total / highest(weight)))


# Changing one Q


@helper
def set_q(table: GridTable, state: int, action: int, new_q: float, learning: Learning) -> None:
    """Change one Q, and everything that depends on it.

    Names that end in `_in` are of the four pairs that lead into the state.
    """
    q = with_lane(table.q[state], action, new_q)
    old_future = table.future.flat[state]
    future = _set_future(table, state, action, new_q, learning)
    table.q[state] = q

    origins = _origins(table, state)
    q_in = _inward(table.q, origins)
    change = backup(q, _targets(table, state), learning.alpha) - q
    change_in = backup(q_in, _inward(table.reward, origins) + future, learning.alpha) - q_in
    widest = larger(larger(abs(q), abs(change_in)), abs(change))
    if learning.by_residual or learning.has_slipped or not _is_moderate(learning.beta * widest):
        _set_any_policy(table, state, learning.beta)
        _rescore(table, state, learning, future != old_future)
        return

    # The usual case: the policy, the state's own gains and the inward ones share one exponential.
    exp, expm1 = exp_and_expm1(learning.beta * join_quads(q, change, change_in))
    weight, growth, growth_in = split_quads(exp)
    _, growth_less_1, growth_in_less_1 = split_quads(expm1)

    policy_in = _Policy(
        _inward(table.weight, origins),
        _inward(table.rival_weight, origins),
        _inward(table.lead, origins),
    )
    gains_in = _fused_gains(change_in, policy_in, growth_in, growth_in_less_1)
    gains_in = gains_in + _inward(table.barred, origins)
    policy = _set_policy(table, state, q, weight)
    gains = _fused_gains(change, policy, growth, growth_less_1)
    for lane in range(ACTIONS):
        origin = origins[lane]
        _set_gains(table, origin, with_lane(table.gain[origin], lane, gains_in[lane]))
    _set_gains(table, state, gains + table.barred[state])


@helper
def _origins(table: GridTable, state: int) -> tuple[int, int, int, int]:
    """Give the states from which up, down, right and left lead into `state`."""
    ways_in = table.ways_in
    pair = ACTIONS * state
    return ways_in[pair], ways_in[pair + 1], ways_in[pair + 2], ways_in[pair + 3]


@helper
def _inward(field: Vectors, origins: tuple[int, int, int, int]) -> Vector:
    """Gather a field of the four pairs that lead into a state, each in its action's lane."""
    up, down, right, left = origins
    return quad(field[up][0], field[down][1], field[right][2], field[left][3])


@helper
def _set_future(
    table: GridTable, state: int, action: int, new_q: float, learning: Learning
) -> float:
    """Set and return a state's future value, given that one action's Q becomes `new_q`."""
    q = table.q[state]
    top_of_others = highest(with_lane(q, action, -math.inf))  # this need not wait for `new_q`
    top = max(top_of_others, new_q)
    future = future_value(top, top, learning.gamma, 0.0)
    # This loop is an `if`. Written as one, LLVM would compute its body anyway, and wait for it.
    turns = 1 if learning.pessimism != 0.0 else 0
    for _ in rolled(turns):
        lowest = -highest(0.0 - with_lane(q, action, new_q))
        future = future_value(top, lowest, learning.gamma, learning.pessimism)
    table.future.flat[state] = future
    return future


# The policy


@helper
def _set_policy(table: GridTable, state: int, q: Vector, weight: Vector) -> _Policy:
    """Set a state's V, and its w, o and lead, from its Q and their softmax weights."""
    top = highest(q)
    rival_weight, total_weight = _sums(weight)
    rival_shortfall, total_shortfall = _sums(weight * (q - top))
    lead = rival_weight * (q - top) - rival_shortfall
    table.weight[state] = weight
    table.rival_weight[state] = rival_weight
    table.lead[state] = lead
    table.value.flat[state] = top + total_shortfall[0] / total_weight[0]
    return _Policy(weight, rival_weight, lead)


@helper
def _set_any_policy(table: GridTable, state: int, beta: float) -> None:
    """Set a state's policy from its Q, however large β Q is."""
    q = table.q[state]
    log_weight = beta * q
    if not _is_moderate(log_weight):
        log_weight = larger(beta * (q - highest(q)), _LOWEST_LOG_WEIGHT)
    weight, _ = exp_and_expm1(log_weight)
    _set_policy(table, state, q, weight)


@helper
def _sums(x: Vector) -> tuple[Vector, Vector]:
    """Give, in each action's lane, the sum over the other three; and the sum over all four."""
    partner = swap_pairs(x)
    other_two = swap_halves(x + partner)
    return partner + other_two, x + partner + other_two


@helper
def _is_moderate(logs: Vector) -> bool:
    """Tell whether every lane can be exponentiated with no loss."""
    return first_at_least(abs(logs), MODERATE) == len(logs)


# The gains


@subroutine
def _rescore(table: GridTable, state: int, learning: Learning, neighbours_too: bool) -> None:
    """Compute a state's gains again, and perhaps its neighbours', under any settings."""
    _score(table, state, learning)
    if not neighbours_too:
        return
    idle = len(table.q) - 1
    for action in rolled(ACTIONS):
        neighbour = table.ways_in[ACTIONS * state + action]
        if neighbour != idle:
            _score(table, neighbour, learning)


@helper
def _score(table: GridTable, state: int, learning: Learning) -> None:
    """Compute the gains of a state's four pairs."""
    q = table.q[state]
    target = _targets(table, state)
    new_q = backup(q, target, learning.alpha)
    change = new_q - q
    if learning.by_residual:
        gains = residual_gain(q, target, learning.rho)
        for action in range(ACTIONS):
            if change[action] == 0.0:  # or it would be replayed for ever
                gains = with_lane(gains, action, 0.0)
    elif _is_moderate(learning.beta * change):
        growth, growth_less_1 = exp_and_expm1(learning.beta * change)
        policy = _Policy(table.weight[state], table.rival_weight[state], table.lead[state])
        gains = _fused_gains(change, policy, growth, growth_less_1)
    else:
        gains = _plain_gains(q, new_q, learning.beta)
    _set_gains(table, state, gains + table.barred[state])


@helper
def _targets(table: GridTable, state: int) -> Vector:
    """Compute the default targets of a state's four pairs."""
    to = table.leads_to
    future = table.future.flat
    pair = ACTIONS * state
    ahead = quad(future[to[pair]], future[to[pair + 1]], future[to[pair + 2]], future[to[pair + 3]])
    return table.reward[state] + ahead


@helper
def _fused_gains(d: Vector, policy: _Policy, g: Vector, g_less_1: Vector) -> Vector:
    """Compute Eq. 6 for four pairs, in the symbols of the derivation above."""
    w, o, lead = policy
    return w * g_less_1 * fma(o, d, lead) / ((w + o) * fma(w, g, o))


@subroutine
def _plain_gains(q: Vector, new_q: Vector, beta: float) -> Vector:
    """Compute Eq. 6 for a state's four pairs, one at a time."""
    gains = quad(0.0, 0.0, 0.0, 0.0)
    for action in range(ACTIONS):
        gains = with_lane(gains, action, policy_gain(q, action, new_q[action], beta))
    return gains


@helper
def _set_gains(table: GridTable, state: int, gains: Vector) -> None:
    table.gain[state] = gains
    table.best_gain.flat[state] = highest(gains)
