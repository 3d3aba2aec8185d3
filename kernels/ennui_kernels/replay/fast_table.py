"""The table of `table.py`, tuned for the default target and gains, in any maze or world.

A state's actions fill a SIMD vector, so that `fast_gain` scores them together. The default target
is a reward plus one number of the next state, its future value, which is kept.

When a state's Q changes, the pairs that lead into it are scored together as well, one for each
action. In a maze there are seldom more. Any others are then scored one at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from ennui_kernels.arrays import Flags, Floats, Integers, Records, Run
from ennui_kernels.compiler import helper, subroutine, tuned
from ennui_kernels.replay import fast_gain
from ennui_kernels.replay import table as plain
from ennui_kernels.replay.equations import (
    POLICY,
    RESIDUAL,
    backup,
    future_value,
    policy_gain,
    replaced_rules,
    residual_gain,
)
from ennui_kernels.replay.fast_gain import Policy, fused_gains, is_moderate, only_offered
from ennui_kernels.replay.links import link, unlink
from ennui_kernels.replay.successor import new_rows
from ennui_kernels.replay.world import World
from ennui_kernels.simd import (
    Vector,
    Vectors,
    exp_and_expm1,
    first_at_least,
    highest,
    if_less,
    join_three,
    larger,
    natural,
    rolled,
    splat_like,
    split_in_three,
    sums_of_lanes,
    vectors,
    width_mark,
    with_lane,
)
from ennui_kernels.softmax import MODERATE

_FEWEST_ACTIONS = 4  # a maze's. Narrower vectors would be no faster, and need compiling anew
_MOST_GATHERED = 16  # gathering costs the square of the lanes, so past this pairs go one at a time
_MOST_ACTIONS = 256  # wider ones take too long to compile


def covers(runs: Records, actions: int) -> bool:
    """Tell whether this table serves these runs, in a world of so many actions.

    It serves gain by Eq. 6 or 14, under the default target. Eq. 8 is no part of a table.
    """
    return (
        bool(runs["tuned"].all())
        and set(runs["gain"].ravel().tolist()) <= {POLICY, RESIDUAL}
        and replaced_rules(runs) <= {"evb_c"}
        and actions <= _MOST_ACTIONS
    )


def padded_action_count(actions: int) -> int:
    """Round a world's actions up to a vector's lanes. No state offers those that are added.

    A world that is too wide for this table keeps its own count.
    """
    if actions > _MOST_ACTIONS:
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
    actions: tuple[bool, ...]  # a `width_mark`


def new_fast_table(worlds: World) -> FastTable:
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
        table.first_in[pair] = _end_of_list(table)
        table.next_in[pair] = _end_of_list(table)
    for state in rolled(states):
        for action in rolled(actions):
            pair = actions * state + action
            table.offered.flat[pair] = world.offered[state, action]
            table.leads_to[pair] = state
            # Even if the map is not known, this spares most first moves a change of list.
            if world.offered[state, action]:
                _lead(table, pair, world.next_state[pair])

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
        _set_gains(table, state, table.q[state])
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
        _lead(table, pair, arrival)
    # A needless store of one number would stall the next load of its vector.
    if table.remembered.flat[pair] == 0.0 or table.reward.flat[pair] != reward:
        table.remembered.flat[pair] = 1.0
        table.replayable.flat[pair] = 1.0
        table.reward.flat[pair] = reward


@tuned(plain.error_of, FastTable)
def _error_of(table: FastTable, pair: int, learning: Learning) -> float:
    return float(_target_of(table, pair) - table.q.flat[pair])


@tuned(plain.back_up, FastTable)
def _back_up(table: FastTable, pair: int, learning: Learning) -> None:
    q = table.q.flat[pair]
    state, action = _state_and_action(table, pair)
    new_q = backup(q, _target_of(table, pair), learning.alpha)
    if new_q != q:
        set_q(table, state, action, new_q, learning)
    elif table.gain.flat[pair] != 0.0:  # its outcome is new
        _set_gain(table, state, action, 0.0)


@tuned(plain.change_q, FastTable)
def _change_q(table: FastTable, pair: int, new_q: float, learning: Learning) -> None:
    state, action = _state_and_action(table, pair)
    set_q(table, state, action, new_q, learning)


@tuned(plain.refresh, FastTable)
def _refresh(table: FastTable, state: int, learning: Learning) -> None:
    _renew_future(table, state, learning)
    _rescore(table, state, learning, True)


@tuned(plain.refresh_all, FastTable)
def _refresh_all(table: FastTable, learning: Learning) -> None:
    states = len(table.q) - 1
    for state in rolled(states):
        _renew_future(table, state, learning)
    for state in rolled(states):
        _rescore(table, state, learning, False)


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
    weight = table.weight[state]
    total = weight[0] + table.rival_weight[state][0]
    top = highest(only_offered(table.q[state], table.offered[state]))
    shortfall = table.q.flat[len(weight) * state + action] - top
    return float(beta * shortfall - math.log(total / highest(weight)))


# Where pairs lead


@helper
def _state_and_action(table: FastTable, pair: int) -> tuple[int, int]:
    return natural(pair) // len(table.actions), natural(pair) % len(table.actions)


@helper
def _end_of_list(table: FastTable) -> int:
    return len(table.actions) * (len(table.q) - 1)


@helper
def _lead(table: FastTable, pair: int, arrival: int) -> None:
    """Make a pair lead to `arrival`. One that leads back to its own state is in no list."""
    actions = len(table.actions)
    state, action = _state_and_action(table, pair)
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
def _inward(table: FastTable, values: Vectors, state: int) -> Vector:
    """Gather the values of the first pair of each action that leads into a state."""
    return _gather(table, values, table.first_in, state)


@helper
def _target_of(table: FastTable, pair: int) -> float:
    """Compute the default target of a remembered pair."""
    return float(table.reward.flat[pair] + table.future.flat[table.leads_to[pair]])


@helper
def _targets(table: FastTable, state: int) -> Vector:
    """Compute the default targets of a state's pairs."""
    return table.reward[state] + _gather(table, table.future, table.leads_to, state)


# Changing one Q


@helper
def set_q(table: FastTable, state: int, action: int, new_q: float, learning: Learning) -> None:
    """Change one Q, and everything that depends on it.

    Names that end in `_in` are of the pairs that `_inward` gathers.
    """
    q = with_lane(table.q[state], action, new_q)
    old_future = table.future.flat[state]
    future = _set_future(table, state, action, new_q, learning)
    table.q[state] = q
    if len(q) > _MOST_GATHERED:
        _rescore(table, state, learning, future != old_future)
        return

    q_in = _inward(table, table.q, state)
    target_in = _inward(table, table.reward, state) + future
    target = _targets(table, state)
    change = backup(q, target, learning.alpha) - q
    change_in = backup(q_in, target_in, learning.alpha) - q_in
    widest = larger(larger(abs(q), abs(change_in)), abs(change))
    if not is_moderate(learning.beta * widest):
        _rescore(table, state, learning, future != old_future)
        return

    # The usual case: the policy, the state's own gains and the inward ones share one exponential.
    exp, expm1 = exp_and_expm1(learning.beta * join_three(q, change, change_in))
    weight, growth, growth_in = split_in_three(exp)
    _, growth_less_1, growth_in_less_1 = split_in_three(expm1)

    policy_in = Policy(
        _inward(table, table.weight, state),
        _inward(table, table.rival_weight, state),
        _inward(table, table.lead, state),
    )
    replayable_in = _inward(table, table.replayable, state)
    policy = _set_policy(table, state, q, weight)
    if learning.by_residual:  # as in `_score`, there is none where Q would not move
        gains = if_less(0.0, abs(change), residual_gain(q, target, learning.rho), 0.0)
        gains_in = if_less(0.0, abs(change_in), residual_gain(q_in, target_in, learning.rho), 0.0)
    else:
        gains = fused_gains(change, policy, growth, growth_less_1)
        gains_in = fused_gains(change_in, policy_in, growth_in, growth_in_less_1)
    _set_gains(table, state, gains)

    gains_in = only_offered(gains_in, replayable_in)
    has_more_in = False
    for lane in range(len(q)):
        pair = table.first_in[natural(len(q) * state + lane)]
        _set_gain(table, pair // len(q), lane, gains_in[lane])
        has_more_in |= table.next_in[pair] != _end_of_list(table)
    if has_more_in:
        _score_inward(table, state, learning, 1)


@helper
def _set_future(
    table: FastTable, state: int, action: int, new_q: float, learning: Learning
) -> float:
    """Set and return a state's future value, given that one offered action's Q becomes `new_q`."""
    q = table.q[state]
    offered = table.offered[state]
    top_of_others = highest(with_lane(only_offered(q, offered), action, -math.inf))
    top = max(top_of_others, new_q)  # only this waits for `new_q`
    future = future_value(top, top, learning.gamma, 0.0)
    # This loop is an `if`. Written as one, LLVM would compute its body anyway, and wait for it.
    turns = 1 if learning.pessimism != 0.0 else 0
    for _ in rolled(turns):
        lowest = -highest(only_offered(0.0 - with_lane(q, action, new_q), offered))
        future = future_value(top, lowest, learning.gamma, learning.pessimism)
    table.future.flat[state] = future
    return future


@helper
def _set_policy(table: FastTable, state: int, q: Vector, weight: Vector) -> Policy:
    """Set a state's policy and its V, from its Q and their softmax weights."""
    policy, value = fast_gain.policy_and_value(q, table.offered[state], weight)
    table.weight[state] = policy.weight
    table.rival_weight[state] = policy.rival_weight
    table.lead[state] = policy.lead
    table.value.flat[state] = value
    return policy


# Computing a state again, under any settings


@subroutine
def _renew_future(table: FastTable, state: int, learning: Learning) -> None:
    """Compute a state's future value again, from its Q, its actions or its VOI."""
    action = first_at_least(table.offered[state], 1.0)
    if action == len(table.actions):  # a terminal state
        table.future.flat[state] = table.voi[state]
    else:
        _set_future(table, state, action, table.q[state][action], learning)  # no Q changes


@subroutine
def _rescore(table: FastTable, state: int, learning: Learning, inward_too: bool) -> None:
    """Compute a state's policy and gains again, and perhaps the gains of the pairs into it."""
    q = table.q[state]
    offered = table.offered[state]
    if highest(offered) > 0.0:
        _set_policy(table, state, q, fast_gain.safe_weights(q, offered, learning.beta))
    for action in rolled(len(q)):
        _score(table, len(q) * state + action, learning)
    if inward_too:
        _score_inward(table, state, learning, 0)


@subroutine
def _score_inward(table: FastTable, state: int, learning: Learning, done: int) -> None:
    """Score the pairs that lead into a state, past the first `done` of each list."""
    for action in rolled(len(table.actions)):
        pair = table.first_in[len(table.actions) * state + action]
        for _ in rolled(done):
            pair = table.next_in[pair]
        while pair != _end_of_list(table):
            _score(table, pair, learning)
            pair = table.next_in[pair]


@helper
def _score(table: FastTable, pair: int, learning: Learning) -> None:
    """Compute one pair's gain."""
    state, action = _state_and_action(table, pair)
    q = table.q.flat[pair]
    target = _target_of(table, pair)
    new_q = backup(q, target, learning.alpha)
    if table.replayable.flat[pair] == 0.0:
        gain = -math.inf
    elif new_q == q:  # or a residual too small to move Q would be replayed for ever
        gain = 0.0
    elif learning.by_residual:
        gain = residual_gain(q, target, learning.rho)
    elif table.rival_weight.flat[pair] == 0.0:  # the only action
        gain = 0.0
    elif abs(learning.beta * (new_q - q)) < MODERATE:
        policy = Policy(
            table.weight.flat[pair], table.rival_weight.flat[pair], table.lead.flat[pair]
        )
        gain = fast_gain.one_gain(new_q - q, policy, learning.beta)
    else:
        offered_q = only_offered(table.q[state], table.offered[state])
        gain = policy_gain(offered_q, action, new_q, learning.beta)
    _set_gain(table, state, action, gain)


@helper
def _set_gains(table: FastTable, state: int, gains: Vector) -> None:
    """Set the gains of those of a state's pairs that can be replayed, and -inf for the rest."""
    gains = only_offered(gains, table.replayable[state])
    table.gain[state] = gains
    table.best_gain.flat[state] = highest(gains)


@helper
def _set_gain(table: FastTable, state: int, action: int, gain: float) -> None:
    """Set one pair's gain, by way of its state's vector."""
    gains = with_lane(table.gain[state], action, gain)
    table.gain[state] = gains
    table.best_gain.flat[state] = highest(gains)
