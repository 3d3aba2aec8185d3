"""What the agent knows: Q, each pair's last outcome, and the gain of replaying it.

This is the plain table. It serves any world and any rules, and calls the equations for one pair at
a time. A pair's gain depends only on the Q of its own state and of the state that it leads to, so
it is kept until one of those changes.

The functions marked @interface are those that a tuned table may replace. Their `settings` are what
`settings_of` gives for that table: here, the run's record itself.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Run
from ennui_kernels.compiler import helper, interface, subroutine
from ennui_kernels.replay.equations import RESIDUAL, backup, gain, residual_gain, target
from ennui_kernels.replay.links import link, unlink
from ennui_kernels.replay.world import World
from ennui_kernels.simd import rolled
from ennui_kernels.softmax import softmax_weight

NONE = -1
"""Stands for no state, pair, action or episode."""


class Table(NamedTuple):
    """Every table has `voi` and the first five fields, which the agent and its search read.

    A tuned one may have rows to spare, and anything in `leads_to` until a pair is remembered.
    """

    q: Floats  # these four have an entry a pair
    reward: Floats  # as remembered
    leads_to: Integers  # as remembered, or NONE
    gain: Floats  # -inf where a pair cannot be replayed
    value: Floats  # V of each state
    offered_q: Floats  # by state and action: Q, or -inf where the action is not offered
    weight: Floats  # by state and action, in proportion to the policy
    voi: Floats  # of each state
    first_in: Integers  # of each state: the first of a linked list of the pairs that lead to it
    next_in: Integers  # of each pair: the next in its list, or NONE
    q_copy: Floats  # room for what a rule is given


def new_table(states: int, actions: int) -> Table:
    """Allocate a plain table. `forget` readies it for a run."""
    pairs = states * actions
    return Table(
        q=np.zeros(pairs),
        reward=np.zeros(pairs),
        leads_to=np.zeros(pairs, np.int64),
        gain=np.zeros(pairs),
        value=np.zeros(states),
        offered_q=np.zeros((states, actions)),
        weight=np.zeros((states, actions)),
        voi=np.zeros(states),
        first_in=np.zeros(states, np.int64),
        next_in=np.zeros(pairs, np.int64),
        q_copy=np.zeros(actions),
    )


@interface
def action_count(table: Any) -> int:
    """Count the actions of the world, whether or not a given state offers them."""
    return int(table.offered_q.shape[1])


@interface
def settings_of(table: Any, run: Run) -> Any:
    """Give the run's parameters in the form that the table's other functions take."""
    return run


# Learning


@interface
def forget(table: Any, world: World, known_map: bool, settings: Any) -> None:
    """Start a run: Q is 0, and nothing is remembered but, perhaps, the map."""
    states, actions = world.offered.shape
    for state in range(states):
        table.first_in[state] = NONE
        table.voi[state] = 0.0
    for state in range(states):
        for action in range(actions):
            pair = actions * state + action
            is_offered = world.offered[state, action]
            table.q[pair] = 0.0
            table.reward[pair] = 0.0
            table.leads_to[pair] = NONE
            table.offered_q[state, action] = 0.0 if is_offered else -math.inf
            if is_offered and known_map:
                remember(table, pair, world.next_state[pair], 0.0)
    refresh_all(table, settings)


@interface
def see(table: Any, state: int, offered: Flags, settings: Any) -> None:
    """Learn which actions a state offers."""
    has_changed = False
    for action in rolled(len(offered)):
        was_offered = table.offered_q[state, action] > -math.inf
        if offered[action] != was_offered:
            q = table.q[len(offered) * state + action]
            table.offered_q[state, action] = q if offered[action] else -math.inf
            has_changed = True
    if has_changed:
        refresh(table, state, settings)


@interface
def remember(table: Any, pair: int, arrival: int, reward: float) -> None:
    """Store a pair's outcome. A backup of the pair must follow, to bring its gain up to date."""
    table.reward[pair] = reward
    old_arrival = table.leads_to[pair]
    if old_arrival == arrival:
        return
    if old_arrival != NONE:
        unlink(table.first_in, table.next_in, old_arrival, pair)
    link(table.first_in, table.next_in, arrival, pair)
    table.leads_to[pair] = arrival


@interface
def back_up(table: Any, pair: int, settings: Any) -> None:
    """Move a pair's Q toward its remembered outcome (Eq. 1)."""
    new_q = backup(table.q[pair], _target_of(table, pair, settings), settings.alpha)
    if new_q != table.q[pair]:
        change_q(table, pair, new_q, settings)
    else:  # only its outcome can be new
        table.gain[pair] = _gain_of(table, pair, settings)


@interface
def error_of(table: Any, pair: int, settings: Any) -> float:
    """Find how far a remembered pair's target is above its Q, which is δ of Eq. 1."""
    return float(_target_of(table, pair, settings) - table.q[pair])


@interface
def change_q(table: Any, pair: int, new_q: float, settings: Any) -> None:
    """Set the Q of a pair that its state offers."""
    state, action = divmod(pair, action_count(table))
    table.q[pair] = new_q
    table.offered_q[state, action] = new_q
    refresh(table, state, settings)


@helper
def voi_of(table: Any, state: int) -> float:
    """Give the VOI that a terminal state now carries."""
    return float(table.voi[state])


@helper
def set_voi(table: Any, state: int, voi: float, settings: Any) -> None:
    """Change the VOI that a terminal state carries."""
    table.voi[state] = voi
    refresh(table, state, settings)


@interface
def change_settings(table: Any, before: Any, settings: Any) -> None:
    """Bring the table up to date as a phase begins. A rule may read any parameter."""
    refresh_all(table, settings)


# What follows from Q: the policy, V and the gains


@interface
def refresh_all(table: Any, settings: Any) -> None:
    """Compute every policy, V and gain again."""
    for state in range(len(table.value)):
        refresh(table, state, settings)


@interface
def refresh(table: Any, state: int, settings: Any) -> None:
    """Compute again all that depends on a state's Q, its actions or its VOI."""
    _refresh(table, state, settings)  # a call, where an interface would be inlined


@subroutine
def _refresh(table: Table, state: int, settings: Any) -> None:
    """Compute a state's policy and gains again, and the gains of the pairs that lead into it."""
    actions = action_count(table)
    _set_policy(table, state, settings.beta)
    for pair in range(actions * state, actions * (state + 1)):
        table.gain[pair] = _gain_of(table, pair, settings)
    pair = table.first_in[state]
    while pair != NONE:
        table.gain[pair] = _gain_of(table, pair, settings)
        pair = table.next_in[pair]


@helper
def _set_policy(table: Table, state: int, beta: float) -> None:
    """Set a state's softmax weights (Eq. 24), and V, which is Q averaged under them."""
    q = table.offered_q[state]
    top = max(q)
    total = 0.0
    weighted_q = 0.0
    for action in range(len(q)):
        weight = 0.0
        if q[action] > -math.inf:
            weight = softmax_weight(q[action], top, beta)
            total += weight
            weighted_q += weight * q[action]
        table.weight[state, action] = weight
    table.value[state] = weighted_q / total if total else 0.0


@helper
def _target_of(table: Table, pair: int, run: Run) -> float:
    """Compute the target of a remembered pair."""
    arrival = table.leads_to[pair]
    reward = table.reward[pair]
    offered_count = _copy_offered_q(table, arrival)
    if offered_count == 0:
        reward += table.voi[arrival]
    found = float(target(run, reward, table.q_copy[:offered_count]))
    if not math.isfinite(found):
        raise FloatingPointError("the rule target gave NaN or an infinity.")
    return found


@helper
def _gain_of(table: Table, pair: int, run: Run) -> float:
    """Compute the gain of backing a pair up, or give -inf if it cannot be replayed."""
    state, action = divmod(pair, action_count(table))
    if table.leads_to[pair] == NONE or table.offered_q[state, action] == -math.inf:
        return -math.inf
    q = table.q[pair]
    own_target = _target_of(table, pair, run)
    new_q = backup(q, own_target, run.alpha)
    if run.gain == RESIDUAL:
        if new_q == q:  # or a residual too small to move Q would be replayed for ever
            return 0.0
        return float(residual_gain(q, own_target, run.rho))

    place_among_offered = 0
    for earlier in range(action):
        if table.offered_q[state, earlier] > -math.inf:
            place_among_offered += 1
    offered_count = _copy_offered_q(table, state)
    found = float(gain(run, table.q_copy[:offered_count], place_among_offered, new_q))
    if math.isnan(found) or found == math.inf:
        raise FloatingPointError("the rule gain gave NaN or +inf.")
    return found


@helper
def _copy_offered_q(table: Table, state: int) -> int:
    """Copy the Q of the actions that a state offers to the front of `q_copy`, and count them.

    A rule is given this copy, so it cannot harm the table by writing to its argument.
    """
    count = 0
    for q in table.offered_q[state]:
        if q > -math.inf:
            table.q_copy[count] = q
            count += 1
    return count


# Acting


@interface
def draw_action(table: Any, state: int, draw: float) -> int:
    """Find the action of the policy on which a uniform draw from [0, 1) falls."""
    weight = table.weight[state]
    total = 0.0
    for action in rolled(len(weight)):
        total += weight[action]
    mark = draw * total
    below = 0.0
    chosen = 0
    for action in rolled(len(weight)):
        if below <= mark and weight[action] > 0.0:
            chosen = action
        below += weight[action]
    return chosen


@interface
def log_policy(table: Any, state: int, action: int, beta: float) -> float:
    """Compute the log probability of an action. It stays finite where the weight rounds to 0."""
    q = table.offered_q[state]
    weight = table.weight[state]
    top = -math.inf
    total = 0.0
    for other in rolled(len(q)):
        top = max(top, q[other])
        total += weight[other]
    return float(beta * (q[action] - top) - math.log(total))
