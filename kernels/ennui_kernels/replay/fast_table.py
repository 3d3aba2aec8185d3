"""The table of `table.py`, tuned for the default target and gain, in any world.

The default target is a reward plus one number of the next state, its future value. The default gain
sees a state's other actions only as `Rivals`. Both are kept, so that scoring a pair takes one
exponential, and the pairs that lead to a state are scored again only if its future value moved.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ennui_kernels.arrays import Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, subroutine, tuned
from ennui_kernels.replay import table as plain
from ennui_kernels.replay.equations import (
    POLICY,
    RESIDUAL,
    backup,
    future_value,
    gain_against_rivals,
    replaced_rules,
    residual_gain,
)
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.table import NONE, action_count
from ennui_kernels.simd import Vectors, rolled
from ennui_kernels.softmax import MODERATE, Rivals, rivals_of, softmax_weight


def covers(runs: Records) -> bool:
    """Tell whether this table serves these runs.

    It serves gain by Eq. 6 or 14, under the default target. Eq. 8 is no part of a table.
    """
    return (
        bool(runs["tuned"].all())
        and set(runs["gain"].ravel().tolist()) <= {POLICY, RESIDUAL}
        and replaced_rules(runs) <= {"evb_c"}
    )


class Learning(NamedTuple):
    """The settings of a tuned table. Unlike a record's fields, they can stay in registers."""

    alpha: float
    beta: float
    gamma: float
    pessimism: float
    by_residual: bool  # Eq. 14 in place of Eq. 6
    rho: float
    has_slipped: bool  # so a pair may be remembered as leading to any neighbour


class FastTable(NamedTuple):
    """The fields of `Table`, and three more."""

    q: Floats
    reward: Floats
    leads_to: Integers
    gain: Floats
    value: Floats
    offered_q: Floats
    weight: Floats
    voi: Floats
    first_in: Integers
    next_in: Integers
    best_gain: Vectors  # of each state, laid out like a row of the successor representation
    future: Floats  # what arriving in a state adds to a target: γ max Q, or a terminal one's VOI
    rivals: Floats  # a row a pair: its own weight at its rivals' level, then its Rivals


def new_fast_table(states: int, actions: int) -> FastTable:
    """Allocate the table. `forget` readies it for a run."""
    shared = plain.new_table(states, actions)._asdict()
    del shared["q_copy"]
    best_gain = new_rows(states)
    best_gain[:] = -math.inf  # the lanes past the last state stay so
    return FastTable(
        **shared,
        best_gain=best_gain,
        future=np.zeros(states),
        rivals=np.zeros((states * actions, 4)),
    )


@tuned(plain.settings_of, FastTable)
def learning_of(table: Any, run: Run, has_slipped: bool) -> Learning:
    """Copy out all that the default target and gain read."""
    by_residual = run.gain == RESIDUAL
    return Learning(
        run.alpha, run.beta, run.gamma, run.pessimism, by_residual, run.rho, has_slipped
    )


@tuned(plain.change_settings, FastTable)
def change_learning(table: Any, before: Learning, learning: Learning) -> None:
    """Compute everything again only if a setting that it depends on has changed."""
    if before != learning:
        plain.refresh_all(table, learning)


@helper
def target_of(table: Any, pair: int) -> float:
    """Compute the default target of a remembered pair."""
    return float(table.reward.flat[pair] + table.future.flat[table.leads_to[pair]])


@tuned(plain.error_of, FastTable)
def error_of(table: Any, pair: int, learning: Learning) -> float:
    return float(target_of(table, pair) - table.q.flat[pair])


@tuned(plain.back_up, FastTable)
def _back_up(table: FastTable, pair: int, learning: Learning) -> None:
    state = pair // action_count(table)
    action = pair - action_count(table) * state
    new_q = backup(table.q[pair], target_of(table, pair), learning.alpha)
    if new_q != table.q[pair]:
        table.q[pair] = new_q
        table.offered_q[state, action] = new_q
        _refresh_state(table, state, learning)
    elif table.gain[pair] != 0.0:  # its outcome is new
        table.gain[pair] = 0.0
        _set_best_gain(table, state)


@tuned(plain.refresh, FastTable)
def _refresh(table: FastTable, state: int, learning: Learning) -> None:
    _refresh_state(table, state, learning)  # a call, where a tuned function would be inlined


@subroutine
def _refresh_state(table: FastTable, state: int, learning: Learning) -> None:
    """Compute again all that depends on a state's Q, its actions or its VOI."""
    old_future = table.future[state]
    actions = action_count(table)
    _set_policy(table, state, learning)
    for action in rolled(actions):
        _set_gain(table, state, action, learning)
    _set_best_gain(table, state)
    if table.future[state] == old_future:
        return
    pair = table.first_in[state]
    while pair != NONE:
        origin = pair // actions
        _set_gain(table, origin, pair - actions * origin, learning)
        _set_best_gain(table, origin)
        pair = table.next_in[pair]


@helper
def _set_policy(table: FastTable, state: int, learning: Learning) -> None:
    """Set a state's softmax weights, its V and its future value, and each action's rivals."""
    q = table.offered_q[state]
    weight = table.weight[state]
    first_pair = action_count(table) * state

    best = 0
    lowest = math.inf
    for action in rolled(len(q)):
        if q[action] > q[best]:
            best = action
        if q[action] > -math.inf:
            lowest = min(lowest, q[action])
    top = q[best]
    if top == -math.inf:  # a terminal state
        table.value[state] = 0.0
        table.future[state] = table.voi[state]
        return

    # The best action has the weight 1. These sum over the others.
    others = 0.0
    shortfall = 0.0
    for action in rolled(len(q)):
        weight[action] = 1.0 if action == best else 0.0
        if action != best and q[action] > -math.inf:
            weight[action] = softmax_weight(q[action], top, learning.beta)
            others += weight[action]
            shortfall += weight[action] * (q[action] - top)
    table.value[state] = top + shortfall / (1.0 + others)
    table.future[state] = future_value(top, lowest, learning.gamma, learning.pessimism)

    for action in rolled(len(q)):
        if action != best and q[action] > -math.inf:
            rival_weight = 1.0 + (others - weight[action])
            rival_shortfall = shortfall - weight[action] * (q[action] - top)
            rivals = Rivals(top, rival_weight, top + rival_shortfall / rival_weight)
            _store_rivals(table, first_pair + action, weight[action], rivals)
    if others > math.exp(-MODERATE):
        _store_rivals(table, first_pair + best, 1.0, Rivals(top, others, top + shortfall / others))
    else:  # the best action's rivals vanish at its own level, so take theirs
        rivals = rivals_of(q, best, learning.beta)
        own_weight = softmax_weight(top, rivals.level, learning.beta)
        _store_rivals(table, first_pair + best, own_weight, rivals)


@helper
def _store_rivals(table: FastTable, pair: int, own_weight: float, rivals: Rivals) -> None:
    row = table.rivals[pair]
    row[0] = own_weight
    row[1] = rivals.level
    row[2] = rivals.weight
    row[3] = rivals.value


@helper
def _set_gain(table: FastTable, state: int, action: int, learning: Learning) -> None:
    """Set a pair's gain, from its stored rivals and its next state's stored future value."""
    pair = action_count(table) * state + action
    if table.leads_to[pair] == NONE or table.offered_q[state, action] == -math.inf:
        table.gain[pair] = -math.inf
        return
    q = table.q[pair]
    target = target_of(table, pair)
    new_q = backup(q, target, learning.alpha)
    row = table.rivals[pair]
    rivals = Rivals(row[1], row[2], row[3])
    if new_q == q:  # or a residual too small to move Q would be replayed for ever
        table.gain[pair] = 0.0
    elif learning.by_residual:
        table.gain[pair] = residual_gain(q, target, learning.rho)
    elif rivals.weight == 0.0:  # the only action
        table.gain[pair] = 0.0
    else:
        table.gain[pair] = gain_against_rivals(q, row[0], new_q, rivals, learning.beta)


@helper
def _set_best_gain(table: FastTable, state: int) -> None:
    first_pair = action_count(table) * state
    best = -math.inf
    for action in rolled(action_count(table)):
        best = max(best, table.gain[first_pair + action])
    table.best_gain.flat[state] = best
