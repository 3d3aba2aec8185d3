"""Backups and their gain (Agrawal et al., 2022, Eq. 1, 6 and 14), kept current for every pair.

A backup that moves one action's value from q to q' moves its probability from p to p', so

    gain = Σ_a (π_new(a) - π_old(a)) Q_new(a) = (p' - p) (q' - the other actions' mean value).

A backup changes the gains of its own state and, if that state's worth moved, of its neighbours.
Only those are rescored, four pairs to a vector.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.world import ACTIONS, OPPOSITE, Grid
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
from ennui_kernels.softmax import log_odds, rivals_of, sigmoid

# The vector path is exact while log weights, and a backup's change to one, stay within this.
_MODERATE = 100.0
_LOWEST_LOG_WEIGHT = -400.0


class Learning(NamedTuple):
    alpha: float
    beta: float
    gamma: float
    pessimism: float
    residual_gain: bool  # Eq. 14 in place of Eq. 6
    rho: float
    slips: bool  # a pair may be remembered as leading to any neighbour


class Table(NamedTuple):
    """What the agent knows. The fields up to `gain` hold a vector of actions for each state."""

    q: Vectors
    weight: Vectors  # in proportion to the policy
    other_weight: Vectors  # the sum over the other actions
    lead: Vectors  # Σ over the other actions b of weight[b] (q - q[b])
    reward: Vectors  # as remembered
    barred: Vectors  # 0 where a pair can be replayed, else -inf
    gain: Vectors  # -inf where barred
    best_gain: Vectors  # of each state, laid out like a row of the successor representation
    value: Vectors  # V
    worth: Vectors  # what arriving adds to a target: the discounted Q, or a terminal state's VOI
    leads_to: Integers  # each pair's next state, as remembered
    ways_in: Integers  # for each pair (s, a), the state from which a leads to s, or the spare
    tied: Integers  # room for the pairs that a draw is among


def new_table(grid: Grid) -> Table:
    states = len(grid.cell) + 1  # the spare is never replayed
    behind = grid.moves.reshape(-1, ACTIONS)[:, OPPOSITE].astype(np.uint16)
    behind[behind == np.arange(states - 1)[:, None]] = states - 1
    q, weight, other_weight, lead, reward, barred, gains = vectors(7, states, width=ACTIONS)
    best_gain = new_rows(states)
    value, worth = vectors(2, states, width=1)
    return Table(
        q,
        weight,
        other_weight,
        lead,
        reward,
        barred,
        gains,
        best_gain,
        value,
        worth,
        np.zeros(ACTIONS * states, np.uint32),
        behind.ravel(),
        np.zeros(ACTIONS * states, np.int64),
    )


@subroutine
def gain(q: Vector, action: int, new_q: float, beta: float) -> float:
    """Eq. 6, for a backup that moves `q[action]` to `new_q`. Accurate at any scale."""
    rivals = rivals_of(q, action, beta)
    before, after = log_odds(q[action], rivals, beta), log_odds(new_q, rivals, beta)
    change = beta * (new_q - q[action])
    shift = sigmoid(max(before, after)) * sigmoid(-min(before, after)) * math.expm1(-abs(change))
    return math.copysign(shift, change) * (new_q - rivals.value)


@subroutine
def _extreme_gains(q: Vector, new_q: Vector, beta: float) -> Vector:
    gains = q
    for action in range(ACTIONS):
        gains = with_lane(gains, action, gain(q, action, new_q[action], beta))
    return gains


@helper
def _moderate(logs: Vector) -> bool:
    return first_at_least(abs(logs), _MODERATE) == len(logs)


@helper
def _policy_gains(
    change: Vector, policy: tuple[Vector, Vector, Vector], growth: Vector, lift: Vector
) -> Vector:
    """Eq. 6 for four pairs, given exp and expm1 of beta × their changes."""
    own, others, lead = policy
    return own * lift * fma(others, change, lead) / ((own + others) * fma(own, growth, others))


@helper
def _residuals(table: Table, state: int, q: Vector) -> Vector:
    to, worth, pair = table.leads_to, table.worth.flat, ACTIONS * state
    ahead = quad(worth[to[pair]], worth[to[pair + 1]], worth[to[pair + 2]], worth[to[pair + 3]])
    return table.reward[state] + ahead - q


@helper
def _set_gains(table: Table, state: int, gains: Vector) -> None:
    table.gain[state], table.best_gain.flat[state] = gains, highest(gains)


@helper
def _sum_of_others(x: Vector) -> tuple[Vector, Vector]:
    """For each action, the sum over the other three; and the sum over all."""
    partner = swap_pairs(x)
    far = swap_halves(x + partner)
    return partner + far, x + partner + far


@helper
def _set_policy(
    table: Table, state: int, q: Vector, weight: Vector
) -> tuple[Vector, Vector, Vector]:
    top = highest(q)
    others, total = _sum_of_others(weight)
    other_shortfall, total_shortfall = _sum_of_others(weight * (q - top))
    lead = others * (q - top) - other_shortfall
    table.weight[state], table.other_weight[state], table.lead[state] = weight, others, lead
    table.value.flat[state] = top + total_shortfall[0] / total[0]
    return weight, others, lead


@helper
def _rescore(table: Table, state: int, rule: Learning) -> None:
    q = table.q[state]
    residual = _residuals(table, state, q)
    new_q = q + rule.alpha * residual
    change = new_q - q
    if rule.residual_gain:
        gains = rule.rho * abs(residual)
        for action in range(ACTIONS):
            if change[action] == 0.0:  # or a residual too small to move Q is replayed for ever
                gains = with_lane(gains, action, 0.0)
    elif _moderate(rule.beta * change):
        growth, lift = exp_and_expm1(rule.beta * change)
        policy = table.weight[state], table.other_weight[state], table.lead[state]
        gains = _policy_gains(change, policy, growth, lift)
    else:
        gains = _extreme_gains(q, new_q, rule.beta)
    _set_gains(table, state, gains + table.barred[state])


@subroutine
def rescore(table: Table, state: int, rule: Learning, neighbours_too: bool) -> None:
    _rescore(table, state, rule)
    for action in rolled(ACTIONS * neighbours_too):
        neighbour = table.ways_in[ACTIONS * state + action]
        if neighbour != len(table.q) - 1:
            _rescore(table, neighbour, rule)


@helper
def _inward(field: Vectors, origins: tuple[int, int, int, int]) -> Vector:
    """A field's entries for the four pairs that lead into a state, each in its action's lane."""
    up, down, right, left = origins
    return quad(field[up][0], field[down][1], field[right][2], field[left][3])


@helper
def set_q(table: Table, state: int, action: int, new_q: float, rule: Learning) -> None:
    """Change one value, and everything that depends on it."""
    q, pair, ways = with_lane(table.q[state], action, new_q), ACTIONS * state, table.ways_in
    table.q.flat[pair + action] = new_q
    outlook = highest(q)
    if rule.pessimism != 0.0:
        outlook = (1.0 - rule.pessimism) * outlook - rule.pessimism * highest(0.0 - q)
    worth, old_worth = rule.gamma * outlook, table.worth.flat[state]
    table.worth.flat[state] = worth

    origins = ways[pair], ways[pair + 1], ways[pair + 2], ways[pair + 3]
    q_in = _inward(table.q, origins)
    change = q + rule.alpha * _residuals(table, state, q) - q
    change_in = q_in + rule.alpha * (_inward(table.reward, origins) + worth - q_in) - q_in
    widest = larger(larger(abs(q), abs(change_in)), abs(change))
    if rule.residual_gain or rule.slips or not _moderate(rule.beta * widest):
        log_weight = rule.beta * q
        if not _moderate(log_weight):
            log_weight = larger(rule.beta * (q - highest(q)), _LOWEST_LOG_WEIGHT)
        _set_policy(table, state, q, exp_and_expm1(log_weight)[0])
        rescore(table, state, rule, worth != old_worth)
        return

    # The usual case: the policy, the state's own gains and the inward ones share one exponential.
    exp, expm1 = exp_and_expm1(rule.beta * join_quads(q, change, change_in))
    (weight, growth, growth_in), (_, lift, lift_in) = split_quads(exp), split_quads(expm1)
    policy_in = (
        _inward(table.weight, origins),
        _inward(table.other_weight, origins),
        _inward(table.lead, origins),
    )
    gains_in = _policy_gains(change_in, policy_in, growth_in, lift_in) + _inward(
        table.barred, origins
    )
    gains = _policy_gains(change, _set_policy(table, state, q, weight), growth, lift)
    for lane in range(ACTIONS):
        _set_gains(table, origins[lane], with_lane(table.gain[origins[lane]], lane, gains_in[lane]))
    _set_gains(table, state, gains + table.barred[state])


@helper
def back_up(table: Table, pair: int, rule: Learning) -> None:
    """Eq. 1, from the pair's remembered outcome."""
    q, state, action = table.q.flat[pair], pair // ACTIONS, pair % ACTIONS
    target = table.reward.flat[pair] + table.worth.flat[table.leads_to[pair]]
    new_q = q + rule.alpha * (target - q)
    if new_q != q:
        set_q(table, state, action, new_q, rule)
    elif table.gain.flat[pair] != 0.0:  # its outcome is new
        _set_gains(table, state, with_lane(table.gain[state], action, 0.0))


@helper
def remember(table: Table, pair: int, arrival: int, reward: float) -> None:
    """Store a pair's outcome. A backup of the pair must follow."""
    table.leads_to[pair] = arrival
    # A needless store of one number would stall the next load of its vector.
    if table.barred.flat[pair] != 0.0 or table.reward.flat[pair] != reward:
        table.barred.flat[pair], table.reward.flat[pair] = 0.0, reward


@helper
def forget(table: Table, grid: Grid, known_map: bool) -> None:
    """Start a run: Q is 0, and nothing is remembered but, perhaps, the map."""
    for block in range(len(table.best_gain)):
        table.best_gain[block] = -math.inf
    for state in range(len(table.q)):
        table.q[state] = table.lead[state] = table.reward[state] = 0.0
        table.weight[state], table.other_weight[state] = 1.0, ACTIONS - 1.0
        table.value.flat[state] = table.worth.flat[state] = 0.0
        known = known_map and state < len(grid.cell) and not grid.is_terminal[state]
        blank = 0.0 if known else -math.inf
        table.barred[state] = table.gain[state] = table.best_gain.flat[state] = blank
    for pair in range(len(grid.moves)):
        table.leads_to[pair] = grid.moves[pair]


@helper
def draw_action(table: Table, state: int, u: float) -> int:
    """The action of the softmax (Eq. 24) on which the uniform draw `u` falls."""
    weight, pair = table.weight.flat, ACTIONS * state
    two = weight[pair] + weight[pair + 1]
    three = two + weight[pair + 2]
    mark = u * (three + weight[pair + 3])
    return int(mark >= weight[pair]) + int(mark >= two) + int(mark >= three)
