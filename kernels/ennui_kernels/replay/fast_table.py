"""The table of `table.py`, tuned for the default target and gains, in any maze or world.

Here is its interface. `fast_layout` has its arrays, and `fast_scoring` computes its gains.
"""

import math

import numpy as np

from ennui_kernels.arrays import Flags, Records, Run
from ennui_kernels.compiler import tuned
from ennui_kernels.replay import table as plain
from ennui_kernels.replay.equations import (
    POLICY,
    RESIDUAL,
    backup,
    replaced_rules,
)
from ennui_kernels.replay.fast_gain import only_offered
from ennui_kernels.replay.fast_layout import (
    MOST_ACTIONS,
    FastTable,
    Learning,
    end_of_list,
    lead_to,
    state_and_action,
    target_of,
)
from ennui_kernels.replay.fast_scoring import (
    renew_future,
    renew_policy,
    rescore,
    set_gain,
    set_gains,
    set_q,
    set_q_alone,
)
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.world import World
from ennui_kernels.simd import (
    highest,
    rolled,
    splat_like,
    sums_of_lanes,
    vectors,
    width_mark,
    with_lane,
)


def covers(runs: Records, actions: int) -> bool:
    """Tell whether this table serves these runs, in a world of so many actions.

    It serves gain by Eq. 6 or 14, under the default target. Eq. 8 is no part of a table.
    """
    return (
        bool(runs["tuned"].all())
        and set(runs["gain"].ravel().tolist()) <= {POLICY, RESIDUAL}
        and replaced_rules(runs) <= {"evb_c"}
        and actions <= MOST_ACTIONS
    )


def new_fast_table(worlds: World, needs_gains: bool = True) -> FastTable:
    """Allocate the table for a run's worlds. `forget` readies it for a run."""
    _, states, actions = worlds.offered.shape
    rows = states + 1
    q, reward, gain, weight, rival_weight, lead = vectors(6, rows, width=actions)
    offered, remembered, replayable = vectors(3, rows, width=actions)
    value, future = vectors(2, rows, width=1)
    leads_to, first_in, next_in = np.zeros((3, rows * actions), np.uint32)
    return FastTable(
        q=q,
        reward=reward,
        leads_to=leads_to,
        gain=gain,
        value=value,
        best_gain=new_rows(rows),
        future=future,
        voi=np.zeros(rows),
        weight=weight,
        rival_weight=rival_weight,
        lead=lead,
        offered=offered,
        remembered=remembered,
        replayable=replayable,
        first_in=first_in,
        next_in=next_in,
        offers_change=bool((worlds.offered != worlds.offered[0]).any()),
        needs_gains=needs_gains,
        actions=width_mark(actions),
    )


# The interface of `table.py`


@tuned(plain.action_count, FastTable)
def _action_count(table: FastTable) -> int:
    return len(table.actions)


@tuned(plain.settings_of, FastTable)
def _learning_of(table: FastTable, run: Run) -> Learning:
    return Learning(run.alpha, run.beta, run.gamma, run.pessimism, run.gain == RESIDUAL, run.rho)


@tuned(plain.change_settings, FastTable)
def _change_learning(table: FastTable, before: Learning, learning: Learning) -> None:
    """Compute everything again only if a setting that it depends on has changed."""
    if before != learning:
        plain.refresh_all(table, learning)


@tuned(plain.forget, FastTable)
def _forget(table: FastTable, world: World, known_map: bool, learning: Learning) -> None:
    states = len(world.offered)
    actions = len(table.actions)
    for pair in rolled(len(table.first_in)):
        table.first_in[pair] = end_of_list(table)
        table.next_in[pair] = end_of_list(table)
    for state in rolled(states):
        for action in rolled(actions):
            pair = actions * state + action
            table.offered.flat[pair] = world.offered[state, action]
            table.leads_to[pair] = state
            # Even if the map is not known, this spares most first moves a change of list.
            if world.offered[state, action]:
                lead_to(table, pair, world.next_state[pair])

    for block in rolled(len(table.best_gain)):
        table.best_gain[block] = -math.inf
    for state in rolled(states + 1):
        offered = table.offered[state]
        table.q[state] = 0.0
        table.reward[state] = 0.0
        table.future.flat[state] = 0.0
        table.voi[state] = 0.0
        table.remembered[state] = offered * (1.0 if known_map else 0.0)
        table.replayable[state] = table.remembered[state]
        table.weight[state] = offered
        table.rival_weight[state], _ = sums_of_lanes(offered)
        table.lead[state] = 0.0
        table.value.flat[state] = 0.0
        set_gains(table, state, table.q[state])
    table.rival_weight[states] = 1.0  # the idle state is gathered, and must not divide 0 by 0


@tuned(plain.see, FastTable)
def _see(table: FastTable, state: int, offered: Flags, learning: Learning) -> None:
    if not table.offers_change:
        return
    seen = splat_like(table.q, 0.0)
    for action in range(len(seen)):
        seen = with_lane(seen, action, 1.0 if offered[action] else 0.0)
    if highest(abs(seen - table.offered[state])) > 0.0:
        table.offered[state] = seen
        table.replayable[state] = seen * table.remembered[state]
        plain.refresh(table, state, learning)


@tuned(plain.remember, FastTable)
def _remember(table: FastTable, pair: int, arrival: int, reward: float) -> None:
    if table.leads_to[pair] != arrival:
        lead_to(table, pair, arrival)
    # A needless store of one number would stall the next load of its vector.
    if table.remembered.flat[pair] == 0.0 or table.reward.flat[pair] != reward:
        table.remembered.flat[pair] = 1.0
        table.replayable.flat[pair] = 1.0
        table.reward.flat[pair] = reward


@tuned(plain.error_of, FastTable)
def _error_of(table: FastTable, pair: int, learning: Learning) -> float:
    return float(target_of(table, pair) - table.q.flat[pair])


@tuned(plain.back_up, FastTable)
def _back_up(table: FastTable, pair: int, learning: Learning) -> None:
    q = table.q.flat[pair]
    state, action = state_and_action(table, pair)
    new_q = backup(q, target_of(table, pair), learning.alpha)
    if new_q != q:
        set_q(table, state, action, new_q, learning)
    elif table.gain.flat[pair] != 0.0:  # its outcome is new
        set_gain(table, state, action, 0.0)


@tuned(plain.change_q, FastTable)
def _change_q(table: FastTable, pair: int, new_q: float, learning: Learning) -> None:
    state, action = state_and_action(table, pair)
    if table.needs_gains:
        set_q(table, state, action, new_q, learning)
    else:
        set_q_alone(table, state, action, new_q, learning)


@tuned(plain.refresh, FastTable)
def _refresh(table: FastTable, state: int, learning: Learning) -> None:
    renew_future(table, state, learning)
    rescore(table, state, learning, True)


@tuned(plain.refresh_all, FastTable)
def _refresh_all(table: FastTable, learning: Learning) -> None:
    states = len(table.q) - 1
    for state in rolled(states):
        renew_future(table, state, learning)
    for state in rolled(states):
        rescore(table, state, learning, False)


@tuned(plain.draw_action, FastTable)
def _draw_action(table: FastTable, state: int, draw: float) -> int:
    actions = len(table.actions)
    first_pair = actions * state
    total = table.weight.flat[first_pair]
    for action in range(1, actions):
        total += table.weight.flat[first_pair + action]
    mark = draw * total
    # Count the boundaries that the mark has passed. Branches on a random number would mispredict.
    boundary = table.weight.flat[first_pair]
    passed = 0
    for action in range(1, actions):
        passed += int(mark >= boundary)
        boundary += table.weight.flat[first_pair + action]
    return passed


@tuned(plain.log_policy, FastTable)
def _log_policy(table: FastTable, state: int, action: int, beta: float) -> float:
    if math.isnan(table.value.flat[state]):  # as `set_q_alone` leaves it
        renew_policy(table, state, beta)
    weight = table.weight[state]
    total = weight[0] + table.rival_weight[state][0]
    top = highest(only_offered(table.q[state], table.offered[state]))
    shortfall = table.q.flat[len(weight) * state + action] - top
    return float(beta * shortfall - math.log(total / highest(weight)))
