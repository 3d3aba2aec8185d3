"""Backups and their gain (Agrawal et al., 2022, Eq. 1, 6 and 14), kept current for every pair.

A backup that moves one action's value from q to q' moves its probability from p to p', so

    gain = Σ_a (π_new(a) - π_old(a)) Q_new(a) = (p' - p) (q' - the other actions' mean value).

A backup changes the gains of its own state and, if that state's worth moved, of its neighbours.
Only those are rescored, a state's four actions in one vector.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers
from ennui_kernels.compiler import helper, subroutine
from ennui_kernels.grid import ACTIONS, Grid
from ennui_kernels.simd import (
    LANES,
    Vector,
    Vectors,
    exp_and_expm1,
    fma,
    highest,
    larger,
    quad,
    swap_halves,
    swap_pairs,
    vectors,
    with_lane,
)
from ennui_kernels.softmax import log_odds, rivals_of, sigmoid

# The vector path floors an action's log weight, and is exact while a backup moves that far less.
_LOWEST_LOG_WEIGHT, _LARGEST_LOG_CHANGE = -400.0, 200.0


class Learning(NamedTuple):
    alpha: float
    beta: float
    gamma: float
    pessimism: float
    residual_gain: bool  # Eq. 14 in place of Eq. 6
    rho: float


class Table(NamedTuple):
    """What the agent knows. The fields up to `gain` hold a vector of actions for each state."""

    q: Vectors
    policy: Vectors
    complement: Vectors  # 1 - policy, with all its digits
    advantage: Vectors  # Q - V
    reward: Vectors  # as remembered
    barred: Vectors  # 0 where a pair can be replayed, else -inf
    gain: Vectors  # -inf where barred
    best_gain: Vectors  # of each state, laid out like a row of the successor representation
    value: Floats  # V
    worth: Floats  # what arriving adds to a target: the discounted Q, or a terminal state's VOI
    leads_to: Integers  # each pair's next state, as remembered
    neighbours: Integers


def new_table(grid: Grid) -> Table:
    states = len(grid.cell)
    q, policy, complement, advantage, reward, barred, gains = vectors(7, states, width=ACTIONS)
    best_gain = vectors(-(-states // LANES))
    value, worth = np.zeros((2, states))
    return Table(
        q, policy, complement, advantage, reward, barred, gains,
        best_gain, value, worth, grid.moves.copy(), grid.moves,
    )  # fmt: skip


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
def _rescore(table: Table, state: int, rule: Learning) -> None:
    q, to, worth, pair = table.q[state], table.leads_to, table.worth, ACTIONS * state
    ahead = quad(worth[to[pair]], worth[to[pair + 1]], worth[to[pair + 2]], worth[to[pair + 3]])
    residual = table.reward[state] + ahead - q
    new_q = q + rule.alpha * residual
    change = new_q - q
    if rule.residual_gain:
        gains = rule.rho * abs(residual)
        for action in range(ACTIONS):
            if change[action] == 0.0:  # or a residual too small to move Q is replayed for ever
                gains = with_lane(gains, action, 0.0)
    elif highest(abs(rule.beta * change)) > _LARGEST_LOG_CHANGE:
        gains = _extreme_gains(q, new_q, rule.beta)
    else:
        p, not_p = table.policy[state], table.complement[state]
        growth, lift = exp_and_expm1(rule.beta * change)
        gains = p * fma(not_p, change, table.advantage[state]) * lift / fma(p, growth, not_p)
    gains = gains + table.barred[state]
    table.gain[state] = gains
    table.best_gain.flat[state] = highest(gains)


@helper
def rescore_neighbours(table: Table, state: int, rule: Learning) -> None:
    for action in range(ACTIONS):
        neighbour = table.neighbours[ACTIONS * state + action]
        if neighbour != state:
            _rescore(table, neighbour, rule)


@helper
def _sum_of_others(x: Vector) -> tuple[Vector, Vector]:
    """For each action, the sum over the other three; and the sum over all."""
    partner = swap_pairs(x)
    far = swap_halves(x + partner)
    return partner + far, x + partner + far


@helper
def set_q(table: Table, state: int, action: int, new_q: float, rule: Learning) -> None:
    """Change one value, and everything that depends on it."""
    q = with_lane(table.q[state], action, new_q)
    table.q[state] = q
    top, old_worth = highest(q), table.worth[state]
    outlook = top
    if rule.pessimism != 0.0:
        outlook = (1.0 - rule.pessimism) * top - rule.pessimism * highest(0.0 - q)
    table.worth[state] = rule.gamma * outlook

    shortfall = q - top
    weight, _ = exp_and_expm1(larger(rule.beta * shortfall, _LOWEST_LOG_WEIGHT))
    other_weight, total = _sum_of_others(weight)
    other_shortfall, total_shortfall = _sum_of_others(weight * shortfall)
    share = 1.0 / total
    table.policy[state] = weight * share
    table.complement[state] = other_weight * share
    table.advantage[state] = (other_weight * shortfall - other_shortfall) * share
    table.value[state] = top + (total_shortfall * share)[0]

    _rescore(table, state, rule)
    if table.worth[state] != old_worth:
        rescore_neighbours(table, state, rule)


@helper
def back_up(table: Table, pair: int, rule: Learning, news: bool) -> None:
    """Eq. 1, from the pair's remembered outcome. `news` says that this memory has just changed."""
    q = table.q.flat[pair]
    target = table.reward.flat[pair] + table.worth[table.leads_to[pair]]
    new_q = q + rule.alpha * (target - q)
    if news or new_q != q:
        set_q(table, pair // ACTIONS, pair % ACTIONS, new_q, rule)


@helper
def remember(table: Table, pair: int, arrival: int, reward: float) -> bool:
    """Store a pair's outcome, and say whether it is news. A backup of the pair must follow."""
    news = bool(
        (table.barred.flat[pair] != 0.0)
        | (table.leads_to[pair] != arrival)
        | (table.reward.flat[pair] != reward)
    )
    if news:
        table.barred.flat[pair], table.reward.flat[pair] = 0.0, reward
        table.leads_to[pair] = arrival
    return news


@helper
def forget(table: Table, grid: Grid, known_map: bool) -> None:
    """Start a run: Q is 0, and nothing is remembered but, perhaps, the map."""
    for block in range(len(table.best_gain)):
        table.best_gain[block] = -math.inf
    for state in range(len(table.q)):
        table.q[state] = table.advantage[state] = table.reward[state] = 0.0
        table.policy[state], table.complement[state] = 1 / ACTIONS, 1 - 1 / ACTIONS
        table.value[state] = table.worth[state] = 0.0
        blank = 0.0 if known_map and not grid.is_terminal[state] else -math.inf
        table.barred[state] = table.gain[state] = table.best_gain.flat[state] = blank
    for pair in range(len(grid.moves)):
        table.leads_to[pair] = grid.moves[pair]


@helper
def draw_action(table: Table, state: int, u: float) -> int:
    """The action of the softmax (Eq. 24) on which the uniform draw `u` falls."""
    p, pair = table.policy.flat, ACTIONS * state
    two = p[pair] + p[pair + 1]
    return int(u >= p[pair]) + int(u >= two) + int(u >= two + p[pair + 2])
