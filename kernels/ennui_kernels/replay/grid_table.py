"""The table of `table.py`, tuned for a grid that does not change: a state's four actions fill a
vector, and the pairs that lead to it are known from the geometry.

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

from ennui_kernels.arrays import Flags, Integers
from ennui_kernels.compiler import helper, subroutine, tuned
from ennui_kernels.replay import table as plain
from ennui_kernels.replay.equations import backup, future_value, gain, residual_gain
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.table import Learning, target_of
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
from ennui_kernels.softmax import MODERATE, rivals_of, softmax_weight

ACTIONS = 4  # up, down, right, left
_OPPOSITE = [1, 0, 3, 2]
_LOWEST_LOG_WEIGHT = -400.0


class GridTable(NamedTuple):
    """A state's pairs fill a vector. A last, idle state stands for walls."""

    q: Vectors
    reward: Vectors
    leads_to: Integers
    gain: Vectors
    best_gain: Vectors
    value: Vectors
    future: Vectors
    weight: Vectors  # w, o and lead of the derivation above
    rival_weight: Vectors
    lead: Vectors
    barred: Vectors  # 0 where a pair can be replayed, else -inf
    ways_in: Integers  # for each pair (s, a), the state from which a leads to s, or the idle one


def new_grid_table(moves: Integers) -> GridTable:
    idle = len(moves) // ACTIONS
    behind = moves.reshape(-1, ACTIONS)[:, _OPPOSITE].astype(np.uint16)
    behind[behind == np.arange(idle)[:, None]] = idle
    q, reward, gains, weight, rival_weight, lead, barred = vectors(7, idle + 1, width=ACTIONS)
    value, future = vectors(2, idle + 1, width=1)
    return GridTable(
        q=q,
        reward=reward,
        leads_to=np.zeros(ACTIONS * (idle + 1), np.uint32),
        gain=gains,
        best_gain=new_rows(idle + 1),
        value=value,
        future=future,
        weight=weight,
        rival_weight=rival_weight,
        lead=lead,
        barred=barred,
        ways_in=behind.ravel(),
    )


@subroutine
def plain_gain(q: Vector, action: int, new_q: float, beta: float) -> float:
    rivals = rivals_of(q, action, beta)
    return gain(q[action], softmax_weight(q[action], rivals.level, beta), new_q, rivals, beta)


@subroutine
def _plain_gains(q: Vector, new_q: Vector, beta: float) -> Vector:
    gains = q
    for action in range(ACTIONS):
        gains = with_lane(gains, action, plain_gain(q, action, new_q[action], beta))
    return gains


@helper
def _moderate(logs: Vector) -> bool:
    return first_at_least(abs(logs), MODERATE) == len(logs)


@helper
def _fused_gains(
    d: Vector, policy: tuple[Vector, Vector, Vector], g: Vector, g_less_1: Vector
) -> Vector:
    """Eq. 6 for four pairs, in the symbols of the derivation above."""
    w, o, lead = policy
    return w * g_less_1 * fma(o, d, lead) / ((w + o) * fma(w, g, o))


@helper
def _targets(table: GridTable, state: int) -> Vector:
    to, future, pair = table.leads_to, table.future.flat, ACTIONS * state
    ahead = quad(future[to[pair]], future[to[pair + 1]], future[to[pair + 2]], future[to[pair + 3]])
    return table.reward[state] + ahead


@helper
def _set_gains(table: GridTable, state: int, gains: Vector) -> None:
    table.gain[state], table.best_gain.flat[state] = gains, highest(gains)


@helper
def _sum_of_others(x: Vector) -> tuple[Vector, Vector]:
    """For each action, the sum over the other three; and the sum over all."""
    partner = swap_pairs(x)
    far = swap_halves(x + partner)
    return partner + far, x + partner + far


@helper
def _set_policy(
    table: GridTable, state: int, q: Vector, weight: Vector
) -> tuple[Vector, Vector, Vector]:
    top = highest(q)
    others, total = _sum_of_others(weight)
    other_shortfall, total_shortfall = _sum_of_others(weight * (q - top))
    lead = others * (q - top) - other_shortfall
    table.weight[state], table.rival_weight[state], table.lead[state] = weight, others, lead
    table.value.flat[state] = top + total_shortfall[0] / total[0]
    return weight, others, lead


@helper
def _set_future(table: GridTable, state: int, action: int, new_q: float, rule: Learning) -> float:
    """The other actions' extremes are found first, since they need not wait for `new_q`."""
    q = table.q[state]
    top = max(highest(with_lane(q, action, -math.inf)), new_q)
    future = future_value(top, top, rule.gamma, 0.0)
    for _ in rolled(int(rule.pessimism != 0.0)):  # an `if` would compute this anyway, and wait
        lowest = -highest(0.0 - with_lane(q, action, new_q))
        future = future_value(top, lowest, rule.gamma, rule.pessimism)
    table.future.flat[state] = future
    return future


@helper
def _set_any_policy(table: GridTable, state: int, beta: float) -> None:
    q = table.q[state]
    log_weight = beta * q
    if not _moderate(log_weight):
        log_weight = larger(beta * (q - highest(q)), _LOWEST_LOG_WEIGHT)
    _set_policy(table, state, q, exp_and_expm1(log_weight)[0])


@helper
def _score(table: GridTable, state: int, rule: Learning) -> None:
    q, target = table.q[state], _targets(table, state)
    new_q = backup(q, target, rule.alpha)
    change = new_q - q
    if rule.by_residual:
        gains = residual_gain(q, target, rule.rho)
        for action in range(ACTIONS):
            if change[action] == 0.0:
                gains = with_lane(gains, action, 0.0)
    elif _moderate(rule.beta * change):
        growth, growth_less_1 = exp_and_expm1(rule.beta * change)
        policy = table.weight[state], table.rival_weight[state], table.lead[state]
        gains = _fused_gains(change, policy, growth, growth_less_1)
    else:
        gains = _plain_gains(q, new_q, rule.beta)
    _set_gains(table, state, gains + table.barred[state])


@subroutine
def _rescore(table: GridTable, state: int, rule: Learning, neighbours_too: bool) -> None:
    _score(table, state, rule)
    for action in rolled(ACTIONS * neighbours_too):
        neighbour = table.ways_in[ACTIONS * state + action]
        if neighbour != len(table.q) - 1:
            _score(table, neighbour, rule)


@helper
def _inward(field: Vectors, origins: tuple[int, int, int, int]) -> Vector:
    """A field's entries for the four pairs that lead into a state, each in its action's lane."""
    up, down, right, left = origins
    return quad(field[up][0], field[down][1], field[right][2], field[left][3])


@helper
def set_q(table: GridTable, state: int, action: int, new_q: float, rule: Learning) -> None:
    """Change one value, and everything that depends on it."""
    q, pair, ways = with_lane(table.q[state], action, new_q), ACTIONS * state, table.ways_in
    old_future = table.future.flat[state]
    future = _set_future(table, state, action, new_q, rule)
    table.q[state] = q

    origins = ways[pair], ways[pair + 1], ways[pair + 2], ways[pair + 3]
    q_in = _inward(table.q, origins)
    change = backup(q, _targets(table, state), rule.alpha) - q
    change_in = backup(q_in, _inward(table.reward, origins) + future, rule.alpha) - q_in
    widest = larger(larger(abs(q), abs(change_in)), abs(change))
    if rule.by_residual or rule.slips or not _moderate(rule.beta * widest):
        _set_any_policy(table, state, rule.beta)
        _rescore(table, state, rule, future != old_future)
        return

    # The usual case: the policy, the state's own gains and the inward ones share one exponential.
    exp, expm1 = exp_and_expm1(rule.beta * join_quads(q, change, change_in))
    weight, growth, growth_in = split_quads(exp)
    _, growth_less_1, growth_in_less_1 = split_quads(expm1)
    policy_in = (
        _inward(table.weight, origins),
        _inward(table.rival_weight, origins),
        _inward(table.lead, origins),
    )
    gains_in = _fused_gains(change_in, policy_in, growth_in, growth_in_less_1)
    gains_in = gains_in + _inward(table.barred, origins)
    gains = _fused_gains(change, _set_policy(table, state, q, weight), growth, growth_less_1)
    for lane in range(ACTIONS):
        _set_gains(table, origins[lane], with_lane(table.gain[origins[lane]], lane, gains_in[lane]))
    _set_gains(table, state, gains + table.barred[state])


@tuned(plain.action_count, GridTable)
def _action_count(table: GridTable) -> int:
    return ACTIONS


@tuned(plain.back_up, GridTable)
def _back_up(table: GridTable, pair: int, rule: Learning) -> None:
    q, state, action = table.q.flat[pair], pair // ACTIONS, pair % ACTIONS
    new_q = backup(q, target_of(table, pair), rule.alpha)
    if new_q != q:
        set_q(table, state, action, new_q, rule)
    elif table.gain.flat[pair] != 0.0:  # its outcome is new
        _set_gains(table, state, with_lane(table.gain[state], action, 0.0))


@tuned(plain.remember, GridTable)
def _remember(table: GridTable, pair: int, arrival: int, reward: float) -> None:
    table.leads_to[pair] = arrival
    # A needless store of one number would stall the next load of its vector.
    if table.barred.flat[pair] != 0.0 or table.reward.flat[pair] != reward:
        table.barred.flat[pair], table.reward.flat[pair] = 0.0, reward


@tuned(plain.see, GridTable)
def _see(table: GridTable, state: int, offered: Flags, rule: Learning) -> None:
    """This grid never changes."""


@tuned(plain.set_voi, GridTable)
def _set_voi(table: GridTable, state: int, voi: float, rule: Learning) -> None:
    table.future.flat[state] = voi
    _rescore(table, state, rule, True)


@tuned(plain.rescore_all, GridTable)
def _rescore_all(table: GridTable, rule: Learning) -> None:
    for state in rolled(len(table.q) - 1):
        if highest(table.barred[state]) == 0.0:  # otherwise Q is still 0, and any VOI must stay
            _set_future(table, state, 0, table.q[state][0], rule)
            _set_any_policy(table, state, rule.beta)
    for state in rolled(len(table.q) - 1):
        _rescore(table, state, rule, False)


@tuned(plain.forget, GridTable)
def _forget(table: GridTable, world: World, known_map: bool, rule: Learning) -> None:
    for block in range(len(table.best_gain)):
        table.best_gain[block] = -math.inf
    for state in range(len(table.q)):
        table.q[state] = table.lead[state] = table.reward[state] = 0.0
        table.weight[state], table.rival_weight[state] = 1.0, ACTIONS - 1.0
        table.value.flat[state] = table.future.flat[state] = 0.0
        known = known_map and state < len(world.is_terminal) and not world.is_terminal[state]
        blank = 0.0 if known else -math.inf
        table.barred[state] = table.gain[state] = table.best_gain.flat[state] = blank
    for pair in range(len(world.moves)):
        table.leads_to[pair] = world.moves[pair]


@tuned(plain.draw_action, GridTable)
def _draw_action(table: GridTable, state: int, u: float) -> int:
    weight, pair = table.weight.flat, ACTIONS * state
    two = weight[pair] + weight[pair + 1]
    three = two + weight[pair + 2]
    mark = u * (three + weight[pair + 3])
    return int(mark >= weight[pair]) + int(mark >= two) + int(mark >= three)


@tuned(plain.log_policy, GridTable)
def _log_policy(table: GridTable, state: int, action: int, beta: float) -> float:
    q, weight = table.q[state], table.weight[state]
    total = weight[0] + table.rival_weight[state][0]
    own = table.q.flat[ACTIONS * state + action]
    return float(beta * (own - highest(q)) - math.log(total / highest(weight)))
