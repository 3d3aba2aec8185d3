"""What the agent knows: Q, each pair's last outcome, and the gain of replaying it.

This table serves any world. A backup changes only the gains of its own state and, if that state's
future value moved, of the pairs remembered as leading there, so only those are computed again.
`grid_table` does the same for a grid, behind the calls marked @interface.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers
from ennui_kernels.compiler import helper, interface, subroutine
from ennui_kernels.replay.equations import backup, future_value, gain, residual_gain
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.world import World
from ennui_kernels.simd import Vectors, rolled
from ennui_kernels.softmax import MODERATE, Rivals, rivals_of, softmax_weight

NONE = -1


class Learning(NamedTuple):
    alpha: float
    beta: float
    gamma: float
    pessimism: float
    by_residual: bool  # Eq. 14 in place of Eq. 6
    rho: float
    slips: bool  # a pair may be remembered as leading to any neighbour


class Table(NamedTuple):
    """The first seven fields are those that the agent reads, in either table."""

    q: Floats  # these four have an entry a pair
    reward: Floats  # as remembered
    leads_to: Integers  # as remembered, or NONE
    gain: Floats  # -inf where a pair cannot be replayed
    best_gain: Vectors  # of each state, laid out like a row of the successor representation
    value: Floats  # V
    future: Floats  # what arriving in a state adds to a target: γ max Q, or a terminal one's VOI
    offered_q: Floats  # by state and action: Q, or -inf where the action was not offered
    weight: Floats  # in proportion to the policy
    standing: Floats  # a row a pair: its weight at its rivals' level, then its Rivals
    voi: Floats
    first_in: Integers  # the pairs that lead to a state are a linked list
    next_in: Integers


def new_table(states: int, actions: int) -> Table:
    pairs = states * actions
    return Table(
        q=np.zeros(pairs),
        reward=np.zeros(pairs),
        leads_to=np.zeros(pairs, np.int64),
        gain=np.zeros(pairs),
        best_gain=new_rows(states),
        value=np.zeros(states),
        future=np.zeros(states),
        offered_q=np.zeros((states, actions)),
        weight=np.zeros((states, actions)),
        standing=np.zeros((pairs, 4)),
        voi=np.zeros(states),
        first_in=np.zeros(states, np.int64),
        next_in=np.zeros(pairs, np.int64),
    )


@interface
def action_count(table: Any) -> int:
    return int(table.offered_q.shape[1])


@helper
def target_of(table: Any, pair: int) -> float:
    return float(table.reward.flat[pair] + table.future.flat[table.leads_to[pair]])


@helper
def _score(table: Table, state: int, action: int, rule: Learning) -> None:
    pair = action_count(table) * state + action
    if table.leads_to[pair] == NONE or table.offered_q[state, action] == -math.inf:
        table.gain[pair] = -math.inf
        return
    q, target, standing = table.q[pair], target_of(table, pair), table.standing[pair]
    new_q, rivals = backup(q, target, rule.alpha), Rivals(standing[1], standing[2], standing[3])
    if new_q == q:  # or a residual too small to move Q would be replayed for ever
        table.gain[pair] = 0.0
    elif rule.by_residual:
        table.gain[pair] = residual_gain(q, target, rule.rho)
    elif rivals.weight == 0.0:  # the only action
        table.gain[pair] = 0.0
    else:
        table.gain[pair] = gain(q, standing[0], new_q, rivals, rule.beta)


@helper
def _find_best_gain(table: Table, state: int) -> None:
    best, first = -math.inf, action_count(table) * state
    for action in rolled(action_count(table)):
        best = max(best, table.gain[first + action])
    table.best_gain.flat[state] = best


@helper
def _set_standing(table: Table, pair: int, weight: float, rivals: Rivals) -> None:
    row = table.standing[pair]
    row[0], row[1], row[2], row[3] = weight, rivals.level, rivals.weight, rivals.value


@helper
def _set_policy(table: Table, state: int, rule: Learning) -> None:
    """The state's softmax, V and future value, and each action's standing against its rivals."""
    q, weight, first = table.offered_q[state], table.weight[state], action_count(table) * state
    best, lowest = 0, math.inf
    for action in rolled(len(q)):
        best = action if q[action] > q[best] else best
        lowest = min(lowest, q[action]) if q[action] > -math.inf else lowest
    top = q[best]
    if top == -math.inf:
        table.value[state], table.future[state] = 0.0, table.voi[state]
        return
    others = shortfall = 0.0
    for action in rolled(len(q)):
        weight[action] = action == best
        if action != best and q[action] > -math.inf:
            weight[action] = softmax_weight(q[action], top, rule.beta)
            others += weight[action]
            shortfall += weight[action] * (q[action] - top)
    table.value[state] = top + shortfall / (1.0 + others)
    table.future[state] = future_value(top, lowest, rule.gamma, rule.pessimism)
    for action in rolled(len(q)):
        if action != best and q[action] > -math.inf:
            rest = 1.0 + (others - weight[action])
            value = top + (shortfall - weight[action] * (q[action] - top)) / rest
            _set_standing(table, first + action, weight[action], Rivals(top, rest, value))
    if others > math.exp(-MODERATE):
        _set_standing(table, first + best, 1.0, Rivals(top, others, top + shortfall / others))
    else:  # its rivals' weights vanish at its own level
        rivals = rivals_of(q, best, rule.beta)
        _set_standing(table, first + best, softmax_weight(top, rivals.level, rule.beta), rivals)


@subroutine
def _refresh(table: Table, state: int, rule: Learning) -> None:
    """Bring up to date all that depends on the state's Q, its actions or its VOI."""
    old_future, actions = table.future[state], action_count(table)
    _set_policy(table, state, rule)
    for action in rolled(actions):
        _score(table, state, action, rule)
    _find_best_gain(table, state)
    pair = table.first_in[state] if table.future[state] != old_future else NONE
    while pair != NONE:
        origin = pair // actions
        _score(table, origin, pair - actions * origin, rule)
        _find_best_gain(table, origin)
        pair = table.next_in[pair]


@interface
def remember(table: Any, pair: int, arrival: int, reward: float) -> None:
    """Store a pair's outcome. A backup of the pair must follow."""
    table.reward[pair], before = reward, table.leads_to[pair]
    if before == arrival:
        return
    if before != NONE and table.first_in[before] == pair:
        table.first_in[before] = table.next_in[pair]
    elif before != NONE:
        link = table.first_in[before]
        while table.next_in[link] != pair:
            link = table.next_in[link]
        table.next_in[link] = table.next_in[pair]
    table.leads_to[pair], table.next_in[pair] = arrival, table.first_in[arrival]
    table.first_in[arrival] = pair


@interface
def back_up(table: Any, pair: int, rule: Learning) -> None:
    """Move a pair's Q towards its remembered outcome."""
    state = pair // action_count(table)
    action = pair - action_count(table) * state
    new_q = backup(table.q[pair], target_of(table, pair), rule.alpha)
    if new_q != table.q[pair]:
        table.q[pair] = table.offered_q[state, action] = new_q
        _refresh(table, state, rule)
    elif table.gain[pair] != 0.0:  # its outcome is new
        table.gain[pair] = 0.0
        _find_best_gain(table, state)


@interface
def see(table: Any, state: int, offered: Flags, rule: Learning) -> None:
    """Learn which actions a state offers."""
    changed = False
    for action in rolled(len(offered)):
        if offered[action] != (table.offered_q[state, action] > -math.inf):
            q = table.q[len(offered) * state + action]
            table.offered_q[state, action], changed = q if offered[action] else -math.inf, True
    if changed:
        _refresh(table, state, rule)


@interface
def set_voi(table: Any, state: int, voi: float, rule: Learning) -> None:
    table.voi[state] = voi
    _refresh(table, state, rule)


@interface
def rescore_all(table: Any, rule: Learning) -> None:
    """For when the rule of learning has changed."""
    for state in range(len(table.value)):
        _refresh(table, state, rule)


@interface
def forget(table: Any, world: World, known_map: bool, rule: Learning) -> None:
    """Start a run: Q is 0, and nothing is remembered but, perhaps, the map."""
    states, actions = world.offered.shape
    for block in range(len(table.best_gain)):
        table.best_gain[block] = -math.inf
    for state in range(states):
        table.first_in[state], table.voi[state], table.future[state] = NONE, 0.0, 0.0
    for state in range(states):
        for action in range(actions):
            pair, offered = actions * state + action, world.offered[state, action]
            table.q[pair], table.reward[pair], table.leads_to[pair] = 0.0, 0.0, NONE
            table.offered_q[state, action] = 0.0 if offered else -math.inf
            if offered and known_map:
                remember(table, pair, world.moves[pair], 0.0)
    rescore_all(table, rule)


@interface
def draw_action(table: Any, state: int, u: float) -> int:
    """The action of the softmax on which the uniform draw `u` falls."""
    weight, total = table.weight[state], 0.0
    for action in rolled(len(weight)):
        total += weight[action]
    mark, below, chosen = u * total, 0.0, 0
    for action in rolled(len(weight)):
        chosen = action if below <= mark and weight[action] > 0.0 else chosen
        below += weight[action]
    return chosen


@interface
def log_policy(table: Any, state: int, action: int, beta: float) -> float:
    q, weight, top, total = table.offered_q[state], table.weight[state], -math.inf, 0.0
    for other in rolled(len(q)):
        top, total = max(top, q[other]), total + weight[other]
    return float(beta * (q[action] - top) - math.log(total))
